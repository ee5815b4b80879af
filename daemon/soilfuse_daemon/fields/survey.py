"""The positioned results of a field, in columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Self

import msgspec
import numpy as np
from scipy.spatial import KDTree

from soilfuse_calibration.runtime.flags import Effect, Flag, fails, flag_of
from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.core.messages import Mode
from soilfuse_daemon.fields.export import merge_units
from soilfuse_daemon.fields.model.covariance import HALF_WIDTH_DEVIATIONS
from soilfuse_daemon.fields.model.geometry import Spacing, spacing_of, strays
from soilfuse_daemon.prediction.stored_library import UNFIT
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import LocalPlane
from soilfuse_drivers.scans import Array

_NEAR_THE_DATE_LINE_DEG = 179.0
_ABOUT_THE_MODEL = {
    *(Flag.NEW_FIELD, Flag.MISSING, Flag.MOIST_SOIL, Flag.IMPOSSIBLE, Flag.LOST_IN_NOISE),
    *(Flag.PREPARATION_MISMATCH, Flag.INSTRUMENT_MISMATCH),
}


class _Result(msgspec.Struct):
    job: str
    sample: str
    mode: Mode
    time: str
    lat: float | None
    lon: float | None
    values: dict[str, float | None]
    lo: dict[str, float | None]
    hi: dict[str, float | None]
    units: dict[str, str]
    sensors: tuple[str, ...]
    flags: tuple[str, ...]
    model: str | None


@dataclass(frozen=True, eq=False)
class Scanned:
    """Measurements in the order made, one row each. A value is NaN where the model gave none.

    The spectrum of one that is not `is_fit` is marked by a failed check. One that `is_doubtful` has any flag against
    its scans, and one that `is_failed` has no scan that passed.
    """

    numbers: Array
    jobs: Array
    ids: Array
    models: Array
    is_moving: Array
    is_fit: Array
    is_doubtful: Array
    is_failed: Array
    degrees: Array  # (rows, 2): latitude, longitude
    values: dict[str, Array]
    errors: dict[str, Array]

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Array) -> Self:
        plain = {name: own[rows] for name, own in vars(self).items() if not isinstance(own, dict)}
        values, errors = ({name: each[rows] for name, each in own.items()} for own in (self.values, self.errors))
        return type(self)(**plain, values=values, errors=errors)


@dataclass(frozen=True, eq=False)
class Survey:
    """`points` are the measurements of the mode that has more. `stops` are the others, and `strays` lie far from all.

    The `failed` show no soil. `last_time` is that of the newest scan.
    """

    plane: LocalPlane
    points: Scanned
    stops: Scanned
    strays: Scanned
    failed: Scanned
    spacing: Spacing
    units: dict[str, str] = field(default_factory=dict)
    is_synthetic: bool = False
    unplaced: int = 0
    last_time: str = ""

    @property
    def jobs(self) -> list[str]:
        return list(dict.fromkeys([*self.points.jobs, *self.stops.jobs]))

    @property
    def title(self) -> str:
        return listed(self.jobs, 3)

    @cached_property
    def point_metres(self) -> Array:
        return self.metres(self.points.degrees)

    @cached_property
    def scan_metres(self) -> Array:
        return np.vstack([self.point_metres, self.metres(self.stops.degrees)])

    @cached_property
    def point_tree(self) -> KDTree:
        return KDTree(self.point_metres)

    def metres(self, degrees: Array) -> Array:
        return np.column_stack(self.plane.metres(degrees[:, 0], degrees[:, 1]))

    def with_points(self, rows: Array, spacing: Spacing) -> Self:
        return replace(self, points=self.points[rows], spacing=spacing)


class SurveyReader:
    """Reads the results of a selection. `scanned` has those that show where soil was scanned."""

    def __init__(self, store: Store, selection: Selection) -> None:
        self.units: dict[str, str] = {}
        self.unplaced, self.is_synthetic, self.last_time = 0, False, ""
        self._one_copy = cache(lambda text: text)  # of a name that every result repeats
        pages = [self._page(*page) for page in store.results.pages_as(_Result, selection)]
        if not pages:
            raise InputError(
                f"The selection has no results. The store's jobs are {listed(store.jobs.names()) or 'none'}."
            )
        placed = _joined(pages, list(self.units))
        self.scanned, self._failed = placed[~placed.is_failed], placed[placed.is_failed]

    def survey(self, jobs: Sequence[str] | None = None) -> Survey:
        scanned = self.scanned if jobs is None else self.scanned[np.isin(self.scanned.jobs, jobs)]
        if not len(scanned):
            raise InputError("No usable scan has a position. A map needs them (`soilfuse positions`).")
        is_point = scanned.is_moving == (2 * scanned.is_moving.sum() > len(scanned))
        lat, lon = scanned.degrees.T
        middle = np.argsort(lat)[len(lat) // 2]
        metres = np.column_stack(LocalPlane(lat[middle], lon[middle]).metres(lat, lon))
        is_stray = strays(metres, spacing_of(metres[is_point]))
        is_stray &= not is_stray[is_point].all()
        plane, kept = _plane(scanned.degrees[~is_stray]), is_point & ~is_stray
        return Survey(
            plane=plane,
            points=scanned[kept],
            stops=scanned[~is_point & ~is_stray],
            strays=scanned[is_stray],
            failed=self._failed[np.isin(self._failed.jobs, list(set(scanned.jobs)))],
            spacing=spacing_of(np.column_stack(plane.metres(lat[kept], lon[kept]))),
            units=self.units,
            is_synthetic=self.is_synthetic,
            unplaced=self.unplaced,
            last_time=self.last_time,
        )

    def _page(self, numbers: list[int], results: list[_Result]) -> Scanned:
        self.unplaced += sum(each.lat is None for each in results)
        is_kept = [each.lat is not None for each in results]
        results = [each for each, kept in zip(results, is_kept) if kept]
        for each in {each.model: each for each in results}.values():
            merge_units(self.units, each.units)
        self.is_synthetic |= any(Flag.SYNTHETIC in each.flags for each in results)
        self.last_time = max([self.last_time, *(each.time for each in results)])
        values, errors = {}, {}
        for name in self.units:
            bounds = [(each.lo.get(name), each.values.get(name), each.hi.get(name)) for each in results]
            lo, values[name], hi = np.array(bounds, float).reshape(-1, 3).T
            errors[name] = np.maximum(hi - values[name], values[name] - lo) / HALF_WIDTH_DEVIATIONS
        return Scanned(
            numbers=np.array(numbers, int)[np.array(is_kept, bool)],
            jobs=np.array([self._one_copy(each.job) for each in results], object),
            ids=np.array([each.sample for each in results], object),
            models=np.array([self._one_copy(each.model) for each in results], object),
            is_moving=np.array([each.mode == "moving" for each in results], bool),
            is_fit=np.array([UNFIT.isdisjoint(each.flags) for each in results], bool),
            is_doubtful=np.array([_is_doubtful(each.flags) for each in results], bool),
            is_failed=np.array([not _shows_soil(each.flags, each.sensors) for each in results], bool),
            degrees=np.array([(each.lat, each.lon) for each in results], float).reshape(-1, 2),
            values=values,
            errors=errors,
        )


@cache
def _shows_soil(flags: tuple[str, ...], sensors: tuple[str, ...]) -> bool:
    """Whether any of its scans passed. With no model, a result lists the sensors that failed too."""
    failed = {flag.partition(":")[2] for flag in flags if fails([flag])}
    return Flag.NO_SCAN not in flags and not (Flag.NO_MODEL in flags and sensors and failed.issuperset(sensors))


@cache
def _is_doubtful(flags: tuple[str, ...]) -> bool:
    against = (flag for flag in map(flag_of, flags) if flag.effect in (Effect.DEGRADES, Effect.FAILS_SCAN))
    return not _ABOUT_THE_MODEL.issuperset(against)


def _joined(pages: list[Scanned], attributes: list[str]) -> Scanned:
    def columns(name: str) -> dict[str, Array]:
        return {
            key: np.concatenate([getattr(page, name).get(key, np.full(len(page), np.nan)) for page in pages])
            for key in attributes
        }

    plain = [name for name in vars(pages[0]) if name not in ("values", "errors")]
    joined = {name: np.concatenate([getattr(page, name) for page in pages]) for name in plain}
    return Scanned(**joined, values=columns("values"), errors=columns("errors"))


def _plane(degrees: Array) -> LocalPlane:
    """From the first scan, so that cells stay put as a survey grows. The 180th meridian runs between cells."""
    lat, lon = degrees[0].tolist()
    is_astride = degrees[:, 1].max() > _NEAR_THE_DATE_LINE_DEG and degrees[:, 1].min() < -_NEAR_THE_DATE_LINE_DEG
    return LocalPlane(lat, 180.0 if is_astride else lon)
