"""Which threads are stuck. While one is, systemd's watchdog is not fed."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Watchdog:
    def __init__(self) -> None:
        self._deadlines: dict[str, float] = {}

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Promises that this thread leaves the block in time."""
        name = threading.current_thread().name
        self._deadlines[name] = time.monotonic() + seconds
        try:
            yield
        finally:
            self._deadlines.pop(name, None)

    def stuck(self) -> list[str]:
        return [name for name, deadline in self._deadlines.copy().items() if time.monotonic() > deadline]
