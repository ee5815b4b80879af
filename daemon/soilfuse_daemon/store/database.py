"""Opening the store, its transactions, and its room on the disk."""

import os
import secrets
import shutil
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from soilfuse_daemon.store.sharing import make_folder, share
from soilfuse_drivers.errors import InputError

FORMAT_VERSION = 1
FILE_NAME = "store.sqlite"
_APPLICATION_ID = int.from_bytes(b"soil")
_BALLAST_BYTES = 16_000_000  # on a full disk even deleting fails, so this is given up to get going again


class DamagedStoreError(InputError):
    """The file is there, and SQLite cannot read it."""


class Database:
    def __init__(self, folder: Path, create: bool) -> None:
        self.folder, self.path = folder, folder / FILE_NAME
        if not create and not self.path.is_file():
            raise InputError(f"{folder} holds no store. Give a station's state folder with --state.")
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
        except BaseException as error:
            self._connection.close()
            if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise DamagedStoreError(
                    f"{self.path} is damaged: {error}. Keep it, and restore a backup to another folder."
                ) from error
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def rows(self, sql: str, *values: Any) -> list[Any]:
        """Always fetched whole: one unfinished cursor would make the write-ahead log grow without bound."""
        with self._lock:
            return self._connection.execute(sql, values).fetchall()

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
    def transaction(self) -> Iterator[None]:
        """On the disk when the outermost block ends. Blocks may nest."""
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._connection.commit()
            except BaseException as error:
                self._connection.rollback()
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                    self._ballast.unlink(missing_ok=True)
                raise

    def setting(self, key: str, default: str = "") -> str:
        return str(self.value("SELECT value FROM settings WHERE key = ?", key) or default)

    def set(self, key: str, value: str) -> None:
        self.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", key, value)

    def forget(self, key: str) -> None:
        """Does not wait for the disk, so a power cut may bring the setting back."""
        with self._lock:
            self.rows("PRAGMA synchronous = NORMAL")
            try:
                self.run("DELETE FROM settings WHERE key = ?", key)
            finally:
                self.rows("PRAGMA synchronous = FULL")

    def start_stream(self) -> None:
        self.set("stream", secrets.token_hex(4))

    def prove_writable(self) -> None:
        """SQLite opens a file that it may not write without a word. A full disk passes, since the station says so."""
        try:
            self.set("last write test", secrets.token_hex(4))
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
                return
            raise InputError(
                f"The store in {self.folder} cannot be written ({error}), so no scan could be kept. Check that its "
                f"disk is not read-only, and give the folder to the station's user: sudo chown -R USER {self.folder}"
            ) from error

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
        with self._lock:
            self._connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    def problems(self) -> list[str]:
        """What SQLite's own check of the whole file finds."""
        try:
            return [text for (text,) in self.rows("PRAGMA integrity_check(5)") if text != "ok"]
        except sqlite3.DatabaseError as error:
            return [str(error)]

    def _connect(self) -> sqlite3.Connection:
        """SQLite makes its log and its index under whoever comes first, with the rights of the store's own file."""
        address, is_uri = str(self.path), False
        log, index = (self.path.with_name(f"{FILE_NAME}-{ending}") for ending in ("wal", "shm"))
        if self.path.exists() and not os.access(self.path, os.W_OK) and not log.exists():
            # Someone who may only read could not remove those two, and the owner could not write them.
            address, is_uri = f"{self.path.resolve().as_uri()}?immutable=1", True
        connection = sqlite3.connect(address, timeout=30, isolation_level=None, check_same_thread=False, uri=is_uri)
        for path in (self.path, log, index):
            share(path)
        return connection

    def _prepare(self, create: bool) -> None:
        version, is_empty = self.value("PRAGMA user_version"), not self.value("SELECT count(*) FROM sqlite_schema")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has store format {version}, and this soilfuse reads up to {FORMAT_VERSION}. "
                "Upgrade soilfuse."
            )
        if not (is_empty and create) and self.value("PRAGMA application_id") != _APPLICATION_ID:
            raise InputError(f"{self.path} is not a soilfuse store. Give another state folder.")
        if is_empty:
            self.rows("PRAGMA auto_vacuum = INCREMENTAL")  # so that deleting scans gives the room back
        self.rows("PRAGMA journal_mode = WAL")
        self.rows("PRAGMA synchronous = FULL")
        self.rows("PRAGMA cache_size = -500")  # kB; the system's own cache holds the rest
        self.rows("PRAGMA journal_size_limit = 8000000")
        if is_empty:
            self._connection.executescript(
                f"BEGIN; {files(__package__).joinpath('schema.sql').read_text(encoding='utf-8')}"
                f"INSERT INTO settings VALUES ('stream', '{secrets.token_hex(4)}');"
                f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
            )
        self.rows("SELECT * FROM measurements ORDER BY number DESC LIMIT 1")
