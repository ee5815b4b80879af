"""Figures of merit, as the two papers define them."""

import numpy as np

from soilfuse_calibration.runtime.model_info import Scores
from soilfuse_drivers.scans import Array

_RPD_CLASSES = ((3.0, "excellent"), (2.0, "good"), (1.4, "reasonable"), (0.0, "poor"))  # Chang et al., via Tavares
LEAST_R2 = 0.2
_LEAST_RPIQ = 1.5  # what that R² gives for normally distributed values
_RESAMPLES = 400


def rmse(predicted: Array, measured: Array) -> float:
    """Over the samples that have a lab value."""
    return float(np.sqrt(np.nanmean((predicted - measured) ** 2)))


def r_squared(predicted: Array, measured: Array) -> float:
    """1 − squared error ÷ variance. Unlike a squared correlation, it counts bias and can be negative."""
    variance = float(np.nanvar(measured))
    return 1 - rmse(predicted, measured) ** 2 / variance if variance else 0.0


def concordance(predicted: Array, measured: Array) -> float:
    """Lin's (1989) agreement with the line of equality, which unlike a correlation counts bias and scale."""
    spread = predicted.var() + measured.var() + (predicted.mean() - measured.mean()) ** 2
    return float(1 - np.mean((predicted - measured) ** 2) / spread) if spread else 1.0


def has_skill(predicted: Array, measured: Array, soils: Array) -> bool:
    """Whether held-out predictions explain a fifth of the variance, with 95 % confidence.

    The confidence comes from resampling `soils`, so skill that rests on one or two of them does not count.
    Where the RPD is poor, the RPIQ must agree: a skewed attribute's variance lies mostly in its tail.
    """
    scores = score(predicted, measured, soils)
    if scores.rpd_class == "poor" and scores.rpiq < _LEAST_RPIQ:
        return False
    known = np.isfinite(measured)
    soil = np.unique(soils[known], return_inverse=True)[1]
    centred = measured[known] - measured[known].mean()
    errors, sums, squares = (
        np.bincount(soil, values) / np.bincount(soil)
        for values in ((predicted - measured)[known] ** 2, centred, centred**2)
    )
    draws = np.random.default_rng(0).integers(len(errors), size=(_RESAMPLES, len(errors)))
    variances = squares[draws].mean(axis=1) - sums[draws].mean(axis=1) ** 2
    return bool(np.mean(errors[draws].mean(axis=1) < (1 - LEAST_R2) * variances) >= 0.95)


def score(predicted: Array, measured: Array, rows: Array) -> Scores:
    """`rows` names each prediction's sample, which repeated cross-validation predicts more than once."""
    known = np.isfinite(measured)
    values = measured[known][np.unique(rows[known], return_index=True)[1]]
    error = max(rmse(predicted, measured), 1e-150)
    rpd = float(values.std(ddof=1)) / error if len(values) > 1 else 0.0
    return Scores(
        samples=len(values),
        rmse=error,
        rmse_percent=100 * error / float(np.ptp(values)) if np.ptp(values) else None,
        bias=float(np.nanmean(predicted - measured)),
        r2=r_squared(predicted, measured),
        rpd=rpd,
        rpd_class=rpd_class(rpd),
        rpiq=float(np.subtract(*np.quantile(values, [0.75, 0.25]))) / error,
    )


def rpd_class(rpd: float) -> str:
    return next(name for least, name in _RPD_CLASSES if rpd >= least)


def relative_improvement(error: float, best_single_error: float) -> float:
    """In percent of the better single sensor's RMSE (Tavares et al. 2021, section 2.5)."""
    return 100 * (1 - error / best_single_error)


def is_ph(name: str) -> bool:
    return name.startswith("pH") or name.lower() == "ph"


def possible_range(name: str, unit: str, values: Array) -> tuple[float | None, float | None]:
    """What an attribute cannot pass: zero if the lab never went below it, and the top of its unit's scale."""
    if np.nanmin(values) < 0:
        return None, None
    top = 14.0 if is_ph(name) else {"%": 100.0, "g/kg": 1000.0, "g/100g": 100.0}.get(unit.replace(" ", ""))
    return 0.0, top if top is not None and np.nanmax(values) <= top else None
