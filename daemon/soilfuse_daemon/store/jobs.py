"""Jobs: one visit to one field."""

import hashlib
from dataclasses import dataclass

from soilfuse_daemon.store.database import Database


@dataclass(frozen=True)
class JobDetails:
    """`boundary` is well-known binary, in WGS 84."""

    client: str | None = None
    farm: str | None = None
    boundary: bytes | None = None


@dataclass(frozen=True)
class JobTotals:
    """Of its soil that is not voided. The times are None if it has none."""

    points: int
    samples: int
    first_time: str | None
    last_time: str | None


class Jobs:
    def __init__(self, database: Database) -> None:
        self._db = database

    def names(self) -> list[str]:
        """Of those that have a measurement."""
        return [job for (job,) in self._db.rows("SELECT DISTINCT job FROM measurements")]

    def all_names(self) -> list[str]:
        """Also of those that so far have only details or positions."""
        sql = "SELECT name FROM jobs UNION SELECT DISTINCT job FROM places"
        return sorted({*self.names(), *(job for (job,) in self._db.rows(sql))})

    def totals(self, job: str) -> JobTotals:
        sql = """
            SELECT count(*) FILTER (WHERE mode = 'moving'), count(*) FILTER (WHERE mode = 'station'),
                min(time), max(time)
            FROM measurements WHERE job = ? AND +kind = 'soil' AND NOT voided
        """
        return JobTotals(*self._db.rows(sql, job)[0])

    def sample_ids(self, job: str) -> set[str]:
        """Of its soil, survey points included, and of its bags and stated positions."""
        sql = """
            SELECT sample FROM measurements WHERE job = ?1 AND +kind = 'soil' AND NOT voided
            UNION ALL SELECT sample FROM places WHERE job = ?1 AND NOT voided
        """
        return {sample for (sample,) in self._db.rows(sql, job)}

    def fingerprint(self, job: str) -> str:
        """Changes with its samples, bags, waypoints, lab values or details, and not with its survey's points."""
        sql = """
            SELECT
                (
                    SELECT json_array(count(*), total(revision), total(voided), total(stage = 'done'), max(message))
                    FROM measurements INDEXED BY measurements_by_job WHERE job = ?1 AND mode = 'station'
                ),
                (SELECT group_concat(json_array(sample, lat, lon, nearby, voided)) FROM places WHERE job = ?1),
                (SELECT group_concat(sample) FROM waypoints WHERE job = ?1),
                (SELECT json_array(count(*), max(rowid)) FROM lab_values WHERE job = ?1 AND NOT replaced),
                (SELECT json_array(client, farm, hex(boundary)) FROM jobs WHERE name = ?1)
        """
        return hashlib.sha256(repr((job, self._db.rows(sql, job))).encode()).hexdigest()[:16]

    def survey_fingerprint(self, job: str) -> str:
        """Changes with its survey's points. It reads them all, unlike `fingerprint`."""
        sql = "SELECT json_array(count(*), max(message)) FROM measurements WHERE job = ? AND mode = 'moving'"
        return str(self._db.value(sql, job))

    def details(self, job: str) -> JobDetails:
        rows = self._db.rows("SELECT client, farm, boundary FROM jobs WHERE name = ?", job)
        return JobDetails(*rows[0]) if rows else JobDetails()

    def set_details(self, job: str, details: JobDetails) -> None:
        with self._db.transaction():
            self._db.run("INSERT OR IGNORE INTO jobs (name) VALUES (?)", job)
            sql = "UPDATE jobs SET client = ?, farm = ?, boundary = ? WHERE name = ?"
            self._db.run(sql, details.client, details.farm, details.boundary, job)

    def library_field(self, job: str) -> str | None:
        field: str | None = self._db.value("SELECT library_field FROM jobs WHERE name = ?", job)
        return field

    def set_library_field(self, job: str, field: str | None) -> None:
        with self._db.transaction():
            self._db.run("INSERT OR IGNORE INTO jobs (name) VALUES (?)", job)
            self._db.run("UPDATE jobs SET library_field = ? WHERE name = ?", field, job)
