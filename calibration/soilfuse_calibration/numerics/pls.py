"""Partial least squares for one target at a time, with all folds and targets in the same matrix products.

X is centred and not scaled. A "problem" is one target with one set of training weights; a held-out
sample has weight zero, so its entries in the scores are exact cross-validated predictions.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from soilfuse_calibration.numerics.pls_tall import cross_validate_tall
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_BLOCK_VALUES = 16_000  # problems × samples at once: their scores then stay in the processor's cache
_BLOCK_PROBLEMS = 48
_RANK_TOLERANCE = 1e-11


def cross_validate_pls(X: ArrayLike, Y: ArrayLike, components: int, groups: ArrayLike | None = None) -> Array:
    """Out-of-fold predictions of PLS, with a model for each target, centred and unscaled.

    Parameters
    ----------
    X : array-like of shape (samples, values)
    Y : array-like of shape (samples, targets)
    components : int
        Past the rank of a training part, predictions repeat those at the rank.
    groups : array-like of shape (samples,), optional
        Each is held out in turn. By default each sample is.

    Returns
    -------
    ndarray of shape (components, samples, targets)

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(20, 50))
    >>> cross_validate_pls(X, X[:, :2], components=3).shape
    (3, 20, 2)
    """
    features, targets = np.asarray(X, np.float64), np.asarray(Y, np.float64)
    if features.ndim != 2 or targets.ndim not in (1, 2) or len(features) != len(targets):
        raise InputError(f"X is {features.shape} and Y is {targets.shape}. Give both one row for each sample.")
    if not (np.isfinite(features).all() and np.isfinite(targets).all()):
        raise InputError("X or Y holds NaN or infinity. Leave those samples out.")
    if components < 1:
        raise InputError(f"components is {components}, and must be at least 1.")
    labels = np.arange(len(features)) if groups is None else np.asarray(groups)
    names, folds = np.unique(labels, return_inverse=True)
    if labels.shape != (len(features),) or len(names) < 2:
        raise InputError("Cross-validation needs one group for each sample, and at least two groups.")
    return out_of_fold(features, targets.reshape(len(targets), -1), components, folds, np.ones(len(folds)))


def out_of_fold(features: Array, targets: Array, components: int, folds: Array, weights: Array) -> Array:
    """As `cross_validate_pls`, with folds numbered from 0 and a weight for each sample."""
    samples, width = features.shape
    centred = features - features.mean(axis=0)
    if samples >= max(2 * width, 300):
        predictions = cross_validate_tall(centred, targets, components, folds, weights)
        if predictions is not None:
            return predictions
    # The triangular factor has the same inner products as X, without squaring its condition number.
    factor = centred if width <= samples else linalg.qr(centred.T, mode="raw", check_finite=False)[1].T
    predictions = np.empty((components, *targets.shape))
    for fold, target in _blocks(int(folds.max()) + 1, targets.shape[1], samples):
        held_out = folds == fold[:, None]
        scores, gains, _ = _deflate(factor, targets.T[target], ~held_out * weights, components)
        problem, sample = np.nonzero(held_out)
        paths = np.cumsum(gains[problem] * scores[problem, :, sample], axis=1)
        predictions[:, sample, target[problem]] = paths[:, 1:].T
    return predictions


def fit_pls(features: Array, targets: Array, components: int, weights: Array) -> tuple[Array, Array]:
    """Coefficients (components, targets, features) and intercepts (components, targets), for each number of them."""
    centre = np.average(features, axis=0, weights=weights)
    training = np.broadcast_to(weights, targets.T.shape)
    _, gains, directions = _deflate(features - centre, targets.T, training, components, track_directions=True)
    coefficients = np.cumsum(gains[:, 1:, None] * directions[:, 1:], axis=1).swapaxes(0, 1)
    return coefficients, np.average(targets, axis=0, weights=weights) - coefficients @ centre


def gram_factor(gram: Array) -> Array:
    """Features whose inner products are `gram`. Its columns are orthogonal, and null ones are dropped."""
    values, vectors = np.linalg.eigh(gram)
    keep = values >= max(values[-1], 0) * 1e-13
    return np.asarray(vectors[:, keep] * np.sqrt(values[keep]))


def _blocks(folds: int, targets: int, samples: int) -> Iterator[tuple[Array, Array]]:
    size = max(_BLOCK_VALUES // samples, _BLOCK_PROBLEMS)
    for problems in np.array_split(np.arange(folds * targets), -(-folds * targets // size)):
        yield np.divmod(problems, targets)


def _deflate(
    factor: Array, targets: Array, weights: Array, components: int, track_directions: bool = False
) -> tuple[Array, Array, Array]:
    """Scores (problems, 1 + components, samples), their gains, and the directions that give the scores.

    Score 0 is the constant, whose gain is the training mean, so orthogonalising also centres.
    """
    problems, samples = targets.shape
    scores = np.zeros((problems, components + 1, samples))
    gains = np.zeros((problems, components + 1))
    directions = np.zeros((problems, components + 1, factor.shape[1] if track_directions else 0))
    scores[:, 0] = score = 1 / np.sqrt(weights.sum(axis=1, keepdims=True))
    weighted = weights * score
    gains[:, 0] = np.vecdot(weighted, targets)
    residual = weights * (targets - gains[:, :1] * score)
    for k in range(1, components + 1):
        direction = residual @ factor
        fresh = direction @ factor.T
        size = np.vecdot(fresh, fresh)
        # Once against the last score, which holds nearly all the overlap, then against all for rounding.
        last = np.vecdot(fresh, weighted)[:, None]
        fresh -= last * score
        overlaps = np.matmul(scores[:, :k], (fresh * weights)[:, :, None]).transpose(0, 2, 1)
        fresh -= np.matmul(overlaps, scores[:, :k])[:, 0]
        weighted = fresh * weights
        square = np.vecdot(fresh, weighted)
        within_rank = square > size * _RANK_TOLERANCE**2
        scale = (within_rank / np.sqrt(np.where(within_rank, square, 1)))[:, None]
        scores[:, k] = score = fresh * scale
        weighted *= scale
        gains[:, k] = np.vecdot(score, residual)
        residual -= gains[:, k, None] * weighted
        if track_directions:
            direction -= last * directions[:, k - 1] + np.matmul(overlaps, directions[:, :k])[:, 0]
            directions[:, k] = direction * scale
    return scores, gains, directions
