"""Each element's net Kα area, as weights on a spectrum's channels. Being linear, its counting error is exact."""

import numpy as np

from soilfuse_calibration.preprocessing.peaks import MeanSpectrum
from soilfuse_calibration.preprocessing.xrf import SOIL_ELEMENTS
from soilfuse_drivers.scans import Array
from soilfuse_drivers.xray_lines import ANODE_L_ALPHA_KEV, K_ALPHA_KEV, K_BETA, peak_width_kev

_DEVIATIONS_A_WIDTH = 2.3548
_LEAST_OVERVOLTAGE = 1.15  # an element's K edge lies about a tenth above its Kα
_STRONGEST_LINES = ("Fe", "Ca", "Si")


def line_weights(mean: MeanSpectrum, voltage_kv: float | None) -> dict[str, Array]:
    """For the elements that this beam can show, and "Compton" where it has that peak.

    A window's counts above its valleys hold most of one line, and some of its neighbours and their Kβ. Solving for
    all the areas at once frees each from the others.
    """
    windows = {element: mean.line(K_ALPHA_KEV[element]) for element in SOIL_ELEMENTS}
    shown = [
        element
        for element, window in windows.items()
        if mean.holds(window) and K_ALPHA_KEV[element] * _LEAST_OVERVOLTAGE < (voltage_kv or np.inf)
    ]
    if not shown:
        return {}
    broadening = _broadening(mean)
    peaks = [_element_peaks(mean, element, broadening) for element in shown]
    net = [mean.mask(windows[element]) - mean.background(windows[element]) for element in shown]
    if mean.anode and mean.holds(scattered := mean.line(ANODE_L_ALPHA_KEV[mean.anode])):
        peaks.append(_peak(mean, ANODE_L_ALPHA_KEV[mean.anode], broadening))
        net.append(mean.mask(scattered) - mean.background(scattered))
    overlaps = np.array(net) @ np.array(peaks).T
    weights = dict(zip(shown, np.linalg.lstsq(overlaps, np.array(net), rcond=1e-3)[0]))
    if mean.anode and (compton := mean.compton(mean.anode)):
        weights["Compton"] = mean.mask(compton).astype(float)
    return weights


def _element_peaks(mean: MeanSpectrum, element: str, broadening: float) -> Array:
    """For a Kα of unit area."""
    beta_kev, beta_area = K_BETA.get(element, (K_ALPHA_KEV[element], 0.0))
    return np.asarray(_peak(mean, K_ALPHA_KEV[element], broadening) + beta_area * _peak(mean, beta_kev, broadening))


def _peak(mean: MeanSpectrum, energy_kev: float, broadening: float) -> Array:
    deviation = broadening * peak_width_kev(energy_kev) / _DEVIATIONS_A_WIDTH
    distances = (mean.energies_kev - np.mean(mean.line(energy_kev))) / deviation
    return np.asarray(np.exp(-(distances**2) / 2) * np.gradient(mean.energies_kev) / deviation / np.sqrt(2 * np.pi))


def _broadening(mean: MeanSpectrum) -> float:
    """How much wider this detector's peaks are than the usual one's, from the strongest clear line."""
    for energy_kev in (K_ALPHA_KEV[element] for element in _STRONGEST_LINES):
        if mean.contrast(mean.line(energy_kev)) > 3:
            near = np.abs(mean.energies_kev - np.mean(mean.line(energy_kev))) < 1.3 * peak_width_kev(energy_kev)
            factors = np.geomspace(0.7, 1.6, 40)
            fits = [np.corrcoef(_peak(mean, energy_kev, each)[near], mean.rates[near])[0, 1] for each in factors]
            return float(factors[np.argmax(fits)])
    return 1.0
