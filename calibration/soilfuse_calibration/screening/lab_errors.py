"""Gross errors among lab values: a slipped decimal point, or a whole batch that reads high.

Each value is set against a quick, robust ridge regression on the other samples' spectra.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

from soilfuse_calibration.numerics.splits import FEWEST_SAMPLES
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_calibration.screening.likeness import spectral_coordinates
from soilfuse_drivers.scans import Array

_COMPONENTS = 25
_PENALTIES = np.geomspace(1e-4, 10, 11)  # as shares of the strongest direction's variance
_ROBUST_STEPS = 4
_TAMED_DEVIATIONS = 3.0
_GROSS_DEVIATIONS = 6.0
_LONE_TIMES_THE_REST, _LONE_SHARE_OF_LIMIT = 1.5, 0.7  # a value far above all others would rule the fit
_BATCH_STANDARD_ERRORS = 4.5
_FEWEST_IN_A_BATCH = 8
_UNIT_RATIO = 5.0
_MOST_TOLD_BY_SPECTRA = 0.25  # of the variance of being in a batch


@dataclass(frozen=True, eq=False)
class GrossValue:
    """`row` and `attribute` number it among the lab values. `expected` is what the spectra suggest."""

    row: int
    attribute: int
    expected: float


@dataclass(frozen=True, eq=False)
class ShiftedBatch:
    """`shift` is how much higher it reads than the other batches, for like spectra.

    If its spectra set it apart as well, its soil may truly differ, as another field's does. It then `is_kept`.
    """

    batch: int
    attribute: int
    rows: Array
    shift: float
    is_kept: bool


@dataclass(frozen=True, eq=False)
class LabErrors:
    values: tuple[GrossValue, ...] = ()
    batches: tuple[ShiftedBatch, ...] = ()

    def removed_from(self, targets: Array) -> Array:
        kept = targets.copy()
        for value in self.values:
            kept[value.row, value.attribute] = np.nan
        for batch in self.batches:
            if not batch.is_kept:
                kept[batch.rows, batch.attribute] = np.nan
        return kept


def find_lab_errors(training: Training, targets: Array, soils: Array, batches: Array) -> LabErrors:
    """`batches` numbers each value's batch, as (samples, attributes), with -1 for one that is not to be doubted."""
    coordinates = spectral_coordinates(training, _COMPONENTS)
    gross: list[GrossValue] = []
    shifted: list[ShiftedBatch] = []
    ridges: dict[bytes, _Ridge] = {}
    for attribute, values in enumerate(targets.T):
        known = np.flatnonzero(np.isfinite(values))
        # One row for each value that a soil was given, or its copies would vouch for each other.
        _, firsts, copy_of = np.unique(
            np.column_stack([soils[known], values[known]]), axis=0, return_index=True, return_inverse=True
        )
        rows = known[firsts]
        if len(rows) <= FEWEST_SAMPLES:
            continue
        is_gross, expected = _gross(ridges.setdefault(rows.tobytes(), _Ridge(coordinates[rows])), values[rows])
        for copy in np.flatnonzero(is_gross[copy_of]):
            gross.append(GrossValue(int(known[copy]), attribute, float(expected[copy_of[copy]])))
        rows, own = rows[~is_gross], batches[:, attribute]
        for batch, shift, is_kept in _shifted_batches(coordinates[rows], targets[rows], attribute, own[rows]):
            shifted.append(ShiftedBatch(batch, attribute, known[own[known] == batch], shift, is_kept))
    return LabErrors(tuple(gross), tuple(shifted))


@dataclass(eq=False)
class _Ridge:
    """Ridge regression whose predictions for each sample come from the others, in closed form."""

    coordinates: Array

    @cached_property
    def _directions(self) -> tuple[Array, Array]:
        """Orthonormal (samples, directions), the constant first, and each penalty's share of each."""
        basis, singular, _ = np.linalg.svd(self.coordinates - self.coordinates.mean(axis=0), full_matrices=False)
        variances = singular**2
        shares = variances / (variances + _PENALTIES[:, None] * variances[0] + 1e-300)
        constant = np.full(len(basis), len(basis) ** -0.5)
        return np.column_stack([constant, basis]), np.column_stack([np.ones(len(shares)), shares])

    @cached_property
    def _leverages(self) -> Array:
        basis, shares = self._directions
        return np.asarray(shares @ (basis**2).T)

    def residuals(self, values: Array) -> Array:
        """(penalties, samples), of the fit on all samples."""
        basis, shares = self._directions
        return np.asarray(values - (shares * (values @ basis)) @ basis.T)

    def left_out_errors(self, values: Array) -> Array:
        return np.asarray(self.residuals(values) / (1 - self._leverages))

    def shift(self, values: Array, is_member: Array) -> tuple[float, float]:
        """How much higher some samples read than the rest, and that in standard errors: 0 if within a usual error."""
        member = is_member.astype(float)
        # For each penalty, it is a coefficient that the ridge does not shrink.
        information = self.residuals(member) @ member
        shifts = self.residuals(values) @ member / information
        deviations = (self.left_out_errors(values) - shifts[:, None] * self.left_out_errors(member)).std(axis=1)
        best = deviations.argmin()
        size = abs(shifts[best]) / max(deviations[best], 1e-300)
        return float(shifts[best]), float(size * np.sqrt(information[best])) if size > 1 else 0.0

    def explained(self, values: Array) -> float:
        return float(1 - (self.left_out_errors(values) ** 2).mean(axis=1).min() / values.var())

    def robust_errors(self, values: Array) -> tuple[Array, Array]:
        """What the other samples predict for each, and its error in usual deviations.

        A spectrum unlike the others is hard to predict, and is allowed a larger error.
        """
        tamed = np.clip(values, *np.quantile(values, [0.1, 0.9], method="nearest"))
        for _ in range(_ROBUST_STEPS):
            errors = self.left_out_errors(tamed)
            best = np.abs(errors).mean(axis=1).argmin()
            predicted, allowance = tamed - errors[best], (1 - self._leverages[best]) ** -0.5
            scaled = (values - predicted) / allowance
            # The ninth decile, and not the median, since real errors have long tails.
            deviation = max(float(np.quantile(np.abs(scaled), 0.9, method="lower")) / 1.645, 1e-300)
            limit = _TAMED_DEVIATIONS * deviation * allowance
            tamed = np.clip(values, predicted - limit, predicted + limit)
        return predicted, scaled / deviation


