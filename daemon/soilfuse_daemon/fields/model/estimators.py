"""An attribute anywhere on a field, in up to three layers: the survey's values, then the stops, then the bags.

Each layer corrects the one below as far as its own observations bear out (Kennedy and O'Hagan 2000).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from soilfuse_daemon.fields.model.covariance import matern
from soilfuse_daemon.fields.model.ground import SPECTRAL_MEDIAN, Ground, Part, Sites
from soilfuse_daemon.fields.model.posterior import Observations, Posterior, Prior
from soilfuse_drivers.scans import Array

FEWEST_ALONE = 5  # values, stops or bags that make a map with nothing below them
_BASELINE = "baseline"
_SLOPES = (0.0, 0.0, 0.5, 1.0)
ERROR_WITHIN_A_FIELD = 0.8  # of a library model's, the rest of which is the field's level
_BAG_FALSE_ALARMS, _STOP_FALSE_ALARMS = 0.01, 0.05  # for all of a map's together
_FEWEST_TO_OUTVOTE, _FEWEST_TO_LOOK_FOR_PAIRS = 3, 10
_MOST_SET_ASIDE = 10
_LEAST_GAP = 0.08  # of the values: two bags from one spot can differ by less, however well the others agree
_WILD_NEIGHBOURS, _WILD_DEVIATIONS = 8, 6.0
_REJECTED_GROUND_SPACINGS = 0.75


@dataclass(frozen=True, eq=False)
class Estimates:
    """`deviations` are of what the lab would report. `unseen` is the part of their square that is interpolation.

    An estimate that `is_blank` may serve a layer above, and is not to be shown.
    """

    values: Array
    deviations: Array
    unseen: Array
    is_blank: Array


class Estimator(Protocol):
    def at(self, sites: Sites) -> Estimates: ...


class SurveyValues:
    """A library model's values at the scanned points, NaN where it gave none, with their standard errors."""

    def __init__(self, ground: Ground, values: Array, errors: Array) -> None:
        valued = np.flatnonzero(np.isfinite(values))
        is_wild = _is_wild(ground.metres[valued], values[valued], errors[valued])
        self.wild = {int(point): float(values[point]) for point in valued[is_wild]}
        valued = valued[~is_wild]
        self.count = len(valued)
        self._values, self._errors = np.append(values, np.nan), np.append(errors, np.nan)  # the last for NO_POINT
        self._kriging = ground.kriging(valued, values[valued, None])
        self._valued, self._tree = valued, KDTree(ground.metres[valued])
        rejected = ground.metres[np.isnan(values)]
        self._rejected = KDTree(rejected) if len(rejected) else None
        self._near_m = _REJECTED_GROUND_SPACINGS * ground.spacing.usual_m

    def at(self, sites: Sites) -> Estimates:
        kriged, unseen = self._kriging.at(sites.metres)
        to_value, nearest = self._tree.query(sites.metres)
        own, errors = self._values[sites.points], self._errors[self._valued[nearest]]
        has_own = np.isfinite(own)
        unseen[has_own], errors[has_own] = 0, self._errors[sites.points[has_own]]
        is_blank = (sites.points >= 0) & ~has_own
        if self._rejected:  # where the model rejected the soil, its neighbours' values must not be spread over it
            is_blank |= ~has_own & (to_value > self._near_m) & (to_value > 2 * self._rejected.query(sites.metres)[0])
        return Estimates(np.where(has_own, own, kriged[:, 0]), np.sqrt(errors**2 + unseen), unseen, is_blank)


def _is_wild(metres: Array, values: Array, errors: Array) -> Array:
    """One value far from all around it would pass for noise everywhere, and flatten the map."""
    if len(values) <= _WILD_NEIGHBOURS:
        return np.zeros(len(values), bool)
    around = values[KDTree(metres).query(metres, _WILD_NEIGHBOURS + 1)[1][:, 1:]]
    beyond = np.maximum(values - around.max(axis=1), around.min(axis=1) - values)
    usual = 1.4826 * np.median(np.abs(values - np.median(around, axis=1)))
    return np.asarray(beyond > np.maximum(_WILD_DEVIATIONS * usual, 3 * errors))


@dataclass(frozen=True, eq=False)
class Evidence:
    """Bags, or stops with their standard `errors`. The user has vouched for those that are `insisted` on."""

    ids: Sequence[str]
    sites: Sites
    values: Array
    errors: Array | None = None
    insisted: frozenset[str] = frozenset()
    is_pattern_only: bool = False


