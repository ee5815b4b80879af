"""Fusing the predictions of several members. All arrays are (samples, members) and out of fold."""

from collections.abc import Callable

import numpy as np

from soilfuse_drivers.scans import Array

Rule = Callable[[Array, Array, Array], tuple[Array, float]]

_SHARE_DEVIATION = 0.15


def least_squares_weights(residuals: Array, shrinkage: float = 0.0) -> Array:
    """Weights that sum to one and minimise the fused error (Javadi and Mouazen 2021, eq. 3 and 6).

    The covariance is nearly singular when members agree, so `shrinkage` moves it towards its diagonal.
    At 1 the residuals count as independent: inverse-variance weighting (Tavares et al. 2021, eq. 4).
    """
    covariance = residuals.T @ residuals / len(residuals)
    diagonal = np.diag(covariance.diagonal())
    floor = (1e-12 * covariance.trace() or 1.0) * np.eye(len(covariance))
    weights = np.linalg.solve((1 - shrinkage) * covariance + shrinkage * diagonal + floor, np.ones(len(covariance)))
    return np.asarray(weights / weights.sum())


def least_squares(predictions: Array, target: Array, weights: Array) -> tuple[Array, float]:
    """Shrinks as if each member had one more sample, with an independent error."""
    residuals = (predictions - target[:, None]) * np.sqrt(weights)[:, None]
    return least_squares_weights(residuals, predictions.shape[1] / (len(target) + predictions.shape[1])), 0.0


def inverse_variance(predictions: Array, target: Array, weights: Array) -> tuple[Array, float]:
    return least_squares_weights((predictions - target[:, None]) * np.sqrt(weights)[:, None], 1.0), 0.0


def granger_ramanathan(predictions: Array, target: Array, weights: Array) -> tuple[Array, float]:
    """Regression of the lab values on the predictions, with an intercept (Tavares et al. 2021, eq. 1)."""
    centre, mean = np.average(predictions, axis=0, weights=weights), np.average(target, weights=weights)
    root = np.sqrt(weights)
    slopes = np.linalg.lstsq((predictions - centre) * root[:, None], (target - mean) * root, rcond=1e-8)[0]
    return slopes, float(mean - centre @ slopes)


def blend_share(member: Array, others: Array, targets: Array, weights: Array, usual: float) -> Array:
    """For each column, the member's share in a blend, from regressing what the others miss on what it adds.

    A share learned from 70 samples is mostly noise, so a prior holds it near the `usual` one.
    """
    added, missed, weights = member - others, targets - others, weights / weights.mean()
    variance = np.maximum(weights @ (missed - usual * added) ** 2 / len(targets), 1e-300)
    prior = variance / _SHARE_DEVIATION**2
    return np.asarray(np.clip((weights @ (added * missed) + prior * usual) / (weights @ added**2 + prior), 0, 1))


def noise_modified(fitted: Array, out_of_fold: Array, targets: Array, rng: np.random.Generator) -> Array:
    """Fitted values with noise added until they err like predictions (Javadi and Mouazen 2021, 2.10.3).

    The paper takes that error from its validation set, which leaks. Here it is the out-of-fold error.
    """
    missing = ((out_of_fold - targets) ** 2).mean(axis=0) - ((fitted - targets) ** 2).mean(axis=0)
    return np.asarray(fitted + rng.normal(size=fitted.shape) * np.sqrt(np.maximum(missing, 0)))
