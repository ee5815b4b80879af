"""Who has the instruments: one command at a time, or else the survey and the watched folders in turn."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.events import Events
from soilfuse_drivers.errors import InputError, ScanRefusedError


class Turns:
    """`dialogue` is that of the command that has them. `reserved` is the job and id of the sample being measured."""

    def __init__(self, events: Events) -> None:
        self.dialogue: Dialogue | None = None
        self.reserved: tuple[str, str] | None = None
        self.instruments = threading.Lock()
        self.before_each_command: list[Callable[[], None]] = []
        self._events = events
        self._operator = threading.Lock()
        self._is_closed = False

    @contextmanager
    def occupied(self, dialogue: Dialogue) -> Iterator[None]:
        """Gives one command the instruments. A survey pauses meanwhile, since the probe sees discs and dishes."""
        if not self._operator.acquire(blocking=False):
            raise ScanRefusedError("The station is busy. Finish or stop what it is doing first.")
        try:
            dialogue.listeners.append(lambda *_: self._events.changed())
            self.dialogue = dialogue
            if self._is_closed:
                raise ScanRefusedError("The station is shutting down.")
            with self.instruments:
                for prepare in self.before_each_command:
                    prepare()
                yield
        finally:
            self.dialogue = self.reserved = None
            self._operator.release()
            self._events.changed()

    @contextmanager
    def closed(self) -> Iterator[None]:
        """Cancels the command that is running, waits for it to end, and refuses any other."""
        self._is_closed = True
        if dialogue := self.dialogue:
            dialogue.cancel()
        with self._operator, self.instruments:
            yield

    def check_not_reserved(self, job: str, sample: str) -> None:
        if self.reserved == (job, sample):
            raise InputError(f"Sample {sample} is being measured. Finish or stop that first.")
