"""What a calibration gives: the model, and its scores on samples that the fit never saw."""

from dataclasses import dataclass
from math import isfinite

import msgspec

from soilfuse_calibration.data.training_set import TrainingSet
from soilfuse_calibration.estimators.cross_validation import HeldOut
from soilfuse_calibration.estimators.export import model_bytes
from soilfuse_calibration.estimators.soil_model import SoilModel
from soilfuse_calibration.runtime.area import Area
from soilfuse_calibration.runtime.model_info import Scores, lab_mark
from soilfuse_calibration.validation.method_scores import CHOSEN, LocalScore, local_scores

_MOST_MARKED_SAMPLES = 5000


@dataclass(frozen=True, eq=False)
class Calibration:
    """A fitted model, with how it fared in validation. Rejected samples count by their extrapolated values.

    Attributes
    ----------
    data : TrainingSet
    model : SoilModel
    scores : dict of method to dict of attribute to Scores
        The method "chosen" is what the model publishes.
    coverage : float or None
        The share of held-out lab values inside their intervals.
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
    coverage: float | None
    dropped: list[str]
    area: Area | None

    @property
    def rejected_share(self) -> float:
        return float(self.held_out.rejected.mean())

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
                a.name: {"unit": a.unit, "method": a.method, "has_skill": head in a.skilled}
                for a in self.model.attributes_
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

    def _lab_marks(self) -> bytes:
        """In a large library, only a sample that is spiked in moves its own prediction much."""
        data = self.data
        return b"".join(
            lab_mark(sample, value)
            for sample, values in zip(data.ids, data.samples.targets.tolist())
            if len(data.ids) <= _MOST_MARKED_SAMPLES or sample in data.local
            for value in filter(isfinite, values)
        )
