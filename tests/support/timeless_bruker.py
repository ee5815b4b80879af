"""A Bruker at the end of a link on which time passes only while the driver waits.

Thousands of orders of events take a second, and a busy computer changes none of them.
"""

import heapq
import struct
from itertools import count
from xml.etree import ElementTree

from soilfuse_drivers.transport.links import Link

COUNTS = bytes(1024)


def frame(kind, payload):
    return b"\x03\x02\x00\x00" + struct.pack("<HI", kind, len(payload)) + payload + b"\x06\x2a\xff\xff"


def spectrum(packet, kv):
    header = bytearray(208)
    struct.pack_into("<H", header, 46, packet)
    struct.pack_into("<f8xf", header, 152, packet, 0.9 * packet)
    struct.pack_into("<I16xff", header, 172, packet, kv, 30)
    return frame(0x800B, struct.pack("<iff", packet, 0, 20)) + frame(0x8001, bytes(header) + COUNTS)


class TimelessBruker(Link):
    """It stands in for the driver's `time` module too. `firing` is the number of the scan whose beam is on."""

    def __init__(self):
        super().__init__("The Bruker XRF")
        self.now_s, self.firing, self.disorder = 100.0, None, None
        self.reports_stop, self.start_up_s = True, 0
        self._scans, self._deaf_until_s = count(1), 0.0
        self._events, self._order = [], count()

    def monotonic(self):
        self.now_s += 1e-6
        return self.now_s

    def wait(self, size, timeout_s):
        deadline_s = self.now_s + timeout_s
        while len(self._buffer) < size and self._events and self._events[0][0] <= deadline_s:
            due_s, _, happen = heapq.heappop(self._events)
            self.now_s = max(self.now_s, due_s)
            happen()
        if len(self._buffer) < size:
            self.now_s = deadline_s + 0.01
        return len(self._buffer) >= size

    def _after(self, seconds, happen):
        heapq.heappush(self._events, (self.now_s + seconds, next(self._order), happen))

    def _deliver(self, data):
        for delay_s in self.disorder.delays_s() if self.disorder else [0]:
            self._after(delay_s, lambda: self._buffer.extend(data))

    def _status(self, text):
        self._deliver(frame(0x8018, f'<Status parameter="Assay">{text}</Status>'.encode()))

    def _send(self, data):
        request = ElementTree.fromstring(data[10:-4])
        if request.tag != "Command":
            self._deliver(frame(0x8017, f'<Response parameter="{request.get("parameter")}">Yes</Response>'.encode()))
        elif request.text == "Stop":
            self._stop()
        elif self.firing is None:
            self._start(float(request.findtext(".//HighVoltage")), int(request.findtext(".//AssayDuration")))

    def _start(self, kv, seconds):
        self.firing = scan = next(self._scans)
        self._deaf_until_s = self.now_s + self.start_up_s
        self._status("Start")
        for packet in range(1, seconds + 1):
            self._after(self.start_up_s + packet, lambda packet=packet: self._count(scan, packet, kv, seconds))

    def _count(self, scan, packet, kv, seconds):
        if self.firing == scan:
            self._deliver(spectrum(packet, kv))
            if packet == seconds:
                self.firing = None
                self._status("Complete")

    def _stop(self):
        if self.firing and self.now_s >= self._deaf_until_s:
            self.firing = None
            if self.reports_stop:
                self._after(4, lambda: self._status("Complete"))

    def _receive(self, timeout_s):
        return b""

    def _close(self):
        pass
