"""A field's spectra as a few views, each a short row of scores with unit total variance over the field."""

from dataclasses import dataclass

import numpy as np

from soilfuse_calibration.graph.expression import evaluate, source
from soilfuse_calibration.numerics.components import principal_axes
from soilfuse_calibration.preprocessing.general import (
    Autoscale,
    Bin,
    SavitzkyGolay,
    Snv,
    SquareRoot,
    TotalNormalise,
    Trim,
)
from soilfuse_calibration.preprocessing.training import Step, Training
from soilfuse_calibration.preprocessing.visnir import Absorbance, Jump
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_drivers.scans import Array, Sensor

COMPONENTS = 24
_LONGEST_ROW = 1.5  # times the usual. A scan that is farther out is drawn in, so that it cannot lever the fit.
_STRANGE_ROW = 5.0  # times the median
_FEWEST_TO_TELL_STRANGE = 20


@dataclass(frozen=True)
class View:
    """Soil may follow any view in a line. It may follow one that `is_detailed` in a curve too, or its local mean."""

    steps: tuple[Step, ...]
    is_detailed: bool = False


_ABSORBANCE = (Absorbance(), Jump(), Bin(5))
_ROOT_COUNTS = (Trim(1.0, 24.0), Bin(0.08), TotalNormalise(), SquareRoot())
VIEWS: dict[Sensor, tuple[View, ...]] = {
    "visnir": (
        View(_ABSORBANCE),
        View((*_ABSORBANCE, Snv()), is_detailed=True),
        View((*_ABSORBANCE, SavitzkyGolay(width=50, derivative=1), Autoscale()), is_detailed=True),
        View((*_ABSORBANCE, SavitzkyGolay(width=80, derivative=2), Autoscale())),
    ),
    "xrf": (
        View(_ROOT_COUNTS, is_detailed=True),
        View((*_ROOT_COUNTS, SavitzkyGolay(width=0.4), Autoscale()), is_detailed=True),
    ),
}


@dataclass(frozen=True, eq=False)
class Scores:
    """One sensor's. `rows` is (scans, views × COMPONENTS), and `points` numbers the point of each."""

    points: Array
    rows: Array
    is_strange: Array


class Scorer:
    """It learns one sensor's views from some of a field's spectra, leaving out those that are unlike all the rest."""

    def __init__(self, layout: Layout, sensor: Sensor, spectra: Array) -> None:
        self._layout, self._sensor = layout, sensor
        self._learn(spectra)
        is_strange = self.score(spectra)[1]
        if is_strange.any():
            self._learn(spectra[~is_strange])

    def score(self, spectra: Array) -> tuple[Array, Array]:
        """Each spectrum's row of scores, and whether it is strange: a stone, a leaf, or a probe in the air."""
        rows, lengths = self._rows(spectra)
        rows /= np.maximum(lengths / _LONGEST_ROW, 1)[..., None]
        is_strange = np.asarray((lengths > self._strange_lengths).any(axis=1))
        return rows.reshape(len(rows), -1).astype(np.float32), is_strange

    def _learn(self, spectra: Array) -> None:
        weights, self._source = np.ones(len(spectra)), source("spectra", self._layout.width)
        training = Training(self._layout, self._source, spectra, weights)
        self._views = [training.features(self._sensor, view.steps).expr for view in VIEWS[self._sensor]]
        self._axes = []
        for view in self._views:
            centre, axes, variances = principal_axes(training.values(view), COMPONENTS, weights)
            axes = axes * np.where(axes.sum(axis=0) < 0, -1, 1)  # so that absorbance's first score rises with darkness
            # Halfway to equal variances: brightness leads a spectrum's variance far more than it leads the soil's.
            deviations = np.sqrt(np.maximum(variances, 1e-18))
            self._axes.append((centre, axes / np.sqrt(deviations * deviations.sum())))
        can_tell = len(spectra) >= _FEWEST_TO_TELL_STRANGE
        self._strange_lengths = _STRANGE_ROW * np.median(self._rows(spectra)[1], axis=0) if can_tell else np.inf

    def _rows(self, spectra: Array) -> tuple[Array, Array]:
        rows = np.zeros((len(spectra), len(self._views), COMPONENTS))
        values = evaluate(self._views, {self._source: spectra})
        for view, (centre, axes) in enumerate(self._axes):
            rows[:, view, : axes.shape[1]] = (values[view] - centre) @ axes
        return rows, np.linalg.norm(rows, axis=2)
