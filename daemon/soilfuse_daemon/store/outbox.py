"""The store as the publisher's queue. Messages stay after the broker has them, so they can be replayed."""

import msgspec

from soilfuse_daemon.core.messages import Result
from soilfuse_daemon.store.database import Database
from soilfuse_daemon.store.settings import Settings


class Outbox:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._db, self._settings = database, settings
        self.replays = 0  # the publisher starts over when this changes
        self.newest = 0  # the last message that this process added

    def add(self, result: Result) -> int:
        """Gives a result the stream's next `seq`. Numbering and storing are one transaction, so no gap can open."""
        with self._db.transaction():
            result.station, result.stream = self._settings.station, self._settings.stream
            result.seq = self.last_seq(result.stream) + 1
            message = self.newest = self._db.run(
                "INSERT INTO messages VALUES (NULL, ?, ?, ?)", result.stream, result.seq, msgspec.json.encode(result)
            )
            self._db.run("INSERT INTO outbox (message) VALUES (?)", message)
        return message

    def last_seq(self, stream: str) -> int:
        return int(self._db.value("SELECT max(seq) FROM messages WHERE stream = ?", stream) or 0)

    def waiting(self, after: int, most: int) -> list[tuple[int, bytes]]:
        return self._db.rows(
            "SELECT message, payload FROM outbox CROSS JOIN messages ON id = message WHERE message > ? AND NOT held "
            "ORDER BY message LIMIT ?",
            after,
            most,
        )

    def settle(self, acknowledged: list[int], refused: list[int], replays: int) -> None:
        """Does nothing if a replay was asked for since `replays`, since it may have put these back."""
        with self._db.transaction():
            if replays != self.replays:
                return
            self._db.run_each("DELETE FROM outbox WHERE message = ?", [(message,) for message in acknowledged])
            self._db.run_each("UPDATE outbox SET held = 1 WHERE message = ?", [(message,) for message in refused])

    def release_held(self) -> None:
        if self.counts()[1]:
            self._db.run("UPDATE outbox SET held = 0 WHERE held")

    def replay(self, stream: str, from_seq: int) -> int:
        with self._db.transaction():
            self._db.run(
                "INSERT OR REPLACE INTO outbox SELECT id, 0 FROM messages WHERE stream = ? AND seq >= ?",
                stream,
                from_seq,
            )
            self.replays += 1
        return max(self.last_seq(stream) - from_seq + 1, 0)

    def counts(self) -> tuple[int, int]:
        """All that the broker has not accepted, and how many of those it has refused."""
        return self._db.value("SELECT count(*) FROM outbox"), self._db.value("SELECT count(*) FROM outbox WHERE held")
