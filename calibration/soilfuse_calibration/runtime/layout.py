"""Which columns of a row of spectra belong to which sensor and beam."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import msgspec
import numpy as np

from soilfuse_drivers.scans import Array, Beam, Sensor


class Layout(msgspec.Struct, frozen=True, dict=True):
    """What a row holds: reflectance at each wavelength, then counts a second at each beam's energies.

    Attributes
    ----------
    wavelengths_nm : tuple of float
    energies_kev : tuple of tuple of float
        One axis for each beam.
    beams : tuple of Beam or None
        A beam's `duration_s` is its total for one sample. A beam that nobody stated is None.
    """

    wavelengths_nm: tuple[float, ...] = ()
    energies_kev: tuple[tuple[float, ...], ...] = ()
    beams: tuple[Beam | None, ...] = ()

    @classmethod
    def of(
        cls,
        wavelengths_nm: Array | None = None,
        energies_kev: Sequence[Array] = (),
        beams: Sequence[Beam | None] = (),
    ) -> Self:
        """A layout from arrays: the vis-NIR axis, and one energy axis for each beam."""
        return cls(
            () if wavelengths_nm is None else tuple(map(float, wavelengths_nm)),
            tuple(tuple(map(float, axis)) for axis in energies_kev),
            tuple(beams) or (None,) * len(energies_kev),
        )

    @cached_property
    def sensors(self) -> tuple[Sensor, ...]:
        present: dict[Sensor, bool] = {"visnir": bool(self.wavelengths_nm), "xrf": bool(self.energies_kev)}
        return tuple(sensor for sensor, is_there in present.items() if is_there)

    @cached_property
    def heads(self) -> tuple[str, ...]:
        """The answers that a model of this layout gives: from both sensors, and from each alone."""
        return ("fused", *self.sensors) if len(self.sensors) > 1 else self.sensors

    @cached_property
    def width(self) -> int:
        return len(self.wavelengths_nm) + sum(map(len, self.energies_kev))

    def parts(self, sensor: Sensor) -> list[tuple[slice, Array]]:
        """The columns and axis of the vis-NIR spectrum, or of each beam."""
        return self._parts[1:] if sensor == "xrf" else self._parts[: bool(self.wavelengths_nm)]

    def beams_as_in(self, other: Layout) -> list[int]:
        """The numbers of its beams in the other's order, where both have the same voltages in different orders."""
        own, wanted = ([round(beam.voltage_kv) for beam in each.beams if beam] for each in (self, other))
        is_reordered = sorted(own) == sorted(wanted) and len(set(own)) == len(self.beams) == len(other.beams)
        return [own.index(voltage) for voltage in wanted] if is_reordered else list(range(len(self.beams)))

    def parts_as_in(self, other: Layout, sensor: Sensor) -> list[tuple[slice, Array]]:
        """As `parts`, in the order of the other's beams."""
        parts = self.parts(sensor)
        return [parts[number] for number in self.beams_as_in(other)] if sensor == "xrf" else parts

    def columns(self, sensor: Sensor) -> slice:
        """All of one sensor's columns."""
        split = len(self.wavelengths_nm)
        return slice(0, split) if sensor == "visnir" else slice(split, self.width)

    @cached_property
    def _parts(self) -> list[tuple[slice, Array]]:
        axes = [self.wavelengths_nm, *self.energies_kev]
        bounds = pairwise(accumulate(map(len, axes), initial=0))
        return [(slice(start, stop), np.array(axis)) for (start, stop), axis in zip(bounds, axes)]

    def __repr__(self) -> str:
        channels = [len(axis) for axis in self.energies_kev]
        return f"Layout({len(self.wavelengths_nm)} vis-NIR bands, XRF channels {channels})"
