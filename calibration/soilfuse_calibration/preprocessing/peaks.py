"""Finding emission lines and the tube's scatter peaks in a library's mean XRF spectrum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from soilfuse_drivers.scans import Array
from soilfuse_drivers.xray_lines import ANODE_L_ALPHA_KEV, K_ALPHA_KEV, compton_kev, peak_width_kev

Window = tuple[float, float]

_K_ANODES = ("Rh", "Ag", "Pd", "Mo")
_SCATTER_ANGLES_DEG = (170.0, 90.0)
_COMPTON_HALF_WIDTH = 0.025  # of its energy: the spread of angles makes it wider than a line
_FLAT = 1.15  # times a valley's lowest point
_CLEAR_PEAK = 1.2  # times its surroundings


@dataclass(frozen=True)
class MeanSpectrum:
    energies_kev: Array
    rates: Array

    def mask(self, window: Window) -> Array:
        return (self.energies_kev >= window[0]) & (self.energies_kev <= window[1])

    def holds(self, window: Window) -> bool:
        """Whether the axis covers a window, and the beam put counts there."""
        inside = self.mask(window)
        covered = self.energies_kev[0] <= window[0] and window[1] <= self.energies_kev[-1]
        return bool(covered and inside.any() and self.rates[inside].sum() > 1e-4 * self.rates.sum())

    def line(self, energy_kev: float) -> Window:
        """The window that holds a line's core, allowing for a small error in the energy scale."""
        half = max(0.6 * peak_width_kev(energy_kev), self._step_kev / 2)
        return energy_kev * self._gain - half, energy_kev * self._gain + half

    def background(self, window: Window) -> Array:
        """Weights on the channels that estimate the counts under a window, from the valleys beside it."""
        inside = self.mask(window)
        reach = 1.5 * (window[1] - window[0])
        sides = [self.mask((window[0] - reach, window[0])), self.mask((window[1], window[1] + reach))]
        if not (inside.any() and all(side.any() for side in sides)):
            return np.zeros(len(inside))
        # As wide as each valley is flat, since a narrow one would add more counting noise than the line has.
        floors = [side & (self._smooth <= _FLAT * max(self._smooth[side].min(), 0)) for side in sides]
        valleys = [self.energies_kev[floor].mean() for floor in floors]
        if valleys[0] == valleys[1]:
            return np.zeros(len(inside))
        share = (self.energies_kev[inside].mean() - valleys[0]) / (valleys[1] - valleys[0])
        level = (1 - share) * floors[0] / floors[0].sum() + share * floors[1] / floors[1].sum()
        return np.asarray(level * inside.sum())

    def contrast(self, window: Window) -> float:
        """A window's counts over its background."""
        if not self.holds(window):
            return 0.0
        return float(self.rates[self.mask(window)].sum() / max(self.background(window) @ self.rates, 1e-300))

    def compton(self, anode: str) -> Window | None:
        """The window around an anode's Compton peak, if the spectrum shows one."""
        if anode not in _K_ANODES:
            return None
        low, high = (compton_kev(K_ALPHA_KEV[anode], angle) for angle in _SCATTER_ANGLES_DEG)
        if not self.holds((low, high)):
            return None
        inside = self.mask((low, high))
        top = float(self.energies_kev[inside][self._broad[inside].argmax()])
        window = (top * (1 - _COMPTON_HALF_WIDTH), top * (1 + _COMPTON_HALF_WIDTH))
        elastic = self.contrast(self.line(K_ALPHA_KEV[anode]))
        return window if self.contrast(window) > _CLEAR_PEAK and elastic > 1.05 else None

    @cached_property
    def anode(self) -> str | None:
        """The tube's anode, from its Compton peak or, for a low beam, its scattered L line."""
        peaks = {anode: window for anode in _K_ANODES if (window := self.compton(anode))}
        if peaks:
            return max(peaks, key=lambda anode: self.contrast(peaks[anode]))
        # Pd and Mo are left out: their L lines lie on rhodium's Lβ and on sulphur.
        lines = {anode: self.contrast(self.line(ANODE_L_ALPHA_KEV[anode])) for anode in ("Rh", "Ag")}
        best = max(lines, key=lambda anode: lines[anode])
        return best if lines[best] > _CLEAR_PEAK else None

    @cached_property
    def _step_kev(self) -> float:
        return float(np.median(np.diff(self.energies_kev)))

    @cached_property
    def _smooth(self) -> Array:
        return np.asarray(ndimage.gaussian_filter1d(self.rates, 0.04 / self._step_kev))

    @cached_property
    def _broad(self) -> Array:
        return np.asarray(ndimage.gaussian_filter1d(self.rates, 0.2 / self._step_kev))

    @cached_property
    def _gain(self) -> float:
        iron = K_ALPHA_KEV["Fe"]
        near = self.mask((0.97 * iron, 1.03 * iron))
        if near.sum() < 5 or self.rates[near].max() < 3 * self.rates[near].min():
            return 1.0
        core = near & (self.rates > self.rates[near].max() / 2)
        return float(np.average(self.energies_kev[core], weights=self.rates[core]) / iron)
