"""The one place that starts the station's threads. docs/architecture.md lists them."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future

from soilfuse_daemon.core.errors import StoreError
from soilfuse_daemon.core.events import Events
from soilfuse_daemon.core.watchdog import Watchdog

log = logging.getLogger(__name__)


_LONGEST_STEP_S = 180.0
_AFTER_FAILURE_S = 2.0


def spawn[T](name: str, work: Callable[[], T]) -> Future[T]:
    """A thread of its own for one piece of work, such as a command, so that Stop never queues for one."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()  # a caller that goes away does not cancel the work

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future


class Workers:
    """The threads that last as long as the station."""

    def __init__(self, events: Events, watchdog: Watchdog) -> None:
        self.stopping = threading.Event()
        self._events, self._watchdog = events, watchdog
        self._threads: list[threading.Thread] = []

    def repeat(
        self, name: str, step: Callable[[], object], pause_s: float = 0.0, finish: Callable[[], None] = lambda: None
    ) -> None:
        """A full or failing disk is waited out. Any other error ends the thread, and with it the daemon."""

        def work() -> None:
            try:
                while not self.stopping.is_set():
                    self.stopping.wait(pause_s if self._try(name, step) else _AFTER_FAILURE_S)
            except Exception:
                log.exception("The %s thread failed.", name)
            finally:
                finish()

        self.run(name, work)

    def run(self, name: str, work: Callable[[], None]) -> None:
        """For work that has a loop of its own."""
        thread = threading.Thread(target=work, name=name, daemon=True)
        self._threads.append(thread)
        thread.start()

    def dead(self) -> list[str]:
        return [thread.name for thread in self._threads if not thread.is_alive()]

    def stop(self) -> None:
        self.stopping.set()
        self._events.changed()
        for thread in self._threads:
            thread.join(20)

    def _try(self, name: str, step: Callable[[], object]) -> bool:
        try:
            with self._watchdog.within(_LONGEST_STEP_S):
                step()
        except StoreError as error:
            self._events.warn(f"store:{name}", str(error))
            return False
        self._events.warn(f"store:{name}", None)
        return True
