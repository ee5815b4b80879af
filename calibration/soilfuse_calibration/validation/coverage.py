"""Intervals for cross-validated predictions."""

import numpy as np

from soilfuse_calibration.data.samples import Samples
from soilfuse_calibration.estimators.soil_model import SoilModel
from soilfuse_calibration.numerics.splits import k_folds
from soilfuse_calibration.uncertainty.intervals import fit_intervals
from soilfuse_drivers.scans import Array

_FOLDS = 5


def cross_validated_bounds(model: SoilModel, samples: Samples) -> tuple[Array, Array]:
    """The lower and upper bound of each of the model's held-out predictions.

    The model's own intervals are fitted to these very errors, and would cover 90 % of them whatever they were
    worth. So each soil's interval is fitted to the other soils' errors, and then widened as the model's was.
    """
    held_out, estimates = model.held_out_, model.held_out_.published(model.layout.heads)
    soils, weights = samples.groups[held_out.rows], samples.weights[held_out.rows]
    half = np.empty_like(estimates)
    for column, (estimate, measured) in enumerate(zip(estimates.T, held_out.targets.T)):
        known = np.isfinite(measured)
        folds = np.zeros(len(soils), int)
        folds[known] = k_folds(soils[known], _FOLDS, np.random.default_rng(0))
        for fold in range(folds.max() + 1):
            rest = known & (folds != fold)
            count = np.array([len(np.unique(soils[rest]))])
            intervals = fit_intervals(estimate[rest, None], measured[rest, None], weights[rest], count)
            half[folds == fold, column] = intervals.at(estimate[folds == fold])
    half *= model.intervals_.widened[: half.shape[1]]
    lowest = [-np.inf if each.lowest is None else each.lowest for each in model.attributes_]
    highest = [np.inf if each.highest is None else each.highest for each in model.attributes_]
    return np.clip(estimates - half, lowest, highest), np.clip(estimates + half, lowest, highest)
