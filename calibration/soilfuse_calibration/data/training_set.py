"""A library joined with its lab values, on the sample id."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from soilfuse_calibration.data.lab_ids import matched_ids, under_lab_ids
from soilfuse_calibration.data.library import Library, common_ids
from soilfuse_calibration.data.samples import Samples
from soilfuse_calibration.data.tables.lab import Lab
from soilfuse_calibration.numerics.splits import FEWEST_SAMPLES
from soilfuse_calibration.runtime.notes import listed
from soilfuse_calibration.screening.same_soil import are_lab_repeats, number_soils
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_HEAVIEST_SPIKE = 5.0
_MOST_OF_ONE_SOIL = 5  # samples, on average
_REPLICATE_SUFFIX = re.compile(r"(?<=\d)[-_./ ]?[a-z]$|[-_./ ](r|rep)?\d\d?$|(?<=\d)(r|rep)\d$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Spectra with their lab values, ready to be fitted.

    Attributes
    ----------
    ids : list of str
        The lab's, one for each row of `samples`.
    samples : Samples
        Its `spectra` are (ids, values), and its `targets` (ids, attributes). Its `groups` number the soils, and its
        `batches` the `batch_names`.
    attributes, units : list of str
    groups : ndarray of shape (ids,), or None
        Fields or the like, not replicates.
    notes : list of str
    local : set of str
        The ids of the samples that are spiked in.
    """

    library: Library
    ids: list[str]
    samples: Samples
    attributes: list[str]
    units: list[str]
    groups: Array | None
    notes: list[str]
    batch_names: list[str] = field(default_factory=list)
    local: frozenset[str] = frozenset()

    @property
    def places(self) -> Array:
        """Each sample's latitude and longitude, or NaN."""
        return np.array([self.library.places.get(sample, (np.nan, np.nan)) for sample in self.ids])

    @property
    def jobs(self) -> list[str]:
        """Each sample's job, if it is from a station's store."""
        return [self.library.jobs.get(sample, "") for sample in self.ids]


def join(
    library: Library,
    lab: Lab,
    wet: Library | None = None,
    spike: Collection[str] = (),
    spike_weight: float | None = None,
) -> TrainingSet:
    """Join spectra with lab values on the sample id. A partial join goes on, and notes what was left.

    Parameters
    ----------
    library : Library
    lab : Lab
    wet : Library, optional
        vis-NIR spectra of the same soils when moist, for the correction for water.
    spike : collection of str
        The ids of local samples, which weigh more.
    spike_weight : float, optional
        By default they together weigh as much as the rest, and each at most five times.

    Returns
    -------
    TrainingSet
    """
    notes = [*library.notes, *lab.notes]
    named = set(spike)
    is_local = [sample in named or library.short_ids.get(sample) in named for sample in library.ids]
    library = under_lab_ids(library, lab)
    local = set(compress(library.ids, is_local))
    matched = matched_ids(library, lab, notes)
    whole = {sample for sample, row in zip(library.ids, library.spectra) if np.isfinite(row.sum())}
    if partial := [sample for sample in lab.ids if sample in matched and sample not in whole]:
        notes.append(f"Left out, for want of a usable scan from every sensor and beam: {listed(partial)}.")
    lab_rows = {sample: row for row, sample in enumerate(lab.ids) if np.isfinite(lab.values[row]).any()}
    wet_rows = dict(zip(wet.ids, _wet_spectra(library, wet))) if wet else {}
    # Sorted, so that the folds and hence the model do not depend on the order of any table's rows.
    ids = sorted((s for s in whole if s in lab_rows or s in wet_rows), key=lambda sample: (len(sample), sample))
    absent = np.full(len(lab.attributes), np.nan)
    targets = np.array([lab.values[lab_rows[s]] if s in lab_rows else absent for s in ids]).reshape(-1, len(absent))
    usable = _usable_attributes(lab.attributes, targets, notes)
    spiked = np.array([sample in local for sample in ids])
    if spike and not spiked.any():
        raise InputError(f"None of the local samples to spike ({listed(spike, 3)}) has both spectra and lab values.")
    weights = spiked_weights(spiked, spike_weight)
    if spiked.any():
        notes.append(f"{spiked.sum()} local samples each count {weights[spiked][0]:.3g} times.")
    dry = np.full(len(library.layout.wavelengths_nm) if wet else 0, np.nan)
    library = library.rows(ids)
    targets = targets[:, usable]
    group_of = dict(zip(lab.ids, lab.groups or ()))
    groups = np.array([group_of.get(sample, "") for sample in ids]) if lab.groups else None
    soils = _soils(library, targets, groups, notes)
    batches = np.full(targets.shape, -1)
    if lab.batches is not None:
        analysed = np.array([sample in lab_rows for sample in ids]) & ~spiked  # local samples are meant to differ
        batches[analysed] = lab.batches[[lab_rows[sample] for sample in np.array(ids)[analysed]]][:, usable]
    samples = Samples(library.spectra, targets, weights, soils, np.array([wet_rows.get(s, dry) for s in ids]), batches)
    attributes, units = ([names[i] for i in usable] for names in (lab.attributes, lab.units))
    return TrainingSet(
        library, ids, samples, attributes, units, groups, notes, lab.batch_names, frozenset(local) & set(ids)
    )


