"""Where bags would lower the error of a map most."""

from collections.abc import Sequence

import numpy as np

from soilfuse_daemon.fields.model.geometry import evenly
from soilfuse_daemon.fields.model.ground import NOISE_MEDIAN, Ground, Part, Sites
from soilfuse_drivers.scans import Array

_UNKNOWN_MEAN = 20.0  # times the field's variance
_ROUNDS_OF_EXCHANGE, _MOST_EXCHANGED = 2, 40
_CANDIDATES, _MOST_TAKEN = 800, 500


def choose_bags(ground: Ground, count: int, is_allowed: Array, taken: Sites) -> list[int]:
    """The points to sample, under the prior alone, so that one set of bags serves every attribute."""
    allowed, others = np.flatnonzero(is_allowed), np.flatnonzero(~is_allowed)
    candidates = allowed[evenly(len(allowed), max(_CANDIDATES, 2 * count))]
    # Where no bag may be taken is to be mapped too, and weighs as much as it is of the field.
    points = np.append(
        candidates, others[evenly(len(others), min(len(others) * len(candidates) // len(allowed), _CANDIDATES))]
    )
    taken = taken[evenly(len(taken), _MOST_TAKEN)]
    weights = np.array([part.median for part in ground.parts])
    planner = BagPlanner(ground.parts, weights, NOISE_MEDIAN, ground.at_points(points).followed_by(taken), len(taken))
    return [int(points[row]) for row in planner.choose(count, np.arange(len(points)) < len(candidates))]


class BagPlanner:
    """`sites` are places that stand for the field, and after them the `taken` bags.

    `weights` and `noise` are the variances of the parts and of a single bag.
    """

    def __init__(self, parts: Sequence[Part], weights: Array, noise: float, sites: Sites, taken: int) -> None:
        covariance = np.full((len(sites), len(sites)), _UNKNOWN_MEAN * (weights.sum() + noise))
        for part, weight in zip(parts, weights):
            covariance += weight * part.among(sites)
        field, bags = slice(0, len(sites) - taken), slice(len(sites) - taken, None)
        explained = covariance[field, bags] @ np.linalg.solve(
            covariance[bags, bags] + noise * np.eye(taken), covariance[bags, field]
        )
        self._covariance, self._noise = covariance[field, field] - explained, noise
        self._squared = self._covariance @ self._covariance

    def choose(self, count: int, is_allowed: Array) -> list[int]:
        """One at a time, which is short-sighted. So each is then exchanged for the best beside the others."""
        chosen = self._one_at_a_time(count, is_allowed)
        for position in list(range(count)) * (_ROUNDS_OF_EXCHANGE if count <= _MOST_EXCHANGED else 0):
            chosen[position] = self._best_beside(chosen[:position] + chosen[position + 1 :], is_allowed)
        return chosen

    def error_with(self, chosen: list[int]) -> float:
        """The RMSE to expect over the field."""
        left = np.diag(self._covariance) - np.sum(self._kriging_weights(chosen) * self._covariance[chosen], axis=0)
        return float(np.sqrt(left.mean() + self._noise))

    def _one_at_a_time(self, count: int, is_allowed: Array) -> list[int]:
        left, is_free, chosen = self._covariance.copy(), is_allowed.copy(), []
        for _ in range(count):
            gains = np.vecdot(left, left) / (np.diag(left) + self._noise)
            chosen.append(best := int(np.where(is_free, gains, -np.inf).argmax()))
            left -= np.outer(left[best], left[best] / (left[best, best] + self._noise))
            is_free[best] = False
        return chosen

    def _best_beside(self, chosen: list[int], is_allowed: Array) -> int:
        """A bag lowers the field's variance by its squared covariances with all places, over its own variance."""
        weights, squared = self._kriging_weights(chosen), self._squared[chosen]
        reach = np.diag(self._squared) + np.sum(weights * (squared[:, chosen] @ weights - 2 * squared), axis=0)
        own = np.diag(self._covariance) - np.sum(weights * self._covariance[chosen], axis=0)
        gains = np.where(is_allowed, reach / (own + self._noise), -np.inf)
        gains[chosen] = -np.inf
        return int(gains.argmax())

    def _kriging_weights(self, chosen: list[int]) -> Array:
        rows = self._covariance[chosen]
        return np.asarray(np.linalg.inv(rows[:, chosen] + self._noise * np.eye(len(chosen))) @ rows)
