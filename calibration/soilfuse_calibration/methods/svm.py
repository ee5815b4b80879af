"""Epsilon-SVM with a radial kernel, tuned on Tavares et al.'s (2021) grid."""

from itertools import product

import numpy as np
from sklearn import config_context
from sklearn.svm import SVR

from soilfuse_calibration.graph.expression import Expr
from soilfuse_calibration.methods.fitter import Fitter, Sensors
from soilfuse_calibration.methods.formula import Formula, Member, Task, assemble
from soilfuse_calibration.methods.radial import gaussian_kernel, squared_distances
from soilfuse_drivers.scans import Array

GAMMAS = (0.01, 0.1, 1.0, 10.0)
COSTS = (0.01, 0.1, 1.0, 10.0, 100.0)
_GRID_FOLDS = 5


def fit(fitter: Fitter, sensors: Sensors) -> Member:
    return fitter.on_chosen_views(lambda task, *views: svm_member(task, fitter.side_by_side(*views)))


def svm_member(task: Task, features: Expr) -> Member:
    """Targets are standardised, so that one grid suits attributes of any unit."""
    distances = squared_distances(features, task.training.values(features))
    kernels = {gamma: gaussian_kernel(distances, gamma) for gamma in GAMMAS}
    weights, folds = task.training.weights, task.folds % _GRID_FOLDS
    pieces = []
    for attribute, values in enumerate(task.targets.T):
        mean, deviation = values.mean(), values.std() or 1.0
        target = (values - mean) / deviation
        trials = {
            (gamma, cost): _out_of_fold(task.training.values(kernels[gamma]), target, weights, cost, folds)
            for gamma, cost in product(GAMMAS, COSTS)
        }
        errors = {setting: weights @ (predictions - target) ** 2 for setting, predictions in trials.items()}
        gamma, cost = min(errors, key=errors.__getitem__)
        dual, intercept = _fit(task.training.values(kernels[gamma]), target, weights, cost)
        formula = Formula({kernels[gamma]: dual[:, None] * deviation}, intercept * deviation + mean)
        pieces.append((np.array([attribute]), Member(formula, trials[gamma, cost][:, None] * deviation + mean)))
    return assemble(pieces, task.targets.shape[1])


def _fit(kernel: Array, target: Array, weights: Array, cost: float) -> tuple[Array, Array]:
    with config_context(assume_finite=True, skip_parameter_validation=True):
        machine = SVR(kernel="precomputed", C=cost).fit(kernel, target, weights)
    dual = np.zeros(len(target))
    dual[machine.support_] = machine.dual_coef_[0]
    return dual, machine.intercept_


def _out_of_fold(kernel: Array, target: Array, weights: Array, cost: float, folds: Array) -> Array:
    predictions = np.empty(len(target))
    for fold in np.unique(folds):
        train = folds != fold
        dual, intercept = _fit(kernel[np.ix_(train, train)], target[train], weights[train], cost)
        predictions[~train] = kernel[np.ix_(~train, train)] @ dual + intercept
    return predictions
