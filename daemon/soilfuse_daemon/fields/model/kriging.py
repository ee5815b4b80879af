"""Carrying what was scanned at points to the ground between them, by ordinary kriging.

No one variogram is fitted. A grid of them is weighed by restricted likelihood, and their mean is used. A linear
predictor's squared error is linear in the variogram, so its variance then allows for how little is known of that.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from soilfuse_daemon.fields.model.covariance import exponential, matern, shares, widening
from soilfuse_daemon.fields.model.geometry import averaging, evenly, squares
from soilfuse_drivers.scans import Array

_NEIGHBOURS = 24
_BIN_SPACINGS = 0.5  # points are averaged in squares, so that a place's neighbours come from more than one pass
_TILE_SPACINGS = 1.5  # places in one tile share their neighbours, and so one matrix
_FITTED_BINS = 120
_RANGES = 6
_NUGGET_SHARES = np.array([1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95])
_MOST_INDEPENDENT_COLUMNS = 3
_LEAST_SHARE = 0.02  # of the posterior, below which a structure is not worth its time


@dataclass(frozen=True)
class _Structure:
    correlation: Callable[[Array], Array]
    range_m: float
    sill: float


@dataclass(frozen=True)
class Variogram:
    nugget: float
    structures: list[_Structure]

    def __call__(self, distances_m: Array) -> Array:
        """Between two different samples, even at one place."""
        rises = (each.sill * (1 - each.correlation(distances_m / each.range_m)) for each in self.structures)
        return np.asarray(sum(rises, self.nugget))


class Kriging:
    """Of `columns` (points, k), which share one variogram. It needs at least two points."""

    def __init__(self, metres: Array, columns: Array, spacing_m: float) -> None:
        square = squares(metres, _BIN_SPACINGS * spacing_m)[1]
        mean_of_bins = averaging(square if square.max() >= _NEIGHBOURS else np.arange(len(metres)))
        self._metres, self._columns = mean_of_bins @ metres, (mean_of_bins.astype(columns.dtype) @ columns)
        self._tree, self._tile_m = KDTree(self._metres), _TILE_SPACINGS * spacing_m
        some = evenly(len(metres), 2000)
        bins = mean_of_bins.tocsc().indices[some]
        self._within_bins = float(np.mean(np.sum((columns[some] - self._columns[bins]) ** 2, axis=1)))
        fitted = self._fitted_bins()
        self._variogram = _mean_variogram(self._metres[fitted], self._columns[fitted].astype(float), spacing_m)

    def at(self, metres: Array) -> tuple[Array, Array]:
        """The estimates (places, k), and their variance about what a scan there would give, summed over the columns."""
        count = min(_NEIGHBOURS, len(self._metres))
        if count == len(self._metres):
            tile, neighbours = np.zeros(len(metres), int), np.arange(count)[None]
        else:
            firsts, tile = squares(metres, self._tile_m)
            centres = (np.floor(metres[firsts] / self._tile_m) + 0.5) * self._tile_m
            neighbours = self._tree.query(centres, count)[1]
        places = self._metres[neighbours] @ (1, 1j)
        systems = np.ones((len(places), count + 1, count + 1))
        rows, columns = np.triu_indices(count, 1)
        between = self._variogram(np.abs(places[:, rows] - places[:, columns]))
        systems[:, rows, columns] = systems[:, columns, rows] = between
        systems[:, np.arange(count + 1), np.arange(count + 1)] = 0
        targets = np.ones((len(metres), count + 1))
        targets[:, :count] = self._variogram(np.abs(places[tile] - (metres @ (1, 1j))[:, None]))
        weights = _times_own(np.linalg.inv(systems), tile, targets)
        estimates = _times_own(self._columns[neighbours], tile, weights[:, :count].astype(self._columns.dtype))
        return estimates, np.maximum(np.vecdot(weights, targets), 0) + self._within_bins

    def _fitted_bins(self) -> Array:
        """Some from all over the field, and beside each a near one, which tells the nugget."""
        if len(self._metres) <= _FITTED_BINS:
            return np.arange(len(self._metres))
        spread = evenly(len(self._metres), _FITTED_BINS // 2)
        near = self._tree.query(self._metres[spread], 7)[1]
        return np.union1d(spread, near[np.arange(len(near)), 1 + np.arange(len(near)) % 6])


def _times_own(matrices: Array, tile: Array, rows: Array) -> Array:
    """Each row times its tile's matrix. The rows are packed by tile, so that no matrix is copied for each."""
    order, counts = np.argsort(tile, kind="stable"), np.bincount(tile)
    slot = np.empty(len(tile), int)
    slot[order] = np.arange(len(tile)) - np.repeat(np.cumsum(counts) - counts, counts)
    packed = np.zeros((len(counts), counts.max(), rows.shape[1]), rows.dtype)
    packed[tile, slot] = rows
    return np.asarray((packed @ matrices)[tile, slot])


def _mean_variogram(metres: Array, columns: Array, spacing_m: float) -> Variogram:
    distances = cdist(metres, metres)
    ranges_m = np.geomspace(spacing_m, max(2 * distances.max(), 4 * spacing_m), _RANGES)
    shapes = [(correlation, range_m) for correlation in (exponential, matern) for range_m in ranges_m]
    fits = [_fit(correlation(distances / range_m), columns - columns.mean(axis=0)) for correlation, range_m in shapes]
    log_likelihoods, sills = np.array(fits).transpose(1, 0, 2)
    posterior = shares(log_likelihoods.ravel()).reshape(sills.shape)
    posterior[posterior.sum(axis=1) < _LEAST_SHARE] = 0
    sills = sills * posterior / posterior.sum() * widening(len(metres) - 1) ** 2
    structures = [_Structure(*shape, sill) for shape, sill in zip(shapes, sills @ (1 - _NUGGET_SHARES)) if sill]
    return Variogram(float(np.sum(sills @ _NUGGET_SHARES)), structures)


def _fit(correlations: Array, columns: Array) -> tuple[Array, Array]:
    """For each nugget, the restricted log-likelihood and the total sill. Each column has its own mean and sill."""
    eigenvalues, vectors = np.linalg.eigh(correlations)
    precisions = 1 / (np.outer(1 - _NUGGET_SHARES, np.maximum(eigenvalues, 0)) + _NUGGET_SHARES[:, None])
    ones, rotated, freedom = vectors.sum(axis=0), vectors.T @ columns, len(columns) - 1
    of_the_mean = precisions @ ones**2
    residuals = precisions @ rotated**2 - ((precisions * ones) @ rotated) ** 2 / of_the_mean[:, None]
    variances = np.sum(columns**2, axis=0) + 1e-18
    residuals = np.maximum(residuals, 1e-9 * variances)
    fit = -freedom * np.log(residuals) @ (variances / variances.sum())
    log_likelihood = (np.log(precisions).sum(axis=1) - np.log(of_the_mean) + fit) / 2
    return min(columns.shape[1], _MOST_INDEPENDENT_COLUMNS) * log_likelihood, residuals.sum(axis=1) / freedom
