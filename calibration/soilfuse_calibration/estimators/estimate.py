"""One method's or one head's estimates of every attribute, from the spectra to the lab's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from soilfuse_calibration.graph.expression import Expr
from soilfuse_calibration.methods.formula import Formula, add_up
from soilfuse_calibration.methods.neighbours import Neighbours
from soilfuse_calibration.methods.scales import Scales
from soilfuse_drivers.scans import Array


@dataclass(frozen=True, eq=False)
class Estimate:
    """The formula, blended with any `neighbours`, gives values on the `scales` that lie `bias` too low."""

    formula: Formula
    neighbours: Neighbours | None
    bias: Array
    scales: Scales

    @classmethod
    def side_by_side(cls, parts: Sequence[Estimate], columns: Array | None = None) -> Estimate:
        """As one, so that the graph multiplies each feature once. `columns` says where each of theirs goes."""
        widths = [len(part.bias) for part in parts]
        places = np.arange(sum(widths)) if columns is None else columns
        order = np.argsort(places)
        own_places = np.split(places, list(accumulate(widths[:-1])))
        neighbours = [part.neighbours for part in parts if part.neighbours]
        return cls(
            add_up(part.formula.placed(own, len(places)) for part, own in zip(parts, own_places)),
            Neighbours.joined(neighbours, order) if neighbours else None,
            np.concatenate([part.bias for part in parts])[order],
            Scales.joined([part.scales for part in parts], order),
        )

    def expression(self) -> Expr:
        scaled = self.formula.expression()
        if self.neighbours:
            scaled = self.neighbours.blended(scaled)
        return self.scales.in_lab_units(scaled + self.bias if self.bias.any() else scaled)
