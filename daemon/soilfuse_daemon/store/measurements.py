"""Measurements: what was measured, when and where, and its newest result."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Literal

import msgspec
from ulid import ULID

from soilfuse_calibration.area import Place
from soilfuse_calibration.model_info import Preparation
from soilfuse_daemon.messages import Kind, Mode, Result
from soilfuse_daemon.store.database import Database

_PAGE = 2000
_BY_ID = "job = ? AND sample = ? AND +kind = 'soil'"
_RESULT = msgspec.json.Decoder(Result)


@dataclass(slots=True)
class Measurement:
    job: str
    sample: str
    kind: Kind
    mode: Mode
    time: str
    preparation: Preparation
    lat: float | None = None
    lon: float | None = None
    fix_quality: int | None = None
    speed_m_s: float | None = None
    flags: str = ""
    stage: Literal["scanning", "waiting", "done"] = "scanning"
    voided: bool = False
    revision: int = 0
    message: int | None = None
    id: str = ""
    number: int = 0

    @property
    def place(self) -> Place | None:
        return real_place(self.lat, self.lon, self.flags)


def real_place(lat: float | None, lon: float | None, flags: str) -> Place | None:
    return None if lat is None or lon is None or "emulated_position" in flags else (lat, lon)


@dataclass(frozen=True)
class Selection:
    """Soil that has not been voided. `since` and `until` are timestamps, and `until` is not included."""

    job: str | None = None
    since: str | None = None
    until: str | None = None
    mode: Mode | None = None

    def where(self) -> tuple[str, list[str]]:
        terms = {"job = ?": self.job, "time >= ?": self.since, "time < ?": self.until, "mode = ?": self.mode}
        given = {term: value for term, value in terms.items() if value is not None}
        return " AND ".join(["kind = 'soil' AND NOT voided", *given]), list(given.values())


_NAMES = [field.name for field in fields(Measurement)]
_COLUMNS = ", ".join(_NAMES)


class Measurements:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, measurement: Measurement) -> Measurement:
        """A moving measurement with no sample id is named after its number."""
        with self._db.transaction():
            measurement.id = str(ULID())
            measurement.number = (
                self._db.value("SELECT seq FROM sqlite_sequence WHERE name = 'measurements'") or 0
            ) + 1
            measurement.sample = measurement.sample or f"p{measurement.number}"
            values = [getattr(measurement, name) for name in _NAMES]
            self._db.run(f"INSERT INTO measurements ({_COLUMNS}) VALUES ({', '.join('?' * len(values))})", *values)
        return measurement

    def update(self, number: int, **changes: Any) -> None:
        self._db.run(
            f"UPDATE measurements SET {', '.join(f'{name} = ?' for name in changes)} WHERE number = ?",
            *changes.values(),
            number,
        )

    def set_flag(self, number: int, flag: str, present: bool = True) -> None:
        with self._db.transaction():
            others = [each for each in self.get(number).flags.split() if each != flag]
            self.update(number, flags=" ".join(others + [flag] * present))

    def get(self, number: int) -> Measurement:
        return self.where("number = ?", number)[0]

    def where(self, condition: str, *values: Any) -> list[Measurement]:
        return [
            Measurement(*row)
            for row in self._db.rows(f"SELECT {_COLUMNS} FROM measurements WHERE {condition}", *values)
        ]

    def find(self, job: str, sample: str) -> Measurement | None:
        """The soil that has this id now."""
        found = self.where(f"{_BY_ID} AND NOT voided ORDER BY number DESC LIMIT 1", job, sample)
        return found[0] if found else None

    def last_voided(self, job: str, sample: str) -> Measurement | None:
        """A void is a measurement's last message, unless it has none because it waits for files."""
        found = self.where(f"{_BY_ID} AND voided ORDER BY message DESC NULLS FIRST LIMIT 1", job, sample)
        return found[0] if found else None

    def surveyed_place(self, job: str) -> Place | None:
        """Where this job's survey last had a fix."""
        recent = f"SELECT * FROM measurements WHERE job = ? AND mode = 'moving' ORDER BY number DESC LIMIT {_PAGE}"
        found = self._db.rows(f"SELECT lat, lon, flags FROM ({recent}) WHERE lat IS NOT NULL LIMIT 1", job)
        return real_place(*found[0]) if found else None

    def has(self, job: str, mode: Mode) -> bool:
        return bool(self.where("job = ? AND mode = ? LIMIT 1", job, mode))

    def numbers(self, selection: Selection) -> list[int]:
        """Of those that are finished."""
        return [number for page in self.pages(", stage", selection) for number, stage in page if stage == "done"]

    def results(self, selection: Selection) -> Iterator[list[Result]]:
        """Pages of newest revisions, in the order measured."""
        for page in self.pages(", (SELECT payload FROM messages WHERE messages.id = message)", selection):
            yield [_RESULT.decode(payload) for _, payload in page if payload]

    def pages(self, columns: str, selection: Selection) -> Iterator[list[Any]]:
        """Rows of the number and these columns, a page at a time, so that memory stays flat and no lock is held."""
        condition, values = selection.where()
        sql = (
            f"SELECT number{columns} FROM measurements NOT INDEXED WHERE number > ? AND {condition} ORDER BY number "
            f"LIMIT {_PAGE}"
        )
        after = 0
        while page := self._db.rows(sql, after, *values):
            after = page[-1][0]
            yield page

    def result(self, measurement: Measurement) -> Result | None:
        payload = self._db.value("SELECT payload FROM messages WHERE id = ?", measurement.message)
        return _RESULT.decode(payload) if payload else None

    def latest(self) -> bytes | None:
        """The payload of the most recently measured soil's newest revision."""
        found: bytes | None = self._db.value(
            "SELECT payload FROM measurements NOT INDEXED CROSS JOIN messages ON messages.id = message "
            "WHERE kind = 'soil' ORDER BY number DESC LIMIT 1"
        )
        return found

    def spread(self, job: str, most: int) -> list[Result]:
        """A job's results, with the moving ones thinned evenly to about `most`. The time does not grow with the job."""
        ends = "SELECT number FROM measurements WHERE job = ? AND mode = ? ORDER BY number {} LIMIT ?"
        numbers = [number for (number,) in self._db.rows(ends.format("DESC"), job, "station", most)]
        if first := self._db.value(ends.format("ASC"), job, "moving", 1):
            last = self._db.value(ends.format("DESC"), job, "moving", 1)
            numbers += [*range(first, last, 1 << ((last - first) // most).bit_length()), last]
        payloads = self._db.rows(
            "SELECT payload FROM measurements CROSS JOIN messages ON messages.id = message "
            "WHERE number IN (SELECT value FROM json_each(?)) AND +job = ? AND +kind = 'soil' AND NOT voided",
            msgspec.json.encode(numbers).decode(),
            job,
        )
        return [_RESULT.decode(payload) for (payload,) in payloads]

    def sample_ids(self) -> set[str]:
        """What a lab may call the samples, bags and waypoints."""
        sql = "SELECT job, sample FROM measurements WHERE mode = 'station' UNION SELECT job, sample FROM places"
        return {name for job, sample in self._db.rows(sql) for name in (sample, f"{job}/{sample}")}

    def jobs(self) -> list[str]:
        return [job for (job,) in self._db.rows("SELECT DISTINCT job FROM measurements")]
