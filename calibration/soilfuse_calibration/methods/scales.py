"""The scale that each attribute is fitted on: raw, root, log, or a power between them (Box and Cox 1964).

The curve holds from the lowest lab value to the ninth decile, and goes on as a straight line. A true logarithm
would turn a small error on a rich soil into an enormous one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from soilfuse_calibration.graph.expression import Expr, evaluate, source
from soilfuse_calibration.methods.formula import likelihood_shares
from soilfuse_drivers.scans import Array

ScaleName = Literal["raw", "root", "log"]
POWERS: dict[ScaleName, float] = {"raw": 1.0, "root": 0.5, "log": 0.01}  # as good as 0, and the same arithmetic

_OFFSET = 0.05  # of the mean, so that a lab value of zero has a logarithm
_CURVED_UP_TO = 0.9
_NEARLY_RAW = 0.85  # so slight a curve gains nothing, and would spoil a very precise straight line
_INTERCEPT = 100.0  # as a constant kernel; without it, the others' mean would give a left-out value away
_NOISES = np.geomspace(1e-4, 1, 9)


@dataclass(frozen=True, eq=False)
class Scales:
    """For each attribute. `low` and `high` are where its curve ends, in shares of the `unit` plus the offset."""

    power: Array
    unit: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, targets: Array, powers: Array) -> Scales:
        """An attribute stays raw if it goes below zero, or if nearly all its values are its lowest, a lab's limit."""
        lowest, decile = np.quantile(targets, [0, _CURVED_UP_TO], axis=0)
        is_curved = (powers < _NEARLY_RAW) & (lowest >= 0) & (decile > lowest)
        unit = np.where(is_curved, targets.mean(axis=0), 1.0)
        low, high = np.where(is_curved, np.array([lowest, decile]) / unit + _OFFSET, 1.0)
        return cls(np.where(is_curved, powers, 1.0), unit, low, high)

    @classmethod
    def joined(cls, parts: Sequence[Scales], order: Array) -> Scales:
        columns = zip(*((each.power, each.unit, each.low, each.high) for each in parts))
        return cls(*(np.concatenate(own)[order] for own in columns))

    def scaled(self, targets: Array) -> Array:
        shares = targets / self.unit + _OFFSET
        curved = np.clip(shares, self.low, self.high)
        scaled = self._curve(curved) + (shares - curved) * curved ** (self.power - 1)
        return np.where(self.power == 1, targets, scaled)

    def in_lab_units(self, scaled: Expr) -> Expr:
        if (is_raw := self.power == 1).all():
            return scaled
        curved = scaled.at_least(self._curve(self.low)).at_most(self._curve(self.high))
        powered = curved * self.power + 1
        shares = (powered.map("Log") * (1 / self.power)).map("Exp")
        shares = shares * ((scaled - curved) / powered + 1)
        return shares * self.unit - np.where(is_raw, 1.0, _OFFSET * self.unit)

    def values_in_lab_units(self, scaled: Array) -> Array:
        given = source("scaled", len(self.power))
        return evaluate([self.in_lab_units(given)], {given: scaled})[0]

    def bias(self, predictions: Array, targets: Array) -> Array:
        """How far the mean on a curved scale lies below the mean in the lab's units, given the errors on it.

        The formula for normal errors is far too large where most values are zero, so the shortfall seen limits it.
        """
        is_known = np.isfinite(predictions).all(axis=1)
        predictions, targets = predictions[is_known], targets[is_known]
        if_normal = (1 - self.power) * np.mean((predictions - targets) ** 2, axis=0) / 2
        plain, raised, true = (
            self.values_in_lab_units(each).mean(axis=0) for each in (predictions, predictions + if_normal, targets)
        )
        return np.asarray(if_normal * np.clip((true - plain) / np.maximum(raised - plain, 1e-300), 0, 1))

    def errors_in_lab_units(self, predictions: Array, targets: Array) -> Array:
        """Each attribute's RMSE, from scaled values of both."""
        unbiased = predictions + self.bias(predictions, targets)
        errors = self.values_in_lab_units(unbiased) - self.values_in_lab_units(targets)
        return np.asarray(np.sqrt(np.mean(errors**2, axis=0)))

    def _curve(self, shares: Array) -> Array:
        return np.asarray((shares**self.power - 1) / self.power)


def weighed_powers(names: Sequence[ScaleName], targets: Array, kernels: Iterable[Array]) -> Array:
    """Each attribute's mean of these scales' powers, weighed by their errors in the lab's units.

    A scale's error is the least that ridge regression on any of the kernels has, with each sample left out in turn.
    """
    candidates = [Scales.of(targets, np.full(targets.shape[1], POWERS[name])) for name in names]
    scales, repeated = Scales.joined(candidates, np.arange(len(names) * targets.shape[1])), np.tile(targets, len(names))
    scaled = scales.scaled(repeated)
    errors = [scales.errors_in_lab_units(_left_out(kernel, scaled), scaled) for kernel in kernels]
    shares = likelihood_shares(np.min(errors, axis=0).reshape(len(names), -1), len(targets))
    return np.asarray(np.array([POWERS[name] for name in names]) @ shares)


def _left_out(kernel: Array, targets: Array) -> Array:
    """In closed form, and with the noise that suits each column best."""
    strengths, directions = np.linalg.eigh(kernel + _INTERCEPT * kernel.diagonal().mean())
    inverses = 1 / (np.maximum(strengths, 0) + _NOISES[:, None])
    along = directions.T @ (targets - targets.mean(axis=0))
    residuals = directions @ (along * inverses[:, :, None]) / (inverses @ directions.T**2)[:, :, None]
    best = (residuals**2).sum(axis=1).argmin(axis=0)
    return np.asarray(targets - residuals[best, :, np.arange(len(best))].T)


def scale_name(power: float) -> str:
    named = [name for name, own in POWERS.items() if abs(own - power) < 0.05]
    return named[0] if named else f"power {power:.1f}"
