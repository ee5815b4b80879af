"""Everything that the store knows of one field, gathered for the field model."""

from collections.abc import Collection, Sequence
from functools import cache, cached_property

import numpy as np

from soilfuse_calibration.runtime.model_info import ModelInfo, lab_mark
from soilfuse_daemon.fields.bags import Bag, Key, locate
from soilfuse_daemon.fields.model.estimators import FEWEST_ALONE
from soilfuse_daemon.fields.model.geometry import evenly, spacing_of
from soilfuse_daemon.fields.model.ground import Ground, Sites
from soilfuse_daemon.fields.survey import Survey
from soilfuse_daemon.fields.survey_spectra import survey_scores
from soilfuse_daemon.lab.values import LabColumn, lab_columns
from soilfuse_daemon.store import Store
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

MOST_BAGS = 1000
MOST_POINTS = 60_000  # more than a map has cells
_SHARE_SEEN = 1 / 3


class FieldEvidence:
    """A survey of over `most_points` is thinned evenly, apart from the points at its bags."""

    def __init__(
        self, store: Store, survey: Survey, most_points: int | None = MOST_POINTS, more_bags: Collection[Key] = ()
    ) -> None:
        self._store, self._model_info = store, cache(self._read_model_info)
        values = [each for job in survey.jobs for each in store.lab.of(job)]
        keys = dict.fromkeys([*((each.job, each.sample) for each in values), *more_bags])
        self.lab: list[LabColumn] = lab_columns(values)
        self.bags: dict[Key, Bag] = locate(store, survey, keys)
        if len(self.bags) > MOST_BAGS:
            raise InputError(
                f"{len(self.bags):,} samples have lab values, over the limit of {MOST_BAGS:,} for one field. "
                "Put each field in a job of its own."
            )
        self.unplaced_bags = [key for key in keys if key not in self.bags]
        self.survey = survey
        if most_points and len(survey.points) > most_points:
            is_tied = np.isin(survey.points.numbers, [number for bag in self.bags.values() for number in bag.tied])
            rows = np.union1d(evenly(len(survey.points), most_points), np.flatnonzero(is_tied))
            self.survey = survey.with_points(rows, spacing_of(survey.point_metres[rows]))

    @cached_property
    def ground(self) -> Ground:
        """Reading the spectra is most of the work, and fewer than five bags or stops can learn little from them."""
        if max(len(self.bags), len(self.survey.stops)) < FEWEST_ALONE:
            return Ground(len(self.survey.points), self.survey.point_metres, self.survey.spacing, {})
        return self.ground_with_spectra

    @cached_property
    def ground_with_spectra(self) -> Ground:
        survey = self.survey
        return Ground(len(survey.points), survey.point_metres, survey.spacing, survey_scores(self._store, survey))

    def bag_sites(self, ground: Ground, keys: Sequence[Key]) -> Sites:
        bags = [self.bags[key] for key in keys]
        metres = self.survey.metres(np.array([bag.place for bag in bags]).reshape(-1, 2))
        return ground.at_samples(
            metres, [np.searchsorted(self.survey.points.numbers, bag.tied).tolist() for bag in bags]
        )

    def was_fitted_to(self, models: Array, column: LabColumn) -> bool:
        """Whether any of the models has seen these values. One that does not say may have, if it knows the field."""
        marks = [lab_mark(sample, value) for (_, sample), value in column.values.items()]
        for model in set(models):
            if (info := self._model_info(model)) is None:
                continue
            own = info.provenance.lab_marks
            seen = {own[start : start + 4] for start in range(0, len(own), 4)}
            if len(seen.intersection(marks)) >= _SHARE_SEEN * len(marks) or (not own and self.knows_the_field(model)):
                return True
        return False

    def knows_the_field(self, model: str) -> bool:
        """Whether its library has soil from here."""
        info, points = self._model_info(model), self.survey.points
        if info is None or info.area is None:
            return False
        if info.area.circles:
            return info.area.covers(tuple(points.degrees[len(points) // 2]))
        return not info.area.fields.keys().isdisjoint(self.survey.jobs)

    def _read_model_info(self, model: str | None) -> ModelInfo | None:
        from soilfuse_calibration.runtime.model import Model  # onnxruntime is large, and most maps do without

        content = self._store.models.content(model) if model else None
        return Model(content, f"The stored model {model}").info if content else None
