"""Metres east and north of a point, on the WGS 84 ellipsoid. Good to a few centimetres across a field."""

from dataclasses import dataclass
from functools import cached_property
from math import cos, radians, sin

from soilfuse_drivers.scans import Array

_EQUATOR_M, _ECCENTRICITY_SQUARED = 6378137.0, 0.00669437999


@dataclass(frozen=True)
class LocalPlane:
    lat_deg: float
    lon_deg: float

    @cached_property
    def metres_a_degree(self) -> tuple[float, float]:
        """East and north."""
        squash = 1 - _ECCENTRICITY_SQUARED * sin(radians(self.lat_deg)) ** 2
        across = radians(_EQUATOR_M) / squash**0.5
        return across * cos(radians(self.lat_deg)), across * (1 - _ECCENTRICITY_SQUARED) / squash

    def metres[T: (float, Array)](self, lat_deg: T, lon_deg: T) -> tuple[T, T]:
        """East and north."""
        east, north = self.metres_a_degree
        return ((lon_deg - self.lon_deg + 180) % 360 - 180) * east, (lat_deg - self.lat_deg) * north

    def degrees[T: (float, Array)](self, east_m: T, north_m: T) -> tuple[T, T]:
        """Latitude and longitude."""
        east, north = self.metres_a_degree
        return self.lat_deg + north_m / north, (self.lon_deg + east_m / east + 180) % 360 - 180


def is_place(lat_deg: float, lon_deg: float) -> bool:
    """Zero for both is a receiver's way to say that it has no fix."""
    return abs(lat_deg) <= 90 and abs(lon_deg) <= 180 and (lat_deg, lon_deg) != (0, 0)
