"""A plan in the shapes that a machine takes: a grid of whole pixels, and zones as wide as its spread.

Neither can follow the plan's cells exactly. Each is made so that it still comes to the plan's tonnes.
"""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from soilfuse_daemon.fields.grid import M2_A_HECTARE, MOST_PIXELS, NO_CELL, Raster
from soilfuse_daemon.fields.patches import dissolved, without_slivers
from soilfuse_daemon.fields.pictures.classes import round_below
from soilfuse_daemon.plans.plan import Plan
from soilfuse_drivers.scans import Array

_DIVISIONS = (1, 3, 5, 7, 9, 15)  # odd, so that a cell's centre is a pixel's
_CLOSE_ENOUGH = 0.004  # of the plan's tonnes
_MOST_RATES = 12  # in a file of zones, where the rule has no step


def rate_raster(plan: Plan) -> Raster:
    """Only pixels whose centres are in the field show a cell. They are divided until the edge costs little."""
    grid, rates = plan.grid, plan.rates.values
    coarse = raster = grid.raster(with_strips=True)
    if grid.edge is None:
        return coarse
    planned = rates @ grid.hectares * M2_A_HECTARE
    edge_m = shapely.length(grid.boundary)
    for times in _DIVISIONS:
        if times > 1 and coarse.cells.size * times**2 > MOST_PIXELS:
            break
        raster = coarse.divided(times)
        raster = replace(raster, cells=np.where(grid.edge.holds(raster.centres()), raster.cells, NO_CELL))
        spread = raster.image(rates, 0).sum() * raster.pixel_m**2
        overhang_m2 = edge_m * raster.pixel_m / 8  # which a terminal that knows the boundary does not spread
        if (
            abs(spread - planned) <= _CLOSE_ENOUGH * planned
            and overhang_m2 <= _CLOSE_ENOUGH * plan.hectares * M2_A_HECTARE
        ):
            break
    return raster


@dataclass(frozen=True, eq=False)
class RateZones:
    """Polygons in metres. Their rates have been multiplied by `correction`, to keep the plan's tonnes."""

    polygons: Array
    rates: Array
    correction: float


def rate_zones(plan: Plan, width_m: float) -> RateZones:
    rates, rule = plan.rates.values, plan.rule
    classes = rates if rule.file.step else _in_few_classes(rates, plan.grid.hectares)
    polygons, own = dissolved(plan.grid, without_slivers(plan.grid, classes, width_m), width_m)
    hectares = shapely.area(polygons) / M2_A_HECTARE
    corrected, planned = own, rates @ plan.grid.hectares
    for _ in range(5):  # more than once only if some zones are at the most
        if abs((spread := corrected @ hectares) - planned) <= 2 * _CLOSE_ENOUGH * planned or not spread:
            break
        corrected = np.minimum(corrected * planned / spread, rule.file.most or np.inf)
    correction = float(corrected @ hectares / (own @ hectares)) if own.any() else 1.0
    return RateZones(polygons, corrected if correction == 1 else _four_digits(corrected), correction)


def _in_few_classes(rates: Array, hectares: Array) -> Array:
    """Each class has the mean rate of its cells, and none is a class of its own."""
    if len(np.unique(rates)) <= _MOST_RATES:
        return rates
    step = 2.5 * round_below(np.ptp(rates) / _MOST_RATES)
    classes = np.unique(np.ceil(rates / step), return_inverse=True)[1]
    return _four_digits(np.bincount(classes, rates * hectares) / np.bincount(classes, hectares))[classes]


def _four_digits(rates: Array) -> Array:
    return np.array([float(f"{rate:.4g}") for rate in rates])
