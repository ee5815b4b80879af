"""Bruker S1 TITAN and TRACER 5, over TCP.

A frame is 03 02 00 00, a u16 type, a u32 length, the payload, and 06 2A FF FF; all little-endian.

    0x8017  XML: requests, replies and reports      0x800B  i32 packet, f32 eV of channel 0, f32 eV a channel
    0x8018  XML: a change of status                 0x8001  a 208-byte header, then the u32 counts so far

Replies carry no request number, and other frames arrive between them, so frames are sorted by content.
"""

import struct
import time
from collections.abc import Callable
from math import inf, isfinite
from threading import Event
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np

from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InputError, InstrumentError, ScanRefusedError
from soilfuse_drivers.instruments import Enough, Settings, raise_if_stopped
from soilfuse_drivers.scans import Beam, XrfScan
from soilfuse_drivers.transport.links import TcpLink
from soilfuse_drivers.xrf.bruker_assay import Assay
from soilfuse_drivers.xrf.limits import TubeLimits

_XML, _STATUS, _CALIBRATION, _SPECTRUM = 0x8017, 0x8018, 0x800B, 0x8001
_HEADER_BYTES = 208
_LARGEST_FRAME_BYTES = 4_000_000
_REPEATS_S = 22.0  # an unacknowledged report comes five times, 5 s apart
_FAULTS_SENT_AS_INFO = ("door open", "backscatter")  # any other InfoReport is harmless
_SLOWEST_REPORT_S = 8.0
_SLOWEST_SPECTRUM_S = 4.0
_TIMER_SLACK_S = 0.5
_POLL_S = 0.05
_LIMITS = ("MinHighVoltage", "MaxHighVoltage", "MinAnodeCurrentInuA", "MaxAnodeCurrentInuA", "MaxOutputPowerInmW")


class BrukerSettings(Settings, frozen=True, tag="bruker"):
    host: str
    port: int = 55204
    timeout_s: float = 8.0

    def connect(self, clock: Clock) -> Bruker:
        return Bruker(self, clock)


def encode(xml: str) -> bytes:
    payload = f'<?xml version="1.0" encoding="utf-8"?>{xml}'.encode()
    return b"\x03\x02\x00\x00" + struct.pack("<HI", _XML, len(payload)) + payload + b"\x06\x2a\xff\xff"


def _whole_seconds(beam: Beam) -> int:
    return max(round(beam.duration_s), 1)


def start_command(beam: Beam) -> str:
    # A backscatter limit of -1 leaves the instrument's sample-present check on; 0 would turn it off.
    return (
        f'<Command parameter="Assay"><StartParameters><Filter>{escape(beam.filter)}</Filter>'
        f"<HighVoltage>{beam.voltage_kv:.1f}</HighVoltage><AnodeCurrent>{beam.current_ua:.1f}</AnodeCurrent>"
        f"<AssayDuration>{_whole_seconds(beam)}</AssayDuration><BackScatterLimit>-1</BackScatterLimit>"
        "<RejectPackets>1</RejectPackets></StartParameters></Command>"
    )


def decode_spectrum(payload: bytes, calibration: bytes, filter_text: str, instrument: str) -> XrfScan:
    if len(calibration) != 12 or len(payload) < _HEADER_BYTES + 1024 or len(payload) % 4:
        raise InstrumentError(f"{instrument} sent a spectrum that is cut short or has no energy calibration.")
    number, offset_ev, gain_ev = struct.unpack("<iff", calibration)
    real_s, live_s = _times_s(payload)
    kv, ua = struct.unpack_from("<ff", payload, 192)
    in_step = number % 65536 == struct.unpack_from("<H", payload, 46)[0]
    is_calibrated = in_step and 1 < gain_ev < 100 and abs(offset_ev) < 1000
    if not (is_calibrated and 0 <= live_s <= real_s * 1.01 < inf and isfinite(kv + ua)):
        raise InstrumentError(f"{instrument} sent a spectrum whose header makes no sense.")
    detector_c = struct.unpack_from("<h", payload, 126)[0] / 2
    counts = np.frombuffer(payload, "<u4", offset=_HEADER_BYTES)
    return XrfScan(
        counts, offset_ev / 1000, gain_ev / 1000, live_s, real_s, kv, ua, filter_text, detector_c, instrument
    )


