"""An ASD FieldSpec 4, with all three detectors."""

import socket
import struct

import numpy as np

from soilfuse_drivers.emulators.bench import Bench, response
from soilfuse_drivers.emulators.wire import HOST, Faults, LoopbackServer
from soilfuse_drivers.visnir.asd import AsdSettings

_WAVELENGTHS = np.arange(350.0, 2501.0)
_VNIR, _SWIR1, _SWIR2 = slice(0, 651), slice(651, 1451), slice(1451, 2151)
_PARAMETERS = {
    "SerialNumber": 18001,
    "StartingWavelength": 350,
    "VEndingWavelength": 1000,
    "S1EndingWavelength": 1800,
    "VDarkCurrentCorrection": 40,
}
_FULL_SCALE = 65535.0
_OK = struct.pack(">ii", 100, 0)


class AsdEmulator:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.faults = bench, Faults()
        self.commands: list[str] = []
        self.trigger_pressed = False
        self.cooler_alarm = False
        self.drift_sign = 1  # -1 for a unit that follows the formula in the vendor's guide, and not its code
        self._restored = self._shutter_closed = False
        self._index, self._gain = 0, 500
        self._sensitivity = np.concatenate([response(_WAVELENGTHS[part]) for part in (_VNIR, _SWIR1, _SWIR2)])
        self._server = LoopbackServer(self._serve)

    @property
    def settings(self) -> AsdSettings:
        return AsdSettings(host=HOST, port=self._server.port)

    def close(self) -> None:
        self._server.close()

    def _serve(self, connection: socket.socket) -> None:
        connection.sendall(
            self.faults.reply(f"Welcome to the emulated FieldSpec, which is at {HOST} {self._server.port}".encode())
        )
        while command := connection.recv(256).decode():
            self.commands = [*self.commands[-200:], command]
            trigger, self.trigger_pressed = b"Trigger" if self.trigger_pressed else b"", False
            connection.sendall(trigger + self.faults.reply(self._answer(command.split(",")), command.startswith("A")))

    def _answer(self, command: list[str]) -> bytes:
        match command:
            case ["V"]:
                return _OK + struct.pack(">30sdi", b"Emulator", 3.0, 13)
            case ["RESTORE", "1"]:
                self._restored = True
                return _OK.ljust(7616, b"\0")
            case _ if not self._restored:
                return struct.pack(">ii", 300, -1)
            case ["INIT", "0", name] if name in _PARAMETERS:
                return _OK + struct.pack(">30sdi", name.encode(), _PARAMETERS[name], len(_PARAMETERS))
            case ["IC", "2", "3", closed]:
                self._shutter_closed = closed == "1"
                return _OK + struct.pack(">iii", 2, 3, int(closed))
            case ["IC", detector, setting, value]:
                self._index = int(value) if setting == "0" else self._index
                self._gain = int(value) if setting == "1" else self._gain
                return _OK + struct.pack(">iii", int(detector), int(setting), int(value))
            case ["OPT", "7"]:
                level = max(float((self.bench.light(_WAVELENGTHS, 1.0) * self._sensitivity).max()), 0.02)
                self._index, self._gain = int(np.clip(np.floor(np.log2(2.4 / level)), -1, 15)), round(500 * level)
                return _OK + struct.pack(">5i", self._index, self._gain, self._gain, 2048, 2048)
            case ["A", "1", "1"]:
                return self._spectrum()
        return struct.pack(">ii", 400, -19)

    def _spectrum(self) -> bytes:
        counts = self.bench.light(_WAVELENGTHS, 0.1) * self._sensitivity
        counts[_VNIR] *= 0 if self._shutter_closed else 22000 * 2.0**self._index
        counts[_VNIR.stop :] *= 45000 * 500 / self._gain
        # The dark wanders, and the masked pixels' drift value with it. Light raises it by the stored correction.
        drift = 900 + round(60 * np.sin(self.bench.clock.monotonic() / 500))
        correction = 0 if self._shutter_closed else _PARAMETERS["VDarkCurrentCorrection"]
        counts[_VNIR] += 1500 + self.drift_sign * (drift - 900 + correction)
        if self.bench.visnir_noise:
            counts += self.bench.rng("asd").standard_normal(len(counts)) * np.sqrt(100 + np.abs(counts) / 20)
        header = bytearray(_OK.ljust(256, b"\0"))
        struct.pack_into(
            ">i12xiii", header, 64, self._index, bool(counts[_VNIR].max() >= _FULL_SCALE), self._shutter_closed, drift
        )
        for block, part in ((128, _SWIR1), (192, _SWIR2)):
            struct.pack_into(
                ">i12xi12xi", header, block, self.cooler_alarm, bool(counts[part].max() >= _FULL_SCALE), self._gain
            )
        return bytes(header) + bytes(np.minimum(counts, _FULL_SCALE).astype(">f4"))
