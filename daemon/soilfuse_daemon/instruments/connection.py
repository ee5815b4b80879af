"""Keeping an instrument connected. A missing one is waited for, and connecting never fires anything."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from soilfuse_daemon.core.events import Events
from soilfuse_drivers.errors import InputError, InstrumentError
from soilfuse_drivers.instruments import Instrument

log = logging.getLogger(__name__)


class Connection[T: Instrument]:
    """`on_open` prepares and checks each new link, and refuses it by raising. `session` counts the links."""

    def __init__(
        self,
        connect: Callable[[], T],
        on_open: Callable[[T], None],
        events: Events,
        on_close: Callable[[T], None] = lambda instrument: None,
    ) -> None:
        self.instrument: T | None = None
        self.problem = "Connecting."
        self.session = 0
        self.lock = threading.RLock()
        self._connect, self._on_open, self._on_close, self._events = connect, on_open, on_close, events

    @contextmanager
    def use(self) -> Iterator[T]:
        """The instrument, for this thread alone. An InstrumentError in the block closes its link."""
        with self.lock:
            try:
                if self.instrument is None:
                    self.instrument = self._open()
                    self._events.changed()
                yield self.instrument
            except InstrumentError as error:
                self.close(str(error))
                raise

    def keep(self) -> None:
        """Connects, or checks the link, unless a scan is using it."""
        if self.lock.acquire(blocking=False):
            try:
                with suppress(InstrumentError, InputError), self.use() as instrument:
                    instrument.poll()
            finally:
                self.lock.release()

    def is_ready(self) -> bool:
        """Whether it answers now, on a new link if need be."""
        with self.lock:
            was_connected = self.instrument is not None
            self.keep()
            if was_connected and self.instrument is None:
                self.keep()
            return self.instrument is not None

    def close(self, problem: str = "Closed.") -> None:
        with self.lock:
            if self.instrument is not None:
                self._on_close(self.instrument)
                self.instrument.close()
            self.instrument = None
            if problem != self.problem:
                self.problem = problem
                log.log(logging.DEBUG if problem == "Closed." else logging.WARNING, "%s", problem)
                self._events.changed()

    def _open(self) -> T:
        try:
            instrument = self._connect()
            try:
                self._on_open(instrument)
            except BaseException:
                instrument.close()
                raise
        except InputError as error:
            self.close(str(error))
            raise
        self.session += 1
        self.problem = ""
        log.info("Connected to %s.", instrument.name)
        return instrument
