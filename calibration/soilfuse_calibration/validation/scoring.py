"""A finished model's answers, set against new lab values."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from soilfuse_calibration.data.lab_ids import matched_ids, under_lab_ids
from soilfuse_calibration.data.prediction_table import Outcomes, predictions_of
from soilfuse_calibration.data.streamed_library import StreamedLibrary
from soilfuse_calibration.data.tables.lab import Lab
from soilfuse_calibration.data.tables.writing import table_writer
from soilfuse_calibration.data.units import conversion_factor
from soilfuse_calibration.numerics.scores import concordance, r_squared, rmse
from soilfuse_calibration.runtime.flags import Quality
from soilfuse_calibration.runtime.model import Model
from soilfuse_calibration.runtime.model_info import Attribute, lab_mark
from soilfuse_calibration.runtime.notes import listed
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import SENSOR_NAMES, Array, Sensor

_ENDINGS = ("_measured", "", "_lo", "_hi", "_extrapolated", "_residual")
_FEWEST_FOR_A_SPREAD = 3
_OTHER_UNIT_RATIO = 5.0


class Agreement(msgspec.Struct, frozen=True):
    """Withheld values count by their extrapolated estimates, except in `coverage` and `published_rmse`."""

    samples: int
    bias: float
    rmse: float
    concordance: float | None
    r2: float | None
    coverage: float | None
    published_rmse: float | None
    withheld_share: float


@dataclass(frozen=True, eq=False)
class Scoring:
    """How a finished model fared on samples with lab values.

    Attributes
    ----------
    ids, qualities, flags : list of str
    attributes : list of Attribute
        Those of the model's that the lab gave.
    measured, estimates, lo, hi : ndarray of shape (ids, attributes)
        In the model's units. Where a value is withheld, the interval is NaN and the estimate is extrapolated.
    scores : dict of attribute to Agreement
        Its bias, RMSE, Lin's concordance and coverage.
    rejected_share : float
    in_library : list of str
        The ids whose lab values the model was fitted to, and which flatter it.
    notes, advice : list of str
    """

    model: Model
    ids: list[str]
    qualities: list[Quality]
    flags: list[str]
    attributes: list[Attribute]
    measured: Array
    estimates: Array
    lo: Array
    hi: Array
    notes: list[str]
    advice: list[str]

    @cached_property
    def scores(self) -> dict[str, Agreement]:
        columns = zip(self.attributes, self.estimates.T, self.measured.T, self.lo.T, self.hi.T)
        return {
            attribute.name: _agreement(estimates[both], measured[both], lo[both], hi[both])
            for attribute, estimates, measured, lo, hi in columns
            if (both := np.isfinite(estimates + measured)).any()
        }

    @property
    def rejected_share(self) -> float:
        return self.qualities.count("rejected") / len(self.ids)

    @cached_property
    def in_library(self) -> list[str]:
        marks = self.model.info.provenance.lab_marks
        seen = {marks[start : start + 4] for start in range(0, len(marks), 4)}
        return [
            sample
            for sample, values in zip(self.ids, self.measured)
            if all(lab_mark(sample, value) in seen for value in values[np.isfinite(values)].tolist())
        ]

    def summary(self) -> dict[str, object]:
        """What `score --scores` writes."""
        return {
            "model": self.model.id,
            "samples": len(self.ids),
            "rejected_share": self.rejected_share,
            "units": {attribute.name: attribute.unit for attribute in self.attributes},
            "scores": self.scores,
            "in_library": self.in_library,
            "notes": self.notes,
        }

    def write_residuals(self, path: str | Path) -> None:
        """What `score --out` writes. A residual is the estimate less the lab's value."""
        is_published = np.isfinite(self.lo)
        published, withheld = (np.where(which, self.estimates, np.nan) for which in (is_published, ~is_published))
        numbers = np.dstack([self.measured, published, self.lo, self.hi, withheld, self.estimates - self.measured])
        headings = ["id", "quality", "flags", *(each.name + end for each in self.attributes for end in _ENDINGS)]
        with table_writer(Path(path), headings) as write:
            for texts, own in zip(zip(self.ids, self.qualities, self.flags), numbers):
                write(texts, own.ravel().tolist())


