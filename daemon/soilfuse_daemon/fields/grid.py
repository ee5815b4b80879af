"""The cells that a map covers: the surveyed area, or what was surveyed of a field's boundary."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from scipy.spatial import Delaunay, KDTree, QhullError

from soilfuse_daemon.fields.model.geometry import WIDEST_PASSES_M, evenly, squares
from soilfuse_daemon.fields.survey import Survey
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import LocalPlane
from soilfuse_drivers.scans import Array

MOST_CELLS = 50_000
REACH_SPACINGS = 3.0  # ground that is farther than this from any scan stays blank
_MOST_CANDIDATES = _MOST_PIXELS = 4_000_000
_USUAL_CELL_M = 5.0
_LARGEST_CELL_M = 1000.0
_POINTS_FOR_THE_OUTLINE = 5000
_SLIVER = 0.01  # of a cell
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) / 2


@dataclass(frozen=True, eq=False)
class Raster:
    """The rectangle around a grid's cells, with each cell's row from the south and column from the west."""

    rows: Array
    columns: Array
    shape: tuple[int, int]
    corner_m: Array
    south_deg: float
    west_deg: float
    cell_north_deg: float
    cell_east_deg: float

    def image(self, values: Array, elsewhere: float) -> Array:
        image = np.full(self.shape, elsewhere, values.dtype)
        image[self.rows, self.columns] = values
        return image


@dataclass(frozen=True, eq=False)
class Grid:
    """Its cells' edges lie at whole multiples of `cell_m`. The `boundary` is in the plane's metres."""

    plane: LocalPlane
    cell_m: float
    centres: Array  # (cells, 2), in metres
    boundary: shapely.Geometry | None = None

    def __getitem__(self, cells: Array) -> Self:
        return type(self)(self.plane, self.cell_m, self.centres[cells], self.boundary)

    def shapes(self) -> Array:
        """Each cell in metres, clipped to the boundary."""
        return _clipped(self.centres, self.cell_m, self.boundary)

    def raster(self) -> Raster:
        """The plane is linear in latitude and longitude, so the cells are a grid in degrees too."""
        corner_m = self.centres.min(axis=0) - self.cell_m / 2
        columns, rows = ((self.centres - corner_m) // self.cell_m).astype(int).T
        shape = int(rows.max()) + 1, int(columns.max()) + 1
        if shape[0] * shape[1] > _MOST_PIXELS:
            span_m = self.cell_m * max(shape)
            raise InputError(
                f"The job's fields span {span_m:,.0f} m, too far for one picture or grid. Give one's --boundary."
            )
        (south, west), (north, east) = (
            self.plane.degrees(*corner.tolist()) for corner in (corner_m, corner_m + self.cell_m)
        )
        return Raster(rows, columns, shape, corner_m, south, west, north - south, (east - west) % 360)

    def degrees(self) -> Array:
        """(cells, 2): each centre's latitude and longitude."""
        return np.column_stack(self.plane.degrees(*self.centres.T))

    def in_degrees(self, shapes: Array) -> Array:
        """Longitude first. A shape that lies west of the 180th meridian and touches it stays west."""
        shapes = np.array(shapes, object)
        metres, shape = shapely.get_coordinates(shapes, return_index=True)
        lat, lon = self.plane.degrees(*metres.T)
        middle = self.plane.degrees(np.bincount(shape, metres[:, 0]) / np.bincount(shape).clip(1), lat[:1])[1][shape]
        lon = middle + (lon - middle + 180) % 360 - 180
        return np.asarray(shapely.set_coordinates(shapes, np.column_stack([lon, lat]).round(8)))


def in_metres(boundary: shapely.Geometry, plane: LocalPlane) -> shapely.Geometry:
    """Its parts are joined, since a field on the 180th meridian comes cut in two."""
    projected = shapely.transform(boundary, lambda points: np.column_stack(plane.metres(points[:, 1], points[:, 0])))
    return shapely.union_all(shapely.get_parts(shapely.make_valid(projected, method="structure", keep_collapsed=False)))


