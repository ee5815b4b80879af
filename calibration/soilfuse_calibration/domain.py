"""The domain check: is a soil like the library? Hotelling's T² and the residual Q, for each sensor."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from soilfuse_calibration.components import principal_axes
from soilfuse_calibration.counting_noise import CountingNoise
from soilfuse_calibration.expression import Expr, concat, evaluate, source
from soilfuse_calibration.preprocessing.general import Bin, SquareRoot, TotalNormalise, Trim
from soilfuse_calibration.preprocessing.training import Step, Training
from soilfuse_calibration.preprocessing.visnir import Absorbance, Jump
from soilfuse_calibration.splits import k_folds
from soilfuse_drivers.scans import Array, Sensor

# The same for every recipe: a soil is unlike the library whatever the regression looks at.
VIEWS: dict[Sensor, tuple[Step, ...]] = {
    "visnir": (Absorbance(), Jump(), Bin(5)),
    "xrf": (Trim(1.0, 24.0), Bin(0.08), TotalNormalise(), SquareRoot()),
}
COMPONENTS = 6
_FOLDS = 10
_FALSE_ALARMS = 0.002  # for each statistic, of which there are four


@dataclass(frozen=True, eq=False)
class Domain:
    """`statistics` is T² and Q. `limits` holds for a scan as long as the library's."""

    statistics: Expr
    limits: Array

    def distances(self, noise: CountingNoise | None = None) -> Expr:
        """Each statistic over its limit. With `noise`, the limits rise as the live time falls."""
        if noise is None:
            return self.statistics * (1 / self.limits)
        rises = [np.quantile(change * counts, 0.99, axis=0) for _, change, counts in noise.changes(self.statistics)]
        return self.statistics / (noise.excess @ np.maximum(rises, 0) + self.limits)


def fit_domain(training: Training, sensor: Sensor, groups: Array) -> Domain:
    """The limits come from samples left out in turn, since a sample lies close to axes fitted on it."""
    features = training.features(sensor, VIEWS[sensor]).expr
    rows, weights = training.values(features), training.weights
    folds = k_folds(groups, _FOLDS, np.random.default_rng(0))
    left_out, stand_in = np.empty((len(rows), 2)), source("features", features.width)
    for fold in range(folds.max() + 1):
        out = folds == fold
        left_out[out] = evaluate([_statistics(stand_in, rows[~out], weights[~out])], {stand_in: rows[out]})[0]
    return Domain(_statistics(features, rows, weights), upper_limit(left_out, weights, _FALSE_ALARMS))


def upper_limit(values: Array, weights: Array, false_alarms: float) -> Array:
    """The value that a sum of squares passes with this probability, for each column.

    The tail is a log-normal's through the median and the ninth decile, so one bad spectrum cannot move it.
    It is at least twice that decile: where the sum is mostly noise, its spread says little about soils.
    A library with a longer tail raises it, up to threefold.
    """
    logs = np.log(np.maximum(values, 1e-300))
    median, decile, top = np.quantile(logs, [0.5, 0.9, 0.98], axis=0, weights=weights, method="inverted_cdf")
    tail = median + (decile - median) * stats.norm.isf(false_alarms) / stats.norm.isf(0.1)
    usual = np.maximum(np.exp(tail), 2 * np.exp(decile))
    return np.asarray(np.clip(np.exp(top), usual, 3 * usual))


def screen_outliers(training: Training, probability: float) -> Array:
    """Rows whose Mahalanobis distance, on either sensor's principal components, passes this χ² quantile."""
    outlying = np.zeros(len(training.rows), bool)
    for sensor in training.layout.sensors:
        features = training.features(sensor, VIEWS[sensor]).expr
        squares = training.values(_statistics(features, training.values(features), training.weights))[:, 0]
        outlying |= squares > stats.chi2.ppf(probability, _components(len(outlying), features.width))
    return outlying


def _components(samples: int, width: int) -> int:
    return max(min(COMPONENTS, samples // 4, width - 1), 1)


def _statistics(features: Expr, rows: Array, weights: Array) -> Expr:
    centre, axes, variances = principal_axes(rows, _components(*rows.shape), weights)
    centred = features - centre
    scores = centred @ axes
    # The floor keeps rounding from passing for a residual in a library with no noise.
    residual = (centred.reduce("SumSquare") - scores.reduce("SumSquare")).at_least(1e-10 * variances[0])
    return concat([(scores * variances**-0.5).reduce("SumSquare"), residual])
