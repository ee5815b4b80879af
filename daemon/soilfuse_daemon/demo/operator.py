"""The demo's scripted operator, and what loads the emulated instruments for it or for a visitor."""

import threading
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from soilfuse_daemon.acquisition.stationary.checks import CHECK_NAMES
from soilfuse_daemon.acquisition.stationary.measuring import REPLACE
from soilfuse_daemon.acquisition.stationary.session import SKIP
from soilfuse_daemon.app import Station
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.messages import Mode
from soilfuse_daemon.demo.field_lab import FIELD_JOB
from soilfuse_daemon.demo.programme import Programme
from soilfuse_drivers.emulators.bench import NOTHING, WHITE_DISC, Bench, Specimen
from soilfuse_drivers.emulators.field import SyntheticField
from soilfuse_drivers.emulators.gnss import GnssEmulator
from soilfuse_drivers.emulators.synthetic import blank
from soilfuse_drivers.errors import InstrumentError

_BETWEEN_SAMPLES_S = 4.0
_VISITOR_S = 120.0  # how long the script leaves the station to someone who has used the page
_STOP_EVERY_S = 240.0  # of driving
_LIBRARY_STRIP_S = 5.0


class SampleLoader:
    """Whoever answers a prompt, this has already done what it asks."""

    def __init__(self, station: Station, programme: Programme, bench: Bench, gnss: GnssEmulator | None) -> None:
        self.programme, self.gnss = programme, gnss
        self._station, self._bench, self._blank = station, bench, blank()
        field = SyntheticField()
        self._soil = lru_cache(8)(lambda east, north: field.soil(east, north).specimen())
        if gnss:
            bench.ground = self._ground
        station.events.listeners.append(self._follow)

    def measured(self, mode: Mode = "station") -> int:
        return self._station.store.measurements.count_finished_soil(mode)

    def _follow(self) -> None:
        dialogue, bench = self._station.turns.dialogue, self._bench
        if self.gnss:
            self.gnss.halt(standing=dialogue is not None or not self._station.survey.running)
        if dialogue is None:
            bench.under_probe = NOTHING
        elif prompt := dialogue.prompt:
            specimens = self.programme.specimens
            soil = self._ground(bench.clock.monotonic()) if self.gnss else specimens[self.measured() % len(specimens)]
            if f"the {CHECK_NAMES['check']}" in prompt.text:
                soil = self.programme.check_soil.specimen
            bench.under_probe = WHITE_DISC if prompt.kind == "white" else soil
            bench.on_window = self._blank if prompt.kind == "blank" else soil

    def _ground(self, moment_s: float) -> Specimen:
        if self.gnss is None:
            return NOTHING
        driven_s = self.gnss.driven_s(moment_s)
        if not self.programme.is_synthetic:
            return self.programme.specimens[int(driven_s / _LIBRARY_STRIP_S) % len(self.programme.specimens)]
        east, north, _ = self.gnss.vehicle.pose(driven_s)
        return self._soil(round(east), round(north))


class Operator:
    """With a number of `samples`, it sets `stop` once the store holds them and the broker has them all."""

    def __init__(
        self,
        station: Station,
        loader: SampleLoader,
        samples: int | None,
        shown: Callable[[], int],
        stop: threading.Event,
    ) -> None:
        self.failure: Exception | None = None
        self._station, self._loader, self._samples, self._shown, self._stop = station, loader, samples, shown, stop
        self._own: Dialogue | None = None
        self._visitor_s = -_VISITOR_S
        self._has_started = False
        station.events.listeners.append(self._notice_visitor)

    def measure(self) -> None:
        ids, done = self._loader.programme.ids, self._loader.measured()
        if self._samples is not None and done >= self._samples:
            self._finish()
            return
        if time.monotonic() - self._visitor_s > _VISITOR_S:
            self._do("job", name=f"demo-{done // len(ids) + 1}")
            self._do("measure", sample=ids[done % len(ids)])
        self._stop.wait(0 if self._samples else _BETWEEN_SAMPLES_S)

    def drive(self) -> None:
        station, gnss = self._station, self._loader.gnss
        if self._samples is not None and self._loader.measured("moving") >= self._samples:
            self._do("survey", running=False)
            self._finish()
        elif not self._has_started:
            self._do("job", name=FIELD_JOB)
            self._do("survey", running=True)
            self._has_started = True
        elif gnss and station.survey.running and not self._samples and time.monotonic() - self._visitor_s > _VISITOR_S:
            if station.instruments.white_is_due():
                self._do("reference")
            if gnss.driven_s(station.clock.monotonic()) > _STOP_EVERY_S * (number := self._loader.measured() + 1):
                self._do("measure", sample=f"stop-{number}")
        self._stop.wait(0.05)

    def _finish(self) -> None:
        self._station.resolver.resolve_all()
        state = self._station.status.state()
        if state.backlog:
            self._stop.wait(0.05)
            return
        deadline = time.monotonic() + 0.5
        while self._shown() < state.seq and time.monotonic() < deadline:
            time.sleep(0.01)
        self._stop.set()
        self._station.workers.stopping.wait()

    def _do(self, name: str, /, **arguments: Any) -> None:
        self._own = Dialogue(_answer)
        response = self._station.commands.execute(name, arguments, self._own)
        if (
            response.status != "ok"
            and self._samples
            and not (self._stop.is_set() or self._station.turns.dialogue or self._own.stop.is_set())
        ):
            self.failure = InstrumentError(response.message)
            self._stop.set()

    def _notice_visitor(self) -> None:
        if self._station.turns.dialogue not in (None, self._own) and not self._samples:
            self._visitor_s = time.monotonic()


def _answer(dialogue: Dialogue, remark: str) -> None:
    if prompt := dialogue.prompt:
        dialogue.answer(prompt.id, {"retry": SKIP, "used_id": REPLACE}.get(prompt.kind, prompt.choices[0]))
