"""The standards: soils that were scanned on both instruments, paired by their ids and checked to be the same."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from soilfuse_calibration.data.library import Library, common_ids
from soilfuse_calibration.instrument_transfer.corrections import correction
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.runtime.notes import listed
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import SENSOR_NAMES, Array, Sensor

FEWEST_STANDARDS, MOST_STANDARDS = 5, 100
_MOST_FOLDS = 10
_ALL = slice(None)
_COARSE_BANDS = 100
_BETTER_SWAPPED = 0.4  # of the squared distances as they are paired
_LONE_TIMES_THE_USUAL, _LONE_SHARE_OF_THE_SPREAD = 4.0, 0.4
_MOST_OF_THE_SPREAD = 0.7


@dataclass(frozen=True, eq=False)
class Standards:
    """Both libraries have the same ids, on the model's axes. `sensors` are those that both have."""

    old: Library
    new: Library
    sensors: tuple[Sensor, ...]
    notes: list[str]

    def correction(self, sensor: Sensor, reshapes: bool, kept: Array | slice = _ALL) -> sparse.csc_array:
        """For all of one sensor's columns."""
        blocks = [
            correction(sensor, axis, self.new.spectra[kept, columns], self.old.spectra[kept, columns], reshapes)
            for columns, axis in self.old.layout.parts(sensor)
        ]
        return sparse.csc_array(sparse.block_diag(blocks))

    def left_out(self, sensor: Sensor, reshapes: bool) -> Array:
        """Each new spectrum, corrected by what the other standards show."""
        rows = self.new.spectra[:, self.new.layout.columns(sensor)]
        corrected, folds = np.empty_like(rows), np.arange(len(rows)) % _MOST_FOLDS
        for is_out in folds == np.unique(folds)[:, None]:
            corrected[is_out] = rows[is_out] @ self.correction(sensor, reshapes, ~is_out)
        return np.maximum(corrected, 0)

    def check_they_match(self, sensor: Sensor, left_out: Array) -> None:
        ids, layout = np.array(self.old.ids), self.old.layout
        old = self.old.spectra[:, layout.columns(sensor)]
        distances = cdist(_features(layout, sensor, left_out), _features(layout, sensor, old))
        own, spread = distances.diagonal(), np.median(distances[~np.eye(len(ids), dtype=bool)])
        partners = linear_sum_assignment(distances**2)[1]
        moved = np.flatnonzero(partners != np.arange(len(ids)))
        is_lone = own > max(_LONE_TIMES_THE_USUAL * np.median(own), _LONE_SHARE_OF_THE_SPREAD * spread)
        if (distances[moved, partners[moved]] ** 2).sum() < _BETTER_SWAPPED * (own[moved] ** 2).sum():
            pairs = listed([f"the new {ids[row]} is like the old {ids[partners[row]]}" for row in moved], 4)
            cause = f"{pairs}. At least two of those seem swapped, so check their ids against the bags"
        elif np.median(own) > _MOST_OF_THE_SPREAD * spread:
            cause = "they differ as much from their own old scans as from each other. Use soils that are unlike"
        elif is_lone.any():
            cause = f"{listed(ids[is_lone].tolist())} changed far more than the others. Check the soil and its id"
        else:
            return
        raise InputError(f"The standards' {SENSOR_NAMES[sensor]} spectra do not match: {cause}, or scan them again.")


def paired(layout: Layout, old: Library, new: Library) -> Standards:
    sensors = tuple(each for each in layout.sensors if each in old.layout.sensors and each in new.layout.sensors)
    if not sensors:
        raise InputError(
            f"{old.name} and {new.name} share none of the model's sensors. "
            "Give --old-visnir with --visnir, or --old-xrf with --xrf."
        )
    notes = [*old.notes, *new.notes]
    for sensor in set(layout.sensors) & set(new.layout.sensors) - set(sensors):
        raise InputError(
            f"{new.name} has {SENSOR_NAMES[sensor]} spectra, and {old.name} has none. Give both or neither."
        )
    old, new = (_by_sample(each).onto(layout) for each in (old, new))
    ids = common_ids(old.name, old.ids, new.name, new.ids)
    columns = np.concatenate([np.arange(layout.width)[layout.columns(sensor)] for sensor in sensors])
    is_whole = np.isfinite(old.rows(ids).spectra[:, columns] + new.rows(ids).spectra[:, columns]).all(axis=1)
    whole = [sample for sample, is_usable in zip(ids, is_whole) if is_usable]
    if unpaired := [sample for sample in new.ids if sample not in set(whole)]:
        notes.append(f"Left out, for want of a usable scan on both instruments: {listed(unpaired)}.")
    if len(whole) < FEWEST_STANDARDS:
        raise InputError(
            " ".join(
                [f"{len(whole)} standards were scanned on both, and a transfer needs {FEWEST_STANDARDS}.", *notes[:5]]
            )
        )
    if len(whole) > MOST_STANDARDS:
        notes.append(f"Of the {len(whole)} standards, {MOST_STANDARDS} are used. More would add nothing.")
        whole = [whole[number * len(whole) // MOST_STANDARDS] for number in range(MOST_STANDARDS)]
    return Standards(old.rows(whole), new.rows(whole), sensors, notes)


def _by_sample(library: Library) -> Library:
    """Under ids without their job, since the two scans of a standard are in different jobs."""
    ids = [library.short_ids.get(sample, sample) for sample in library.ids]
    if twice := [sample for sample, count in Counter(ids).items() if count > 1]:
        raise InputError(f"{library.name} has {listed(twice, 3)} in several jobs. Name one with --job or --old-job.")
    return replace(library, ids=ids)


def _features(layout: Layout, sensor: Sensor, rows: Array) -> Array:
    """What tells soils apart and survives repacking: the slopes of absorbance, or the shares of the XRF's counts."""
    if sensor == "xrf":
        rows = rows[:, np.concatenate(layout.energies_kev) >= 1]
    coarse = np.add.reduceat(rows, np.arange(0, rows.shape[1], -(-rows.shape[1] // _COARSE_BANDS)), axis=1)
    if sensor == "xrf":
        return np.asarray(np.sqrt(np.maximum(coarse, 0) / coarse.sum(axis=1, keepdims=True)))
    return np.diff(np.log(np.maximum(coarse, 1e-4)))
