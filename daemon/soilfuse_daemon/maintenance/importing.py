"""Bringing work that was done elsewhere into the store: spectra from files, or another station's store."""

import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

from soilfuse_calibration.runtime.area import Area
from soilfuse_calibration.runtime.flags import Effect, Flag, advice, with_effect
from soilfuse_calibration.runtime.model import Model
from soilfuse_calibration.runtime.model_info import MOST_MODEL_BYTES, Preparation
from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.core.config import load_config
from soilfuse_daemon.core.messages import Mode, timestamp
from soilfuse_daemon.maintenance.import_spectra import IncomingSample, IncomingScan
from soilfuse_daemon.prediction import rules
from soilfuse_daemon.prediction.resolver import BATCH, Resolver
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.database import FILE_NAME, snapshot
from soilfuse_daemon.store.imports import digest_of
from soilfuse_daemon.store.lock import exclusive
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.text import read_bytes
from soilfuse_drivers.scans import Scan, XrfScan

_OFFICE = "office"  # the station's name in results, until a station runs on this store


def open_or_make(folder: Path) -> Store:
    if not (folder / FILE_NAME).exists():
        with exclusive(folder), Store(folder, create=True) as store:
            store.settings.station = _OFFICE
    return Store(folder)


def installed_model(folder: Path, config: Path | None, mode: Mode) -> Path | None:
    """The one that the station would use. Moving mode falls back on the station's."""
    modes: list[Mode] = [mode, "station"]
    paths = [load_config(config).model_path(each) if config else folder / f"{each}.onnx" for each in modes]
    return next((path for path in paths if path.exists()), None)


def installed_areas(folder: Path, config: Path | None) -> list[Area]:
    paths = {installed_model(folder, config, mode) for mode in get_args(Mode)}
    return [area for path in paths if path and (area := Model.load(path).info.area)]


