"""What a map rests on and how far it can be trusted, as figures and in words."""

from dataclasses import replace
from typing import Literal

import msgspec
import numpy as np

from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.fields.attribute import AttributeModel
from soilfuse_daemon.fields.model.choice import BagPlanner
from soilfuse_daemon.fields.model.covariance import HALF_WIDTH_DEVIATIONS
from soilfuse_daemon.fields.model.estimators import ERROR_WITHIN_A_FIELD, Layer
from soilfuse_daemon.fields.model.ground import NOISE_MEDIAN
from soilfuse_daemon.fields.model.posterior import Posterior
from soilfuse_drivers.scans import Array

Basis = Literal["library", "spectra", "position", "mean"]
_MORE_BAGS = 5
_CLEAR_GAIN = 0.7  # of the error of the field's mean
_WORTH_NAMING = 0.97  # of the error without it


class SetAside(msgspec.Struct, frozen=True):
    """A bag or stop that disagrees with all else. One that the user has `insisted` on shows as a patch."""

    id: str
    kind: Literal["bag", "stop"]
    value: float
    expected: float | None
    insisted: bool


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    """`basis` is what gives the map its pattern, or "mean" if it is no better than the mean of the bags.

    The errors are RMSEs in the attribute's unit. Those with each bag left out are None with under two bags.
    """

    attribute: str
    unit: str
    basis: Basis
    bags: int
    stops: int
    spectra: int
    library_values: int
    error_left_out: float | None
    error_of_the_mean: float | None
    expected_error: float
    expected_error_with_five_more_bags: float
    set_aside: list[SetAside]
    notes: list[str]

    def sentences(self) -> list[str]:
        """They name no command, since a farmer reads them too."""
        return [self._rests_on(), self._error(), self._gain(), *map(self._disagreement, self.set_aside), *self.notes]

    def trust(self) -> tuple[str, str]:
        """In a few words, and in a sentence."""
        if self.basis == "mean":
            return "Use the mean only", "The bags do not bear this pattern out. Treat the whole field as its mean."
        if self.error_left_out is None or self.error_of_the_mean is None or self.bags < 5:
            if self.bags:
                return "Level checked only", "The lab's results set the level. They are too few to check the pattern."
            return (
                "Not checked by a lab",
                "No lab result from this field checks it, so the whole map may lie too high or too low.",
            )
        if self.error_left_out <= _CLEAR_GAIN * self.error_of_the_mean:
            return (
                "Clear pattern",
                "The bags bear the pattern out: the map is clearly better than one value for the field.",
            )
        return "Broad pattern only", "The map is somewhat better than one value for the field. Go by its broad pattern."

    def doubted(self) -> list[str]:
        """The ids of what was set aside, and not insisted on."""
        return [each.id for each in self.set_aside if not each.insisted]

    def amount(self, value: float, digits: int = 2) -> str:
        return f"{float(f'{value:.{digits}g}'):g} {self.unit}".strip()

    def gap(self, value: float) -> str:
        """An error in percent would read as a share of the value."""
        return self.amount(value).replace("%", "percentage points") if self.unit == "%" else self.amount(value)

    def _rests_on(self) -> str:
        counts = {"bag": self.bags, "stop": self.stops, "scanned point": self.spectra}
        sources = [f"{count:,} {name}{'' if count == 1 else 's'}" for name, count in counts.items() if count]
        if self.library_values:
            sources.append(f"a library model's values at {self.library_values:,} points")
        spectra = "The spectra do no better than" if self.spectra else "With no usable spectra, this is"
        fallback = {
            "position": f" {spectra} kriging between the bags.",
            "mean": " Nothing does better than the field's mean: take it as one value for all.",
        }
        named = f"{', '.join(sources[:-1])} and {sources[-1]}" if len(sources) > 1 else sources[0]
        return f"It rests on {named}.{fallback.get(self.basis, '')}"

    def _error(self) -> str:
        if self.error_left_out is None or self.error_of_the_mean is None:
            checked = "One bag sets its level, and none checks it." if self.bags else "No bag checks it."
            return f"{checked} Expect an error of {self.gap(self.expected_error)}."
        return (
            f"With each bag left out it errs by {self.gap(self.error_left_out)}, "
            f"and the field's mean by {self.gap(self.error_of_the_mean)}."
        )

    def _gain(self) -> str:
        gain = 1 - self.expected_error_with_five_more_bags / self.expected_error if self.expected_error else 0.0
        return f"Five more bags would lower its error by about {100 * gain:.0f} %."

    def _disagreement(self, each: SetAside) -> str:
        expected = "" if each.expected is None else f", where all else says {self.amount(each.expected, 3)}"
        outcome = "It is shown as a patch of its own." if each.insisted else "It is set aside."
        return f"{each.kind.capitalize()} {each.id} is {self.amount(each.value, 4)}{expected}. {outcome}"


