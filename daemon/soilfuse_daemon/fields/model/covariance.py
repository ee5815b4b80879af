"""Correlation functions and intervals, which kriging and the field model share."""

import numpy as np
from scipy.special import ndtri, stdtrit

from soilfuse_drivers.scans import Array

HALF_WIDTH_DEVIATIONS = float(ndtri(0.95))


def matern(distances: Array) -> Array:
    """Matérn's correlation of smoothness 3/2, at distances in units of its range."""
    scaled = 3**0.5 * distances
    return np.asarray((1 + scaled) * np.exp(-scaled))


def exponential(distances: Array) -> Array:
    return np.asarray(np.exp(-distances))


def widening(degrees_of_freedom: float) -> float:
    """How much wider a 90 % interval is for a variance that was itself estimated."""
    return float(stdtrit(degrees_of_freedom, 0.95)) / HALF_WIDTH_DEVIATIONS


def shares(log_likelihoods: Array) -> Array:
    """Posterior probabilities along the first axis."""
    odds = np.exp(log_likelihoods - log_likelihoods.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))
