"""Scores of held-out predictions, by method, attribute and group."""

from collections.abc import Sequence

import msgspec
import numpy as np

from soilfuse_calibration.data.training_set import TrainingSet, names_soils
from soilfuse_calibration.estimators.cross_validation import HeldOut
from soilfuse_calibration.numerics.scores import relative_improvement, rmse, score
from soilfuse_calibration.runtime.model_info import Scores
from soilfuse_drivers.scans import Array

CHOSEN = "chosen"  # the exported model's name among the methods' scores
_FEWEST_LOCAL = 3


class LocalScore(msgspec.Struct, frozen=True):
    """On the spiked samples alone, beside the error of the mean of their job's other local samples."""

    samples: int
    rmse: float
    bias: float
    rmse_of_the_mean: float
    rpd_class: str


def scores_by_attribute(
    names: Sequence[str], held_out: HeldOut, predicted: Array, within: Array | np.bool_
) -> dict[str, Scores]:
    return {
        name: score(estimates[keep], measured[keep], held_out.rows[keep])
        for name, estimates, measured in zip(names, predicted.T, held_out.targets.T)
        if (keep := within & np.isfinite(measured)).any()
    }


def method_scores(data: TrainingSet, held_out: HeldOut, believed: Array, held: Array) -> dict[str, dict[str, Scores]]:
    """`believed` is the lab values without their gross errors."""
    scores = {
        name: scores_by_attribute(data.attributes, held_out, each, np.True_)
        for name, each in held_out.predictions.items()
    }
    sensors = data.library.layout.sensors
    for column, name in enumerate(data.attributes):
        if name not in scores[CHOSEN]:
            continue
        single = min(scores[sensor][name].rmse for sensor in sensors)
        by_group = None
        if data.groups is not None and not names_soils(data.groups, data.samples.targets):
            means = _group_means(believed[:, column], data.groups, held[:, column])
            by_group = rmse(means[held_out.rows], held_out.targets[:, column])
            if by_group < 1e-6 * np.nanstd(believed[:, column]):  # one value a group, which leaves nothing to explain
                by_group = None
        for own in scores.values():
            own[name] = msgspec.structs.replace(
                own[name],
                relative_improvement=relative_improvement(own[name].rmse, single),
                skill_beyond_group=1 - (own[name].rmse / by_group) ** 2 if by_group else None,
            )
    return scores


def _group_means(values: Array, groups: Array, held: Array) -> Array:
    """For each sample, the mean of its group's other training samples.

    A group that is held out whole is measured against its own mean, and a group of one against the library's.
    """
    known, group = np.isfinite(values), np.unique(groups, return_inverse=True)[1]
    counted = known & (~held | (np.bincount(group, known & ~held)[group] == 0))
    own = np.where(counted, values, 0.0)
    others = np.bincount(group, counted)[group] - counted
    means: Array = np.where(
        others > 0, (np.bincount(group, own)[group] - own) / np.maximum(others, 1), values[known & ~held].mean()
    )
    return means


def scores_by_group(data: TrainingSet, held_out: HeldOut) -> dict[str, dict[str, Scores]]:
    if data.groups is None:
        return {}
    groups = data.groups[held_out.rows]
    return {
        str(group): scores_by_attribute(data.attributes, held_out, held_out.predictions[CHOSEN], groups == group)
        for group in np.unique(groups)
    }


def local_scores(data: TrainingSet, held_out: HeldOut) -> dict[str, LocalScore]:
    """A library's own spread makes any spiked model look good. What counts is how it does among the local samples."""
    is_local, jobs = np.array([sample in data.local for sample in data.ids]), np.array(data.jobs)
    scores = {}
    for column, name in enumerate(data.attributes):
        values = np.where(is_local, data.samples.targets[:, column], np.nan)
        keep = np.isfinite(values[held_out.rows] + held_out.targets[:, column])
        if len(set(held_out.rows[keep])) >= _FEWEST_LOCAL:
            rows, measured = held_out.rows[keep], held_out.targets[keep, column]
            own = score(held_out.predictions[CHOSEN][keep, column], measured, rows)
            of_the_mean = rmse(_group_means(values, jobs, np.zeros(len(values), bool))[rows], measured)
            scores[name] = LocalScore(own.samples, own.rmse, own.bias, of_the_mean, own.rpd_class)
    return scores
