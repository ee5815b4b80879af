"""One run of the procedure at the station: its dishes and positions, from the first prompt to the last scan."""

from collections.abc import Callable
from concurrent.futures import wait
from functools import partial

from soilfuse_calibration.runtime.flags import Effect, Flag, advice, flag_of, with_effect
from soilfuse_calibration.runtime.xrf_checks import is_beam
from soilfuse_daemon.acquisition.stationary.replicate import ReplicateRecorder
from soilfuse_daemon.core.config import Procedure
from soilfuse_daemon.core.dialogue import GO, UNATTENDED_S, Dialogue
from soilfuse_daemon.core.watchdog import Watchdog
from soilfuse_daemon.core.workers import spawn
from soilfuse_daemon.instruments.attached import Instruments
from soilfuse_daemon.instruments.whites import WhiteRefusedError
from soilfuse_daemon.instruments.xrays import MAY_BE_ON
from soilfuse_daemon.prediction.checked_scans import CheckedScan
from soilfuse_daemon.store import DISK_FULL
from soilfuse_drivers.errors import InstrumentError, ScanRefusedError, ScanStoppedError
from soilfuse_drivers.scans import SENSOR_NAMES, Beam, Sensor, XrfScan

RETRY, SKIP = "retry", "skip"
_LONGEST_DISH_S = 600.0
_LIGHT_HAS_CHANGED = {Flag.SATURATED, Flag.BRIGHTER_THAN_SOIL}


