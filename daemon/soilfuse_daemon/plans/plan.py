"""A spreading plan: a rule applied to each cell of a field's maps."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.fields.attribute import Bounded, NoValuesError
from soilfuse_daemon.fields.coverage import whole_field
from soilfuse_daemon.fields.field_map import FieldMaps, Mapper
from soilfuse_daemon.fields.grid import Grid
from soilfuse_daemon.fields.model.covariance import HALF_WIDTH_DEVIATIONS
from soilfuse_daemon.plans.inputs import checked_factor
from soilfuse_daemon.plans.rule import Rule
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_MOST_BLANK = 0.2  # of the field, that may get the mean without being asked
_DRAWS, _CELLS_AT_ONCE = 210, 2000  # so that the 5th and the 95th percentile are draws


@dataclass(frozen=True, eq=False)
class Plan:
    """`inputs` are each cell's values in the rule's units. They and the rates' bounds are NaN in a blank cell.

    `mean_rate` is that of the mapped ground. `flat_rate` is the rule at the field's mean values, as one mixed sample
    would give. `weak_inputs` are those whose maps are no better than the field's mean.
    """

    rule: Rule
    maps: FieldMaps
    grid: Grid
    rates: Bounded
    inputs: dict[str, Array]
    mean_rate: float
    flat_rate: float
    blank_rate: float
    weak_inputs: list[str]
    is_flat_advised: bool

    @property
    def is_blank(self) -> Array:
        return np.asarray(np.isnan(self.rates.lo))

    @property
    def hectares(self) -> float:
        return float(self.grid.hectares.sum())

    @property
    def total(self) -> float:
        """In tonnes, or for a liquid in cubic metres."""
        return self.rule.unit.total(self.rates.values, self.grid.hectares)

    def rate_text(self, rate: float) -> str:
        return f"{float(f'{rate:.3g}'):g} {self.rule.unit.text}"

    def total_text(self, total: float) -> str:
        return f"{float(f'{total:.4g}'):g} {self.rule.unit.total_unit}"

    def sentences(self) -> list[str]:
        """They name no command, since a farmer reads them too."""
        rates, hectares, area = self.rates.values, self.grid.hectares, hectares_text(self.hectares)
        flat_total = self.rule.unit.total(np.array(self.flat_rate), hectares)
        sentences = [
            f"{self.rule.file.product}: {self.total_text(self.total)} on {area}, "
            f"at {float(f'{rates.min():.3g}'):g} to {self.rate_text(rates.max())}.",
            f"A flat rate for the field's mean soil would be {self.rate_text(self.flat_rate)}: "
            f"{self.total_text(flat_total)} on {area}.",
        ]
        if (rates == 0).any():
            sentences.append(f"{hectares_text(hectares[rates == 0].sum())} get none.")
        if self.is_blank.any():
            blank = hectares_text(hectares[self.is_blank].sum())
            sentences.append(f"{blank} within the boundary are blank, and get {self._blank_rate_text()}.")
        if self.grid.boundary is None:
            sentences.append("There is no boundary, so only the mapped ground gets a rate.")
        if self.weak_inputs:
            advice = "A flat rate is advised." if self.is_flat_advised else "The plan's pattern rests on the others."
            sentences.append(
                f"The map of {' and '.join(self.weak_inputs)} is no better than the field's mean. {advice}"
            )
        aside = {sample: None for each in self.maps.maps for sample in each.verdict.doubted()}
        if aside:
            sentences.append(f"The maps set aside {listed(aside)}, so no rate follows that result.")
        return sentences

    def _blank_rate_text(self) -> str:
        rate, mean = self.rate_text(self.blank_rate), self.rate_text(self.mean_rate)
        if isinstance(self.rule.file.blank, float):
            return f"{rate}, as stated"
        return f"{rate}, the field's mean" + ("" if rate == mean else f" of {mean} after the rule's least and step")


def hectares_text(hectares: float) -> str:
    return f"{hectares:,.2f} ha" if hectares >= 1 else f"{hectares:.3g} ha"


def make_plan(mapper: Mapper, rule: Rule) -> Plan:
    attributes = {name: each.attribute or name for name, each in rule.inputs.items()}
    try:
        maps = mapper.over_cells(list(attributes.values()))
    except NoValuesError as error:
        raise InputError(
            f"{error} If the lab has another name for an input, give that (`--input {next(iter(attributes))}=NAME`)."
        ) from error
    by_name = {each.model.name.casefold(): each for each in maps.maps}
    used = {name: by_name[attribute.casefold()] for name, attribute in attributes.items()}
    factors = {name: checked_factor(rule, name, each.model) for name, each in used.items()}
    is_mapped = np.isfinite(np.sum([each.estimates.values for each in used.values()], axis=0))
    if maps.grid is None or not is_mapped.any():
        raise InputError(f"No cell has a value of each of {listed(attributes.values())}.")
    mapped = maps.grid[is_mapped]
    inputs = {name: each.estimates[is_mapped].scaled(factors[name]) for name, each in used.items()}
    values = {name: each.values for name, each in inputs.items()}
    rates = _checked(rule, values)
    means = {name: np.average(column, weights=mapped.hectares) for name, column in values.items()}
    mean_rate = round(float(np.average(rates, weights=mapped.hectares)), 6)
    grid = whole_field(mapped)
    cells = mapped.find(grid.centres)
    blank_rate = _blank_rate(rule, mean_rate, float(grid.hectares[cells < 0].sum()), float(grid.hectares.sum()))
    lo, hi = (np.append(bound, np.nan)[cells] for bound in _bounds(rule, inputs, rates))
    weak = {
        name: each.verdict.expected_error * factors[name] for name, each in used.items() if each.verdict.basis == "mean"
    }
    return Plan(
        rule=rule,
        maps=maps,
        grid=grid,
        rates=Bounded(np.append(rates, blank_rate)[cells], lo, hi),
        inputs={name: np.append(column, np.nan)[cells] for name, column in values.items()},
        mean_rate=mean_rate,
        flat_rate=float(np.nan_to_num(rule.rates(means), nan=mean_rate)),
        blank_rate=blank_rate,
        weak_inputs=[used[name].model.name for name in weak],
        is_flat_advised=_is_flat_advised(rule, values, means, weak),
    )


def _checked(rule: Rule, values: Mapping[str, Array]) -> Array:
    rates = rule.rates(values)
    if np.isnan(rates).any():
        cell = np.isnan(rates).argmax()
        soil = {name: column[cell] for name, column in values.items()} | rule.constants
        raise InputError(
            f"{rule.name} gives no rate for {np.isnan(rates).sum()} cells, such as one with "
            f"{' and '.join(f'{name} {value:.4g}' for name, value in soil.items())}. "
            "The soil may lie outside its table, or the formula may divide by zero."
        )
    return rates


def _blank_rate(rule: Rule, mean_rate: float, blank_ha: float, field_ha: float) -> float:
    if rule.file.blank is None and blank_ha > _MOST_BLANK * field_ha:
        raise InputError(
            f"{hectares_text(blank_ha)} of the boundary's {hectares_text(field_ha)} are blank, which is over a fifth. "
            f"State their rate (`--set blank=RATE`). The mapped ground's mean is {mean_rate:.3g} {rule.unit.text}."
        )
    return rule.file.blank if isinstance(rule.file.blank, float) else float(rule.within_limits(np.array(mean_rate)))


def _bounds(rule: Rule, inputs: Mapping[str, Bounded], rates: Array) -> tuple[Array, Array]:
    """90 % of the rates that the rule gives for values drawn from each map's interval, as if the maps erred apart."""
    rng, evenly_spread = np.random.default_rng(0), ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS) / HALF_WIDTH_DEVIATIONS
    steps = {name: rng.permutation(evenly_spread) for name in inputs}
    lo, hi = rates.copy(), rates.copy()
    for start in range(0, len(rates), _CELLS_AT_ONCE):
        part = np.arange(start, min(start + _CELLS_AT_ONCE, len(rates)))
        drawn = rule.rates({name: _drawn(each[part], steps[name]) for name, each in inputs.items()})
        drawn = np.sort(np.where(np.isnan(drawn), rates[part, None], drawn), axis=1)
        lo[part], hi[part] = drawn[:, _DRAWS // 20], drawn[:, -1 - _DRAWS // 20]
    return np.minimum(lo, rates), np.maximum(hi, rates)


def _drawn(estimates: Bounded, steps: Array) -> Array:
    """(cells, draws). A step of 1 reaches the interval's end."""
    values, lo, hi = (each[:, None] for each in (estimates.values, estimates.lo, estimates.hi))
    drawn = values + steps * np.where(steps < 0, values - lo, hi - values)
    lowest: Array = np.where(lo < 0, -np.inf, 0)
    return np.asarray(np.maximum(drawn, lowest))


def _is_flat_advised(
    rule: Rule, values: Mapping[str, Array], means: Mapping[str, Array], weak: Mapping[str, float]
) -> bool:
    """If the inputs that are mapped well move the rate far less than the errors of the `weak` ones would."""
    if len(weak) in (0, len(values)):
        return bool(weak)
    of_the_others = np.nanstd(rule.rates({**values, **{name: means[name] for name in weak}}))
    steps = np.linspace(-(3**0.5), 3**0.5, 21)  # with unit variance
    doubts = [np.nanstd(rule.rates({**means, name: means[name] + steps * error})) for name, error in weak.items()]
    return bool(of_the_others <= np.linalg.norm(doubts) / 2)
