"""The whole model as a scikit-learn estimator: estimates, intervals and the domain check."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from soilfuse_calibration.counting_noise import CountingNoise, spread_over
from soilfuse_calibration.cross_validation import cross_validate, fit_domains
from soilfuse_calibration.domain import upper_limit
from soilfuse_calibration.estimator import FusedRegressor, answer
from soilfuse_calibration.expression import Expr, concat, evaluate
from soilfuse_calibration.intervals import fit_intervals
from soilfuse_calibration.layout import Layout
from soilfuse_calibration.model_info import Attribute, Check
from soilfuse_calibration.recipe import Recipe
from soilfuse_calibration.regressors.formula import add_up
from soilfuse_calibration.samples import Samples
from soilfuse_calibration.scores import has_skill, possible_range
from soilfuse_calibration.splits import k_folds
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_REPEATS_UP_TO_SAMPLES = 400  # beyond this, one repeat already gives steady figures
_DISAGREEMENT_FALSE_ALARMS = 0.005


class SoilModel(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A FusedRegressor, with intervals and limits from a cross-validation of the whole fit.

    `attributes` names y's columns, and `units` gives their units. `repeats` of `folds`-fold
    cross-validation run inside `fit`; by default three repeats, or one on a large library.
    """

    def __init__(
        self,
        layout: Layout,
        recipe: str | Path | Recipe = "auto",
        method: str | None = None,
        attributes: Sequence[str] | None = None,
        units: Sequence[str] | None = None,
        folds: int = 5,
        repeats: int | None = None,
    ) -> None:
        self.layout = layout
        self.recipe = recipe
        self.method = method
        self.attributes = attributes
        self.units = units
        self.folds = folds
        self.repeats = repeats

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        wet: ArrayLike | None = None,
        progress: Callable[[float], None] = lambda share: None,
    ) -> Self:
        """As FusedRegressor.fit. `progress` is told the share of the work that each step completes."""
        samples = Samples.checked(self.layout, X, y, sample_weight, groups, wet)
        count = samples.targets.shape[1]
        if any(names is not None and len(names) != count for names in (self.attributes, self.units)):
            raise InputError(f"y has {count} columns, and attributes and units must name as many.")
        self.n_features_in_, self.single_target_ = self.layout.width, np.ndim(y) == 1
        self.regressor_ = FusedRegressor(self.layout, self.recipe, self.method).fit_samples(samples)
        rng = np.random.default_rng(self.regressor_.recipe_.seed)
        self.repeats_ = self.repeats or (3 if len(samples) <= _REPEATS_UP_TO_SAMPLES else 1)
        folds = [k_folds(samples.groups, self.folds, rng) for _ in range(self.repeats_)]
        share = 1 / (1 + self.repeats_ * (folds[0].max() + 1))
        progress(share)
        self.held_out_ = cross_validate(self.regressor_, samples, folds, lambda: progress(share))
        self.validation_ = (
            "leave-one-out" if self.folds >= len(samples) else f"{self.repeats_} × {self.folds}-fold cross-validation"
        )
        soils = np.array([len(np.unique(samples.groups[np.isfinite(values)])) for values in samples.targets.T])
        self.attributes_ = [self._describe(samples, column) for column in range(count)]
        self._build_outputs(samples, soils)
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Estimates from all the layout's sensors, whatever the domain check says."""
        estimates = self.predict_outputs(X)["estimate"][:, : len(self.attributes_)]
        return estimates[:, 0] if self.single_target_ else estimates

    def predict_outputs(self, X: ArrayLike, live_time_s: ArrayLike | None = None) -> dict[str, Array]:
        """What model.onnx outputs. `live_time_s` is (rows, beams), and by default the library's."""
        check_is_fitted(self)
        rows = Samples.checked_rows(self.layout, X)
        inputs = {self.regressor_.spectra_: rows}
        if self.noise_:
            seconds = self.noise_.seconds if live_time_s is None else np.asarray(live_time_s, np.float64)
            inputs[self.noise_.live_time] = np.broadcast_to(seconds, (len(rows), len(self.layout.beams)))
        return dict(zip(self.outputs_, evaluate(list(self.outputs_.values()), inputs)))

    def _describe(self, samples: Samples, column: int) -> Attribute:
        name = self.attributes[column] if self.attributes else f"y{column}"
        unit = self.units[column] if self.units else ""
        held_out = self.held_out_
        skilled = [
            head
            for head in self.layout.heads
            if has_skill(
                held_out.predictions[answer(head)][:, column],
                held_out.targets[:, column],
                samples.groups[held_out.rows],
            )
        ]
        lowest, highest = possible_range(name, unit, samples.targets[:, column])
        return Attribute(name, unit, self.regressor_.attribute_fits_[column].method, tuple(skilled), lowest, highest)

    def _build_outputs(self, samples: Samples, soils: Array) -> None:
        regressor, held_out, heads = self.regressor_, self.held_out_, self.layout.heads
        columns = np.arange(len(heads) * len(soils)).reshape(len(heads), -1)
        estimate = add_up(
            regressor.formulas_[answer(head)].placed(own, columns.size) for head, own in zip(heads, columns)
        ).expression()
        unseen = np.hstack([held_out.predictions[answer(head)] for head in heads])
        weights = samples.weights[held_out.rows]
        intervals = fit_intervals(unseen, np.tile(held_out.targets, len(heads)), weights, np.tile(soils, len(heads)))
        half = intervals.half_width(estimate)
        self.typical_row_ = samples.spectra.mean(axis=0)
        library = samples.spectra[spread_over(len(samples), min(len(samples), 500))]
        self.noise_ = CountingNoise(self.layout, regressor.spectra_, library) if self.layout.beams else None
        self.outputs_ = {"estimate": estimate}
        if self.noise_:
            shares = intervals.noise_shares(estimate, self.noise_)
            self.outputs_["widening"] = (self.noise_.excess @ shares + 1).map("Sqrt")
            half = half * self.outputs_["widening"]
        lowest = np.tile([-np.inf if a.lowest is None else a.lowest for a in self.attributes_], len(heads))
        highest = np.tile([np.inf if a.highest is None else a.highest for a in self.attributes_], len(heads))
        self.outputs_["lo"] = (estimate - half).at_least(lowest).at_most(highest)
        self.outputs_["hi"] = (estimate + half).at_least(lowest).at_most(highest)

        checks: dict[Check, Expr] = {}
        for sensor, domain in fit_domains(regressor, samples).items():
            distances = domain.distances(self.noise_ if sensor == "xrf" else None)
            checks[Check(sensor, "beyond_library")], checks[Check(sensor, "unlike_library")] = (
                distances[:1],
                distances[1:],
            )
        if self.noise_:
            checks[Check("xrf", "count_rate")] = self._count_rate_distance(self.noise_, half, samples.spectra)
        if len(heads) > 1 and (both := [len({*a.skilled} & {*heads[1:]}) == 2 for a in self.attributes_]).count(True):
            checks[Check("fused", "sensors_disagree")] = self._disagreement(unseen, weights, columns[1:, both])
        self.checks_ = list(checks)
        self.outputs_["distance"] = concat(list(checks.values()))

    def _count_rate_distance(self, noise: CountingNoise, half: Expr, spectra: Array) -> Expr:
        """The rate may leave the library's range by what would move an estimate half its half width, up to 2×."""
        brighter = noise.rows.copy()
        brighter[:, self.layout.columns("xrf")] *= np.exp(0.1)
        times = np.tile(noise.seconds, (len(brighter), 1))
        estimate = self.outputs_["estimate"]
        before, widths = evaluate([estimate, half], {noise.spectra: noise.rows, noise.live_time: times})
        moved = np.mean(np.abs(self.regressor_.run([estimate], brighter)[0] - before) / widths, axis=0).max()
        margin = np.clip(0.05 / max(moved, 1e-9), 0.03, np.log(2))
        logs = noise.total_rates.map("Log")
        seen = self.regressor_.run([logs], spectra)[0]
        low, high = seen.min(axis=0) - margin, seen.max(axis=0) + margin
        offsets: Expr = (logs - (low + high) / 2) * (2 / (high - low))
        return (offsets * offsets).reduce("Max")

    def _disagreement(self, unseen: Array, weights: Array, columns: Array) -> Expr:
        """The mean squared difference between the two sensors' own estimates, over its held-out limit."""
        contrast = np.eye(unseen.shape[1])[:, columns[0]] - np.eye(unseen.shape[1])[:, columns[1]]
        differences = unseen @ contrast
        usual = np.maximum(np.sqrt(np.mean(differences**2, axis=0)), 1e-150)
        limit = upper_limit(((differences / usual) ** 2).sum(axis=1), weights, _DISAGREEMENT_FALSE_ALARMS)
        estimate, widening = self.outputs_["estimate"], self.outputs_["widening"]
        scaled: Expr = estimate @ (contrast / usual / np.sqrt(limit)) / widening.take(columns[1])
        return scaled.reduce("SumSquare")