class MeasurementSession:
    """A failed scan is repeated only if the operator says so."""

    def __init__(
        self,
        procedure: Procedure,
        instruments: Instruments,
        watchdog: Watchdog,
        has_room: Callable[[], bool],
        dialogue: Dialogue,
        replicate: ReplicateRecorder,
        sensors: list[Sensor],
        full_time: bool,
    ) -> None:
        self.replicate = replicate
        self._procedure, self._instruments, self._watchdog, self._has_room = procedure, instruments, watchdog, has_room
        self._dialogue, self._sensors = dialogue, sensors
        self._beams = replicate.predictor.beams(procedure) if "xrf" in sensors else []
        kind, sample = replicate.measurement.kind, replicate.measurement.sample
        self._is_soil = kind != "blank"
        self._counts: dict[Sensor, int] = {
            "visnir": procedure.dishes,
            "xrf": procedure.positions if self._is_soil else 1,
        }
        self._stops_early = kind == "soil" and not (full_time or procedure.fixed_time)
        self._what = {"soil": f"sample {sample}", "blank": "the blank", "check": "the check soil"}[kind]

    def run(self) -> None:
        rounds = range(1, max(self._counts[sensor] for sensor in self._sensors) + 1)
        if self._procedure.together:
            steps = [(number, tuple(self._sensors)) for number in rounds]
        else:
            steps = [(number, (sensor,)) for sensor in self._sensors for number in rounds]
        for number, sensors in steps:
            self._step(number, [sensor for sensor in sensors if number <= self._counts[sensor]])

    def shortfalls(self) -> list[str]:
        """Flags for each sensor that gave fewer usable dishes or positions than the procedure asks, or none."""
        flags = []
        for sensor, count in self._counts.items():
            good = sum(each.scan.sensor == sensor and each.passed for each in self.replicate.scans)
            if not good:
                flags.append(Flag.MISSING.about(sensor))
            elif good < count * (len(self._beams) if sensor == "xrf" else 1):
                flags.append(Flag.INCOMPLETE.about(sensor))
        return flags

    def _step(self, number: int, sensors: list[Sensor]) -> None:
        beams = dict(enumerate(self._beams)) if "xrf" in sensors else {}
        trouble = ""
        while sensors := [sensor for sensor in sensors if sensor in self._sensors]:
            if "visnir" in sensors and not self._white_is_good():
                continue
            if self._ask(number, sensors, trouble) == SKIP:
                return
            if not self._has_room():
                raise ScanRefusedError(DISK_FULL)
            scans = {"visnir": partial(self._dish, number), "xrf": partial(self._position, number, beams)}
            if len(sensors) == 1:
                troubles = [self._attempt(sensors[0], scans[sensors[0]])]
            else:
                dish = spawn("vis-NIR", partial(self._attempt, "visnir", scans["visnir"]))
                try:
                    of_position = self._attempt("xrf", scans["xrf"])
                finally:
                    wait([dish])
                troubles = [dish.result(), of_position]
            sensors = [sensor for sensor, text in zip(sensors, troubles) if text]
            trouble = " ".join(filter(None, troubles))

    def _ask(self, number: int, sensors: list[Sensor], trouble: str) -> str:
        parts = []
        if "visnir" in sensors:
            parts.append(f"Put dish {number} of {self._counts['visnir']} of {self._what} under the probe.")
        if "xrf" in sensors:
            place = "on the XRF's window" if number == 1 else "in a new position on the window"
            parts.append(
                f"Put {self._what} {place} ({number} of {self._counts['xrf']}), close the shield and keep clear."
            )
        fires = "xrf" in sensors
        if trouble:
            return self._dialogue.ask("retry", " ".join([trouble, *parts]), (RETRY, SKIP), fires)
        kind = "position" if self._is_soil else "blank"
        return self._dialogue.ask(kind if fires else "dish", " ".join(parts), (GO,), fires)

    def _attempt(self, sensor: Sensor, scan: Callable[[], str]) -> str:
        """What went wrong, if it is worth another try. A sensor whose link has failed leaves the session."""
        try:
            return scan()
        except ScanStoppedError:
            raise
        except ScanRefusedError as error:
            return str(error)
        except InstrumentError as error:
            self._lose(sensor, error)
            return ""

    def _lose(self, sensor: Sensor, error: InstrumentError) -> None:
        self._dialogue.tell(f"{error} The measurement goes on without the {SENSOR_NAMES[sensor]}.")
        self._sensors = [each for each in self._sensors if each != sensor]
        if self._instruments.xrays_may_be_on:
            self._dialogue.tell(MAY_BE_ON)
            self._sensors = []

    def _white_is_good(self) -> bool:
        whites = self._instruments.whites
        if whites is None or not whites.due():
            return True
        try:
            whites.take(self._dialogue)
        except WhiteRefusedError as error:
            if self._dialogue.ask("retry", str(error), (RETRY, SKIP)) == SKIP:
                self._sensors = [sensor for sensor in self._sensors if sensor != "visnir"]
        except InstrumentError as error:
            self._lose("visnir", error)
        return False

    def _dish(self, number: int) -> str:
        visnir, whites = self._instruments.visnir, self._instruments.whites
        if visnir is None or whites is None:
            return ""
        self._dialogue.show(f"vis-NIR, dish {number} of {self._counts['visnir']}")
        with visnir.use() as instrument, self._watchdog.within(_LONGEST_DISH_S):
            if whites.due():
                return "The white reference fell due."
            white = whites.current(instrument)
            scan = instrument.read(self._procedure.frames)
        checked = self.replicate.keep(scan, number, white)
        if checked.reduced.seen:
            self._instruments.spectra["visnir"] = checked.reduced.seen
        if _LIGHT_HAS_CHANGED.intersection(map(flag_of, checked.reduced.flags)):
            whites.make_due()
        return _trouble(checked)

    def _position(self, number: int, beams: dict[int, Beam]) -> str:
        """Takes each finished beam out of `beams`, so that a retry repeats only the others."""
        for index, beam in list(beams.items()):
            if (xrays := self._instruments.xrays) is None:
                break
            if not self._dialogue.is_attended():
                self._dialogue.ask(
                    "next_beam",
                    f"No page or terminal was connected for {UNATTENDED_S:g} s, so the beam {beam} has waited. "
                    f"Leave {self._what} where it is, close the shield and keep clear.",
                    fires=True,
                )
            doing = f"X-RAYS ON: {beam}, position {number} of {self._counts['xrf']}"
            self._dialogue.show(doing, 0)
            enough = partial(self._enough, doing, index, beam, number)
            keep = partial(self._keep_beam, number, beam)
            if trouble := _trouble(xrays.scan(beam, enough, self._dialogue.stop, keep)):
                return trouble
            del beams[index]
        return ""

    def _keep_beam(self, number: int, beam: Beam, scan: XrfScan) -> CheckedScan:
        return self.replicate.keep(scan, number, is_wrong_beam=not is_beam(scan, beam))

    def _enough(self, doing: str, index: int, beam: Beam, number: int, scan: XrfScan) -> bool:
        """Whether this position's time, at each position still to come, keeps counting noise within its share."""
        procedure, model, real_time_s = self._procedure, self.replicate.predictor.model, scan.real_time_s or 0
        self._instruments.spectra["xrf"] = scan.energies_kev, scan.counts / max(scan.live_time_s, 1e-9)
        self._dialogue.show(doing, real_time_s / beam.duration_s)
        if not (model and self._stops_early and real_time_s >= procedure.shortest_s and scan.live_time_s > 0):
            return False
        good = [each.reduced for each in self.replicate.scans.copy() if each.reduced.values is not None]
        so_far_s = sum(each.weight for each in good if each.sensor == "xrf" and each.beam == index)
        live_time_s = so_far_s + scan.live_time_s * (self._counts["xrf"] - number + 1)
        has_visnir = any(each.sensor == "visnir" for each in good) or (procedure.together and "visnir" in self._sensors)
        head = model.layout.heads[0] if has_visnir else "xrf"
        axis = model.layout.energies_kev[index]
        in_range = (scan.energies_kev >= axis[0]) & (scan.energies_kev <= axis[-1])
        rate = float(scan.counts[in_range].sum()) / scan.live_time_s
        share = procedure.noise_share / len(model.layout.beams)
        return live_time_s >= model.seconds_needed(index, rate, head, share, procedure.attributes)


def _trouble(checked: CheckedScan) -> str:
    return " ".join(map(advice, with_effect(Effect.FAILS_SCAN, checked.reduced.flags)))
