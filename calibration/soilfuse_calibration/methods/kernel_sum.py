"""A Gaussian process whose kernel is a weighted sum of blocks, one for each view of the spectra.

Linear blocks fold into coefficients. Radial ones compare a sample with the landmarks. While every training sample is
a landmark the fit is exact. Past that, all samples still count, through the subset of regressors (Rasmussen and
Williams 2006, section 8.3.1), and the model grows no larger. What the landmarks cannot express of the other samples
counts as their noise (Snelson and Ghahramani 2006).
"""

from collections.abc import Iterator, Sequence

import numpy as np

from soilfuse_calibration.methods.field_scans import FieldScans
from soilfuse_calibration.methods.formula import Formula, Member, Task, add_up
from soilfuse_calibration.methods.kernel_blocks import Block
from soilfuse_calibration.methods.kernel_weights import fit_weights
from soilfuse_calibration.numerics.cholesky import cholesky, inverse_of, solve
from soilfuse_drivers.scans import Array

_CHUNK_VALUES = 4_000_000  # of the kernel, at once


class KernelSum:
    """Constructing it fits the weights. `members` then solves for the noise of each kind of scan."""

    def __init__(self, task: Task, blocks: Sequence[Block], landmarks: Array) -> None:
        self._task, self._blocks, self._landmarks = task, blocks, landmarks
        self._sample_weights = task.training.weights
        self._means = np.average(task.targets, axis=0, weights=self._sample_weights)
        self._deviations = np.maximum(task.targets.std(axis=0), 1e-300)
        self._targets = ((task.targets - self._means) / self._deviations).T
        self._weights, self._noises = fit_weights(blocks, self._targets, self._sample_weights)

    def members(self, kinds: Sequence[FieldScans | None]) -> list[Member]:
        """With field scans, a fit also minimises how far their noise moves its predictions."""
        moves = [self._moves(kind) for kind in kinds]
        is_exact = len(self._landmarks) == len(self._sample_weights)
        duals, out_of_fold = self._solve_exactly(moves) if is_exact else self._solve_on_landmarks(moves)
        return [Member(self._formula(own), out_of_fold.T * self._deviations + self._means) for own in duals]

    def _solve_exactly(self, moves: Sequence[Array]) -> tuple[Array, Array]:
        """(kinds, attributes, landmarks) duals, and (attributes, samples) predictions out of fold."""
        folds = self._task.folds
        duals, out_of_fold = np.empty((len(moves), *self._targets.shape)), np.empty_like(self._targets)
        for attribute, kernel in enumerate(self._among_landmarks()):
            target, noise = self._targets[attribute], self._noises[attribute]
            inverse = inverse_of(kernel + np.diag(noise / self._sample_weights))[0]
            dual = inverse @ target
            for out in (np.flatnonzero(folds == fold) for fold in range(folds.max() + 1)):
                out_of_fold[attribute, out] = target[out] - np.linalg.solve(inverse[out[:, None], out], dual[out])
            factor = cholesky(kernel)
            for kind, moved in enumerate(each[attribute] for each in moves):
                # Woodbury's identity, since the inverse of the normal equations is (kernel⁻¹ − inverse) ÷ noise.
                pulls = (solve(factor, moved.T) - inverse @ moved.T) / noise
                shares = np.linalg.solve(np.eye(len(moved)) + moved @ pulls, moved @ dual)
                duals[kind, attribute] = dual - pulls @ shares
        return duals, out_of_fold

    def _solve_on_landmarks(self, moves: Sequence[Array]) -> tuple[Array, Array]:
        """As `_solve_exactly`. Only one fold is predicted, which in a large library is hundreds of samples."""
        normal = self._among_landmarks()
        weights = self._weights_beside_landmarks(normal)
        normal *= self._noises[:, None, None]
        right = np.zeros(normal.shape[:2])
        is_out = self._task.folds % 10 == 0
        self._add_samples(np.flatnonzero(~is_out), weights, normal, right)
        without = np.array([solve(cholesky(matrix.copy()), own) for matrix, own in zip(normal, right)])
        out_of_fold = np.full_like(self._targets, np.nan)
        for rows, kernels in self._kernels(np.flatnonzero(is_out)):
            out_of_fold[:, rows] = np.vecdot(kernels, without[:, None])
        self._add_samples(np.flatnonzero(is_out), weights, normal, right)
        duals = [
            [solve(cholesky(matrix + moved.T @ moved), own) for matrix, moved, own in zip(normal, each, right)]
            for each in moves
        ]
        return np.array(duals), out_of_fold

    def _weights_beside_landmarks(self, among: Array) -> Array:
        """(attributes, samples). A sample is taken to be as unlike the landmarks as each of them is unlike the rest."""
        unexpressed = np.array([np.mean(1 / inverse_of(kernel.copy())[0].diagonal()) for kernel in among])
        is_other = ~np.isin(np.arange(len(self._sample_weights)), self._landmarks)
        return np.asarray(1 / (1 / self._sample_weights + np.outer(unexpressed / self._noises, is_other)))

    def _add_samples(self, samples: Array, weights: Array, normal: Array, right: Array) -> None:
        """To each attribute's normal equations."""
        for rows, kernels in self._kernels(samples):
            roots = np.sqrt(weights[:, rows])
            kernels *= roots[:, :, None]
            for attribute, kernel in enumerate(kernels):
                normal[attribute] += kernel.T @ kernel
                right[attribute] += (self._targets[attribute, rows] * roots[attribute]) @ kernel

    def _among_landmarks(self) -> Array:
        among = np.empty((len(self._targets), len(self._landmarks), len(self._landmarks)))
        for rows, kernels in self._kernels(self._landmarks):
            among[:, np.searchsorted(self._landmarks, rows)] = kernels
        return among

    def _kernels(self, samples: Array) -> Iterator[tuple[Array, Array]]:
        """Some of these samples at a time, and their (attributes, rows, landmarks) kernels."""
        training = self._task.training
        size = len(samples) * len(self._targets) * len(self._landmarks)
        for rows in np.array_split(samples, min(-(-size // _CHUNK_VALUES), len(samples))):
            yield rows, self._summed([training.values_at(block.term, rows) - block.centre for block in self._blocks])

    def _moves(self, field_scans: FieldScans | None) -> Array:
        """(attributes, rescans, landmarks): how the scans' noise changes the kernel, as if for all samples."""
        if field_scans is None:
            return np.empty((len(self._targets), 0, len(self._landmarks)))
        scale = np.sqrt(self._sample_weights.sum())
        return self._summed([field_scans.jitter(block.term) * scale for block in self._blocks])

    def _summed(self, centred: Sequence[Array]) -> Array:
        total = np.zeros((len(self._targets), len(centred[0]), len(self._landmarks)))
        for block, own, weights in zip(self._blocks, centred, self._weights):
            total += block.with_landmarks(own, weights)
        return total

    def _formula(self, duals: Array) -> Formula:
        formulas = [Formula({}, self._means)]
        for block, weights in zip(self._blocks, self._weights):
            coefficients = block.coefficients(duals, weights) * self._deviations
            formulas.append(Formula({block.term: coefficients}, -block.centre @ coefficients))
        return add_up(formulas)