def score_library(model: Model, library: StreamedLibrary, lab: Lab, library_fields: Mapping[str, str]) -> Scoring:
    """`library` is on the model's axes, and `library_fields` is by its ids."""
    notes = [*library.labels.notes, *lab.notes]
    attributes, values = _in_the_models_units(model, lab, notes)
    named = under_lab_ids(library.labels, lab)
    matched, row_of = matched_ids(named, lab, notes), {sample: row for row, sample in enumerate(lab.ids)}
    rows = [i for i, sample in enumerate(named.ids) if sample in matched and np.isfinite(values[row_of[sample]]).any()]
    if not rows:
        raise InputError(f"No sample in {named.name} has a lab value of {listed([each.name for each in attributes])}.")
    places = {own: named.places[sample] for own, sample in zip(library.labels.ids, named.ids) if sample in named.places}
    library = replace(library, labels=replace(library.labels, places=places)).only(np.array(rows))
    outcomes, qualities, flags, lacking = Outcomes(), [], [], Counter[Sensor]()
    answers = np.empty((3, len(rows), len(attributes)))
    for row, (_, each) in enumerate(predictions_of(model, library, library_fields)):
        outcomes.add(each)
        lacking.update(set(model.layout.sensors) - set(each.sensors))
        qualities.append(each.quality)
        flags.append(";".join(each.flags))
        for answer, own in zip(answers, (each.values | each.extrapolated, each.lo, each.hi)):
            answer[row] = [own.get(attribute.name) for attribute in attributes]
    ids = [named.ids[row] for row in rows]
    measured, (estimates, lo, hi) = values[[row_of[sample] for sample in ids]], answers
    scoring = Scoring(model, ids, qualities, flags, attributes, measured, estimates, lo, hi, notes, outcomes.advice())
    if not scoring.scores:
        raise InputError(" ".join([f"No sample in {named.name} has a usable scan.", *notes[:5]]))
    notes += _doubts_of_units(scoring)
    notes += [
        f"{count} samples have no usable {SENSOR_NAMES[sensor]} scan. The expected RMSE is for samples that have one."
        for sensor, count in lacking.items()
    ]
    return scoring


def _in_the_models_units(model: Model, lab: Lab, notes: list[str]) -> tuple[list[Attribute], Array]:
    """The attributes that both have, and the lab's values of them."""
    columns = {name.casefold(): i for i, name in enumerate(lab.attributes)} | {
        n: i for i, n in enumerate(lab.attributes)
    }
    attributes, values = [], []
    for attribute in model.info.attributes:
        if (column := columns.get(attribute.name, columns.get(attribute.name.casefold()))) is None:
            continue
        unit = lab.units[column]
        factor = conversion_factor(unit, attribute.unit) if unit and attribute.unit else 1.0
        if factor is None:
            raise InputError(
                f"The lab gives {attribute.name} in {unit}, and the model in {attribute.unit}, which cannot be "
                "converted. Convert the lab's values, or leave it out with --targets."
            )
        if factor != 1:
            notes.append(f"{attribute.name} is converted from {unit} to the model's {attribute.unit}.")
        attributes.append(attribute)
        values.append(lab.values[:, column] * factor)
    if not attributes:
        raise InputError(
            f"The model predicts {listed(model.names, 30)}, and the lab gives {listed(lab.attributes, 30)}. "
            "Give a column the model's name with --rename OLD=NEW."
        )
    if lacking := [each.name for each in model.info.attributes if each not in attributes]:
        notes.append(f"Not scored: {listed(lacking, 30)}. For a column under another name, add --rename OLD=NEW.")
    return attributes, np.column_stack(values)


def _doubts_of_units(scoring: Scoring) -> list[str]:
    notes = []
    for attribute, estimates, measured in zip(scoring.attributes, scoring.estimates.T, scoring.measured.T):
        both = (estimates > 0) & (measured > 0)
        ratio = float(np.median(measured[both] / estimates[both])) if both.any() else 1.0
        if not 1 / _OTHER_UNIT_RATIO < ratio < _OTHER_UNIT_RATIO:
            notes.append(f"The lab's {attribute.name} is {ratio:.2g} times the model's. Check that their units agree.")
    return notes


def _agreement(estimates: Array, measured: Array, lo: Array, hi: Array) -> Agreement:
    published = np.isfinite(lo)
    has_spread = len(measured) >= _FEWEST_FOR_A_SPREAD and np.ptp(measured) > 0
    return Agreement(
        samples=len(measured),
        bias=float(np.mean(estimates - measured)),
        rmse=rmse(estimates, measured),
        concordance=concordance(estimates, measured) if has_spread else None,
        r2=r_squared(estimates, measured) if has_spread else None,
        coverage=float(((lo <= measured) & (measured <= hi))[published].mean()) if published.any() else None,
        published_rmse=rmse(estimates[published], measured[published]) if published.any() else None,
        withheld_share=float(1 - published.mean()),
    )
