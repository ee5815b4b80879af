"""The outer loop: refit everything without each fold, so that its errors are those of new samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from soilfuse_calibration.data.samples import Samples
from soilfuse_calibration.estimators.attribute_fits import answer
from soilfuse_calibration.estimators.fused_regressor import FusedRegressor
from soilfuse_calibration.uncertainty.domain import Domain, fit_domain
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array, Sensor

_FEWEST_TO_FIT = 5


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predictions for rows that their model never saw. A row appears once for each repeat.

    `rows` numbers them among the samples. `targets` lacks the lab values that are gross errors.
    """

    rows: Array
    targets: Array
    predictions: dict[str, Array]
    rejected: Array
    is_wet: Array

    def published(self, heads: Sequence[str]) -> Array:
        """What the model answers from all its sensors. Wet soil gets the vis-NIR's answer."""
        chosen = self.predictions[answer(heads[0])]
        return (
            np.where(self.is_wet[:, None], self.predictions[answer("visnir")], chosen) if self.is_wet.any() else chosen
        )


def cross_validate(
    fitted: FusedRegressor, samples: Samples, repeats: Sequence[Array], on_fold: Callable[[], None]
) -> HeldOut:
    """`repeats` holds each repeat's fold for every sample, or -1 to keep it in.

    A soil's wet scan is predicted beside its dry one.
    """
    names = list(fitted.estimates_)
    rows, predictions, rejected, is_wet = [], [], [], []
    labelled = np.isfinite(samples.targets).any(axis=1)
    for folds in repeats:
        for fold in np.unique(folds[labelled & (folds >= 0)]):
            out = (folds == fold) & labelled
            training, test = samples[folds != fold], samples[out]
            if np.isfinite(training.targets).sum(axis=0).min() < _FEWEST_TO_FIT:
                raise InputError(
                    "With one fold held out, an attribute has too few lab values left to fit. "
                    "Leave it out with --targets, or add lab values."
                )
            model = clone(fitted).fit_samples(training, fitted.methods_)
            outputs = [model.estimates_[name].expression() for name in names]
            domains = [domain.distances() for domain in fit_domains(model, training).values()]
            values = model.run([*outputs, *domains], test.with_wet_rows().spectra[:])
            rows.append(np.flatnonzero(out)[test.origins])
            predictions.append(values[: len(names)])
            rejected.append((np.hstack(values[len(names) :]) > 1).any(axis=1))
            is_wet.append(np.arange(len(test.origins)) >= len(test))
            on_fold()
    numbers = np.concatenate(rows)
    by_name = {name: np.concatenate(parts) for name, parts in zip(names, zip(*predictions))}
    targets = fitted.lab_errors_.removed_from(samples.targets)[numbers]
    return HeldOut(numbers, targets, by_name, np.concatenate(rejected), np.concatenate(is_wet))


def fit_domains(model: FusedRegressor, samples: Samples) -> dict[Sensor, Domain]:
    """Each sensor's domain: the soils with lab values that the model was fitted on."""
    own = samples[np.isfinite(samples.targets).any(axis=1) & ~model.outliers_]
    training, groups = model.training(own, pairs=samples), own.groups[own.origins]
    return {sensor: fit_domain(training, sensor, groups) for sensor in model.layout.sensors}
