"""Results: which measurements are stale, and each one's newest revision."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import msgspec

from soilfuse_daemon.core.messages import Result
from soilfuse_daemon.store.database import Database
from soilfuse_daemon.store.measurements import PAGE_ROWS, Selection, pages
from soilfuse_daemon.store.outbox import Outbox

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

    def pages_as[T](self, shape: type[T], selection: Selection) -> Iterator[tuple[list[int], list[T]]]:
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

    def latest_samples(self, job: str, most: int) -> list[Result]:
        """The newest revisions of a job's last samples and stops."""
        sql = """
            SELECT (SELECT payload FROM messages WHERE messages.id = message) FROM measurements
            WHERE job = ? AND mode = 'station' AND kind = 'soil' AND NOT voided ORDER BY number DESC LIMIT ?
        """
        return [_RESULT.decode(payload) for (payload,) in self._db.rows(sql, job, most) if payload]

    def last_message(self) -> int:
        return int(self._db.value("SELECT max(id) FROM messages") or 0)

    def has_revised_a_point(self, since_message: int) -> bool:
        sql = """
            SELECT 1 FROM messages WHERE id > ? AND json_extract(CAST(payload AS TEXT), '$.revision') > 1
                AND json_extract(CAST(payload AS TEXT), '$.mode') = 'moving' LIMIT 1
        """
        return bool(self._db.value(sql, since_message))

    def of_survey[T](self, shape: type[T], job: str, after: int) -> list[tuple[int, T]]:
        """A page of a job's points, each with its number. It ends before any that has no result yet."""
        sql = """
            SELECT number, (SELECT payload FROM messages WHERE messages.id = message) FROM measurements
            WHERE job = ? AND mode = 'moving' AND number > ? AND NOT voided ORDER BY number LIMIT ?
        """
        decode, rows = msgspec.json.Decoder(shape).decode, self._db.rows(sql, job, after, PAGE_ROWS)
        return [(number, decode(payload)) for number, payload in takewhile(lambda row: row[1], rows)]
