"""Results: which measurements are stale, and each one's newest revision."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import msgspec

from soilfuse_daemon.core.messages import Result
from soilfuse_daemon.store.database import Database
from soilfuse_daemon.store.measurements import Selection, pages
from soilfuse_daemon.store.outbox import Outbox

T = TypeVar("T")

_RESULT = msgspec.json.Decoder(Result)


class Results:
    def __init__(self, database: Database, outbox: Outbox) -> None:
        self._db, self._outbox = database, outbox

    def stale(self, most: int) -> dict[int, int]:
        """Stale measurements, each with its mark, those marked earliest first."""
        return dict(self._db.rows("SELECT measurement, mark FROM stale ORDER BY mark LIMIT ?", most))

    def stale_among(self, numbers: Sequence[int]) -> dict[int, int]:
        sql = "SELECT measurement, mark FROM stale WHERE measurement IN (SELECT value FROM json_each(?)) ORDER BY mark"
        return dict(self._db.rows(sql, msgspec.json.encode(numbers).decode()))

    def clear(self, mark: int) -> bool:
        """False if the measurement has been marked again since, or another resolver was first."""
        with self._db.transaction():
            return bool(self._db.rows("DELETE FROM stale WHERE mark = ? RETURNING 1", mark))

    def add_revision(self, number: int, result: Result) -> None:
        """Numbers it, and queues it. Only the resolver calls this."""
        with self._db.transaction():
            result.revision = self._db.value("SELECT revision FROM measurements WHERE number = ?", number) + 1
            message = self._outbox.add(result)
            sql = "UPDATE measurements SET revision = ?, message = ? WHERE number = ?"
            self._db.run(sql, result.revision, message, number)

    def set_recency(self, number: int, recency: int | None) -> None:
        self._db.run("UPDATE measurements SET recency = ?1 WHERE number = ?2 AND recency IS NOT ?1", recency, number)

    def in_message(self, message: int | None) -> Result | None:
        payload = self._db.value("SELECT payload FROM messages WHERE id = ?", message) if message else None
        return _RESULT.decode(payload) if payload else None

    def newest(self, number: int) -> Result | None:
        return self.in_message(self._db.value("SELECT message FROM measurements WHERE number = ?", number))

    def pages(self, selection: Selection) -> Iterator[list[Result]]:
        """Of newest revisions, in the order measured."""
        return (page for _, page in self.pages_as(Result, selection))

    def pages_as(self, shape: type[T], selection: Selection) -> Iterator[tuple[list[int], list[T]]]:
        """Their measurements' numbers, and as much of each result as `shape` has fields for."""
        decode = msgspec.json.Decoder(shape).decode
        for page in pages(self._db, "(SELECT payload FROM messages WHERE messages.id = message)", selection):
            yield [number for number, payload in page if payload], [decode(payload) for _, payload in page if payload]

    def latest(self) -> bytes | None:
        """The payload of the most recently measured soil's newest revision."""
        payload: bytes | None = self._db.value(
            "SELECT payload FROM measurements CROSS JOIN messages ON messages.id = message "
            "WHERE recency IS NOT NULL ORDER BY recency DESC, number DESC LIMIT 1"
        )
        return payload

    def latest_sample(self, job: str) -> bytes | None:
        """As `latest`, among a job's samples and stops."""
        payload: bytes | None = self._db.value(
            "SELECT payload FROM messages WHERE id = (SELECT message FROM measurements "
            "WHERE job = ? AND mode = 'station' AND +recency IS NOT NULL ORDER BY +recency DESC, number DESC LIMIT 1)",
            job,
        )
        return payload

    def spread(self, job: str, most: int) -> list[Result]:
        """A job's results, with the moving ones thinned evenly to about `most`. Only those are read."""
        newest = (
            "SELECT number FROM measurements WHERE job = ? AND mode = ? AND number % ? = 0 ORDER BY number DESC LIMIT ?"
        )
        count = self._db.value("SELECT count(*) FROM measurements WHERE job = ? AND mode = 'moving'", job)
        stride = 2 ** (count // (most + 1)).bit_length()  # so that most points stay as the job grows
        numbers = [
            number
            for mode, every, limit in (("station", 1, most), ("moving", stride, -1), ("moving", 1, 1))
            for (number,) in self._db.rows(newest, job, mode, every, limit)
        ]
        payloads = self._db.rows(
            "SELECT payload FROM measurements CROSS JOIN messages ON messages.id = message "
            "WHERE number IN (SELECT value FROM json_each(?)) AND +job = ? AND +kind = 'soil' AND NOT voided",
            msgspec.json.encode(numbers).decode(),
            job,
        )
        return [_RESULT.decode(payload) for (payload,) in payloads]
