"""A Gaussian process whose kernel is a weighted sum of blocks, one for each view of the spectra.

Each block is scaled to unit mean variance. The weights and the noise maximise the marginal likelihood under
a normal prior on their logarithms, so no view is ever picked: each counts as far as the lab values bear it
out. Linear blocks fold into coefficients. Radial ones compare a sample with the training rows.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from soilfuse_calibration.methods.field_scans import FieldScans
from soilfuse_calibration.methods.formula import Formula, Member, Task, add_up
from soilfuse_calibration.methods.kernel_blocks import Block
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_PRIOR_DEVIATION = 1.5  # of a log weight: a factor of 4.5 either way
_PRIOR_NOISE = 0.05  # of the attribute's variance
_ITERATIONS = 40
_CHUNK_SAMPLES = 200  # a large library's likelihood is the product of a few such chunks'
_CHUNKS = 5


class KernelSum:
    """Constructing it fits the weights. `member` then solves for the noise of some kind of scan."""

    def __init__(self, task: Task, blocks: Sequence[Block]) -> None:
        self._task, self._blocks = task, blocks
        weights = task.training.weights
        self._means = np.average(task.targets, axis=0, weights=weights)
        self._deviations = np.maximum(task.targets.std(axis=0), 1e-300)
        self._targets = ((task.targets - self._means) / self._deviations).T
        stride = -(-len(weights) // _CHUNK_SAMPLES)
        chunks = [slice(first, None, stride) for first in range(min(stride, _CHUNKS))]
        parts = [[*(block.parts(chunk) for block in blocks), np.diag(1 / weights[chunk])[None]] for chunk in chunks]
        sizes = [len(each) for each in parts[0][:-1]]
        prior = np.log([*(1 / (size * len(sizes)) for size in sizes for _ in range(size)), _PRIOR_NOISE])
        grams = [_Parts(each) for each in parts]
        # For each attribute, each block's weights and then the noise.
        self._amplitudes = [
            np.split(_most_likely(grams, [target[chunk] for chunk in chunks], prior), np.cumsum(sizes))
            for target in self._targets
        ]

    def member(self, field_scans: FieldScans | None, needs_out_of_fold: bool) -> Member:
        """With field scans, the fit also minimises how far their noise moves its predictions."""
        task, blocks, weights = self._task, self._blocks, self._task.training.weights
        moves = [
            block.moved(field_scans.jitter(block.term) * np.sqrt(weights.sum())) for block in blocks if field_scans
        ]
        duals, out_of_fold = np.empty_like(self._targets), np.zeros_like(self._targets)
        for attribute, (target, (*own, noise)) in enumerate(zip(self._targets, self._amplitudes)):
            kernel = np.asarray(sum(block.kernel(each) for block, each in zip(blocks, own)))
            if needs_out_of_fold or not moves:
                inverse = _inverse(kernel + np.diag(noise / weights))[0]
                duals[attribute] = dual = inverse @ target
                for out in (np.flatnonzero(task.folds == fold) for fold in range(task.folds.max() + 1)):
                    out_of_fold[attribute, out] = target[out] - np.linalg.solve(inverse[out[:, None], out], dual[out])
            if moves:
                stacked = np.vstack(
                    [kernel * np.sqrt(weights)[:, None], sum(move(each) for move, each in zip(moves, own))]
                )
                duals[attribute] = lapack.dpotrs(
                    _cholesky(stacked.T @ stacked + noise * kernel), kernel @ (weights * target), lower=True
                )[0]
        formulas = [Formula({}, self._means)]
        for block, amplitudes in zip(blocks, zip(*self._amplitudes)):
            coefficients = block.to_rows @ duals.T * np.array(amplitudes).T * self._deviations
            formulas.append(Formula({block.term: coefficients}, -block.centre @ coefficients))
        return Member(add_up(formulas), out_of_fold.T * self._deviations + self._means)


class _Parts:
    """A kernel's parts among some samples. Most are a row's outer product with itself, and only the row is kept."""

    def __init__(self, parts: Sequence[Array]) -> None:
        self._is_row = np.concatenate([np.full(len(each), each.ndim == 2) for each in parts])
        self._whole = np.ascontiguousarray(np.concatenate([each for each in parts if each.ndim == 3]))
        self._flat = self._whole.reshape(len(self._whole), -1)
        self._rows = np.vstack([self._whole[0, :0], *(each for each in parts if each.ndim == 2)])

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


def _cholesky(matrix: Array) -> Array:
    """Overwrites its argument."""
    matrix.flat[:: len(matrix) + 1] += 1e-12 * matrix.trace() / len(matrix)
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise InputError(
            "The kernel method cannot be fitted to these spectra. Choose another with --method, such as ls2."
        )
    return np.asarray(factor)


def _inverse(covariance: Array) -> tuple[Array, float]:
    """The inverse and the log determinant."""
    factor = _cholesky(covariance)
    log_determinant = 2 * float(np.log(factor.diagonal()).sum())
    root, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
    return root.T @ root, log_determinant


def _most_likely(grams: Sequence[_Parts], targets: Sequence[Array], prior: Array) -> Array:
    """Newton steps on the log weights, with the average information in place of the Hessian."""
    logs, best_logs, best_cost = prior.copy(), prior, np.inf
    for _ in range(_ITERATIONS):
        amplitudes = np.exp(logs)
        gradient = (logs - prior) / _PRIOR_DEVIATION**2
        cost = float(gradient @ (logs - prior)) / 2
        information = np.eye(len(logs)) / _PRIOR_DEVIATION**2
        for gram, target in zip(grams, targets):
            inverse, log_determinant = _inverse(gram.weighted_sum(amplitudes))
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
