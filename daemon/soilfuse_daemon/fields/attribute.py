"""One attribute of one field: which evidence it rests on, and its estimates within what is possible."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from soilfuse_calibration.data.tables.lab_values import LIKE_ANOTHER_UNIT
from soilfuse_calibration.data.units import conversion_factor
from soilfuse_calibration.numerics.scores import possible_range
from soilfuse_daemon.fields.evidence import FieldEvidence
from soilfuse_daemon.fields.model.covariance import HALF_WIDTH_DEVIATIONS
from soilfuse_daemon.fields.model.estimators import FEWEST_ALONE, Estimator, Evidence, Layer, SurveyValues
from soilfuse_daemon.fields.model.geometry import evenly
from soilfuse_daemon.fields.model.ground import Sites
from soilfuse_daemon.lab.values import LabColumn
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_MOST_STOPS = 300


class NoValuesError(InputError):
    """Neither a library's model nor enough bags give this attribute. Spectral zones can still be drawn."""


class UnusableValuesError(InputError):
    """The lab's values of this attribute cannot be used together."""


@dataclass(frozen=True, eq=False)
class Bounded:
    """Estimates with their 90 % intervals, all NaN where the ground is blank."""

    values: Array
    lo: Array
    hi: Array

    def __getitem__(self, rows: Array) -> Bounded:
        return Bounded(self.values[rows], self.lo[rows], self.hi[rows])

    def scaled(self, factor: float) -> Bounded:
        return Bounded(self.values * factor, self.lo * factor, self.hi * factor)


def attribute_names(evidence: FieldEvidence) -> list[str]:
    """Of the results and of the lab, whose spelling holds."""
    names = {name.casefold(): name for name in [*evidence.survey.units, *(column.name for column in evidence.lab)]}
    return list(names.values())