def _times_s(payload: bytes) -> tuple[float, float]:
    """A spectrum's real and live time. Their unit is not documented, but packets come about once a second."""
    real, live, packets = struct.unpack_from("<f8xf4xI", payload.ljust(_HEADER_BYTES, b"\0"), 152)
    unit = 0.001 if real > 30 * max(packets, 1) else 1.0
    return real * unit, live * unit


class Bruker:
    def __init__(self, settings: BrukerSettings, clock: Clock) -> None:
        self._timeout_s, self._second_s = settings.timeout_s, clock.real_seconds(1.0)
        # Silence is taken to mean that the tube is off, so a short timeout must not shorten the wait for it.
        self._slowest_s = max(settings.timeout_s, clock.real_seconds(_SLOWEST_REPORT_S))
        self._link = TcpLink("The Bruker XRF", settings.host, settings.port, settings.timeout_s)
        self.name = self._link.name
        self._replies: list[ElementTree.Element] = []
        self._reports: list[str] = []
        self._calibration = b""
        self._spectrum: tuple[bytes, bytes] | None = None
        self._assay: Assay | None = None  # the scan that may be running, ours or the trigger's
        self._ended_s = time.monotonic()  # a scan on an earlier link may have ended just now
        self._stragglers_until_s = self._next_start_s = -inf
        self._has_seen_it_off = False
        self._stray_packet = -1
        self._reported_s: dict[tuple[str | None, str], float] = {}
        try:
            self._log_in()
        except BaseException:
            self.close()
            raise

    def poll(self) -> None:
        self._is_armed()

    def close(self) -> None:
        self._link.close()

    def check(self, beam: Beam) -> None:
        self._limits.check(beam, self.name)
        if self._filters and beam.filter not in self._filters:
            choices = ", ".join(f'"{text}"' for text in self._filters)
            raise InputError(f'{self.name} has no filter "{beam.filter}". Its filters are {choices}.')

    def expose(self, beam: Beam, enough: Enough, stop: Event) -> XrfScan:
        self.check(beam)
        while (left_s := self._next_start_s - time.monotonic()) > 0:
            self._receive(min(left_s, _POLL_S))
            raise_if_stopped(stop)
        if not self._is_armed():
            raise ScanRefusedError(f"{self.name} is not armed. Arm it on its own screen.")
        if self._assay:
            raise ScanRefusedError(
                f"{self.name} was already running a scan, started on the instrument. It has been stopped."
            )
        raise_if_stopped(stop)
        self._replies, self._reports, self._spectrum = [], [], None
        assay = self._begin_assay()
        self._link.send(encode(start_command(beam)))
        deadline_s = assay.began_s + beam.duration_s + 2 * self._timeout_s
        scan, is_long_enough = None, False
        while assay.complete_s is None or not (is_long_enough or self._is_quiet_and_over(assay)):
            self._receive(_POLL_S)
            raise_if_stopped(stop)
            self._raise_if_refused()
            if self._spectrum:
                scan, self._spectrum = decode_spectrum(*self._spectrum, beam.filter, self.name), None
                real_time_s = scan.real_time_s or 0.0
                assay.ran_its_time = real_time_s > _whole_seconds(beam) - 0.5
                is_long_enough = real_time_s >= min(0.8 * beam.duration_s, beam.duration_s - 3)
                if enough(scan):
                    return scan  # what follows a stop may count live time with the tube already off
            if time.monotonic() > min(max(assay.began_s, assay.spectrum_s) + self._timeout_s, deadline_s):
                raise InstrumentError(f"{self.name} stopped sending spectra, or ran past its time.")
        if scan is None or not is_long_enough:
            raise ScanRefusedError(
                f"{self.name} ended the scan early. Check its interlock and that the sample is on the window."
            )
        return scan

    def ensure_off(self, in_any_case: bool = False) -> None:
        if self._assay and self._assay.ended_by_itself:
            self._end_assay(self._assay)
        if self._assay is None and not self._has_seen_it_off:
            self._begin_assay().hear_start(time.monotonic())  # one may have been running before this link was made
        if self._assay is None and in_any_case:
            self._send_stop()
            self.poll()  # which reads any news of a scan
        give_up_s = time.monotonic() + 2 * self._slowest_s
        while assay := self._assay:
            if assay.stop_s <= assay.spectrum_s:  # a unit that was still starting may have missed the last one
                if time.monotonic() > give_up_s:
                    raise InstrumentError(f"{self.name} goes on scanning after being told to stop.")
                self._send_stop()
                assay.stop_s = time.monotonic()
            if assay.is_over(time.monotonic()):
                if not assay.counted_s:  # it may have been starting until now, with its first spectra late
                    self._send_stop()
                self.poll()
            else:
                self._receive(_POLL_S if assay.complete_s is None else 0.0)

    def reports_beam(self) -> bool:
        return self._assay is not None

    def maintenance_due(self) -> str | None:
        return None

    def maintain(self, stop: Event) -> None:
        """These instruments calibrate their own energy scale during each scan."""

    def _is_armed(self) -> bool:
        """An answer also shows that the link was alive, without which a scan's silence would prove nothing."""
        asked_s = time.monotonic()
        is_armed = (self._query("Armed State").text or "").strip() == "Yes"
        if self._assay and self._assay.is_over(asked_s):
            self._end_assay(self._assay)
        return is_armed

    def _begin_assay(self) -> Assay:
        self._assay = Assay(time.monotonic(), self._ended_s, self._slowest_s)
        return self._assay

    def _end_assay(self, assay: Assay) -> None:
        self._assay, self._ended_s, self._has_seen_it_off, self._stray_packet = None, time.monotonic(), True, -1
        if assay.keeps_time(self._second_s):
            # A straggler is known by having counted for longer than the next scan has run. A brief scan's would not be.
            self._stragglers_until_s = self._ended_s + _SLOWEST_SPECTRUM_S * self._second_s
            self._next_start_s = self._stragglers_until_s + (_TIMER_SLACK_S - assay.counted_s) * self._second_s

    def _is_quiet_and_over(self, assay: Assay) -> bool:
        return not self._link.wait(1, 0) and assay.is_over(time.monotonic())

    def _raise_if_refused(self) -> None:
        if refusals := self._reports + [reply.text or "" for reply in self._replies if _is_refusal(reply)]:
            raise ScanRefusedError(f'{self.name} reports: "{refusals[0].strip()}" Settle that on the instrument.')

    def _send_stop(self) -> None:
        self._link.send(encode('<Command parameter="Assay">Stop</Command>'))

    def _log_in(self) -> None:
        if (self._query("Login State").text or "").strip() != "Yes":
            self._request("<Command>Login</Command>", lambda reply: "ogged in as" in (reply.text or ""))
        for setting in ("Transmit Statusmsg", "Transmit Spectra"):
            self._request(f'<Configure parameter="{setting}">Yes</Configure>', _about(setting))
        definition = self._query("Instrument Definition")
        self.name = f"Bruker {definition.findtext('.//Model', '')} {definition.findtext('.//SerialNumber', '')}".strip()
        self._filters = [(position.text or "").strip() for position in definition.iterfind(".//Filter/FilterPosition")]
        try:
            # Some older units state no limits, and refuse a beam themselves.
            *ranges, milliwatts = (
                float(definition.findtext(f".//OperatingLimits/{name}") or (inf if "Max" in name else 0))
                for name in _LIMITS
            )
        except ValueError as error:
            raise InstrumentError(f"{self.name} states tube limits that are not numbers.") from error
        self._limits = TubeLimits(ranges[0], ranges[1], ranges[2], ranges[3], milliwatts / 1000)

    def _query(self, name: str) -> ElementTree.Element:
        return self._request(f'<Query parameter="{name}"/>', _about(name))

    def _request(self, xml: str, is_answer: Callable[[ElementTree.Element], bool]) -> ElementTree.Element:
        self._replies, self._reports = [], []
        self._link.send(encode(xml))
        deadline = time.monotonic() + self._timeout_s
        while (left := deadline - time.monotonic()) > 0:
            self._receive(left)
            if reply := next(([reply] for reply in self._replies if is_answer(reply)), None):
                if _is_refusal(reply[0]):
                    raise InstrumentError(f'{self.name} refused a request: "{reply[0].text}".')
                return reply[0]
        raise InstrumentError(f"{self.name} did not answer. Check that it has booted to its login screen.")

    def _receive(self, timeout_s: float) -> None:
        """Sorts one frame, if one starts in time. No report is ever acknowledged: that would say "carry on"."""
        if not self._link.wait(1, timeout_s):
            return
        kind, length = struct.unpack("<4xHI", self._link.read(10, self._timeout_s))
        if kind >> 8 != 0x80 or length > _LARGEST_FRAME_BYTES:
            raise InstrumentError(f"{self.name} sent a damaged frame.")
        payload = self._link.read(length + 4, self._timeout_s)[:-4]
        if kind == _CALIBRATION:
            self._calibration = payload
        elif kind == _SPECTRUM:
            self._hear_spectrum(payload)
        elif kind in (_XML, _STATUS):
            try:
                message = ElementTree.fromstring(payload.strip(b"\0 \r\n"))
            except (ElementTree.ParseError, LookupError, ValueError) as error:
                raise InstrumentError(f"{self.name} sent damaged XML.") from error
            self._hear_message(message)

    def _hear_spectrum(self, payload: bytes) -> None:
        packet = int.from_bytes(payload[172:176], "little")
        if self._assay is None and (packet == self._stray_packet + 1 or not self._has_seen_it_off):
            self._begin_assay()  # one spectrum may trail the end of a scan, but two in a row are a scan
        if self._assay is None:
            self._stray_packet = packet
            return
        counted_s, now_s = _times_s(payload)[0], time.monotonic()
        is_too_old = (counted_s - _TIMER_SLACK_S) * self._second_s > now_s - self._assay.opened_s
        if is_too_old and now_s < self._stragglers_until_s:
            self._assay.hear_straggler(now_s)
        elif self._assay.hear_spectrum(packet, counted_s, now_s):
            self._spectrum = payload, self._calibration

    def _hear_message(self, message: ElementTree.Element) -> None:
        text, now_s = (message.text or "").strip(), time.monotonic()
        if message.tag == "Response":
            self._replies.append(message)
        elif _is_fault(message):
            report = message.get("TxMsgID"), text
            # A repeat must not end the scan that follows once the operator has shut the door.
            if now_s > self._reported_s.get(report, -inf) + _REPEATS_S:
                self._reported_s[report] = now_s
                self._reports.append(text)
        elif message.tag == "Status" and _about("Phase Change")(message):
            (self._assay or self._begin_assay()).hear_start(now_s)
        elif message.tag == "Status" and _about("Assay")(message):
            if text == "Start":
                (self._assay or self._begin_assay()).hear_start(now_s)
            elif text == "Complete" and self._assay:
                self._assay.hear_complete(now_s)


def _about(name: str) -> Callable[[ElementTree.Element], bool]:
    return lambda message: message.get("parameter", "").lower() == name.lower()


def _is_refusal(reply: ElementTree.Element) -> bool:
    return reply.get("status", "success").lower() != "success"


def _is_fault(message: ElementTree.Element) -> bool:
    if message.tag == "InfoReport":
        return any(fault in (message.text or "").lower() for fault in _FAULTS_SENT_AS_INFO)
    return message.tag == "ErrorReport"