def verdict_on(model: AttributeModel) -> Verdict:
    ground, bags = model.evidence.ground, model.bags
    error = error_of_the_mean = None
    basis: Basis = "library"
    if bags and bags.posterior and len(bags.kept) > 1:
        values = bags.posterior.observed.values
        error = _rms(bags.posterior.left_out().errors)
        error_of_the_mean = _rms((values - values.mean()) * len(values) / (len(values) - 1))
        if not bags.leans:
            basis = _basis(bags.posterior, error, error_of_the_mean)
    expected, with_more = _expected_errors(model)
    uses_spectra = bool(ground.scores and (bags or model.stops))
    return Verdict(
        attribute=model.name,
        unit=model.unit,
        basis=basis,
        bags=len(bags.kept) if bags else 0,
        stops=len(model.stops.kept) if model.stops else 0,
        spectra=max(len(own.points) for own in ground.scores.values()) if uses_spectra else 0,
        library_values=model.survey.count if model.survey else 0,
        error_left_out=error,
        error_of_the_mean=error_of_the_mean,
        expected_error=expected,
        expected_error_with_five_more_bags=with_more,
        set_aside=[*_set_aside(bags, "bag"), *_set_aside(model.stops, "stop"), *_wild_samples(model)],
        notes=[*model.notes, *_left_out_bags(model)],
    )


def _basis(posterior: Posterior, error: float, error_of_the_mean: float) -> Basis:
    if error >= _WORTH_NAMING * error_of_the_mean:
        return "mean"
    spatial = [part for part in posterior.prior.parts if part.source == "position"]
    kriging = Posterior(replace(posterior.prior, parts=spatial, slopes=(0.0,)), posterior.observed)
    if error >= _WORTH_NAMING * _rms(kriging.left_out().errors):
        return "position"
    return "spectra" if any(part.source == "spectra" for part in posterior.prior.parts) else "library"


def _expected_errors(model: AttributeModel) -> tuple[float, float]:
    """Over the field: now, and with five more bags where they would tell most."""
    ground, bags = model.evidence.ground, model.bags
    bounded = model.at(ground.sample)
    halves = np.maximum(bounded.hi - bounded.values, bounded.values - bounded.lo)
    expected = _rms(halves[np.isfinite(halves)]) / HALF_WIDTH_DEVIATIONS
    if bags and bags.posterior:
        sites = bags.with_baseline(ground.sample)[0].followed_by(bags.posterior.observed.sites)
        planner = BagPlanner(bags.posterior.prior.parts, *bags.posterior.mean_weights(), sites, len(bags.kept))
        before = planner.error_with([])
    else:
        medians = np.array([*(part.median for part in ground.parts), NOISE_MEDIAN])
        weights = ERROR_WITHIN_A_FIELD**2 * medians / medians.sum()
        planner, before = BagPlanner(ground.parts, weights[:-1], weights[-1], ground.sample, 0), 1.0
    count = min(_MORE_BAGS, len(ground.sample))
    after = planner.error_with(planner.choose(count, np.ones(len(ground.sample), bool)))
    return expected, expected * min(after / before, 1.0)


def _set_aside(layer: Layer | None, kind: Literal["bag", "stop"]) -> list[SetAside]:
    if layer is None:
        return []
    ids, values = layer.evidence.ids, layer.evidence.values
    return [
        SetAside(ids[row], kind, float(values[row]), float(expected), ids[row] in layer.evidence.insisted)
        for row, expected in zip(layer.disagreeing.tolist(), layer.expected)
    ]


def _wild_samples(model: AttributeModel) -> list[SetAside]:
    """Of a survey of station samples. A track's stray values are too many and too small a matter to name."""
    points = model.evidence.survey.points
    if model.survey is None or points.is_moving.any():
        return []
    return [SetAside(points.ids[point], "stop", value, None, False) for point, value in model.survey.wild.items()]


def _left_out_bags(model: AttributeModel) -> list[str]:
    unplaced = [key[1] for key in model.evidence.unplaced_bags if model.lab and key in model.lab.values]
    return (
        [f"Bags that are voided, have no position or lie far from every scan are left out: {listed(unplaced)}."]
        if unplaced
        else []
    )


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2))) if len(values) else 0.0
