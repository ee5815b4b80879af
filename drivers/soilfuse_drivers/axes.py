"""Wavelength and energy axes: where their gaps are, and how values move from one to another."""

from functools import lru_cache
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
    return _band_edges(_key(axis))


def rebin(counts: Array, source: Array, target: Array, gain: float = 1.0) -> Array:
    """Counts on another axis, none made or lost. The source's true values are its own times `gain`."""
    if gain == 1 and np.array_equal(source, target):
        return counts.astype(np.float64)
    lower, upper = band_edges(source)
    low, high = band_edges(target)
    return np.maximum(_areas(counts / (upper - lower), source, low / gain, high / gain, never_negative=True), 0.0)


def band_means(values: Array, source: Array, target: Array) -> Array:
    """The mean of the pixels within each target band."""
    if np.array_equal(source, target):
        return values.astype(np.float64)
    pixels, weights = _band_weights(_key(source), _key(target))
    return np.asarray(np.einsum("bp,bp->b", values[pixels], weights))


def uncovered(source: Array, target: Array) -> Array:
    """The target's values that lie more than half a source band outside the source's bands."""
    return _uncovered(_key(source), _key(target))


def _key(axis: Array) -> bytes:
    """What depends only on the axes is cached, since every scan of an instrument has the same."""
    return np.asarray(axis, np.float64).tobytes()


@lru_cache(maxsize=8)
def _uncovered(source_bytes: bytes, target_bytes: bytes) -> Array:
    (lower, upper), target = _band_edges(source_bytes), np.frombuffer(target_bytes)
    margin = (upper - lower) / 2
    nearest = np.minimum(np.searchsorted(upper + margin, target), len(lower) - 1)
    return np.asarray(target[(target < (lower - margin)[nearest]) | (target > (upper + margin)[nearest])])


@lru_cache(maxsize=32)
def _band_edges(axis_bytes: bytes) -> tuple[Array, Array]:
    axis = np.frombuffer(axis_bytes)
    lower, upper = np.empty(len(axis)), np.empty(len(axis))
    for part in segments(axis):
        centres = axis[part]
        middles = (centres[1:] + centres[:-1]) / 2
        lower[part] = np.concatenate([[2 * centres[0] - middles[0]], middles])
        upper[part] = np.concatenate([middles, [2 * centres[-1] - middles[-1]]])
    return lower, upper


@lru_cache(maxsize=8)
def _band_weights(source_bytes: bytes, target_bytes: bytes) -> tuple[Array, Array]:
    """Two arrays of (bands, most pixels): the pixels that each target band's mean draws on, and their weights."""
    source, target = np.frombuffer(source_bytes), np.frombuffer(target_bytes)
    low, high = band_edges(target)
    first, last = (np.searchsorted(band_edges(source)[0], edge, "right") - 1 for edge in (low, high))
    width = min(int((last - first).max()) + 4, len(source))  # a pixel's parabola draws on its neighbours too
    pixels = np.clip(first - 1, 0, len(source) - width)[:, None] + np.arange(width)
    # The areas are linear in the pixels. A comb whose teeth are `width` apart has one tooth in each band's reach.
    combs = [_areas(1.0 * (np.arange(len(source)) % width == tooth), source, low, high) for tooth in range(width)]
    weights = np.take_along_axis(np.column_stack(combs), pixels % width, axis=1)
    covered = weights.sum(axis=1, keepdims=True)
    is_nearest = pixels == np.interp(target, source, np.arange(len(source))).round()[:, None]
    return pixels, np.divide(weights, covered, out=1.0 * is_nearest, where=covered > 1e-6)


def _areas(density: Array, axis: Array, low: Array, high: Array, never_negative: bool = False) -> Array:
    """The area from each `low` to its `high`, under parabolas that keep each band's own area.

    Flat steps would blur a peak by an amount that depends on how the two axes happen to line up.
    """
    lower, upper = band_edges(axis)
    widths, before, after = upper - lower, density[:-1], density[1:]
    between = (before * widths[1:] + after * widths[:-1]) / (widths[1:] + widths[:-1])
    if never_negative:
        between = np.minimum(between, 3 * np.minimum(before, after))
    touching = upper[:-1] == lower[1:]
    left = np.concatenate([density[:1], np.where(touching, between, after)])
    right = np.concatenate([np.where(touching, between, before), density[-1:]])
    areas = density * widths
    below = np.cumsum(areas) - areas
    is_contiguous = np.array_equal(low[1:], high[:-1])
    edges = np.append(low, high[-1] if is_contiguous else high)
    band = np.maximum(np.searchsorted(lower, edges, "right") - 1, 0)
    width = widths[band]
    t = np.clip((edges - lower[band]) / width, 0, 1)
    within = t * (density[band] * t * (3 - 2 * t) + (1 - t) * (left[band] * (1 - t) - right[band] * t))
    totals = below[band] + width * within
    return np.asarray(totals[-len(low) :] - totals[: len(low)])