def names_soils(groups: Array | None, targets: Array) -> bool:
    """Whether groups are soils, plots or profiles, and not fields: many and small, or each alike at the lab."""
    count = 0 if groups is None else len(set(groups) - {""})
    if groups is None or count < FEWEST_SAMPLES:
        return False
    return bool((groups != "").sum() <= _MOST_OF_ONE_SOIL * count) or are_lab_repeats(_numbered(groups), targets)


def _numbered(groups: Array) -> Array:
    """A sample with no group has a number of its own."""
    return np.where(groups == "", -1 - np.arange(len(groups)), np.unique(groups, return_inverse=True)[1])


def _soils(library: Library, targets: Array, groups: Array | None, notes: list[str]) -> Array:
    stems = _numbered(np.array([_REPLICATE_SUFFIX.sub("", sample) for sample in library.ids]))
    named, evidence = None, "spectra or lab values"
    if groups is not None and names_soils(groups, targets):
        named, evidence = _numbered(groups), f"group, {evidence}"
    elif are_lab_repeats(stems, targets):
        named, evidence = stems, f"ids, {evidence}"
    soils = number_soils(library.layout, library.spectra, targets, named)
    ids_of: dict[int, list[str]] = {}
    for sample, soil in zip(library.ids, soils.tolist()):
        ids_of.setdefault(soil, []).append(sample)
    if copies := [" = ".join(ids) for ids in ids_of.values() if len(ids) > 1]:
        notes.append(
            f"The {len(soils)} ids are {len(ids_of)} soils, by their {evidence}. Replicates of one soil are kept "
            f"in the same fold: {listed(copies, 5)}."
        )
    return soils


def spiked_weights(spiked: Array, weight: float | None = None) -> Array:
    """By default the local samples together weigh as much as the rest, within limits."""
    return np.where(spiked, weight or np.clip((~spiked).sum() / max(spiked.sum(), 1), 1, _HEAVIEST_SPIKE), 1.0)


def _wet_spectra(library: Library, wet: Library) -> Array:
    if "visnir" not in library.layout.sensors:
        raise InputError("--wet pairs wet vis-NIR scans with dry ones. Give the dry ones with --visnir.")
    common_ids(library.name, library.ids, wet.name, wet.ids)
    return wet.onto(library.only("visnir").layout).spectra


def _usable_attributes(names: Sequence[str], targets: Array, notes: list[str]) -> list[int]:
    usable, reasons = [], []
    for column, (name, values) in enumerate(zip(names, targets.T)):
        known = values[np.isfinite(values)]
        if len(known) < FEWEST_SAMPLES:
            reasons.append(f"{name} has {len(known)} samples with spectra and a lab value, and needs {FEWEST_SAMPLES}.")
        elif np.ptp(known) == 0:
            reasons.append(f"{name} is {known[0]:g} in every sample, so there is nothing to learn.")
        else:
            usable.append(column)
    if not usable:
        raise InputError(f"No attribute can be calibrated. {' '.join(reasons[:3] + notes[:5])}")
    notes += [f"Left out: {reason}" for reason in reasons]
    return usable
