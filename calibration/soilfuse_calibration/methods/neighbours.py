"""A local member: the mean lab value of the training soils whose estimates are nearest to a sample's.

Like a forest, it follows any bend and never leaves the lab's range. It depends on one number for each attribute, so
the graph holds it as a line with a few knots.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from soilfuse_calibration.graph.expression import Expr
from soilfuse_calibration.methods.formula import Member, Task
from soilfuse_calibration.methods.fusion import blend_share
from soilfuse_drivers.scans import Array

_KNOTS = 9
_REACH = 0.3  # of the attribute's deviation
_USUAL_SHARE = 0.25
_MOST_SAMPLES, _MOST_SAMPLES_FOR_THE_SHARE = 2000, 400


@dataclass(frozen=True, eq=False)
class Neighbours:
    """For each attribute: its `share` in the answer, and (attributes, knots) for its `means` at the `knots`."""

    share: Array
    knots: Array
    means: Array

    @classmethod
    def fit(cls, task: Task, member: Member) -> Neighbours:
        rows = _some(np.arange(len(task.targets)), _MOST_SAMPLES)
        estimates = task.training.values_at(member.formula.expression(), rows)
        reach = _REACH * np.maximum(task.targets.std(axis=0), 1e-9 * np.abs(task.targets.mean(axis=0)) + 1e-150)
        knots = np.linspace(estimates.min(axis=0) - reach, estimates.max(axis=0) + reach, _KNOTS)
        weights = task.training.weights[rows]
        means = _local_means(knots, estimates, task.targets[rows], reach, weights)
        out = _some(np.flatnonzero(np.isfinite(member.out_of_fold).all(axis=1)), _MOST_SAMPLES_FOR_THE_SHARE)
        in_other_folds = weights * (task.folds[out, None] != task.folds[rows])
        unseen = _local_means(member.out_of_fold[out], estimates, task.targets[rows], reach, in_other_folds)
        share = blend_share(
            unseen, member.out_of_fold[out], task.targets[out], task.training.weights[out], _USUAL_SHARE
        )
        return cls(share, knots.T, means.T)

    @classmethod
    def joined(cls, parts: Sequence[Neighbours], order: Array) -> Neighbours:
        columns = zip(*((each.share, each.knots, each.means) for each in parts))
        return cls(*(np.concatenate(own)[order] for own in columns))

    def blended(self, estimates: Expr) -> Expr:
        slopes = np.diff(self.means) / np.diff(self.knots)
        bends = np.diff(slopes, prepend=0, append=0) * self.share[:, None]
        at_knots = estimates.take(np.repeat(np.arange(len(self.share)), _KNOTS)).at_least(self.knots.ravel())
        level = self.share * self.means[:, 0] - np.vecdot(bends, self.knots)
        blend: Expr = estimates * (1 - self.share) + (at_knots * bends.ravel()).pool(_KNOTS) + level
        return blend


def _some(rows: Array, most: int) -> Array:
    return rows[:: -(-len(rows) // most)]


def _local_means(at: Array, estimates: Array, targets: Array, reach: Array, weights: Array) -> Array:
    """(places, attributes). The weights fall off more slowly than a Gaussian, so that some soil always counts."""
    means = np.empty_like(at)
    for attribute, (places, own, values) in enumerate(zip(at.T, estimates.T, targets.T)):
        nearness = weights / np.square(np.square(1 + ((places[:, None] - own) / (2 * reach[attribute])) ** 2))
        means[:, attribute] = nearness @ values / np.maximum(nearness.sum(axis=1), 1e-300)
    return means
