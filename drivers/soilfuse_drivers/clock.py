"""The clock is passed in, so that tests and the demo can run half an hour in milliseconds."""

import time
from datetime import UTC, datetime


class Clock:
    def monotonic(self) -> float:
        """Seconds, for intervals and order. A laptop's sleep counts, since a lamp cools meanwhile."""
        return time.clock_gettime(time.CLOCK_BOOTTIME) if hasattr(time, "CLOCK_BOOTTIME") else time.monotonic()

    def now(self) -> datetime:
        """The computer's idea of the time, which on a Pi may be days off and then jump."""
        return datetime.now(UTC)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
