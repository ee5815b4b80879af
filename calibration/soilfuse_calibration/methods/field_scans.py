"""Training samples as a station would scan them: for a shorter time, on a noisier spectrometer.

A library is scanned slowly and well. A fit that sees only that leans on details which field scans lack.
"""

import numpy as np

from soilfuse_calibration.graph.expression import Expr, evaluate
from soilfuse_calibration.preprocessing.counting_noise import library_seconds, rescan, spread_over
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_calibration.uncertainty.reflectance_noise import library_noise
from soilfuse_drivers.scans import Array

_RESCANS = 250


class FieldScans:
    """A band gets twice the library's own noise, and at most `reflectance_noise`, as a share of its value.

    Each beam has `seconds` of live time, and at most half the library's: even a full scan brings noise of its own.
    """

    def __init__(self, training: Training, seconds: float, reflectance_noise: float, seed: int) -> None:
        layout, rng = training.layout, np.random.default_rng(seed)
        own = [library_seconds(layout, training.rows, beam) for beam in range(len(layout.beams))]
        extra = [1 / min(seconds, each / 2) - 1 / each for each in own]
        self._training, self._numbers = training, spread_over(len(training.rows), _RESCANS)
        noisy = rescan(training.rows[self._numbers], layout, [1 / each for each in extra], rng)
        if bands := len(layout.wavelengths_nm):
            reflectance = training.rows[np.unique(self._numbers)][:, :bands]
            allowed = np.minimum(2 * library_noise(reflectance, np.array(layout.wavelengths_nm)), reflectance_noise)
            noisy[:, :bands] *= 1 + allowed * rng.standard_normal((_RESCANS, bands))
        self._values = {training.spectra: noisy}

    def jitter(self, term: Expr) -> Array:
        """How the noise moves a term. Times coefficients, its squares add up to their predictions' variance."""
        if term not in self._values:
            self._values[term] = evaluate([term], self._values)[0]
        return np.asarray((self._values[term] - self._training.values_at(term, self._numbers)) / np.sqrt(_RESCANS))
