"""90 % prediction intervals from held-out errors, widened by the noise of the scan at hand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from soilfuse_calibration.graph.expression import Expr
from soilfuse_calibration.preprocessing.counting_noise import CountingNoise
from soilfuse_drivers.scans import Array

COVERAGE = 0.9
HALF_WIDTH_DEVIATIONS = float(stats.norm.ppf((1 + COVERAGE) / 2))
_NARROWEST = 0.5  # of the usual width


@dataclass(frozen=True, eq=False)
class Intervals:
    """Half the interval is `offset + slope × estimate`, and at least `floor`, for each column.

    `widened` is the factor that `covering` has put into them.
    """

    offset: Array
    slope: Array
    floor: Array
    widened: Array

    def half_width(self, estimates: Expr) -> Expr:
        return (estimates * self.slope + self.offset).at_least(self.floor)

    def at(self, estimates: Array) -> Array:
        return np.asarray(np.maximum(estimates * self.slope + self.offset, self.floor))

    def covering(self, estimates: Array, targets: Array, weights: Array, samples: Array) -> Intervals:
        """These, widened where they would cover too few of some other held-out estimates."""
        scores = np.abs(estimates - targets) / self.at(estimates)
        factors = np.array(
            [
                max(_conformal_factor(own[known], weights[known], count), 1.0) if known.any() else 1.0
                for own, known, count in zip(scores.T, np.isfinite(targets).T, samples)
            ]
        )
        return Intervals(self.offset * factors, self.slope * factors, self.floor * factors, self.widened * factors)

    def noise_shares(self, terms: Sequence[Expr], noise: CountingNoise) -> Array:
        """(terms, terms, beams, columns): covariances in a scan of one count, as shares of the squared half width.

        The first term is the estimates.
        """
        scaled = []
        for beam in zip(*map(noise.changes, terms)):
            estimates, _, counts = beam[0]
            scaled.append([change * np.sqrt(counts) / self.at(estimates) for _, change, _ in beam])
        rows = HALF_WIDTH_DEVIATIONS * np.array(scaled)
        return np.asarray(np.einsum("birc,bjrc->ijbc", rows, rows) / rows.shape[2])


def fit_intervals(estimates: Array, targets: Array, weights: Array, samples: Array) -> Intervals:
    """From held-out (rows, columns) estimates. `samples` counts each column's distinct soils."""
    columns = [
        _fit_column(estimate[known], np.abs(estimate - target)[known], weights[known], count)
        for estimate, target, known, count in zip(estimates.T, targets.T, np.isfinite(targets).T, samples)
    ]
    offset, slope, floor = np.array(columns).T
    return Intervals(offset, slope, floor, np.ones(len(columns)))


def _fit_column(estimates: Array, errors: Array, weights: Array, samples: int) -> tuple[float, float, float]:
    """A conformal quantile of the errors, each over the size that errors have at its estimate.

    Rich soils often err more than poor ones. That trend is kept only as far as it stands above chance.
    """
    usual = max(float(errors.mean()), 1e-150)
    centred = estimates - estimates.mean()
    spread = float(np.mean(centred**2)) or 1.0
    slope = float(np.mean(centred * errors)) / spread
    doubt = float(np.mean((centred * (errors - usual - slope * centred)) ** 2)) / spread**2 / samples
    slope *= max(1 - doubt / slope**2, 0.0) if slope else 0.0
    offset, floor = usual - slope * float(estimates.mean()), _NARROWEST * usual
    factor = _conformal_factor(errors / np.maximum(offset + slope * estimates, floor), weights, samples)
    return offset * factor, slope * factor, floor * factor


def _conformal_factor(scores: Array, weights: Array, samples: int) -> float:
    level = min(COVERAGE * (samples + 1) / samples, 1.0)
    return max(float(np.quantile(scores, level, weights=weights, method="inverted_cdf")), 1e-3)
