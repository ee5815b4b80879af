"""Ocean's spectrometers: one, or a visible and a NIR one joined into one spectrum."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InputError, InstrumentError
from soilfuse_drivers.instruments import Settings
from soilfuse_drivers.scans import Detector, VisNirScan
from soilfuse_drivers.transport.usb_link import LIBUSB
from soilfuse_drivers.visnir.ocean_units import Spectrometer, open_devices

_TARGET, _KEEP_FROM, _KEEP_TO, _CLIPPED = 0.75, 0.55, 0.88, 0.97  # of full scale, on the white


class OceanSettings(Settings, frozen=True, tag="ocean"):
    serial_numbers: Annotated[tuple[str, ...], Meta(max_length=2)] = ()  # by default, all that are attached
    join_nm: float | None = None  # by default, the middle of the two spectrometers' overlap
    lamp_line_shutter: bool = False  # whether the lamp enable line works the lamp's shutter
    cooler_c: float | None = None
    longest_exposure_s: Annotated[float, Meta(gt=0, le=60)] = 2.0
    usb_backend: str = LIBUSB

    def connect(self, clock: Clock) -> Ocean:
        return Ocean(self, clock)


class Ocean:
    def __init__(self, settings: OceanSettings, clock: Clock) -> None:
        self.name = "The Ocean spectrometer"
        self.has_shutter = settings.lamp_line_shutter
        self._clock = clock
        self._devices: list[Any] = []
        self._frame_ended = -np.inf
        try:
            with self._failures():
                self._open(settings)
        except BaseException:
            self.close()
            raise

    def poll(self) -> None:
        with self._failures():  # never by listing devices, which resets those that are open
            for unit in self._units:
                unit.device.get_serial_number()

    def close(self) -> None:
        while self._devices:
            with suppress(Exception):
                self._devices.pop().close()

    def optimise(self) -> None:
        with self._failures():
            for unit in self._units:
                for _ in range(12):
                    before = unit.exposure_s
                    unit.frame()
                    counts = unit.frame()
                    floor, peak = float(np.quantile(counts, 0.005)), float(np.sort(counts)[-3])  # past a hot pixel
                    if _KEEP_FROM <= peak / unit.full_scale <= _KEEP_TO:
                        break
                    clipped = peak > _CLIPPED * unit.full_scale
                    unit.set_exposure(
                        before
                        * (0.3 if clipped else min((_TARGET * unit.full_scale - floor) / max(peak - floor, 1), 10))
                    )
                    if unit.exposure_s == before:
                        break
                    self._clock.sleep(before + unit.exposure_s)  # a frame under way still has the old exposure

    def restore(self, settings: tuple[int, ...]) -> None:
        with self._failures():
            for unit, microseconds in zip(self._units, settings):
                before = unit.exposure_s
                unit.set_exposure(microseconds / 1e6)
                self._clock.sleep(before + unit.exposure_s)
                unit.frame()

    def read(self, frames: int) -> VisNirScan:
        with self._failures():
            # The detector runs freely, so after a pause its first frame began before this call.
            if self._clock.monotonic() - self._frame_ended > min(unit.exposure_s for unit in self._units):
                for unit in self._units:
                    unit.frame()
            counts = np.array(
                [np.concatenate([unit.frame() for unit in self._units]) for _ in range(frames)], np.float32
            )
        self._frame_ended = self._clock.monotonic()
        detectors = (
            Detector(u.pixels.stop - u.pixels.start, u.exposure_s, u.full_scale, u.linearity) for u in self._units
        )
        settings = tuple(round(unit.exposure_s * 1e6) for unit in self._units)
        return VisNirScan(counts, self.wavelengths_nm, tuple(detectors), self.name, settings=settings)

    def set_shutter(self, closed: bool) -> None:
        with self._failures():
            for unit in self._units:
                if unit.has_lamp_line:
                    unit.set_lamp_line(not closed)
        self._frame_ended = -np.inf
        self._clock.sleep(0.2)

    def _open(self, settings: OceanSettings) -> None:
        open_devices(settings.usb_backend, settings.serial_numbers, self._devices)
        units = (Spectrometer(device, settings.longest_exposure_s) for device in self._devices)
        self._units = sorted(units, key=lambda unit: unit.wavelengths_nm[0])
        self.name = "Ocean " + " + ".join(unit.name for unit in self._units)
        if self.has_shutter and not any(unit.has_lamp_line for unit in self._units):
            raise InputError(f"seabreeze cannot work the lamp line of {self.name}. Remove lamp_line_shutter.")
        if settings.cooler_c is not None:
            self._cool(settings.cooler_c)
        if len(self._units) == 2:
            first, second = self._units
            join_nm = settings.join_nm or (first.wavelengths_nm[-1] + second.wavelengths_nm[0]) / 2
            first.pixels = slice(first.pixels.start, int(np.searchsorted(first.wavelengths_nm, join_nm)))
            second.pixels = slice(
                max(int(np.searchsorted(second.wavelengths_nm, join_nm)), second.pixels.start), second.pixels.stop
            )
        parts = [unit.wavelengths_nm[unit.pixels] for unit in self._units]
        self.wavelengths_nm = np.concatenate(parts)
        if min(map(len, parts)) < 8 or not (np.diff(self.wavelengths_nm) > 0).all():
            raise InputError(
                f"{self.name} gives no rising wavelengths. Check join_nm and the stored wavelength calibration."
            )
        if self.has_shutter:
            self.set_shutter(closed=False)

    def _cool(self, celsius: float) -> None:
        if not (cooled := [unit for unit in self._units if unit.has_cooler]):
            raise InputError(f"{self.name} has no cooler that seabreeze can set. Remove cooler_c.")
        for unit in cooled:
            unit.set_cooler(celsius)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except InstrumentError, InputError:
            raise
        except Exception as error:  # USBError, SeaBreezeError, or a ValueError for a short read
            raise InstrumentError(f"{self.name} failed ({error}). Check its cable.") from error
