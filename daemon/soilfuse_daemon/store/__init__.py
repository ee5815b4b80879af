"""The SQLite store: every fact, every result, and what the broker has yet to acknowledge. All SQL is in here."""

from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Self

from soilfuse_daemon.core.errors import DamagedStoreError, DiskFullError, StoreError
from soilfuse_daemon.store.database import Database
from soilfuse_daemon.store.facts import FactReader
from soilfuse_daemon.store.files import Files
from soilfuse_daemon.store.imports import Imports
from soilfuse_daemon.store.jobs import Jobs
from soilfuse_daemon.store.lab_values import LabValues
from soilfuse_daemon.store.measurements import Measurements
from soilfuse_daemon.store.merging import Merge, Merged
from soilfuse_daemon.store.models import ModelTable
from soilfuse_daemon.store.outbox import Outbox
from soilfuse_daemon.store.places import Places
from soilfuse_daemon.store.replicates import Replicates
from soilfuse_daemon.store.results import Results
from soilfuse_daemon.store.scans import Scans
from soilfuse_daemon.store.settings import Settings
from soilfuse_daemon.store.verdicts import Verdicts
from soilfuse_drivers.errors import InputError

LOW_DISK_BYTES = 1_000_000_000
DISK_FULL = "The disk is full, so measuring is paused. Make a backup, then free some room (`soilfuse prune`)."
_FULL_DISK_BYTES = 20_000_000


class Store:
    """Several threads may share one, and several processes may each open one. An older format is migrated."""

    def __init__(self, folder: Path, create: bool = False) -> None:
        self.folder = folder
        self._database = database = Database(folder, create)
        self.settings = Settings(database)
        self.jobs = Jobs(database)
        self.measurements = Measurements(database)
        self.replicates = Replicates(database)
        self.scans = Scans(database)
        self.files = Files(database)
        self.places = Places(database)
        self.lab = LabValues(database)
        self.imports = Imports(database)
        self.verdicts = Verdicts(database)
        self.models = ModelTable(database)
        self.outbox = Outbox(database, self.settings)
        self.results = Results(database, self.outbox)
        self.facts = FactReader(
            self.measurements, self.replicates, self.scans, self.places, self.verdicts, self.jobs, self.results
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def transaction(self, flush: bool = True) -> AbstractContextManager[None]:
        """Makes several changes one. It holds the store's lock, so nothing is parsed or predicted inside it."""
        return self._database.transaction(flush)

    def prove_writable(self) -> None:
        """SQLite opens a file that it may not write without a word. A full disk passes, since the station says so."""
        try:
            with suppress(DiskFullError):
                self.settings.starts += 1
        except StoreError as error:
            raise InputError(f"{error} Until then, no scan could be kept.") from error

    def free_bytes(self) -> int:
        return self._database.free_bytes()

    def size_bytes(self) -> int:
        return int(self._database.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))

    def has_room(self) -> bool:
        return self.free_bytes() > _FULL_DISK_BYTES

    def keep_ballast(self) -> None:
        self._database.keep_ballast()

    def copy_to(self, path: Path) -> None:
        """One consistent moment of the store, also while a station writes to it."""
        self._database.rows("VACUUM INTO ?", str(path))

    def merge(self, other: Store) -> Merged:
        """Adds what another store has and this one lacks. The other must have no stale measurement."""
        return Merge(self._database, other._database).run()

    def problems(self) -> list[str]:
        """What SQLite's own check of the whole file finds."""
        try:
            return [text for (text,) in self._database.rows("PRAGMA integrity_check(5)") if text != "ok"]
        except (StoreError, DamagedStoreError) as error:
            return [str(error)]
