"""Watched folders: instruments with no protocol, through the files that they save. No file is ever changed."""

import hashlib
from collections import Counter
from pathlib import Path
from typing import get_args

from soilfuse_calibration.flags import FAILURES, advice, fails, name_of
from soilfuse_calibration.prepare import Taken
from soilfuse_calibration.xrf_checks import is_beam
from soilfuse_daemon.messages import Result, WaitingSample
from soilfuse_daemon.names import checked_name
from soilfuse_daemon.rig import Rig
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.files import MOST_FILE_BYTES
from soilfuse_drivers.files.folder import Filed, FolderSettings, files_in
from soilfuse_drivers.scans import Sensor, XrfScan
from soilfuse_drivers.text import read_bytes

_FILES_A_STEP = 200
_SHOWN = 20


class Folders:
    """A file belongs to the current job, or to the job that its subfolder is named after."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._store = rig, rig.store
        self._changing: dict[tuple[Sensor, Path], tuple[tuple[int, int], float]] = {}
        self._handled: dict[tuple[Sensor, Path], tuple[int, int]] = {}
        self._bad: dict[tuple[Sensor, Path], str] = {}
        self._needs: dict[int, str] = {}

    def look(self) -> None:
        """One step of the watcher's thread. It must not run during a sitting, which may be of the same sample."""
        for sensor, settings in self._rig.config.folders.items():
            folder = Path(settings.path)
            try:
                paths = files_in(folder) + [
                    path for sub in folder.iterdir() if sub.is_dir() and sub.name[0] != "." for path in files_in(sub)
                ]
                whole = [path for path in paths if self._has_settled(sensor, path, settings)]
            except OSError as error:
                self._rig.board.warn(
                    f"folder:{sensor}", f"The watched folder {folder} cannot be read: {error.strerror}."
                )
                continue
            self._rig.board.warn(f"folder:{sensor}", None)
            for path in whole[: _FILES_A_STEP * self._rig.has_room()]:
                self._take(sensor, path, settings)
        self._bad = {key: text for key, text in self._bad.items() if key[1].exists()}
        texts = list(self._bad.values())
        self._rig.board.warn(
            "bad_files", " ".join(texts[-5:]) + f" And {len(texts) - 5} more." * (len(texts) > 5) or None
        )

    def waiting(self) -> list[WaitingSample]:
        found = self._store.measurements.where(
            f"stage != 'done' AND stage = 'waiting' AND NOT voided ORDER BY number DESC LIMIT {_SHOWN}"
        )
        for each in found:
            if each.number not in self._needs:
                self._needs[each.number] = self._missing(each.number)
        return [WaitingSample(each.job, each.sample, self._needs.get(each.number, "")) for each in found]

    def settle(self, number: int) -> Result | None:
        """Publishes a measurement that has all its scans, or that has been published before. Any other waits."""
        self._needs.pop(number, None)
        missing, measurement = self._missing(number), self._store.measurements.get(number)
        if missing and not measurement.revision:
            self._store.measurements.update(number, stage="waiting")
            return None
        if not missing:
            self._store.measurements.set_flag(number, "incomplete", present=False)
        return self._rig.results.issue(number, self._rig.models["station"])

    def finish(self, measurement: Measurement) -> Result:
        """Publishes a waiting sample from the scans that it has."""
        if measurement.stage != "waiting":
            raise InputError(f"Sample {measurement.sample} is not waiting for files.")
        self._store.measurements.set_flag(measurement.number, "incomplete")
        return self._rig.results.issue(measurement.number, self._rig.models["station"])

    def _has_settled(self, sensor: Sensor, path: Path, settings: FolderSettings) -> bool:
        status, now = path.stat(), self._rig.clock.monotonic()
        stamp = status.st_size, status.st_mtime_ns
        if self._handled.get((sensor, path)) == stamp:
            return False
        if self._changing.get((sensor, path), (None, 0))[0] != stamp:
            self._changing[sensor, path] = stamp, now
            return False
        return now - self._changing[sensor, path][1] >= settings.settle_s

    def _take(self, sensor: Sensor, path: Path, settings: FolderSettings) -> None:
        name = path.relative_to(settings.path).as_posix()
        self._bad.pop((sensor, path), None)
        try:
            data = read_bytes(path, MOST_FILE_BYTES)
            digest = hashlib.sha256(data).digest()
            known = self._store.value("SELECT name FROM files WHERE digest = ? AND sensor = ?", digest, sensor)
            if known is None:
                job = checked_name(path.parent.name, "job") if "/" in name else self._rig.job
                # The two sensors may share one folder.
                shared = len({each.path for each in self._rig.config.folders.values()}) < len(self._rig.config.folders)
                filed = [
                    each
                    for each in settings.scans(path, data, None if shared else sensor)
                    if each.scan.sensor == sensor
                ]
                with self._store.transaction():
                    self._store.run("INSERT INTO files VALUES (?, ?, ?)", digest, sensor, name)
                    troubles = self._file(filed, job, path.name)
                self._rig.board.changed()
                if troubles:
                    self._bad[sensor, path] = f"{path} is stored, but failed its checks. {troubles}"
            elif Path(known).name != path.name:
                raise InputError(
                    f"{path} has the same content as {known}, which was taken already. "
                    "To change an id, use `soilfuse relabel`."
                )
        except InputError as error:
            self._bad[sensor, path] = str(error)
        self._handled[sensor, path] = self._changing.pop((sensor, path))[0]

    def _file(self, filed: list[Filed], job: str, name: str) -> str:
        """Stores a file's scans, in place of those from an earlier file of the same name. Returns their failures."""
        preparer, measurements = self._rig.models["station"].preparer, self._store.measurements
        failures: dict[str, str] = {}
        for sample in dict.fromkeys(checked_name(each.sample, "sample id") for each in filed):
            measurement = measurements.find(job, sample)
            if measurement is None or measurement.mode == "moving":
                measurement = measurements.add(self._rig.new_measurement(sample, "soil", "station", job=job))
            self._store.scans.supersede(measurement.number, name)
            for each in filed:
                if each.sample == sample:
                    self._store.scans.add(measurement.number, each.scan, each.replicate, file=name)
                    failures |= {
                        flag: advice(flag)
                        for flag in preparer.reduce(Taken(each.scan)).flags
                        if name_of(flag) in FAILURES
                    }
            self.settle(measurement.number)
        return " ".join(failures.values())

    def _missing(self, number: int) -> str:
        rig, predictor = self._rig, self._rig.models["station"]
        scans = [
            taken.scan for taken, reduced in rig.results.reduce(number, predictor).values() if not fails(reduced.flags)
        ]
        needs = []
        for sensor in get_args(Sensor):
            settings = getattr(rig.config, sensor)
            if settings is None or not predictor.uses(sensor):
                continue
            own = [scan for scan in scans if scan.sensor == sensor]
            name = "vis-NIR" if sensor == "visnir" else "XRF"
            if not isinstance(settings, FolderSettings):
                needs += [f"the {name} (`soilfuse measure`)"] * (not own)
                continue
            xrf = [scan for scan in own if isinstance(scan, XrfScan)]
            counts = {name: len(own)}
            if sensor == "xrf" and (predictor.model or rig.config.procedure.beams):
                counts = {f"XRF at {beam}": sum(is_beam(scan, beam) for scan in xrf) for beam in rig.beams(predictor)}
            elif xrf:  # with no beams stated, those that have come are all there is to go by
                counts = dict(Counter(f"XRF at {scan.voltage_kv or 0:.0f} kV" for scan in xrf))
            needs += [
                f"{settings.replicates - count} more {what}"
                for what, count in counts.items()
                if count < settings.replicates
            ]
        return "; ".join(needs)
