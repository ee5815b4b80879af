"""Kriging a survey's track, and correcting it with the fused samples taken at stops."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from soilfuse_drivers.scans import Array

_MOST_POINTS, _POINTS_FOR_VARIOGRAM = 1200, 300


@dataclass(frozen=True, eq=False)
class Points:
    """`metres` is (points, 2). `errors` are the standard deviations behind the values' intervals."""

    metres: Array
    values: Array
    errors: Array

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, keep: Array) -> "Points":
        return Points(self.metres[keep], self.values[keep], self.errors[keep])

    @property
    def error(self) -> float:
        return float(np.sqrt(np.mean(self.errors**2)))


def thin(metres: Array, values: Array, most: int) -> tuple[Array, Array]:
    """Means over squares that are just large enough to leave at most this many points."""
    size = 1.0
    while len(values) > most:
        cells = np.floor((metres - metres.min(axis=0)) / size).astype(np.int64)
        _, square, counts = np.unique(cells[:, 0] << 32 | cells[:, 1], return_inverse=True, return_counts=True)
        if len(counts) <= most:
            means = [np.bincount(square, column) / counts for column in (*metres.T, values)]
            return np.column_stack(means[:2]), means[2]
        size *= max(1.1, (len(counts) / most) ** 0.5)
    return metres, values


class Kriging:
    """A Matérn variogram with a nugget, fitted by maximum likelihood. Its uncertainty leaves the nugget out."""

    def __init__(self, points: Points) -> None:
        metres, values = thin(points.metres, points.values, _MOST_POINTS)
        self._mean, self._scale = float(values.mean()), float(values.std()) or 1e-9
        standard = (values - self._mean) / self._scale
        span = max(float(np.ptp(metres, axis=0).max()), 10.0)
        kernel = ConstantKernel(1, (1e-2, 1e2)) * Matern(
            min(span / 5, 100), (min(2, span / 50), 2 * span), 1.5
        ) + WhiteKernel(0.2, (1e-4, 10))
        some = np.random.default_rng(0).permutation(len(values))[:_POINTS_FOR_VARIOGRAM]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # a bound is a fair answer: no nugget, or no pattern
            fitted = GaussianProcessRegressor(kernel).fit(metres[some], standard[some]).kernel_
        self.correlation = fitted.k1.k2
        self._process = GaussianProcessRegressor(fitted.k1, alpha=fitted.k2.noise_level, optimizer=None).fit(
            metres, standard
        )

    def at(self, metres: Array) -> tuple[Array, Array]:
        """The values and their standard deviations."""
        parts = [
            self._process.predict(metres[start : start + 2000], return_std=True)
            for start in range(0, len(metres), 2000)
        ]
        values, deviations = map(np.concatenate, zip(*parts))
        return values * self._scale + self._mean, deviations * self._scale


def interpolate(track: Points, stops: Points, where: Array) -> tuple[Array, Array]:
    """Values and standard deviations, which include the model's own error.

    The track's error is taken as an offset, a slope and a pattern in space, in equal shares. The stops
    estimate all three, each as far as its own interval and its distance from the track allow.
    """
    if len(track) < max(len(stops) / 2, 3):
        values, deviations = Kriging(stops).at(where)
        return values, np.hypot(deviations, stops.error)
    kriging = Kriging(track)
    values, deviations = kriging.at(where)
    if not len(stops):
        return values, np.hypot(deviations, track.error)
    stops = stops[np.arange(0, len(stops), -(-len(stops) // _MOST_POINTS))]
    at_stops, doubts = kriging.at(stops.metres)
    residuals, noise = stops.values - at_stops, stops.errors**2 + doubts**2
    variance = max(track.error**2, float(np.mean(residuals**2 - noise)))
    level, stop_level = ((each - track.values.mean()) / (track.values.std() or 1) for each in (values, at_stops))

    def covariance(metres: Array, levels: Array) -> Array:
        return np.asarray(variance / 3 * (1 + np.outer(levels, stop_level) + kriging.correlation(metres, stops.metres)))

    cross = covariance(where, level)
    weights = np.linalg.solve(covariance(stops.metres, stop_level) + np.diag(noise + 1e-9 * variance), cross.T).T
    left = np.maximum(variance / 3 * (2 + level**2) - np.vecdot(weights, cross), 0)
    # The stops share part of their own error, which no number of them averages out.
    return values + weights @ residuals, np.sqrt(deviations**2 + left + stops.error**2 / 3)
