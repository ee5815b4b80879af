"""Clocks that run faster than the wall's. The time of day stays real."""

import threading
import time

from soilfuse_drivers.clock import Clock


class _EmulatedClock(Clock):
    def is_trusted(self) -> bool:
        return True


class SteppedClock(_EmulatedClock):
    """Moves only when someone sleeps, so a run does not depend on how busy the computer is."""

    def __init__(self, real_share: float = 0.0003) -> None:
        self.real_share = real_share
        self._seconds = 0.0
        self._lock = threading.Lock()

    def monotonic(self) -> float:
        return self._seconds

    def sleep(self, seconds: float) -> None:
        self.advance(seconds)
        time.sleep(self.real_seconds(seconds))

    def real_seconds(self, seconds: float) -> float:
        return seconds * self.real_share

    def advance(self, seconds: float) -> None:
        with self._lock:
            self._seconds += seconds


class FastClock(_EmulatedClock):
    """Runs evenly at a multiple of real time, as a vehicle and its receiver need."""

    def __init__(self, speed: float) -> None:
        self._speed, self._start = speed, time.monotonic()

    def monotonic(self) -> float:
        return (time.monotonic() - self._start) * self._speed

    def sleep(self, seconds: float) -> None:
        time.sleep(self.real_seconds(seconds))

    def real_seconds(self, seconds: float) -> float:
        return seconds / self._speed
