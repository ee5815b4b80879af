"""The regression from spectra to attributes, as a scikit-learn estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from soilfuse_calibration.data.samples import Samples
from soilfuse_calibration.graph.expression import Expr, evaluate, source
from soilfuse_calibration.methods.field_scans import FieldScans
from soilfuse_calibration.methods.fitter import Fitter
from soilfuse_calibration.methods.formula import Formula, Task, add_up
from soilfuse_calibration.methods.pls_search import Choice
from soilfuse_calibration.methods.recipe import Recipe
from soilfuse_calibration.methods.registry import METHODS, MOST_SAMPLES_FOR_SQUARE_METHODS, load_recipe
from soilfuse_calibration.numerics.splits import k_folds
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.screening.lab_errors import LabErrors, find_lab_errors
from soilfuse_calibration.uncertainty.domain import screen_outliers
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

    Parameters
    ----------
    layout : Layout
        What a row of X holds.
    recipe : str, Path or Recipe, default="auto"
    method : str, optional
        By default the recipe chooses for each attribute.
    trust_lab : bool, default=False
        By default, gross errors among the lab values are found and left out.

    Attributes
    ----------
    recipe_ : Recipe
    methods_ : list of str
        Those that were fitted.
    attribute_fits_ : list
        What was chosen for each attribute.

    Examples
    --------
    >>> data = join(read_library("visnir0.csv"), read_lab("lab.csv"))
    >>> X, Y = data.samples.spectra, data.samples.targets
    >>> FusedRegressor(data.library.layout).fit(X, Y).predict(X).shape == Y.shape
    True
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
        """Choose the preprocessing, the components and the fusion, and fit them.

        Parameters
        ----------
        X : array-like of shape (rows, values)
        y : array-like of shape (rows,) or (rows, attributes)
            NaN is a missing lab value.
        sample_weight : array-like of shape (rows,), optional
        groups : array-like of shape (rows,), optional
            Rows that share one are replicates.
        wet : array-like of shape (rows, wavelengths), optional
            The same soils' reflectance when wet, or NaN where there is none. It turns the correction for water on.
        """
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
        for name in [self.method] if self.method else self.recipe_.methods:
            if name not in METHODS:
                raise InputError(f'There is no method "{name}". The methods are {", ".join(METHODS)}.')

        def is_too_large(name: str) -> bool:
            return METHODS[name].is_square and rows > MOST_SAMPLES_FOR_SQUARE_METHODS

        if self.method is None:
            listed = [
                name for name in self.recipe_.methods if METHODS[name].works_with(sensors) and not is_too_large(name)
            ]
            return list(dict.fromkeys([*sensors, *listed]))
        if not METHODS[self.method].works_with(sensors):
            raise InputError(
                f"Method {self.method} cannot work with {sensors[0]} spectra alone. Add the other sensor's."
            )
        if is_too_large(self.method):
            raise InputError(
                f"Method {self.method} takes at most {MOST_SAMPLES_FOR_SQUARE_METHODS:,} spectra, and there are "
                f"{rows:,}. Leave the method out, or choose one built on PLS."
            )
        for_comparison = ["ls2"] if len(sensors) == 2 else []
        return list(dict.fromkeys([*sensors, *METHODS[self.method].members, *for_comparison, self.method]))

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
        fitter = Fitter(task, recipe, METHODS)
        formulas = {name: fitter.member(name).formula for name in self.methods_}
        candidates = [self.method] if self.method else [n for n in self.methods_ if n in recipe.methods] or sensors
        labels = fitter.choose(candidates, sensors)[1]
        formulas |= self._answers(fitter, candidates, False)
        if noise and "xrf" in sensors:
            short = fitter.for_scans(FieldScans(training, noise.seconds, noise.reflectance_noise, recipe.seed))
            formulas |= self._answers(short, candidates, True)
        correlations: list[float | None] = [None] * len(columns)
        if len(sensors) > 1:
            first, second = (fitter.member(sensor).out_of_fold - task.targets for sensor in sensors)
            scale = np.sqrt((first**2).sum(axis=0) * (second**2).sum(axis=0))
            correlations = ((first * second).sum(axis=0) / np.maximum(scale, 1e-300)).tolist()
        return formulas, [
            AttributeFit(
                labels[i],
                {sensor: choices[i] for sensor, choices in fitter.choices.items()},
                {name: weights[:, i] for name, weights in fitter.weights.items()},
                correlations[i],
            )
            for i in range(len(columns))
        ]

    def _answers(self, fitter: Fitter, candidates: Sequence[str], is_short: bool) -> dict[str, Formula]:
        first, *alone = self.layout.heads
        answers = {answer(first, is_short): fitter.choose(candidates, self.layout.sensors)[0].formula}
        for sensor in self.layout.sensors if alone else ():
            own = [name for name in candidates if METHODS[name].works_with((sensor,))] or [sensor]
            answers[answer(sensor, is_short)] = fitter.choose(own, (sensor,))[0].formula
        return answers


def answer(head: str, is_short: bool = False) -> str:
    """The name, among the formulas, of the answer from these sensors, for a full XRF scan or a short one."""
    return f"answer:{head} short" if is_short else f"answer:{head}"
