"""The daemon's life: taking the state folder, starting the station, feeding systemd's watchdog, and stopping."""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from soilfuse_daemon.config import Config
from soilfuse_daemon.control import ControlServer
from soilfuse_daemon.memory import release_free_memory, share_one_heap
from soilfuse_daemon.station import Station
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.database import FILE_NAME, DamagedStoreError
from soilfuse_daemon.store.lock import exclusive
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InstrumentError

log = logging.getLogger(__name__)

_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}


@contextmanager
def running(config: Config, clock: Clock, standing_flags: Sequence[str] = ()) -> Iterator[Station]:
    """A started station, with its terminal link, publisher and page. Leaving the block stops it."""
    share_one_heap()
    with ExitStack() as stack:
        stack.enter_context(exclusive(Path(config.state)))
        store, set_aside = _open_store(Path(config.state))
        stack.enter_context(store).prove_writable()
        station = Station(config, store, clock)
        station.rig.standing_flags += standing_flags
        stack.callback(station.stop)
        station.board.warn("store", set_aside)
        station.start()
        ControlServer(station)
        if config.mqtt:
            from soilfuse_daemon.mqtt.publisher import Publisher

            Publisher(station, config.mqtt)
        if config.web.enabled:
            from soilfuse_daemon.web.server import serve

            stack.callback(serve(station))
        yield station


def supervise(station: Station, stop: threading.Event) -> None:
    """Returns when asked to stop. The watchdog is fed only while every thread is alive and none is stuck."""
    _notify("READY=1")
    every_s = min(float(os.environ.get("WATCHDOG_USEC", "inf")) / 3e6, 1.0)
    try:
        while not stop.wait(every_s):
            release_free_memory()
            if dead := station.workers.dead():
                raise InstrumentError(
                    f"The station stopped, because its {dead[0]} thread failed. The log has the cause."
                )
            if stuck := station.board.stuck():
                station.board.warn("stuck", f"The {stuck[0]} thread is stuck. Restart the station.")
            else:
                station.board.warn("stuck", None)
                _notify("WATCHDOG=1")
    finally:
        _notify("STOPPING=1")


def stop_on_signals() -> threading.Event:
    """A second signal changes nothing, so an impatient Ctrl-C cannot cut short the turning off of the beam."""
    stop = threading.Event()
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        if hasattr(signal, name):
            # From another thread, since the main one may hold the event's lock when the signal comes.
            signal.signal(getattr(signal, name), lambda *_: threading.Thread(target=stop.set).start())
    return stop


def log_to_stderr() -> None:
    """Under journald, which adds the time itself, each line starts with its priority."""
    handler = logging.StreamHandler(sys.stderr)
    if "JOURNAL_STREAM" in os.environ:
        handler.addFilter(lambda record: setattr(record, "priority", _PRIORITIES.get(record.levelno, 3)) or True)  # type: ignore[func-returns-value]
        handler.setFormatter(logging.Formatter("<%(priority)d>%(message)s"))
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("soilfuse_daemon").setLevel(logging.INFO)


def _open_store(folder: Path) -> tuple[Store, str | None]:
    """A damaged store is set aside and a new one begun, so that a crew far from help can still work."""
    try:
        return Store(folder, create=True), None
    except DamagedStoreError:
        kept = folder / f"damaged-{datetime.now(UTC):%Y%m%dT%H%M%S}-{os.getpid()}"
        kept.mkdir()
        for path in folder.glob(f"{FILE_NAME}*"):
            path.rename(kept / path.name)
        return Store(folder, create=True), f"The store was damaged. It is kept in {kept}, and a new one has begun."


def _notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
