"""Quantiles for the running station. numpy's own load its masked arrays, which stay in memory, and are slower."""

from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from soilfuse_drivers.scans import Array


def quantile(values: ArrayLike, share: float = 0.5) -> Array:
    """Along the first axis, of values that hold no NaN. By default, the median."""
    ordered = np.sort(values, axis=0)
    rank = share * (len(ordered) - 1)
    return np.asarray(ordered[int(rank)] * (1 - rank % 1) + ordered[ceil(rank)] * (rank % 1))
