"""The notice board: what the station's parts have to report, and who wants to hear of a change."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from soilfuse_daemon.messages import Notice

log = logging.getLogger(__name__)


class Board:
    def __init__(self) -> None:
        self.version = 0
        self.listeners: list[Callable[[], None]] = []
        self._warnings: dict[str, str] = {}
        self._deadlines: dict[str, float] = {}

    def changed(self) -> None:
        self.version += 1
        for listener in self.listeners:
            listener()

    def warn(self, code: str, text: str | None) -> None:
        """Posts a warning, or with None takes it down. Only a change is logged."""
        if self._warnings.get(code) == text:
            return
        if text is None:
            self._warnings.pop(code, None)
        else:
            self._warnings[code] = text
            log.warning("%s", text)
        self.changed()

    def warnings(self) -> list[Notice]:
        return [Notice(code, text) for code, text in self._warnings.copy().items()]

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """Promises that this thread leaves the block in time. A broken promise stops the watchdog being fed."""
        name = threading.current_thread().name
        self._deadlines[name] = time.monotonic() + seconds
        try:
            yield
        finally:
            self._deadlines.pop(name, None)

    def stuck(self) -> list[str]:
        return [name for name, deadline in self._deadlines.copy().items() if time.monotonic() > deadline]
