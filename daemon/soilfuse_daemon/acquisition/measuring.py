"""Measuring a sample, a blank or a check soil: what comes before its sitting, and what after."""

from soilfuse_calibration.flags import advice
from soilfuse_daemon.acquisition.dialogue import GO, Dialogue
from soilfuse_daemon.acquisition.folders import Folders
from soilfuse_daemon.acquisition.scheduled_checks import ScheduledChecks
from soilfuse_daemon.acquisition.sitting import SKIP, Sitting
from soilfuse_daemon.acquisition.xrays import MAY_BE_ON
from soilfuse_daemon.messages import Kind, Result
from soilfuse_daemon.rig import DISK_FULL, Rig
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_drivers.errors import InputError, InstrumentError, ScanRefusedError
from soilfuse_drivers.scans import Sensor

REPLACE, REPLICATE = "replace", "replicate"
CHECK_NAMES = {"blank": "blank", "check": "check soil"}


class Measuring:
    def __init__(self, rig: Rig, folders: Folders) -> None:
        self.checks = ScheduledChecks(rig)
        self._rig, self._folders = rig, folders

    def sample(self, dialogue: Dialogue, sample: str, in_place: bool, full_time: bool) -> Result | None:
        """None if the sample now waits for another sensor's files."""
        rig = self._rig
        sensors = self._ready_sensors(dialogue, "soil")
        earlier, choice = rig.store.measurements.find(rig.job, sample), REPLACE
        if earlier and earlier.mode == "moving":
            if not rig.store.places.find(rig.job, sample):
                raise InputError(
                    f"{sample} is a point of this job's survey, and no waypoint. Give the sample another id."
                )
            earlier = None
        if earlier:
            has_only_files = not any(
                taken.scan.sensor in sensors for taken in rig.store.scans.of(earlier.number).values()
            )
            question = f"Job {rig.job} already has a sample {sample}. Replace it, or add this as a replicate?"
            choice = (
                REPLICATE
                if has_only_files and rig.config.folders
                else dialogue.ask("used_id", question, (REPLACE, REPLICATE))
            )
        for kind in self.checks.due():
            if dialogue.ask("check_due", f"A {CHECK_NAMES[kind]} is due. Measure it first?", (GO, SKIP)) == GO:
                self.check(dialogue, kind)
        for flag in self.mismatches():
            dialogue.tell(f"{advice(flag)} Its results will not be ok.")
        fix = rig.track.now() if in_place else None
        if in_place and fix is None:
            dialogue.tell("There is no fresh GNSS fix, so this sample has no position.")
        measurement = (
            earlier if earlier and choice == REPLICATE else rig.new_measurement(sample, "soil", "station", fix)
        )
        sitting, overdue = Sitting(rig, dialogue, measurement, sensors, full_time), self.checks.flags_for_soil()
        finished = False
        try:
            sitting.run()
            finished = True
        finally:
            result = (
                self._conclude(sitting, finished, overdue, earlier if choice == REPLACE else None)
                if sitting.new_scans
                else None
            )
        if not sitting.new_scans:
            raise InstrumentError(f"No scan of {sample} was made.")
        return result

    def check(self, dialogue: Dialogue, kind: Kind) -> Result:
        rig = self._rig
        if kind == "check" and not (rig.config.checks.soil and rig.models["station"].model):
            raise InputError("A check soil needs a model, and its values under [checks] soil in station.toml.")
        sitting = Sitting(
            rig,
            dialogue,
            rig.new_measurement(kind, kind, "station"),
            self._ready_sensors(dialogue, kind),
            full_time=True,
        )
        try:
            sitting.run()
            if sitting.new_scans:
                dialogue.tell(self.checks.judge(sitting))
        finally:
            result = (
                rig.results.issue(sitting.measurement.number, sitting.predictor, sitting.scanned)
                if sitting.new_scans
                else None
            )
        if result is None:
            raise InstrumentError(f"No scan of the {CHECK_NAMES[kind]} was made.")
        return result

    def mismatches(self) -> list[str]:
        rig = self._rig
        return rig.models["station"].mismatches(rig.preparation("station"), rig.instrument_names())

    def conclude_interrupted(self) -> None:
        """Publishes what a crash left unfinished, from the scans that it had stored."""
        for measurement in self._rig.store.measurements.where("stage != 'done' AND stage = 'scanning'"):
            if measurement.mode == "station":
                self._rig.store.measurements.set_flag(measurement.number, "interrupted")
            self._rig.results.issue(measurement.number, self._rig.models[measurement.mode])

    def _ready_sensors(self, dialogue: Dialogue, kind: Kind) -> list[Sensor]:
        rig, predictor = self._rig, self._rig.models["station"]
        needed = ("xrf",) if kind == "blank" else rig.connections
        wanted = {
            sensor: each for sensor, each in rig.connections.items() if sensor in needed and predictor.uses(sensor)
        }
        if not wanted:
            remedy = "Save the scan in its watched folder." if rig.config.folders else "Set one up in station.toml."
            raise InputError(f"The station has no instrument of its own for this. {remedy}")
        sensors: list[Sensor] = [sensor for sensor, connection in wanted.items() if connection.is_ready()]
        if rig.xrays and rig.xrays.state != "off":
            raise ScanRefusedError(MAY_BE_ON)
        if not rig.has_room():
            raise ScanRefusedError(DISK_FULL)
        problems = " ".join(connection.problem for sensor, connection in wanted.items() if sensor not in sensors)
        if not sensors:
            raise InstrumentError(problems)
        if problems:
            dialogue.ask("one_sensor", f"{problems} Measure with the other sensor alone?")
        if (
            "xrf" in sensors
            and rig.xrays
            and (xrf := rig.xrays.connection.instrument)
            and (due := xrf.maintenance_due())
        ):
            dialogue.ask(
                "maintenance",
                f"The XRF needs its {due} first. Prepare it as its manual says, close the shield and keep clear.",
                fires=True,
            )
            dialogue.show(f"X-RAYS ON: {due}")
            rig.xrays.maintain(dialogue.stop)
        return sensors

    def _conclude(
        self, sitting: Sitting, finished: bool, overdue: list[str], replaced: Measurement | None
    ) -> Result | None:
        rig, number = self._rig, sitting.measurement.number
        flags = {
            f"incomplete:{sensor}": sitting.is_incomplete(sensor)
            for sensor in ("visnir", "xrf")
            if sensor not in rig.config.folders
        }
        flags |= {"interrupted": not finished} | dict.fromkeys(overdue, True)
        with rig.store.transaction():
            for flag, present in flags.items():
                if present or flag in sitting.measurement.flags:
                    rig.store.measurements.set_flag(number, flag, present)
            # A rescan that was cut short does not void a whole measurement; it is itself set aside.
            if replaced and finished:
                rig.store.scans.copy_filed(replaced.number, number)  # a file is taken only once
                rig.results.amend(replaced.number, voided=True)
            elif replaced:
                rig.store.measurements.update(number, voided=True)
            if rig.config.folders:
                result = self._folders.settle(number)
            else:
                result = rig.results.issue(number, sitting.predictor, sitting.scanned)
        rig.board.changed()
        return result
