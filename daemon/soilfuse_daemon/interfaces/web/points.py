"""A survey's points for the page's map, a page at a time, and then only those that are new."""

from typing import Any

import msgspec
import numpy as np

from soilfuse_calibration.runtime.flags import Quality
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import PAGE_ROWS

_STEPS_A_DEGREE = 1_000_000  # 11 cm, finer than a phone can draw a probe's track


class _Point(msgspec.Struct):
    lat: float | None
    lon: float | None
    values: dict[str, float | None]
    units: dict[str, str]
    quality: Quality


def points_after(store: Store, job: str, attribute: str, after: int, mark: int | None) -> dict[str, Any]:
    """`after` and `mark` are from the last answer. If a point has been revised since, the page must start again.

    Numbers and places are given as the step from the one before, which packs to a fraction of the size.
    """
    new_mark = store.results.last_message()
    if mark is not None and store.results.has_revised_a_point(mark):
        return {"start_again": True}
    page = store.results.of_survey(_Point, job, after)
    numbers = [number for number, point in page if point.lat is not None]
    points = [point for _, point in page if point.lat is not None]
    places = np.rint(np.array([(each.lat, each.lon) for each in points], float).reshape(-1, 2) * _STEPS_A_DEGREE)
    values = (each.values.get(attribute) for each in points)
    return {
        "mark": new_mark,
        "after": page[-1][0] if page else after,
        "has_more": len(page) == PAGE_ROWS,
        "unplaced": len(page) - len(points),
        "number": _steps(numbers),
        "lat": _steps(places[:, 0]),
        "lon": _steps(places[:, 1]),
        "value": [None if value is None else float(f"{value:.3g}") for value in values],
        "degraded": sum(each.quality == "degraded" for each in points),
        "units": {
            name: each.units[name] for each in points for name, value in each.values.items() if value is not None
        },
    }


def _steps(values: Any) -> list[int]:
    return list(np.diff(np.asarray(values, int), prepend=0).tolist())
