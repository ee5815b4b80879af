"""A Gaussian process whose kernel is a weighted sum of blocks, one for each view of the spectra.

Each block is scaled to unit mean variance. The weights and the noise maximise the marginal likelihood under
a normal prior on their logarithms, so no view is ever picked: each counts as far as the lab values bear it
out. Linear blocks fold into coefficients. Radial ones compare a sample with the training rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from soilfuse_calibration.components import principal_axes
from soilfuse_calibration.expression import Expr
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_calibration.regressors.formula import Formula, Member, Task
from soilfuse_calibration.regressors.radial import matern_kernel, squared_distances
from soilfuse_drivers.scans import Array

_RADIAL_COMPONENTS = 20
_PRIOR_DEVIATION = 1.25  # of a log weight: a factor of 3.5 either way
_PRIOR_NOISE = 0.1  # of the attribute's variance
_ITERATIONS = 40
_CHUNK_SAMPLES = 200  # a large library's likelihood is the product of a few such chunks'
_CHUNKS = 5


@dataclass(frozen=True, eq=False)
class Block:
    """A term, and how dual coefficients become its coefficients. `share` is its part of the prior."""

    term: Expr
    gram: Array
    to_coefficients: Array
    centre: Array
    share: float = 1.0


def linear_blocks(training: Training, term: Expr, each_variable: bool) -> list[Block]:
    """One block for all the variables, or one for each, which lets an attribute lean on its own line."""
    rows = training.values(term)
    centre = rows.mean(axis=0)
    centred = rows - centre
    blocks = []
    for mask in np.eye(term.width) if each_variable else np.ones((1, term.width)):
        variance = float((centred**2).mean(axis=0) @ mask)
        if variance > 0:
            part = centred * mask
            share = 1 / term.width if each_variable else 1.0
            blocks.append(Block(term, part @ part.T / variance, part.T / variance, centre, share))
    return blocks


def radial_blocks(training: Training, term: Expr) -> list[Block]:
    """On the leading principal components, which keeps the graph small. The length is the mean distance."""
    _, axes, variances = principal_axes(training.values(term), _RADIAL_COMPONENTS, np.ones(len(training.rows)))
    if variances.sum() < 1e-200:
        return []
    scores = term @ axes
    kernel = matern_kernel(squared_distances(scores, training.values(scores)), np.sqrt(2 * variances.sum()))
    gram = training.values(kernel)
    return [Block(kernel, gram, np.eye(len(gram)), np.zeros(len(gram)))]


def kernel_member(task: Task, blocks: Sequence[Block]) -> Member:
    """If the task has field scans, the fit also minimises how far their noise moves its predictions."""
    weights = task.training.weights
    means = np.average(task.targets, axis=0, weights=weights)
    deviations = np.maximum(task.targets.std(axis=0), 1e-300)
    targets = (task.targets - means) / deviations
    shares = np.array([block.share for block in blocks])
    prior = np.log(np.append(shares / shares.sum(), _PRIOR_NOISE))
    grams = np.array([*(block.gram for block in blocks), np.diag(1 / weights)])
    samples = len(targets)
    stride = -(-samples // _CHUNK_SAMPLES)
    chunks = [slice(first, None, stride) for first in range(min(stride, _CHUNKS))]
    chunk_grams = [np.ascontiguousarray(grams[:, chunk, chunk]) for chunk in chunks]
    jitters = None
    if field_scans := task.field_scans:
        jitters = np.array([field_scans.jitter(block.term) @ block.to_coefficients for block in blocks])
        jitters *= np.sqrt(weights.sum())
    duals, out_of_fold = np.empty_like(targets), np.empty_like(targets)
    amplitudes = np.empty((len(grams), targets.shape[1]))
    for attribute, target in enumerate(targets.T):
        amplitudes[:, attribute] = _most_likely(chunk_grams, [target[chunk] for chunk in chunks], prior)
        inverse, _ = _inverse(np.tensordot(amplitudes[:, attribute], grams, 1))
        duals[:, attribute] = dual = inverse @ target
        for fold in range(task.folds.max() + 1):
            out = np.flatnonzero(task.folds == fold)
            out_of_fold[out, attribute] = target[out] - np.linalg.solve(inverse[out[:, None], out], dual[out])
        if jitters is not None:
            *signal, noise = amplitudes[:, attribute]
            kernel, jitter = np.tensordot(signal, grams[:-1], 1), np.tensordot(signal, jitters, 1)
            stacked = np.vstack([kernel * np.sqrt(weights)[:, None], jitter])
            duals[:, attribute] = _inverse(stacked.T @ stacked + noise * kernel)[0] @ (kernel @ (weights * target))
    terms: dict[Expr, Array] = {}
    intercept = means.copy()
    for block, amplitude in zip(blocks, amplitudes):
        coefficients = block.to_coefficients @ (duals * amplitude * deviations)
        terms[block.term] = terms.get(block.term, 0) + coefficients
        intercept -= block.centre @ coefficients
    return Member(Formula(terms, intercept), out_of_fold * deviations + means)


def _inverse(covariance: Array) -> tuple[Array, float]:
    """The inverse and the log determinant."""
    covariance.flat[:: len(covariance) + 1] += 1e-12 * covariance.trace() / len(covariance)
    factor, _ = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
    log_determinant = 2 * float(np.log(factor.diagonal()).sum())
    root, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
    return root.T @ root, log_determinant


def _most_likely(grams: Sequence[Array], targets: Sequence[Array], prior: Array) -> Array:
    """Newton steps on the log weights, with the average information in place of the Hessian."""
    logs, best_logs, best_cost = prior.copy(), prior, np.inf
    for _ in range(_ITERATIONS):
        amplitudes = np.exp(logs)
        gradient = (logs - prior) / _PRIOR_DEVIATION**2
        cost = float(gradient @ (logs - prior)) / 2
        information = np.eye(len(logs)) / _PRIOR_DEVIATION**2
        for gram, target in zip(grams, targets):
            flat = gram.reshape(len(gram), -1)
            inverse, log_determinant = _inverse((amplitudes @ flat).reshape(gram.shape[1:]))
            dual = inverse @ target
            fitted = (gram.reshape(-1, len(dual)) @ dual).reshape(len(gram), -1) * amplitudes[:, None]
            cost += (target @ dual + log_determinant) / 2
            gradient += (amplitudes * (flat @ inverse.ravel()) - fitted @ dual) / 2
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
