"""What `calibrate` reads: lab values, with spectra from tables, a station's store, or both."""

from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from soilfuse_calibration.data.library import Library, stacked
from soilfuse_calibration.data.tables.id_column import IdInDoubtError
from soilfuse_calibration.data.tables.lab import Lab
from soilfuse_daemon.prediction.stored_library import library_of, stored_samples
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection


def read_sources(
    read_lab: Callable[[Collection[str]], Lab],
    read_tables: Callable[[Collection[str]], Library] | None,
    state: Path | None,
    selection: Selection,
) -> tuple[Library, Lab, list[str]]:
    """The spectra, the lab values, and the ids of the local samples: the store's, if there are tables too.

    Each reader is given the ids that its table is to join, which help it to tell its own column of ids.
    """
    tables, lab_ids = None, list[str]()
    if read_tables:
        with suppress(IdInDoubtError):
            lab_ids = read_lab(()).ids
        tables = read_tables(lab_ids)
        if state is None:
            return tables, read_lab(tables.ids), []
    with Store(state or Path()) as store:
        lab = read_lab({*store.measurements.sample_ids(), *(tables.ids if tables else ())})
        stored = library_of(store, stored_samples(store, selection, dict.fromkeys(lab.ids)))
    if tables is None:
        return stored, lab, []
    sensors = stored.layout.sensors
    return stacked(tables if len(sensors) > 1 else tables.only(sensors[0]), stored), lab, stored.ids
