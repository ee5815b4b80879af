"""Moving mode. One thread reads frames without a pause; another places, stores and predicts their windows."""

import threading
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import replace

from soilfuse_calibration.runtime.flags import Effect, Flag, advice, flag_of, with_effect
from soilfuse_calibration.runtime.prepare import ReferencedScan
from soilfuse_daemon.acquisition.moving.frames import CAUSES, Screen, Window
from soilfuse_daemon.acquisition.new_measurements import NewMeasurements
from soilfuse_daemon.core.config import SurveySettings
from soilfuse_daemon.core.errors import StoreError
from soilfuse_daemon.core.events import Events
from soilfuse_daemon.core.messages import Result
from soilfuse_daemon.instruments.attached import Instruments
from soilfuse_daemon.instruments.fixes import STALE_S
from soilfuse_daemon.prediction.installed import InstalledModels
from soilfuse_daemon.prediction.resolver import Resolver
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.scans import ScanRecord
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InputError, InstrumentError

_RECENT_S = 20.0
_FIX_POLL_S = 0.02
_WINDOWS_A_COMMIT = 30
_MOST_UNRECORDED = 400  # beyond this the disk is not keeping up, and reading waits for it
_LONGEST_WINDOW_S = 10.0  # by distance: a vehicle that stands still records this seldom
_UNKNOWN_SOIL = {Flag.UNLIKE_LIBRARY, Flag.BEYOND_LIBRARY, Flag.UNTESTED_FIELD, Flag.NO_MODEL}
_NEW_FIELD = (
    "No model knows this soil, so it has zones and no values yet. Keep driving: every scan is stored. Take bags "
    "with 'Bag taken here' or at the waypoints. With the lab's values for five or more, the survey becomes a map."
)