class Layer:
    """Bags or stops, over the estimates `below` them or alone.

    With enough bags, the estimates below are only one more hint. Otherwise the layer `leans` on them.
    """

    def __init__(self, ground: Ground, evidence: Evidence, below: Estimator | None) -> None:
        self.ground, self.evidence, self._below = ground, evidence, below
        are_bags, count = evidence.errors is None, len(evidence.values)
        self.leans = below is not None and not (are_bags and count >= FEWEST_ALONE)
        prior = Prior(ground.parts, resolution=_resolution(evidence.values))
        if below is not None:
            over_the_field = below.at(ground.sample)
            self._error_below = float(np.sqrt(np.median(over_the_field.deviations**2 - over_the_field.unseen)))
            self._centre = float(over_the_field.values.mean())
            self._spread = max(float(over_the_field.values.std()), 0.1 * self._error_below, 1e-12)
            prior = replace(prior, parts=[*ground.parts, Part("library", SPECTRAL_MEDIAN, _BASELINE)], slopes=_SLOPES)
        if self.leans:
            share = ERROR_WITHIN_A_FIELD if are_bags else 0.5**0.5
            scale = max(share * self._error_below, 1e-12)
            prior = replace(prior, slopes=(1.0,), scale=scale, observations_set_level=are_bags, resolution=0.0)
        sites, baseline = self.with_baseline(evidence.sites)
        errors = np.zeros(count) if evidence.errors is None else np.sqrt(evidence.errors**2 + baseline.unseen)
        observed = Observations(sites, evidence.values, baseline.values, errors, evidence.is_pattern_only)
        self.kept = _agreeing(prior, observed, _BAG_FALSE_ALARMS if are_bags else _STOP_FALSE_ALARMS)
        self.posterior = Posterior(prior, observed[self.kept]) if len(self.kept) else None
        self.disagreeing = np.setdiff1d(np.arange(count), self.kept)
        self.expected = self._smooth(evidence.sites[self.disagreeing]).values if len(self.disagreeing) else np.empty(0)

    def at(self, sites: Sites) -> Estimates:
        estimates = self._smooth(sites)
        for row, expected in zip(self.disagreeing.tolist(), self.expected):
            if self.evidence.ids[row] in self.evidence.insisted:
                estimates = self._with_patch(estimates, sites, row, expected)
        return estimates

    def with_baseline(self, sites: Sites) -> tuple[Sites, Estimates]:
        if self._below is None:
            nothing = np.zeros(len(sites))
            return sites, Estimates(nothing, nothing, nothing, nothing.astype(bool))
        below = self._below.at(sites)
        scores = (below.values[:, None] - self._centre) / self._spread
        return sites.with_view(_BASELINE, scores, below.unseen / self._spread**2), below

    def _smooth(self, sites: Sites) -> Estimates:
        sites, below = self.with_baseline(sites)
        if self.posterior is None:
            return below
        values, deviations = self.posterior.at(sites, below.values, below.unseen)
        if self.leans:  # a scan that the library's model doubted more than most stays more doubtful
            beyond_usual = below.deviations**2 - below.unseen - self._error_below**2
            return Estimates(values, np.sqrt(deviations**2 + np.maximum(beyond_usual, 0)), below.unseen, below.is_blank)
        if self.evidence.errors is not None:  # what the stops themselves would give is not yet what the lab would
            deviations = np.hypot(deviations, np.median(self.evidence.errors))
        return Estimates(values, deviations, np.zeros(len(sites)), np.zeros(len(sites), bool))

    def _with_patch(self, estimates: Estimates, sites: Sites, row: int, expected: float) -> Estimates:
        """A patch under one bag, which has faded by the next. Nothing tells where it ends, so its rim is doubtful."""
        metres = self.evidence.sites.metres
        others = cdist(metres[[row]], np.delete(metres, row, axis=0))
        range_m = max(others.min() / 3 if others.size else 0.0, self.ground.spacing.usual_m / 2)
        share, depth = matern(cdist(sites.metres, metres[[row]])[:, 0] / range_m), self.evidence.values[row] - expected
        deviations = np.sqrt(estimates.deviations**2 + share * (1 - share) * depth**2)
        return replace(estimates, values=estimates.values + share * depth, deviations=deviations)


def _agreeing(prior: Prior, observed: Observations, false_alarms: float) -> Array:
    """The rows that are left once those that disagree with all else are out.

    Two swapped bags hide each other, so if the worst passes, the two worst are tried as a pair.
    """
    fewest = 0 if not prior.observations_set_level else _FEWEST_TO_OUTVOTE if prior.scale else FEWEST_ALONE - 1
    fewest = max(fewest, len(observed) // 2, len(observed) - _MOST_SET_ASIDE)
    least_gap = _LEAST_GAP * np.median(np.abs(observed.values))

    def without_the_worst(rows: Array) -> tuple[Array, float]:
        """With the chance that any of so many would be as far out."""
        left_out = Posterior(prior, observed[rows]).left_out()
        chances = np.where(np.abs(left_out.errors) > least_gap, left_out.chances, 1.0)
        return np.delete(rows, chances.argmin()), float(chances.min()) * len(rows)

    kept = np.arange(len(observed))
    while len(kept) > fewest:
        rest, chance = without_the_worst(kept)
        if chance >= false_alarms and len(rest) >= max(_FEWEST_TO_LOOK_FOR_PAIRS, fewest + 1):
            rest, chance = without_the_worst(rest)
            chance *= len(kept) / 2
        if chance >= false_alarms:
            break
        kept = rest
    return kept


def _resolution(values: Array) -> float:
    """The last digit that the lab gave, or a hundredth of the values, since no lab repeats itself better."""
    steps = 10.0 ** np.arange(0, -7, -1)
    step = next((step for step in steps if np.allclose(values / step, np.round(values / step), rtol=0)), steps[-1])
    return max(float(step), 0.01 * float(np.median(np.abs(values))))
