"""Zones for a spreader keep the plan's pattern, rates and tonnes."""

import numpy as np
import pytest
import shapely
from scipy import ndimage

from soilfuse_daemon.fields.grid import Grid
from soilfuse_daemon.plans.rate_zones import rate_zones
from support.results import PLANE

SIDE = 40
GRID = Grid(PLANE, 5.0, (np.indices((SIDE, SIDE)).reshape(2, -1).T + 0.5) * 5)


def field_rates(seed, step):
    """A slope with hills, and a little noise from cell to cell."""
    rng = np.random.default_rng(seed)
    hills = ndimage.gaussian_filter(rng.normal(size=(SIDE, SIDE)), 6).ravel()
    rates = 1.5 + GRID.centres[:, 0] / 200 + 0.25 * hills / hills.std() + rng.normal(0, 0.03, len(GRID))
    return (np.round(rates / step) * step).round(6)


@pytest.mark.parametrize("width_m", [12, 24, 36])
@pytest.mark.parametrize("step", [0.01, 0.05, 0.25])
@pytest.mark.parametrize("seed", range(3))
def test_zones_keep_the_pattern_the_step_and_the_tonnes(seed, step, width_m):
    rates = field_rates(seed, step)
    zones = rate_zones(GRID, rates, width_m)
    own = zones.rates[shapely.STRtree(zones.polygons).nearest(shapely.points(GRID.centres))]
    assert set(zones.rates) <= set(rates)
    assert own.sum() == pytest.approx(rates.sum(), rel=0.01) and zones.keeps_tonnes
    assert zones.departure == pytest.approx(np.abs(own - rates).mean())
    assert zones.departure < 0.55 * np.abs(rates - rates.mean()).mean()
    assert not shapely.is_empty(shapely.buffer(zones.polygons, 0.1 - width_m / 2)).any()


def test_specks_that_no_zone_can_hold_are_owned_up_to():
    rates = np.where(np.arange(len(GRID)) % 37 == 0, 1.2, 0.0)
    zones = rate_zones(GRID, rates, 36)
    assert set(zones.rates) <= {0, 1.2} and not zones.keeps_tonnes
    assert zones.share == pytest.approx(zones.rates @ shapely.area(zones.polygons) / (25 * rates.sum()))


def test_ground_that_needs_none_gets_none():
    rates = np.maximum(field_rates(0, 1e-6) - 1.8, 0)
    zones = rate_zones(GRID, rates, 12)
    own = zones.rates[shapely.STRtree(zones.polygons).nearest(shapely.points(GRID.centres))]
    assert np.mean(own[rates == 0] == 0) > 0.9 and own.sum() == pytest.approx(rates.sum(), rel=0.01)
