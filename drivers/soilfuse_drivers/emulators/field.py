"""A synthetic field with known truth, and a vehicle that drives up and down it."""

from dataclasses import dataclass
from math import cos, pi, sin

import numpy as np

from soilfuse_drivers.emulators.synthetic import TRAITS, SyntheticSoil
from soilfuse_drivers.geography import LocalPlane

_CORNER = LocalPlane(50.98, 3.80)


class SyntheticField:
    """Each trait varies smoothly, over about a hundred metres."""

    def __init__(self, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self._waves = rng.normal(0, 1 / 70, (TRAITS, 12, 2))
        self._phases = rng.uniform(0, 2 * pi, (TRAITS, 12))

    def soil(self, east_m: float, north_m: float) -> SyntheticSoil:
        level = np.cos(self._waves @ (east_m, north_m) + self._phases).sum(axis=1) / 6**0.5
        return SyntheticSoil(0.5 + 0.4 * np.tanh(0.7 * level))


@dataclass(frozen=True)
class Vehicle:
    """The probe's path: northward and southward passes, joined by half circles. It starts over after the last."""

    plane: LocalPlane = _CORNER
    speed_m_s: float = 10 / 3.6
    pass_m: float = 200.0
    spacing_m: float = 12.0
    passes: int = 16
    antenna_ahead_m: float = 0.0

    def pose(self, seconds: float) -> tuple[float, float, float]:
        """East and north in metres, and the course in degrees."""
        radius = self.spacing_m / 2
        number, along = divmod(seconds * self.speed_m_s, self.pass_m + pi * radius)
        number %= self.passes
        angle = max(along - self.pass_m, 0) / radius
        east = number * self.spacing_m + radius * (1 - cos(angle))
        ahead = min(along, self.pass_m) + radius * sin(angle)
        return (east, self.pass_m - ahead, 180 - angle * 180 / pi) if number % 2 else (east, ahead, angle * 180 / pi)

    def antenna(self, seconds: float) -> tuple[float, float, float]:
        """Latitude, longitude and course."""
        east, north, course = self.pose(seconds)
        heading = course * pi / 180
        return *self.plane.degrees(
            east + self.antenna_ahead_m * sin(heading), north + self.antenna_ahead_m * cos(heading)
        ), course
