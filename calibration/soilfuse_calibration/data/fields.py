"""Which field each of a library's samples is from, and which samples are neighbours within one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from soilfuse_calibration.runtime.area import Place
from soilfuse_drivers.scans import Array

FEWEST_FIELDS = 3
FIELD_GAP_M = 300.0
DEGREE_DECIMALS = 3  # about 100 m, so a model holds no sample's exact place
_LEAST_PLACED_SHARE = 0.5  # a field that only the others are from counts as new, which errs on the safe side
_FEWEST_TO_HALVE = 8
_MOST_TOLD_BY_FIELDS = 0.4  # of the variance of being in a batch
_EARTH_M = 6_371_000.0


@dataclass(frozen=True, eq=False)
class Fields:
    """`numbers` gives each sample's field, or -1 for one that could lie anywhere. `names` has each field's middle."""

    numbers: Array
    names: dict[str, Place | None]

    @property
    def count(self) -> int:
        return len(set(self.numbers.tolist()) - {-1})


def is_placed(places: Array) -> bool:
    """Whether enough of these (samples, 2) positions are known to tell where the library is not."""
    return bool(np.isfinite(places).all(axis=1).mean() >= _LEAST_PLACED_SHARE)


def grouped_fields(groups: Array | None, places: Array) -> Fields | None:
    """The groups, taken as fields."""
    if groups is None:
        return None
    names, numbers = np.unique(groups, return_inverse=True)
    middles = {str(name): _middle(places[groups == name]) for name in names if name}
    return Fields(np.where(groups == "", -1, numbers), middles)


def fields_of(places: Array, grouped: Fields | None, jobs: Sequence[str]) -> Fields | None:
    """Clusters of positions. The groups serve if there are none, or if they keep them whole, as batches would not.

    A cluster takes the name of its job in a station's store, or else a number.
    """
    if not is_placed(places):
        return grouped
    clusters = _clusters(places)
    known, count = clusters >= 0, clusters.max() + 1
    if grouped and len(set(zip(clusters[known], grouped.numbers[known]))) == count:
        return grouped
    names: dict[str, Place | None] = {}
    for cluster in range(count):
        job = Counter(np.array(jobs)[clusters == cluster].tolist()).most_common(1)[0][0]
        names[job if job and job not in names else str(cluster + 1)] = _middle(places[clusters == cluster])
    return Fields(clusters, grouped.names if grouped else names)


def halves(places: Array, soils: Array) -> list[Array]:
    """Two sets of two folds, which cut each densely sampled field across and along. Other samples are -1.

    Neighbours are alike, so errors on randomly drawn folds are those of ground that lies between samples.
    """
    if not is_placed(places):
        return []
    first = np.unique(soils, return_index=True)[1]
    clusters, folds = _clusters(places)[first], np.full((2, len(first)), -1)
    for cluster in np.flatnonzero(np.bincount(clusters[clusters >= 0]) >= _FEWEST_TO_HALVE):
        points = on_the_globe(places[first][clusters == cluster])
        along = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[0].T[:2]
        folds[:, clusters == cluster] = along.argsort(axis=1).argsort(axis=1) >= len(points) / 2
    if (folds[0] >= 0).mean() < 0.5:
        return []
    return list(folds[:, np.unique(soils, return_inverse=True)[1]])


def on_the_globe(places: Array) -> Array:
    """Metres in three dimensions, since a library may span a continent."""
    lat, lon = np.radians(places).T
    return np.asarray(np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]) * _EARTH_M)


def _clusters(places: Array) -> Array:
    known = np.isfinite(places).all(axis=1)
    spots, spot_of = np.unique(places[known].round(DEGREE_DECIMALS), axis=0, return_inverse=True)
    pairs = KDTree(on_the_globe(spots)).query_pairs(FIELD_GAP_M, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), (len(spots),) * 2)
    clusters = np.full(len(places), -1)
    clusters[known] = csgraph.connected_components(links)[1][spot_of]
    return clusters


def _middle(places: Array) -> Place | None:
    known = places[np.isfinite(places).all(axis=1)]
    if not len(known):
        return None
    lat, lon = np.median(known, axis=0).round(DEGREE_DECIMALS).tolist()
    return lat, lon


def batches_apart_from_fields(batches: Array, fields: Fields | None) -> Array:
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
