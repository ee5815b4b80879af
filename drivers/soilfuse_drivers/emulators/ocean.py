"""An Ocean USB4000 and a NIRQuest512 behind one probe, with the lamp's shutter on the lamp enable line."""

import struct

import numpy as np
from numpy.polynomial import polynomial

from soilfuse_drivers.emulators.bench import Bench, response
from soilfuse_drivers.emulators.usb_bridge import UsbBus, UsbDevice
from soilfuse_drivers.emulators.wire import Faults
from soilfuse_drivers.visnir.ocean import OceanSettings

_LINEARITY = (1.0, -4e-7, -9e-12)
_OFFSET_COUNTS, _DARK_COUNTS_A_SECOND = 1200.0, 9000.0
_READ_NOISE_COUNTS, _ELECTRONS_A_COUNT = 25.0, 4.0
_SATURATION = 62000


class _Spectrometer(UsbDevice):
    def __init__(self, bench: Bench, faults: Faults, is_nir: bool, low_nm: float, high_nm: float) -> None:
        super().__init__(0x2457, 0x1026 if is_nir else 0x1022, faults)
        self.bench, self.is_nir = bench, is_nir
        self.commands: list[bytes] = []
        pixels = 512 if is_nir else 3648
        step = (high_nm - low_nm) / (pixels - 1)
        coefficients = [f"{value:.7g}" for value in (low_nm, 1.05 * step, -0.05 * step / (pixels - 1), 0)]
        self._wavelengths = polynomial.polyval(np.arange(pixels), [float(text) for text in coefficients])
        self._white_counts_a_second = response(self._wavelengths) * (1.1e6 if is_nir else 1.5e6)
        self._dark_pattern = _DARK_COUNTS_A_SECOND * np.random.default_rng(pixels).uniform(0.7, 1.3, pixels)
        serial = "NQ51E0001" if is_nir else "USB4E00001"
        self._slots = dict(enumerate([serial, *coefficients, "", *map(str, _LINEARITY)])) | {14: "2"}
        self._exposure_s = self._under_way_s = 0.1
        self._lamp_on = False

    def on_write(self, data: bytes) -> None:
        self.commands = [*self.commands[-200:], data]
        match data[0]:
            case 0x02:
                self._exposure_s = struct.unpack("<I", data[1:])[0] / (1e3 if self.is_nir else 1e6)
            case 0x03:
                self._lamp_on = bool(data[1])
            case 0x05:
                value = (
                    bytes(4) + _SATURATION.to_bytes(4, "little")
                    if data[1] == 17
                    else self._slots.get(data[1], "").encode()
                )
                self.queues[0x81] += self.faults.reply((data + value).ljust(17, b"\0"))
            case 0xFE:
                self.queues[0x81] += self.faults.reply(bytes(14) + b"\x80\x00")
            case 0x09:
                frame = self.faults.reply(self._frame() + b"\x69", is_spectrum=True)
                split = 0 if self.is_nir else 2048
                self.queues[0x86] += frame[:split]
                self.queues[0x82] += frame[split:]

    def _frame(self) -> bytes:
        # The first frame after a change still has the old exposure.
        exposure_s, self._under_way_s = self._under_way_s, self._exposure_s
        true = (
            self.bench.light(self._wavelengths, exposure_s) * self._lamp_on * self._white_counts_a_second * exposure_s
        )
        true = measured = np.clip(true, 0, 80000)
        for _ in range(4):
            measured = true * polynomial.polyval(measured, _LINEARITY)
        counts = measured + _OFFSET_COUNTS + self._dark_pattern * exposure_s
        rng = self.bench.rng(f"ocean {self.is_nir}")
        if self.bench.visnir_noise:
            counts += rng.standard_normal(len(counts)) * np.sqrt(_READ_NOISE_COUNTS**2 + true / _ELECTRONS_A_COUNT)
        # Rounded at random, as any real converter's last bit is, so that replicates average the rounding out.
        words = np.clip(counts * (_SATURATION / 65535) + rng.random(len(counts)), 0, _SATURATION).astype("<u2")
        return bytes((words ^ 0x8000).astype("<u2")) if self.is_nir else bytes(words).ljust(7680, b"\0")


class OceanEmulator:
    """The gratings are chosen to span the bench's range, with one spectrometer where one will do."""

    def __init__(self, bench: Bench) -> None:
        self.faults = Faults()
        low, high = bench.range_nm
        self.units = [_Spectrometer(bench, self.faults, False, low - 15, min(high + 10, 1050))] if low < 900 else []
        if high > 1040:
            self.units.append(
                _Spectrometer(bench, self.faults, True, max(low - 10, 970 if self.units else 0), high + 10)
            )
        self._bus = UsbBus(self.units)

    @property
    def settings(self) -> OceanSettings:
        return OceanSettings(lamp_line_shutter=True, usb_backend=self._bus.backend)

    def close(self) -> None:
        self._bus.close()
