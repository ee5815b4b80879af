"""What a driver must offer. docs/adding-a-driver.md tells how to write one."""

from collections.abc import Callable
from threading import Event
from typing import Any, Protocol

import msgspec

from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InputError, ScanStoppedError
from soilfuse_drivers.scans import Array, Beam, VisNirScan, XrfScan

Enough = Callable[[XrfScan], bool]


def raise_if_stopped(stop: Event) -> None:
    if stop.is_set():
        raise ScanStoppedError("The scan was stopped.")


class Settings(msgspec.Struct, frozen=True, tag_field="driver", forbid_unknown_fields=True, kw_only=True):
    """A driver's keys in station.toml. A subclass adds its own, and overrides `connect`."""

    def connect(self, clock: Clock) -> Any:
        """Opens the link, and returns an `XrfInstrument` or a `VisNirInstrument`. It fires nothing."""
        raise InputError(f"{type(self).__name__} describes no instrument to connect to.")


class Instrument(Protocol):
    """Constructing a driver opens its link. After an InstrumentError, close it and construct another."""

    name: str

    def poll(self) -> None:
        """Raises if the link has gone. Called about once a second while idle."""

    def close(self) -> None:
        """Never raises."""


class XrfInstrument(Instrument, Protocol):
    """Whoever calls `expose` or `maintain` must call `ensure_off` after it, however it ends."""

    def check(self, beam: Beam) -> None:
        """Raises an InputError if the tube cannot run this beam. Fires nothing."""

    def expose(self, beam: Beam, enough: Enough, stop: Event) -> XrfScan:
        """Fires until the beam's time is up or `enough` accepts the spectrum so far. `stop` abandons the scan."""

    def ensure_off(self, in_any_case: bool = False) -> None:
        """Turns the tube off and confirms it, or raises an InstrumentError.

        It may trust the end of its own last scan, unless `in_any_case`: the trigger can have been pulled since.
        """

    def reports_beam(self) -> bool:
        """Whether the instrument's last word was that its beam is on. It does not use the link."""

    def maintenance_due(self) -> str | None:
        """The exposure that the instrument itself needs before it scans, such as "warm-up"."""

    def maintain(self, stop: Event) -> None:
        """Runs that exposure."""


class VisNirInstrument(Instrument, Protocol):
    wavelengths_nm: Array
    has_shutter: bool

    def optimise(self) -> None:
        """Sets the exposure for what is under the probe, which should be the white."""

    def restore(self, settings: tuple[int, ...]) -> None:
        """Sets the exposure that an earlier scan had."""

    def read(self, frames: int) -> VisNirScan:
        """Fresh frames, all exposed after this call began."""

    def set_shutter(self, closed: bool) -> None: ...
