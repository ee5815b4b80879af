"""The station's threads. Each repeats one step until the station stops."""

import logging
import sqlite3
import threading
from collections.abc import Callable

from soilfuse_daemon.board import Board

log = logging.getLogger(__name__)

_LONGEST_STEP_S = 180.0
_AFTER_FAILURE_S = 2.0


class Workers:
    def __init__(self, board: Board) -> None:
        self.stopping = threading.Event()
        self._board = board
        self._threads: list[threading.Thread] = []

    def repeat(
        self, name: str, step: Callable[[], None], pause_s: float = 0.0, finish: Callable[[], None] = lambda: None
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

        self.watch(threading.Thread(target=work, name=name, daemon=True))

    def watch(self, thread: threading.Thread) -> None:
        self._threads.append(thread)
        thread.start()

    def dead(self) -> list[str]:
        return [thread.name for thread in self._threads if not thread.is_alive()]

    def stop(self) -> None:
        self.stopping.set()
        self._board.changed()
        for thread in self._threads:
            thread.join(20)

    def _try(self, name: str, step: Callable[[], None]) -> bool:
        try:
            with self._board.within(_LONGEST_STEP_S):
                step()
        except sqlite3.OperationalError as error:
            self._board.warn(f"store:{name}", f"The store cannot be written ({error}). Free some room on its disk.")
            return False
        self._board.warn(f"store:{name}", None)
        return True
