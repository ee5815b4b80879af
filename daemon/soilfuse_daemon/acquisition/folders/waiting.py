"""Samples that wait for files: what each still needs, and when it is done."""

from collections import Counter
from collections.abc import Collection
from typing import get_args

from soilfuse_calibration.runtime.flags import Flag
from soilfuse_calibration.runtime.xrf_checks import is_beam
from soilfuse_daemon.core.config import Config
from soilfuse_daemon.core.messages import WaitingSample
from soilfuse_daemon.prediction import rules
from soilfuse_daemon.prediction.checked_scans import CheckedScan, ScanChecker
from soilfuse_daemon.prediction.installed import InstalledModels
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import SENSOR_NAMES, Scan, Sensor, XrfScan

_SHOWN = 20


class WaitingSamples:
    def __init__(self, config: Config, store: Store, models: InstalledModels, checker: ScanChecker) -> None:
        self._config, self._store, self._models, self._checker = config, store, models, checker
        self._needs: dict[int, str] = {}
        self._unsettled: dict[int, None] = {}  # in order

    def newest(self) -> list[WaitingSample]:
        found = self._store.measurements.at_stage("waiting", _SHOWN)
        needs = {each.number: self._needs.get(each.number) or self._missing(each.number) for each in found}
        self._needs = needs
        return [WaitingSample(each.job, each.sample, needs[each.number]) for each in found]

    def settle(self, numbers: Collection[int] = ()) -> None:
        """After scans have been added: one that has them all is done. Any that a failing disk held up are retried."""
        self._unsettled |= dict.fromkeys(numbers)
        for number in list(self._unsettled):
            self._needs.pop(number, None)
            if not self._missing(number):
                self._conclude(number, is_whole=True)
            self._unsettled.pop(number, None)

    def settle_all(self) -> None:
        """At the start, in case a crash came between a file and its settling."""
        self.settle([each.number for each in reversed(self._store.measurements.at_stage("waiting"))])

    def finish(self, measurement: Measurement) -> None:
        """A waiting sample is done with the scans that it has."""
        if measurement.stage != "waiting":
            raise InputError(f"Sample {measurement.sample} is not waiting for files.")
        self._conclude(measurement.number, is_whole=False)

    def lacks_all(self, number: int, sensors: Collection[Sensor]) -> bool:
        """Whether it has only other sensors' scans, so that measuring it adds to it without a question."""
        kept = self._store.facts.of(number).kept
        had = {*(each.scan.sensor for each in self._scans(number)), *(kept.sensors if kept else ())}
        return had.isdisjoint(sensors)

    def _conclude(self, number: int, is_whole: bool) -> None:
        measurements = self._store.measurements
        with self._store.transaction(flush=False):
            measurement = measurements.get(number)
            if measurement.stage == "waiting" or measurement.model is None:
                measurements.assign_model([number], self._models["station"].model_id)
            measurements.drop_kept_result(number)
            measurements.set_flag(number, Flag.INCOMPLETE, present=not is_whole)
            measurements.set_stage(number, "done")

    def _scans(self, number: int) -> list[CheckedScan]:
        return self._checker.stored(rules.counted_scans(self._store.facts.of(number)), self._models["station"])

    def _missing(self, number: int) -> str:
        config, predictor = self._config, self._models["station"]
        scans = [each.scan for each in self._scans(number) if each.passed]
        needs = []
        for sensor in get_args(Sensor):
            if getattr(config, sensor) is None or not predictor.uses(sensor):
                continue
            own = [scan for scan in scans if scan.sensor == sensor]
            if folder := config.folders.get(sensor):
                counts = self._counts(sensor, own).items()
                needs += [f"{folder.replicates - n} more {what}" for what, n in counts if n < folder.replicates]
            elif not own:
                needs.append(f"the {SENSOR_NAMES[sensor]} (`soilfuse measure`)")
        return "; ".join(needs)

    def _counts(self, sensor: Sensor, scans: list[Scan]) -> dict[str, int]:
        """Of each kind of scan that the sensor is to give."""
        predictor, procedure = self._models["station"], self._config.procedure
        xrf = [scan for scan in scans if isinstance(scan, XrfScan)]
        if sensor == "xrf" and (predictor.model or procedure.beams):
            return {f"XRF at {beam}": sum(is_beam(scan, beam) for scan in xrf) for beam in predictor.beams(procedure)}
        if xrf:  # with no beams stated, those that have come are all there is to go by
            return Counter(f"XRF at {scan.voltage_kv or 0:.0f} kV" for scan in xrf)
        return {SENSOR_NAMES[sensor]: len(scans)}
