"""Which cells a map covers: the surveyed area, or what was surveyed of a field's boundary."""

import numpy as np
import shapely
from scipy.spatial import Delaunay, KDTree, QhullError

from soilfuse_daemon.fields.grid import MOST_PIXELS, Edge, Grid
from soilfuse_daemon.fields.model.geometry import WIDEST_PASSES_M, evenly, squares
from soilfuse_daemon.fields.survey import Survey
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import LocalPlane
from soilfuse_drivers.scans import Array

MOST_CELLS = 50_000
_REACH_SPACINGS = 3.0  # ground that is farther than this from any scan stays blank
_USUAL_CELL_M = 5.0
_LARGEST_CELL_M = 1000.0
_POINTS_FOR_THE_OUTLINE = 5000


def in_metres(boundary: shapely.Geometry, plane: LocalPlane) -> shapely.Geometry:
    """Its parts are joined, since a field on the 180th meridian comes cut in two."""
    projected = shapely.transform(boundary, lambda points: np.column_stack(plane.metres(points[:, 1], points[:, 0])))
    return shapely.union_all(shapely.get_parts(shapely.make_valid(projected, method="structure", keep_collapsed=False)))


def surveyed_grid(survey: Survey, boundary: shapely.Geometry | None, cell_m: float | None) -> Grid:
    """With no `cell_m`, 5 m, or as much more as keeps the number of cells within the limit."""
    scans, spacing_m = survey.scan_metres, survey.spacing.usual_m
    outline = None if boundary is None else in_metres(boundary, survey.plane)
    scanned = None if outline is None else _scanned_parts(outline, scans)
    tree, size_m = KDTree(scans), cell_m or _USUAL_CELL_M
    while size_m <= _LARGEST_CELL_M:
        reach_m = max(_REACH_SPACINGS * spacing_m, 0.71 * size_m)  # the cell that a scan lies in is never blank
        if (cells := _cells_around(scans, reach_m, size_m)) is not None:
            distances_m = tree.query(cells, distance_upper_bound=reach_m)[0]
            cells, distances_m = cells[np.isfinite(distances_m)], distances_m[np.isfinite(distances_m)]
            if scanned is None:
                cells = cells[(distances_m <= max(1.5 * size_m, spacing_m / 2)) | _are_between(scans, cells)]
            else:
                cells = cells[Edge(scanned, size_m).holds(cells)]
            if not len(cells):
                raise InputError(f"No cell of {size_m:g} m is centred in the boundary. Use smaller cells (`--cell`).")
            if len(cells) <= MOST_CELLS:
                return Grid(survey.plane, size_m, cells, None if outline is None else Edge(outline, size_m))
        if cell_m:
            break
        size_m *= 2
    raise InputError(
        f"The scans span {np.ptp(scans, axis=0).max():,.0f} m, which {min(size_m, _LARGEST_CELL_M):g} m cells cannot "
        f"map within {MOST_CELLS:,} cells. Use larger ones (`--cell`), or one field's boundary (`--boundary`)."
    )


def whole_field(grid: Grid) -> Grid:
    """With every cell within its boundary, surveyed or not."""
    if grid.edge is None:
        return grid
    low, high = np.reshape(grid.edge.outline.bounds, (2, 2)) // grid.cell_m
    if np.prod(high - low + 1) > MOST_PIXELS:
        span_m = (high - low).max() * grid.cell_m
        raise InputError(f"The boundary spans {span_m:,.0f} m, too far for one plan. Name one field (`--field`).")
    centres = (np.mgrid[low[0] : high[0] + 1, low[1] : high[1] + 1].reshape(2, -1).T + 0.5) * grid.cell_m
    return Grid(grid.plane, grid.cell_m, centres[grid.edge.holds(centres)], grid.edge)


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
    if len(blocks) * side**2 > MOST_PIXELS:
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
