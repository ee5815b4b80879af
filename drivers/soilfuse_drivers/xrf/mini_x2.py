"""Amptek's Mini-X2 tube controller. Only the tube guard's process uses this.

There is no "beam on" command and no timer: a valid voltage and current start X-rays, and zero ends them.
The overrides FAOR and LIOR and the table writes F0 30 and F0 32 are never sent.
"""

import struct
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from soilfuse_drivers.errors import InstrumentError
from soilfuse_drivers.transport.links import Link
from soilfuse_drivers.xrf.amptek_packets import TUBE_STATUS, Request, ask, exchange

_FAULTS = {
    1: "its interlock is open",
    2: "its interlock is shorted",
    3: "its supply is low",
    4: "its supply is high",
    5: "its voltage is low",
    6: "its voltage is high",
    7: "its current is low",
    8: "its current is high",
    9: "its link was unplugged",
    10: "it heard nothing from the computer",
}
_FALL_S = 3.0


@dataclass(frozen=True)
class TubeStatus:
    serial: int
    on: bool
    voltage_kv: float
    current_ua: float
    warming_up: bool
    fault: str  # empty if it may fire


def decode_status(data: bytes) -> TubeStatus:
    serial, kv, ua = struct.unpack_from("<I2xHH", data)
    kv_scale, ua_scale = struct.unpack_from(">HH", data, 26)
    code = data[16] & 0x0F
    fault = _FAULTS.get(code, "")
    if data[18] & 0x60:
        fault = "its fault or limit checks are overridden; switch it off and on"
    elif 3 <= code <= 10:
        fault += "; if that stays, switch it off and on"
    return TubeStatus(
        serial,
        bool(data[16] & 0x80),
        (kv & 0xFFF) * kv_scale / 256_000,
        (ua & 0xFFF) * ua_scale / 256_000,
        bool(data[19] & 0x80),
        fault,
    )


def settings_text(voltage_kv: float, current_ua: float) -> bytes:
    return f"HVSE={voltage_kv:.2f};CUSE={current_ua:.2f};".encode()


class MiniX2:
    def __init__(self, link: Link) -> None:
        self.link = link

    def status(self) -> TubeStatus:
        return decode_status(ask(self.link, Request.STATUS, TUBE_STATUS, 64))

    def limits(self) -> list[float]:
        """The lowest and highest kV, the lowest and highest µA, and the highest W."""
        *ranges, quarter_watts = struct.unpack_from(">BBBHB", ask(self.link, Request.TUBE_TABLE, 0x820D, 94), 32)
        return [*ranges, quarter_watts / 4]

    def warm_up_due(self) -> str:
        """ "daily" after 24 hours off, "monthly" after 30 days or at first use, or else empty."""
        month, day, year, hour, minute, second, on_s = struct.unpack_from(
            ">6BI", ask(self.link, Request.TIME_STAMP, 0x820F, 15), 1
        )
        try:
            off = (
                datetime.now(UTC)
                - datetime(2000 + year, month, day, hour, minute, second, tzinfo=UTC)
                - timedelta(seconds=on_s)
            )
        except ValueError:
            return "monthly"
        return "monthly" if off > timedelta(days=30) else "daily" if off > timedelta(hours=24) else ""

    def warm_up_seconds(self, monthly: bool) -> float:
        steps = [
            seconds for _, _, seconds in struct.iter_unpack(">BBH", ask(self.link, Request.WARM_UP_TABLE, 0x820E, 48))
        ]
        return float(sum(steps[6:] if monthly else steps[:6]))

    def warm_up(self, monthly: bool) -> None:
        """The time stamp is set back until the warm-up has run to its end, so one that is cut short stays due."""
        self.stamp(timedelta(days=32 if monthly else 2))
        exchange(self.link, Request.WARM_UP, bytes([monthly]))

    def fire(self, voltage_kv: float, current_ua: float) -> None:
        self.stamp()
        exchange(self.link, Request.CONFIGURE, settings_text(voltage_kv, current_ua))

    def turn_off(self) -> None:
        exchange(self.link, Request.CONFIGURE, settings_text(0, 0))
        deadline = time.monotonic() + _FALL_S
        while self.status().on:
            if time.monotonic() > deadline:
                raise InstrumentError("The Mini-X2's high voltage stays on after being set to zero.")
            time.sleep(0.05)

    def stamp(self, ago: timedelta = timedelta(0)) -> None:
        now = datetime.now(UTC) - ago
        exchange(
            self.link, Request.SET_TIME, bytes([now.month, now.day, now.year % 100, now.hour, now.minute, now.second])
        )
