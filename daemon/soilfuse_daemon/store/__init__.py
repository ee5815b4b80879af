"""The SQLite store: every raw scan, every result, and what the broker has yet to acknowledge."""

from pathlib import Path

from soilfuse_daemon.store.database import Database
from soilfuse_daemon.store.measurements import Measurements
from soilfuse_daemon.store.outbox import Outbox
from soilfuse_daemon.store.places import Places
from soilfuse_daemon.store.scans import Scans


class Store(Database):
    """Several threads may share one, and several processes may each open one."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        super().__init__(folder, create)
        self.measurements = Measurements(self)
        self.scans = Scans(self)
        self.outbox = Outbox(self)
        self.places = Places(self)
