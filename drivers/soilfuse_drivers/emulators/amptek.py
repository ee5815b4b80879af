"""An Amptek X-123 and a Mini-X2. The tube has no timer: it fires until it is told to stop."""

import os
import re
import select
import struct
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np

from soilfuse_drivers.emulators.bench import Bench
from soilfuse_drivers.emulators.usb_bridge import UsbBus, UsbDevice
from soilfuse_drivers.emulators.wire import Faults, UnpluggedError
from soilfuse_drivers.emulators.xray_source import Counter, Tube
from soilfuse_drivers.scans import Beam
from soilfuse_drivers.xrf.amptek import AmptekSettings

_OK, _UNKNOWN, _BAD_CHECKSUM, _BAD_PARAMETER = 0xFF00, 0xFF02, 0xFF04, 0xFF05
_WARM_UP_S = 30


class _Device(UsbDevice, ABC):
    def __init__(self, bench: Bench, tube: Tube, faults: Faults) -> None:
        super().__init__(0x10C4, 0x842A, faults)
        self.bench, self.tube = bench, tube
        self.requests: list[tuple[int, bytes]] = []

    def on_write(self, data: bytes) -> None:
        if data[:2] != b"\xf5\xfa":
            return
        self.requests.append((int.from_bytes(data[2:4]), data[6:-2]))
        whole = (sum(data[:-2]) + int.from_bytes(data[-2:])) % 65536 == 0
        kind, reply = self._answer(*self.requests[-1]) if whole else (_BAD_CHECKSUM, b"")
        frame = b"\xf5\xfa" + kind.to_bytes(2) + len(reply).to_bytes(2) + reply
        frame += ((65536 - sum(frame)) & 0xFFFF).to_bytes(2)
        self.faults.deliver(self.faults.reply(frame, kind >> 8 == 0x81), self.queues[0x81].extend)

    @abstractmethod
    def _answer(self, kind: int, data: bytes) -> tuple[int, bytes]: ...


