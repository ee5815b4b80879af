"""A station's stored scans as a library, for calibrating, selecting and exporting."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache

import msgspec

from soilfuse_calibration.data.library import Library
from soilfuse_calibration.data.library_scans import ScannedSamples, library_from_scans
from soilfuse_calibration.runtime.area import Place
from soilfuse_calibration.runtime.flags import Flag
from soilfuse_calibration.runtime.model import Model
from soilfuse_calibration.runtime.notes import listed
from soilfuse_calibration.runtime.prepare import Preparer, ReferencedScan
from soilfuse_daemon.core.messages import Mode
from soilfuse_daemon.prediction import rules
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_daemon.store.scans import ScanRecord
from soilfuse_drivers.errors import InputError

UNFIT = {Flag.BLANK_FAILED, Flag.CHECK_FAILED, Flag.WHITE_DRIFT}


@dataclass(frozen=True, slots=True)
class StoredSample:
    """One measurement, or for a bag the moving measurements around it."""

    job: str
    sample: str
    mode: Mode
    place: Place | None
    numbers: Sequence[int]

    @property
    def id(self) -> str:
        return f"{self.job}/{self.sample}"


def stored_samples(store: Store, selection: Selection, wanted: Collection[str] | None = None) -> list[StoredSample]:
    """Soil of one mode: the selection's, or else the one with more of the `wanted` ids. Bags come only if wanted."""
    bags = {key: numbers for key, numbers in store.places.bags().items() if wanted and _is_wanted(*key, wanted)}
    near_bags = {number for numbers in bags.values() for number in numbers}
    stated_places = cache(store.places.of)
    samples, around = [], {}
    for number, job, sample, mode, fix in store.measurements.labels(selection):
        own = StoredSample(job, sample, mode, rules.place_of(fix, stated_places(job).get(sample)), (number,))
        if wanted is None or _is_wanted(job, sample, wanted):
            samples.append(own)
        if number in near_bags:
            around[number] = own
    for (job, sample), numbers in bags.items():
        if kept := [number for number in numbers if number in around]:
            samples.append(replace(around[kept[0]], job=job, sample=sample, numbers=kept))
    if not samples:
        which = "soil" if wanted is None else f"soil with the lab's ids ({listed(_short(wanted), 3)})"
        raise InputError(
            f"The store in {store.folder} has no {which} in that selection. "
            f"Its jobs are {listed(store.jobs.names()) or 'none'}."
        )
    mode = Counter(sample.mode for sample in samples).most_common(1)[0][0]
    return [sample for sample in samples if sample.mode == mode]


def library_of(
    store: Store, samples: Sequence[StoredSample], preparer: Preparer | None = None, unfit_flags: Set[Flag] = UNFIT
) -> Library:
    """By default without what a failed check or a drifted lamp has marked."""
    fit = {
        each.id: [facts for facts in map(store.facts.of, each.numbers) if unfit_flags.isdisjoint(rules.flags_of(facts))]
        for each in samples
    }
    by_id = {sample.id: sample for sample in samples if fit[sample.id]}

    def load(sample: str) -> list[ReferencedScan]:
        return _loaded(store, (record for facts in fit[sample] for record in rules.counted_scans(facts)))

    if not by_id and preparer is None:
        raise InputError(
            f"Every selected sample in {store.folder} is marked by a failed check or a drifted lamp. "
            "Measure them again."
        )
    library = library_from_scans(ScannedSamples(f"the store in {store.folder}", list(by_id), load), preparer)
    if not library.layout.width:
        raise InputError(f"The selected samples in {store.folder} have no scans left.")
    notes = list(library.notes)
    if unfit := [sample.id for sample in samples if sample.id not in by_id]:
        notes.append(f"Left out, because a check failed or the lamp drifted: {listed(unfit)}.")
    preparations = {fit[sample][0].measurement.preparation for sample in by_id}
    if len(preparations) > 1:
        notes.append(f"The samples were prepared in different ways ({', '.join(sorted(preparations))}).")
    provenance = msgspec.structs.replace(
        library.provenance,
        preparation=preparations.pop() if len(preparations) == 1 else "unstated",
        synthetic=any(Flag.SYNTHETIC in fit[sample][0].measurement.flags for sample in by_id),
    )
    short_ids = {key: each.sample for key, each in by_id.items()}
    places = {sample: place for sample in by_id if (place := rules.true_place(fit[sample][0]))}
    return replace(library, provenance=provenance, notes=notes, short_ids=short_ids, places=places)


def library_for(model: Model, store: Store, samples: Sequence[StoredSample]) -> Library:
    """On a model's axes. Beams that the model does not know are taken in the order of their voltage."""
    preparer = None if None in model.layout.beams else Preparer(model.layout)
    return library_of(store, samples, preparer).onto(model.layout)


def standards_in(store: Store, job: str | None) -> Library:
    """A job's samples. A failed check soil does not bar them, since a changed instrument is what they are to show."""
    samples = stored_samples(store, Selection(job, mode="station"))
    return library_of(store, samples, unfit_flags=UNFIT - {Flag.CHECK_FAILED})


def spectra_of(store: Store, numbers: Sequence[int], are_moving: bool, preparer: Preparer | None = None) -> Library:
    """One row for each of these measurements, NaN if it has no usable scan. Every scan of a moving one counts."""

    def load(number: str) -> list[ReferencedScan]:
        records = store.scans.of(int(number)) if are_moving else rules.counted_scans(store.facts.of(int(number)))
        return _loaded(store, records)

    return library_from_scans(ScannedSamples(f"the store in {store.folder}", [*map(str, numbers)], load), preparer)


def _loaded(store: Store, records: Iterable[ScanRecord]) -> list[ReferencedScan]:
    return [scan for record in records if not record.is_wrong_beam and (scan := store.scans.load(record))]


def thinned(samples: Sequence[StoredSample], most: int) -> Sequence[StoredSample]:
    return samples[:: -(-len(samples) // most)]


def _is_wanted(job: str, sample: str, wanted: Collection[str]) -> bool:
    return sample in wanted or f"{job}/{sample}" in wanted


def _short(ids: Collection[str]) -> dict[str, None]:
    return dict.fromkeys(sample.rpartition("/")[2] for sample in ids)
