"""Proposing which scanned samples go to the lab, and where to find them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from soilfuse_calibration.data.library import Library
from soilfuse_calibration.data.sampling import select_samples
from soilfuse_calibration.runtime.area import Place
from soilfuse_daemon.fields.writers import Field, Layer, write_layer
from soilfuse_daemon.prediction.stored_library import library_of, stored_samples, thinned
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import LocalPlane

_MOST_CANDIDATES = 4000


@dataclass(frozen=True)
class Proposal:
    """`places` has the chosen samples, by the ids that the lab is to use."""

    places: dict[str, Place | None]
    candidates: int


def propose_from_library(library: Library, count: int, out: Path | None) -> Proposal:
    chosen, candidates = _choose(library, library.places, count)
    places = {sample: library.places.get(sample) for sample in chosen}
    _write(places, out)
    return Proposal(places, candidates)


def propose_from_store(store: Store, selection: Selection, count: int, out: Path | None) -> Proposal:
    """A survey's chosen points become waypoints, so that each one's bag can be measured under the same id."""
    samples = stored_samples(store, selection)
    # A point of a survey is of use only if someone can walk back to it.
    samples = [sample for sample in samples if sample.mode == "station" or sample.place] or samples
    by_id = {sample.id: sample for sample in samples}
    library = library_of(store, thinned(samples, _MOST_CANDIDATES))
    ids, candidates = _choose(library, {sample.id: sample.place for sample in samples if sample.place}, count)
    chosen, has_one_job = [by_id[each] for each in ids], len({sample.job for sample in samples}) == 1
    places = {sample.sample if has_one_job else sample.id: sample.place for sample in chosen}
    _write(places, out)
    if waypoints := [sample for sample in chosen if sample.mode == "moving" and sample.place]:
        with store.transaction():
            for sample in waypoints:
                store.places.add(sample.job, sample.sample, sample.place)
    return Proposal(places, candidates)


def _choose(library: Library, places: Mapping[str, Place], count: int) -> tuple[Sequence[str], int]:
    """The chosen ids, and how many samples they were chosen from."""
    library = library.rows([sample for sample, row in zip(library.ids, library.spectra) if np.isfinite(row).all()])
    if len(library.ids) < max(count, 2):
        raise InputError(
            f"Only {len(library.ids)} samples have usable scans from every sensor. Ask for fewer with --count."
        )
    metres = None
    if places:
        lat, lon = np.array([places.get(sample, (np.nan, np.nan)) for sample in library.ids]).T
        metres = np.column_stack(LocalPlane(*next(iter(places.values()))).metres(lat, lon))
    rows = select_samples(library.layout, library.spectra, count, metres)
    return [library.ids[row] for row in rows], len(library.ids)


def _write(places: Mapping[str, Place | None], out: Path | None) -> None:
    if out is None:
        return
    if out.suffix.lower() == ".zip" and None in places.values():
        raise InputError("Some of the samples have no position, and a shapefile needs one. Write a .csv.")
    fields = [Field("id", str, longest=254), Field("lat", float), Field("lon", float)]
    features = [
        ([(place[1], place[0])] if place else [], (sample, *(place or (None, None))))
        for sample, place in places.items()
    ]
    write_layer(Layer("waypoints", fields, features), out)
