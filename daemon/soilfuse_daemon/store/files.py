"""What the watched folders have taken, by content, so that nothing is taken twice."""

import hashlib
from collections.abc import Iterable, Mapping

from soilfuse_daemon.store.database import Database
from soilfuse_drivers.scans import Sensor


class Files:
    """A digest is of a whole file or of one scan, since a scan may come again in another file."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def name_of(self, sensor: Sensor, digest: bytes) -> str:
        """Of the file that this came in, or empty."""
        return self._db.value("SELECT name FROM files WHERE digest = ? AND sensor = ?", digest, sensor) or ""

    def add(self, sensor: Sensor, name: str, digests: Iterable[bytes]) -> None:
        self._db.run_each("INSERT OR IGNORE INTO files VALUES (?, ?, ?)", [(each, sensor, name) for each in digests])

    def forget(self, sensor: Sensor, name: str) -> None:
        self._db.run("DELETE FROM files WHERE sensor = ? AND name = ?", sensor, name)

    def id_given_to(self, sensor: Sensor, scan_digest: bytes) -> str:
        """The sample id that its file last gave a scan, or empty."""
        return self.name_of(sensor, _id_digest(scan_digest))

    def note_ids(self, sensor: Sensor, ids: Mapping[bytes, str]) -> None:
        rows = [(_id_digest(digest), sensor, sample) for digest, sample in ids.items()]
        self._db.run_each("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", rows)


def _id_digest(scan_digest: bytes) -> bytes:
    return hashlib.sha256(b"id" + scan_digest).digest()
