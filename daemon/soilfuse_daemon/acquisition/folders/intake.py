"""One saved file's way into the store."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from soilfuse_calibration.runtime.flags import Effect, advice, with_effect
from soilfuse_daemon.acquisition.folders.waiting import WaitingSamples
from soilfuse_daemon.acquisition.new_measurements import NewMeasurements
from soilfuse_daemon.core.config import Config
from soilfuse_daemon.core.events import Events
from soilfuse_daemon.core.names import checked_name
from soilfuse_daemon.prediction.checked_scans import ScanChecker
from soilfuse_daemon.prediction.installed import InstalledModels
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.scans import ScanRecord
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.files.folder import FileScan
from soilfuse_drivers.scans import Sensor

BySample = dict[str, list[FileScan]]


@dataclass
class FileIntake:
    """A file belongs to the current job, or to the job that its subfolder is named after."""

    config: Config
    store: Store
    models: InstalledModels
    checker: ScanChecker
    new_measurements: NewMeasurements
    waiting: WaitingSamples
    events: Events

    def take(self, sensor: Sensor, path: Path, data: bytes) -> str:
        """Stores a file's scans, in place of those from an earlier file of the same name. Returns their failures.

        The digests of the file and of each scan are kept, since a scan may come again in another file.
        """
        files, digest = self.store.files, hashlib.sha256(data).digest()
        if files.name_of(sensor, digest):
            self._refuse_copy(sensor, digest, path)
            return ""
        name = path.relative_to(self.config.folders[sensor].path).as_posix()
        job = checked_name(path.parent.name, "job") if "/" in name else self.store.settings.job
        by_sample = self._parse(sensor, path, data)
        ids = {each.digest: sample for sample, scans in by_sample.items() for each in scans}
        records: list[ScanRecord] = []
        with self.store.transaction():
            corrected, numbers = self._withdraw_corrected(sensor, path, by_sample)
            fresh = self._not_yet_taken(sensor, path, by_sample) | {sample: by_sample[sample] for sample in corrected}
            for sample, scans in fresh.items():
                numbers.append(number := self._measurement_of(corrected.get(sample, job), sample))
                if self.store.scans.supersede(number, sensor, path.name):
                    files.forget(sensor, name)  # so that the old content can be put back
                records += [self.store.scans.add(number, each.scan, each.replicate, file=path.name) for each in scans]
            files.add(sensor, name, {digest, *ids})
            files.note_ids(sensor, ids)
        for each in (each for scans in fresh.values() for each in scans):
            self.events.warn(f"file_note:{sensor}", f"The newest file: {each.note}" if each.note else None)
        self.waiting.settle(numbers)
        flags = (flag for each in self.checker.stored(records, self.models["station"]) for flag in each.reduced.flags)
        return " ".join(map(advice, dict.fromkeys(with_effect(Effect.FAILS_SCAN, flags))))

    def _parse(self, sensor: Sensor, path: Path, data: bytes) -> BySample:
        folders = self.config.folders
        is_shared = len({each.path for each in folders.values()}) < len(folders)  # by the two sensors
        by_sample: BySample = {}
        for each in folders[sensor].scans(path, data, None if is_shared else sensor):
            if each.scan.sensor == sensor:
                by_sample.setdefault(checked_name(each.sample, "sample id"), []).append(each)
        return by_sample

    def _measurement_of(self, job: str, sample: str) -> int:
        found = self.store.measurements.find(job, sample)
        if found and found.mode == "station":
            return found.number
        new = replace(self.new_measurements.make(sample, "soil", "station"), job=job, stage="waiting")
        return self.store.measurements.add(new).number

    def _withdraw_corrected(self, sensor: Sensor, path: Path, by_sample: BySample) -> tuple[dict[str, str], list[int]]:
        """Takes each scan whose id the file has changed from the sample that had it.

        Returns the new ids' jobs, and the measurements that have lost a scan.
        """
        jobs, losers = {}, []
        for sample, scans in by_sample.items():
            for each in scans:
                if self.store.files.id_given_to(sensor, each.digest) in ("", sample):
                    continue
                if number := self.store.scans.supersede_one(path.name, each.scan):
                    jobs[sample] = self.store.measurements.get(number).job
                    losers.append(number)
                    if not self.store.scans.of(number):
                        self.store.measurements.set_voided([number], True)
        return jobs, losers

    def _not_yet_taken(self, sensor: Sensor, path: Path, by_sample: BySample) -> BySample:
        """A file of many samples grows, and its earlier ones stay as they are, even if voided since."""
        fresh = {}
        for sample, scans in by_sample.items():
            names = [Path(self.store.files.name_of(sensor, each.digest)).name for each in scans]
            own = [each for each, name in zip(scans, names) if name in ("", path.name)]
            if len(by_sample) == 1 and not own:
                self._refuse_copy(sensor, scans[0].digest, path)
            if len(by_sample) == 1 or "" in names:
                fresh[sample] = own
        return fresh

    def _refuse_copy(self, sensor: Sensor, digest: bytes, path: Path) -> None:
        if (known := self.store.files.name_of(sensor, digest)) and Path(known).name != path.name:
            raise InputError(
                f"{path} has the same content as {known}, which was taken already. "
                "To change an id, relabel the sample (`soilfuse relabel`)."
            )
