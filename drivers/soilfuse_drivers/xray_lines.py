"""X-ray line energies in keV, and the physics of a silicon drift detector's peaks."""

from collections.abc import Sequence

import numpy as np

K_ALPHA_KEV = {
    "Mg": 1.254, "Al": 1.487, "Si": 1.740, "P": 2.014, "S": 2.308, "K": 3.314, "Ca": 3.692, "Ti": 4.511,
    "V": 4.952, "Cr": 5.415, "Mn": 5.899, "Fe": 6.404, "Ni": 7.478, "Cu": 8.048, "Zn": 8.639, "Rb": 13.395,
    "Sr": 14.165, "Y": 14.958, "Zr": 15.775, "Nb": 16.615, "Mo": 17.479, "Rh": 20.216, "Pd": 21.177,
    "Ag": 22.163,
}  # fmt: skip
# Kβ, and its usual area beside Kα's. That of a lighter element is weak, and falls on no other's line.
K_BETA = {
    "K": (3.590, 0.13), "Ca": (4.013, 0.13), "Ti": (4.932, 0.14),
    "V": (5.427, 0.14), "Cr": (5.947, 0.14), "Mn": (6.490, 0.14), "Fe": (7.058, 0.14), "Ni": (8.265, 0.15),
    "Cu": (8.905, 0.15), "Zn": (9.572, 0.15), "Rb": (14.961, 0.16), "Sr": (15.836, 0.16), "Y": (16.738, 0.16),
    "Zr": (17.668, 0.16), "Nb": (18.623, 0.16),
}  # fmt: skip
ANODE_L_ALPHA_KEV = {"Rh": 2.697, "Ag": 2.984, "Pd": 2.839, "Mo": 2.293, "W": 8.398, "Ta": 8.146, "Au": 9.713}

_ELECTRON_KEV = 511.0


def compton_kev(energy_kev: float, angle_deg: float) -> float:
    """A photon's energy after scattering through an angle."""
    return float(energy_kev / (1 + energy_kev / _ELECTRON_KEV * (1 - np.cos(np.radians(angle_deg)))))


def peak_width_kev(energy_kev: float) -> float:
    """Full width at half height: electronic and Fano noise of a detector with 150 eV at Mn Kα."""
    return float(np.sqrt(0.0085 + 0.00237 * energy_kev))


def energy_scale(lines: Sequence[Sequence[float]]) -> tuple[float, float]:
    """The keV of channel 0 and the keV a channel, fitted to known lines, each a channel and its keV."""
    if len({channel for channel, _ in lines}) < 2 or not np.isfinite(lines).all():
        raise ValueError("an energy scale needs two known lines in different channels")
    channels, energies = np.array(lines, np.float64).T
    centred = channels - channels.mean()
    gain = float(centred @ energies / (centred @ centred))
    offset = float(energies.mean() - gain * channels.mean())
    if not gain > 0 or np.abs(offset + gain * channels - energies).max() > 0.01 * np.abs(energies).max():
        raise ValueError("the known lines' channels and energies do not lie on one rising line")
    return offset, gain
