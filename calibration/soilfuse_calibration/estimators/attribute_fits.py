"""Fitting the attributes that were measured on the same samples: their scales, each method, and each head's answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from soilfuse_calibration.estimators.estimate import Estimate
from soilfuse_calibration.methods.field_scans import FieldScans
from soilfuse_calibration.methods.fitter import Fitter
from soilfuse_calibration.methods.formula import Member, Task
from soilfuse_calibration.methods.kernel import blocks_of
from soilfuse_calibration.methods.kernel_blocks import Block, LinearBlock
from soilfuse_calibration.methods.kernel_weights import prior_kernel
from soilfuse_calibration.methods.neighbours import Neighbours
from soilfuse_calibration.methods.pls_search import Choice
from soilfuse_calibration.methods.recipe import Recipe
from soilfuse_calibration.methods.registry import METHODS
from soilfuse_calibration.methods.scales import POWERS, Scales, scale_name, weighed_powers
from soilfuse_calibration.preprocessing.counting_noise import spread_over
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_drivers.scans import Array, Sensor

_SAMPLES_FOR_SCALES = 400


@dataclass(frozen=True)
class AttributeFit:
    """What the fit settled on for one attribute. `view_errors` are PLS's RMSE on the inner folds."""

    method: str
    scale: str
    choices: dict[Sensor, Choice]
    view_errors: dict[Sensor, dict[str, float]]
    fusion_weights: dict[str, Array]
    residual_correlation: float | None


@dataclass(frozen=True, eq=False)
class FittedAttributes:
    estimates: dict[str, Estimate]
    fits: list[AttributeFit]


def fit_attributes(
    training: Training, targets: Array, folds: Array, recipe: Recipe, methods: Sequence[str], candidates: Sequence[str]
) -> FittedAttributes:
    """All `methods` are fitted. The answers are chosen among the `candidates`."""
    sensors, noise = training.layout.sensors, recipe.field_scans
    full_scans = short_scans = None
    if noise:
        full_scans = FieldScans(training, np.inf, noise.reflectance_noise, recipe.seed)
    if noise and "xrf" in sensors:
        short_scans = FieldScans(training, noise.seconds, noise.reflectance_noise, recipe.seed)
    task = Task(training, targets, folds, recipe.components, full_scans, recipe.choose == "average")
    fitter = Fitter(task, recipe, METHODS, short_scans)
    scales = _scales(fitter)
    fitter.task = replace(task, targets=scales.scaled(targets))
    answers = _answers(fitter, candidates, is_short=False)
    if short_scans:
        answers |= _answers(fitter.for_short_scans(), candidates, is_short=True)
    has_neighbours = recipe.neighbours and len(candidates) > 1  # a method that was named is left as it is
    estimates = {
        name: Estimate(
            member.formula,
            Neighbours.fit(fitter.task, member) if has_neighbours and name in answers else None,
            scales.bias(member.out_of_fold, fitter.task.targets),
            scales,
        )
        for name, member in ({name: fitter.member(name) for name in methods} | answers).items()
    }
    return FittedAttributes(estimates, _described(fitter, scales, fitter.choose(candidates, sensors)[1]))


def answer(head: str, is_short: bool = False) -> str:
    """The name, among the estimates, of the answer from these sensors, for a full XRF scan or a short one."""
    return f"answer:{head} short" if is_short else f"answer:{head}"


def _scales(fitter: Fitter) -> Scales:
    targets, names = fitter.task.targets, fitter.recipe.scales
    if len(names) == 1:
        return Scales.of(targets, np.full(targets.shape[1], POWERS[names[0]]))
    rows = spread_over(len(targets), min(len(targets), _SAMPLES_FOR_SCALES))
    blocks = blocks_of(fitter, fitter.task.training.layout.sensors)
    # The whole kernel fits any scale about as well, and would hide that PLS on one view needs a certain one.
    linear: list[list[Block]] = [[block] for block in blocks if isinstance(block, LinearBlock)]
    kernels = (prior_kernel(own, rows) for own in (blocks, *linear))
    return Scales.of(targets, weighed_powers(names, targets[rows], kernels))


def _answers(fitter: Fitter, candidates: Sequence[str], is_short: bool) -> dict[str, Member]:
    layout = fitter.task.training.layout
    first, *alone = layout.heads
    answers = {answer(first, is_short): fitter.choose(candidates, layout.sensors)[0]}
    for sensor in layout.sensors if alone else ():
        own = [name for name in candidates if METHODS[name].works_with((sensor,))] or [sensor]
        answers[answer(sensor, is_short)] = fitter.choose(own, (sensor,))[0]
    return answers


def _described(fitter: Fitter, scales: Scales, labels: Sequence[str]) -> list[AttributeFit]:
    targets, sensors = fitter.task.targets, fitter.task.training.layout.sensors
    correlations: list[float | None] = [None] * len(labels)
    if len(sensors) > 1:
        first, second = (fitter.member(sensor).out_of_fold - targets for sensor in sensors)
        scale = np.sqrt((first**2).sum(axis=0) * (second**2).sum(axis=0))
        correlations = ((first * second).sum(axis=0) / np.maximum(scale, 1e-300)).tolist()
    view_errors = {
        sensor: {
            view: scales.errors_in_lab_units(np.column_stack([each.by_view[view] for each in choices]), targets)
            for view in choices[0].by_view
        }
        for sensor, choices in fitter.choices.items()
    }
    return [
        AttributeFit(
            method=label,
            scale=scale_name(scales.power[i]),
            choices={sensor: choices[i] for sensor, choices in fitter.choices.items()},
            view_errors={s: {view: float(each[i]) for view, each in own.items()} for s, own in view_errors.items()},
            fusion_weights={name: weights[:, i] for name, weights in fitter.weights.items()},
            residual_correlation=correlations[i],
        )
        for i, label in enumerate(labels)
    ]
