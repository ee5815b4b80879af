"""What the station's parts have to report, and who wants to hear of a change."""

import logging
from collections.abc import Callable

from soilfuse_daemon.core.messages import Notice

log = logging.getLogger(__name__)


class Events:
    def __init__(self) -> None:
        self.version = 0
        self.listeners: list[Callable[[], None]] = []
        self._warnings: dict[str, str] = {}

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