class _Detector(_Device):
    def __init__(self, bench: Bench, tube: Tube, faults: Faults) -> None:
        super().__init__(bench, tube, faults)
        self.counter = Counter(bench, tube)
        self.firmware = 6, 9
        self.counts_when_configured = True  # as one stored with MCAE=ON does
        self._preset_s = np.inf
        self._counted_to: float | None = None

    def _answer(self, kind: int, data: bytes) -> tuple[int, bytes]:
        if self._counted_to is not None:
            now = self.bench.clock.monotonic()
            self.counter.count(min(now - self._counted_to, self._preset_s - self.counter.real_s))
            self._counted_to = now if self.counter.real_s < self._preset_s - 1e-9 else None
        match kind:
            case 0x0101:
                return 0x8001, self._status()
            case 0x0203:
                return 0x8108, self.counter.counts.astype("<u4").view(np.uint8).reshape(-1, 4)[
                    :, :3
                ].tobytes() + self._status()
            case 0x2004 if self.firmware >= (6, 8) and (preset := re.search(rb"PRET=([\d.]+);", data)):
                self._preset_s = float(preset[1])
                if self.counts_when_configured and b"MCAE=OFF;" not in data:
                    self._counted_to = self.bench.clock.monotonic()
            case 0xF001:
                self.counter = Counter(self.bench, self.tube)
            case 0xF002 | 0xF003:
                self._counted_to = self.bench.clock.monotonic() if kind == 0xF002 else None
            case _:
                return _UNKNOWN, b""
        return _OK, b""

    def _status(self) -> bytes:
        counter, block = self.counter, bytearray(64)
        slow, milliseconds = int(counter.counts.sum()), round(counter.real_s * 1000)
        struct.pack_into("<II", block, 0, round(slow * counter.real_s / (counter.live_s or 1)), slow)
        block[12:16] = bytes([milliseconds % 100]) + (milliseconds // 100).to_bytes(3, "little")
        struct.pack_into("<I2xI", block, 20, milliseconds, 20001)
        block[24] = self.firmware[0] << 4 | self.firmware[1]
        block[32:34] = round((self.tube.detector_c + 273.15) * 10).to_bytes(2)
        block[35] = 0x0A | 0x20 * (self._counted_to is not None)
        return bytes(block)


class _MiniX2(_Device):
    """At worst case, the beam comes back when an opened interlock closes, unless it was set to zero."""

    def __init__(self, bench: Bench, tube: Tube, faults: Faults) -> None:
        super().__init__(bench, tube, faults)
        self.ramp_s = 0.0  # for which it gives half the current that is set
        self._set: Beam | None = None
        self._set_s = 0.0
        self._warm_until: float | None = None
        self._stamp = b""

    def _answer(self, kind: int, data: bytes) -> tuple[int, bytes]:
        reply = _OK, b""
        if kind == 0x2002 and (values := re.fullmatch(rb"HVSE=([\d.]+);CUSE=([\d.]+);", data)):
            kv, ua = float(values[1]), float(values[2])
            if kv and ua and not (10 <= kv <= 50 and 5 <= ua <= 200):
                return _BAD_PARAMETER, data
            self._set, self._warm_until = Beam(kv, ua, 0, self.bench.filters[-1]) if kv and ua else None, None
            self._set_s = self.bench.clock.monotonic()
        elif kind == 0xF033:
            self._set, self._warm_until = Beam(20, 20, 0), self.bench.clock.monotonic() + _WARM_UP_S
        elif kind == 0x030B:
            reply = 0x820D, bytes(32) + struct.pack(">BBBHB", 10, 50, 5, 200, 16) + bytes(56)
        elif kind == 0x030C:
            reply = 0x820E, struct.pack(">BBH", 20, 20, _WARM_UP_S // 6) * 12
        elif kind == 0x030D:
            off = datetime.now(UTC) - timedelta(days=3 * self.tube.maintenance_due)
            stamp = self._stamp or bytes([off.month, off.day, off.year - 2000, off.hour, off.minute, off.second])
            reply = 0x820F, b"\0" + stamp + bytes(8)
        elif kind == 0xF031:
            self._stamp = data
        elif kind != 0x0101:
            reply = _UNKNOWN, b""
        self._settle()
        return (0x8002, self._status()) if kind == 0x0101 else reply

    def _settle(self) -> None:
        if self._warm_until is not None and self.bench.clock.monotonic() >= self._warm_until:
            self._set, self._warm_until, self.tube.maintenance_due = None, None, False
        if self._set is None or self.tube.interlock_open:
            self.tube.beam = None
            return
        if self.tube.beam is None:
            self.tube.fire(self._set)
        is_ramping = self.bench.clock.monotonic() < self._set_s + self.ramp_s
        self.tube.beam = replace(self._set, current_ua=self._set.current_ua / 2) if is_ramping else self._set

    def _status(self) -> bytes:
        beam, block = self.tube.beam or Beam(0, 0, 0), bytearray(64)
        struct.pack_into(
            "<I2xHH", block, 0, 30001, round(beam.voltage_kv / 15 * 1000), round(beam.current_ua / 50 * 1000)
        )
        block[16] = 0x20 | (0x80 if self.tube.beam else 0) | self.tube.interlock_open
        block[19] = 0x80 * (self._warm_until is not None)
        struct.pack_into(">HH", block, 26, 15 * 256, 50 * 256)
        return bytes(block)


class AmptekEmulator:
    """Both on USB. `faults` act on the detector, and `tube_faults` on the Mini-X2."""

    detector_on_usb = True

    def __init__(self, bench: Bench) -> None:
        self.bench, self.faults, self.tube_faults, self.tube = bench, Faults(), Faults(), Tube()
        self.detector, self.controller = (
            _Detector(bench, self.tube, self.faults),
            _MiniX2(bench, self.tube, self.tube_faults),
        )
        self._bus = UsbBus([self.detector, self.controller] if self.detector_on_usb else [self.controller])

    @property
    def settings(self) -> AmptekSettings:
        counter = self.detector.counter
        lines = tuple(((kev - counter.offset_kev) / counter.gain_kev, kev) for kev in (3.691, 6.400, 15.746))
        return AmptekSettings(energy_lines=lines, filter=self.bench.filters[-1], usb_backend=self._bus.backend)

    def close(self) -> None:
        self._bus.close()


class SerialAmptekEmulator(AmptekEmulator):
    """The detector on a pseudo-terminal, which needs POSIX. Unplugged, it falls silent, as RS-232 does."""

    detector_on_usb = False

    def __init__(self, bench: Bench) -> None:
        import tty

        super().__init__(bench)
        self.bytes_a_second = 0  # a pseudo-terminal ignores the baud rate, so this stands in for it
        self._near, self._far = os.openpty()
        tty.setraw(self._far)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="emulator", daemon=True)
        self._thread.start()

    @property
    def settings(self) -> AmptekSettings:
        return msgspec.structs.replace(super().settings, serial_port=os.ttyname(self._far))

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        os.close(self._near)
        os.close(self._far)
        super().close()

    def _serve(self) -> None:
        os.set_blocking(self._near, False)
        received, replies = b"", self.detector.queues[0x81]
        while not self._closing.is_set():
            readable, writable, _ = select.select([self._near], [self._near] if replies else [], [], 0.1)
            if writable:
                del replies[: os.write(self._near, replies[: self.bytes_a_second // 20 or None])]
                self._closing.wait(0.05 if self.bytes_a_second else 0)
            received = received + os.read(self._near, 4096) if readable else b""  # a 100 ms gap drops a request
            if len(received) >= 8 and len(received) >= 8 + int.from_bytes(received[4:6]):
                with suppress(UnpluggedError):
                    self.faults.check_plugged()
                    self.detector.on_write(received)
                received = b""
