"""Wavelength and energy axes: where their gaps are, and how values move from one to another."""

from itertools import pairwise

import numpy as np

from soilfuse_drivers.scans import Array

_GAP_STEPS = 3.0


def segments(axis: Array) -> list[slice]:
    """The stretches between gaps. A gap is a step over three times as long as both its neighbours."""
    steps = np.diff(axis)
    if len(steps) < 3:
        return [slice(0, len(axis))]
    gaps = np.flatnonzero(steps[1:-1] > _GAP_STEPS * np.maximum(steps[:-2], steps[2:])) + 2
    return [slice(start, stop) for start, stop in pairwise([0, *gaps.tolist(), len(axis)])]


def band_edges(axis: Array) -> tuple[Array, Array]:
    """Each band's lower and upper edge. Bands meet halfway, and do not reach across a gap."""
    lower, upper = np.empty(len(axis)), np.empty(len(axis))
    for part in segments(axis):
        centres = axis[part]
        middles = (centres[1:] + centres[:-1]) / 2
        lower[part] = np.concatenate([[2 * centres[0] - middles[0]], middles])
        upper[part] = np.concatenate([middles, [2 * centres[-1] - middles[-1]]])
    return lower, upper


def rebin(counts: Array, source: Array, target: Array) -> Array:
    """Counts on another axis. Each channel is shared out by overlap, so no count is made or lost."""
    if np.array_equal(source, target):
        return counts.astype(np.float64)
    edges = np.column_stack(band_edges(source)).ravel()
    running = np.cumsum(counts, dtype=np.float64)
    totals = np.column_stack([running - counts, running]).ravel()
    lower, upper = band_edges(target)
    return np.maximum(np.interp(upper, edges, totals) - np.interp(lower, edges, totals), 0.0)


def band_means(values: Array, source: Array, target: Array) -> Array:
    """The mean of the pixels within each target band. Bands narrower than a pixel are interpolated."""
    if np.array_equal(source, target):
        return values.astype(np.float64)
    lower, upper = band_edges(source)
    widths = upper - lower
    edges = np.column_stack([lower, upper]).ravel()
    target_lower, target_upper = band_edges(target)

    def integral(areas: Array) -> Array:
        running = np.cumsum(areas)
        totals = np.column_stack([running - areas, running]).ravel()
        return np.asarray(np.interp(target_upper, edges, totals) - np.interp(target_lower, edges, totals))

    covered = integral(widths)
    wide = covered >= 0.99 * np.interp(target, source, widths)
    interpolated = np.interp(target, source, values)
    return np.asarray(np.divide(integral(values * widths), covered, out=interpolated, where=wide))


def uncovered(source: Array, target: Array) -> Array:
    """The target's values that lie more than half a source band outside the source's bands."""
    lower, upper = band_edges(source)
    margin = (upper - lower) / 2
    nearest = np.minimum(np.searchsorted(upper + margin, target), len(source) - 1)
    return np.asarray(target[(target < (lower - margin)[nearest]) | (target > (upper + margin)[nearest])])
