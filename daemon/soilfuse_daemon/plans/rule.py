"""A rule with its settings: from soil values to the rate of a product."""

import keyword
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, floor, isfinite
from typing import Any

import msgspec
import numpy as np

from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.plans.formula import Formula
from soilfuse_daemon.plans.rule_file import Input, RuleFile, Table, read_rule_file
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_LIMITS = ("least", "most", "step", "blank")
_DENSITY, _SOIL_DENSITIES = "density", (0.1, 2.2)  # kg/dm³
_AMOUNTS = {"t": 1000.0, "kg": 1.0, "lb": 0.45359237, "l": 1.0, "m3": 1000.0}  # in kg, or in litres
_AREAS_HA = {"ha": 1.0, "ac": 0.40468564224}


@dataclass(frozen=True)
class RateUnit:
    """`per_hectare` is what a rate of 1 is in kg/ha, or for a liquid in l/ha."""

    text: str
    is_liquid: bool
    per_hectare: float

    @classmethod
    def of(cls, text: str, where: str) -> RateUnit:
        match = re.fullmatch(r"(\w+) ?/ ?(ha|ac)(re)?", unicodedata.normalize("NFKC", text).strip().lower())
        if not match or match[1] not in _AMOUNTS:
            raise InputError(f'{where}: the unit is "{text}". Give {", ".join(_AMOUNTS)} per ha or ac.')
        return cls(text, match[1] in ("l", "m3"), _AMOUNTS[match[1]] / _AREAS_HA[match[2]])

    @property
    def total_unit(self) -> str:
        return "m³" if self.is_liquid else "t"

    def total(self, rates: Array, hectares: Array) -> float:
        return float(np.sum(rates * hectares)) * self.per_hectare / 1000


class Rule:
    """`changes` are what --set says, and `sources` what --input says: an attribute's name, or one value for all."""

    def __init__(self, name: str, changes: Mapping[str, str], sources: Mapping[str, str]) -> None:
        self.name, written = name, read_rule_file(name)
        self.file, self.settings, self.density = _with_changes(written, changes, name)
        self.unit = RateUnit.of(written.unit, name)
        self.inputs = {key: Input(each) if isinstance(each, str) else each for key, each in written.inputs.items()}
        self.constants: dict[str, float] = {}
        self._take_sources(sources)
        self._check_ranges()
        self._tables = {key: _Classes(table, f"{name}: the table {key}") for key, table in written.tables.items()}
        rate, strength = written.rate, written.strength or 100.0
        self._rate = (
            _Classes(rate, f"{name}: the rate") if isinstance(rate, Table) else Formula(str(rate), f"{name}: the rate")
        )
        strength_formula = Formula(str(strength), f"{name}: the strength")
        self._check_names(strength_formula)
        self._strength = float(strength_formula(self.settings))
        if not 1 <= self._strength <= 200:
            raise InputError(f"{name}: the product's strength is {self._strength:g}. Give it in percent, such as 46.")
        self._least, self._most = self._limits()

    def rates(self, values: Mapping[str, Array]) -> Array:
        """Of the product, for the inputs' values in the rule's units. NaN where the rule has none."""
        known: dict[str, Array | float] = {**self.settings, **self.constants, **values}
        known |= {key: table(known) for key, table in self._tables.items()}
        shape = np.broadcast_shapes(*(np.shape(each) for each in values.values()))
        rates = np.broadcast_to(self._rate(known), shape) * 100 / self._strength
        return self.within_limits(np.where(np.isfinite(rates), rates, np.nan))

    def within_limits(self, rates: Array) -> Array:
        step, is_too_little = self.file.step, rates.round(9) < (self.file.least or 0)
        stepped = np.floor(rates / step + 0.5 + 1e-9) * step if step else rates
        limited = np.clip(stepped, self._least, self._most)
        return (
            np.asarray(limited if self.file.below_least == "raise" else np.where(is_too_little, 0.0, limited)).round(6)
            + 0.0
        )

    def _take_sources(self, sources: Mapping[str, str]) -> None:
        for key, source in sources.items():
            if key not in self.inputs:
                raise InputError(f'{self.name} has no input "{key}". Its inputs are {listed(self.inputs)}.')
            if re.fullmatch(r"-?[\d.,]+", source):
                self.constants[key] = _number(key, source)
                del self.inputs[key]
            else:
                self.inputs[key] = msgspec.structs.replace(self.inputs[key], attribute=source)
        if not self.inputs:
            raise InputError(f"{self.name} has no input left that varies over the field. List one under [inputs].")

    def _check_ranges(self) -> None:
        for key, (least, most) in self.file.ranges.items():
            if key not in self.settings:
                raise InputError(f'{self.name} has a range for "{key}", which is none of its settings.')
            if not least <= self.settings[key] <= most:
                raise InputError(
                    f"{key} is {self.settings[key]:g}, and {self.name} takes {least:g} to {most:g}. "
                    "Its file says in what unit."
                )

    def _check_names(self, strength: Formula) -> None:
        plain = [*self.settings, *self.constants, *self.inputs]
        defined = [*plain, *self._tables]
        if wrong := [
            key for key in defined if not key.isidentifier() or keyword.iskeyword(key) or defined.count(key) > 1
        ]:
            raise InputError(
                f'{self.name}: "{wrong[0]}" cannot be a name in a formula, or stands twice. For such an attribute, '
                'write NAME = { unit = "...", attribute = "..." }.'
            )
        uses = [(self._rate.names, defined), (strength.names, list(self.settings))]
        for used, known in [*uses, *((table.names, plain) for table in self._tables.values())]:
            if unknown := [key for key in used if key not in known]:
                raise InputError(f'{self.name} uses "{unknown[0]}" where it has only {listed(known, 20) or "numbers"}.')

    def _limits(self) -> tuple[float, float]:
        """On the step, so that no rate is off it."""
        least, most, step = self.file.least or 0.0, self.file.most or np.inf, self.file.step
        if step:
            least, most = ceil(least / step - 1e-9) * step, floor(most / step + 1e-9) * step if isfinite(most) else most
        if least > most or most == 0:
            raise InputError(f"{self.name}: no rate fits its least, most and step. Correct one.")
        if isinstance(self.file.blank, float) and self.file.blank > (self.file.most or np.inf):
            raise InputError(f"{self.name}: the rate for blank ground is above the most. Correct one.")
        return least, most


