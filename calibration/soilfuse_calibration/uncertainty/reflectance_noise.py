"""A vis-NIR spectrum's noise, measured from its own roughness.

Soil's features are tens of nanometres wide, so what five neighbouring bands leave over from a cubic is noise,
whatever caused it: few frames, a dark soil or a weak lamp. This needs no frames, and so serves tables and files too.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import ndimage, sparse

from soilfuse_calibration.graph.expression import Expr, evaluate
from soilfuse_calibration.preprocessing.counting_noise import spread_over
from soilfuse_calibration.preprocessing.training import Signal
from soilfuse_drivers.scans import Array

_STENCIL_BANDS = 5
_WIDEST_STENCIL_NM = 50.0  # over a longer stretch, a water band would pass for noise
_STRETCHES, _FEWEST_STENCILS = 12, 10  # noise is far from even along a spectrum
_USUAL_QUANTILE = 0.9
_SIMULATED_ROWS, _SIMULATED_NOISE = 100, 0.003
_NOISIEST = 0.05  # of the reflectance, in a band


@dataclass(eq=False)
class ReflectanceNoise:
    """Carries a scan's noise through any expression, by adding noise to library rows a stretch at a time.

    `roughness` is the noise's variance in each stretch, and `stretch_of` gives the stretch of each of a row's bands.
    """

    spectra: Expr
    rows: Array
    roughness: Expr
    stretch_of: Array

    @classmethod
    def of(cls, spectra: Expr, rows: Array, wavelengths_nm: Array, absorbance: Signal) -> Self | None:
        """None if the bands are too far apart to tell noise from soil."""
        windows = np.arange(len(absorbance.axis) - _STENCIL_BANDS + 1)[:, None] + np.arange(_STENCIL_BANDS)
        windows = windows[np.ptp(absorbance.axis[windows], axis=1) <= _WIDEST_STENCIL_NM]
        count = min(len(windows) // _FEWEST_STENCILS, _STRETCHES)
        if not count:
            return None
        residuals = absorbance.expr @ _stencils(absorbance.axis, windows)
        residuals = residuals - evaluate([residuals], {spectra: rows})[0].mean(axis=0)
        stretch = np.arange(len(windows)) * count // len(windows)
        roughness = (residuals * residuals) @ (np.eye(count)[stretch] / np.bincount(stretch))
        nearest = np.abs(wavelengths_nm[:, None] - absorbance.axis[windows[:, _STENCIL_BANDS // 2]]).argmin(axis=1)
        return cls(spectra, rows, roughness, stretch[nearest])

    @cached_property
    def excess(self) -> Expr:
        """For each stretch, the variance that a scan has beyond what is usual in the library."""
        usual = np.quantile(evaluate([self.roughness], {self.spectra: self.rows})[0], _USUAL_QUANTILE, axis=0)
        return (self.roughness - usual).at_least(0)

    def rise(self, statistics: Expr, margins: Array) -> Expr:
        """How far this scan's noise may lift sums of squares: `margins` times as far as it does on average."""
        _, changes = self.changes(statistics)
        rise: Expr = self.excess @ (margins * np.maximum(changes.mean(axis=1), 0) / self.simulated[:, None])
        return rise

    def variance(self, estimates: Expr) -> Expr:
        """What this scan's noise adds to each estimate's squared error."""
        _, changes = self.changes(estimates)
        variance: Expr = self.excess @ (np.mean(changes**2, axis=1) / self.simulated[:, None])
        return variance

    def beyond_measure(self) -> Expr:
        """Above 1 where noise is so strong that a soil unlike the library could hide in it."""
        at_the_limit = self.simulated * (_NOISIEST / _SIMULATED_NOISE) ** 2
        share: Expr = self.excess @ (1 / at_the_limit / len(at_the_limit))[:, None]
        return share

    def changes(self, expr: Expr) -> tuple[Array, Array]:
        """The expression on library rows, and (stretches, rows, columns): how the simulated noise changes it."""
        clean = evaluate([expr], {self.spectra: self._sample})[0]
        noisy = [evaluate([expr], {self.spectra: self._with_noise(each)})[0] for each in range(self.roughness.width)]
        return clean, np.array(noisy) - clean

    @cached_property
    def simulated(self) -> Array:
        """The roughness that the simulated noise gives each stretch."""
        return np.asarray(self.changes(self.roughness)[1].mean(axis=1).sum(axis=1))

    @cached_property
    def _sample(self) -> Array:
        """Each row twice, for noise of either sign, so that its mean effect on a square comes out exactly."""
        return np.tile(self.rows[spread_over(len(self.rows), _SIMULATED_ROWS // 2)], (2, 1))

    def _with_noise(self, stretch: int) -> Array:
        bands = np.flatnonzero(self.stretch_of == stretch)
        noise = np.random.default_rng(stretch).normal(0, _SIMULATED_NOISE, (_SIMULATED_ROWS // 2, len(bands)))
        noisy = self._sample.copy()
        noisy[:, bands] *= np.exp(np.vstack([noise, -noise]))
        return noisy


def library_noise(reflectance: Array, wavelengths_nm: Array) -> Array:
    """Each band's noise, as a share of its value. It is the median over a stretch, so that no soil's feature counts."""
    windows = np.arange(len(wavelengths_nm) - _STENCIL_BANDS + 1)[:, None] + np.arange(_STENCIL_BANDS)
    if not len(windows):
        return np.zeros(len(wavelengths_nm))
    roughness = (np.log(np.maximum(reflectance, 1e-4)) @ _stencils(wavelengths_nm, windows)).std(axis=0)
    noise = ndimage.median_filter(roughness, max(len(windows) // _STRETCHES, _FEWEST_STENCILS))
    return np.pad(noise, _STENCIL_BANDS // 2, "edge")


def _stencils(axis: Array, windows: Array) -> sparse.csc_array:
    """(bands, windows): weights of unit length that give zero on any cubic, however unevenly the bands lie."""
    gaps = axis[windows][:, :, None] - axis[windows][:, None, :] + np.eye(_STENCIL_BANDS)
    weights = 1 / gaps.prod(axis=2)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    columns = np.repeat(np.arange(len(windows)), _STENCIL_BANDS)
    return sparse.csc_array((weights.ravel(), (windows.ravel(), columns)), (len(axis), len(windows)))
