"""Steps for vis-NIR spectra."""

from math import log
from typing import Annotated

import numpy as np
from msgspec import Meta
from scipy import ndimage

from soilfuse_calibration.preprocessing.general import TINY
from soilfuse_calibration.preprocessing.training import Signal, Step, Training
from soilfuse_drivers.axes import segments
from soilfuse_drivers.scans import Array

_DARKEST_REFLECTANCE = 1e-4
_JUMP_OVER_NEIGHBOURS = 8.0
_ROWS_TO_FIND_JUMPS = 200
_HULL_SWEEPS = 8


class Absorbance(Step, frozen=True, tag="absorbance"):
    """log10(1 / reflectance)."""

    def transform(self, signal: Signal, training: Training) -> Signal:
        return Signal(signal.expr.at_least(_DARKEST_REFLECTANCE).map("Log") * (-1 / log(10)), signal.axis)


class Msc(Step, frozen=True, tag="msc"):
    """Multiplicative scatter correction: undo the offset and the gain that best fit the training mean to a spectrum."""

    def transform(self, signal: Signal, training: Training) -> Signal:
        mean = np.average(training.values(signal.expr), axis=0, weights=training.weights)
        shape = mean - mean.mean()
        gain = signal.expr @ (shape / max(shape @ shape, TINY))[:, None]
        inverse_gain = gain / (gain * gain).at_least(TINY)
        return Signal((signal.expr - signal.expr.reduce("Mean")) * inverse_gain + mean.mean(), signal.axis)


class Detrend(Step, frozen=True, tag="detrend"):
    """Subtract the polynomial in wavelength that fits each spectrum best (Barnes et al. 1989)."""

    order: Annotated[int, Meta(ge=0, le=6)] = 2

    def transform(self, signal: Signal, training: Training) -> Signal:
        across = (signal.axis - signal.axis.mean()) / np.ptp(signal.axis)
        trends = np.linalg.qr(np.vander(across, self.order + 1))[0]
        return Signal(signal.expr - (signal.expr @ trends) @ trends.T, signal.axis)


class ContinuumRemoval(Step, frozen=True, tag="continuum"):
    """Divide reflectance by its upper convex hull (Clark and Roush 1984).

    A graph has no loop to walk the hull with. Instead each band is lifted to the chord between its neighbours, at
    ever shorter reaches and several times over, which approaches the hull from below.
    """

    def transform(self, signal: Signal, training: Training) -> Signal:
        axis, hull = signal.axis, signal.expr
        bands = np.arange(len(axis))
        reaches = np.unique(np.geomspace(1, len(axis), 2 * len(axis).bit_length()).astype(int))[::-1]
        for reach in np.tile(reaches, _HULL_SWEEPS):
            left, right = np.maximum(bands - reach, 0), np.minimum(bands + reach, bands[-1])
            share = (axis - axis[left]) / (axis[right] - axis[left])
            hull = hull.at_least(hull.take(left) * (1 - share) + hull.take(right) * share)
        return Signal(signal.expr / hull.at_least(TINY), axis)


class Jump(Step, frozen=True, tag="jump"):
    """Remove the step where two detectors join, by shifting everything after it.

    The step is the rise across the join, less what the slopes on either side explain. With no `at_nm`,
    joins are found in the training spectra.
    """

    at_nm: tuple[float, ...] = ()

    def transform(self, signal: Signal, training: Training) -> Signal:
        axis = signal.axis
        firsts = np.searchsorted(axis, self.at_nm, "right") if self.at_nm else _find_joins(signal, training)
        firsts = np.unique(firsts[(firsts >= 2) & (firsts <= len(axis) - 2)])
        if not len(firsts):
            return signal
        around = firsts[:, None] + np.arange(-2, 2)
        sizes = np.zeros((len(axis), len(firsts)))
        for join, bands in enumerate(around):
            sizes[bands, join] = _steps(np.eye(4), axis[bands])[:, 0]
        after = (np.arange(len(axis)) >= firsts[:, None]).astype(float)
        return Signal(signal.expr - (signal.expr @ sizes) @ after, axis)


def _steps(rows: Array, axis: Array) -> Array:
    """The unexplained rise into each band from the third to the last but one."""
    spacing = np.diff(axis)
    slopes = np.diff(rows) / spacing
    return np.asarray((slopes[:, 1:-1] - (slopes[:, :-2] + slopes[:, 2:]) / 2) * spacing[1:-1])


def _find_joins(signal: Signal, training: Training) -> Array:
    if len(signal.axis) < 20:
        return np.empty(0, int)
    rows = training.run(signal.expr, training.rows[:: -(-len(training.rows) // _ROWS_TO_FIND_JUMPS)])
    sizes = np.median(np.abs(_steps(rows, signal.axis)), axis=0)
    # On either side, since one detector is often far noisier than the other.
    usual = ndimage.percentile_filter(sizes, 70, size=21)
    stands_out = (sizes > _JUMP_OVER_NEIGHBOURS * usual + 1e-9) & (sizes == ndimage.maximum_filter1d(sizes, 5))
    # Across a gap, a step cannot be told from the soil's own slope.
    return np.setdiff1d(np.flatnonzero(stands_out) + 2, [part.start for part in segments(signal.axis)])
