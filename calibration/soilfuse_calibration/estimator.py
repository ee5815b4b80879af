"""The regression from spectra to attributes, as a scikit-learn estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from soilfuse_calibration.domain import screen_outliers
from soilfuse_calibration.expression import Expr, evaluate, source
from soilfuse_calibration.field_scans import FieldScans
from soilfuse_calibration.lab_errors import LabErrors, find_lab_errors
from soilfuse_calibration.layout import Layout
from soilfuse_calibration.methods import FUSIONS, MOST_SAMPLES_FOR_SQUARE_METHODS, SQUARE_METHODS, Methods
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_calibration.recipe import METHODS, Recipe, load_recipe
from soilfuse_calibration.regressors.formula import Formula, Task, add_up
from soilfuse_calibration.regressors.pls_search import Choice
from soilfuse_calibration.samples import Samples
from soilfuse_calibration.splits import k_folds
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array, Sensor


@dataclass(frozen=True)
class AttributeFit:
    """What the fit settled on for one attribute."""

    method: str
    choices: dict[Sensor, Choice]
    fusion_weights: dict[str, Array]
    residual_correlation: float | None


class FusedRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Preprocessing, regressions and fusion, with every choice made inside `fit`.

    X has one row a spectrum, laid out as `layout` says. `recipe` is a name, a path or a Recipe. With no
    `method`, the recipe chooses for each attribute. NaN in y is a missing lab value. Gross errors among the lab
    values are found and left out, unless `trust_lab`.
    """

    def __init__(
        self, layout: Layout, recipe: str | Path | Recipe = "auto", method: str | None = None, trust_lab: bool = False
    ) -> None:
        self.layout = layout
        self.recipe = recipe
        self.method = method
        self.trust_lab = trust_lab

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        wet: ArrayLike | None = None,
    ) -> Self:
        """Rows that share one of `groups` are replicates. `wet` holds the same soils' reflectance when
        wet, with NaN rows where there is none, and turns on EPO."""
        self.fit_samples(Samples.checked(self.layout, X, y, sample_weight, groups, wet))
        self.single_target_ = np.ndim(y) == 1
        return self

    def fit_samples(self, samples: Samples, methods: list[str] | None = None) -> Self:
        """`methods` holds a fold to the methods of the model that it validates."""
        self.n_features_in_, self.single_target_ = self.layout.width, False
        self.recipe_ = self.recipe if isinstance(self.recipe, Recipe) else load_recipe(self.recipe)
        self.spectra_ = source("spectra", self.layout.width)
        self.methods_ = methods or self._methods_for(samples)
        self.lab_errors_ = LabErrors()
        if not self.trust_lab:
            dry = Training(self.layout, self.spectra_, samples.spectra, samples.weights)
            self.lab_errors_ = find_lab_errors(dry, samples.targets, samples.groups, samples.batches)
            del dry  # its features are large
            samples = replace(samples, targets=self.lab_errors_.removed_from(samples.targets))
        self.outliers_ = np.zeros(len(samples), bool)
        if self.recipe_.outlier_probability:
            self.outliers_ = screen_outliers(self.training(samples, wet_rows=False), self.recipe_.outlier_probability)
        samples = samples[~self.outliers_].with_copies_pooled()
        attributes = samples.targets.shape[1]
        pieces: dict[str, list[Formula]] = {}
        fits: dict[int, AttributeFit] = {}
        # Attributes measured on the same samples share one pass. No other sample's spectrum reaches it.
        patterns, members = np.unique(np.isfinite(samples.targets).T, axis=0, return_inverse=True)
        for number, labelled in enumerate(patterns):
            columns = np.flatnonzero(members == number)
            formulas, found = self._fit_attributes(samples, labelled, columns)
            fits.update(zip(columns, found))
            for name, formula in formulas.items():
                pieces.setdefault(name, []).append(formula.placed(columns, attributes))
        self.formulas_ = {name: add_up(parts) for name, parts in pieces.items()}
        self.attribute_fits_ = [fits[attribute] for attribute in range(attributes)]
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Estimates from all the layout's sensors, with no domain check and no limits."""
        check_is_fitted(self)
        estimates = self.predict_each(X, [answer(self.layout.heads[0])])[0]
        return estimates[:, 0] if self.single_target_ else estimates

    def predict_each(self, X: ArrayLike, names: Sequence[str]) -> list[Array]:
        """The estimates of each named method in `methods_`."""
        return self.run([self.formulas_[name].expression() for name in names], X)

    def run(self, outputs: Sequence[Expr], X: ArrayLike) -> list[Array]:
        return evaluate(outputs, {self.spectra_: Samples.checked_rows(self.layout, X)})

    def training(self, samples: Samples, wet_rows: bool = True, pairs: Samples | None = None) -> Training:
        rows = samples.with_wet_rows() if wet_rows else samples
        moisture = (pairs or samples).moisture()
        return Training(self.layout, self.spectra_, rows.spectra, rows.weights, moisture, self.recipe_.epo_rank)

    def _methods_for(self, samples: Samples) -> list[str]:
        """The methods to fit. Of the recipe's own, those that the data cannot carry step aside."""
        sensors, rows = self.layout.sensors, len(samples) + int(samples.has_wet.sum())
        possible = METHODS if len(sensors) > 1 else (*sensors, "kernel")
        too_large = SQUARE_METHODS if rows > MOST_SAMPLES_FOR_SQUARE_METHODS else ()
        if self.method is None:
            listed = [name for name in self.recipe_.methods if name in possible and name not in too_large]
            return list(dict.fromkeys([*sensors, *listed]))
        if self.method not in METHODS:
            raise InputError(f'There is no method "{self.method}". The methods are {", ".join(METHODS)}.')
        if self.method not in possible:
            raise InputError(
                f"Method {self.method} cannot work with {sensors[0]} spectra alone. Add the other sensor's."
            )
        if self.method in too_large:
            raise InputError(
                f"Method {self.method} takes at most {MOST_SAMPLES_FOR_SQUARE_METHODS:,} spectra, and there are "
                f"{rows:,}. Leave the method out, or choose one built on PLS."
            )
        members = FUSIONS[self.method][1] if self.method in FUSIONS else ()
        return list(dict.fromkeys([*sensors, *members, *["ls2"][: len(sensors) - 1], self.method]))

    def _fit_attributes(
        self, samples: Samples, labelled: Array, columns: Array
    ) -> tuple[dict[str, Formula], list[AttributeFit]]:
        recipe, sensors = self.recipe_, self.layout.sensors
        own = samples[labelled]
        rows = own.with_wet_rows()
        count = len(own) if recipe.inner_folds == "loo" else recipe.inner_folds
        folds = k_folds(rows.groups, count, np.random.default_rng(recipe.seed))
        # A soil with no lab value at all can still show what wetting does.
        pairs = samples[labelled | np.isnan(samples.targets).all(axis=1)] if samples.has_wet.any() else None
        training, noise = self.training(own, pairs=pairs), recipe.field_scans
        field_scans = FieldScans(training, np.inf, noise.reflectance_noise, recipe.seed) if noise else None
        task = Task(
            training, rows.targets[:, columns], folds, recipe.components, field_scans, recipe.choose == "average"
        )
        methods = Methods(task, recipe)
        formulas = {name: methods.member(name).formula for name in self.methods_}
        candidates = [self.method] if self.method else [n for n in self.methods_ if n in recipe.methods] or sensors
        labels = methods.choose(candidates, sensors)[1]
        formulas |= self._answers(methods, candidates, False)
        if noise and "xrf" in sensors:
            short = methods.for_scans(FieldScans(training, noise.seconds, noise.reflectance_noise, recipe.seed))
            formulas |= self._answers(short, candidates, True)
        correlations: list[float | None] = [None] * len(columns)
        if len(sensors) > 1:
            first, second = (methods.member(sensor).out_of_fold - task.targets for sensor in sensors)
            scale = np.sqrt((first**2).sum(axis=0) * (second**2).sum(axis=0))
            correlations = ((first * second).sum(axis=0) / np.maximum(scale, 1e-300)).tolist()
        return formulas, [
            AttributeFit(
                labels[i],
                {sensor: choices[i] for sensor, choices in methods.choices.items()},
                {name: weights[:, i] for name, weights in methods.weights.items()},
                correlations[i],
            )
            for i in range(len(columns))
        ]

    def _answers(self, methods: Methods, candidates: Sequence[str], is_short: bool) -> dict[str, Formula]:
        first, *alone = self.layout.heads
        answers = {answer(first, is_short): methods.choose(candidates, self.layout.sensors)[0].formula}
        for sensor in self.layout.sensors if alone else ():
            own = [name for name in candidates if name in (sensor, "kernel")] or [sensor]
            answers[answer(sensor, is_short)] = methods.choose(own, (sensor,))[0].formula
        return answers


def answer(head: str, is_short: bool = False) -> str:
    """The name, among the formulas, of the answer from these sensors, for a full XRF scan or a short one."""
    return f"answer:{head}" + " short" * is_short