def make_grid(survey: Survey, boundary: shapely.Geometry | None, cell_m: float | None) -> Grid:
    """With no `cell_m`, 5 m, or as much more as keeps the number of cells within the limit."""
    scans, spacing_m = survey.scan_metres, survey.spacing.usual_m
    outline = None if boundary is None else in_metres(boundary, survey.plane)
    scanned = None if outline is None else _scanned_parts(outline, scans)
    tree, size_m = KDTree(scans), cell_m or _USUAL_CELL_M
    while size_m <= _LARGEST_CELL_M:
        reach_m = max(REACH_SPACINGS * spacing_m, size_m / 2**0.5)  # the cell that a scan lies in is never blank
        if (cells := _cells_around(scans, reach_m, size_m)) is not None:
            distances_m = tree.query(cells, distance_upper_bound=reach_m)[0]
            cells, distances_m = cells[np.isfinite(distances_m)], distances_m[np.isfinite(distances_m)]
            if scanned is None:
                cells = cells[(distances_m <= max(1.5 * size_m, spacing_m / 2)) | _are_between(scans, cells)]
            else:
                cells = cells_within(scanned, cells, size_m)
            if 0 < len(cells) <= MOST_CELLS:
                return Grid(survey.plane, size_m, cells, outline)
        if cell_m:
            break
        size_m *= 2
    raise InputError(
        f"The scans span {np.ptp(scans, axis=0).max():,.0f} m, which {min(size_m, _LARGEST_CELL_M):g} m cells cannot "
        f"map within {MOST_CELLS:,} cells. Give a larger --cell, or one field's --boundary."
    )


def cells_within(outline: shapely.Geometry, cells: Array, size_m: float) -> Array:
    """Those that hold more than a sliver of it."""
    is_inside, is_on_the_edge = _sides(outline, cells, size_m)
    is_inside[is_on_the_edge] = shapely.area(_clipped(cells[is_on_the_edge], size_m, outline)) > _SLIVER * size_m**2
    return np.asarray(cells[is_inside])


def _sides(outline: shapely.Geometry, cells: Array, size_m: float) -> tuple[Array, Array]:
    """Whether each cell's centre is inside, and whether the cell may cross the edge."""
    edge = KDTree(shapely.get_coordinates(shapely.segmentize(outline, size_m / 2)))
    shapely.prepare(outline)
    return shapely.contains_xy(outline, *cells.T), np.isfinite(edge.query(cells, distance_upper_bound=size_m)[0])


def _clipped(cells: Array, size_m: float, outline: shapely.Geometry | None) -> Array:
    shapes: Array = shapely.polygons(cells[:, None] + size_m * _CORNERS)
    if outline is not None:
        is_on_the_edge = _sides(outline, cells, size_m)[1]
        cut = shapely.intersection(shapes[is_on_the_edge], outline)
        shapes[is_on_the_edge] = shapely.buffer(cut, 0)  # which drops a line where the two only touch
    return shapes


def _scanned_parts(outline: shapely.Geometry, scans: Array) -> shapely.Geometry:
    parts = [part for part in shapely.get_parts(outline) if shapely.intersects_xy(part, *scans.T).any()]
    if not parts:
        raise InputError("No scan lies within the boundary. Check that it is this job's field.")
    return shapely.multipolygons(parts)


def _cells_around(scans: Array, reach_m: float, size_m: float) -> Array | None:
    """The centres in the blocks that hold a scan, and in those beside them. None if there are too many."""
    side = int(np.ceil(reach_m / size_m))
    blocks = np.floor(scans[squares(scans, side * size_m)[0]] / (side * size_m))
    blocks = np.unique((blocks[:, None] + np.mgrid[-1:2, -1:2].reshape(2, -1).T).reshape(-1, 2), axis=0)
    if len(blocks) * side**2 > _MOST_CANDIDATES:
        return None
    cells = (side * blocks[:, None] + np.mgrid[:side, :side].reshape(2, -1).T).reshape(-1, 2)
    return np.asarray((cells[np.lexsort(cells.T[::-1])] + 0.5) * size_m)


def _are_between(scans: Array, cells: Array) -> Array:
    """Whether each lies between scans that are not far apart. A road between two fields does not."""
    try:
        triangles = Delaunay(points := scans[evenly(len(scans), _POINTS_FOR_THE_OUTLINE)])
    except QhullError:  # one straight pass
        return np.zeros(len(cells), bool)
    corners = points[triangles.simplices]
    longest_m = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1)
    is_short = np.append(longest_m <= max(WIDEST_PASSES_M, 3 * np.median(longest_m)), False)
    return np.asarray(is_short[triangles.find_simplex(cells)])
