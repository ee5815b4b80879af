"""A plan as zones that are no narrower than a machine's spread.

Zones cannot follow the cells exactly. Each gets a rate that the plan itself has, next to the mean of its own cells,
so the rule's step and limits hold. Of several ways to draw them, the closest that keeps the tonnes is taken.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely
from scipy import ndimage

from soilfuse_daemon.fields.grid import M2_A_HECTARE, NO_CELL, Grid
from soilfuse_daemon.fields.patches import by_class, dissolved, side_in_cells, without_slivers
from soilfuse_drivers.scans import Array

_CLASS_COUNTS = (12, 9, 7, 6, 5, 4, 3, 2)
_NEARLY_ALL = 0.9  # of a zone: if so much needs none, the zone gets none
_CLOSE_ENOUGH = 0.008  # of the plan's tonnes


@dataclass(frozen=True, eq=False)
class RateZones:
    """Polygons in metres. `departure` is the mean gap to the cells' rates, and `share` is of the plan's tonnes."""

    polygons: Array
    rates: Array
    departure: float
    share: float

    @property
    def keeps_tonnes(self) -> bool:
        return abs(self.share - 1) <= _CLOSE_ENOUGH


def rate_zones(grid: Grid, rates: Array, width_m: float) -> RateZones:
    layouts = [without_slivers(grid, classes, width_m) for classes in _classings(grid, rates, width_m)]
    tried = []
    for classes in sorted(layouts, key=lambda each: _departure(grid, rates, _means(grid, rates, each)[each])):
        tried.append(_zones(grid, rates, classes, width_m))
        if tried[-1].keeps_tonnes:
            return tried[-1]
    return min(tried, key=lambda zones: abs(zones.share - 1))


def _classings(grid: Grid, rates: Array, width_m: float) -> Iterator[Array]:
    """Each cell's class, where none is one. On a steep slope fine classes are slivers, so coarse ones may be closer."""
    levels, own = np.unique(rates, return_inverse=True)
    if len(levels) <= max(_CLASS_COUNTS):
        yield own
    smooth = _averaged(grid, rates, side_in_cells(grid, width_m))
    for count in _CLASS_COUNTS:
        yield np.where(rates == 0, 0, np.digitize(smooth, np.linspace(smooth.min(), smooth.max(), count + 1)[:-1]))


def _averaged(grid: Grid, rates: Array, side: int) -> Array:
    raster = grid.raster()
    sums, counts = (
        ndimage.uniform_filter(raster.image(each, 0), side | 1, mode="constant") for each in (rates, np.ones(len(grid)))
    )
    is_cell, averaged = raster.cells != NO_CELL, np.empty(len(grid))
    averaged[raster.cells[is_cell]] = sums[is_cell] / counts[is_cell]
    return averaged.round(9)


def _means(grid: Grid, rates: Array, groups: Array, count: int = 0) -> Array:
    """NaN for a group with no cell."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.bincount(groups, rates * grid.hectares, count) / np.bincount(groups, grid.hectares, count))


def _departure(grid: Grid, rates: Array, others: Array) -> float:
    return float(np.average(np.abs(others - rates), weights=grid.hectares))


def _zones(grid: Grid, rates: Array, classes: Array, width_m: float) -> RateZones:
    polygons, _ = dissolved(grid, classes, width_m)
    centres = shapely.points(grid.centres)
    zone = np.zeros(len(grid), int)
    holders, cells = shapely.STRtree(centres).query(polygons, "intersects")
    zone[cells] = holders
    means = _means(grid, rates, zone, len(polygons))
    is_scrap = np.isnan(means)  # of a cell that the boundary cuts in two
    means[is_scrap] = rates[shapely.STRtree(centres).nearest(polygons[is_scrap])]
    hectares, planned = shapely.area(polygons) / M2_A_HECTARE, float(rates @ grid.hectares)
    means[_means(grid, rates == 0, zone, len(polygons)) >= _NEARLY_ALL] = 0
    if means.any():
        means *= planned / (means @ hectares)
    levels = np.unique([float(f"{rate:.4g}") for rate in np.unique(rates)])
    own = _on_levels(means, levels, hectares, planned)
    share = float(own @ hectares) / planned if planned else 1.0
    return RateZones(*by_class(polygons, own), _departure(grid, rates, own[zone]), share)


def _on_levels(means: Array, levels: Array, hectares: Array, planned: float) -> Array:
    """The nearest level, or the one on the other side for those zones that lose least by it, if the total needs it."""
    above = np.searchsorted(levels, means.round(9)).clip(max=len(levels) - 1)
    below = np.where(levels[above] > means.round(9), above - 1, above).clip(0)
    is_nearer_above = levels[above] - means < means - levels[below]
    own, other = levels[np.where(is_nearer_above, above, below)], levels[np.where(is_nearer_above, below, above)]
    excess = own @ hectares - planned
    for zone in np.argsort(np.abs(other - means) - np.abs(own - means)):
        change = (other[zone] - own[zone]) * hectares[zone]
        if abs(excess) > _CLOSE_ENOUGH / 2 * planned and abs(excess + change) < abs(excess):
            own[zone], excess = other[zone], excess + change
    return np.asarray(own)
