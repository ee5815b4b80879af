"""A Gaussian process on a few observations, averaged over its parts' weights.

A handful of bags cannot fit a dozen weights. So many sets are drawn from a log-normal prior, the mean and the scale
are integrated out, and each draw counts by its likelihood. That is what keeps the intervals honest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.special import stdtr

from soilfuse_daemon.fields.model.covariance import shares, widening
from soilfuse_daemon.fields.model.geometry import evenly
from soilfuse_daemon.fields.model.ground import NOISE_MEDIAN, Part, Sites
from soilfuse_drivers.scans import Array

_DRAWS = 512
_PART_DEVIATION, _SOURCE_DEVIATION = 1.1, 0.8  # of a weight's logarithm. A source's parts rise and fall together.
_FREE_LEVEL = 1000.0  # a variance so large that the mean is as good as unknown
_SCALE_FREEDOM = 4.0  # what a stated scale is worth, in observations
_SCREENED_ABOVE, _DRAWS_AFTER_SCREENING = 60, 24
_MOST_MATRIX_ENTRIES = 4_000_000  # of all draws together
_DRAWS_FOR_VARIANCE = 16


@dataclass(frozen=True, eq=False)
class Observations:
    """`baseline` is an earlier estimate at each site, which the process corrects.

    `errors` are standard deviations. Half of their variance is taken to be shared, unless all may be off by any
    one amount, so that only their pattern counts.
    """

    sites: Sites
    values: Array
    baseline: Array
    errors: Array
    is_pattern_only: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array) -> Self:
        own = {name: getattr(self, name)[rows] for name in ("sites", "values", "baseline", "errors")}
        return replace(self, **own)


@dataclass(frozen=True)
class Prior:
    """`slopes` are the equally likely shares of the baseline's pattern that is true.

    With no `scale`, the observations alone tell how much the soil varies. With one, it is the deviation to expect
    about the baseline, and the baseline's level is as doubtful again unless the observations are to set it.
    """

    parts: Sequence[Part]
    slopes: Sequence[float] = (0.0,)
    scale: float | None = None
    observations_set_level: bool = True
    resolution: float = 0.0  # of the observations, below which their agreement proves nothing


@dataclass(frozen=True, eq=False)
class _Draws:
    weights: Array  # (draws, parts)
    noise: Array
    level: Array
    slopes: Array

    def __getitem__(self, rows: Array) -> _Draws:
        return _Draws(self.weights[rows], self.noise[rows], self.level[rows], self.slopes[rows])


@dataclass(frozen=True, eq=False)
class LeftOut:
    """For each observation, its error when predicted from the others, and the chance of one as large."""

    errors: Array = field(default_factory=lambda: np.empty(0))
    chances: Array = field(default_factory=lambda: np.empty(0))


class Posterior:
    def __init__(self, prior: Prior, observed: Observations, draws: _Draws | None = None) -> None:
        self.prior, self.observed = prior, observed
        self._draws = draws = draws or _likely_draws(prior, observed)
        residuals = observed.values - np.outer(draws.slopes, observed.baseline)
        self._centres = residuals.mean(axis=1) if prior.observations_set_level else np.zeros(len(residuals))
        residuals = residuals - self._centres[:, None]
        covariances = self._covariances(draws)
        self._precisions, self._log_determinants = np.linalg.inv(covariances), np.linalg.slogdet(covariances)[1]
        self._coefficients = np.einsum("dij,dj->di", self._precisions, residuals)
        self._freedom = len(observed) - (1.0 if prior.observations_set_level else 0.0)
        self._squares = np.vecdot(self._coefficients, residuals) + prior.resolution**2
        if prior.scale is not None:
            self._freedom += _SCALE_FREEDOM
            self._squares += _SCALE_FREEDOM * prior.scale**2
        self._log_likelihoods = -(self._log_determinants + self._freedom * np.log(self._squares)) / 2
        self._shares = shares(self._log_likelihoods)

    @property
    def slope(self) -> float:
        return float(self._shares @ self._draws.slopes)

    def mean_weights(self) -> tuple[Array, float]:
        """Of the parts and of the noise, as variances in the observations' own unit."""
        scales = self._shares * self._squares / self._freedom
        return scales @ self._draws.weights, float(scales @ self._draws.noise)

    def at(self, sites: Sites, baseline: Array, baseline_unseen: Array) -> tuple[Array, Array]:
        """Estimates, and deviations of which 1.645 make half a 90 % interval for a new exact observation."""
        parts = self.prior.parts
        crossed = np.array([part.between(sites, self.observed.sites) for part in parts])
        own = np.array([part.variances(sites) for part in parts])
        draws, weighed = self._draws, self._shares[:, None] * self._coefficients
        constant = self._shares @ self._centres + draws.level @ weighed.sum(axis=1)
        estimates = self.slope * baseline + constant + np.einsum("psn,pn->s", crossed, draws.weights.T @ weighed)
        variances = np.zeros(len(sites))
        widened = widening(self._freedom - 1) ** 2  # the same few observations have weighed the draws too
        for draw, share in zip(*self._resampled()):
            cross = np.tensordot(draws.weights[draw], crossed, 1) + draws.level[draw]
            unexplained = draws.weights[draw] @ own + draws.level[draw] + draws.noise[draw]
            unexplained -= np.vecdot(cross @ self._precisions[draw], cross)
            estimate = draws.slopes[draw] * baseline + self._centres[draw] + cross @ self._coefficients[draw]
            variance = np.maximum(unexplained, 0) * self._squares[draw] / self._freedom + (estimate - estimates) ** 2
            variances += share * (variance * widened + draws.slopes[draw] ** 2 * baseline_unseen)
        return estimates, np.sqrt(variances)

    def left_out(self) -> LeftOut:
        """The draws are weighed afresh without each observation, so that it has no say in its own prediction."""
        if self._freedom <= 1 or (self.prior.observations_set_level and len(self.observed) < 2):
            return LeftOut()
        precisions, freedom = np.einsum("dii->di", self._precisions), self._freedom - 1
        errors = self._coefficients / precisions
        squares = np.maximum(self._squares[:, None] - errors * self._coefficients, 1e-12 * self._squares[:, None])
        without = shares(-(self._log_determinants[:, None] + np.log(precisions) + freedom * np.log(squares)) / 2)
        chances = 2 * stdtr(freedom, -np.abs(errors) * np.sqrt(precisions * freedom / squares))
        return LeftOut(np.sum(without * errors, axis=0), np.sum(without * chances, axis=0))

    def _covariances(self, draws: _Draws) -> Array:
        observed = self.observed
        covariances = np.tensordot(
            draws.weights, np.array([part.among(observed.sites) for part in self.prior.parts]), 1
        )
        covariances += draws.level[:, None, None] + draws.noise[:, None, None] * np.eye(len(observed))
        if self.prior.scale is not None:
            errors = observed.errors / self.prior.scale
            shared = _FREE_LEVEL if observed.is_pattern_only else np.outer(errors, errors) / 2
            covariances += np.diag(errors**2 / 2) + shared
        return covariances

    def _resampled(self) -> tuple[Array, Array]:
        """A few draws that stand for all, with their shares. Those of like scale are neighbours, which evens it out."""
        order = np.argsort(self._squares * self._draws.noise)
        marks = (np.arange(_DRAWS_FOR_VARIANCE) + 0.5) / _DRAWS_FOR_VARIANCE
        draws, counts = np.unique(order[np.searchsorted(np.cumsum(self._shares[order]), marks)], return_counts=True)
        return draws, counts / _DRAWS_FOR_VARIANCE


