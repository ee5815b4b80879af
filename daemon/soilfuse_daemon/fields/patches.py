"""Cells of one class as patches: none narrower than a machine can treat, and each as one polygon."""

import numpy as np
import shapely
from scipy import ndimage

from soilfuse_daemon.fields.grid import Grid
from soilfuse_drivers.scans import Array


def without_slivers(grid: Grid, classes: Array, narrowest_cells: int) -> Array:
    """Each cell's class, or the nearest patch's where no square of that many cells of its own class fits.

    Classes are ordered, such as rates, and a field with no room for any square gets their median.
    """
    if narrowest_cells < 2:
        return classes
    raster, side = grid.raster(), narrowest_cells
    values, ranks = np.unique(classes, return_inverse=True)
    image, is_field = (np.pad(raster.image(each, 0), side) for each in (ranks, np.ones(len(ranks), int)))
    is_field, square = is_field.astype(bool), np.ones((side, side), bool)
    is_settled = np.zeros(image.shape, bool)
    for rank in range(len(values)):
        # A square may hang over the field's edge, but by less than half.
        fits = ndimage.minimum_filter((image == rank) | ~is_field, side)
        fits &= ndimage.uniform_filter(is_field.astype(float), side) > 0.5
        is_settled |= ndimage.binary_dilation(fits, square) & is_field
    if not is_settled.any():
        return np.full(len(classes), values[int(np.median(ranks))])
    nearest = ndimage.distance_transform_edt(~is_settled, return_distances=False, return_indices=True)
    image = image[tuple(nearest)]
    return np.asarray(values[image[side:-side, side:-side][raster.rows, raster.columns]])


def dissolved(grid: Grid, classes: Array) -> tuple[Array, Array]:
    """Polygons in metres, clipped to the boundary, and the class of each."""
    squares = Grid(grid.plane, grid.cell_m, grid.centres).shapes()
    polygons: list[shapely.Geometry] = []
    own_classes: list[float] = []
    for value in np.unique(classes):
        area = shapely.simplify(shapely.union_all(squares[classes == value], grid_size=1e-6), 0)
        parts = shapely.get_parts(area if grid.boundary is None else shapely.intersection(area, grid.boundary))
        polygons += [part for part in parts if part.area > 0]
        own_classes += [value] * (len(polygons) - len(own_classes))
    return np.array(polygons, object), np.array(own_classes)
