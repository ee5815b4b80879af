"""What `calibrate` and `score` read: spectra and lab values, each from tables, stations' stores, or both."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from soilfuse_calibration.data.stacking import stacked
from soilfuse_calibration.data.streamed_library import StreamedLibrary
from soilfuse_calibration.data.tables.id_column import IdInDoubtError
from soilfuse_calibration.data.tables.lab import Lab
from soilfuse_calibration.data.tables.renaming import Renaming
from soilfuse_calibration.runtime.model import Model
from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.lab.values import LabColumn, lab_columns, with_stored_values
from soilfuse_daemon.prediction import rules
from soilfuse_daemon.prediction.stored_library import StoredSample, library_for, library_of, stored_samples
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.lab_values import LabValue
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError


@dataclass(frozen=True)
class Found:
    """`local` has the stores' ids, if there are tables too. `library_fields` has, by id, what a sample's job names."""

    library: StreamedLibrary
    lab: Lab
    local: list[str] = field(default_factory=list)
    library_fields: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _StoredJobs:
    """One store's share. `names` gives each of its chosen jobs a name that no other store's job has."""

    store: Store
    names: dict[str, str]

    def lab_values(self) -> list[LabValue]:
        return [replace(each, job=name) for job, name in self.names.items() for each in self.store.lab.of(job)]

    def samples(self, selection: Selection, wanted: Collection[str]) -> list[StoredSample]:
        ids = dict.fromkeys(
            f"{job}/{sample.removeprefix(f'{name}/')}" for job, name in self.names.items() for sample in wanted
        )
        only_job = next(iter(self.names)) if len(self.names) == 1 else None
        samples = stored_samples(self.store, replace(selection, job=only_job), ids)
        return [replace(sample, job=self.names[sample.job]) for sample in samples]


@dataclass(frozen=True)
class Sources:
    """Each reader is given the ids that its table is to join, which help it to tell its own column of ids.

    With no `jobs`, all are taken. With a `model`, stored scans are checked and placed as a station would for it.
    """

    read_lab: Callable[[Collection[str]], Lab] | None
    open_tables: Callable[[Collection[str]], StreamedLibrary] | None
    states: Sequence[Path]
    jobs: Sequence[str]
    selection: Selection
    renaming: Renaming
    targets: Sequence[str] = ()
    model: Model | None = None

    def read(self) -> Found:
        if self.open_tables and not self.read_lab:
            raise InputError("Give the tables' lab values with --lab, or a store that has its own with --state alone.")
        tables, lab_ids = None, list[str]()
        if self.open_tables and self.read_lab:
            with suppress(IdInDoubtError):
                lab_ids = self.read_lab(()).ids
            tables = self.open_tables(lab_ids)
            if not self.states:
                return Found(tables, self.read_lab(tables.labels.ids))
        with ExitStack() as stack:
            folders = {state.resolve(): state for state in self.states}.values()
            stores = self._shares([stack.enter_context(Store(folder)) for folder in folders])
            lab, wanted = self._lab(stores, set(tables.labels.ids if tables else ()))
            parts = [self._stored(each.store, each.samples(self.selection, wanted), lab) for each in stores]
        return Found(
            stacked([*filter(None, [tables]), *(part.library for part in parts)]),
            lab,
            [sample for part in parts for sample in part.library.labels.ids] if tables else [],
            {sample: name for part in parts for sample, name in part.library_fields.items()},
        )

    def _shares(self, stores: list[Store]) -> list[_StoredJobs]:
        held = [store.jobs.all_names() for store in stores]
        counts = Counter(job for names in held for job in names)
        if unknown := [job for job in self.jobs if job not in counts]:
            raise InputError(f'There is no job "{unknown[0]}". The jobs are {listed(counts, 30) or "none"}.')
        shares = []
        for store, names in zip(stores, held):
            chosen = [job for job in names if job in self.jobs or not self.jobs]
            unique = {job: job if counts[job] == 1 else f"{store.folder.as_posix()}/{job}" for job in chosen}
            shares.append(_StoredJobs(store, unique))
        return shares

    def _stored(self, store: Store, samples: list[StoredSample], lab: Lab) -> Found:
        if self.model is None:
            return Found(StreamedLibrary.of(library_of(store, samples)), lab)
        library = library_for(self.model, store, samples)
        facts = {sample.id: store.facts.of(sample.numbers[0]) for sample in samples}
        places = {sample: place for sample, own in facts.items() if (place := rules.place_in_its_field(own))}
        named = {sample: own.library_field for sample, own in facts.items() if own.library_field}
        return Found(StreamedLibrary.of(replace(library, places=places)), lab, library_fields=named)

    def _lab(self, stores: list[_StoredJobs], table_ids: set[str]) -> tuple[Lab, dict[str, None]]:
        """With the ids to look for in the stores. A file's value for a stored sample overrules the stored one."""
        stored_ids = (sample for each in stores for sample in each.store.measurements.sample_ids())
        filed = self.read_lab({*stored_ids, *table_ids}) if self.read_lab else None
        in_file = set(filed.ids if filed else ()) - table_ids
        values = [
            replace(value, attribute=self.renaming.of(value.attribute))
            for each in stores
            for value in each.lab_values()
            if not {value.sample, f"{value.job}/{value.sample}"} & in_file
        ]
        if filed and not values:
            return filed, dict.fromkeys(filed.ids)
        if not values:
            folders = " and ".join(str(each.store.folder) for each in stores)
            raise InputError(f"The store in {folders} has no lab values there. Run `soilfuse lab`, or give --lab.")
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
