"""A Bruker TRACER 5. At worst case, its beam stays on when the connection drops."""

import socket
import struct
import threading
import time
from xml.etree import ElementTree

from soilfuse_drivers.emulators.bench import Bench
from soilfuse_drivers.emulators.wire import HOST, Faults, LoopbackServer, hang_up, receive
from soilfuse_drivers.emulators.xray_source import Counter, Tube
from soilfuse_drivers.scans import Beam
from soilfuse_drivers.xrf.bruker import BrukerSettings

_LIMITS = {
    "MinHighVoltage": 4,
    "MaxHighVoltage": 50,
    "MinAnodeCurrentInuA": 1,
    "MaxAnodeCurrentInuA": 200,
    "MaxOutputPowerInmW": 4000,
}


class BrukerEmulator:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.faults, self.tube = bench, Faults(), Tube()
        self.requests: list[ElementTree.Element] = []
        self.armed = True
        self.time_unit_s = 1.0  # real units may send milliseconds
        self.reports_stop = True  # what follows a stop is not documented
        self.processing_s = 4.0  # from a stop to its "Complete"; the next scan can start meanwhile
        self.start_up_s = 0.0  # at worst case, a stop is lost meanwhile
        self.last_report = ""  # which a real unit repeats
        self._logged_in = False
        self._deaf_until_s = 0.0
        self._connection: socket.socket | None = None
        self._stop = threading.Event()
        self._sending = threading.Lock()
        self._server = LoopbackServer(self._serve)

    @property
    def settings(self) -> BrukerSettings:
        return BrukerSettings(host=HOST, port=self._server.port)

    def close(self) -> None:
        self._stop.set()
        self.tube.beam = None
        self._server.close()

    def pull_trigger(self, beam: Beam) -> None:
        self._stop = threading.Event()
        self._deaf_until_s = time.monotonic() + self.bench.clock.real_seconds(self.start_up_s)
        if not self.tube.interlock_open:
            self.tube.fire(beam)
        threading.Thread(
            target=self._assay, args=(beam, Counter(self.bench, self.tube), self._stop), daemon=True
        ).start()

    def _serve(self, connection: socket.socket) -> None:
        self.faults.check_plugged()
        self._connection = connection
        while True:
            start, kind, length = struct.unpack("<4sHI", receive(connection, 10))
            payload, end = receive(connection, length), receive(connection, 4)
            self.faults.check_plugged()
            if (start, kind, end) == (b"\x03\x02\x00\x00", 0x8017, b"\x06\x2a\xff\xff"):
                self.requests.append(ElementTree.fromstring(payload))
                self._handle(self.requests[-1])

    def _handle(self, request: ElementTree.Element) -> None:
        name = request.get("parameter", "").lower()
        if request.text == "Login":
            self._logged_in = True
            self._xml('<Response status="success">Logged in as Supervisor</Response>')
        elif request.tag in ("Query", "Configure"):
            answers = {"login state": "Yes" if self._logged_in else "No", "armed state": "Yes" if self.armed else "No"}
            text = self._definition() if name == "instrument definition" else answers.get(name, "configuration updated")
            self._xml(f'<Response parameter="{name}" status="success">{text}</Response>')
        elif request.text == "Stop":
            self._obey_stop()
        elif (
            (start := request.find("StartParameters")) is not None
            and self._logged_in
            and self.armed
            and not self.tube.beam
        ):
            numbers = (float(start.findtext(tag, "")) for tag in ("HighVoltage", "AnodeCurrent", "AssayDuration"))
            self.pull_trigger(Beam(next(numbers), next(numbers), next(numbers), start.findtext("Filter", "")))

    def _obey_stop(self) -> None:
        """Here and by the wall's clock, since the scan's own thread may be far behind on a busy computer."""
        if time.monotonic() >= self._deaf_until_s:
            self._stop.set()
            self.tube.beam = None

    def _definition(self) -> str:
        limits = "".join(f"<{name}>{value}</{name}>" for name, value in _LIMITS.items())
        filters = "".join(f"<FilterPosition>{text}</FilterPosition>" for text in self.bench.filters)
        return (
            "<InstrumentDefinition><Model>TRACER 5 emulator</Model><SerialNumber>900F0001</SerialNumber>"
            f"<XrayTube><TargetElementNumber>45</TargetElementNumber><OperatingLimits>{limits}</OperatingLimits></XrayTube>"
            f"<Filter>{filters}</Filter></InstrumentDefinition>"
        )

    def _assay(self, beam: Beam, counter: Counter, stop: threading.Event) -> None:
        self._xml('<Status parameter="Assay">Start</Status>', 0x8018)
        if self.start_up_s:
            self.bench.clock.sleep(self.start_up_s)
        for packet in range(1, int(beam.duration_s) + 1):
            self.bench.clock.sleep(1.0)
            if self.tube.interlock_open:
                self.last_report = (
                    f'<InfoReport TxMsgID="{len(self.requests)}" UserAckable="Yes">'
                    "Nose Door Open. Close it to Continue.</InfoReport>"
                )
                self.tube.beam = None
                self._xml(self.last_report)
                return  # nothing more is known to follow
            if self.last_report and packet == 2:
                self._xml(self.last_report)
            counter.count(1.0)
            if stop.is_set():
                if not self.reports_stop:
                    return
                self.bench.clock.sleep(self.processing_s)
                break
            if packet == int(beam.duration_s):
                self.tube.beam = None
            calibration = struct.pack("<iff", packet, counter.offset_kev * 1000, counter.gain_kev * 1000)
            self._send(_frame(0x800B, calibration) + _frame(0x8001, self._spectrum(beam, counter, packet)), True)
        self._xml('<Status parameter="Assay">Complete</Status>', 0x8018)

    def _spectrum(self, beam: Beam, counter: Counter, packet: int) -> bytes:
        header = bytearray(208)
        times = (counter.real_s + 2, counter.real_s, counter.real_s - counter.live_s, 0, counter.live_s)
        struct.pack_into("<f", header, 0, counter.gain_kev * 1000)
        struct.pack_into("<H", header, 46, packet)
        struct.pack_into("<hH", header, 126, round(self.tube.detector_c * 2), 800)
        struct.pack_into("<5f", header, 148, *(seconds / self.time_unit_s for seconds in times))
        struct.pack_into("<I", header, 172, packet)
        struct.pack_into("<ff", header, 192, beam.voltage_kv, beam.current_ua)
        return bytes(header) + counter.counts.astype("<u4").tobytes()

    def _xml(self, text: str, kind: int = 0x8017) -> None:
        self._send(_frame(kind, f'<?xml version="1.0" encoding="utf-8"?>{text}'.encode()))

    def _send(self, frames: bytes, is_spectrum: bool = False) -> None:
        self.faults.deliver(frames, lambda data: self._write(data, is_spectrum))

    def _write(self, frames: bytes, is_spectrum: bool) -> None:
        with self._sending:
            if connection := self._connection:
                try:
                    connection.sendall(self.faults.reply(frames, is_spectrum))
                except OSError:
                    hang_up(connection)


def _frame(kind: int, payload: bytes) -> bytes:
    return b"\x03\x02\x00\x00" + struct.pack("<HI", kind, len(payload)) + payload + b"\x06\x2a\xff\xff"
