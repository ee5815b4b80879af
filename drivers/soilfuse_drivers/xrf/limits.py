"""What a tube can be asked for."""

from dataclasses import dataclass
from math import inf

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Beam


@dataclass(frozen=True)
class TubeLimits:
    lowest_kv: float = 0.0
    highest_kv: float = inf
    lowest_ua: float = 0.0
    highest_ua: float = inf
    highest_w: float = inf

    def check(self, beam: Beam, instrument: str) -> None:
        if not self.lowest_kv <= beam.voltage_kv <= self.highest_kv:
            limit = f"{self.lowest_kv:g} to {self.highest_kv:g} kV"
        elif not self.lowest_ua <= beam.current_ua <= self.highest_ua:
            limit = f"{self.lowest_ua:g} to {self.highest_ua:g} µA"
        elif beam.voltage_kv * beam.current_ua / 1000 > self.highest_w:
            limit = f"at most {self.highest_w:g} W"
        else:
            return
        raise InputError(
            f"{instrument} takes {limit}, and cannot run the beam {beam}. Use beams, and a model, that it covers."
        )
