"""SQLite's errors in the operator's words. Nothing outside this package sees SQLite's own."""

import sqlite3
from pathlib import Path

from soilfuse_daemon.core.errors import DamagedStoreError, DiskFullError, StoreError


def store_error(error: sqlite3.Error, path: Path) -> Exception:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_FULL:
            return DiskFullError(f"The disk that holds {path} is full. Free some room on it.")
        case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
            return DamagedStoreError(f"{path} is damaged: {error}. Keep it, and restore a backup to another folder.")
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            advice = "Another program is holding it. Close that program"
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
            advice = f"Check that its disk is not read-only, and who owns it (`sudo chown -R USER {path.parent}`)"
        case sqlite3.SQLITE_IOERR:
            advice = "Its disk or card may be failing. Make a backup, and have it checked (`soilfuse doctor`)"
        case _:
            advice = "Have the station checked (`soilfuse doctor`)"
    return StoreError(f"The store {path} cannot be written or read ({error}). {advice}.")
