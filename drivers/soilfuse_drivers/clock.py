"""The clock is passed in, so that tests and the demo can run half an hour in milliseconds."""

import ctypes
import sys
import time
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

_TIME_ERROR = 5  # what adjtimex returns while the clock is not synchronised


class Clock:
    def monotonic(self) -> float:
        """Seconds, for intervals and order. A laptop's sleep counts, since a lamp cools meanwhile."""
        return time.clock_gettime(time.CLOCK_BOOTTIME) if hasattr(time, "CLOCK_BOOTTIME") else time.monotonic()

    def now(self) -> datetime:
        """The computer's idea of the time, which on a Pi may be days off and then jump."""
        return datetime.now(UTC)

    def is_trusted(self) -> bool:
        """Whether the time comes from a battery clock or a time server. A Pi with neither resumes where it stopped."""
        if sys.platform != "linux" or _has_battery_clock():
            return True
        return 0 <= int(ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512))) < _TIME_ERROR

    def real_seconds(self, seconds: float) -> float:
        """How long these seconds take on the wall, which is less for an emulator's clock."""
        return seconds

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


@cache
def _has_battery_clock() -> bool:
    """A Pi 5 has the clock without the battery, and then it starts from 1970."""
    try:
        return abs(int(Path("/sys/class/rtc/rtc0/since_epoch").read_text()) - time.time()) < 86400
    except OSError, ValueError:
        return False