class AttributeModel:
    """Each of `survey`, `stops` and `bags` is None unless it has a say. `notes` tell why any has none."""

    def __init__(self, evidence: FieldEvidence, name: str, insisted: Collection[str] = ()) -> None:
        self.evidence, self.name, self._insisted = evidence, name, frozenset(insisted)
        self.notes: list[str] = []
        self.lab: LabColumn | None = next((each for each in evidence.lab if _same(each.name, name)), None)
        if self.lab and self.lab.disagreement:
            raise UnusableValuesError(f"{self.lab.disagreement} Restate or withdraw one (`soilfuse lab`).")
        self._keys = [key for key in self.lab.values if key in evidence.bags] if self.lab else []
        self._measured = np.array([self.lab.values[key] for key in self._keys] if self.lab else [])
        self._predicted = next((each for each in evidence.survey.units if _same(each, name)), "")
        self.unit = (self.lab.unit if self.lab else "") or evidence.survey.units.get(self._predicted, "")
        self.survey: SurveyValues | None = None
        self.stops: Layer | None = None
        if factor := self._library_factor():
            self.survey = self._survey_values(factor)
            self.stops = self._stops(factor)
        self.bags = self._bags(self.stops or self.survey)
        if (top := self.bags or self.stops or self.survey) is None:
            raise NoValuesError(self._why_no_values())
        self._top: Estimator = top
        self._note_other_names()
        known = np.concatenate([self._measured, self._library_values() * (factor or 0)])
        self._lowest, self._highest = possible_range(name, self.unit, known)

    def at(self, sites: Sites) -> Bounded:
        estimates = self._top.at(sites)
        values, half = (
            np.where(estimates.is_blank, np.nan, estimates.values),
            HALF_WIDTH_DEVIATIONS * estimates.deviations,
        )
        values = self._possible(values)
        return Bounded(values, self._possible(values - half), self._possible(values + half))

    def _note_other_names(self) -> None:
        predicted = {name.casefold() for name in self.evidence.survey.units}
        others = [each.name for each in self.evidence.lab if each.name.casefold() not in predicted]
        if others and self.lab is None:
            self.notes.append(f"If the lab's {' or '.join(others)} is {self.name}, it must have that heading to count.")

    def _possible(self, values: Array) -> Array:
        lowest, highest = (-np.inf if self._lowest is None else self._lowest), self._highest or np.inf
        return np.asarray(np.clip(values, lowest, highest))

    def _library_values(self) -> Array:
        survey = self.evidence.survey
        if not self._predicted:
            return np.empty(0)
        values = np.concatenate([each.values[self._predicted] for each in (survey.points, survey.stops)])
        return np.asarray(values[np.isfinite(values)])

    def _library_factor(self) -> float | None:
        """What turns the library model's values into the map's unit, or None if they are not to be used."""
        values, survey = self._library_values(), self.evidence.survey
        if not len(values):
            return None
        unit = survey.units[self._predicted]
        if self.lab is None or not self._keys:
            self.unit = unit
            return 1.0
        if len(self._keys) >= FEWEST_ALONE:
            models = np.concatenate([survey.points.models, survey.stops.models])
            if self.evidence.was_fitted_to(models, self.lab):
                self.notes.append("The library's model was fitted to these bags, so it is not counted a second time.")
                return None
        sizes = [np.median(np.abs(each)) for each in (values, self._measured)]
        if unit and self.lab.unit:
            factor = conversion_factor(unit, self.lab.unit)
        else:
            factor = 1.0 if max(sizes) <= LIKE_ANOTHER_UNIT * min(sizes) else None
        if factor is None:
            amounts = [f"{size:.3g} {own or 'with no unit'}" for size, own in zip(sizes, (unit, self.lab.unit))]
            clash = f"The model's {self.name} is around {amounts[0]}, and the lab's around {amounts[1]}"
            if len(self._keys) < FEWEST_ALONE:
                raise InputError(f"{clash}. State the lab's unit (`soilfuse lab --unit`), or calibrate again.")
            self.unit = self.lab.unit
            self.notes.append(f"{clash}, so the model's values are not used.")
        return factor

    def _survey_values(self, factor: float) -> SurveyValues | None:
        points = self.evidence.survey.points
        values, errors = points.values[self._predicted] * factor, points.errors[self._predicted] * factor
        valued = int(np.isfinite(values).sum())
        if valued < FEWEST_ALONE or (len(self._keys) >= FEWEST_ALONE and 2 * valued < len(values)):
            return None
        return SurveyValues(self.evidence.ground, values, errors)

    def _stops(self, factor: float) -> Layer | None:
        survey, ground = self.evidence.survey, self.evidence.ground
        valued = np.flatnonzero(np.isfinite(survey.stops.values[self._predicted]) & ~survey.stops.is_moving)
        stops = survey.stops[valued[evenly(len(valued), _MOST_STOPS)]]
        if len(stops) < (1 if self.survey else FEWEST_ALONE):
            return None
        distances_m, nearest = survey.point_tree.query(metres := survey.metres(stops.degrees))
        tied = [[point] if distance_m <= 1 else [] for distance_m, point in zip(distances_m, nearest.tolist())]
        values, errors = (each[self._predicted] * factor for each in (stops.values, stops.errors))
        is_outdated = self.survey is not None and self._are_outdated(set(stops.models))
        if is_outdated:
            self.notes.append(
                "The stops' model does not know this field and the track's does, so they do not set its level."
            )
        evidence = Evidence(
            list(stops.ids), ground.at_samples(metres, tied), values, errors, self._insisted, is_outdated
        )
        return Layer(ground, evidence, self.survey)

    def _are_outdated(self, stop_models: set[str]) -> bool:
        track_models = set(self.evidence.survey.points.models) - {None}
        knows = self.evidence.knows_the_field
        return bool(stop_models - track_models) and all(map(knows, track_models)) and not all(map(knows, stop_models))

    def _bags(self, below: Estimator | None) -> Layer | None:
        if len(self._keys) < (1 if below else FEWEST_ALONE):
            return None
        ground = self.evidence.ground
        sites, ids = self.evidence.bag_sites(ground, self._keys), [sample for _, sample in self._keys]
        return Layer(ground, Evidence(ids, sites, self._measured, insisted=self._insisted), below)

    def _why_no_values(self) -> str:
        unplaced = len(self.lab.values) - len(self._keys) if self.lab else 0
        more = f" {unplaced} more bags are not on the survey (`soilfuse positions`)." if unplaced else ""
        return (
            f"{self.name} has {len(self._library_values())} values from a model and {len(self._keys)} from the lab, "
            f"and a map needs {FEWEST_ALONE} of either.{more}"
        )


def _same(name: str, other: str) -> bool:
    return name.casefold() == other.casefold()