def _likely_draws(prior: Prior, observed: Observations) -> _Draws:
    """Each draw costs the cube of the observations' number, so for many, some of them first rule most draws out."""
    draws = _prior_draws(prior)
    if len(observed) <= _SCREENED_ABOVE:
        return draws
    screen = Posterior(prior, observed[evenly(len(observed), _SCREENED_ABOVE)], draws)
    count = min(_DRAWS_AFTER_SCREENING, _MOST_MATRIX_ENTRIES // len(observed) ** 2)
    return draws[np.argsort(-screen._log_likelihoods)[:count]]


def _prior_draws(prior: Prior) -> _Draws:
    half = np.random.default_rng(0).standard_normal((len(prior.parts) + 5, _DRAWS // 2)).T
    normal = np.vstack([half, -half])
    of_source = {"spectra": normal[:, 0], "position": normal[:, 1], "library": normal[:, 2]}
    logs = np.column_stack([*(_SOURCE_DEVIATION * of_source[part.source] for part in prior.parts), np.zeros(_DRAWS)])
    medians = np.array([*(part.median for part in prior.parts), NOISE_MEDIAN])
    weights = medians * np.exp(logs + _PART_DEVIATION * normal[:, 4:])
    weights /= weights.sum(axis=1, keepdims=True)
    level = np.full(_DRAWS, _FREE_LEVEL) if prior.observations_set_level else np.exp(_PART_DEVIATION * normal[:, 3])
    return _Draws(weights[:, :-1], weights[:, -1], level, np.resize(prior.slopes, _DRAWS))
