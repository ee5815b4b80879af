"""A model's life: calibrating it, scoring it on new lab values, and moving it to another instrument."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from soilfuse_calibration.data.fields import FEWEST_FIELDS, batches_apart_from_fields, fields_of, grouped_fields, halves
from soilfuse_calibration.data.library import Library
from soilfuse_calibration.data.prediction_table import all_from_field
from soilfuse_calibration.data.streamed_library import StreamedLibrary
from soilfuse_calibration.data.tables.lab import Lab
from soilfuse_calibration.data.training_set import TrainingSet, names_soils
from soilfuse_calibration.estimators.soil_model import SoilModel
from soilfuse_calibration.instrument_transfer.moved_model import Transfer, move_model
from soilfuse_calibration.methods.recipe import Recipe
from soilfuse_calibration.methods.registry import load_recipe
from soilfuse_calibration.runtime.model import Model
from soilfuse_calibration.runtime.model_info import MOST_MODEL_BYTES
from soilfuse_calibration.runtime.notes import listed
from soilfuse_calibration.validation.calibration import Calibration
from soilfuse_calibration.validation.coverage import cross_validated_bounds
from soilfuse_calibration.validation.holdout import held_out_values, predict_held, training_part
from soilfuse_calibration.validation.lab_notes import describe_lab_errors
from soilfuse_calibration.validation.method_scores import CHOSEN, method_scores, scores_by_attribute, scores_by_group
from soilfuse_calibration.validation.new_fields import fit_area, leave_fields_out
from soilfuse_calibration.validation.scoring import Scoring, score_library
from soilfuse_drivers.io.text import read_bytes

_NEW_FIELDS_SHARE = 0.3  # of the work
_ONE_THREAD_UP_TO_SAMPLES = 1000  # on small matrices, more BLAS threads only wait for each other


def calibrate(
    data: TrainingSet,
    recipe: str | Path | Recipe = "auto",
    method: str | None = None,
    validate: str | None = None,
    progress: Callable[[float], None] = lambda share: None,
    anywhere: bool = False,
    trust_lab: bool = False,
) -> Calibration:
    """Fit a model and validate it, as `soilfuse calibrate` does.

    Parameters
    ----------
    data : TrainingSet
    recipe : str, Path or Recipe, default="auto"
    method : str, optional
        By default the recipe chooses for each attribute.
    validate : str, optional
        "cv", "cv:REPEATSxFOLDS", "loo", "kennard-stone", "groups:A,B" or "ids:FILE".
    progress : callable
        It is told the share of the work that each step has done.
    anywhere : bool, default=False
        The model does not record where its samples were taken, and answers alike in every field.
    trust_lab : bool, default=False
        No lab value is left out as a gross error.

    Returns
    -------
    Calibration

    Examples
    --------
    >>> data = join(read_library("visnir0.csv"), read_lab("lab.csv"))
    >>> calibrate(data, validate="cv:1x5").scores["chosen"]["Clay"].r2 > 0.5
    True
    """
    data = replace(data, notes=list(data.notes))
    recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    model = SoilModel(data.library.layout, recipe, method, data.attributes, data.units, trust_lab=trust_lab)
    held, description = held_out_values(data, recipe, validate, model)
    used, training = training_part(data, held)
    places, analysed = data.places[used], np.isfinite(training.targets).any(axis=1)
    grouped = grouped_fields(None if data.groups is None else data.groups[used], places)
    are_fields = not names_soils(data.groups, data.samples.targets)
    fields = fields_of(places, grouped if are_fields else None, np.array(data.jobs)[used].tolist())
    training = replace(training, batches=batches_apart_from_fields(training.batches, fields))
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
    new_groups = scores_by_attribute(data.attributes, apart, apart.published(heads), np.True_) if apart else {}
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
        held_out, bounds = predict_held(model, data.samples, held)
    else:
        held_out = replace(model.held_out_, rows=used[model.held_out_.rows])
        bounds = cross_validated_bounds(model, training)
    predictions = {name: held_out.predictions[name] for name in model.regressor_.methods_}
    held_out = replace(held_out, predictions=predictions | {CHOSEN: held_out.published(heads)})
    believed = np.full(data.samples.targets.shape, np.nan)
    believed[used] = errors.removed_from(training.targets)
    set_aside = np.zeros(believed.shape, bool)
    set_aside[used] = np.isfinite(training.targets) & np.isnan(believed[used])
    believed[held] = data.samples.targets[held]
    return Calibration(
        data=data,
        model=model,
        validation=description or model.validation_,
        held_out=held_out,
        scores=method_scores(data, held_out, believed, held),
        group_scores=scores_by_group(data, held_out) if are_fields else {},
        new_group_scores=new_groups,
        bounds=bounds,
        set_aside=set_aside,
        is_fitted=~held,
        dropped=ids[model.regressor_.outliers_].tolist(),
        area=area,
    )


def score(model: Model, library: Library, lab: Lab, library_field: str | None = None) -> Scoring:
    """Set a finished model's answers against lab values, as `soilfuse score` does.

    Parameters
    ----------
    model : Model
    library : Library
    lab : Lab
        Its values are converted to the model's units, where both state one.
    library_field : str, optional
        The field of the model's library that the samples with no position are from.

    Returns
    -------
    Scoring

    Examples
    --------
    >>> library, lab = read_library("visnir0.csv"), read_lab("lab.csv")
    >>> made = calibrate(join(library.rows(library.ids[:20]), lab), validate="cv:1x5")
    >>> scoring = score(Model(made.model_bytes(), "model"), library.rows(library.ids[20:]), lab)
    >>> scoring.scores["Clay"].concordance > 0.5
    True
    """
    spectra = StreamedLibrary.of(library).onto(model.layout)
    return score_library(model, spectra, lab, all_from_field(model, spectra, library_field))


def transfer(model: str | Path, old: Library, new: Library) -> Transfer:
    """Move a model to another instrument, as `soilfuse transfer` does. It needs no lab values.

    Parameters
    ----------
    model : str or Path
    old, new : Library
        The same five or more soils, under the same ids, on the library's instrument and on the other.

    Returns
    -------
    Transfer

    Raises
    ------
    InputError
        If the standards do not match, or the instruments differ too much.
    """
    return move_model(read_bytes(Path(model), MOST_MODEL_BYTES), str(model), old, new)
