"""Where the probe was at a given moment, and what time it is, from the GNSS receiver's fixes."""

import threading
import time
from bisect import bisect_left
from collections import deque
from dataclasses import replace
from datetime import UTC, datetime
from math import atan2, cos, degrees, hypot, radians, sin

from soilfuse_daemon.core.events import Events
from soilfuse_daemon.core.messages import timestamp
from soilfuse_daemon.instruments.fixes import STALE_S, Fixes, TimedFix
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InstrumentError
from soilfuse_drivers.geography import LocalPlane
from soilfuse_drivers.gnss.receiver import BEST_QUALITY_FIRST, NOT_BEFORE, GnssReceiver, GnssSettings
from soilfuse_drivers.scans import Fix

_MOVING_M_S = 0.3  # below this, a receiver's course is noise
_CLOCK_AGREES_S = 2.0
_RETRY_S = 1.0
_SENTENCES_TO_CHANGE_THE_TIME = 5


class Track:
    """Fixes are placed on the monotonic clock by their own time, since they arrive late by a varying amount."""

    def __init__(self, settings: GnssSettings | None, clock: Clock, events: Events) -> None:
        self._settings, self._clock, self._events = settings, clock, events
        self._receiver: GnssReceiver | None = None
        self._lock = threading.Lock()
        self._fixes = Fixes()
        self._lags: deque[float] = deque(maxlen=60)  # monotonic less GNSS time; the least is the truest
        self._odd_times = 0
        self._course_deg: float | None = None

    def listen(self) -> None:
        """One step of the receiver's thread."""
        if self._settings is None:
            return
        try:
            self._receiver = self._receiver or GnssReceiver(self._settings)
            for fix, age_s in self._receiver.read(0.5):
                if fix:
                    self.add(fix, self._clock.monotonic() - age_s)
            self._events.warn(
                "gnss", None if self.now() else "The GNSS receiver has no fix, so results have no position."
            )
        except InstrumentError as error:
            self.close()
            self._events.warn("gnss", f"{error} Until then, results have no position.")
            time.sleep(_RETRY_S)

    def close(self) -> None:
        if self._receiver:
            self._receiver.close()
        self._receiver = None

    @property
    def name(self) -> str | None:
        return self._receiver.name if self._receiver else None

    @property
    def course_deg(self) -> float | None:
        """The last while the vehicle moved."""
        return self._course_deg

    def add(self, fix: Fix, arrived_s: float) -> None:
        with self._lock:
            if fix.time is None:
                self._fixes.add(TimedFix(arrived_s, fix))
            elif self._takes_lag(arrived_s - fix.time.timestamp()):
                self._fixes.add(TimedFix(fix.time.timestamp() + min(self._lags), fix))

    def knows(self, moment_s: float) -> bool:
        """Whether waiting longer could not change the position at this moment."""
        last = self._last()
        return last is None or last.moment_s >= moment_s or self._clock.monotonic() > last.moment_s + STALE_S

    def at(self, moment_s: float) -> Fix | None:
        """Between the two fixes around a moment. With no such pair close by, there is no position."""
        with self._lock:
            fixes = self._fixes.trusted
            index = bisect_left(fixes, moment_s, key=lambda each: each.moment_s)
            if not 0 < index < len(fixes):
                return None
            start, before = fixes[index - 1].moment_s, fixes[index - 1].fix
            end, after = fixes[index].moment_s, fixes[index].fix
        if end - start > STALE_S:
            return None
        plane = LocalPlane(before.lat_deg, before.lon_deg)
        east, north = plane.metres(after.lat_deg, after.lon_deg)
        share = (moment_s - start) / (end - start)
        speed = after.speed_m_s if after.speed_m_s is not None else hypot(east, north) / (end - start)
        if speed > _MOVING_M_S:
            self._course_deg = (
                after.course_deg
                if hypot(east, north) < 1 and after.course_deg is not None
                else degrees(atan2(east, north))
            )
        lat, lon = plane.degrees(share * east, share * north)
        worse = max(before.quality, after.quality, key=BEST_QUALITY_FIRST.index)
        return self._at_probe(Fix(lat, lon, None, worse, speed))

    def now(self) -> Fix | None:
        """The last fix, if it is fresh: the position of a station that stands still."""
        last = self._last()
        if last is None or self._clock.monotonic() > last.moment_s + STALE_S:
            return None
        fix = last.fix
        if (fix.speed_m_s or 0) > _MOVING_M_S and fix.course_deg is not None:
            self._course_deg = fix.course_deg
        return self._at_probe(fix)

    def time_at(self, moment_s: float, not_before: str = "") -> tuple[str, bool]:
        """A moment's timestamp, and whether it can be trusted. GNSS time overrules a computer that disagrees."""
        seconds = self._clock.now().timestamp() - (self._clock.monotonic() - moment_s)
        with self._lock:
            by_gnss = moment_s - min(self._lags) if self._lags else None
        if by_gnss is not None:
            seconds = by_gnss if abs(by_gnss - seconds) > _CLOCK_AGREES_S else seconds
            return timestamp(datetime.fromtimestamp(seconds, UTC)), True
        text = timestamp(datetime.fromtimestamp(seconds, UTC))
        return text, self._clock.is_trusted() and text >= max(not_before, NOT_BEFORE.isoformat())

    def time_now(self) -> tuple[str, bool]:
        return self.time_at(self._clock.monotonic())

    def _last(self) -> TimedFix | None:
        with self._lock:
            return self._fixes.trusted[-1] if self._fixes.trusted else None

    def _takes_lag(self, lag_s: float) -> bool:
        """A time that is ahead of the others, or hours behind, counts only once the receiver keeps to it."""
        if self._lags and not -_CLOCK_AGREES_S < lag_s - min(self._lags) < 3600:
            self._odd_times += 1
            if self._odd_times < _SENTENCES_TO_CHANGE_THE_TIME:
                return False
            self._lags.clear()
        self._odd_times = 0
        self._lags.append(lag_s)
        return True

    def _at_probe(self, fix: Fix) -> Fix:
        if self._settings is None or self._course_deg is None:
            return fix
        ahead, right, course = self._settings.antenna_ahead_m, self._settings.antenna_right_m, radians(self._course_deg)
        east, north = ahead * sin(course) + right * cos(course), ahead * cos(course) - right * sin(course)
        lat, lon = LocalPlane(fix.lat_deg, fix.lon_deg).degrees(-east, -north)
        return replace(fix, lat_deg=lat, lon_deg=lon)
