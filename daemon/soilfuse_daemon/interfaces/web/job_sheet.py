"""All that the page shows of one job, apart from its survey's points."""

import struct
from dataclasses import dataclass, field
from math import hypot, inf
from typing import Any

import numpy as np

from soilfuse_daemon.interfaces.web.next_ids import next_id
from soilfuse_daemon.lab.inventory import ListedSample, samples_of
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_drivers.geography import LocalPlane

_POLYGON = 3  # in well-known binary


@dataclass
class Row:
    """`kind` is a listed sample's, or blank or check. `number` is its measurement's; a bag alone has none.

    A waypoint `is_to_visit` until a bag from there is marked, measured or analysed.
    """

    id: str
    kind: str
    time: str = ""
    lat: float | None = None
    lon: float | None = None
    quality: str = ""
    lab: str = ""
    model: str | None = None
    number: int | None = None
    values: dict[str, float | None] = field(default_factory=dict)
    is_to_visit: bool = False


def job_sheet(store: Store, job: str, bag_radius_m: float) -> dict[str, Any]:
    details, listed = store.jobs.details(job), samples_of(store, job)
    at_the_station = store.measurements.at_the_station(job)
    named_bags = [each for each in listed if each.kind == "bag" and not _is_point(store, job, each.id)]
    rows = [_listed_row(store, each) for each in listed]
    for row in rows:
        if row.is_to_visit and any(_metres_between(row, bag) <= bag_radius_m for bag in named_bags):
            row.is_to_visit, row.lab = False, ""  # the crew has labelled its bag in their own way
    rows += [_other_row(store, each) for each in at_the_station if each.kind != "soil" or each.voided]
    rows += [Row(sample, "bag", quality="voided") for own, sample in store.places.bags(voided=True) if own == job]
    taken = {each.id for each in rows if each.quality != "voided"}
    measured = [each.sample for each in at_the_station if each.kind == "soil" and not each.voided]
    last_bag = max(named_bags, key=lambda each: each.time).id if named_bags else "B0"
    return {
        "client": details.client,
        "farm": details.farm,
        "boundary": outline_rings(details.boundary) if details.boundary else [],
        "rows": sorted(rows, key=lambda row: row.time, reverse=True),
        "lab_attributes": list(dict.fromkeys(each.attribute for each in store.lab.of(job))),
        "next_sample": _next_sample(store, job, measured, listed),
        "next_bag": next_id(last_bag, taken.__contains__),
        "bag_radius_m": bag_radius_m,
    }


def outline_rings(binary: bytes) -> list[list[list[float]]]:
    """Of a polygon or several in well-known binary, longitude first. The station does not load shapely for this."""
    rings: list[list[list[float]]] = []
    at, left = 0, 1
    while left:
        order = "<" if binary[at] else ">"
        kind, count = struct.unpack_from(f"{order}II", binary, at + 1)
        at, left = at + 9, left - 1
        if kind & 0xFF != _POLYGON:  # a collection, whose members follow
            left += count
            continue
        dimensions = 2 + bool(kind & 0x8000_0000) + bool(kind & 0x4000_0000)  # with a height, and a measure
        for _ in range(count):
            (corners,) = struct.unpack_from(f"{order}I", binary, at)
            ring = np.frombuffer(binary, f"{order}f8", corners * dimensions, at + 4)
            rings.append(ring.reshape(-1, dimensions)[:, :2].round(7).tolist())
            at += 4 + ring.nbytes
    return rings


def _listed_row(store: Store, listed: ListedSample) -> Row:
    row = Row(listed.id, listed.kind, listed.time, listed.lat, listed.lon, listed.quality, listed.lab)
    measurement = store.measurements.find(listed.job, listed.id)
    is_measured = measurement is not None and measurement.mode == "station"
    if measurement and (is_measured or listed.kind != "bag"):
        row.number, row.model = measurement.number, measurement.model
        if is_measured and (result := store.results.newest(measurement.number)):
            row.values = result.values
        row.quality = row.quality or measurement.stage
    else:
        row.quality = ""  # that of the survey's point is not the bag's
    row.is_to_visit = listed.kind == "waypoint" and listed.lab == "awaited" and not is_measured and row.lat is not None
    return row


def _other_row(store: Store, measurement: Measurement) -> Row:
    result = store.results.newest(measurement.number)
    quality: str = "voided" if measurement.voided else result.quality if result else measurement.stage
    kind = "sample" if measurement.kind == "soil" else measurement.kind
    if verdict := store.verdicts.on(measurement):
        quality = "passed" if verdict.passed else "failed"
    return Row(
        measurement.sample, kind, measurement.time, quality=quality, model=measurement.model, number=measurement.number
    )


def _metres_between(row: Row, bag: ListedSample) -> float:
    if row.lat is None or row.lon is None or bag.lat is None or bag.lon is None:
        return inf
    return hypot(*LocalPlane(row.lat, row.lon).metres(bag.lat, bag.lon))


def _is_point(store: Store, job: str, sample: str) -> bool:
    return store.measurements.survey_point(job, sample) is not None


def _next_sample(store: Store, job: str, measured: list[str], listed: list[ListedSample]) -> str:
    """Never the id of a survey's point or of a bag, unless the crew is going through the bags' ids."""
    last, bags = measured[-1] if measured else "0", {each.id for each in listed if each.kind == "bag"}
    if _is_point(store, job, last):
        return ""
    taken = set(measured) if last in bags else {*measured, *bags}
    return next_id(last, lambda sample: sample in taken or _is_point(store, job, sample))
