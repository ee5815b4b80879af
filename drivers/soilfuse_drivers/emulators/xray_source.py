"""An emulated tube, and the counting that a detector does in front of it."""

from dataclasses import dataclass, field, replace

import numpy as np

from soilfuse_drivers.emulators.bench import Bench
from soilfuse_drivers.scans import Array, Beam

_DEAD_S_A_COUNT = 3.5e-6
CHANNELS = 2048


@dataclass
class Tube:
    """`beam` is what is firing now. `exposures` counts every start, so that a test can see an unwanted one."""

    beam: Beam | None = None
    exposures: int = 0
    interlock_open: bool = False
    true_kv: float | None = None  # a fault: it runs at this voltage whatever it reports
    gain_error: float = 0.0  # a fault: peaks appear higher by this share
    detector_c: float = -27.0
    maintenance_due: bool = False

    def fire(self, beam: Beam) -> None:
        self.beam = beam
        self.exposures += 1


@dataclass
class Counter:
    """Accumulates a spectrum with counting noise and dead time."""

    bench: Bench
    tube: Tube
    offset_kev: float = -0.008
    counts: Array = field(default_factory=lambda: np.zeros(CHANNELS, np.uint32))
    real_s: float = 0.0
    live_s: float = 0.0
    _rates: tuple[object, Array] | None = None

    def __post_init__(self) -> None:
        self.gain_kev = max(self.bench.highest_kev + 0.1, 41.0) / CHANNELS
        self._rng = self.bench.rng("xrf").spawn(1)[0]

    def count(self, seconds: float) -> None:
        rates = self._current_rates()
        live_s = seconds / (1 + rates.sum() * _DEAD_S_A_COUNT)
        self.counts = self.counts + self._rng.poisson(rates * live_s).astype(np.uint32)
        self.real_s += seconds
        self.live_s += live_s

    def _current_rates(self) -> Array:
        beam, specimen = self.tube.beam, self.bench.on_window
        if beam is None:
            return np.zeros(CHANNELS)
        if self._rates is None or self._rates[0] != (beam, specimen):
            energies = (self.offset_kev + self.gain_kev * np.arange(CHANNELS)) / (1 + self.tube.gain_error)
            self._rates = (
                (beam, specimen),
                specimen.rates(replace(beam, voltage_kv=self.tube.true_kv or beam.voltage_kv), energies),
            )
        return self._rates[1]
