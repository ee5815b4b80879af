"""Ways to split samples. Rows that share a group are replicates, and never straddle a split."""

import numpy as np
from scipy.spatial.distance import cdist

from soilfuse_drivers.scans import Array

FEWEST_SAMPLES = 10  # that an attribute can be calibrated on


def k_folds(groups: Array, count: int, rng: np.random.Generator) -> Array:
    """Each row's fold, from 0. With as many folds as groups or more, each group is its own."""
    names, numbers = np.unique(groups, return_inverse=True)
    return np.asarray((rng.permutation(len(names)) % count)[numbers])


def farthest_first(points: Array, count: int, taken: Array) -> list[int]:
    """`count` rows, each as far as can be from `taken` and from those before it."""
    nearest = np.full(len(points), np.inf)
    for start in range(0, len(taken), 256):
        nearest = np.minimum(nearest, cdist(points, taken[start : start + 256], "sqeuclidean").min(axis=1))
    picked: list[int] = []
    for _ in range(count):
        picked.append(int(nearest.argmax()))
        nearest = np.minimum(nearest, cdist(points, points[picked[-1:]], "sqeuclidean")[:, 0])
        nearest[picked[-1]] = -np.inf
    return picked


def kennard_stone(points: Array, count: int) -> list[int]:
    """The calibration rows: the two farthest apart, then always the one farthest from those taken."""
    reach = [cdist(points[start : start + 256], points).max(axis=1) for start in range(0, len(points), 256)]
    first = int(np.concatenate(reach).argmax())
    others = np.delete(np.arange(len(points)), first)
    return [first, *others[farthest_first(points[others], count - 1, points[[first]])].tolist()]