class _Classes:
    def __init__(self, table: Table, where: str) -> None:
        self.names, self._edges = list(table.edges), list(table.edges.values())
        shape = tuple(len(edges) + 1 for edges in self._edges)
        if not all((np.diff(edges) > 0).all() and np.isfinite(edges).all() for edges in self._edges):
            raise InputError(f"{where} has edges that do not rise. Put them in order.")
        try:
            self._values = np.array(msgspec.convert(table.values, _nested_floats(len(shape))), float)
        except msgspec.ValidationError, ValueError:
            self._values = np.empty(0)
        if self._values.shape != shape:
            raise InputError(f"{where} needs {' × '.join(map(str, shape))} values: one more than the edges, each way.")

    def __call__(self, values: Mapping[str, Array | float]) -> Array:
        classes = (
            np.searchsorted(edges, np.round(values[name], 9), "right") for name, edges in zip(self.names, self._edges)
        )
        return np.asarray(self._values[tuple(classes)])


def _nested_floats(depth: int) -> Any:
    return list[_nested_floats(depth - 1)] if depth else float  # type: ignore[misc]


def _with_changes(
    file: RuleFile, changes: Mapping[str, str], name: str
) -> tuple[RuleFile, dict[str, float], float | None]:
    """The file with its limits changed, its settings, and the soil's density."""
    settings: dict[str, Any] = dict(file.settings)
    limits: dict[str, Any] = {}
    for key, text in changes.items():
        if key in settings or key == _DENSITY:
            settings[key] = _number(key, text)
        elif key in _LIMITS:
            limits[key] = text if text == "mean" else _number(key, text)
        else:
            raise InputError(f'{name} has no setting "{key}". It has {listed([*settings, *_LIMITS, _DENSITY], 20)}.')
    if required := [key for key, value in settings.items() if value == "required" or not isfinite(value)]:
        options = " ".join(f"--set {key}=VALUE" for key in required)
        raise InputError(
            f"{name} has no default for {' or '.join(required)}. Give a value (`{options}`). The rule explains each."
        )
    density = settings.get(_DENSITY)
    if density is not None and not _SOIL_DENSITIES[0] <= density <= _SOIL_DENSITIES[1]:
        raise InputError(f"The density is {density:g}, which no soil's is. Give it in kg/dm³, such as 1.2.")
    try:
        return msgspec.convert(msgspec.to_builtins(file) | limits, RuleFile), settings, density
    except msgspec.ValidationError as error:
        raise InputError(f"{name} is given a limit that it cannot have (`--set`): {error}.") from error


def _number(key: str, text: str) -> float:
    try:
        if isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise InputError(f'{key} is given as "{text}". Give a number, with a decimal point and no unit.')
