"""What a correction leaves, from the standards left out in turn, and what that costs the model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec.structs import replace
from scipy import stats

from soilfuse_calibration.numerics.scores import LEAST_R2, rpd_class
from soilfuse_calibration.runtime.area import Area
from soilfuse_calibration.runtime.model_info import Attribute, ModelInfo, Scores
from soilfuse_calibration.uncertainty.intervals import COVERAGE, HALF_WIDTH_DEVIATIONS
from soilfuse_drivers.scans import Array

Answers = dict[str, Array]  # the graph's outputs

_NEGLIGIBLE = 0.1  # of the squared error
_RISE_DEVIATIONS = 2.5


@dataclass(frozen=True, eq=False)
class Remainder:
    """`errors` and the old `half_widths` are for each head and attribute. Each check's limit grows by `allowances`."""

    errors: Array
    half_widths: Array
    allowances: Array
    standards: int

    @classmethod
    def between(cls, old: Answers, corrected: Answers) -> Self:
        errors = np.sqrt(np.mean((corrected["estimate"] - old["estimate"]) ** 2, axis=0))
        rises = corrected["distance"] - old["distance"]
        allowances = np.maximum(rises.max(axis=0), rises.mean(axis=0) + _RISE_DEVIATIONS * rises.std(axis=0, ddof=1))
        half_widths = np.maximum(old["hi"] - old["estimate"], old["estimate"] - old["lo"]).mean(axis=0)
        return cls(errors, half_widths, np.maximum(allowances, 0), len(rises))

    @property
    def size(self) -> float:
        """The errors, as a share of the intervals."""
        return float(np.sum((self.errors / np.maximum(self.half_widths, 1e-300)) ** 2))

    @property
    def added_half_widths(self) -> Array:
        """Few standards tell their error roughly, which Student's t allows for."""
        return np.asarray(self.errors * stats.t.ppf((1 + COVERAGE) / 2, self.standards - 1))

    def taken_into(self, info: ModelInfo) -> ModelInfo:
        """With the scores, the skill and the intervals on new fields that the model keeps."""
        heads, names = info.layout.heads, [attribute.name for attribute in info.attributes]
        errors, half_widths, added = (
            {name: dict(zip(heads, own)) for name, own in zip(names, each.reshape(len(heads), -1).T.tolist())}
            for each in (self.errors, self.half_widths, self.added_half_widths)
        )
        attributes = tuple(
            _with_its_skill(each, info.scores.get(each.name), errors[each.name], half_widths[each.name])
            for each in info.attributes
        )
        scores = {name: _with_error(own, errors[name][heads[0]]) for name, own in info.scores.items()}
        return replace(info, attributes=attributes, scores=scores, area=info.area and _widened(info.area, added))


def _with_its_skill(
    attribute: Attribute, scores: Scores | None, errors: dict[str, float], half_widths: dict[str, float]
) -> Attribute:
    def keeps_skill(head: str) -> bool:
        own, added = (half_widths[head] / HALF_WIDTH_DEVIATIONS) ** 2, errors[head] ** 2
        variance = (scores.rpd * scores.rmse) ** 2 if scores else 2 * own
        return added <= _NEGLIGIBLE * own or own + added <= (1 - LEAST_R2) * variance

    return replace(attribute, skilled=tuple(filter(keeps_skill, attribute.skilled)))


def _with_error(scores: Scores, added: float) -> Scores:
    growth = float(np.hypot(1, added / scores.rmse))
    return Scores(
        samples=scores.samples,
        rmse=scores.rmse * growth,
        rmse_percent=scores.rmse_percent and scores.rmse_percent * growth,
        bias=scores.bias,
        r2=1 - (1 - scores.r2) * growth**2,
        rpd=scores.rpd / growth,
        rpd_class=rpd_class(scores.rpd / growth),
        rpiq=scores.rpiq / growth,
    )


def _widened(area: Area, added: dict[str, dict[str, float]]) -> Area:
    elsewhere = {
        head: {name: float(np.hypot(half, added[name][head])) for name, half in own.items()}
        for head, own in area.elsewhere.items()
    }
    return replace(area, elsewhere=elsewhere)
