"""What lies under the emulated instruments, and the lamp that lights it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator

from soilfuse_drivers.axes import band_edges
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.scans import Array, Beam


@dataclass(frozen=True, eq=False)
class Specimen:
    """`reflectance` takes pixel centres in nm. `rates` takes a beam and channel centres, and gives counts a second."""

    reflectance: Callable[[Array], Array]
    rates: Callable[[Beam, Array], Array] = lambda beam, energies: np.zeros(len(energies))


WHITE_DISC = Specimen(lambda wavelengths: np.ones(len(wavelengths)))
NOTHING = Specimen(lambda wavelengths: np.zeros(len(wavelengths)))


def library_specimen(wavelengths_nm: Array, reflectance: Array, beams: Sequence[tuple[Beam, Array, Array]]) -> Specimen:
    """Plays a library's spectra, each beam with its energies and rates. Other pixels see a curve through them."""

    def pixels(centres: Array) -> Array:
        if not len(wavelengths_nm):
            return np.zeros(len(centres))
        lower, upper = band_edges(wavelengths_nm)
        edges = np.union1d(lower, upper)
        means = np.interp((edges[1:] + edges[:-1]) / 2, wavelengths_nm, reflectance)
        means[np.searchsorted(edges, lower)] = reflectance
        # Its mean over each band is the library's value.
        area = CubicSpline(edges, np.append(0, np.cumsum(means * np.diff(edges))))
        low, high = (np.clip(side, edges[0], edges[-1]) for side in band_edges(centres))
        beyond = np.interp(centres, wavelengths_nm, reflectance)
        return np.asarray(np.divide(area(high) - area(low), high - low, out=beyond, where=high - low > 1e-6))

    def channels(beam: Beam, centres: Array) -> Array:
        own, energies, rates = min(
            beams, key=lambda each: (abs(each[0].voltage_kv - beam.voltage_kv), each[0].filter != beam.filter)
        )
        lower, upper = band_edges(energies)
        total = PchipInterpolator(np.append(lower, upper[-1]), np.append(0, np.cumsum(np.maximum(rates, 0))))
        low, high = (np.clip(side, lower[0], upper[-1]) for side in band_edges(centres))
        return np.asarray(np.maximum(total(high) - total(low), 0) * beam.current_ua / own.current_ua)

    return Specimen(pixels, channels)


@dataclass(eq=False)
class Bench:
    """With `visnir_noise` off, frames hold only rounding: a real library's spectra bring their own noise."""

    clock: Clock
    under_probe: Specimen = NOTHING
    on_window: Specimen = NOTHING
    probe_covered: bool = False
    visnir_noise: bool = True
    lamp_drift_an_hour: float = -0.004
    lamp_brightness: float = 1.0
    range_nm: tuple[float, float] = (350.0, 2500.0)
    highest_kev: float = 40.9
    filters: tuple[str, ...] = ("",)
    seed: int = 0
    ground: Callable[[float], Specimen] | None = None  # on the move: what is under the probe at each time
    _rngs: dict[str, np.random.Generator] = field(default_factory=dict)

    def rng(self, user: str) -> np.random.Generator:
        if user not in self._rngs:
            self._rngs[user] = np.random.default_rng([self.seed, *user.encode()])
        return self._rngs[user]

    def light(self, wavelengths_nm: Array, exposure_s: float) -> Array:
        """The light that comes back during an exposure that starts now, relative to a fresh lamp on the white."""
        middle = self.clock.monotonic() + exposure_s / 2
        self.clock.sleep(exposure_s)
        specimen = self.ground(middle) if self.ground and self.under_probe is NOTHING else self.under_probe
        # A cooling filament dims most in the blue.
        drift = np.exp(self.lamp_drift_an_hour * middle / 3600 * 1000 / wavelengths_nm)
        return np.asarray(
            _seen(specimen, wavelengths_nm.tobytes()) * drift * (0 if self.probe_covered else self.lamp_brightness)
        )


@lru_cache(maxsize=16)
def _seen(specimen: Specimen, wavelengths: bytes) -> Array:
    return specimen.reflectance(np.frombuffer(wavelengths))


def response(wavelengths_nm: Array) -> Array:
    """A halogen lamp through a detector's sensitivity: a broad hump, with a peak of 1."""
    position = (wavelengths_nm - wavelengths_nm[0]) / np.ptp(wavelengths_nm)
    return np.asarray(0.12 + 0.88 * np.exp(-(((position - 0.5) / 0.32) ** 2)))
