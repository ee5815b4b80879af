"""A receiver's recent fixes, without those that no vehicle could have reached.

Multipath, or a receiver that has just found the sky, can put a fix hundreds of metres off and still call it good.
"""

from collections import deque
from dataclasses import dataclass
from math import hypot

from soilfuse_drivers.geography import LocalPlane
from soilfuse_drivers.scans import Fix

STALE_S = 2.5
SAME_SPOT_M = 15.0  # two plain fixes of one spot may lie this far apart
_NOISE_M = 5.0  # between two plain fixes
_TOP_SPEED_M_S = 20.0
_SPEED_MARGIN = 1.5
_CONVINCING_S = 10.0  # fixes that agree for this long overrule the track before them


@dataclass(frozen=True)
class TimedFix:
    moment_s: float
    fix: Fix

    def is_within_reach_of(self, earlier: TimedFix) -> bool:
        """At the reported speed, or at a vehicle's top speed where that is unknown."""
        seconds = self.moment_s - earlier.moment_s
        speeds = [each.fix.speed_m_s for each in (earlier, self) if each.fix.speed_m_s is not None]
        speed = _TOP_SPEED_M_S
        if speeds and seconds <= STALE_S:
            speed = min(_SPEED_MARGIN * max(speeds), _TOP_SPEED_M_S)
        metres = hypot(*LocalPlane(earlier.fix.lat_deg, earlier.fix.lon_deg).metres(self.fix.lat_deg, self.fix.lon_deg))
        return metres <= _NOISE_M + speed * seconds


class Fixes:
    """A fix is `trusted` once it continues the track. A track begins with two fixes that agree."""

    def __init__(self) -> None:
        self.trusted: deque[TimedFix] = deque(maxlen=1200)
        self._doubted: list[TimedFix] = []  # the newest, which agree with each other

    def add(self, new: TimedFix) -> None:
        """It takes the place of an earlier sentence's fix for the same instant."""
        for fixes in (self.trusted, self._doubted):
            while fixes and (
                fixes[-1].moment_s >= new.moment_s or (new.fix.time and fixes[-1].fix.time == new.fix.time)
            ):
                fixes.pop()
        last = self.trusted[-1] if self.trusted else None
        if last and _continues(last, new):
            self._trust(new)
            return
        if not (self._doubted and _continues(self._doubted[-1], new)):
            self._doubted = []
        self._doubted.append(new)
        first = self._doubted[0]
        if last is None or (first.moment_s > last.moment_s + STALE_S and first.is_within_reach_of(last)):
            if len(self._doubted) > 1:
                self._trust(*self._doubted)
        elif new.moment_s >= first.moment_s + _CONVINCING_S:
            self._trust(new)  # alone, so that no position is drawn across the jump

    def _trust(self, *fixes: TimedFix) -> None:
        self.trusted += fixes
        self._doubted = []


def _continues(earlier: TimedFix, new: TimedFix) -> bool:
    return new.moment_s <= earlier.moment_s + STALE_S and new.is_within_reach_of(earlier)
