"""Adding another station's facts to this store. It may be run again, and then brings only what has changed there."""

from dataclasses import astuple, dataclass, field, replace

import msgspec

from soilfuse_calibration.runtime.flags import Flag
from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.store.database import Database
from soilfuse_daemon.store.imports import Imports, digest_of
from soilfuse_daemon.store.jobs import Jobs
from soilfuse_daemon.store.lab_values import LabValues
from soilfuse_daemon.store.measurements import Measurement, Measurements
from soilfuse_daemon.store.merged_scans import ScanCopier
from soilfuse_daemon.store.places import Places
from soilfuse_daemon.store.settings import Settings
from soilfuse_drivers.errors import InputError

_AT_ONCE = 200  # measurements a transaction, so that a running station never waits long for the store
_CHECK_FLAGS = {Flag.BLANK_FAILED, Flag.CHECK_FAILED}


@dataclass
class Merged:
    """`renamed_jobs` are those whose samples' ids this store had already used in a job of that name."""

    station: str
    added: int = 0
    updated: int = 0
    lab_values: int = 0
    renamed_points: int = 0
    renamed_jobs: dict[str, str] = field(default_factory=dict)


class Merge:
    def __init__(self, ours: Database, theirs: Database) -> None:
        self._ours, self._theirs = ours, theirs
        self._copier, self._imports = ScanCopier(ours, theirs), Imports(ours)
        self._merged = Merged(Settings(theirs).station or "imported")
        sql = "SELECT id, number, origin_revision FROM measurements"
        self._known = {identity: (number, revision) for identity, number, revision in ours.rows(sql)}
        self._numbers: dict[int, int] = {}  # ours, by theirs
        self._taken: dict[str, set[str]] = {}

    def run(self) -> Merged:
        """Any refusal comes before the first change. A run that is cut short is finished by the next."""
        jobs = {job: self._job_for(job) for job in Jobs(self._theirs).all_names()}
        for (model,) in self._theirs.rows("SELECT id FROM models"):
            (row,) = self._theirs.rows("SELECT id, content, beams FROM models WHERE id = ?", model)
            self._ours.run("INSERT OR IGNORE INTO models VALUES (?, ?, ?)", *row)
        numbers = [number for (number,) in self._theirs.rows("SELECT number FROM measurements ORDER BY number")]
        for start in range(0, len(numbers), _AT_ONCE):
            with self._ours.transaction():
                for measurement in map(Measurements(self._theirs).get, numbers[start : start + _AT_ONCE]):
                    self._copy_measurement(measurement, jobs[measurement.job])
        for job, our_job in jobs.items():
            with self._ours.transaction():
                self._copy_job(job, our_job)
        return self._merged

    def _job_for(self, job: str) -> str:
        """A lab knows a bag by its id alone, so two bags of one job must never share one."""
        rows = self._theirs.rows("SELECT id, sample FROM measurements WHERE job = ? ORDER BY number", job)
        named = self._named(job)
        if earlier := next((self._known[identity][0] for identity, _ in rows if identity in self._known), None):
            our_job = Measurements(self._ours).get(earlier).job
            new = named - {sample for identity, sample in rows if identity in self._known}
            new = {each for each in new if not self._imports.has(digest_of("id", our_job, each))}
            is_copy_of_ours = any(self._known.get(identity, (0, 0))[1] is None for identity, _ in rows)
            if not is_copy_of_ours and (shared := new & self._ids_in(our_job)):
                raise InputError(
                    f"Both stores have used the ids {listed(sorted(shared))} in job {our_job}, for different soil. "
                    "Relabel them here, then import again."
                )
            return our_job
        our_job, station = job, self._merged.station
        while rows and named & self._ids_in(our_job):
            our_job = self._merged.renamed_jobs[job] = f"{our_job} ({station})"
        return our_job

    def _named(self, job: str) -> set[str]:
        """Their ids that a lab may use: all but those of plain survey points."""
        sql = """
            SELECT sample FROM measurements WHERE job = ?1 AND mode = 'station' AND kind = 'soil' AND NOT voided
            UNION SELECT sample FROM waypoints WHERE job = ?1 UNION SELECT sample FROM lab_values WHERE job = ?1
            UNION SELECT sample FROM places WHERE job = ?1 AND NOT voided
        """
        return {sample for (sample,) in self._theirs.rows(sql, job)}

    def _ids_in(self, job: str) -> set[str]:
        """Ours, as they were before this run."""
        if job not in self._taken:
            self._taken[job] = Jobs(self._ours).sample_ids(job)
        return self._taken[job]

    def _copy_measurement(self, theirs: Measurement, job: str) -> None:
        number, merged_revision = self._known.get(theirs.id, (0, -1))
        if number:
            self._numbers[theirs.number] = number
        if merged_revision is None or theirs.revision <= merged_revision:  # it is our own, or it has not changed
            return
        measurements = Measurements(self._ours)
        if number:
            self._merged.updated += 1
        else:
            number = measurements.add(replace(theirs, job=job, replaces=None, kept_message=None, message=None)).number
            self._numbers[theirs.number] = number
            self._merged.added += 1
        last_scan = self._copier.copy(theirs.number, number)
        self._ours.run(
            """
            UPDATE measurements SET
                job = ?, sample = ?, flags = ?, stage = ?, voided = ?, model = ?, replaces = ?, kept_message = ?,
                imported_through = max(imported_through, first_scan, ?),
                origin_revision = ?, revision = max(revision, ?)
            WHERE number = ?
            """,
            job,
            self._sample_id(theirs, job, number),
            " ".join(sorted(theirs.flags | self._failed_checks(theirs))),
            "done" if theirs.stage == "scanning" else theirs.stage,
            theirs.voided,
            theirs.model,
            self._numbers.get(theirs.replaces or 0),
            self._copy_kept_result(theirs),
            last_scan,
            theirs.revision,
            theirs.revision,  # ours go on from theirs, so that a subscriber to both keeps the newest
            number,
        )

    def _sample_id(self, theirs: Measurement, job: str, number: int) -> str:
        """Every station numbers its survey points alike."""
        sql = "SELECT 1 FROM measurements WHERE job = ? AND sample = ? AND number != ? AND +mode = 'moving'"
        if theirs.mode == "moving" and self._ours.rows(sql, job, theirs.sample, number):
            self._merged.renamed_points += 1
            return f"{self._merged.station}-{theirs.sample}"
        return theirs.sample

    def _failed_checks(self, theirs: Measurement) -> set[Flag]:
        """Their checks speak only for their scans, so the outcome comes along as a flag."""
        payload = self._theirs.value("SELECT payload FROM messages WHERE id = ?", theirs.message)
        return _CHECK_FLAGS.intersection(msgspec.json.decode(payload)["flags"]) if payload else set()

    def _copy_kept_result(self, theirs: Measurement) -> int | None:
        """Under a stream of its own, which no replay of ours reaches."""
        payload = self._theirs.value("SELECT payload FROM messages WHERE id = ?", theirs.kept_message)
        if payload is None:
            return None
        return self._ours.run(
            "INSERT INTO messages VALUES (NULL, ?, ?, ?)", f"kept {theirs.id}", theirs.revision, payload
        )

    def _copy_job(self, job: str, our_job: str) -> None:
        details = "SELECT library_field, client, farm, boundary FROM jobs WHERE name = ?"
        for row in self._theirs.rows(details, job):
            self._ours.run("INSERT OR IGNORE INTO jobs (name) VALUES (?)", our_job)
            self._ours.run(
                "UPDATE jobs SET library_field = coalesce(library_field, ?), client = coalesce(client, ?), "
                "farm = coalesce(farm, ?), boundary = coalesce(boundary, ?) WHERE name = ?",
                *(*row, our_job),
            )
        self._copy_places(job, our_job)
        for sample in self._named(job):
            self._imports.add(digest_of("id", our_job, sample))
        lab = LabValues(self._ours)
        ours = {(each.sample, each.attribute): each.time for each in [*lab.of(our_job, True), *lab.of(our_job)]}
        newer = [
            replace(each, job=our_job)
            for each in LabValues(self._theirs).of(job)
            if each.time > ours.get((each.sample, each.attribute), "") and self._imports.add(digest_of(astuple(each)))
        ]
        lab.add(newer)
        self._merged.lab_values += len(newer)

    def _copy_places(self, job: str, our_job: str) -> None:
        sql = "SELECT sample, lat, lon, voided, overrules_fix, nearby FROM places WHERE job = ?"
        for *row, nearby in self._theirs.rows(sql, job):
            if self._imports.add(digest_of("place", our_job, row)):
                numbers = nearby and [self._numbers[each] for each in msgspec.json.decode(nearby)]
                self._ours.run(
                    "INSERT OR REPLACE INTO places (job, sample, lat, lon, voided, overrules_fix, nearby) "
                    "VALUES (?, ?, ?, ?, ?, ?, ?)",
                    *(our_job, *row, numbers and msgspec.json.encode(numbers).decode()),
                )
        for sample in Places(self._theirs).waypoints(job):
            Places(self._ours).add_waypoint(our_job, sample)
