"""A plan as a grid of whole pixels, which cannot follow the boundary exactly and must still hold the plan's tonnes."""

from dataclasses import replace

import numpy as np
import shapely

from soilfuse_daemon.fields.grid import M2_A_HECTARE, MOST_PIXELS, NO_CELL, Raster
from soilfuse_daemon.plans.plan import Plan

_DIVISIONS = (1, 3, 5, 7, 9, 15)  # odd, so that a cell's centre is a pixel's
_CLOSE_ENOUGH = 0.004  # of the plan's tonnes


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
