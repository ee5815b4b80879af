"""XRF counting noise: a channel's rate has variance rate ÷ live time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from soilfuse_calibration.graph.expression import Expr, concat, evaluate, source
from soilfuse_calibration.graph.picked_rows import Rows
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_drivers.scans import Array

_LONGEST_S = 3600.0
_SIMULATED_ROWS = 400
_SIMULATED_SHARE = 0.1  # of the library's time: short enough to matter, long enough to stay near linear


def library_seconds(layout: Layout, rows: Rows, beam: int) -> float:
    """The live time of a library's spectra: as stated, or else as their channel-to-channel noise shows."""
    if stated := layout.beams[beam]:
        return stated.duration_s
    rates = rows[:: -(-len(rows) // 100)][:, layout.parts("xrf")[beam][0]]
    # In threes, because correcting the energy scale has smoothed each channel with its neighbours.
    rates = rates[:, : rates.shape[1] // 3 * 3].reshape(len(rates), -1, 3).sum(axis=2)
    level, roughness = rates.mean(axis=0)[1:-1], np.diff(rates, 2).var(axis=0)
    usable = (level >= np.median(level if len(level) else 0)) & (roughness > 0) & (level > 0)
    # A second difference of independent channels has six times their variance.
    return min(float(np.median(6 * level[usable] / roughness[usable])), _LONGEST_S) if usable.any() else _LONGEST_S


def spread_over(rows: int, count: int) -> Array:
    """`count` row numbers, evenly spread, with repeats if there are too few rows."""
    return np.arange(count) * rows // count


def rescan(rows: Array, layout: Layout, seconds: Sequence[float], rng: np.random.Generator) -> Array:
    """Rows with the counting noise of a scan of `seconds` a beam added. An endless beam is left as it is."""
    noisy = rows.copy()
    for (columns, _), time_s in zip(layout.parts("xrf"), seconds):
        if np.isfinite(time_s):
            noisy[:, columns] = rng.poisson(np.maximum(rows[:, columns], 0) * time_s) / time_s
    return noisy


@dataclass(eq=False)
class CountingNoise:
    """Carries a scan's counting noise through any expression, by simulating shorter scans of a library."""

    layout: Layout
    spectra: Expr
    rows: Array

    @cached_property
    def seconds(self) -> Array:
        return np.array([library_seconds(self.layout, self.rows, beam) for beam in range(len(self.layout.beams))])

    @cached_property
    def live_time(self) -> Expr:
        return source("live_time_s", len(self.layout.beams))

    @cached_property
    def total_rates(self) -> Expr:
        return concat([self.spectra[columns].reduce("Sum") for columns, _ in self.layout.parts("xrf")]).at_least(1e-9)

    @cached_property
    def excess(self) -> Expr:
        """For each beam, the variance that a scan has beyond the library's, as 1 ÷ counts."""
        extra = (self.live_time.at_least(1e-9).map("Reciprocal") - 1 / self.seconds).at_least(0)
        return extra / self.total_rates

    def rise(self, statistics: Expr) -> Expr:
        """How far this scan's noise may lift sums of squares."""
        rises = [np.quantile(change * counts, 0.99, axis=0) for _, change, counts in self.changes(statistics)]
        return self.excess @ np.maximum(rises, 0)

    def changes(self, expr: Expr) -> list[tuple[Array, Array, Array]]:
        """For each beam: the expression on library rows, its change in shorter scans, and the counts in those."""
        clean, totals = evaluate([expr, self.total_rates], {self.spectra: self._sample})
        return [
            (clean, evaluate([expr], {self.spectra: noisy})[0] - clean, totals[:, [beam]] * time_s)
            for beam, (noisy, time_s) in enumerate(self._rescans)
        ]

    @cached_property
    def _sample(self) -> Array:
        return np.asarray(self.rows[spread_over(len(self.rows), _SIMULATED_ROWS)])

    @cached_property
    def _rescans(self) -> list[tuple[Array, float]]:
        rng = np.random.default_rng(0)
        times = np.where(np.eye(len(self.seconds)), self.seconds * _SIMULATED_SHARE, np.inf)
        return [(rescan(self._sample, self.layout, each, rng), each.min()) for each in times]
