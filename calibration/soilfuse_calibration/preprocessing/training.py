"""The samples that one fit may learn from, and the features that chains of steps make of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
import numpy as np

from soilfuse_calibration.graph.expression import CHUNK_ROWS, Expr, concat, evaluate
from soilfuse_calibration.graph.picked_rows import PickedRows, Rows
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_drivers.scans import Array, Sensor


@dataclass(frozen=True, eq=False)
class Signal:
    """One spectrum, or one beam's, part of the way through a chain. `axis` is in nm or keV."""

    expr: Expr
    axis: Array


class Step(msgspec.Struct, frozen=True, tag_field="step", forbid_unknown_fields=True):
    """A step takes one signal for each beam (vis-NIR has one) and gives the same."""

    def apply(self, signals: list[Signal], training: Training) -> list[Signal]:
        return [self.transform(signal, training) for signal in signals]

    def transform(self, signal: Signal, training: Training) -> Signal:
        return signal


@dataclass(eq=False)
class Training:
    """Training rows. A step that learns anything learns it from these, so nothing held out can leak in.

    `moisture` is (dry, wet) rows of the same soils. With it, every vis-NIR chain ends in EPO.
    """

    layout: Layout
    spectra: Expr
    rows: Rows
    weights: Array
    moisture: tuple[Array, Array] | None = None
    epo_rank: int = 0
    _chains: dict[tuple[Sensor, tuple[Step, ...]], list[Signal]] = field(default_factory=dict)
    _features: dict[tuple[Sensor, tuple[Step, ...]], Signal] = field(default_factory=dict)
    _values: dict[Expr, Array] = field(default_factory=dict)

    @cached_property
    def mean_row(self) -> Array:
        chunks = (slice(start, start + CHUNK_ROWS) for start in range(0, len(self.rows), CHUNK_ROWS))
        return np.asarray(sum(self.weights[chunk] @ self.rows[chunk] for chunk in chunks) / self.weights.sum())

    def values(self, expr: Expr) -> Array:
        if expr not in self._values:
            self._values[expr] = self.run(expr, self.rows)
        return self._values[expr]

    def values_at(self, expr: Expr, numbers: Array) -> Array:
        """For some of the rows, and without keeping them."""
        known = {self.spectra: self.rows, **self._values}
        return evaluate([expr], {own: PickedRows(rows, numbers) for own, rows in known.items()})[0]

    def forget(self, *exprs: Expr) -> None:
        """Frees values that are large, and cheap to work out again."""
        for expr in exprs:
            self._values.pop(expr, None)

    def run(self, expr: Expr, rows: Rows) -> Array:
        known = self._values if rows is self.rows else {}
        return evaluate([expr], {self.spectra: rows, **known})[0]

    def signals(self, sensor: Sensor, steps: Sequence[Step] = ()) -> list[Signal]:
        key = (sensor, tuple(steps))
        if key not in self._chains:
            self._chains[key] = (
                steps[-1].apply(self.signals(sensor, steps[:-1]), self)
                if steps
                else [Signal(self.spectra[columns], axis) for columns, axis in self.layout.parts(sensor)]
            )
        return self._chains[key]

    def features(self, sensor: Sensor, steps: Sequence[Step]) -> Signal:
        """The end of a chain, with the beams side by side."""
        key = (sensor, tuple(steps))
        if key not in self._features:
            known = set(self._values)
            signals = self.signals(sensor, steps)
            expr = concat([signal.expr for signal in signals])
            if sensor == "visnir" and self.moisture is not None:
                expr = self._without_moisture(expr, *self.moisture)
            if (
                on_the_way := self._values.keys() - known - {expr}
            ):  # what the steps learned from is large, and done with
                self.values(expr)
                self.forget(*on_the_way)
            self._features[key] = Signal(expr, np.concatenate([signal.axis for signal in signals]))
        return self._features[key]

    def _without_moisture(self, expr: Expr, dry: Array, wet: Array) -> Expr:
        """External parameter orthogonalisation: remove the main directions in which wetting moves a soil."""
        rank = min(self.epo_rank, len(dry), expr.width - 1)
        directions = np.linalg.svd(self.run(expr, wet) - self.run(expr, dry), full_matrices=False)[2][:rank]
        return expr - (expr @ directions.T) @ directions
