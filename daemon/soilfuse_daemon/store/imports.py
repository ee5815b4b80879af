"""What has been imported, by digest. A fact is taken once, so a later correction here is never undone."""

import hashlib

from soilfuse_daemon.store.database import Database


def digest_of(*parts: object) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.digest()[:16]


class Imports:
    def __init__(self, database: Database) -> None:
        self._db = database

    def has(self, digest: bytes) -> bool:
        return bool(self._db.rows("SELECT 1 FROM imported WHERE digest = ?", digest))

    def add(self, digest: bytes) -> bool:
        """Whether it is new."""
        with self._db.transaction():
            return bool(self._db.rows("INSERT OR IGNORE INTO imported VALUES (?) RETURNING 1", digest))
