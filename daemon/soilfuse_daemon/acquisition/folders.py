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


def _is_job(folder: str) -> bool:
    """Not one that a system keeps on a card or a stick."""
    return folder[0] not in ".$" and folder not in ("lost+found", "System Volume Information")


def _id_digest(filed: Filed) -> bytes:
    """Under which the store remembers the id that a file gave this scan."""
    return hashlib.sha256(b"id" + filed.digest).digest()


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
            whole, problems = [], []
            for folder in (folders := [Path(settings.path)]):
                try:
                    whole += [path for path in files_in(folder) if self._has_settled(sensor, path, settings)]
                    if folder is folders[0]:
                        folders += [sub for sub in folder.iterdir() if sub.is_dir() and _is_job(sub.name)]
                except OSError as error:
                    problems.append(f"The watched folder {folder} cannot be read: {error.strerror}.")
            self._rig.board.warn(f"folder:{sensor}", " ".join(problems) or None)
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
        return self._rig.results.reissue(measurement, self._rig.models["station"])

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
        self._bad.pop((sensor, path), None)
        try:
            data = read_bytes(path, MOST_FILE_BYTES)
            with self._store.transaction():
                troubles = self._file(sensor, path, data, settings)
            self._rig.board.changed()
            if troubles:
                self._bad[sensor, path] = f"{path} is stored, but failed its checks. {troubles}"
        except InputError as error:
            self._bad[sensor, path] = str(error)
            if isinstance(error.__cause__, OSError):  # its program may still hold a lock on it
                return
        self._handled[sensor, path] = self._changing.pop((sensor, path))[0]

    def _file(self, sensor: Sensor, path: Path, data: bytes, settings: FolderSettings) -> str:
        """Stores a file's scans, in place of those from an earlier file of the same name. Returns their failures.

        The digests of the file and of each scan are kept, since a scan may come again in another file.
        """
        name, digest = path.relative_to(settings.path).as_posix(), hashlib.sha256(data).digest()
        if self._taken_as(sensor, digest):
            self._refuse_copy(sensor, digest, path)
            return ""
        job = checked_name(path.parent.name, "job") if "/" in name else self._rig.job
        # The two sensors may share one folder.
        shared = len({each.path for each in self._rig.config.folders.values()}) < len(self._rig.config.folders)
        by_sample: dict[str, list[Filed]] = {}
        for each in settings.scans(path, data, None if shared else sensor):
            if each.scan.sensor == sensor:
                by_sample.setdefault(checked_name(each.sample, "sample id"), []).append(each)
        digests = {digest, *(each.digest for filed in by_sample.values() for each in filed)}
        ids = {_id_digest(each): sample for sample, filed in by_sample.items() for each in filed}
        corrected = self._withdraw_corrected(sensor, path, by_sample)
        by_sample = self._not_yet_taken(sensor, path, by_sample) | {sample: by_sample[sample] for sample in corrected}
        failures: list[str] = []
        for sample, filed in by_sample.items():
            own_job = corrected.get(sample, job)
            measurement = self._store.measurements.find(own_job, sample)
            if measurement is None or measurement.mode == "moving":
                measurement = self._store.measurements.add(
                    self._rig.new_measurement(sample, "soil", "station", job=own_job)
                )
            if self._store.scans.supersede(measurement.number, path.name):  # so that the old content can be put back
                self._store.run("DELETE FROM files WHERE sensor = ? AND name = ?", sensor, name)
            failures += [failure for each in filed for failure in self._add(measurement, each, path)]
            self.settle(measurement.number)
        self._store.run_each("INSERT OR IGNORE INTO files VALUES (?, ?, ?)", [(each, sensor, name) for each in digests])
        self._store.run_each(
            "INSERT OR REPLACE INTO files VALUES (?, ?, ?)", [(each, sensor, ids[each]) for each in ids]
        )
        return " ".join(map(advice, dict.fromkeys(failures)))

    def _withdraw_corrected(self, sensor: Sensor, path: Path, by_sample: dict[str, list[Filed]]) -> dict[str, str]:
        """Takes each scan whose id the file has changed from the sample that had it. Returns the new ids' jobs."""
        jobs = {}
        for sample, filed in by_sample.items():
            for each in filed:
                if self._taken_as(sensor, _id_digest(each)) in ("", sample):
                    continue
                if number := self._store.scans.supersede_one(path.name, each.scan):
                    holder = self._store.measurements.get(number)
                    jobs[sample] = holder.job
                    if self._store.scans.of(number):
                        self.settle(number)
                    elif not holder.voided:
                        self._rig.results.amend(number, voided=True)
        return jobs

    def _not_yet_taken(self, sensor: Sensor, path: Path, by_sample: dict[str, list[Filed]]) -> dict[str, list[Filed]]:
        """A file of many samples grows, and its earlier ones stay as they are, even if voided since."""
        fresh = {}
        for sample, filed in by_sample.items():
            names = [Path(self._taken_as(sensor, each.digest)).name for each in filed]
            own = [each for each, name in zip(filed, names) if name in ("", path.name)]
            if len(by_sample) == 1 and not own:
                self._refuse_copy(sensor, filed[0].digest, path)
            if len(by_sample) == 1 or "" in names:
                fresh[sample] = own
        return fresh

    def _taken_as(self, sensor: Sensor, digest: bytes) -> str:
        return self._store.value("SELECT name FROM files WHERE digest = ? AND sensor = ?", digest, sensor) or ""

    def _refuse_copy(self, sensor: Sensor, digest: bytes, path: Path) -> None:
        if (known := self._taken_as(sensor, digest)) and Path(known).name != path.name:
            raise InputError(
                f"{path} has the same content as {known}, which was taken already. "
                "To change an id, use `soilfuse relabel`."
            )

    def _add(self, measurement: Measurement, filed: Filed, path: Path) -> list[str]:
        self._store.scans.add(measurement.number, filed.scan, filed.replicate, file=path.name)
        self._rig.board.warn(f"file_note:{filed.scan.sensor}", f"The newest file: {filed.note}" if filed.note else None)
        flags = self._rig.models["station"].preparer.reduce(Taken(filed.scan)).flags
        return [flag for flag in flags if name_of(flag) in FAILURES]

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
