"""A station's stored scans as a library, for calibrating, selecting and exporting."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import msgspec

from soilfuse_calibration.library import Library
from soilfuse_calibration.library_scans import ScannedSamples, library_from_scans
from soilfuse_calibration.model_info import Preparation
from soilfuse_calibration.notes import listed
from soilfuse_calibration.prepare import Preparer, Taken
from soilfuse_daemon.messages import Mode
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection, real_place
from soilfuse_drivers.errors import InputError

_UNFIT = ("blank_failed", "check_failed", "white_drift")


@dataclass(frozen=True, slots=True)
class StoredSample:
    """One measurement, or for a bag the moving measurements around it."""

    job: str
    sample: str
    mode: Mode
    preparation: Preparation
    flags: str
    lat: float | None
    lon: float | None
    numbers: Sequence[int]

    @property
    def id(self) -> str:
        return f"{self.job}/{self.sample}"


def stored_samples(store: Store, selection: Selection, wanted: Collection[str] | None = None) -> list[StoredSample]:
    """Soil of one mode: the selection's, or else the one with more of the `wanted` ids. Bags come only if wanted."""
    pages = store.measurements.pages(", job, sample, mode, preparation, flags, lat, lon", selection)
    bags = {key: numbers for key, numbers in store.places.bags().items() if wanted and _is_wanted(*key, wanted)}
    near_bags = {number for numbers in bags.values() for number in numbers}
    samples, around = [], {}
    for number, *row in (row for page in pages for row in page):
        if wanted is None or _is_wanted(row[0], row[1], wanted):
            samples.append(StoredSample(*row, (number,)))  # type: ignore[call-arg]
        if number in near_bags:
            around[number] = StoredSample(*row, (number,))  # type: ignore[call-arg]
    for (job, sample), numbers in bags.items():
        if kept := [
            number for number in numbers if number in around and not any(f in around[number].flags for f in _UNFIT)
        ]:
            samples.append(replace(around[kept[0]], job=job, sample=sample, numbers=kept))
    if not samples:
        which = "soil" if wanted is None else f"soil with the lab's ids ({listed(wanted, 3)})"
        raise InputError(
            f"The store in {store.folder} has no {which} in that selection. "
            f"Its jobs are {listed(store.measurements.jobs()) or 'none'}."
        )
    mode = Counter(sample.mode for sample in samples).most_common(1)[0][0]
    return [sample for sample in samples if sample.mode == mode]


def library_of(store: Store, samples: Sequence[StoredSample], preparer: Preparer | None = None) -> Library:
    by_id = {sample.id: sample for sample in samples if not any(flag in sample.flags for flag in _UNFIT)}

    def load(sample: str) -> list[Taken]:
        return [taken for number in by_id[sample].numbers for taken in store.scans.of(number).values()]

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
    preparations = {sample.preparation for sample in by_id.values()}
    if len(preparations) > 1:
        notes.append(f"The samples were prepared in different ways ({', '.join(sorted(preparations))}).")
    provenance = msgspec.structs.replace(
        library.provenance,
        preparation=preparations.pop() if len(preparations) == 1 else "unstated",
        synthetic=any("synthetic" in sample.flags for sample in samples),
    )
    short_ids = {key: each.sample for key, each in by_id.items()}
    places = {key: place for key, each in by_id.items() if (place := real_place(each.lat, each.lon, each.flags))}
    return replace(library, provenance=provenance, notes=notes, short_ids=short_ids, places=places)


def thinned(samples: Sequence[StoredSample], most: int) -> Sequence[StoredSample]:
    return samples[:: -(-len(samples) // most)]


def _is_wanted(job: str, sample: str, wanted: Collection[str]) -> bool:
    return sample in wanted or f"{job}/{sample}" in wanted
