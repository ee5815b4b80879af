"""Where samples were taken, for those that are measured somewhere else: waypoints, bags, and rows of a table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import msgspec

from soilfuse_calibration.runtime.area import Place
from soilfuse_daemon.store.database import Database


@dataclass(frozen=True)
class StatedPlace:
    """It gives way to a measurement's own live fix, unless it `overrules_fix`."""

    place: Place
    overrules_fix: bool


class Places:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(
        self, job: str, sample: str, place: Place | None, nearby: Sequence[int] = (), overrules_fix: bool = False
    ) -> None:
        """`nearby` makes it a bag, whose spectrum is the mean of those moving measurements."""
        sql = """
            INSERT INTO places VALUES (?, ?, ?, ?, ?, 0, ?) ON CONFLICT DO UPDATE SET
                lat = excluded.lat, lon = excluded.lon, voided = 0,
                nearby = coalesce(excluded.nearby, iif(voided, NULL, nearby)),
                overrules_fix = excluded.overrules_fix OR (overrules_fix AND NOT voided)
        """
        numbers = msgspec.json.encode(nearby).decode() if nearby else None
        self._db.run(sql, job, sample, *(place or (None, None)), numbers, overrules_fix)

    def find(self, job: str, sample: str) -> StatedPlace | None:
        sql = "SELECT lat, lon, overrules_fix FROM places WHERE job = ? AND sample = ? AND lat NOTNULL AND NOT voided"
        return next((StatedPlace((lat, lon), bool(wins)) for lat, lon, wins in self._db.rows(sql, job, sample)), None)

    def of(self, job: str) -> dict[str, StatedPlace | None]:
        """By id. A bag that was marked with no fix has None."""
        rows = self._db.rows("SELECT sample, lat, lon, overrules_fix FROM places WHERE job = ? AND NOT voided", job)
        return {sample: None if lat is None else StatedPlace((lat, lon), bool(wins)) for sample, lat, lon, wins in rows}

    def yield_to_fix(self, job: str, sample: str) -> None:
        self._db.run("UPDATE places SET overrules_fix = 0 WHERE job = ? AND sample = ? AND overrules_fix", job, sample)

    def rename(self, job: str, sample: str, to: str) -> None:
        self._db.run("UPDATE OR REPLACE places SET sample = ? WHERE job = ? AND sample = ?", to, job, sample)

    def move(self, job: str, samples: Collection[str], to_job: str) -> None:
        rows = [(to_job, job, sample) for sample in samples]
        self._db.run_each("UPDATE OR REPLACE places SET job = ? WHERE job = ? AND sample = ?", rows)
        self._db.run_each("UPDATE OR REPLACE waypoints SET job = ? WHERE job = ? AND sample = ?", rows)

    def set_waypoint(self, job: str, sample: str, is_waypoint: bool = True) -> None:
        if is_waypoint:
            self._db.run("INSERT OR IGNORE INTO waypoints VALUES (?, ?)", job, sample)
        else:
            self._db.run("DELETE FROM waypoints WHERE job = ? AND sample = ?", job, sample)

    def waypoints(self, job: str) -> set[str]:
        return {sample for (sample,) in self._db.rows("SELECT sample FROM waypoints WHERE job = ?", job)}

    def set_voided(self, job: str, sample: str, voided: bool) -> None:
        self._db.run("UPDATE places SET voided = ? WHERE job = ? AND sample = ?", voided, job, sample)

    def bags(self, voided: bool = False) -> dict[tuple[str, str], list[int]]:
        """By job and id, the moving measurements around each."""
        rows = self._db.rows("SELECT job, sample, nearby FROM places WHERE nearby IS NOT NULL AND voided = ?", voided)
        return {(job, sample): msgspec.json.decode(nearby) for job, sample, nearby in rows}
