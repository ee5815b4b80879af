"""Where a library's samples were taken, and what its model is worth in other fields.

A new field's spectra can look like the library's and still relate differently to the lab. No check on the spectra
can see that, but a position can.
"""

from functools import cached_property

import msgspec
import numpy as np

from soilfuse_calibration.runtime.notes import listed
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import LocalPlane
from soilfuse_drivers.scans import Array

Place = tuple[float, float]  # latitude and longitude


class Area(msgspec.Struct, frozen=True, dict=True):
    """`circles` are latitude, longitude and radius in metres. A library with no positions has none.

    `elsewhere` has, for each head, the attributes with skill on a new field, and half their interval's width there.
    `fields` names the library's fields, with the middle of each where that is known. A model that `fails_elsewhere`
    has seen its ordinary intervals fail on each of them left out in turn.
    """

    circles: tuple[tuple[float, float, float], ...]
    elsewhere: dict[str, dict[str, float]]
    fields: dict[str, Place | None] = {}
    fails_elsewhere: bool = False

    def is_new_field(self, place: Place | None, library_field: str | None = None) -> bool:
        """A position decides where there is one, since a field's name can be left over from the last job."""
        if place is not None and self.circles:
            return not self.covers(place)
        return self.fails_elsewhere and library_field not in self.fields

    def check_field(self, name: str) -> None:
        if self.fields and name not in self.fields:
            raise InputError(f'The model\'s library has no field "{name}". Its fields are {self.describe_fields()}.')

    def describe_fields(self) -> str:
        named = [f"{name} ({at[0]:.3f}, {at[1]:.3f})" if at else name for name, at in self.fields.items()]
        return listed(named, 30)

    def covers(self, place: Place) -> bool:
        lat, lon, radius_m = self._columns
        return bool((np.hypot(*LocalPlane(*place).metres(lat, lon)) <= radius_m).any())

    @cached_property
    def _columns(self) -> Array:
        return np.array(self.circles).T
