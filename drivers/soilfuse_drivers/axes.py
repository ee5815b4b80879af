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
    bands = _bands(_key(source))
    onto = bands if target is source else _bands(_key(target))
    totals = _running_areas(counts / bands.widths, bands, onto.edges / gain, never_negative=True)
    return np.maximum(onto.between_edges(totals), 0.0)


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
    bands, onto = _bands(source_bytes), _bands(target_bytes)
    teeth = (1.0 * (np.arange(len(source)) % width == tooth) for tooth in range(width))
    combs = [onto.between_edges(_running_areas(comb, bands, onto.edges)) for comb in teeth]
    weights = np.take_along_axis(np.column_stack(combs), pixels % width, axis=1)
    covered = weights.sum(axis=1, keepdims=True)
    is_nearest = pixels == np.interp(target, source, np.arange(len(source))).round()[:, None]
    return pixels, np.divide(weights, covered, out=1.0 * is_nearest, where=covered > 1e-6)


class _Bands:
    """What depends only on an axis. `edges` are all its bands' in order, and one that two share stands once."""

    def __init__(self, lower: Array, upper: Array) -> None:
        self.widths = upper - lower
        self.edges = np.union1d(lower, upper)
        self._lower_edges = np.searchsorted(self.edges, lower)
        self.gaps = np.flatnonzero(upper[:-1] != lower[1:])  # the band before each
        self.bands_below = np.searchsorted(upper, self.edges, "right").astype(np.float64)
        self.share_of_the_next = self.widths[:-1] / (self.widths[1:] + self.widths[:-1])

    def between_edges(self, running: Array) -> Array:
        steps = running[1:] - running[:-1]
        return np.asarray(steps[self._lower_edges] if len(self.gaps) else steps)


@lru_cache(maxsize=32)
def _bands(axis_bytes: bytes) -> _Bands:
    return _Bands(*_band_edges(axis_bytes))


def _running_areas(density: Array, bands: _Bands, up_to: Array, never_negative: bool = False) -> Array:
    """The area below each of some rising values, under parabolas that keep each band's own area.

    Flat steps would blur a peak by an amount that depends on how the two axes happen to line up.
    """
    before, after = density[:-1], density[1:]
    between = before + (after - before) * bands.share_of_the_next
    if never_negative:
        between = np.minimum(between, 3 * np.minimum(before, after))
    left, right = np.concatenate([density[:1], between]), np.concatenate([between, density[-1:]])
    left[bands.gaps + 1], right[bands.gaps] = density[bands.gaps + 1], density[bands.gaps]
    areas = density * bands.widths
    places = np.interp(up_to, bands.edges, bands.bands_below)
    band = np.minimum(places.astype(np.intp), len(density) - 1)
    rest = band + 1 - places  # the share of its band that lies above
    mean, at_right = density[band], right[band] - density[band]
    bulge = (1 - rest) * (at_right - rest * (left[band] - mean + at_right))
    return np.asarray(areas.cumsum()[band] - bands.widths[band] * rest * (mean + bulge))
