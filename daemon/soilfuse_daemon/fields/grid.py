"""The cells that a map covers: the surveyed area, or a field's boundary."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.path import Path as Outline
from scipy.spatial import Delaunay, KDTree, QhullError

from soilfuse_daemon.fields.kriging import thin
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import LocalPlane
from soilfuse_drivers.io.text import decode, read_bytes
from soilfuse_drivers.scans import Array

MOST_CELLS = 50_000
_MOST_CANDIDATES = 4_000_000
_DEEPEST_NESTING = 100
_USUAL_CELL_M = 5.0
_LONGEST_BRIDGE_M = 60.0  # wider than any sprayer's tramlines

Polygon = list[Array]  # its outer ring, then its holes


@dataclass(frozen=True, eq=False)
class Grid:
    plane: LocalPlane
    cell_m: float
    centres: Array  # (cells, 2), in metres

    def rings(self) -> Array:
        """(cells, 5, 2) corners, anticlockwise, longitude first."""
        corners = self.centres[:, None] + self.cell_m / 2 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)])
        lat, lon = self.plane.degrees(corners[..., 0], corners[..., 1])
        return np.stack([lon, lat], axis=-1).round(8)


def make_grid(plane: LocalPlane, metres: Array, boundary: list[Polygon] | None, cell_m: float | None) -> Grid:
    """With no `cell_m`, 5 m, or as much more as keeps the number of cells within the limit."""
    polygons = [[np.column_stack(plane.metres(ring[:, 1], ring[:, 0])) for ring in rings] for rings in boundary or []]
    if polygons and not _inside(polygons, metres).any():
        raise InputError(
            "No result lies within the boundary. Check that it is this job's field, in longitude and latitude."
        )
    extent = np.concatenate([rings[0] for rings in polygons]) if polygons else metres
    points, size = thin(metres, metres[:, 0], 5000)[0], cell_m or _USUAL_CELL_M
    while True:
        low, high = np.floor(extent.min(axis=0) / size) - 1, np.ceil(extent.max(axis=0) / size) + 1
        if np.prod(high - low) <= _MOST_CANDIDATES:
            cells = (np.mgrid[low[0] : high[0], low[1] : high[1]].reshape(2, -1).T + 0.5) * size
            cells = cells[_inside(polygons, cells) if polygons else _surveyed(points, cells, size)]
            if 0 < len(cells) <= MOST_CELLS:
                return Grid(plane, size, cells)
        if cell_m or size > 100:
            span = np.ptp(extent, axis=0).max()
            lat, lon = plane.degrees(*metres[np.hypot(*(metres - np.median(metres, axis=0)).T).argmax()])
            raise InputError(
                f"The area spans {span:,.0f} m, which {size:g} m cells cannot map within {MOST_CELLS:,} cells. "
                f"The farthest result is at {lat:.5f}, {lon:.5f}. Correct or void it, give the field's --boundary, "
                "or change --cell."
            )
        size *= 2


def read_boundary(path: Path) -> list[Polygon]:
    """The polygons of a GeoJSON file, a shapefile or a zipped one, in WGS 84."""
    import shapefile

    data = read_bytes(path, 50_000_000)
    try:
        if path.suffix.lower() in (".shp", ".zip"):
            with shapefile.Reader(path) as reader:
                shapes: Any = [shape.__geo_interface__ for shape in reader.shapes() if shape.points]
        else:
            shapes = json.loads(decode(data, path))
        polygons = [[np.array(ring, np.float64)[:, :2] for ring in rings] for rings in _polygons(shapes) if rings]
    except RecursionError as error:
        raise InputError(
            f"{path} is nested over the limit of {_DEEPEST_NESTING} levels, as no boundary is. Export it again."
        ) from error
    except (ValueError, KeyError, TypeError, IndexError, shapefile.ShapefileException, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not GeoJSON or a shapefile: {error}.") from error
    if not polygons:
        raise InputError(f"{path} holds no polygon. Give the field's outline as one.")
    if not all((np.abs(rings[0]) <= (180, 90)).all() for rings in polygons):
        raise InputError(f"{path} is not in longitude and latitude. Save it as WGS 84 (EPSG:4326).")
    return polygons


def _polygons(node: Any, depth: int = 0) -> list[Any]:
    if depth > _DEEPEST_NESTING:
        raise RecursionError
    if isinstance(node, list):
        return [polygon for each in node for polygon in _polygons(each, depth + 1)]
    if not isinstance(node, dict):
        return []
    if node.get("type") in ("Polygon", "MultiPolygon"):
        return [node["coordinates"]] if node["type"] == "Polygon" else list(node["coordinates"])
    return _polygons([node.get(key) for key in ("features", "geometry", "geometries")], depth + 1)


def _inside(polygons: list[Polygon], points: Array) -> Array:
    within = [np.logical_xor.reduce([Outline(ring).contains_points(points) for ring in rings]) for rings in polygons]
    return np.asarray(np.any(within, axis=0))


def _surveyed(points: Array, cells: Array, size: float) -> Array:
    """Cells beside a point, or between points that are not far apart. A road between two fields is neither."""
    near: Array = np.isfinite(KDTree(points).query(cells, distance_upper_bound=1.5 * size)[0])
    try:
        triangles = Delaunay(points)
    except QhullError:  # one straight pass
        return near
    corners = points[triangles.simplices]
    longest = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
    is_short = np.append(longest <= max(_LONGEST_BRIDGE_M, 3 * np.median(longest)), False)
    return np.asarray(near | is_short[triangles.find_simplex(cells)])
