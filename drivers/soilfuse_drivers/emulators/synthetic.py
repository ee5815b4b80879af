"""Synthetic soil: plausible physics and invented numbers, for the demo and tests. It is not any real soil."""

from dataclasses import dataclass

import numpy as np

from soilfuse_drivers.emulators.bench import Specimen
from soilfuse_drivers.scans import Array, Beam
from soilfuse_drivers.xray_lines import ANODE_L_ALPHA_KEV, K_ALPHA_KEV, compton_kev, peak_width_kev

UNITS = {"Clay": "g/kg", "OC": "%", "pH": "", "Ca": "mg/100g", "Mg": "mg/100g"}
TRAITS = 7
_LAB_ERRORS = np.array([12.0, 0.08, 0.1, 15.0, 1.5])
_RHODIUM_K_EDGE_KEV = 23.22


@dataclass(frozen=True, eq=False)
class SyntheticSoil:
    """`traits` each run from 0 to 1: clay, organic matter, lime, iron, potassium, magnesium and grain size."""

    traits: Array
    moisture: float = 0.0

    def attributes(self) -> Array:
        """The true values, in the order of UNITS."""
        clay, organic, lime, _, _, magnesium, _ = self.traits
        ph = 4.8 + 2.6 * lime**0.7 - 0.4 * organic
        return np.array(
            [80 + 400 * clay, 0.6 + 2.6 * organic, ph, 60 + 550 * lime + 120 * clay, 6 + 22 * magnesium + 18 * clay]
        )

    def lab_values(self, rng: np.random.Generator) -> Array:
        return np.asarray(self.attributes() + rng.normal(0, _LAB_ERRORS))

    def specimen(self) -> Specimen:
        return Specimen(self.reflectance, self.rates)

    def reflectance(self, nm: Array) -> Array:
        clay, organic, lime, iron, _, magnesium, grain = self.traits
        water = 0.02 + 0.05 * clay + self.moisture
        bands = (
            (480, 70, 0.10 + 0.16 * iron),  # iron oxides
            (900, 130, 0.02 + 0.05 * iron),
            (1414, 22, 0.015 + 0.04 * clay),  # hydroxyl
            (1450, 60, 0.4 * water),
            (1920, 55, water),
            (2206, 20, 0.015 + 0.06 * clay),  # aluminium in clay
            (2310, 18, 0.012 * magnesium),
            (2340, 22, 0.02 * lime),  # carbonate
        )
        absorbance = 0.3 + (0.5 + 0.25 * organic) * np.exp(-(nm - 350) / (280 + 220 * organic)) + 0.1 * organic
        for centre, width, depth in bands:
            absorbance += depth * np.exp(-0.5 * ((nm - centre) / width) ** 2)
        return np.asarray(10 ** -(absorbance * (0.93 + 0.14 * grain) + 0.7 * self.moisture))

    def rates(self, beam: Beam, kev: Array) -> Array:
        clay, organic, lime, iron, potassium, magnesium, grain = self.traits
        strengths = {
            "Mg": 0.3 + 1.5 * magnesium + clay, "Al": 5 + 14 * clay, "Si": 75 - 30 * clay - 8 * organic - 8 * lime,
            "K": 18 + 25 * potassium + 20 * clay, "Ca": 12 + 130 * lime + 25 * clay, "Ti": 30 + 22 * clay,
            "Mn": 12 + 14 * iron, "Fe": 450 + 600 * iron + 500 * clay, "Zn": 4 + 5 * clay, "Rb": 14 + 30 * clay,
            "Sr": 16 + 45 * lime, "Zr": 110 - 55 * clay,
        }  # fmt: skip
        absorption = 1 / (1 + 0.25 * iron + 0.2 * clay + 0.12 * lime - 0.1 * organic)
        density = tube_scatter(beam, kev) * absorption
        for element, strength in strengths.items():
            line = K_ALPHA_KEV[element]
            excited = strength * _excitation(beam.voltage_kv, 1.11 * line) * absorption
            density += excited * _peak(kev, line) + (0.14 * excited * _peak(kev, 1.1 * line) if line > 3 else 0)
        return np.asarray(density * beam.current_ua * (1.05 - 0.1 * grain) * (1 - self.moisture) * np.gradient(kev))


def tube_scatter(beam: Beam, kev: Array) -> Array:
    """A rhodium tube's continuum and lines as a light matrix scatters them, for each keV and µA."""
    energies = np.maximum(kev, 0.05)
    density = 5 * np.maximum(beam.voltage_kv / energies - 1, 0) * np.exp(-((3.2 / energies) ** 2))
    density += 14 * _excitation(beam.voltage_kv, 3.0) * _peak(kev, ANODE_L_ALPHA_KEV["Rh"])
    k_line = _excitation(beam.voltage_kv, _RHODIUM_K_EDGE_KEV)
    density += k_line * (
        25 * _peak(kev, K_ALPHA_KEV["Rh"]) + 110 * _peak(kev, compton_kev(K_ALPHA_KEV["Rh"], 135), 3.2)
    )
    return np.asarray(density)


def blank() -> Specimen:
    """A cellulose pellet, which only scatters."""
    return Specimen(
        lambda nm: np.full(len(nm), 0.8),
        lambda beam, kev: 2 * tube_scatter(beam, kev) * beam.current_ua * np.gradient(kev),
    )


def random_soils(count: int, seed: int) -> list[SyntheticSoil]:
    return [SyntheticSoil(traits) for traits in np.random.default_rng(seed).random((count, TRAITS))]


def _excitation(voltage_kv: float, edge_kev: float) -> float:
    """Nothing below the edge, then rising and levelling off."""
    return float(max(1 - edge_kev / voltage_kv, 0.0) ** 1.6)


def _peak(kev: Array, centre_kev: float, broadening: float = 1.0) -> Array:
    deviation = broadening * peak_width_kev(centre_kev) / 2.355
    return np.asarray(np.exp(-0.5 * ((kev - centre_kev) / deviation) ** 2) / (deviation * np.sqrt(2 * np.pi)))
