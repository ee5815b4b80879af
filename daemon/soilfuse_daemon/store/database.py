"""The SQLite file: opening it, its transactions, and its room on the disk. Only the store's own modules use this."""

import os
import shutil
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from soilfuse_daemon.core.errors import DiskFullError
from soilfuse_daemon.store.errors import store_error
from soilfuse_daemon.store.lock import is_in_use
from soilfuse_daemon.store.migrations import APPLICATION_ID, FORMAT_VERSION, migrate
from soilfuse_daemon.store.sharing import make_folder, share
from soilfuse_drivers.errors import InputError

FILE_NAME = "store.sqlite"
_BALLAST_BYTES = 16_000_000  # on a full disk even deleting fails, so this is given up to get going again
_BUSY_S = 30.0


class Database:
    """Whoever may `create` it holds the state folder's lock."""

    def __init__(self, folder: Path, create: bool) -> None:
        self.folder, self.path = folder, folder / FILE_NAME
        if not create and not self.path.is_file():
            raise InputError(f"{folder} holds no store. Give a station's state folder (`--state`).")
        self._lock = threading.RLock()
        self._ballast = folder / "ballast"
        try:
            make_folder(folder)
            self._connection = self._connect()
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"The store in {folder} cannot be opened: {error}. Check the folder and its owner."
            ) from error
        try:
            self.keep_ballast(lay=create)
            self._prepare(create)
        except BaseException:
            self._connection.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def rows(self, sql: str, *values: Any) -> list[Any]:
        """Always fetched whole: one unfinished cursor would make the write-ahead log grow without bound."""
        with self._lock:
            try:
                return self._connection.execute(sql, values).fetchall()
            except sqlite3.DatabaseError as error:
                raise self._translated(error) from error

    def value(self, sql: str, *values: Any) -> Any:
        found = self.rows(sql, *values)
        return found[0][0] if found else None

    def run(self, sql: str, *values: Any) -> int:
        """Returns the id of an inserted row."""
        with self.transaction():
            return self._connection.execute(sql, values).lastrowid or 0

    def run_each(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        with self.transaction():
            self._connection.executemany(sql, rows)

    @contextmanager
    def transaction(self, flush: bool = True) -> Iterator[None]:
        """On the disk when the outermost block ends. Blocks may nest.

        Without `flush`, a power cut may undo it, until the next transaction that does flush.
        """
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            try:
                if not flush:
                    self._connection.execute("PRAGMA synchronous = NORMAL")
                self._connection.execute("BEGIN IMMEDIATE")
                with self._connection:  # commits, or rolls back
                    yield
            except sqlite3.DatabaseError as error:
                raise self._translated(error) from error
            finally:
                if not flush:
                    self._connection.execute("PRAGMA synchronous = FULL")

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free

    def keep_ballast(self, lay: bool = True) -> None:
        """Gives the ballast up when the disk is all but full, and lays it again once there is room."""
        free = self.free_bytes()
        with suppress(OSError):
            if free < _BALLAST_BYTES / 4:
                self._ballast.unlink(missing_ok=True)
            elif lay and free > 3 * _BALLAST_BYTES and not self._ballast.exists():
                with self._ballast.open("wb") as file:
                    file.writelines(bytes(_BALLAST_BYTES // 100) for _ in range(100))

    def shrink(self) -> None:
        """Gives the room of deleted rows back to the disk."""
        with self._lock:
            try:
                self._connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")
            except sqlite3.DatabaseError as error:
                raise self._translated(error) from error

    def _translated(self, error: sqlite3.Error) -> Exception:
        translated = store_error(error, self.path)
        if isinstance(translated, DiskFullError):
            self._ballast.unlink(missing_ok=True)
        return translated

    def _connect(self) -> sqlite3.Connection:
        """SQLite makes its log and its index under whoever comes first, with the rights of the store's own file."""
        address, is_uri = str(self.path), False
        log, index = (self.path.with_name(f"{FILE_NAME}-{ending}") for ending in ("wal", "shm"))
        if self._is_read_only() and not log.exists():
            # Someone who may only read could not remove those two, and the owner could not write them.
            address, is_uri = f"{self.path.resolve().as_uri()}?immutable=1", True
        connection = sqlite3.connect(
            address, timeout=_BUSY_S, isolation_level=None, check_same_thread=False, uri=is_uri
        )
        for path in (self.path, log, index):
            share(path)
        return connection

    def _is_read_only(self) -> bool:
        return self.path.exists() and not os.access(self.path, os.W_OK)

    def _prepare(self, create: bool) -> None:
        version, is_empty = self.value("PRAGMA user_version"), not self.value("SELECT count(*) FROM sqlite_schema")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has store format {version}, and this soilfuse reads up to {FORMAT_VERSION}. "
                "Upgrade soilfuse."
            )
        if not (is_empty and create) and self.value("PRAGMA application_id") != APPLICATION_ID:
            raise InputError(f"{self.path} is not a soilfuse store. Give another state folder.")
        if is_empty:
            self.rows("PRAGMA auto_vacuum = INCREMENTAL")  # so that deleting scans gives the room back
        self.rows("PRAGMA journal_mode = WAL")
        self.rows("PRAGMA synchronous = FULL")
        self.rows("PRAGMA journal_size_limit = 8000000")
        if version < FORMAT_VERSION:
            self._upgrade(create)
        self.rows("SELECT * FROM measurements ORDER BY number DESC LIMIT 1")

    def _upgrade(self, holds_the_lock: bool) -> None:
        try:
            if self._is_read_only() and not holds_the_lock:
                self._work_on_a_copy()
            elif not holds_the_lock and is_in_use(self.folder):
                raise InputError(f"An older soilfuse is running on {self.folder}. Restart the station first.")
            migrate(self._connection)
            if self._is_read_only():
                self.rows("PRAGMA query_only = ON")
        except sqlite3.DatabaseError as error:
            raise self._translated(error) from error

    def _work_on_a_copy(self) -> None:
        """An older store on a card that is write-protected is read through a temporary copy."""
        copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        with closing(self._connection):
            self._connection.backup(copy)
        self._connection = copy


def snapshot(folder: Path, into: Path) -> None:
    """Copies another station's store as it is, even while that runs. Opening it where it lies would migrate it."""
    path = folder / FILE_NAME
    if not path.is_file():
        raise InputError(f"{folder} holds no store. Give a station's state folder, or a backup.")
    has_log = path.with_name(f"{FILE_NAME}-wal").exists()  # without one, SQLite would make it, under our name
    address = f"{path.resolve().as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(address, uri=True)) as source, closing(sqlite3.connect(into / FILE_NAME)) as copy:
            source.backup(copy)
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be read: {error}. Copy it again.") from error
