"""One measurement at the station: its dishes and positions, from the first prompt to the result."""

import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from soilfuse_calibration.flags import FAILURES, advice, fails, name_of
from soilfuse_calibration.prepare import Reduced, Taken
from soilfuse_calibration.xrf_checks import is_beam
from soilfuse_daemon.acquisition.dialogue import GO, UNATTENDED_S, Dialogue
from soilfuse_daemon.acquisition.whites import WhiteRefusedError
from soilfuse_daemon.acquisition.xrays import MAY_BE_ON
from soilfuse_daemon.rig import DISK_FULL, Rig
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_daemon.store.scans import White
from soilfuse_drivers.errors import InstrumentError, ScanRefusedError, ScanStoppedError
from soilfuse_drivers.scans import Beam, Scan, Sensor, XrfScan

RETRY, SKIP = "retry", "skip"
_NAMES = {"visnir": "vis-NIR", "xrf": "XRF"}


class Sitting:
    """Each scan is stored before anything is computed from it. A failed one is repeated only if the operator says so.

    `measurement` is stored with its first scan, so cancelling before that leaves nothing behind.
    """

    def __init__(
        self, rig: Rig, dialogue: Dialogue, measurement: Measurement, sensors: list[Sensor], full_time: bool
    ) -> None:
        self.measurement, self.predictor = measurement, rig.models["station"]
        self.scanned = rig.results.reduce(measurement.number, self.predictor) if measurement.number else {}
        self.new_scans = 0
        self._rig, self._dialogue, self._sensors = rig, dialogue, sensors
        procedure = rig.config.procedure
        self._is_soil = measurement.kind != "blank"
        self._counts: dict[Sensor, int] = {
            "visnir": procedure.dishes,
            "xrf": procedure.positions if self._is_soil else 1,
        }
        self._stops_early = measurement.kind == "soil" and not (full_time or procedure.fixed_time)
        self._first = max((taken.position for taken, _ in self.scanned.values()), default=0)
        self._what = {"soil": f"sample {measurement.sample}", "blank": "the blank", "check": "the check soil"}[
            measurement.kind
        ]
        self._lock = threading.Lock()

    def run(self) -> None:
        rounds = range(1, max(self._counts[sensor] for sensor in self._sensors) + 1)
        if self._rig.config.procedure.together:
            steps = [(number, tuple(self._sensors)) for number in rounds]
        else:
            steps = [(number, (sensor,)) for sensor in self._sensors for number in rounds]
        for number, sensors in steps:
            self._step(number, [sensor for sensor in sensors if number <= self._counts[sensor]])

    def is_incomplete(self, sensor: Sensor) -> bool:
        """Whether a sensor answers from fewer dishes or positions than the procedure asks."""
        beams = len(self._rig.beams(self.predictor)) if sensor == "xrf" else 1
        good = sum(each.sensor == sensor and not fails(each.flags) for _, each in self.scanned.values())
        return 0 < good < self._counts[sensor] * beams

    def _step(self, number: int, sensors: list[Sensor]) -> None:
        beams = dict(enumerate(self._rig.beams(self.predictor))) if "xrf" in sensors else {}
        trouble = ""
        while sensors := [sensor for sensor in sensors if sensor in self._sensors]:
            if "visnir" in sensors and not self._white_is_good():
                continue
            if self._ask(number, sensors, trouble) == SKIP:
                return
            if not self._rig.has_room():
                raise ScanRefusedError(DISK_FULL)
            scans = {"visnir": partial(self._dish, number), "xrf": partial(self._position, number, beams)}
            if len(sensors) == 1:
                troubles = [self._attempt(sensors[0], scans[sensors[0]])]
            else:
                with ThreadPoolExecutor(1, "vis-NIR") as beside:
                    dish = beside.submit(self._attempt, "visnir", scans["visnir"])
                    troubles = [self._attempt("xrf", scans["xrf"]), dish.result()][::-1]
            sensors, trouble = (
                [sensor for sensor, text in zip(sensors, troubles) if text],
                " ".join(filter(None, troubles)),
            )

    def _ask(self, number: int, sensors: list[Sensor], trouble: str) -> str:
        parts = []
        if "visnir" in sensors:
            parts.append(f"Put dish {number} of {self._counts['visnir']} of {self._what} under the probe.")
        if "xrf" in sensors:
            place = "on the XRF's window" if number == 1 else "in a new position on the window"
            parts.append(
                f"Put {self._what} {place} ({number} of {self._counts['xrf']}), close the shield and keep clear."
            )
        kind = "retry" if trouble else "dish" if "xrf" not in sensors else "position" if self._is_soil else "blank"
        return self._dialogue.ask(
            kind, " ".join([trouble, *parts]).strip(), (RETRY, SKIP) if trouble else (GO,), fires="xrf" in sensors
        )

    def _attempt(self, sensor: Sensor, scan: Callable[[], str]) -> str:
        """What went wrong, if it is worth another try. A sensor whose link has failed leaves the sitting."""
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
        self._dialogue.tell(f"{error} The measurement goes on without the {_NAMES[sensor]}.")
        self._sensors = [each for each in self._sensors if each != sensor]
        if self._rig.xrays and self._rig.xrays.state == "may_be_on":
            self._dialogue.tell(MAY_BE_ON)
            self._sensors = []

    def _white_is_good(self) -> bool:
        whites = self._rig.whites
        if whites is None or not whites.due():
            return True
        try:
            self._rig.take_white(self._dialogue)
        except WhiteRefusedError as error:
            if self._dialogue.ask("retry", str(error), (RETRY, SKIP)) == SKIP:
                self._sensors = [sensor for sensor in self._sensors if sensor != "visnir"]
        except InstrumentError as error:
            self._lose("visnir", error)
        return False

    def _dish(self, number: int) -> str:
        rig = self._rig
        if rig.visnir is None or rig.whites is None:
            return ""
        self._dialogue.show(f"vis-NIR, dish {number} of {self._counts['visnir']}")
        with rig.visnir.use() as instrument, rig.board.within(600):
            if rig.whites.due():
                return "The white reference fell due."
            white = rig.whites.current(instrument)
            scan = instrument.read(rig.config.procedure.frames)
        reduced = self._keep(scan, number, white)
        if "saturated:visnir" in reduced.flags or "brighter_than_soil:visnir" in reduced.flags:
            rig.whites.doubt()
        return _trouble(reduced)

    def _position(self, number: int, beams: dict[int, Beam]) -> str:
        """Takes each finished beam out of `beams`, so that a retry repeats only the others."""
        for index, beam in list(beams.items()):
            if self._rig.xrays is None:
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
            if trouble := _trouble(
                self._rig.xrays.scan(beam, enough, self._dialogue.stop, partial(self._keep, number=number, beam=beam))
            ):
                return trouble
            del beams[index]
        return ""

    def _enough(self, doing: str, index: int, beam: Beam, number: int, scan: XrfScan) -> bool:
        """Whether this position's time, at each position still to come, keeps counting noise within its share."""
        procedure, model = self._rig.config.procedure, self.predictor.model
        self._rig.spectra["xrf"] = scan.energies_kev, scan.counts / max(scan.live_time_s, 1e-9)
        self._dialogue.show(doing, (scan.real_time_s or 0) / beam.duration_s)
        if not (
            model and self._stops_early and (scan.real_time_s or 0) >= procedure.shortest_s and scan.live_time_s > 0
        ):
            return False
        good = [each for _, each in self.scanned.copy().values() if each.values is not None]
        so_far = sum(
            each.weight for each in good if each.sensor == "xrf" and each.beam == index and each.position > self._first
        )
        live_time_s = so_far + scan.live_time_s * (self._counts["xrf"] - number + 1)
        has_visnir = any(each.sensor == "visnir" for each in good) or (procedure.together and "visnir" in self._sensors)
        head = model.layout.heads[0] if has_visnir else "xrf"
        axis = model.layout.energies_kev[index]
        rate = (
            float(scan.counts[(scan.energies_kev >= axis[0]) & (scan.energies_kev <= axis[-1])].sum())
            / scan.live_time_s
        )
        return live_time_s >= model.seconds_needed(index, rate, head, procedure.noise_share / len(model.layout.beams))

    def _keep(self, scan: Scan, number: int, white: White | None = None, beam: Beam | None = None) -> Reduced:
        taken = Taken(scan, white.reference if white else None, self._first + number)
        with self._lock:
            stored = self._store(taken, white)
            self.new_scans += 1
            reduced = self.predictor.preparer.reduce(taken, self._is_soil)
            if beam and isinstance(scan, XrfScan) and not is_beam(scan, beam) and not fails(reduced.flags):
                reduced = replace(reduced, values=None, weight=0, flags=(*reduced.flags, "wrong_beam:xrf"))
            self.scanned[stored] = taken, reduced
        if scan.sensor == "visnir" and reduced.seen:
            self._rig.spectra["visnir"] = reduced.seen
        return reduced

    def _store(self, taken: Taken, white: White | None) -> int:
        """If the disk filled during the scan, the scan is held until there is room or the operator gives up."""
        store, is_new = self._rig.store, not self.measurement.number
        while True:
            try:
                with store.transaction():
                    if is_new:
                        store.measurements.add(self.measurement)
                    elif not self.new_scans:
                        store.measurements.update(self.measurement.number, stage="scanning")
                    return store.scans.add(self.measurement.number, taken.scan, taken.position, white)
            except sqlite3.OperationalError as error:
                self.measurement.number *= not is_new
                if self._dialogue.stop.is_set():
                    raise
                self._dialogue.show(f"The scan cannot be stored ({error}). Free some room on the disk.")
                time.sleep(0.5)


def _trouble(reduced: Reduced) -> str:
    return " ".join(advice(flag) for flag in reduced.flags if name_of(flag) in FAILURES)