def _gross(ridge: _Ridge, values: Array) -> tuple[Array, Array]:
    """Which values are far from their spectra both as a difference and as a ratio, and what the spectra suggest.

    A skewed attribute's true tail is far only as a difference, and a value near zero only as a ratio.
    """
    expected, deviations = ridge.robust_errors(values)
    limit = _GROSS_DEVIATIONS * (1 + FEWEST_SAMPLES / len(values))  # few samples tell the usual error only roughly
    is_gross = np.abs(deviations) > limit
    low, high = np.quantile(values, [0.1, 0.9], method="nearest")
    if low == high or len(values) - is_gross.sum() < FEWEST_SAMPLES:  # nearly all at a detection limit, say
        return np.zeros(len(values), bool), expected
    if is_gross.any() and values.min() >= 0:
        floor = 0.5 * np.quantile(values[values > 0], 0.05)  # so that zero has a logarithm
        logs, deviations = ridge.robust_errors(np.log(values + floor))
        is_lone = values > _LONE_TIMES_THE_REST * values[~is_gross].max()
        is_gross &= np.abs(deviations) > np.where(is_lone, _LONE_SHARE_OF_LIMIT * limit, limit)
        expected = np.maximum(np.exp(logs) - floor, 0)
    return is_gross, expected


def _shifted_batches(
    coordinates: Array, targets: Array, attribute: int, batches: Array
) -> Iterator[tuple[int, float, bool]]:
    """Each batch that reads apart from the rest, clearest first, with its shift and whether to keep it.

    The largest batch is taken to be right. A shift that the soils' other lab values bear out is a true one.
    """
    names, sizes = np.unique(batches, return_counts=True)
    doubted = {int(name) for name in names[sizes >= _FEWEST_IN_A_BATCH]} - {-1, int(names[sizes.argmax()])}
    values, rest = targets[:, attribute], np.ones(len(batches), bool)
    while doubted:
        ridge = _Ridge(coordinates[rest])
        shifts = {batch: ridge.shift(values[rest], batches[rest] == batch) for batch in sorted(doubted)}
        batch = max(shifts, key=lambda name: shifts[name][1])
        (shift, clarity), is_member = shifts[batch], batches[rest] == batch
        if clarity < _BATCH_STANDARD_ERRORS or (~is_member).sum() < FEWEST_SAMPLES:
            return
        doubted.remove(batch)
        with_others = _Ridge(np.hstack([coordinates[rest], _ranks(np.delete(targets[rest], attribute, axis=1))]))
        if with_others.shift(values[rest], is_member)[1] >= _BATCH_STANDARD_ERRORS:
            is_set_apart = ridge.explained(is_member.astype(float)) > _MOST_TOLD_BY_SPECTRA
            yield batch, shift, is_set_apart and not _is_in_another_unit(values[rest], is_member, shift)
        rest &= batches != batch


def _is_in_another_unit(values: Array, is_member: Array, shift: float) -> bool:
    """As % among g/kg: many times above or below both the other batches and what its own spectra suggest."""
    own = values[is_member].mean()
    levels = np.array([values[~is_member].mean(), own - shift])
    return bool(own > 0 and ((levels > _UNIT_RATIO * own).all() or (_UNIT_RATIO * levels < own).all()))


def _ranks(targets: Array) -> Array:
    """From -1 to 1, which no typo can stretch. A missing value is 0."""
    ranks = stats.rankdata(targets, axis=0, nan_policy="omit")
    return np.asarray(np.nan_to_num(2 * ranks / (np.isfinite(targets).sum(axis=0) + 1) - 1))
