"""Amptek's X-123 and DP5 detectors.

The status block, of which these are used: 0 u32 fast counts, 4 u32 slow counts, 12 u8 ms and 13 u24 tenths
of a second of accumulation, 24 firmware, 26 u32 serial, 32 big-endian tenths of a kelvin, 35 and 36 bits.
A spectrum is 3 bytes a channel. Bias, cooling and shaping belong to the detector, and are never set here.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from soilfuse_drivers.errors import InstrumentError
from soilfuse_drivers.scans import Array
from soilfuse_drivers.transport.links import Link
from soilfuse_drivers.xrf.amptek_packets import DETECTOR_STATUS, Request, ask, exchange

_CHANNELS_WITH_STATUS = {0x8102: 256, 0x8104: 512, 0x8106: 1024, 0x8108: 2048, 0x810A: 4096, 0x810C: 8192}
_FULL_CHANNEL = 2**24 - 1
OLDEST_FIRMWARE = 6, 8  # the first that takes settings without wearing its flash


@dataclass(frozen=True)
class DetectorStatus:
    serial: int
    firmware: tuple[int, int]
    accumulation_s: float
    live_time_s: float
    detector_c: float
    counting: bool
    configured: bool
    rebooted: bool


def decode_status(data: bytes) -> DetectorStatus:
    """These models report no live time. The slow channel's share of the fast channel's counts gives it."""
    fast, slow = struct.unpack_from("<II", data)
    accumulation_s = data[12] * 0.001 + int.from_bytes(data[13:16], "little") * 0.1
    return DetectorStatus(
        serial=struct.unpack_from("<I", data, 26)[0],
        firmware=divmod(data[24], 16),
        accumulation_s=accumulation_s,
        live_time_s=accumulation_s * min(slow / fast, 1.0) if fast else accumulation_s,
        detector_c=(int.from_bytes(data[32:34]) & 0xFFF) * 0.1 - 273.15,
        counting=bool(data[35] & 0x20),
        configured=bool(data[35] & 0x02),
        rebooted=bool(data[36] & 0x20),
    )


class Dp5:
    def __init__(self, link: Link, timeout_s: float) -> None:
        self.link, self._timeout_s = link, timeout_s

    def status(self) -> DetectorStatus:
        return decode_status(ask(self.link, Request.STATUS, DETECTOR_STATUS, 64, self._timeout_s))

    def prepare(self, seconds: float) -> None:
        exchange(self.link, Request.PAUSE, timeout_s=self._timeout_s)
        # With MCAE=ON stored, any setting would start the count.
        presets = f"MCAE=OFF;PRET={seconds:.1f};PRER=OFF;PREC=OFF;".encode()
        exchange(self.link, Request.CONFIGURE_WITHOUT_FLASH, presets, self._timeout_s)

    def start(self) -> None:
        """From nothing, so that the tube's ramp is in neither the counts nor the live time."""
        for request in (Request.PAUSE, Request.CLEAR, Request.START):
            exchange(self.link, request, timeout_s=self._timeout_s)

    def snapshot(self, meanwhile: Callable[[], None]) -> tuple[Array, DetectorStatus]:
        """Counts and timers from one instant."""
        kind, data = exchange(self.link, Request.SPECTRUM_AND_STATUS, b"", self._timeout_s, meanwhile)
        if len(data) != 3 * _CHANNELS_WITH_STATUS.get(kind, -99) + 64:
            raise InstrumentError(f"{self.link.name} sent something other than a spectrum.")
        counts = np.frombuffer(data[:-64], np.uint8).reshape(-1, 3) @ np.array([1, 1 << 8, 1 << 16], np.uint32)
        status = decode_status(data[-64:])
        if status.rebooted or counts.max() >= _FULL_CHANNEL:
            raise InstrumentError(f"{self.link.name} restarted or overflowed during the scan.")
        return counts, status
