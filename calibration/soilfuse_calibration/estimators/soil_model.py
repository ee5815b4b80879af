"""The whole model as a scikit-learn estimator: estimates, intervals and the domain check."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from soilfuse_calibration.data.samples import Samples
from soilfuse_calibration.estimators.attribute_fits import answer
from soilfuse_calibration.estimators.cross_validation import cross_validate
from soilfuse_calibration.estimators.fused_regressor import FusedRegressor
from soilfuse_calibration.estimators.outputs import Outputs
from soilfuse_calibration.graph.expression import evaluate
from soilfuse_calibration.methods.recipe import Recipe
from soilfuse_calibration.numerics.scores import has_skill, possible_range
from soilfuse_calibration.numerics.splits import FEWEST_SAMPLES, k_folds
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.runtime.model_info import Attribute
from soilfuse_calibration.screening.same_soil import number_soils
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_REPEATS_UP_TO_SAMPLES = 400  # beyond this, one repeat already gives steady figures


class SoilModel(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A FusedRegressor, with intervals and limits from a cross-validation of the whole fit.

    Parameters
    ----------
    layout : Layout
        What a row of X holds.
    recipe : str, Path or Recipe, default="auto"
    method : str, optional
        By default the recipe chooses for each attribute.
    attributes, units : sequence of str, optional
        Of y's columns.
    folds : int, default=5
    repeats : int, optional
        Of the cross-validation inside `fit`. By default three, or one on a large library.
    trust_lab : bool, default=False
        By default, gross errors among the lab values are found and left out.

    Attributes
    ----------
    regressor_ : FusedRegressor
        Fitted on all rows.
    attributes_ : list of Attribute
        Each with its limits, and the heads that have skill for it.
    checks_ : list of Check
        The columns of the output `distance`.
    held_out_ : HeldOut
        The cross-validation's predictions.

    Examples
    --------
    >>> data = join(read_library("visnir0.csv"), read_lab("lab.csv"))
    >>> model = SoilModel(data.library.layout, repeats=1).fit(data.samples.spectra, data.samples.targets)
    >>> outputs = model.predict_outputs(data.samples.spectra)
    >>> bool((outputs["lo"] <= outputs["hi"]).all())
    True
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
        trust_lab: bool = False,
    ) -> None:
        self.layout = layout
        self.recipe = recipe
        self.method = method
        self.attributes = attributes
        self.units = units
        self.folds = folds
        self.repeats = repeats
        self.trust_lab = trust_lab

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        wet: ArrayLike | None = None,
        progress: Callable[[float], None] = lambda share: None,
    ) -> Self:
        """Fit and cross-validate. Rows that are one soil's copies are recognised, and kept in one fold.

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
        progress : callable
            It is told the share of the work that each step has done.
        """
        samples = Samples.checked(self.layout, X, y, sample_weight, groups, wet)
        soils = number_soils(self.layout, samples.spectra, samples.targets, samples.groups)
        self.fit_samples(replace(samples, groups=soils), progress=progress)
        self.single_target_ = np.ndim(y) == 1
        return self

    def fit_samples(
        self, samples: Samples, blocks: Sequence[Array] = (), progress: Callable[[float], None] = lambda share: None
    ) -> Self:
        """Each of `blocks` is a set of folds that keeps neighbours together. The intervals must hold on them."""
        count = samples.targets.shape[1]
        if any(names is not None and len(names) != count for names in (self.attributes, self.units)):
            raise InputError(f"y has {count} columns, and attributes and units must name as many.")
        self.n_features_in_, self.single_target_ = self.layout.width, False
        self.regressor_ = FusedRegressor(self.layout, self.recipe, self.method, self.trust_lab).fit_samples(samples)
        rng = np.random.default_rng(self.regressor_.recipe_.seed)
        self.repeats_ = self.repeats or (3 if len(samples) <= _REPEATS_UP_TO_SAMPLES else 1)
        folds = [k_folds(samples.groups, self.folds, rng) for _ in range(self.repeats_)]
        share = 1 / (1 + sum(each.max() + 1 for each in [*folds, *blocks]))
        progress(share)
        self.held_out_ = cross_validate(self.regressor_, samples, folds, lambda: progress(share))
        apart = None
        with suppress(InputError):  # an attribute may have been measured in one block only
            apart = cross_validate(self.regressor_, samples, blocks, lambda: progress(share)) if blocks else None
        self.validation_ = (
            "leave-one-out"
            if self.folds >= len(np.unique(samples.groups))
            else f"{self.repeats_} × {self.folds}-fold cross-validation"
        )
        self.attributes_ = [self._describe(samples, column) for column in range(count)]
        self.typical_row_ = samples.spectra[:].mean(axis=0)
        outputs = Outputs(self.regressor_, samples, self.held_out_, self.attributes_, apart)
        self.intervals_ = outputs.intervals
        self.outputs_, self.checks_, self.noise_ = outputs.by_name, outputs.checks, outputs.noise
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
        # A rejected sample gets no value, so its extrapolation says nothing of what users will meet.
        is_published = ~held_out.rejected & np.isfinite(held_out.targets[:, column])
        rows = is_published if is_published.sum() >= FEWEST_SAMPLES else slice(None)
        skilled = [
            head
            for head in self.layout.heads
            if has_skill(
                held_out.predictions[answer(head)][rows, column],
                held_out.targets[rows, column],
                samples.groups[held_out.rows[rows]],
            )
        ]
        lowest, highest = possible_range(name, unit, held_out.targets[:, column])
        return Attribute(name, unit, self.regressor_.attribute_fits_[column].method, tuple(skilled), lowest, highest)
