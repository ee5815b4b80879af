"""Recognising one soil under several ids, such as 1a, 1b and 1c.

If its copies fall into different folds, validation scores the model's memory, and any attribute seems predictable.
"""

import numpy as np
from scipy.sparse import coo_array, csgraph
from sklearn.neighbors import NearestNeighbors

from soilfuse_calibration.graph.expression import source
from soilfuse_calibration.graph.picked_rows import Rows
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.screening.likeness import spectral_coordinates
from soilfuse_drivers.scans import Array

_COMPONENTS = 10
_MOST_COPIES = 12
_GAP = 4.0  # how many times farther than its copies a soil's nearest other soil must lie
_FAR_ABOVE_CHANCE = 0.4
_RARE = 0.002
_COINCIDENCES = 0.1  # pairs that a whole library may be expected to have by chance
_FEWEST_REPEATED = 5
_LAB_REPEATABILITY = 0.25  # as a share of an attribute's deviation over the library

Pairs = tuple[Array, Array]


def number_soils(layout: Layout, spectra: Rows, targets: Array, groups: Array | None = None) -> Array:
    """A number for each row, which rows of one soil share. Rows of one of `groups` are known to."""
    count = len(targets)
    training = Training(layout, source("spectra", layout.width), spectra, np.ones(count))
    search = NearestNeighbors(n_neighbors=min(2 * _MOST_COPIES, count - 1))
    distances, nearest = search.fit(spectral_coordinates(training, _COMPONENTS)).kneighbors()
    labels = _labels(targets)
    links = [_set_apart(distances, nearest), _neighbours_sharing(labels, nearest)]
    links.append(_with_first(np.where(_is_beyond_chance(targets), labels, -1 - np.arange(count))))
    if groups is not None:
        links.append(_with_first(groups))
    first, second = map(np.concatenate, zip(*links))
    graph = coo_array((np.ones(len(first)), (first, second)), (count, count))
    soils: Array = csgraph.connected_components(graph, directed=False)[1]
    return soils


def are_lab_repeats(groups: Array, targets: Array) -> bool:
    """Whether the rows of each group agree in their lab values as closely as repeat analyses of one soil do."""
    shares = []
    for values in targets.T:
        known = np.isfinite(values)
        _, group, sizes = np.unique(groups[known], return_inverse=True, return_counts=True)
        if (sizes > 1).sum() >= _FEWEST_REPEATED and (variance := values[known].var()) > 0:
            deviations = values[known] - (np.bincount(group, values[known]) / sizes)[group]
            shares.append((deviations**2).sum() / (sizes - 1).sum() / variance)
    return bool(shares) and bool(np.median(shares) < _LAB_REPEATABILITY**2)


def _set_apart(distances: Array, nearest: Array) -> Pairs:
    """A few spectra that are far closer to each other than to any other, and than spectra here usually are."""
    usual = np.median(distances[:, -1])
    ranks = min(_MOST_COPIES, len(distances) // 4)
    inner, outer = distances[:, :ranks], distances[:, 1 : ranks + 1]
    before_gap = _GAP * inner < np.minimum(outer, usual)
    is_copy = np.logical_or.accumulate(before_gap[:, ::-1], axis=1)[:, ::-1]
    rows, rank = np.nonzero(is_copy)
    return rows, nearest[rows, rank]


def _labels(targets: Array) -> Array:
    """The same number for rows with the very same lab values. A row with none has its own."""
    labels = np.unique(np.nan_to_num(targets, nan=np.inf), axis=0, return_inverse=True)[1]
    return np.where(np.isfinite(targets).any(axis=1), labels, len(labels) + np.arange(len(labels)))


def _is_beyond_chance(targets: Array) -> Array:
    """Which rows have so many lab values, or such precise ones, that no other soil would match them all."""
    chance = np.ones(len(targets))
    for values in targets.T:
        known = np.isfinite(values)
        distinct, value_of, counts = np.unique(values[known], return_inverse=True, return_counts=True)
        if len(distinct) > 1:
            by_rounding = np.median(np.diff(distinct)) / values[known].std()
            by_habit = np.maximum(counts[value_of] - _MOST_COPIES, 0) / known.sum()  # such as a detection limit
            chance[known] *= np.minimum(np.maximum(by_rounding, by_habit), 1)
    return np.asarray(chance * len(targets) ** 2 / 2 < _COINCIDENCES)


def _neighbours_sharing(labels: Array, nearest: Array) -> Pairs:
    """Neighbours with the same label, where that is far commoner than among spectra a little farther off."""
    has_equal = np.bincount(labels)[labels] > 1
    is_equal = labels[nearest] == labels[:, None]
    if not has_equal.any():
        return np.empty(0, int), np.empty(0, int)
    by_chance = is_equal[has_equal, nearest.shape[1] // 2 :].mean()
    if is_equal[has_equal, 0].mean() < by_chance + _FAR_ABOVE_CHANCE:
        return np.empty(0, int), np.empty(0, int)
    # Where equal values are also common by chance, only those before the first other soil count.
    rows, rank = np.nonzero(is_equal if by_chance < _RARE else np.logical_and.accumulate(is_equal, axis=1))
    return rows, nearest[rows, rank]


def _with_first(groups: Array) -> Pairs:
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    return np.arange(len(groups)), firsts[group]
