"""Principal components."""

import numpy as np
from scipy import linalg

from soilfuse_drivers.scans import Array


def principal_axes(rows: Array, count: int, weights: Array) -> tuple[Array, Array, Array]:
    """The centre, up to `count` unit axes as columns, and the variance along each, largest first."""
    centre = np.average(rows, axis=0, weights=weights)
    scaled = (rows - centre) * np.sqrt(weights / weights.sum())[:, None]
    wide = scaled.shape[1] > len(scaled)
    square = scaled @ scaled.T if wide else scaled.T @ scaled
    size = len(square)
    variances, vectors = linalg.eigh(square, subset_by_index=(max(size - count, 0), size - 1), check_finite=False)
    keep = np.flatnonzero(variances >= max(variances[-1], 0) * 1e-10)[::-1]
    variances = np.maximum(variances[keep], 1e-300)
    return centre, scaled.T @ vectors[:, keep] / np.sqrt(variances) if wide else vectors[:, keep], variances
