"""Measuring a sample, a blank or a check soil: what comes before its session, and what after."""

from dataclasses import dataclass, replace
from math import hypot

from soilfuse_calibration.runtime.flags import Flag, advice
from soilfuse_daemon.acquisition.folders.waiting import WaitingSamples
from soilfuse_daemon.acquisition.new_measurements import NewMeasurements
from soilfuse_daemon.acquisition.stationary.checks import CHECK_NAMES, ScheduledChecks
from soilfuse_daemon.acquisition.stationary.replicate import ReplicateRecorder
from soilfuse_daemon.acquisition.stationary.session import SKIP, MeasurementSession
from soilfuse_daemon.core.config import Config
from soilfuse_daemon.core.dialogue import GO, Dialogue
from soilfuse_daemon.core.messages import CheckKind, Kind
from soilfuse_daemon.core.turns import Turns
from soilfuse_daemon.core.watchdog import Watchdog
from soilfuse_daemon.instruments.attached import Instruments
from soilfuse_daemon.instruments.fixes import SAME_SPOT_M
from soilfuse_daemon.instruments.xrays import MAY_BE_ON
from soilfuse_daemon.prediction.checked_scans import ScanChecker
from soilfuse_daemon.prediction.installed import InstalledModels
from soilfuse_daemon.store import DISK_FULL, Store
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_drivers.errors import InputError, InstrumentError, ScanRefusedError
from soilfuse_drivers.geography import LocalPlane
from soilfuse_drivers.scans import Fix, Sensor

REPLACE, REPLICATE = "replace", "replicate"
HERE, THERE = "here", "there"


