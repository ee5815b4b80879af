"""The weights of a kernel's parts, and its noise, that make an attribute's lab values most likely.

A normal prior on their logarithms means that no view is ever picked: each counts as far as the lab values bear it out.
"""

from collections.abc import Sequence

import numpy as np

from soilfuse_calibration.methods.kernel_blocks import Block
from soilfuse_calibration.numerics.cholesky import inverse_of
from soilfuse_drivers.scans import Array

_PRIOR_DEVIATION = 1.5  # of a log weight: a factor of 4.5 either way
_PRIOR_NOISE = 0.05  # of the attribute's variance
_ITERATIONS = 40
_CHUNK_SAMPLES = 200  # a large library's likelihood is the product of a few such chunks'
_CHUNKS = 5


def fit_weights(blocks: Sequence[Block], targets: Array, sample_weights: Array) -> tuple[list[Array], Array]:
    """Each block's (attributes, parts), and each attribute's noise. `targets` are standardised, one a row."""
    stride = -(-len(sample_weights) // _CHUNK_SAMPLES)
    chunks = [np.arange(first, len(sample_weights), stride) for first in range(min(stride, _CHUNKS))]
    parts = [[*(block.parts(rows) for block in blocks), np.diag(1 / sample_weights[rows])[None]] for rows in chunks]
    prior = np.log([*_prior_weights(parts[0][:-1]), _PRIOR_NOISE])
    grams = [_Parts(each) for each in parts]
    found = np.array([_most_likely(grams, [target[rows] for rows in chunks], prior) for target in targets])
    *weights, noises = np.split(found, np.cumsum([len(each) for each in parts[0][:-1]]), axis=1)
    return weights, noises[:, 0]


def prior_kernel(blocks: Sequence[Block], rows: Array) -> Array:
    """Among some training samples, before any lab value has been seen."""
    parts = [block.parts(rows) for block in blocks]
    return _Parts(parts).weighted_sum(_prior_weights(parts))


def _prior_weights(parts: Sequence[Array]) -> Array:
    """Each block counts alike."""
    return np.concatenate([np.full(len(own), 1 / len(own) / len(parts)) for own in parts])


class _Parts:
    """A kernel's parts among some samples. Most are a row's outer product with itself, and only the row is kept."""

    def __init__(self, parts: Sequence[Array]) -> None:
        size = parts[0].shape[1]
        none = np.empty((0, size, size))
        self._is_row = np.concatenate([np.full(len(each), each.ndim == 2) for each in parts])
        self._whole = np.ascontiguousarray(np.concatenate([none, *(each for each in parts if each.ndim == 3)]))
        self._flat = self._whole.reshape(-1, size * size)
        self._rows = np.vstack([np.empty((0, size)), *(each for each in parts if each.ndim == 2)])

    def weighted_sum(self, weights: Array) -> Array:
        whole = (weights[~self._is_row] @ self._flat).reshape(self._whole.shape[1:])
        return np.asarray(whole + (self._rows.T * weights[self._is_row]) @ self._rows)

    def times(self, vector: Array) -> Array:
        products = np.empty((len(self._is_row), len(vector)))
        products[~self._is_row] = (self._whole.reshape(-1, len(vector)) @ vector).reshape(len(self._whole), -1)
        products[self._is_row] = self._rows * (self._rows @ vector)[:, None]
        return products

    def traces(self, symmetric: Array) -> Array:
        """Of each part's product with this matrix."""
        traces = np.empty(len(self._is_row))
        traces[~self._is_row] = self._flat @ symmetric.ravel()
        traces[self._is_row] = np.vecdot(self._rows @ symmetric, self._rows)
        return traces


def _most_likely(grams: Sequence[_Parts], targets: Sequence[Array], prior: Array) -> Array:
    """Newton steps on the log weights, with the average information in place of the Hessian."""
    logs, best_logs, best_cost = prior.copy(), prior, np.inf
    for _ in range(_ITERATIONS):
        amplitudes = np.exp(logs)
        gradient = (logs - prior) / _PRIOR_DEVIATION**2
        cost = float(gradient @ (logs - prior)) / 2
        information = np.eye(len(logs)) / _PRIOR_DEVIATION**2
        for gram, target in zip(grams, targets):
            inverse, log_determinant = inverse_of(gram.weighted_sum(amplitudes))
            dual = inverse @ target
            fitted = gram.times(dual) * amplitudes[:, None]
            cost += (target @ dual + log_determinant) / 2
            gradient += (amplitudes * gram.traces(inverse) - fitted @ dual) / 2
            information += fitted @ inverse @ fitted.T / 2
        if cost > best_cost:
            logs = (logs + best_logs) / 2
            continue
        best_logs, best_cost = logs, cost
        step = np.linalg.solve(information, gradient)
        if step @ gradient < 0.02:
            break
        logs = logs - np.clip(step, -2, 2)
    return np.asarray(np.exp(best_logs))
