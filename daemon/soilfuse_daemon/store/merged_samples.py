"""Copying what another store says of a job's sample ids: their places, waypoints and lab values.

What it said at the last merge is kept. Only what has changed there since is applied, so a correction here stands.
"""

from collections.abc import Mapping
from dataclasses import replace

import msgspec

from soilfuse_daemon.store.database import Database
from soilfuse_daemon.store.lab_values import LabValue, LabValues
from soilfuse_daemon.store.places import Places


class SampleFacts(msgspec.Struct, frozen=True):
    """`place` is its latitude, longitude, voided and overrules_fix, and our numbers of the points nearby."""

    place: tuple[float | None, float | None, int, int, list[int] | None] | None = None
    is_waypoint: bool = False
    lab: list[LabValue] = []


class MergedJob(msgspec.Struct, frozen=True):
    """`name` is the job's here, and `samples` are by our ids. `age` orders copies of the other store."""

    name: str
    samples: dict[str, SampleFacts] = {}
    age: int = 0


def merged_jobs(ours: Database, origin: str) -> dict[str, MergedJob]:
    """By their names in the other store."""
    rows = ours.rows("SELECT job, facts FROM merged_jobs WHERE origin = ?", origin)
    return {job: msgspec.json.decode(facts, type=MergedJob) for job, facts in rows}


def keep_merged_job(ours: Database, origin: str, job: str, merged: MergedJob) -> None:
    ours.run("INSERT OR REPLACE INTO merged_jobs VALUES (?, ?, ?)", origin, job, msgspec.json.encode(merged))


def sample_facts(theirs: Database, job: str, numbers: Mapping[int, int]) -> dict[str, SampleFacts]:
    """By their ids. `numbers` are our measurements' by theirs."""
    sql = "SELECT sample, lat, lon, voided, overrules_fix, nearby FROM places WHERE job = ?"
    places = {
        sample: (lat, lon, voided, overrules, nearby and [numbers[each] for each in msgspec.json.decode(nearby)])
        for sample, lat, lon, voided, overrules, nearby in theirs.rows(sql, job)
    }
    waypoints = Places(theirs).waypoints(job)
    lab: dict[str, list[LabValue]] = {}
    for each in LabValues(theirs).of(job):
        lab.setdefault(each.sample, []).append(each)
    return {
        sample: SampleFacts(places.get(sample), sample in waypoints, lab.get(sample, []))
        for sample in dict.fromkeys([*lab, *places, *sorted(waypoints)])
    }


def apply_changes(ours: Database, before: MergedJob, now: MergedJob) -> int:
    """Returns how many lab values are added."""
    job, lab, added = now.name, LabValues(ours), 0
    newest = {(each.sample, each.attribute.casefold()): each.time for each in [*lab.of(job, True), *lab.of(job)]}
    for sample in dict.fromkeys([*now.samples, *before.samples]):
        old, new = (each.samples.get(sample, SampleFacts()) for each in (before, now))
        if new.place != old.place:
            _set_place(ours, job, sample, new, is_correction=old.place is not None)
        if new.is_waypoint != old.is_waypoint:
            Places(ours).set_waypoint(job, sample, new.is_waypoint)
        for gone in (each for each in old.lab if each.attribute not in {each.attribute for each in new.lab}):
            if newest.get((sample, gone.attribute.casefold())) == gone.time:
                lab.withdraw(job, sample, gone.attribute)
        newer = [each for each in new.lab if each.time > newest.get((sample, each.attribute.casefold()), "")]
        lab.add([replace(each, job=job, sample=sample) for each in newer])
        added += len(newer)
    return added


def _set_place(ours: Database, job: str, sample: str, facts: SampleFacts, is_correction: bool) -> None:
    if facts.place is None:
        Places(ours).set_voided(job, sample, True)
        return
    *row, nearby = facts.place
    ours.run(
        f"INSERT OR {'REPLACE' if is_correction else 'IGNORE'} INTO places "
        "(job, sample, lat, lon, voided, overrules_fix, nearby) VALUES (?, ?, ?, ?, ?, ?, ?)",
        *(job, sample, *row, msgspec.json.encode(nearby).decode() if nearby else None),
    )