@dataclass(frozen=True)
class SpectraImport:
    """`model` is the file of the model that the new measurements are assigned, if there is one."""

    store: Store
    job: str
    mode: Mode
    preparation: Preparation
    model: Path | None

    def run(self, samples: dict[str, IncomingSample]) -> str:
        """Returns what was done, in words. Any refusal comes before the first change."""
        fresh = {name: replace(each, scans=self._not_yet_taken(name, each)) for name, each in samples.items()}
        if clashing := [name for name, each in fresh.items() if self._clashes(name, each.scans)]:
            raise InputError(
                f"Job {self.job} already has other spectra under the ids {listed(clashing)}. Nothing was imported. "
                "Give these new ids or another --job, or void the old ones."
            )
        model, resolver, names = self._keep_model(), Resolver(self.store), list(fresh)
        numbers: list[int] = []
        placed = 0
        for start in range(0, len(names), BATCH):
            with self.store.transaction(flush=start + BATCH >= len(names)):
                for name in names[start : start + BATCH]:
                    if fresh[name].scans:
                        numbers.append(self._add(name, fresh[name], model))
                    elif self._give_place(name, fresh[name]):
                        placed += 1
        resolver.resolve_all()
        words = f"Imported {len(numbers)} {'points' if self.mode == 'moving' else 'samples'} into job {self.job}."
        if len(numbers) < len(names):
            words += f" {len(names) - len(numbers)} were imported before."
        if placed:
            words += f" {placed} of them have a new position."
        return " ".join([words, *self._findings(numbers)])

    def _digest(self, sample: IncomingSample, incoming: IncomingScan) -> bytes:
        return digest_of(self.job, self.mode, sample.identity, _counts(incoming.scan))

    def _not_yet_taken(self, name: str, sample: IncomingSample) -> list[IncomingScan]:
        """A scan may also have come with another station's store."""
        scans = [each for each in sample.scans if not self.store.imports.has(self._digest(sample, each))]
        stored = set(map(_counts, self._stored_scans(name))) if scans else set()
        return [each for each in scans if _counts(each.scan) not in stored]

    def _stored_scans(self, name: str) -> list[Scan]:
        records = self.store.scans.of(existing.number) if (existing := self._existing(name)) else []
        return [each.scan for record in records if (each := self.store.scans.load(record))]

    def _existing(self, name: str) -> Measurement | None:
        """A stop may share its id with the survey's point where it was taken."""
        if self.mode == "moving":
            point = self.store.measurements.survey_point(self.job, name)
            return None if point is None or point.voided else point
        found = self.store.measurements.find(self.job, name)
        return found if found and found.mode == "station" else None

    def _clashes(self, name: str, scans: list[IncomingScan]) -> bool:
        """The other sensor's scans, or another beam's, may join a sample. More of the same may be another soil."""
        if not scans or self._existing(name) is None:
            return False
        stored = self._stored_scans(name)
        kinds = [
            {(each.sensor, round(each.voltage_kv or 0) if isinstance(each, XrfScan) else 0) for each in own}
            for own in (stored, [each.scan for each in scans])
        ]
        return not stored or bool(kinds[0] & kinds[1])

    def _keep_model(self) -> str | None:
        if self.model is None:
            return None
        content = read_bytes(self.model, MOST_MODEL_BYTES)
        model = Model(content, str(self.model))
        if self.mode == "moving" and "visnir" not in model.layout.sensors:
            return None
        self.store.models.add(model.id, content)
        return model.id

    def _add(self, name: str, sample: IncomingSample, model: str | None) -> int:
        measurement = self._existing(name) or self.store.measurements.add(self._measurement(name, sample, model))
        for each in sample.scans:
            self.store.imports.add(self._digest(sample, each))
            record = self.store.scans.add(measurement.number, each.scan, each.position, file=each.file)
        if measurement.imported_through or not measurement.revision:  # one measured here stays under our checks
            self.store.measurements.mark_imported(measurement.number, record.id)
        self._give_place(name, sample)
        return measurement.number

    def _measurement(self, name: str, sample: IncomingSample, model: str | None) -> Measurement:
        lat, lon = sample.place if sample.place and self.mode == "moving" else (None, None)
        return Measurement(
            job=self.job,
            sample=name,
            kind="soil",
            mode=self.mode,
            time=timestamp(sample.time or datetime.now(UTC)),
            preparation=self.preparation,
            lat=lat,
            lon=lon,
            stage="done",
            model=model,
        )

    def _give_place(self, name: str, sample: IncomingSample) -> bool:
        """Once for each place that a file gives, so that a correction in a file counts, and one made here stands."""
        if sample.place is None or not self.store.imports.add(digest_of(self.job, self.mode, name, sample.place)):
            return False
        if (existing := self._existing(name)) is None:
            return False
        known = rules.place_of(existing.fix, self.store.places.find(self.job, name))
        if known == sample.place or (known and not existing.imported_through):
            return False
        self.store.places.add(self.job, name, sample.place, overrules_fix=existing.fix is not None)
        return True

    def _findings(self, numbers: list[int]) -> Iterator[str]:
        flags: Counter[str] = Counter()
        unplaced = 0
        for result in filter(None, map(self.store.results.newest, numbers)):
            flags.update(result.flags)
            unplaced += result.lat is None
        if unplaced:
            yield f"{unplaced} have no position: give the table lat and lon, or see `soilfuse positions`."
        for flag in [*with_effect(Effect.FAILS_SCAN, flags), *with_effect(Effect.REJECTS, flags)]:
            if flag != Flag.NO_MODEL:
                yield f"{flags[flag]} are flagged {flag}. {advice(flag)}"


def _counts(scan: Scan) -> bytes:
    return scan.counts.astype("<f4").tobytes()


def merge_from(source: Path, store: Store) -> str:
    """`source` is a state folder or a backup, and is not changed. Returns what was done, in words."""
    if source.resolve() == store.folder.resolve():
        raise InputError(f"{source} is this store itself. Give another station's state folder or backup.")
    with _copy_of(source, store.folder) as other:
        if problems := other.problems():
            raise InputError(f"The store in {source} is damaged: {problems[0]}")
        Resolver(other).resolve_all()
        merged = store.merge(other)
    Resolver(store).resolve_all()
    words = [f"Added {merged.added} measurements and {merged.lab_values} lab values from station {merged.station}."]
    if merged.updated:
        words.append(f"{merged.updated} that were imported before have changed there, and are updated.")
    for job, name in merged.renamed_jobs.items():
        words.append(f'Both stores use the same sample ids in job {job}, so its job is named "{name}" here.')
    if merged.renamed_points:
        words.append(
            f'{merged.renamed_points} survey points had ids that are in use, and now start "{merged.station}-".'
        )
    return " ".join(words)


@contextmanager
def _copy_of(source: Path, beside: Path) -> Iterator[Store]:
    with tempfile.TemporaryDirectory(dir=beside) as name:
        if source.is_dir():
            snapshot(source, Path(name))
        else:
            try:
                with zipfile.ZipFile(source) as archive:
                    archive.extract(FILE_NAME, name)
            except (zipfile.BadZipFile, KeyError, FileNotFoundError, EOFError, zlib.error) as error:
                raise InputError(f"{source} is neither a state folder nor a whole soilfuse backup: {error}.") from error
        with Store(Path(name)) as copy:
            yield copy