@dataclass
class Measuring:
    """Its caller has the instruments. Each method returns the number of the measurement that it has added to."""

    config: Config
    store: Store
    instruments: Instruments
    models: InstalledModels
    checker: ScanChecker
    checks: ScheduledChecks
    new_measurements: NewMeasurements
    waiting: WaitingSamples
    turns: Turns
    watchdog: Watchdog

    def sample(self, dialogue: Dialogue, sample: str, in_place: bool, full_time: bool) -> int:
        sensors = self._ready_sensors(dialogue, "soil")
        earlier, choice = self._reserve(dialogue, sample, sensors)
        preparation = self.config.preparation("station")
        if earlier and choice == REPLICATE and earlier.preparation != preparation:
            raise InputError(
                f'Sample {sample} was measured with preparation "{earlier.preparation}", and the station now has '
                f'"{preparation}". The two cannot be pooled. Replace it, or use another id.'
            )
        for kind in self.checks.due():
            if dialogue.ask("check_due", f"A {CHECK_NAMES[kind]} is due. Measure it first?", (GO, SKIP)) == GO:
                self.check(dialogue, kind)
        for flag in self.models["station"].mismatches(preparation, self.instruments.names().items()):
            dialogue.tell(f"{advice(flag)} Its results will not be ok.")
        if earlier and choice == REPLICATE:
            measurement = earlier
        else:
            fix = self._fix_for(dialogue, sample) if in_place else None
            measurement = self.new_measurements.make(sample, "soil", "station", fix)
            measurement = replace(measurement, replaces=earlier.number if earlier else None)
        flags: list[str] = [Flag.CHECK_OVERDUE] if self.checks.is_overdue() else []
        session = self._session(dialogue, measurement, sensors, full_time)
        replicate, is_finished = session.replicate, False
        try:
            session.run()
            is_finished = True
        finally:
            flags += session.shortfalls()
            outcome = replicate.end(is_finished, flags, "waiting" if self.config.folders else "done")
            if self.config.folders and replicate.id:
                self.waiting.settle([replicate.measurement.number])
        if replicate.id is None:
            raise InstrumentError(f"No scan of {sample} was made.")
        if earlier and choice == REPLACE and outcome == "failed":
            raise InstrumentError(f"No scan passed its checks, so the earlier measurement of {sample} stands.")
        return replicate.measurement.number

    def check(self, dialogue: Dialogue, kind: CheckKind) -> int:
        if kind == "check" and not self.checks.can_measure(kind):
            raise InputError(
                "A check soil needs a model, and its values in the settings (`[checks] soil in station.toml`)."
            )
        sensors = self._ready_sensors(dialogue, kind)
        session = self._session(dialogue, self.new_measurements.make(kind, kind, "station"), sensors, full_time=True)
        replicate, is_finished = session.replicate, False
        try:
            session.run()
            if replicate.id is None:
                raise InstrumentError(f"No scan of the {CHECK_NAMES[kind]} was made.")
            dialogue.tell(self.checks.judge(kind, replicate))
            is_finished = True
        finally:
            replicate.end(is_finished)
        return replicate.measurement.number

    def _session(
        self, dialogue: Dialogue, measurement: Measurement, sensors: list[Sensor], full_time: bool
    ) -> MeasurementSession:
        replicate = ReplicateRecorder(self.store, self.checker, self.models["station"], measurement, dialogue)
        return MeasurementSession(
            self.config.procedure,
            self.instruments,
            self.watchdog,
            self.store.has_room,
            dialogue,
            replicate,
            sensors,
            full_time,
        )

    def _reserve(self, dialogue: Dialogue, sample: str, sensors: list[Sensor]) -> tuple[Measurement | None, str]:
        """Keeps the id from corrections. Returns any measurement that has it, and what is to become of that."""
        job = self.store.settings.job
        while True:
            earlier, choice = self._earlier(job, sample), REPLACE
            if earlier and self.config.folders and self.waiting.lacks_all(earlier.number, sensors):
                choice = REPLICATE
            elif earlier:
                question = f"Job {job} already has a sample {sample}. Replace it, or add this as a replicate?"
                choice = dialogue.ask("used_id", question, (REPLACE, REPLICATE))
            with self.store.transaction():  # a correction may have come while the question stood
                now = self._earlier(job, sample)
                if (now and now.number) == (earlier and earlier.number):
                    self.turns.reserved = job, sample
                    return now, choice

    def _earlier(self, job: str, sample: str) -> Measurement | None:
        found = self.store.measurements.find(job, sample)
        if found is None or found.mode == "station":
            return found
        if not self.store.places.find(job, sample):
            raise InputError(f"{sample} is a point of this job's survey, and no waypoint. Give the sample another id.")
        return None

    def _fix_for(self, dialogue: Dialogue, sample: str) -> Fix | None:
        """None if the sample is to lie at the place that its id already has, as a bag or a waypoint."""
        fix, stated = self.instruments.track.now(), self.store.places.find(self.store.settings.job, sample)
        if stated is None:
            if fix is None:
                dialogue.tell("There is no fresh GNSS fix, so this sample has no position.")
            return fix
        metres = hypot(*LocalPlane(*stated.place).metres(fix.lat_deg, fix.lon_deg)) if fix else 0.0
        if metres <= SAME_SPOT_M:
            return None
        question = (
            f"The id {sample} belongs to a bag or waypoint {metres:.0f} m away. Is this soil from there, or from here? "
            "For other soil, it is better to cancel and use a new id."
        )
        if dialogue.ask("other_place", question, (THERE, HERE)) == THERE:
            return None
        self.store.places.yield_to_fix(self.store.settings.job, sample)
        return fix

    def _ready_sensors(self, dialogue: Dialogue, kind: Kind) -> list[Sensor]:
        instruments, predictor = self.instruments, self.models["station"]
        needed = ("xrf",) if kind == "blank" else instruments.connections
        wanted = {
            sensor: connection
            for sensor, connection in instruments.connections.items()
            if sensor in needed and predictor.uses(sensor)
        }
        if not wanted:
            remedy = "Save the scan in its watched folder." if self.config.folders else "Set one up (`station.toml`)."
            raise InputError(f"The station has no instrument of its own for this. {remedy}")
        sensors: list[Sensor] = [sensor for sensor, connection in wanted.items() if connection.is_ready()]
        if instruments.xrays and instruments.xrays.state != "off":
            raise ScanRefusedError(MAY_BE_ON)
        if not self.store.has_room():
            raise ScanRefusedError(DISK_FULL)
        problems = " ".join(connection.problem for sensor, connection in wanted.items() if sensor not in sensors)
        if not sensors:
            raise InstrumentError(problems)
        if problems:
            dialogue.ask("one_sensor", f"{problems} Measure with the other sensor alone?")
        if "xrf" in sensors:
            self._maintain_xrf(dialogue)
        return sensors

    def _maintain_xrf(self, dialogue: Dialogue) -> None:
        xrays, xrf = self.instruments.xrays, self.instruments.xrf
        if xrays and xrf and (due := xrf.maintenance_due()):
            dialogue.ask(
                "maintenance",
                f"The XRF needs its {due} first. Prepare it as its manual says, close the shield and keep clear.",
                fires=True,
            )
            dialogue.show(f"X-RAYS ON: {due}")
            xrays.maintain(dialogue.stop)
