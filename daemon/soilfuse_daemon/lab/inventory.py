"""What a job holds that a lab may be sent, and whether the lab has answered."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Measurement, Selection
from soilfuse_drivers.errors import InputError

SampleKind = Literal["sample", "bag", "waypoint", "point"]
LabStatus = Literal["received", "awaited", ""]


@dataclass(frozen=True)
class ListedSample:
    """A `point` is one of a survey's. A bag or waypoint that has been measured at the station has that quality."""

    id: str
    kind: SampleKind
    time: str
    lat: float | None
    lon: float | None
    quality: str
    lab: LabStatus
    job: str


@dataclass(frozen=True)
class ListedJob:
    """`analysed` counts the samples that have lab values, and `awaited` the bags and waypoints that have none."""

    job: str
    client: str | None
    farm: str | None
    first: str
    last: str
    points: int
    samples: int
    bags: int
    waypoints: int
    analysed: int
    awaited: int
    boundary: str


def named_jobs(store: Store, job: str | None) -> list[str]:
    """The one that is named, which must be there, or else all."""
    names = store.jobs.all_names()
    if job is not None and job not in names:
        raise InputError(f"The store has no job {job}. Its jobs are {listed(names, 30) or 'none'}.")
    return names if job is None else [job]


def jobs_of(store: Store) -> list[ListedJob]:
    """The newest last."""
    jobs = []
    for job in store.jobs.all_names():
        details, totals, samples = store.jobs.details(job), store.jobs.totals(job), samples_of(store, job)
        kinds, answers = Counter(each.kind for each in samples), Counter(each.lab for each in samples)
        jobs.append(
            ListedJob(
                job=job,
                client=details.client,
                farm=details.farm,
                first=(totals.first_time or "")[:10],
                last=(totals.last_time or "")[:10],
                points=totals.points,
                samples=totals.samples,
                bags=kinds["bag"],
                waypoints=kinds["waypoint"],
                analysed=answers["received"],
                awaited=answers["awaited"],
                boundary="yes" if details.boundary else "",
            )
        )
    return sorted(jobs, key=lambda each: each.last or "9999")


def awaited(store: Store, job: str) -> list[str]:
    return [each.id for each in samples_of(store, job) if each.lab == "awaited"]


def samples_of(store: Store, job: str, with_points: bool = False) -> list[ListedSample]:
    """In the order measured. Of a survey's plain points, by default only those that have lab values."""
    bags = {sample: nearby for (own_job, sample), nearby in store.places.bags().items() if own_job == job}
    waypoints, places = store.places.waypoints(job), store.places.of(job)
    received = {each.sample for each in store.lab.of(job)}
    only_placed = {sample for sample in places if not store.measurements.find(job, sample)}
    proposed = sorted(waypoints | received | only_placed, key=lambda sample: (len(sample), sample))
    if with_points:
        measured = [sample for _, _, sample, _, _ in store.measurements.labels(Selection(job))]
    else:
        at_the_station = store.measurements.at_the_station(job)
        measured = [each.sample for each in at_the_station if each.kind == "soil" and not each.voided]
    samples = []
    for sample in dict.fromkeys([*measured, *bags, *proposed]):
        measurement, stated = store.measurements.find(job, sample), places.get(sample)
        if measurement is None and sample not in places:
            continue
        result = store.results.newest(measurement.number) if measurement else None
        lat, lon = (result.lat, result.lon) if result else stated.place if stated else (None, None)
        timed = store.measurements.get(max(bags[sample])) if sample in bags else measurement
        kind = _kind(measurement, sample in bags, sample in waypoints)
        status: LabStatus = "received" if sample in received else "awaited" if kind in ("bag", "waypoint") else ""
        quality = result.quality if result else ""
        samples.append(ListedSample(sample, kind, timed.time if timed else "", lat, lon, quality, status, job))
    return samples


def _kind(measurement: Measurement | None, is_bag: bool, is_waypoint: bool) -> SampleKind:
    if is_bag or measurement is None:
        return "waypoint" if is_waypoint and not is_bag else "bag"
    if is_waypoint:
        return "waypoint"
    return "point" if measurement.mode == "moving" else "sample"