class Survey:
    def __init__(
        self,
        settings: SurveySettings,
        store: Store,
        instruments: Instruments,
        models: InstalledModels,
        resolver: Resolver,
        new_measurements: NewMeasurements,
        clock: Clock,
        events: Events,
    ) -> None:
        self.running = store.settings.is_surveying and instruments.visnir is not None  # it resumes after a power cut
        self._settings, self._store, self._instruments, self._models = settings, store, instruments, models
        self._resolver, self._new_measurements, self._clock, self._events = resolver, new_measurements, clock, events
        self._screen = Screen()
        self._window: Window | None = None
        self._unrecorded: deque[Window] = deque()
        self._has_work = threading.Event()
        self._recent: deque[tuple[float, str | None]] = deque(maxlen=2000)  # each window's moment and trouble
        self._recording = threading.Lock()

    def start(self) -> None:
        self._store.settings.is_surveying = True
        self.running = True

    def stop(self) -> None:
        self.running = False
        self._warn(None)
        self._recent.clear()
        self._store.settings.is_surveying = False

    def read_frame(self) -> bool:
        """Whether one was read. Nothing else may be using the probe."""
        visnir, whites = self._instruments.visnir, self._instruments.whites
        if not (self.running and visnir and whites and visnir.instrument):
            return False
        if len(self._unrecorded) >= _MOST_UNRECORDED or not (self._window or self._store.has_room()):
            return False
        try:
            with visnir.use() as instrument:
                if (white := whites.current(instrument)) is None:
                    return False
                before = self._clock.monotonic()
                frame = instrument.read(1)
        except InstrumentError, InputError:
            return False
        now = self._clock.monotonic()
        if self._window and self._window.white.id != white.id:
            self.close_window()
        window = self._window = self._window or Window(white, whites.due(), before)
        if cause := self._screen.cause(frame, white):
            window.screened[cause] += 1
        else:
            window.frames.append(frame)
            window.moments.append((before + now) / 2)
        settings = self._settings
        fix = self._instruments.track.now() if settings.average_m else None
        if settings.average_m and fix and fix.speed_m_s is not None:
            window.metres += fix.speed_m_s * (now - before)
            is_full = window.metres >= settings.average_m or now - window.started_s >= _LONGEST_WINDOW_S
        else:
            is_full = now - window.started_s >= settings.average_s
        if is_full:
            self.close_window()
        return True

    def close_window(self) -> None:
        window, self._window = self._window, None
        if window:
            self._unrecorded.append(window)
            self._has_work.set()

    def record(self, wait_s: float = 0.5, last: bool = False) -> None:
        """Stores the next windows whose position is known by now; with `last`, known or not."""
        with self._recording:
            self._has_work.clear()
            ready = []
            for window in (self._unrecorded[i] for i in range(min(len(self._unrecorded), _WINDOWS_A_COMMIT))):
                if window.is_usable and not last and not self._instruments.track.knows(window.middle_s):
                    break
                ready.append(window)
            results = iter(self._keep([window for window in ready if window.is_usable]))
            for _ in ready:
                window = self._unrecorded.popleft()
                self._recent.append(
                    (window.started_s, _trouble(window, next(results, None) if window.is_usable else None))
                )
            if ready:
                self._advise()
                self._events.changed()
                return
        self._has_work.wait(min(wait_s, _FIX_POLL_S) if self._unrecorded else wait_s)

    def flush(self) -> None:
        """Waits for the next fix, so that the last windows get their positions too."""
        self.close_window()
        deadline = time.monotonic() + STALE_S
        while self._unrecorded:
            self.record(_FIX_POLL_S, last=time.monotonic() > deadline)

    def wait_until_recorded(self) -> None:
        """For the windows that have closed by now, which may be waiting for the next fix."""
        now_s, deadline = self._clock.monotonic(), time.monotonic() + 2 * STALE_S
        while time.monotonic() < deadline and any(window.started_s < now_s for window in self._unrecorded.copy()):
            time.sleep(_FIX_POLL_S)

    def has_recorded_lately(self) -> bool:
        return bool(self._recent) and self._clock.monotonic() - self._recent[-1][0] < _RECENT_S

    def _keep(self, windows: list[Window]) -> list[Result | None]:
        if not windows:
            return []
        with self._store.transaction():
            stored = [self._add(window) for window in windows]
        for _, record, scan in stored:
            if seen := self._resolver.checker.check(record, scan, self._models["moving"]).reduced.seen:
                self._instruments.spectra["visnir"] = seen
        numbers = [number for number, _, _ in stored]
        with suppress(StoreError):  # the scans are safe, and stay stale until the disk works again
            self._resolver.resolve(numbers)
            return [self._store.results.newest(number) for number in numbers]
        return []

    def _add(self, window: Window) -> tuple[int, ScanRecord, ReferencedScan]:
        fix = self._instruments.track.at(window.middle_s)
        measurement = self._new_measurements.make("", "soil", "moving", fix, window.middle_s)
        flags = measurement.flags | {Flag.REFERENCE_DUE} if window.overdue else measurement.flags
        number = self._store.measurements.add(replace(measurement, stage="done", flags=flags)).number
        scan, spread = window.mean()
        checks = {"frames": len(window.frames), "spread": round(spread, 5), "screened": window.screened}
        record = self._store.scans.add(number, scan, white=window.white, checks=checks)
        return number, record, ReferencedScan(scan, window.white.reference)

    def _advise(self) -> None:
        while self._recent[0][0] < self._recent[-1][0] - _RECENT_S:
            self._recent.popleft()
        trouble, count = Counter(trouble for _, trouble in self._recent).most_common(1)[0]
        self._warn(trouble if self.running and count >= 3 else None)

    def _warn(self, trouble: str | None) -> None:
        """A new field is no fault, and has a code of its own."""
        self._events.warn("new_field", trouble if trouble == _NEW_FIELD else None)
        self._events.warn("survey", None if trouble == _NEW_FIELD else trouble)


def _trouble(window: Window, result: Result | None) -> str | None:
    if not window.is_usable:
        return f"Nothing is being recorded. Most frames are {CAUSES[window.screened.most_common(1)[0][0]]}."
    rejections = with_effect(Effect.REJECTS, result.flags) if result else []
    if not rejections:
        return None
    return _NEW_FIELD if flag_of(rejections[0]) in _UNKNOWN_SOIL else advice(rejections[0])
