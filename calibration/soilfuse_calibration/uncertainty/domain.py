"""The domain check: is a soil like the library? Hotelling's T² and the residual Q, for each sensor."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from soilfuse_calibration.graph.expression import Expr, concat, evaluate, source
from soilfuse_calibration.numerics.components import principal_axes
from soilfuse_calibration.numerics.splits import k_folds
from soilfuse_calibration.preprocessing.counting_noise import CountingNoise
from soilfuse_calibration.preprocessing.general import Bin, SquareRoot, TotalNormalise, Trim
from soilfuse_calibration.preprocessing.training import Signal, Step, Training
from soilfuse_calibration.preprocessing.visnir import Absorbance, Jump
from soilfuse_calibration.uncertainty.reflectance_noise import ReflectanceNoise
from soilfuse_drivers.scans import Array, Sensor

# The same for every recipe: a soil is unlike the library whatever the regression looks at.
VIEWS: dict[Sensor, tuple[Step, ...]] = {
    "visnir": (Absorbance(), Jump(), Bin(5)),
    "xrf": (Trim(1.0, 24.0), Bin(0.08), TotalNormalise(), SquareRoot()),
}
COMPONENTS = 6
_FOLDS = 10
_BROAD_BINS = 12
# Times the noise's mean effect on T², Q and Q's broad part. The fewer terms a sum has, the further it strays.
_REFLECTANCE_MARGINS = np.array([10.0, 3.0, 5.0])
_FALSE_ALARMS = 0.002  # for each statistic, of which there are four


@dataclass(frozen=True, eq=False)
class Domain:
    """`statistics` is T² and Q. `limits` holds for a scan as quiet as the library's.

    `signal` is the spectrum that they are made from, before any EPO. `broad_residual` is the part of Q that lies in
    broad features, where there is little noise.
    """

    signal: Signal
    statistics: Expr
    broad_residual: Expr
    limits: Array

    def distances(self, noise: CountingNoise | ReflectanceNoise | None = None) -> Expr:
        """Each statistic over its limit. With `noise`, the limits rise with that of the scan at hand."""
        if noise is None:
            return self.statistics * (1 / self.limits)
        if isinstance(noise, CountingNoise):
            return self.statistics / (noise.rise(self.statistics) + self.limits)
        # A water band must not hide under the allowance that noise gets in the whole of Q.
        statistics = concat([self.statistics, self.broad_residual])
        distances = statistics / (noise.rise(statistics, _REFLECTANCE_MARGINS) + self.limits[[0, 1, 1]])
        return concat([distances[:1], distances[1:].reduce("Max")])


def fit_domain(training: Training, sensor: Sensor, groups: Array) -> Domain:
    """The limits come from samples left out in turn, since a sample lies close to axes fitted on it."""
    features = training.features(sensor, VIEWS[sensor]).expr
    rows, weights = training.values(features), training.weights
    folds = k_folds(groups, _FOLDS, np.random.default_rng(0))
    left_out, stand_in = np.empty((len(rows), 2)), source("features", features.width)
    for fold in range(folds.max() + 1):
        out = folds == fold
        left_out[out] = evaluate([_statistics(stand_in, rows[~out], weights[~out])[0]], {stand_in: rows[out]})[0]
    signal = training.signals(sensor, VIEWS[sensor])[0]
    return Domain(signal, *_statistics(features, rows, weights), upper_limit(left_out, weights, _FALSE_ALARMS))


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
        squares = training.values(_statistics(features, training.values(features), training.weights)[0])[:, 0]
        outlying |= squares > stats.chi2.ppf(probability, _components(len(outlying), features.width))
    return outlying


def _components(samples: int, width: int) -> int:
    return max(min(COMPONENTS, samples // 4, width - 1), 1)


def _statistics(features: Expr, rows: Array, weights: Array) -> tuple[Expr, Expr]:
    """T² and Q side by side, and the broad part of Q."""
    centre, axes, variances = principal_axes(rows, _components(*rows.shape), weights)
    centred = features - centre
    scores = centred @ axes
    # The floor keeps rounding from passing for a residual in a library with no noise.
    residual = (centred.reduce("SumSquare") - scores.reduce("SumSquare")).at_least(1e-10 * variances[0])
    stretch = np.arange(features.width) // _BROAD_BINS
    means = (stretch[:, None] == np.arange(stretch[-1] + 1)) / np.sqrt(np.bincount(stretch))
    broad = (centred @ (means - axes @ (axes.T @ means))).reduce("SumSquare")
    return concat([(scores * variances**-0.5).reduce("SumSquare"), residual]), broad
