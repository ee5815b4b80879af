"""Where a library's samples were taken, and what its model is worth in other fields.

A new field's spectra can look like the library's and still relate differently to the lab. No check on the spectra
can see that, but a position can.
"""

from functools import cached_property

import msgspec
import numpy as np

from soilfuse_drivers.geography import LocalPlane
from soilfuse_drivers.scans import Array

Place = tuple[float, float]  # latitude and longitude


class Area(msgspec.Struct, frozen=True, dict=True):
    """`circles` are latitude, longitude and radius in metres.

    `elsewhere` has, for each head, the attributes with skill on a new field, and half their interval's width there.
    """

    circles: tuple[tuple[float, float, float], ...]
    elsewhere: dict[str, dict[str, float]]

    def covers(self, place: Place) -> bool:
        lat, lon, radius_m = self._columns
        return bool((np.hypot(*LocalPlane(*place).metres(lat, lon)) <= radius_m).any())

    @cached_property
    def _columns(self) -> Array:
        return np.array(self.circles).T
