"""A GNSS receiver's NMEA 0183, from a serial port or from gpsd."""

from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from soilfuse_drivers.errors import InstrumentError
from soilfuse_drivers.links import Link, SerialLink, TcpLink
from soilfuse_drivers.scans import Fix

NOT_BEFORE = date(2026, 1, 1)  # an earlier date comes from a receiver whose week number has rolled over
_ROLLOVER = timedelta(weeks=1024)
_MEASURED = (1, 2, 3, 4, 5)  # GGA qualities; the others are no fix, dead reckoning, manual and simulated
_RMC_QUALITIES = {"A": 1, "": 1, "D": 2, "P": 3, "R": 4, "F": 5}
_M_S_A_KNOT = 1852 / 3600
_LONGEST_LINE_BYTES = 4096


class GnssSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    serial_port: str | None = None
    baud: Annotated[int, Meta(gt=0)] = 9600
    gpsd_host: str | None = None
    gpsd_port: int = 2947
    latency_s: Annotated[float, Meta(ge=0, le=2)] = 0.0  # from a fix to its first byte
    antenna_ahead_m: float = 0.0  # of the probe, in the direction of travel
    antenna_right_m: float = 0.0

    def __post_init__(self) -> None:
        if (self.serial_port is None) == (self.gpsd_host is None):
            raise ValueError("give either serial_port or gpsd_host")


class NmeaDecoder:
    """Joins each instant's GGA and RMC, from any talker, into one fix."""

    def __init__(self, not_before: date = NOT_BEFORE) -> None:
        self._not_before = not_before
        self._dated: datetime | None = None
        self._instant: time | None = None
        self._fix: Fix | None = None
        self._has_gga = False

    def feed(self, line: bytes) -> list[Fix | None]:
        """What a line says: a fix, None for no fix, or nothing if it is damaged or about something else."""
        from pynmeagps import NMEAReader  # slow to import, and only a station with a receiver needs it

        line = line[max(line.rfind(b"$"), 0) :].strip()
        if line[3:7] not in (b"GGA,", b"RMC,"):
            return []
        try:
            return [self._merge(NMEAReader.parse(line + b"\r\n"))]
        except Exception:  # pynmeagps has several error types, and lets others through on odd fields
            return []

    def _merge(self, sentence: Any) -> Fix | None:
        if sentence.time != self._instant:
            self._instant, self._fix, self._has_gga = sentence.time, None, False
        is_gga = sentence.msgID == "GGA"
        if is_gga:
            # Some receivers claim a fix while they still use too few satellites for one.
            quality = sentence.quality if sentence.numSV == "" or sentence.numSV >= 3 else 0
            self._has_gga = True
            self._fix = self._fix if quality in _MEASURED else None
        elif self._has_gga and self._fix is None:
            quality = 0
        else:
            quality = _RMC_QUALITIES.get(getattr(sentence, "posMode", "")) if sentence.status == "A" else 0
        lat, lon = sentence.lat, sentence.lon
        if (
            quality not in _MEASURED
            or "" in (lat, lon)
            or (lat, lon) == (0, 0)
            or not (abs(lat) <= 90 and abs(lon) <= 180)
        ):
            return None
        if not is_gga and isinstance(sentence.date, date):
            day = sentence.date
            while day < self._not_before:
                day += _ROLLOVER
            self._dated = datetime.combine(day, sentence.time, UTC)
        fix = self._fix or Fix(float(lat), float(lon))
        fix = replace(
            fix, time=self._when(sentence.time), quality=fix.quality if self._has_gga and not is_gga else quality
        )
        if not is_gga:
            speed, course = (None if value == "" else float(value) for value in (sentence.spd, sentence.cog))
            fix = replace(fix, speed_m_s=speed and speed * _M_S_A_KNOT, course_deg=course)
        self._fix = fix
        return fix

    def _when(self, instant: time) -> datetime | None:
        """A GGA has no date, so it takes the day that puts it nearest to the last RMC."""
        if self._dated is None:
            return None
        when = datetime.combine(self._dated.date(), instant, UTC)
        return when + timedelta(days=round((self._dated - when) / timedelta(days=1)))


class GnssReceiver:
    def __init__(self, settings: GnssSettings) -> None:
        self._link: Link
        if settings.serial_port:
            self._link = SerialLink("The GNSS receiver", settings.serial_port, settings.baud)
        else:
            self._link = TcpLink("gpsd", settings.gpsd_host or "", settings.gpsd_port, 3.0)
            try:
                self._link.send(b'?WATCH={"enable":true,"nmea":true};\n')  # it writes NMEA for any receiver
            except InstrumentError:
                self.close()
                raise
        self.name = self._link.name
        self._byte_s = 10 / settings.baud if settings.serial_port else 0.0
        self._latency_s = settings.latency_s
        self._decoder = NmeaDecoder()
        self._pending = b""

    def read(self, timeout_s: float) -> list[tuple[Fix | None, float]]:
        """The fixes that have arrived, each with the least age in seconds that it can have."""
        *lines, rest = (self._pending + self._link.read_arrived(timeout_s)).split(b"\n")
        self._pending = rest[-_LONGEST_LINE_BYTES:]
        return [(fix, self._latency_s + len(line) * self._byte_s) for line in lines for fix in self._decoder.feed(line)]

    def close(self) -> None:
        self._link.close()
