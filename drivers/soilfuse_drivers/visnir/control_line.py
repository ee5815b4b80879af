"""A shutter or a reference that a rig moves by a serial port's DTR or RTS line."""

from typing import Any, Literal

import msgspec
import serial

from soilfuse_drivers.errors import InstrumentError

Line = Literal["dtr", "rts"]


class ControlLineSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    port: str
    shutter: Line | None = None  # asserted: no light reaches the spectrometer
    reference: Line | None = None  # asserted: the probe sees the white
    settle_s: float = 1.0

    def __post_init__(self) -> None:
        if self.shutter == self.reference:
            raise ValueError("give shutter, reference or both, each its own line")


class ControlLines:
    def __init__(self, settings: ControlLineSettings) -> None:
        try:
            self._port: Any = serial.serial_for_url(settings.port, do_not_open=True)
            self._port.dtr = self._port.rts = False  # pyserial would assert both on opening
            self._port.open()
        except (OSError, ValueError) as error:
            raise InstrumentError(f"The control lines on {settings.port} cannot be opened ({error}).") from error

    def set(self, line: Line, asserted: bool) -> None:
        try:
            setattr(self._port, line, asserted)
        except OSError as error:
            raise InstrumentError(f"The control lines on {self._port.name} failed ({error}).") from error

    def close(self) -> None:
        self._port.close()
