"""ASD FieldSpec, over TCP.

A command is comma-separated text with no terminator. A reply has a fixed size and is big-endian: an i32
result and an i32 error, then its fields. A spectrum has a 256-byte header and one f32 a nanometre.
ERASE, SAVE and the writing forms of INIT would alter the stored calibration, and are never sent.
"""

import struct
from dataclasses import replace

import numpy as np

from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InstrumentError
from soilfuse_drivers.instruments import Settings
from soilfuse_drivers.scans import Detector, VisNirScan
from soilfuse_drivers.transport.links import TcpLink

_VALUES = {13: 2151, 1: 701, 4: 801, 8: 701, 5: 1502, 9: 1402, 12: 1502}  # by instrument type
_VNIR, _SWIR1, _SWIR2 = 1, 4, 8
_SETTINGS = ((_VNIR, "2,0"), (_SWIR1, "0,1"), (_SWIR1, "0,2"), (_SWIR2, "1,1"), (_SWIR2, "1,2"))
_HEADER_BYTES = 256
_TRIGGER = b"Trigger"


class AsdSettings(Settings, frozen=True, tag="asd"):
    host: str
    port: int = 8080
    has_shutter: bool = True
    timeout_s: float = 6.0

    def connect(self, clock: Clock) -> Asd:
        return Asd(self)


class Asd:
    def __init__(self, settings: AsdSettings) -> None:
        self.has_shutter, self._timeout_s = settings.has_shutter, settings.timeout_s
        self._link = TcpLink("The ASD FieldSpec", settings.host, settings.port, settings.timeout_s)
        self.name = self._link.name
        self._exposure_s = 0.017
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def poll(self) -> None:
        self._ask("V", 50)

    def close(self) -> None:
        self._link.close()

    def optimise(self) -> None:
        mask = sum(bit for part, bit in ((_VNIR, 1), (_SWIR1, 2), (_SWIR2, 4)) if self._type & part)
        index, *swir = struct.unpack_from(">5i", self._ask(f"OPT,{mask}", 28, 10), 8)
        if any(self._type & part and -1 in swir[first::2] for first, part in enumerate((_SWIR1, _SWIR2))):
            raise InstrumentError(
                f"{self.name} could not set its gains. Check the lamp, and that the white is in place."
            )
        self._exposure_s = _exposure_s(index)

    def restore(self, settings: tuple[int, ...]) -> None:
        """The VNIR's exposure index, then each SWIR detector's gain and offset."""
        for (part, setting), value in zip(_SETTINGS, settings):
            if self._type & part:
                self._ask(f"IC,{setting},{value}", 20)
        self._exposure_s = _exposure_s(settings[0])

    def read(self, frames: int) -> VisNirScan:
        size = _HEADER_BYTES + 4 * len(self.wavelengths_nm)
        replies = [self._ask("A,1,1", size, 1 + self._exposure_s) for _ in range(frames)]
        headers = np.array([np.frombuffer(reply, ">i4", _HEADER_BYTES // 4) for reply in replies])
        counts = np.array([np.frombuffer(reply, ">f4", offset=_HEADER_BYTES) for reply in replies], np.float32)
        if not np.isfinite(counts).all():
            raise InstrumentError(f"{self.name} sent a damaged spectrum.")
        swir = [block // 4 for part, block in ((_SWIR1, 128), (_SWIR2, 192)) if self._type & part]
        saturation = [block + 4 for block in swir]
        if self._type & _VNIR:
            saturation.append(80 // 4)
        alarms = tuple(name for name, words in (("saturated", saturation), ("cooler", swir)) if headers[:, words].any())
        # A SWIR detector has a gain in place of an exposure.
        gains = [1 / max(int(headers[0, block + 8]), 1) for block in swir]
        detectors = [Detector(pixels, gain, needs_dark=False) for pixels, gain in zip(self._swir_pixels, gains)]
        if self._type & _VNIR:
            exposure_s = _exposure_s(int(headers[0, 64 // 4]))
            drift = float(headers[:, 88 // 4].mean())
            detectors.insert(
                0, replace(self._vnir, exposure_s=exposure_s, drift_counts=drift, needs_dark=not headers[0, 92 // 4])
            )
        settings = tuple(headers[0, np.array([64, 160, 164, 224, 228]) // 4].tolist())
        return VisNirScan(counts, self.wavelengths_nm, tuple(detectors), self.name, alarms, settings)

    def set_shutter(self, closed: bool) -> None:
        self._ask(f"IC,2,3,{int(closed)}", 20)

    def _open(self) -> None:
        self._link.peek(47, self._timeout_s)
        while self._link.read_arrived(0.1):  # the greeting's length varies, so read until it is quiet
            pass
        self._type = struct.unpack_from(">i", self._ask("V", 50), 46)[0]
        if self._type not in _VALUES or self._type == _VNIR | _SWIR2:
            raise InstrumentError(f"{self.name} is of type {self._type}, whose wavelengths are not documented.")
        self._ask("RESTORE,1", 7616, 10)
        self.name = f"ASD FieldSpec {self._parameter('SerialNumber'):.0f}"
        self.wavelengths_nm = self._parameter("StartingWavelength") + np.arange(_VALUES[self._type])
        parts = [name for part, name in ((_VNIR, "V"), (_SWIR1, "S1"), (_SWIR2, "S2")) if self._type & part]
        ends = [int((self.wavelengths_nm <= self._parameter(f"{name}EndingWavelength")).sum()) for name in parts[:-1]]
        pixels = np.diff([0, *ends, len(self.wavelengths_nm)]).tolist()
        if min(pixels) < 8:
            raise InstrumentError(f"{self.name} states detector ranges that make no sense.")
        if self._type & _VNIR:
            self._vnir = Detector(pixels.pop(0), 0, offset_counts=self._parameter("VDarkCurrentCorrection"))
            if self.has_shutter:
                self.set_shutter(closed=False)
        self._swir_pixels = pixels

    def _parameter(self, name: str) -> float:
        return float(struct.unpack_from(">d", self._ask(f"INIT,0,{name}", 50), 38)[0])

    def _ask(self, command: str, size: int, patience: float = 1.0) -> bytes:
        self._link.send(command.encode())
        if self._link.peek(len(_TRIGGER), self._timeout_s * patience) == _TRIGGER:  # the probe's button was pressed
            self._link.read(len(_TRIGGER), 0)
        result, error = struct.unpack(">ii", self._link.peek(8, self._timeout_s * patience))
        if result != 100:
            # The size of a failed reply is not documented, so the stream cannot be trusted after one.
            raise InstrumentError(f"{self.name} failed {command} with result {result} and error {error}.")
        return self._link.read(size, self._timeout_s)


def _exposure_s(index: int) -> float:
    return 0.017 * 2.0 ** min(max(index, -1), 15)
