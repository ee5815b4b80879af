"""Classes whose edges do not depend on the field, so that one visit's map can be laid beside another's."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from soilfuse_calibration.numerics.scores import is_ph
from soilfuse_drivers.scans import Array

PH_EDGES = np.arange(4.5, 8.1, 0.5)
_IN_A_DECADE = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8)
_MOST_CLASSES = 9
_FEWEST_SHADES = 5


@dataclass(frozen=True, eq=False)
class Classes:
    """An edge belongs to the class above it. `labels` has one more than `edges`."""

    edges: Array
    labels: list[str]

    def of(self, values: Array) -> Array:
        """NaN stays NaN."""
        return np.asarray(np.where(np.isnan(values), np.nan, np.searchsorted(self.edges, values, "right")))


def attribute_classes(name: str, values: Array) -> Classes:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if is_ph(name):
        return _between(PH_EDGES)
    if low < 0 or high <= 0:
        return _between(_even_edges(low, high))
    decades = 10.0 ** (np.floor(np.log10(high)) + np.arange(-2, 2))
    ladder = np.array([float(f"{edge:.3g}") for edge in np.outer(decades, _IN_A_DECADE).ravel()])
    first, last = np.searchsorted(ladder, (low, high), "right")
    return _between(ladder[max(first - 1, last - _MOST_CLASSES + 1, 0) : last + 1])


def rate_classes(rates: Array) -> Classes:
    """Each rate, if there are few. Otherwise even steps, and none as a class of its own."""
    distinct = np.unique(rates)
    if len(distinct) <= _MOST_CLASSES:
        return Classes(distinct[1:], [f"{rate:.4g}" if rate else "None" for rate in distinct])
    edges = _even_edges(distinct[distinct > 0][0], distinct[-1])
    classes = _between(edges[edges > 0])
    return Classes(np.append(np.finfo(float).tiny, classes.edges), ["None", *classes.labels])


def shades(shown: Array, count: int) -> Array:
    """Each class's place on a ramp, which spans those that the map has. Few get like shades: they differ little."""
    first, last = np.nanmin(shown), np.nanmax(shown)
    middle, half = (first + last) / 2, max(last - first + 1, _FEWEST_SHADES) / 2
    return np.asarray(np.interp(np.arange(count), (middle - half, middle + half), (0.1, 0.9)))


def round_below(value: float) -> float:
    """The largest of 1, 2 and 5 times a power of ten."""
    power = 10.0 ** np.floor(np.log10(value))
    return float(max(step for step in (1, 2, 5) if step * power <= value * (1 + 1e-9)) * power)


def _even_edges(low: float, high: float) -> Array:
    step = round_below(2.5 * (high - low) / (_MOST_CLASSES - 1)) if high > low else 1.0
    return np.asarray(np.arange(low // step, high // step + 2) * step).round(9)


def _between(edges: Array) -> Classes:
    inner = [f"{low:g} to {high:g}" for low, high in pairwise(edges)]
    return Classes(edges, [f"Under {edges[0]:g}", *inner, f"{edges[-1]:g} or more"])
