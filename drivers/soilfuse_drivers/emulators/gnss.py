"""A 1 Hz RTK receiver on a vehicle, served as gpsd serves NMEA."""

import socket
from datetime import datetime, timedelta
from functools import reduce
from math import inf
from operator import xor

from soilfuse_drivers.clock import Clock
from soilfuse_drivers.emulators.field import Vehicle
from soilfuse_drivers.emulators.wire import HOST, Faults, LoopbackServer
from soilfuse_drivers.gnss.receiver import GnssSettings

_LATENCY_S = 0.05


def sentences(
    when: datetime, lat_deg: float, lon_deg: float, speed_m_s: float, course_deg: float, has_fix: bool = True
) -> bytes:
    def angle(value: float, digits: int, signs: str) -> str:
        degrees, minutes = divmod(round(abs(value) * 60, 7), 60)
        return f"{degrees:0{digits}.0f}{minutes:010.7f},{signs[value < 0]}"

    place, instant = f"{angle(lat_deg, 2, 'NS')},{angle(lon_deg, 3, 'EW')}", f"{when:%H%M%S.%f}"[:9]
    bodies = (
        f"GNGGA,{instant},{place},{4 if has_fix else 0},14,0.7,21.0,M,47.0,M,1.0,0001",
        f"GNRMC,{instant},{'A' if has_fix else 'V'},{place},{speed_m_s * 3600 / 1852:.3f},"
        f"{course_deg:.2f},{when:%d%m%y},,,{'R' if has_fix else 'N'}",
    )
    return "".join(f"${body}*{reduce(xor, body.encode()):02X}\r\n" for body in bodies).encode()


class GnssEmulator:
    def __init__(self, clock: Clock, vehicle: Vehicle) -> None:
        self.vehicle, self.faults, self.has_fix = vehicle, Faults(), True
        self.clock = clock
        self._stops = [(-1.0, -1.0)]  # when the vehicle stood still
        self._epoch = clock.now().replace(microsecond=0) - timedelta(seconds=int(clock.monotonic()))
        self._server = LoopbackServer(self._serve)

    @property
    def settings(self) -> GnssSettings:
        return GnssSettings(
            gpsd_host=HOST,
            gpsd_port=self._server.port,
            latency_s=_LATENCY_S,
            antenna_ahead_m=self.vehicle.antenna_ahead_m,
        )

    def halt(self, standing: bool) -> None:
        start, end = self._stops[-1]
        if standing != (end == inf):
            now = self.clock.monotonic()
            self._stops = [*self._stops, (now, inf)] if standing else [*self._stops[:-1], (start, now)]

    def driven_s(self, moment_s: float) -> float:
        """How long the vehicle has been moving by this moment."""
        return moment_s - sum(max(min(end, moment_s) - start, 0) for start, end in self._stops)

    def close(self) -> None:
        self._server.close()

    def _serve(self, connection: socket.socket) -> None:
        connection.sendall(
            self.faults.reply(b'{"class":"VERSION","release":"emulator","proto_major":3,"proto_minor":14}\r\n')
        )
        if b'"nmea":true' not in connection.recv(256):
            return
        second = int(self.clock.monotonic())
        while True:
            second += 1
            self.clock.sleep(max(second + _LATENCY_S - self.clock.monotonic(), 0))
            lat, lon, course = self.vehicle.antenna(self.driven_s(second))
            speed = self.vehicle.speed_m_s * (self._stops[-1][1] != inf)
            when = self._epoch + timedelta(seconds=second)
            connection.sendall(self.faults.reply(sentences(when, lat, lon, speed, course, self.has_fix), True))
