"""What a calibration gives: the model, and its scores on samples that the fit never saw."""

from dataclasses import dataclass
from math import isfinite
from pathlib import Path

import msgspec
import numpy as np
from scipy import sparse

from soilfuse_calibration.data.tables.writing import table_writer
from soilfuse_calibration.data.training_set import TrainingSet
from soilfuse_calibration.estimators.cross_validation import HeldOut
from soilfuse_calibration.estimators.export import model_bytes
from soilfuse_calibration.estimators.soil_model import SoilModel
from soilfuse_calibration.runtime.area import Area
from soilfuse_calibration.runtime.model_info import Scores, lab_mark
from soilfuse_calibration.validation.method_scores import CHOSEN, LocalScore, local_scores
from soilfuse_drivers.scans import Array

_MOST_MARKED_SAMPLES = 5000
_ENDINGS = ("_measured", "", "_lo", "_hi", "_residual")


@dataclass(frozen=True, eq=False)
class Calibration:
    """A fitted model, with how it fared in validation. Rejected samples count by their extrapolated values.

    Attributes
    ----------
    data : TrainingSet
    model : SoilModel
    scores : dict of method to dict of attribute to Scores
        The method "chosen" is what the model publishes.
    coverage : float
        The share of held-out lab values inside their intervals. `coverages` has it by attribute.
    area : Area or None
        Where the library lies, and what the model is worth elsewhere.
    """

    data: TrainingSet
    model: SoilModel
    validation: str
    held_out: HeldOut
    scores: dict[str, dict[str, Scores]]
    group_scores: dict[str, dict[str, Scores]]
    new_group_scores: dict[str, Scores]
    bounds: tuple[Array, Array]
    set_aside: Array  # which lab values are gross errors
    is_fitted: Array  # which lab values the model has seen
    dropped: list[str]
    area: Area | None

    @property
    def rejected_share(self) -> float:
        return float(self.held_out.rejected.mean())

    @property
    def coverage(self) -> float:
        return float(self._is_inside()[np.isfinite(self.held_out.targets)].mean())

    @property
    def coverages(self) -> dict[str, float]:
        columns = zip(self.data.attributes, self._is_inside().T, np.isfinite(self.held_out.targets).T)
        return {name: float(is_inside[known].mean()) for name, is_inside, known in columns if known.any()}

    @property
    def local_scores(self) -> dict[str, LocalScore]:
        """By attribute, on the spiked samples alone."""
        return local_scores(self.data, self.held_out)

    def model_bytes(self) -> bytes:
        """The content of model.onnx."""
        return model_bytes(
            self.model,
            msgspec.structs.replace(self.data.library.provenance, lab_marks=self._lab_marks()),
            self.validation,
            self.scores[CHOSEN],
            self.rejected_share,
            self.area,
        )

    def summary(self) -> dict[str, object]:
        """What `calibrate --scores` writes."""
        head = self.model.layout.heads[0]
        return {
            "recipe": self.model.regressor_.recipe_.name,
            "validation": self.validation,
            "attributes": {
                attribute.name: {
                    "unit": attribute.unit,
                    "method": attribute.method,
                    "scale": fit.scale,
                    "has_skill": head in attribute.skilled,
                    "interval_coverage": self.coverages.get(attribute.name),
                    "rmse_by_view": fit.view_errors,
                }
                for attribute, fit in zip(self.model.attributes_, self.model.regressor_.attribute_fits_)
            },
            "scores": self.scores,
            "local_scores": self.local_scores,
            "scores_by_group": self.group_scores,
            "leave_one_group_out": self.new_group_scores,
            "half_interval_on_new_fields": self.area and self.area.elsewhere[head],
            "library_fields": list(self.area.fields) if self.area else [],
            "rejected_share": self.rejected_share,
            "interval_coverage": self.coverage,
            "dropped_outliers": self.dropped,
            "notes": self.data.notes,
        }

    def write_predictions(self, path: str | Path) -> None:
        """What `calibrate --predictions` writes: each sample's held-out prediction, as the mean over the repeats."""
        held_out, data = self.held_out, self.data
        rows, sample_of = np.unique(held_out.rows[~held_out.is_wet], return_inverse=True)
        repeats = np.bincount(sample_of)
        mean = sparse.csr_array((1 / repeats[sample_of], (sample_of, np.arange(len(sample_of)))))
        estimate, lo, hi, scored, rejected = (
            mean @ each[~held_out.is_wet].astype(float)
            for each in (held_out.predictions[CHOSEN], *self.bounds, held_out.targets, held_out.rejected)
        )
        measured = data.samples.targets[rows]
        # Where the split is by attribute, a sample's other lab values were fitted to.
        is_seen = np.isfinite(measured) & np.isnan(scored) & ~self.set_aside[rows]
        estimate, lo, hi = (np.where(is_seen, np.nan, each) for each in (estimate, lo, hi))
        numbers = np.dstack([measured, estimate, lo, hi, estimate - measured])
        headings = ["id", "group", "rejected", *(name + ending for name in data.attributes for ending in _ENDINGS)]
        groups = data.jobs if data.groups is None else data.groups.tolist()
        with table_writer(Path(path), headings) as write:
            for row, share, own in zip(rows.tolist(), rejected.tolist(), numbers):
                write([data.ids[row], groups[row]], [round(share, 3), *own.ravel().tolist()])

    def _is_inside(self) -> Array:
        return np.asarray((self.bounds[0] <= self.held_out.targets) & (self.held_out.targets <= self.bounds[1]))

    def _lab_marks(self) -> bytes:
        """In a large library, only a sample that is spiked in moves its own prediction much."""
        data = self.data
        return b"".join(
            lab_mark(sample, value)
            for sample, values in zip(data.ids, np.where(self.is_fitted, data.samples.targets, np.nan).tolist())
            if len(data.ids) <= _MOST_MARKED_SAMPLES or sample in data.local
            for value in filter(isfinite, values)
        )
