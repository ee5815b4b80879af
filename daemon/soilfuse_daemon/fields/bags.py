"""Where on a survey each bag was taken, and which of its points stand for it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from soilfuse_calibration.runtime.area import Place
from soilfuse_daemon.fields.survey import Survey
from soilfuse_daemon.prediction import rules
from soilfuse_daemon.store import Store

Key = tuple[str, str]  # a job and a sample id
_SAME_PLACE_M = 1.0
_FAR_SPACINGS, _FAR_M = 3.0, 50.0  # beyond both, a bag's position is a slip, or its soil is not the survey's


@dataclass(frozen=True)
class Bag:
    """`tied` are the numbers of the measurements whose spectra are of its soil. With none, its position tells."""

    place: Place
    tied: tuple[int, ...]


def locate(store: Store, survey: Survey, keys: Iterable[Key]) -> dict[Key, Bag]:
    """Those that lie on the survey. A bag may be marked, a waypoint, a stop, a scanned point, or only a position."""
    marked, located = store.places.bags(), {}
    for job, sample in keys:
        stated, measured = store.places.find(job, sample), store.measurements.find(job, sample)
        point = store.measurements.survey_point(job, sample)
        candidates = [*marked.get((job, sample), ()), *(each.number for each in (point, measured) if each)]
        rows = np.flatnonzero(np.isin(survey.points.numbers, candidates))
        place = rules.place_of(measured.fix if measured else None, stated)
        if place is None and len(rows) and (measured or (job, sample) in marked):
            place = survey.plane.degrees(*survey.point_metres[rows].mean(axis=0).tolist())
        if place is None:
            continue
        if not len(rows):
            metres = survey.plane.metres(*place)
            distance_m, nearest = survey.point_tree.query(metres)
            rows = np.array([nearest] if distance_m <= _SAME_PLACE_M else [], int)
            if np.hypot(*(survey.scan_metres - metres).T).min() > max(_FAR_SPACINGS * survey.spacing.usual_m, _FAR_M):
                continue
        located[job, sample] = Bag(place, tuple(survey.points.numbers[rows].tolist()))
    return located
