"""What `calibrate` reads: spectra and lab values, each from tables, a station's store, or both."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from soilfuse_calibration.data.library import Library, stacked
from soilfuse_calibration.data.tables.id_column import IdInDoubtError
from soilfuse_calibration.data.tables.lab import Lab
from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.lab.values import LabColumn, lab_columns, with_stored_values
from soilfuse_daemon.prediction.stored_library import library_of, stored_samples
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError


@dataclass(frozen=True)
class Sources:
    """Each reader is given the ids that its table is to join, which help it to tell its own column of ids."""

    read_lab: Callable[[Collection[str]], Lab] | None
    read_tables: Callable[[Collection[str]], Library] | None
    state: Path | None
    selection: Selection
    targets: Sequence[str] = ()

    def read(self) -> tuple[Library, Lab, list[str]]:
        """The spectra, the lab values, and the ids of the local samples: the store's, if there are tables too."""
        if self.read_tables and not self.read_lab:
            raise InputError("Give the tables' lab values with --lab, or a store that has its own with --state alone.")
        tables, lab_ids = None, list[str]()
        if self.read_tables and self.read_lab:
            with suppress(IdInDoubtError):
                lab_ids = self.read_lab(()).ids
            tables = self.read_tables(lab_ids)
            if self.state is None:
                return tables, self.read_lab(tables.ids), []
        with Store(self.state or Path()) as store:
            lab, wanted = self._lab(store, set(tables.ids if tables else ()))
            stored = library_of(store, stored_samples(store, self.selection, wanted))
        if tables is None:
            return stored, lab, []
        sensors = stored.layout.sensors
        return stacked(tables if len(sensors) > 1 else tables.only(sensors[0]), stored), lab, stored.ids

    def _lab(self, store: Store, table_ids: set[str]) -> tuple[Lab, dict[str, None]]:
        """With the ids to look for in the store. A file's value for a stored sample overrules the stored one."""
        filed = self.read_lab({*store.measurements.sample_ids(), *table_ids}) if self.read_lab else None
        in_file = set(filed.ids if filed else ()) - table_ids
        values = [
            each
            for each in store.lab.of(self.selection.job)
            if not {each.sample, f"{each.job}/{each.sample}"} & in_file
        ]
        if filed and not values:
            return filed, dict.fromkeys(filed.ids)
        if not values:
            raise InputError(f"The store in {store.folder} has no lab values there. Run `soilfuse lab`, or give --lab.")
        lab = with_stored_values(filed, lab_columns(values) if filed else self._targets(lab_columns(values)), not filed)
        if filed:
            lab = replace(
                lab, notes=[*lab.notes, f"{len(lab.ids) - len(filed.ids)} samples' lab values are the store's."]
            )
        return lab, {sample: None for sample in lab.ids if sample not in table_ids}

    def _targets(self, columns: list[LabColumn]) -> list[LabColumn]:
        by_name = {column.name.casefold(): column for column in columns}
        if unknown := [name for name in self.targets if name.strip().casefold() not in by_name]:
            names = listed([column.name for column in columns], 30)
            raise InputError(f'The store has no lab values of "{unknown[0]}", which --targets names. It has {names}.')
        return [by_name[name.strip().casefold()] for name in dict.fromkeys(self.targets)] or columns
