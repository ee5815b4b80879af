"""Telling moist soil from dry by its vis-NIR spectrum.

Water absorbs X-rays and dilutes the soil, and a model with EPO corrects only the vis-NIR for it. Such a model must
know when to leave the XRF out.
"""

import numpy as np

from soilfuse_calibration.graph.expression import Expr
from soilfuse_calibration.numerics.pls import fit_pls, out_of_fold
from soilfuse_calibration.numerics.splits import k_folds
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_calibration.uncertainty.domain import VIEWS
from soilfuse_drivers.scans import Array

_COMPONENTS, _FOLDS = 10, 10
_DRY_DEVIATIONS = 3.0
_LEAST_WETNESS = 0.02  # of the wet scans', which scanning a dry soil again can give


def moistness(training: Training, is_wet: Array, soils: Array) -> Expr:
    """Above 1 for a soil that is wetter than the library's dry soils look when they are left out in turn."""
    features = training.signals("visnir", VIEWS["visnir"])[0].expr  # before EPO, which removes just this
    rows, wetness = training.values(features), is_wet[:, None].astype(float)
    components = min(_COMPONENTS, features.width)
    folds = k_folds(soils, _FOLDS, np.random.default_rng(0))
    unseen = out_of_fold(rows, wetness, components, folds, training.weights)[..., 0]
    best = int(((unseen - wetness.T) ** 2).mean(axis=1).argmin())
    coefficients, intercepts = fit_pls(rows, wetness, best + 1, training.weights)
    dry = unseen[best, ~is_wet]
    margin = max(_DRY_DEVIATIONS * float(dry.std()), _LEAST_WETNESS)
    score: Expr = (features @ coefficients[best].T + (intercepts[best] - dry.mean())) * (1 / margin)
    return score
