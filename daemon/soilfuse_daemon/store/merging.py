"""Adding another station's facts to this store. It may be run again, and then brings only what has changed there."""

from dataclasses import dataclass, field, replace

import msgspec

from soilfuse_calibration.runtime.flags import Flag
from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.store.database import Database
from soilfuse_daemon.store.jobs import Jobs
from soilfuse_daemon.store.measurements import Measurement, Measurements
from soilfuse_daemon.store.merged_samples import MergedJob, apply_changes, keep_merged_job, merged_jobs, sample_facts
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
        self._copier, self._merged = ScanCopier(ours, theirs), Merged(Settings(theirs).station or "imported")
        # A store is known by its first measurement, which a restore or a new name does not change.
        self._origin = theirs.value("SELECT id FROM measurements ORDER BY number LIMIT 1") or self._merged.station
        self._earlier = merged_jobs(ours, self._origin)
        sql = "SELECT id, number, origin_revision FROM measurements"
        self._known = {identity: (number, revision) for identity, number, revision in ours.rows(sql)}
        self._numbers: dict[int, int] = {}  # ours, by theirs
        self._point_ids: dict[tuple[str, str], str] = {}  # ours, by their job and id, where it is another
        self._taken: dict[str, set[str]] = {}

    def run(self) -> Merged:
        """Any refusal comes before the first change. A run that is cut short is finished by the next."""
        names = dict.fromkeys([*Jobs(self._theirs).all_names(), *self._earlier])
        jobs = {job: self._earlier.get(job) or MergedJob(self._name_for(job)) for job in names}
        for job, merged in jobs.items():
            self._check_new_ids(job, merged)
        for job, merged in jobs.items():
            keep_merged_job(self._ours, self._origin, job, merged)
        for (model,) in self._theirs.rows("SELECT id FROM models"):
            (row,) = self._theirs.rows("SELECT id, content, beams FROM models WHERE id = ?", model)
            self._ours.run("INSERT OR IGNORE INTO models VALUES (?, ?, ?)", *row)
        numbers = [number for (number,) in self._theirs.rows("SELECT number FROM measurements ORDER BY number")]
        for start in range(0, len(numbers), _AT_ONCE):
            with self._ours.transaction():
                for measurement in map(Measurements(self._theirs).get, numbers[start : start + _AT_ONCE]):
                    self._copy_measurement(measurement, jobs[measurement.job].name)
        for job, merged in jobs.items():
            with self._ours.transaction():
                self._copy_job(job, merged)
        return self._merged

    def _name_for(self, job: str) -> str:
        """A lab knows a bag by its id alone, so two bags of one job must never share one."""
        ids, name = self._new_ids(job), job
        while ids & self._ids_in(name):
            name = self._merged.renamed_jobs[job] = f"{name} ({self._merged.station})"
        return name

    def _check_new_ids(self, job: str, merged: MergedJob) -> None:
        if shared := (self._new_ids(job) - merged.samples.keys()) & self._ids_in(merged.name):
            raise InputError(
                f"Both stores have used the ids {listed(sorted(shared))} in job {merged.name}, for different soil. "
                "Relabel them here, then import again."
            )

    def _new_ids(self, job: str) -> set[str]:
        """Of their samples and bags that are new here. A survey point's id is changed if need be, and so is not one."""
        sql = "SELECT id, sample, mode FROM measurements WHERE job = ? AND kind = 'soil' AND NOT voided"
        rows, places = self._theirs.rows(sql, job), Places(self._theirs).of(job)
        settled = {sample for identity, sample, mode in rows if identity in self._known or mode == "moving"}
        is_ours_too = any(self._known.get(identity, (0, 0))[1] is None for identity, _, _ in rows)
        bags = places.keys() - Places(self._ours).of(job).keys() if is_ours_too else places.keys()
        return ({sample for _, sample, _ in rows} | bags) - settled if rows else set()

    def _ids_in(self, job: str) -> set[str]:
        """Ours, as they were before this run."""
        if job not in self._taken:
            self._taken[job] = Jobs(self._ours).sample_ids(job)
        return self._taken[job]

    def _copy_measurement(self, theirs: Measurement, job: str) -> None:
        number, merged_revision = self._known.get(theirs.id, (0, -1))
        if number:
            self._numbers[theirs.number] = number
            if theirs.mode == "moving" and (ours := Measurements(self._ours).get(number)).sample != theirs.sample:
                self._point_ids[theirs.job, theirs.sample] = ours.sample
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
        """Every station numbers its survey points alike. A bag that was measured under a point's id follows it."""
        sql = "SELECT 1 FROM measurements WHERE job = ? AND sample = ? AND number != ? AND +mode = 'moving'"
        is_new = theirs.id not in self._known
        if theirs.mode == "moving" and (
            self._ours.rows(sql, job, theirs.sample, number) or (is_new and theirs.sample in self._ids_in(job))
        ):
            self._merged.renamed_points += 1
            self._point_ids[theirs.job, theirs.sample] = f"{self._merged.station}-{theirs.sample}"
        elif theirs.mode == "moving":
            self._point_ids.pop((theirs.job, theirs.sample), None)
        return self._point_ids.get((theirs.job, theirs.sample), theirs.sample)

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

    def _copy_job(self, job: str, before: MergedJob) -> None:
        details = "SELECT library_field, client, farm, boundary FROM jobs WHERE name = ?"
        for row in self._theirs.rows(details, job):
            self._ours.run("INSERT OR IGNORE INTO jobs (name) VALUES (?)", before.name)
            self._ours.run(
                "UPDATE jobs SET library_field = coalesce(library_field, ?), client = coalesce(client, ?), "
                "farm = coalesce(farm, ?), boundary = coalesce(boundary, ?) WHERE name = ?",
                *(*row, before.name),
            )
        age = self._theirs.value(
            "SELECT (SELECT count(*) FROM messages) + (SELECT count(*) + coalesce(sum(replaced), 0) FROM lab_values)"
        )
        if age >= before.age:  # an older backup must not take back what a newer one brought
            facts = sample_facts(self._theirs, job, self._numbers)
            samples = {self._point_ids.get((job, sample), sample): own for sample, own in facts.items()}
            self._merged.lab_values += apply_changes(self._ours, before, now := MergedJob(before.name, samples, age))
            keep_merged_job(self._ours, self._origin, job, now)
