"""Cells of one class as patches: none narrower than a machine can treat, and each as one polygon."""

from math import ceil

import numpy as np
import shapely
from scipy import ndimage

from soilfuse_daemon.fields.grid import NO_CELL, Grid, united
from soilfuse_drivers.scans import Array

_TOLERANCE_M = 0.01


def side_in_cells(grid: Grid, width_m: float) -> int:
    return ceil(width_m / grid.cell_m - 1e-9)


def without_slivers(grid: Grid, classes: Array, narrowest_m: float) -> Array:
    """Each cell's class, or the nearest patch's where no square of that width fits into its own.

    Classes are ordered, such as rates, and a field with no room for any square gets their median.
    """
    side = side_in_cells(grid, narrowest_m)
    if side < 2:
        return classes
    raster = grid.raster()
    values, ranks = np.unique(classes, return_inverse=True)
    image = raster.image(ranks, NO_CELL)
    is_settled = np.zeros(image.shape, bool)
    for rank in range(len(values)):
        is_settled |= ndimage.binary_opening(image == rank, np.ones((side, side), bool))
    if not is_settled.any():
        return np.full(len(classes), values[int(np.median(ranks))])
    nearest = ndimage.distance_transform_edt(~is_settled, return_distances=False, return_indices=True)
    is_cell = raster.cells != NO_CELL
    ranks[raster.cells[is_cell]] = image[tuple(nearest)][is_cell]
    return np.asarray(values[ranks])


def dissolved(grid: Grid, classes: Array, narrowest_m: float) -> tuple[Array, Array]:
    """Polygons in metres, and the class of each. One that is too narrow joins the neighbour that it borders most."""
    polygons, own = by_class(grid.shapes(), classes)
    is_narrow = shapely.is_empty(shapely.buffer(polygons, _TOLERANCE_M - narrowest_m / 2))
    while is_narrow.any():
        wide, narrow = np.flatnonzero(~is_narrow), np.flatnonzero(is_narrow)
        rims = shapely.buffer(polygons[narrow], _TOLERANCE_M)
        sliver, neighbour = shapely.STRtree(polygons[wide]).query(rims, "intersects")
        borders_m = shapely.area(shapely.intersection(rims[sliver], polygons[wide[neighbour]])) / _TOLERANCE_M
        pairs = [pair for pair in np.argsort(borders_m) if borders_m[pair] > 10 * _TOLERANCE_M]
        if not pairs:  # what is left is a narrow part of the field itself
            break
        for pair in pairs:
            own[narrow[sliver[pair]]], is_narrow[narrow[sliver[pair]]] = own[wide[neighbour[pair]]], False
    return by_class(polygons, own)


def by_class(shapes: Array, classes: Array) -> tuple[Array, Array]:
    """Those of one class that touch become one polygon."""
    values = np.unique(classes)
    areas = np.array([united(shapes[classes == value]) for value in values], object)
    polygons, area = shapely.get_parts(areas, return_index=True)
    is_real = shapely.area(polygons) > _TOLERANCE_M**2
    return polygons[is_real], values[area[is_real]]
