"""Moving mode. One thread reads frames without a pause; another places, stores and predicts their windows."""

import sqlite3
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from math import hypot

from soilfuse_calibration.flags import REJECTIONS, advice, name_of
from soilfuse_calibration.prepare import Taken
from soilfuse_daemon.acquisition.fixes import STALE_S
from soilfuse_daemon.acquisition.frames import CAUSES, Screen, Window
from soilfuse_daemon.messages import Result
from soilfuse_daemon.rig import Rig
from soilfuse_drivers.errors import InputError, InstrumentError
from soilfuse_drivers.geography import LocalPlane

_RECENT_S = 20.0
_FIX_POLL_S = 0.02
_WINDOWS_A_COMMIT = 100
_MOST_UNRECORDED = 400  # beyond this the disk is not keeping up, and reading waits for it
_LONGEST_WINDOW_S = 10.0  # by distance: a vehicle that stands still records this seldom
_BAG_SEARCH, _BAG_WITHOUT_FIX = 5000, 5  # measurements
_NEW_FIELD = (
    "The model rejects this field's soil, so there are no values yet. Keep driving: every scan is stored. Take bags "
    "with 'Bag taken here' or at the waypoints from `soilfuse select`; with their lab values, `calibrate` and "
    "`repredict` turn this survey into values. Until then, the map shows spectral zones."
)


class Survey:
    def __init__(self, rig: Rig) -> None:
        self.running = rig.store.setting("survey") == "on" and rig.visnir is not None  # it resumes after a power cut
        self._rig, self._screen = rig, Screen()
        self._window: Window | None = None
        self._unrecorded: deque[Window] = deque()
        self._has_work = threading.Event()
        self._recent: deque[tuple[float, str | None]] = deque(maxlen=2000)  # each window's moment and trouble
        self._recording = threading.Lock()

    def start(self) -> None:
        self._rig.store.set("survey", "on")
        self.running = True

    def stop(self) -> None:
        self.running = False
        self._rig.board.warn("survey", None)
        self._recent.clear()
        self._rig.store.set("survey", "")

    def read_frame(self) -> bool:
        """Whether one was read. Nothing else may be using the probe."""
        rig = self._rig
        if len(self._unrecorded) >= _MOST_UNRECORDED:
            return False
        if not (
            self.running and rig.visnir and rig.whites and rig.visnir.instrument and (self._window or rig.has_room())
        ):
            return False
        try:
            with rig.visnir.use() as instrument:
                if (white := rig.whites.current(instrument)) is None:
                    return False
                before = rig.clock.monotonic()
                frame = instrument.read(1)
        except (InstrumentError, InputError):
            return False
        now = rig.clock.monotonic()
        if self._window and self._window.white.id != white.id:
            self.close_window()
        window = self._window = self._window or Window(white, rig.whites.due(), before)
        if cause := self._screen.cause(frame, white):
            window.screened[cause] += 1
        else:
            window.frames.append(frame)
            window.moments.append((before + now) / 2)
        settings, fix = rig.config.survey, rig.track.now() if rig.config.survey.average_m else None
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
                if window.is_usable and not last and not self._rig.track.knows(window.middle_s):
                    break
                ready.append(window)
            results = iter(self._store([window for window in ready if window.is_usable]))
            for _ in ready:
                window = self._unrecorded.popleft()
                self._recent.append(
                    (window.started_s, _trouble(window, next(results, None) if window.is_usable else None))
                )
            if ready:
                self._advise()
                self._rig.board.changed()
                return
        self._has_work.wait(min(wait_s, _FIX_POLL_S) if self._unrecorded else wait_s)

    def flush(self) -> None:
        """Waits for the next fix, so that the last windows get their positions too."""
        self.close_window()
        deadline = time.monotonic() + STALE_S
        while self._unrecorded:
            self.record(_FIX_POLL_S, last=time.monotonic() > deadline)

    def mark_bag(self, sample: str) -> int:
        """Ties a bag's id to this job's frames around the probe, and returns how many results those are."""
        rig = self._rig
        if (rig.job, sample) in rig.store.places.bags():
            raise InputError(f"Job {rig.job} already has a bag {sample}. Give this one another id.")
        recent = rig.store.measurements.where(
            f"job = ? AND mode = 'moving' AND NOT voided ORDER BY number DESC LIMIT {_BAG_SEARCH}", rig.job
        )
        radius_m, fix = rig.config.survey.bag_radius_m, rig.track.now()
        if fix:
            plane = LocalPlane(fix.lat_deg, fix.lon_deg)
            nearby = [
                m
                for m in recent
                if m.lat is not None and m.lon is not None and hypot(*plane.metres(m.lat, m.lon)) <= radius_m
            ]
        else:
            is_fresh = self._recent and rig.clock.monotonic() - self._recent[-1][0] < _RECENT_S
            nearby = recent[: _BAG_WITHOUT_FIX if is_fresh else 0]
        if not nearby:
            raise InputError(
                f"The survey has no scan within {radius_m:g} m of here. "
                "Take the bag on the probe's track, while the survey is recording."
            )
        lat, lon = (round(fix.lat_deg, 8), round(fix.lon_deg, 8)) if fix else (None, None)
        rig.store.places.add(rig.job, sample, lat, lon, [m.number for m in nearby])
        return len(nearby)

    def _store(self, windows: list[Window]) -> list[Result]:
        if not windows:
            return []
        rig, predictor, stored = self._rig, self._rig.models["moving"], []
        with rig.store.transaction():
            for window in windows:
                measurement = rig.new_measurement("", "soil", "moving", rig.track.at(window.middle_s), window.middle_s)
                measurement.flags += " reference_due" * window.overdue
                scan, spread = window.mean()
                checks = {"frames": len(window.frames), "spread": round(spread, 5), "screened": window.screened}
                number = rig.store.scans.add(
                    rig.store.measurements.add(measurement).number, scan, white=window.white, checks=checks
                )
                stored.append((measurement.number, number, Taken(scan, window.white.reference)))
        reduced = [predictor.preparer.reduce(taken) for _, _, taken in stored]
        if seen := reduced[-1].seen:
            rig.spectra["visnir"] = seen
        # The scans are safe. If the disk fails now, the next start predicts them.
        with suppress(sqlite3.OperationalError), rig.store.transaction():
            return [
                rig.results.issue(number, predictor, {scan: (taken, own)})
                for (number, scan, taken), own in zip(stored, reduced)
            ]
        return []

    def _advise(self) -> None:
        while self._recent[0][0] < self._recent[-1][0] - _RECENT_S:
            self._recent.popleft()
        trouble, count = Counter(trouble for _, trouble in self._recent).most_common(1)[0]
        self._rig.board.warn("survey", trouble if self.running and count >= 3 else None)


def _trouble(window: Window, result: Result | None) -> str | None:
    if not window.is_usable:
        return f"Nothing is being recorded. Most frames are {CAUSES[window.screened.most_common(1)[0][0]]}."
    rejections = [flag for flag in result.flags if name_of(flag) in REJECTIONS] if result else []
    if not rejections:
        return None
    return _NEW_FIELD if name_of(rejections[0]).endswith(("_library", "_field")) else advice(rejections[0])
