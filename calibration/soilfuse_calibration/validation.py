"""A calibration from start to end: split, fit, and score on samples that the fit never saw."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from soilfuse_calibration.area import Area
from soilfuse_calibration.cross_validation import HeldOut
from soilfuse_calibration.export import model_bytes
from soilfuse_calibration.fields import FEWEST_FIELDS, Fields, fields_of, grouped_fields, halves
from soilfuse_calibration.flags import REJECTIONS
from soilfuse_calibration.lab_notes import describe_lab_errors
from soilfuse_calibration.library import near_matches
from soilfuse_calibration.model_info import Scores
from soilfuse_calibration.new_fields import fit_area, leave_fields_out
from soilfuse_calibration.notes import listed
from soilfuse_calibration.recipe import Recipe, load_recipe
from soilfuse_calibration.samples import FEWEST_SAMPLES, Samples
from soilfuse_calibration.scores import relative_improvement, rmse, score
from soilfuse_calibration.soil_model import SoilModel
from soilfuse_calibration.splits import kennard_stone
from soilfuse_calibration.tables.ids import read_ids
from soilfuse_calibration.training_set import TrainingSet, names_soils
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

CHOSEN = "chosen"  # the exported model's name among the methods' scores
_CALIBRATION_SHARE = 2 / 3
_NEW_FIELDS_SHARE = 0.3  # of the work
_MOST_LEAVE_ONE_OUT = 500
_MOST_TOLD_BY_FIELDS = 0.4  # of the variance of being in a batch
_ONE_THREAD_UP_TO_SAMPLES = 1000  # on small matrices, more BLAS threads only wait for each other


@dataclass(frozen=True, eq=False)
class Calibration:
    """Scores are by method, then attribute, and count rejected samples by their extrapolated values."""

    data: TrainingSet
    model: SoilModel
    validation: str
    held_out: HeldOut
    scores: dict[str, dict[str, Scores]]
    group_scores: dict[str, dict[str, Scores]]
    new_group_scores: dict[str, Scores]
    coverage: float | None
    dropped: list[str]
    area: Area | None

    @property
    def rejected_share(self) -> float:
        return float(self.held_out.rejected.mean())

    def model_bytes(self) -> bytes:
        return model_bytes(
            self.model,
            self.data.library.provenance,
            self.validation,
            self.scores[CHOSEN],
            self.rejected_share,
            self.area,
        )

    def summary(self) -> dict[str, object]:
        """What `calibrate --scores` writes."""
        head = self.model.layout.heads[0]
        return {
            "recipe": self.model.regressor_.recipe_.name,
            "validation": self.validation,
            "attributes": {
                a.name: {"unit": a.unit, "method": a.method, "has_skill": head in a.skilled}
                for a in self.model.attributes_
            },
            "scores": self.scores,
            "scores_by_group": self.group_scores,
            "leave_one_group_out": self.new_group_scores,
            "half_interval_on_new_fields": self.area and self.area.elsewhere[head],
            "library_fields": list(self.area.fields) if self.area else [],
            "rejected_share": self.rejected_share,
            "interval_coverage": self.coverage,
            "dropped_outliers": self.dropped,
            "notes": self.data.notes,
        }


def calibrate(
    data: TrainingSet,
    recipe: str | Path | Recipe = "auto",
    method: str | None = None,
    validate: str | None = None,
    progress: Callable[[float], None] = lambda share: None,
    anywhere: bool = False,
    trust_lab: bool = False,
) -> Calibration:
    """`validate` is cv, cv:REPEATSxFOLDS, loo, kennard-stone, groups:A,B or ids:FILE.

    With `anywhere`, the model does not record where its samples were taken, and answers alike in every field. With
    `trust_lab`, no lab value is left out as a gross error.
    """
    data = replace(data, notes=list(data.notes))
    recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    model = SoilModel(data.library.layout, recipe, method, data.attributes, data.units, trust_lab=trust_lab)
    held, description = _split(data, recipe, validate, model)
    used, training = _training_part(data, held)
    places, analysed = data.places[used], np.isfinite(training.targets).any(axis=1)
    grouped = grouped_fields(None if data.groups is None else data.groups[used], places)
    are_fields = not names_soils(data.groups)
    fields = fields_of(places, grouped if are_fields else None, np.array(data.jobs)[used].tolist())
    training = replace(training, batches=_batches_apart_from_fields(training.batches, fields))
    passes = len({id(each) for each in (grouped, fields) if each and each.count >= FEWEST_FIELDS})
    with threadpool_limits(1 if len(training) <= _ONE_THREAD_UP_TO_SAMPLES else None):
        blocks = halves(places, training.groups)
        model.fit_samples(training, blocks, lambda share: progress(share * (1 - passes * _NEW_FIELDS_SHARE)))
        leave_out = partial(
            leave_fields_out, model, training, progress=lambda share: progress(share * _NEW_FIELDS_SHARE)
        )
        by_group = leave_out(grouped)
        by_field = by_group if fields is grouped else leave_out(fields)
    heads, apart = model.layout.heads, by_group or by_field
    new_groups = _plain_scores(data.attributes, apart, apart.published(heads), np.True_) if apart else {}
    area = fit_area(model, places[analysed], fields, by_field) if fields and not anywhere else None
    ids, errors = np.array(data.ids)[used], model.regressor_.lab_errors_
    unplaced = ids[analysed & np.isnan(places[:, 0])].tolist()
    if 0 < len(unplaced) < analysed.sum() and not anywhere:
        effect = (
            "their fields count as new"
            if area and area.circles
            else "the model cannot tell a new field by its position"
        )
        data.notes.append(f"No position for {listed(unplaced)}, so {effect}. Add lat and lon to the lab table.")
    data.notes.extend(describe_lab_errors(errors, data, used.tolist()))
    if held.any():
        held_out, coverage = _predict_held(model, data.samples, held)
    else:
        held_out, coverage = replace(model.held_out_, rows=used[model.held_out_.rows]), None
    predictions = {name: held_out.predictions[name] for name in model.regressor_.methods_}
    held_out = replace(held_out, predictions=predictions | {CHOSEN: held_out.published(heads)})
    believed = np.full(data.samples.targets.shape, np.nan)
    believed[used] = errors.removed_from(training.targets)
    believed[held] = data.samples.targets[held]
    return Calibration(
        data=data,
        model=model,
        validation=description or model.validation_,
        held_out=held_out,
        scores=_method_scores(data, held_out, believed, held),
        group_scores=_group_scores(data, held_out) if are_fields else {},
        new_group_scores=new_groups,
        coverage=coverage,
        dropped=ids[model.regressor_.outliers_].tolist(),
        area=area,
    )


def _training_part(data: TrainingSet, held: Array) -> tuple[Array, Samples]:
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
                else f"{name} has lab values for only {left} different soils, and needs {FEWEST_SAMPLES}."
            )
    return np.flatnonzero(is_used), training


def _batches_apart_from_fields(batches: Array, fields: Fields | None) -> Array:
    """A batch that is much the same thing as some fields may truly differ from the rest, and is not to be doubted."""
    if fields is None or fields.count * 2 > len(batches):
        return batches
    doubted, field = batches.copy(), fields.numbers + 1
    for batch in np.unique(batches[batches >= 0]):
        is_member = (batches == batch).any(axis=1)
        share_in_field = np.bincount(field, is_member)[field] / np.bincount(field)[field]
        if share_in_field.var() > _MOST_TOLD_BY_FIELDS * is_member.var():
            doubted[batches == batch] = -1
    return doubted


def _group_scores(data: TrainingSet, held_out: HeldOut) -> dict[str, dict[str, Scores]]:
    if data.groups is None:
        return {}
    groups = data.groups[held_out.rows]
    return {
        str(group): _plain_scores(data.attributes, held_out, held_out.predictions[CHOSEN], groups == group)
        for group in np.unique(groups)
    }


def _split(data: TrainingSet, recipe: Recipe, validate: str | None, model: SoilModel) -> tuple[Array, str]:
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


def _predict_held(model: SoilModel, samples: Samples, held: Array) -> tuple[HeldOut, float]:
    is_held = held.sum(axis=1) > 0
    test = samples[is_held]
    rows = np.flatnonzero(is_held)[test.origins]
    spectra, targets = test.with_wet_rows().spectra[:], np.where(held, samples.targets, np.nan)[rows]
    names = list(model.regressor_.formulas_)
    outputs = model.predict_outputs(spectra)
    rejected = outputs["distance"][:, [check.name in REJECTIONS for check in model.checks_]].max(axis=1) > 1
    is_wet, count = np.arange(len(rows)) >= len(test), held.shape[1]
    head = np.where(is_wet, model.layout.heads.index("visnir") if is_wet.any() else 0, 0)
    lo, hi = (outputs[name].reshape(len(rows), -1, count)[np.arange(len(rows)), head] for name in ("lo", "hi"))
    coverage = float(((lo <= targets) & (targets <= hi))[np.isfinite(targets)].mean())
    predictions = dict(zip(names, model.regressor_.predict_each(spectra, names)))
    return HeldOut(rows, targets, predictions, rejected, is_wet), coverage


def _plain_scores(
    names: Sequence[str], held_out: HeldOut, predicted: Array, within: Array | np.bool_
) -> dict[str, Scores]:
    return {
        name: score(estimates[keep], measured[keep], held_out.rows[keep])
        for name, estimates, measured in zip(names, predicted.T, held_out.targets.T)
        if (keep := within & np.isfinite(measured)).any()
    }


def _method_scores(data: TrainingSet, held_out: HeldOut, believed: Array, held: Array) -> dict[str, dict[str, Scores]]:
    """`believed` is the lab values without their gross errors."""
    scores = {
        name: _plain_scores(data.attributes, held_out, each, np.True_) for name, each in held_out.predictions.items()
    }
    sensors = data.library.layout.sensors
    for column, name in enumerate(data.attributes):
        if name not in scores[CHOSEN]:
            continue
        single = min(scores[sensor][name].rmse for sensor in sensors)
        by_group = None
        if data.groups is not None and not names_soils(data.groups):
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
