"""The regression from spectra to attributes, as a scikit-learn estimator."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from soilfuse_calibration.data.samples import Samples
from soilfuse_calibration.estimators.attribute_fits import FittedAttributes, answer, fit_attributes
from soilfuse_calibration.estimators.estimate import Estimate
from soilfuse_calibration.graph.expression import Expr, evaluate, source
from soilfuse_calibration.methods.recipe import Recipe
from soilfuse_calibration.methods.registry import METHODS, MOST_SAMPLES_FOR_SQUARE_METHODS, load_recipe
from soilfuse_calibration.numerics.splits import k_folds
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.screening.lab_errors import LabErrors, find_lab_errors
from soilfuse_calibration.uncertainty.domain import screen_outliers
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array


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
        # Attributes measured on the same samples share one pass. No other sample's spectrum reaches it.
        patterns, members = np.unique(np.isfinite(samples.targets).T, axis=0, return_inverse=True)
        columns = [np.flatnonzero(members == number) for number in range(len(patterns))]
        passes = [self._fit_attributes(samples, labelled, own) for labelled, own in zip(patterns, columns)]
        places = np.concatenate(columns)
        self.estimates_ = {
            name: Estimate.side_by_side([each.estimates[name] for each in passes], places)
            for name in passes[0].estimates
        }
        fits = [fit for each in passes for fit in each.fits]
        self.attribute_fits_ = [fits[number] for number in np.argsort(places)]
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Estimates from all the layout's sensors, with no domain check and no limits."""
        check_is_fitted(self)
        estimates = self.predict_each(X, [answer(self.layout.heads[0])])[0]
        return estimates[:, 0] if self.single_target_ else estimates

    def predict_each(self, X: ArrayLike, names: Sequence[str]) -> list[Array]:
        """The estimates of each named method in `methods_`."""
        return self.run([self.estimates_[name].expression() for name in names], X)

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

    def _fit_attributes(self, samples: Samples, labelled: Array, columns: Array) -> FittedAttributes:
        recipe, own = self.recipe_, samples[labelled]
        rows = own.with_wet_rows()
        count = len(own) if recipe.inner_folds == "loo" else recipe.inner_folds
        folds = k_folds(rows.groups, count, np.random.default_rng(recipe.seed))
        # A soil with no lab value at all can still show what wetting does.
        pairs = samples[labelled | np.isnan(samples.targets).all(axis=1)] if samples.has_wet.any() else None
        listed = [name for name in self.methods_ if name in recipe.methods] or self.layout.sensors
        candidates = [self.method] if self.method else listed
        training = self.training(own, pairs=pairs)
        return fit_attributes(training, rows.targets[:, columns], folds, recipe, self.methods_, candidates)
