"""The daemon as a service: its log, its signals, and systemd's watchdog."""

import logging
import os
import signal
import socket
import sys
import threading
from contextlib import suppress

from soilfuse_daemon.app import Station
from soilfuse_daemon.core.workers import spawn
from soilfuse_drivers.errors import InstrumentError

log = logging.getLogger(__name__)

_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}


def supervise(station: Station, stop: threading.Event) -> None:
    """Returns when asked to stop. The watchdog is fed only while every thread is alive and none is stuck."""
    _notify("READY=1")
    every_s = min(float(os.environ.get("WATCHDOG_USEC", "inf")) / 3e6, 1.0)
    try:
        while not stop.wait(every_s):
            if dead := station.workers.dead():
                raise InstrumentError(
                    f"The station stopped, because its {dead[0]} thread failed. The log has the cause."
                )
            if stuck := station.watchdog.stuck():
                station.events.warn("stuck", f"The {stuck[0]} thread is stuck. Restart the station.")
            else:
                station.events.warn("stuck", None)
                _notify("WATCHDOG=1")
    finally:
        _notify("STOPPING=1")


def stop_on_signals() -> threading.Event:
    """A second signal changes nothing, so an impatient Ctrl-C cannot cut short the turning off of the beam."""
    stop = threading.Event()
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        if hasattr(signal, name):
            # From another thread, since the main one may hold the event's lock when the signal comes.
            signal.signal(getattr(signal, name), lambda *_: spawn("signal", stop.set))
    return stop


def log_to_stderr() -> None:
    """Under journald, which adds the time itself, each line starts with its priority."""
    handler = logging.StreamHandler(sys.stderr)
    if "JOURNAL_STREAM" in os.environ:
        handler.addFilter(_add_priority)
        handler.setFormatter(logging.Formatter("<%(priority)d>%(message)s"))
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("soilfuse_daemon").setLevel(logging.INFO)


def _add_priority(record: logging.LogRecord) -> bool:
    record.priority = _PRIORITIES.get(record.levelno, 3)
    return True


def _notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
