"""The least that a driver from another package needs. It has no link, and makes its counts up."""

import numpy as np

from soilfuse_drivers.emulators.synthetic import random_soils
from soilfuse_drivers.instruments import Settings
from soilfuse_drivers.scans import XrfScan


class TinySettings(Settings, frozen=True, tag="tiny"):
    serial_number: str

    def connect(self, clock):
        return TinyXrf(f"Tiny {self.serial_number}")


class TinyXrf:
    def __init__(self, name):
        self.name = name

    def expose(self, beam, enough, stop):
        rates = random_soils(1, seed=7)[0].rates(beam, 0.02 * np.arange(2048))
        counts = np.random.default_rng(0).poisson(rates * beam.duration_s)
        seconds = beam.duration_s
        return XrfScan(counts, 0, 0.02, seconds, seconds, beam.voltage_kv, beam.current_ua, instrument=self.name)

    def reports_beam(self):
        return False

    def maintenance_due(self):
        return None

    def check(self, beam): ...
    def ensure_off(self, in_any_case=False): ...
    def maintain(self, stop): ...
    def poll(self): ...
    def close(self): ...
