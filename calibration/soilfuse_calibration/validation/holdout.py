"""Which lab values a validation holds out, and the predictions for them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from soilfuse_calibration.data.library import near_matches
from soilfuse_calibration.data.samples import Samples
from soilfuse_calibration.data.tables.ids import read_ids
from soilfuse_calibration.data.training_set import TrainingSet
from soilfuse_calibration.estimators.cross_validation import HeldOut
from soilfuse_calibration.estimators.soil_model import SoilModel
from soilfuse_calibration.methods.recipe import Recipe
from soilfuse_calibration.numerics.splits import FEWEST_SAMPLES, kennard_stone
from soilfuse_calibration.runtime.flags import Effect, flag_of
from soilfuse_calibration.runtime.notes import listed
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_CALIBRATION_SHARE = 2 / 3
_MOST_LEAVE_ONE_OUT = 500


def held_out_values(data: TrainingSet, recipe: Recipe, validate: str | None, model: SoilModel) -> tuple[Array, str]:
    """Which lab values are held out, as (samples, attributes). Cross-validation is set on the model instead."""
    known = np.isfinite(data.samples.targets)
    kind, _, detail = (validate or ("recipe" if recipe.validation_groups else "cv")).partition(":")
    nothing = np.zeros_like(known), ""
    if kind == "cv" and (shape := re.fullmatch(r"(?:([1-9]\d?)x)?([2-9]|[1-9]\d+)|", detail)):
        model.set_params(repeats=int(shape[1] or 1) if detail else None, folds=int(shape[2] or 5))
        return nothing
    if kind == "loo" and not detail:
        if len(known) > _MOST_LEAVE_ONE_OUT:
            raise InputError(
                f"--validate loo refits everything for each sample, and takes at most {_MOST_LEAVE_ONE_OUT}. Use cv."
            )
        model.set_params(repeats=1, folds=len(known))
        return nothing
    if kind == "recipe" and validate is None:
        if unknown := set(data.attributes) - set(recipe.validation_groups):
            raise InputError(
                f"The recipe's validation_groups lack {listed(sorted(unknown))}. Add them, or narrow --targets."
            )
        held = np.column_stack([_in_groups(data, recipe.validation_groups[name]) for name in data.attributes])
        return held & known, "each attribute's held-out groups, from the recipe"
    if kind == "kennard-stone" and not detail:
        labelled = np.flatnonzero(known.any(axis=1))
        values = data.samples.targets[labelled]
        standard = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))
        rows = np.ones(len(known), bool)
        rows[labelled[kennard_stone(standard, round(_CALIBRATION_SHARE * len(labelled)))]] = False
        rows, how = rows & known.any(axis=1), "by Kennard–Stone on the lab values"
    elif kind == "groups" and detail:
        rows, how = _in_groups(data, detail.split(",")), f"in groups {detail}"
    elif kind == "ids" and detail:
        listed_ids = read_ids(Path(detail))
        rows, how = np.isin(data.ids, listed_ids), f"as listed in {Path(detail).name}"
        if unknown_ids := sorted(set(listed_ids) - set(data.ids)):
            data.notes.append(
                f"{detail} lists ids that have no spectra and lab values: "
                f"{listed(unknown_ids)}.{near_matches(unknown_ids, data.ids)}"
            )
    else:
        raise InputError(f'--validate is "{validate}". Give cv, cv:3x5, loo, kennard-stone, groups:A,B or ids:FILE.')
    held = rows[:, None] & known
    if not held.any():
        raise InputError(f"--validate {validate} holds out no sample that has spectra and lab values.")
    return held, f"{held.any(axis=1).sum()} samples held out {how}"


def _in_groups(data: TrainingSet, names: Sequence[str]) -> Array:
    if data.groups is None:
        raise InputError("Validating on held-out groups needs --group, to name the lab table's column of groups.")
    names = [name.strip() for name in names]
    if unknown := set(names) - set(data.groups):
        raise InputError(
            f"There is no group {listed(sorted(unknown))}. The groups are {listed(sorted(set(data.groups)), 30)}."
        )
    return np.isin(data.groups, names)


def predict_held(model: SoilModel, samples: Samples, held: Array) -> tuple[HeldOut, tuple[Array, Array]]:
    """With the lower and upper bound of each prediction."""
    is_held = held.sum(axis=1) > 0
    test = samples[is_held]
    rows = np.flatnonzero(is_held)[test.origins]
    spectra, targets = test.with_wet_rows().spectra[:], np.where(held, samples.targets, np.nan)[rows]
    names = list(model.regressor_.estimates_)
    outputs = model.predict_outputs(spectra)
    rejected = (
        outputs["distance"][:, [flag_of(check.name).effect is Effect.REJECTS for check in model.checks_]].max(axis=1)
        > 1
    )
    is_wet, count = np.arange(len(rows)) >= len(test), held.shape[1]
    head = np.where(is_wet, model.layout.heads.index("visnir") if is_wet.any() else 0, 0)
    lo, hi = (outputs[name].reshape(len(rows), -1, count)[np.arange(len(rows)), head] for name in ("lo", "hi"))
    predictions = dict(zip(names, model.regressor_.predict_each(spectra, names)))
    return HeldOut(rows, targets, predictions, rejected, is_wet), (lo, hi)


def training_part(data: TrainingSet, held: Array) -> tuple[Array, Samples]:
    """The rows that the fit may use, and their samples. A held-out soil's copies lose those lab values too."""
    soils, targets = data.samples.groups, data.samples.targets
    hidden = np.column_stack([np.isin(soils, soils[column]) for column in held.T])
    is_used = ~np.asarray(hidden.any(axis=1) & (hidden | np.isnan(targets)).all(axis=1))
    training = replace(data.samples, targets=np.where(hidden, np.nan, targets))[is_used]
    if (copies := (hidden & np.isfinite(targets)).any(axis=1) & ~held.any(axis=1)).any():
        ids = np.array(data.ids)[copies].tolist()
        data.notes.append(f"Left out of the fit, since they are replicates of held-out soils: {listed(ids)}.")
    for name, values in zip(data.attributes, training.targets.T):
        if (left := len(np.unique(training.groups[np.isfinite(values)]))) < FEWEST_SAMPLES:
            raise InputError(
                f"The validation leaves {left} samples of {name} to calibrate on, and it needs {FEWEST_SAMPLES}."
                if held.any()
                else f"{name} has lab values for only {left} different soils, and needs {FEWEST_SAMPLES}. "
                "Samples with alike spectra and the very same lab values count as one soil."
            )
    return np.flatnonzero(is_used), training
