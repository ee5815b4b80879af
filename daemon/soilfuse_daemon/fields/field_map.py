"""A field's maps: each attribute over its cells or its scanned points, with a verdict."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import shapely

from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.fields.attribute import (
    AttributeModel,
    Bounded,
    NoValuesError,
    UnusableValuesError,
    attribute_names,
)
from soilfuse_daemon.fields.coverage import surveyed_grid
from soilfuse_daemon.fields.evidence import MOST_POINTS, FieldEvidence
from soilfuse_daemon.fields.grid import Grid
from soilfuse_daemon.fields.model.ground import NO_POINT
from soilfuse_daemon.fields.survey import Survey, SurveyReader
from soilfuse_daemon.fields.verdict import Verdict, verdict_on
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

if TYPE_CHECKING:
    from soilfuse_daemon.fields.boundary import BoundaryFile

_MOST_PLACES_AT_ONCE, _MOST_PAIRS_AT_ONCE = 4000, 200_000  # of a place and a bag


@dataclass(frozen=True)
class MapRequest:
    """With no `boundary` file, the job's own boundary holds. `insisted` are the ids of bags and stops to believe."""

    selection: Selection
    boundary: BoundaryFile | None = None
    cell_m: float | None = None
    insisted: Collection[str] = ()

    @classmethod
    def of(
        cls, selection: Selection, path: Path | None, name: str | None, cell_m: float | None, insisted: list[str] | None
    ) -> Self:
        """Reads the boundary's file, in which `name` picks a field."""
        if path is None:
            if name:
                raise InputError("A field's name (`--field`) needs a boundary's file (`--boundary`). Give that too.")
            return cls(selection, None, cell_m, insisted or ())
        from soilfuse_daemon.fields.boundary import BoundaryFile  # GDAL is slow to load

        return cls(selection, BoundaryFile(path, name), cell_m, insisted or ())


@dataclass(frozen=True, eq=False)
class AttributeMap:
    model: AttributeModel
    estimates: Bounded
    verdict: Verdict

    @property
    def title(self) -> str:
        return f"{self.model.name} ({self.model.unit})" if self.model.unit else self.model.name


@dataclass(frozen=True, eq=False)
class FieldMaps:
    """Of the cells of a `grid`, or else of the scanned points that `ids` name. `degrees` are their places."""

    evidence: FieldEvidence
    maps: list[AttributeMap]
    degrees: Array
    grid: Grid | None = None
    ids: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)


