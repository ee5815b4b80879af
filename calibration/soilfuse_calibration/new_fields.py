"""What to expect on a field that the library lacks, from leaving each of its own fields out in turn."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy import stats
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from soilfuse_calibration.area import Area
from soilfuse_calibration.cross_validation import HeldOut, cross_validate
from soilfuse_calibration.estimator import answer
from soilfuse_calibration.intervals import COVERAGE
from soilfuse_calibration.samples import Samples
from soilfuse_calibration.scores import has_skill
from soilfuse_calibration.soil_model import SoilModel
from soilfuse_calibration.splits import k_folds
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

FEWEST_FIELDS = 3
_FIELD_GAP_M = 300.0
_SPACINGS = 3  # a circle of three sample spacings leaves under 1 % of randomly sampled ground uncovered
_NEIGHBOURS = 5
_DEGREE_DECIMALS = 3  # about 100 m, so a model holds no sample's exact place
_LEAST_PLACED_SHARE = 0.9
_MOST_FOLDS, _FOLDS_WHEN_LARGE, _LARGE_SAMPLES = 20, 5, 400
_EARTH_M = 6_371_000.0


def is_placed(places: Array) -> bool:
    """Whether enough of these (samples, 2) positions are known to tell where the library is not."""
    return bool(np.isfinite(places).all(axis=1).mean() >= _LEAST_PLACED_SHARE)


def numbered_groups(groups: Array | None) -> Array | None:
    """None if there are too few to learn from."""
    is_enough = groups is not None and len(set(groups) - {""}) >= FEWEST_FIELDS
    return np.unique(groups, return_inverse=True)[1] if groups is not None and is_enough else None


def fields_of(places: Array, groups: Array | None) -> Array | None:
    """Each sample's cluster of positions, or its group if groups keep the clusters whole, as batches would not."""
    if not is_placed(places):
        return None
    known = np.isfinite(places).all(axis=1)
    spots, spot_of = np.unique(places[known].round(_DEGREE_DECIMALS), axis=0, return_inverse=True)
    pairs = KDTree(_on_the_globe(spots)).query_pairs(_FIELD_GAP_M, output_type="ndarray")
    count, clusters = csgraph.connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(spots),) * 2))
    fields = np.full(len(places), -1)  # these are never left out, since they could lie anywhere
    fields[known] = clusters[spot_of]
    if groups is not None and len(set(zip(fields[known], groups[known]))) == count:
        return groups
    return fields if count >= FEWEST_FIELDS else None


def leave_fields_out(
    model: SoilModel, samples: Samples, fields: Array | None, progress: Callable[[float], None]
) -> HeldOut | None:
    """None if some attribute was measured in only one field."""
    if fields is None:
        return None
    if len(set(fields)) > _LEAST_PLACED_SHARE * len(fields):  # the ordinary folds have already left fields out
        return model.held_out_
    count = _MOST_FOLDS if len(samples) <= _LARGE_SAMPLES else _FOLDS_WHEN_LARGE
    folds = np.where(fields < 0, -1, k_folds(fields, count, np.random.default_rng(0)))
    with suppress(InputError):
        return cross_validate(model.regressor_, samples, [folds], lambda: progress(1 / (folds.max() + 1)))
    return None


def fit_area(model: SoilModel, places: Array, fields: Array | None, held_out: HeldOut | None) -> Area:
    """Where samples lie far apart, each stands for more ground."""
    spots = np.unique(places[np.isfinite(places).all(axis=1)].round(_DEGREE_DECIMALS), axis=0)
    radii = np.full(len(spots), _FIELD_GAP_M)
    if len(spots) > _NEIGHBOURS:
        points = _on_the_globe(spots)
        distances, nearest = KDTree(points).query(points, _NEIGHBOURS)
        radii = np.maximum(radii, _SPACINGS * np.median(distances[nearest, 1], axis=1)).round()
    elsewhere = {
        head: _half_widths(model, head, held_out, fields[held_out.rows]) if held_out and fields is not None else {}
        for head in model.layout.heads
    }
    return Area(tuple(zip(*spots.T.tolist(), radii.tolist())), elsewhere)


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


def _on_the_globe(places: Array) -> Array:
    """Metres in three dimensions, since a library may span a continent."""
    lat, lon = np.radians(places).T
    return np.asarray(np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]) * _EARTH_M)
