"""What to expect on a field that the library lacks, from leaving each of its own fields out in turn."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy import stats
from scipy.spatial import KDTree

from soilfuse_calibration.data.fields import (
    DEGREE_DECIMALS,
    FEWEST_FIELDS,
    FIELD_GAP_M,
    Fields,
    is_placed,
    on_the_globe,
)
from soilfuse_calibration.data.samples import Samples
from soilfuse_calibration.estimators.attribute_fits import answer
from soilfuse_calibration.estimators.cross_validation import HeldOut, cross_validate
from soilfuse_calibration.estimators.soil_model import SoilModel
from soilfuse_calibration.numerics.scores import has_skill
from soilfuse_calibration.numerics.splits import k_folds
from soilfuse_calibration.runtime.area import Area
from soilfuse_calibration.uncertainty.intervals import COVERAGE
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_SPACINGS = 3  # a circle of three sample spacings leaves under 1 % of randomly sampled ground uncovered
_NEIGHBOURS = 5
_NEARLY_ALL = 0.9
_MOST_FOLDS, _FOLDS_WHEN_LARGE, _LARGE_SAMPLES = 20, 5, 400
_FAILING_COVERAGE = 0.8


def leave_fields_out(
    model: SoilModel, samples: Samples, fields: Fields | None, progress: Callable[[float], None]
) -> HeldOut | None:
    """None if there are too few fields to learn from, or some attribute was measured in only one."""
    if fields is None or fields.count < FEWEST_FIELDS:
        return None
    if fields.count > _NEARLY_ALL * len(np.unique(samples.groups)):  # the ordinary folds have left fields out
        return model.held_out_
    count = _MOST_FOLDS if len(samples) <= _LARGE_SAMPLES else _FOLDS_WHEN_LARGE
    folds = np.where(fields.numbers < 0, -1, k_folds(fields.numbers, count, np.random.default_rng(0)))
    with suppress(InputError):
        return cross_validate(model.regressor_, samples, [folds], lambda: progress(1 / (folds.max() + 1)))
    return None


def fit_area(model: SoilModel, places: Array, fields: Fields, held_out: HeldOut | None) -> Area | None:
    """None if the model would answer alike everywhere: it has no positions, and has not failed on a new field."""
    elsewhere: dict[str, dict[str, float]] = {head: {} for head in model.layout.heads}
    fails = False
    if held_out:
        elsewhere = {head: _half_widths(model, head, held_out, fields.numbers[held_out.rows]) for head in elsewhere}
        fails = _intervals_fail(model, held_out)
    if not (is_placed(places) or fails):
        return None
    return Area(_circles(places) if is_placed(places) else (), elsewhere, fields.names, fails)


def _circles(places: Array) -> tuple[tuple[float, float, float], ...]:
    """Where samples lie far apart, each stands for more ground."""
    spots = np.unique(places[np.isfinite(places).all(axis=1)].round(DEGREE_DECIMALS), axis=0)
    radii = np.full(len(spots), FIELD_GAP_M)
    if len(spots) > _NEIGHBOURS:
        points = on_the_globe(spots)
        distances, nearest = KDTree(points).query(points, _NEIGHBOURS)
        radii = np.maximum(radii, _SPACINGS * np.median(distances[nearest, 1], axis=1)).round()
    return tuple(zip(*spots.T.tolist(), radii.tolist()))


def _intervals_fail(model: SoilModel, held_out: HeldOut) -> bool:
    """Whether some attribute's ordinary intervals miss too many of the left-out soils that pass the domain check."""
    head, count = model.layout.heads[0], len(model.attributes_)
    estimates = np.hstack([held_out.predictions[answer(each)] for each in model.layout.heads])
    is_inside = np.abs(estimates[:, :count] - held_out.targets) <= model.intervals_.at(estimates)[:, :count]
    is_published = np.isfinite(held_out.targets) & ~held_out.rejected[:, None]
    return any(
        head in attribute.skilled and published.any() and inside[published].mean() < _FAILING_COVERAGE
        for attribute, inside, published in zip(model.attributes_, is_inside.T, is_published.T)
    )


def _half_widths(model: SoilModel, head: str, held_out: HeldOut, fields: Array) -> dict[str, float]:
    """A field's samples err together, so each field counts once, and few fields widen the interval by Student's t."""
    widths = {}
    for attribute, predicted, measured in zip(
        model.attributes_, held_out.predictions[answer(head)].T, held_out.targets.T
    ):
        keep = np.isfinite(measured) & ~held_out.rejected
        names, field = np.unique(fields[keep], return_inverse=True)
        if (
            head in attribute.skilled
            and len(names) >= FEWEST_FIELDS
            and has_skill(predicted[keep], measured[keep], held_out.rows[keep])
        ):
            squares = np.bincount(field, (predicted - measured)[keep] ** 2) / np.bincount(field)
            widths[attribute.name] = float(np.sqrt(squares.mean()) * stats.t.ppf((1 + COVERAGE) / 2, len(names)))
    return widths