class Mapper:
    def __init__(self, store: Store, request: MapRequest, is_thinned: bool = True) -> None:
        self.request = request
        survey, self.boundary = read_field(store, request)
        self.details = store.jobs.details(survey.jobs[0])
        self.evidence = FieldEvidence(store, survey, MOST_POINTS if is_thinned else None)
        known = {sample for _, sample in self.evidence.bags} | set(survey.stops.ids)
        if unknown := [name for name in request.insisted if name not in known]:
            raise InputError(f'"{unknown[0]}" is no bag or stop on this map, so it cannot be believed (`--insist`).')

    def grid(self) -> Grid:
        return surveyed_grid(self.evidence.survey, self.boundary, self.request.cell_m)

    def over_cells(self, attributes: Sequence[str]) -> FieldMaps:
        """With no attribute named, every one that has values. A cell that is blank in all is left out."""
        models, notes = self._models(attributes)
        grid = self.grid()
        estimates = self._estimates(models, grid.centres, np.full(len(grid.centres), NO_POINT))
        is_valued = np.any([np.isfinite(each.values) for each in estimates], axis=0)
        if not is_valued.any():
            raise NoValuesError("The model rejected all of the soil within the boundary.")
        maps = [AttributeMap(model, own[is_valued], verdict_on(model)) for model, own in zip(models, estimates)]
        return FieldMaps(self.evidence, maps, grid[is_valued].degrees(), grid[is_valued], notes=notes)

    def over_points(self, attributes: Sequence[str]) -> FieldMaps:
        """A stop at a point of the track, under the same id, is that point."""
        models, notes = self._models(attributes)
        survey = self.evidence.survey
        own = set(zip(survey.points.jobs, survey.points.ids))
        is_apart = np.array([key not in own for key in zip(survey.stops.jobs, survey.stops.ids)], bool)
        scanned = [survey.points, survey.stops[is_apart], survey.strays, survey.failed]
        degrees, ids = np.vstack([each.degrees for each in scanned]), np.concatenate([each.ids for each in scanned])
        points = np.append(np.arange(len(survey.points)), np.full(len(ids) - len(survey.points), NO_POINT))
        rows = np.argsort(np.concatenate([each.numbers for each in scanned]))
        if self.boundary is not None:
            rows = rows[shapely.intersects_xy(self.boundary, degrees[rows, 1], degrees[rows, 0])]
        estimates = self._estimates(models, survey.metres(degrees[rows]), points[rows])
        maps = [AttributeMap(model, own, verdict_on(model)) for model, own in zip(models, estimates)]
        return FieldMaps(self.evidence, maps, degrees[rows], ids=ids[rows].tolist(), notes=notes)

    def _models(self, attributes: Sequence[str]) -> tuple[list[AttributeModel], list[str]]:
        known = {name.casefold(): name for name in attribute_names(self.evidence)}
        models, lacking = [], []
        for name in dict.fromkeys(known.get(name.casefold(), name) for name in attributes or known.values()):
            if name.casefold() not in known:
                has = f"It has {listed(known.values(), 30)}." if known else "It has no model's values and no lab's."
                raise NoValuesError(f'The job has no values of "{name}". {has}')
            try:
                models.append(AttributeModel(self.evidence, name, self.request.insisted))
            except (NoValuesError, UnusableValuesError) as error:
                if attributes:
                    raise
                lacking.append(str(error))
        if not models:
            raise NoValuesError(lacking[0] if lacking else "The job has no values yet, from a model or from the lab.")
        return models, [*lacking, *survey_notes(self.evidence.survey)]

    def _estimates(self, models: list[AttributeModel], metres: Array, points: Array) -> list[Bounded]:
        observed = max(len(self.evidence.bags), len(self.evidence.survey.stops), 1)
        step = min(_MOST_PLACES_AT_ONCE, max(_MOST_PAIRS_AT_ONCE // observed, 200))
        estimates = [Bounded(*np.empty((3, len(metres)))) for _ in models]
        for part in (slice(start, start + step) for start in range(0, len(metres), step)):
            sites = self.evidence.ground.at_places(metres[part], points[part])
            for model, whole in zip(models, estimates):
                own = model.at(sites)
                whole.values[part], whole.lo[part], whole.hi[part] = own.values, own.lo, own.hi
        return estimates


def read_field(store: Store, request: MapRequest) -> tuple[Survey, shapely.Geometry | None]:
    """Among several jobs, a boundary picks those that were made in its field."""
    selection = request.selection
    jobs = [selection.job] if selection.job else store.jobs.names()
    if len(jobs) > 1 and not (selection.since or selection.until or request.boundary):
        raise InputError(f"The store has several jobs: {listed(jobs, 30)}. Name one (`--job`).")
    reader = SurveyReader(store, selection)
    if request.boundary and len(scanned := reader.scanned):
        boundary = request.boundary.choose(scanned.degrees)
        is_within = shapely.intersects_xy(boundary, scanned.degrees[:, 1], scanned.degrees[:, 0])
        return reader.survey(list(set(scanned.jobs[is_within]))), boundary
    survey = reader.survey()
    stored = store.jobs.details(survey.jobs[0]).boundary if len(survey.jobs) == 1 else None
    return survey, shapely.from_wkb(stored) if stored else None


def survey_notes(survey: Survey) -> list[str]:
    notes = ["SYNTHETIC soil."] if survey.is_synthetic else []
    if len(survey.strays):
        notes.append(f"Far from all other scans, and so without cells: {listed(survey.strays.ids)}.")
    if len(survey.failed):
        notes.append(f"{len(survey.failed)} scans failed their checks, and are not used.")
    if survey.unplaced:
        notes.append(f"Scans with no position are left out: {survey.unplaced}.")
    if unfit := int((~survey.points.is_fit).sum()):
        notes.append(f"The spectra of {unfit} points are not used, because a check failed or the lamp drifted.")
    if doubtful := int(survey.points.is_doubtful.sum()):
        notes.append(f"{doubtful} results are degraded: see their flags.")
    return notes
