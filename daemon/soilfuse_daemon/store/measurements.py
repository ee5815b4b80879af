"""Measurements: what was measured, when and where, and what has been said of it since."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from ulid import ULID

from soilfuse_calibration.runtime.area import Place
from soilfuse_calibration.runtime.flags import Flag
from soilfuse_calibration.runtime.model_info import Preparation
from soilfuse_daemon.core.messages import Kind, Mode
from soilfuse_daemon.store.database import Database

Stage = Literal["scanning", "waiting", "done"]  # it may wait for files, and has a result once it is done
PAGE_ROWS = 2000
_BY_ID = "job = ? AND sample = ? AND +kind = 'soil'"
_ON_THE_TRACK = "job = ? AND mode = 'moving' AND lat IS NOT NULL AND NOT voided"


@dataclass(frozen=True, slots=True)
class Measurement:
    """`lat` and `lon` are its live fix. `flags` are those that neither its scans nor any other fact can tell.

    `replaces` is the measurement that it has yet to take over from. `kept_message` is its result when its scans were
    pruned. Its scans up to `imported_through` were made elsewhere. The store gives it its `id`, `number` and
    `first_scan`.
    """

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
    flags: frozenset[Flag] = frozenset()
    stage: Stage = "scanning"
    voided: bool = False
    model: str | None = None
    replaces: int | None = None
    kept_message: int | None = None
    revision: int = 0
    message: int | None = None
    first_scan: int = 0
    imported_through: int = 0
    id: str = ""
    number: int = 0

    @property
    def fix(self) -> Place | None:
        return None if self.lat is None or self.lon is None else (self.lat, self.lon)


@dataclass(frozen=True)
class Selection:
    """Soil, by default without what is voided. `since` and `until` are timestamps, and `until` is not included."""

    job: str | None = None
    since: str | None = None
    until: str | None = None
    mode: Mode | None = None
    with_voided: bool = False


_NAMES = [field.name for field in fields(Measurement)]
_COLUMNS, _FLAGS = ", ".join(_NAMES), _NAMES.index("flags")


class Measurements:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, measurement: Measurement) -> Measurement:
        """In the transaction that adds its first scan. One with no sample id is named after its number."""
        with self._db.transaction():
            last = dict(self._db.rows("SELECT name, seq FROM sqlite_sequence"))
            number = last.get("measurements", 0) + 1
            sample, first_scan = measurement.sample or f"p{number}", last.get("scans", 0) + 1
            identity = measurement.id or str(ULID())
            stored = replace(measurement, id=identity, number=number, sample=sample, first_scan=first_scan)
            values = [getattr(stored, name) for name in _NAMES]
            values[_FLAGS] = _text(stored.flags)
            self._db.run(f"INSERT INTO measurements ({_COLUMNS}) VALUES ({', '.join('?' * len(values))})", *values)
        return stored

    def relabel(self, number: int, job: str, sample: str) -> None:
        self._update_on_the_track([number], job=job, sample=sample)

    def move(self, numbers: Sequence[int], job: str) -> None:
        self._update_on_the_track(numbers, job=job)

    def set_voided(self, numbers: Sequence[int], voided: bool) -> None:
        with self._db.transaction():
            last_mark = self._db.value("SELECT seq FROM sqlite_sequence WHERE name = 'stale'") or 0
            self._update_on_the_track(numbers, voided=voided, voided_at=last_mark + 1 if voided else 0)

    def set_stage(self, number: int, stage: Stage) -> None:
        self._update([number], stage=stage)

    def assign_model(self, numbers: Sequence[int], model: str | None) -> None:
        self._update(numbers, model=model)

    def reassign_model(self, numbers: Sequence[int], model: str) -> None:
        """To those that still have scans. They become stale even if they had this model."""
        sql = """
            UPDATE measurements SET model = ?1
            WHERE number = ?2 AND EXISTS (SELECT 1 FROM scans WHERE measurement = ?2)
        """
        self._db.run_each(sql, [(model, number) for number in numbers])

    def mark_imported(self, number: int, last_scan: int) -> None:
        """Its scans up to this one were made elsewhere, so this station's checks do not speak for them."""
        self._update([number], imported_through=last_scan)

    def drop_kept_result(self, number: int) -> None:
        self._update([number], kept_message=None)

    def stand_alone(self, number: int) -> None:
        """It is no longer a replacement that has yet to take over."""
        self._update([number], replaces=None)

    def set_flag(self, number: int, flag: Flag, present: bool = True) -> None:
        with self._db.transaction():
            flags = self.get(number).flags
            if present != (flag in flags):
                self._update([number], flags=_text(flags ^ {flag}))

    def get(self, number: int) -> Measurement:
        return self._where("number = ?", number)[0]

    def numbered(self, number: int) -> Measurement | None:
        return next(iter(self._where("number = ?", number)), None)

    def find(self, job: str, sample: str) -> Measurement | None:
        """The soil that has this id now."""
        return next(iter(self._where(f"{_BY_ID} AND NOT voided ORDER BY number DESC LIMIT 1", job, sample)), None)

    def last_voided(self, job: str, sample: str) -> Measurement | None:
        """Among those that format 1 voided, the one with the last message."""
        found = self._where(
            f"{_BY_ID} AND voided ORDER BY voided_at DESC, message DESC NULLS FIRST LIMIT 1", job, sample
        )
        return next(iter(found), None)

    def survey_point(self, job: str, sample: str) -> Measurement | None:
        """Voided or not."""
        return next(iter(self._where(f"{_BY_ID} AND +mode = 'moving'", job, sample)), None)

    def survey_points(self, job: str, first: int, last: int) -> list[Measurement]:
        return self._where("job = ? AND mode = 'moving' AND number BETWEEN ? AND ? ORDER BY number", job, first, last)

    def latest_survey_points(self, job: str, most: int) -> list[Measurement]:
        return self._where("job = ? AND mode = 'moving' AND NOT voided ORDER BY number DESC LIMIT ?", job, most)

    def on_the_track_between(self, job: str, south_deg: float, north_deg: float) -> list[Measurement]:
        return self._where(f"{_ON_THE_TRACK} AND lat BETWEEN ? AND ? ORDER BY number DESC", job, south_deg, north_deg)

    def at_the_station(self, job: str) -> list[Measurement]:
        """A job's samples, blanks and check soils in the order measured, voided or not."""
        return self._where("job = ? AND mode = 'station' ORDER BY number", job, index="INDEXED BY measurements_by_job")

    def nearest_on_the_track(self, job: str, number: int) -> Measurement | None:
        """The job's last survey point with a fix before this measurement, or else its first."""
        index = "INDEXED BY measurements_on_the_track"
        found = self._where(f"{_ON_THE_TRACK} AND number < ? ORDER BY number DESC LIMIT 1", job, number, index=index)
        return next(iter(found or self._where(f"{_ON_THE_TRACK} ORDER BY number LIMIT 1", job, index=index)), None)

    def at_stage(self, stage: Stage, most: int = -1) -> list[Measurement]:
        """The newest that are not done. The first term lets SQLite use the index of those."""
        return self._where("stage != 'done' AND stage = ? AND NOT voided ORDER BY number DESC LIMIT ?", stage, most)

    def last_trusted_time(self) -> str:
        sql = """
            SELECT time FROM measurements WHERE NOT instr(flags, ?) AND NOT imported_through
            ORDER BY number DESC LIMIT 1
        """
        return self._db.value(sql, Flag.CLOCK_UNSURE) or ""

    def has(self, job: str, mode: Mode) -> bool:
        return bool(self._where("job = ? AND mode = ? LIMIT 1", job, mode))

    def count(self) -> int:
        return int(self._db.value("SELECT count(*) FROM measurements"))

    def count_finished_soil(self, mode: Mode) -> int:
        sql = "SELECT count(*) FROM measurements WHERE mode = ? AND kind = 'soil' AND stage = 'done'"
        return int(self._db.value(sql, mode))

    def finished(self, selection: Selection) -> list[int]:
        return [number for page in pages(self._db, "stage", selection) for number, stage in page if stage == "done"]

    def labels(self, selection: Selection) -> Iterator[tuple[int, str, str, Mode, Place | None]]:
        """Each one's number, job, sample id, mode and live fix."""
        for page in pages(self._db, "job, sample, mode, lat, lon", selection):
            for number, job, sample, mode, lat, lon in page:
                yield number, job, sample, mode, None if lat is None else (lat, lon)

    def sample_ids(self) -> set[str]:
        """What a lab may call the samples, bags and waypoints."""
        sql = "SELECT job, sample FROM measurements WHERE mode = 'station' UNION SELECT job, sample FROM places"
        return {name for job, sample in self._db.rows(sql) for name in (sample, f"{job}/{sample}")}

    def _where(self, condition: str, *values: Any, index: str = "") -> list[Measurement]:
        rows = self._db.rows(f"SELECT {_COLUMNS} FROM measurements {index} WHERE {condition}", *values)
        return [_measurement(list(row)) for row in rows]

    def _update(self, numbers: Sequence[int], **changes: Any) -> None:
        """A row that already has these values is left alone, and so does not become stale."""
        columns, marks = ", ".join(changes), ", ".join("?" * len(changes))
        sql = f"UPDATE measurements SET ({columns}) = ({marks}) WHERE number = ? AND ({columns}) IS NOT ({marks})"
        self._db.run_each(sql, [(*changes.values(), number, *changes.values()) for number in numbers])

    def _update_on_the_track(self, numbers: Sequence[int], **changes: Any) -> None:
        """A job's samples with no position lie where its track does. A trigger would mark them once for each point."""
        with self._db.transaction():
            jobs = {each.job for each in map(self.get, numbers) if each.mode == "moving" and each.fix}
            self._update(numbers, **changes)
            for job in jobs | {changes.get("job", each) for each in jobs}:
                self._db.run("INSERT INTO marked SELECT number FROM measurements WHERE job = ? AND lat IS NULL", job)


def pages(database: Database, columns: str, selection: Selection) -> Iterator[list[Any]]:
    """Rows of the number and these columns, a page at a time, so that memory stays flat and no lock is held."""
    terms = {
        "job = ?": selection.job,
        "time >= ?": selection.since,
        "time < ?": selection.until,
        "mode = ?": selection.mode,
    }
    given = {term: value for term, value in terms.items() if value is not None}
    condition = " AND ".join(["kind = 'soil'" if selection.with_voided else "kind = 'soil' AND NOT voided", *given])
    sql = f"""
        SELECT number, {columns} FROM measurements NOT INDEXED WHERE number > ? AND {condition} ORDER BY number LIMIT ?
    """
    after = 0
    while page := database.rows(sql, after, *given.values(), PAGE_ROWS):
        after = page[-1][0]
        yield page


def _measurement(row: list[Any]) -> Measurement:
    row[_FLAGS] = frozenset(map(Flag, row[_FLAGS].split()))
    return Measurement(*row)


def _text(flags: frozenset[Flag]) -> str:
    return " ".join(sorted(flags))
