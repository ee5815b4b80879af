"""A GNSS receiver's NMEA 0183, from a serial port or from gpsd."""

from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from soilfuse_drivers.errors import InstrumentError
from soilfuse_drivers.scans import Fix
from soilfuse_drivers.transport.links import Link, SerialLink, TcpLink

NOT_BEFORE = date(2026, 1, 1)  # an earlier date comes from a receiver whose week number has rolled over
_ROLLOVER = timedelta(weeks=1024)
BEST_QUALITY_FIRST = (4, 5, 3, 2, 1)
# NovAtel's 9 is SBAS. The others are no fix, dead reckoning, manual and simulated.
_GGA_QUALITIES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 5, 9: 2}
_MAIN_TALKERS = ("GP", "GN")  # any other speaks for one constellation only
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
        self._ggas: dict[str, Fix | None] = {}  # of this instant, by talker
        self._rmcs: dict[str, Fix | None] = {}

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
            self._instant, self._ggas, self._rmcs = sentence.time, {}, {}
        if sentence.msgID == "GGA":
            self._ggas[sentence.talker] = _gga_fix(sentence)
        else:
            self._rmcs[sentence.talker] = _rmc_fix(sentence)
        # A GGA knows better than an RMC whether there is a fix, but not one about another constellation.
        unfixed = {talker for talker, fix in self._ggas.items() if fix is None}
        ggas = [fix for fix in self._ggas.values() if fix]
        rmcs = [fix for talker, fix in self._rmcs.items() if fix and (ggas or not unfixed & {talker, *_MAIN_TALKERS})]
        if not (ggas or rmcs):
            return None
        if sentence.msgID == "RMC" and self._rmcs[sentence.talker] and isinstance(day := sentence.date, date):
            while day < self._not_before:
                day += _ROLLOVER
            self._dated = datetime.combine(day, sentence.time, UTC)
        best = min(ggas or rmcs, key=lambda fix: BEST_QUALITY_FIRST.index(fix.quality))
        moving = rmcs[0] if rmcs else best
        return replace(best, time=self._when(sentence.time), speed_m_s=moving.speed_m_s, course_deg=moving.course_deg)

    def _when(self, instant: time) -> datetime | None:
        """A GGA has no date, so it takes the day that puts it nearest to the last RMC."""
        if self._dated is None:
            return None
        when = datetime.combine(self._dated.date(), instant, UTC)
        return when + timedelta(days=round((self._dated - when) / timedelta(days=1)))


def _gga_fix(sentence: Any) -> Fix | None:
    if sentence.numSV != "" and sentence.numSV < 3:  # some receivers claim a fix while they have too few for one
        return None
    return _fix(sentence, _GGA_QUALITIES.get(sentence.quality))


def _rmc_fix(sentence: Any) -> Fix | None:
    fix = _fix(sentence, _RMC_QUALITIES.get(getattr(sentence, "posMode", "")) if sentence.status == "A" else None)
    knots, course = (None if value == "" else float(value) for value in (sentence.spd, sentence.cog))
    return fix and replace(fix, speed_m_s=knots and knots * _M_S_A_KNOT, course_deg=course)


def _fix(sentence: Any, quality: int | None) -> Fix | None:
    lat, lon = sentence.lat, sentence.lon
    if quality is None or "" in (lat, lon) or (lat, lon) == (0, 0) or not (abs(lat) <= 90 and abs(lon) <= 180):
        return None
    return Fix(float(lat), float(lon), quality=quality)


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
