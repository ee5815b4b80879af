"""Ocean Optics USB4000, Flame, USB2000+ and NIRQuest, through seabreeze on pyusb.

One spectrometer, or a visible and a NIR one joined into one spectrum. Counts are passed on as read: the
library's own dark and linearity corrections give NaN or raise on these models.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InputError, InstrumentError
from soilfuse_drivers.instruments import Settings
from soilfuse_drivers.scans import Array, Detector, VisNirScan
from soilfuse_drivers.transport import trace
from soilfuse_drivers.transport.usb_link import LIBUSB, find_usb

VENDOR = 0x2457
_USB4000_PIXELS = 3648  # it sends 3840 words
_COVERED_PIXELS = 24  # on the silicon models, which put covered and dummy pixels first
_TARGET, _KEEP_FROM, _KEEP_TO, _CLIPPED = 0.75, 0.55, 0.88, 0.97  # of full scale, on the white
_FIRST_EXPOSURE_S = 0.02


class OceanSettings(Settings, frozen=True, tag="ocean"):
    serial_numbers: Annotated[tuple[str, ...], Meta(max_length=2)] = ()  # by default, all that are attached
    join_nm: float | None = None  # by default, the middle of the two spectrometers' overlap
    lamp_line_shutter: bool = False  # whether the lamp enable line works the lamp's shutter
    cooler_c: float | None = None
    longest_exposure_s: Annotated[float, Meta(gt=0, le=60)] = 2.0
    usb_backend: str = LIBUSB

    def connect(self, clock: Clock) -> Ocean:
        return Ocean(self, clock)


class _Spectrometer:
    def __init__(self, device: Any, settings: OceanSettings) -> None:
        self.device = device
        self.feature = device.f.spectrometer
        shortest_us, longest_us = self.feature.get_integration_time_micros_limits()
        self.whole_ms = device.model.startswith("NIRQUEST")
        self._limits_s = max(shortest_us, 1000) / 1e6, min((longest_us - 1000) / 1e6, settings.longest_exposure_s)
        self.exposure_s = 0.0
        self.set_exposure(_FIRST_EXPOSURE_S)  # at once: until then a read waits for up to half an hour
        self.wavelengths_nm: Array = self.feature.get_wavelengths()[:_USB4000_PIXELS]
        self.pixels = slice(0 if self.whole_ms else _COVERED_PIXELS, len(self.wavelengths_nm))
        self.full_scale = float(self.feature.get_maximum_intensity())
        self.linearity = self._read_linearity()
        if settings.cooler_c is not None and (cooler := device.f.thermo_electric):
            cooler.set_temperature_setpoint_degrees_celsius(settings.cooler_c)
            cooler.enable_tec(True)

    def set_exposure(self, seconds: float) -> None:
        microseconds = round(float(np.clip(seconds, *self._limits_s)) * 1e6, -3 if self.whole_ms else 0)
        self.feature.set_integration_time_micros(int(microseconds))
        self.exposure_s = microseconds / 1e6

    def frame(self) -> Array:
        return np.asarray(self.feature.get_intensities()[self.pixels])

    def _read_linearity(self) -> tuple[float, ...]:
        read = self.device.f.eeprom.eeprom_read_slot
        try:
            coefficients = tuple(float(read(6 + power)) for power in range(min(int(float(read(14))), 7) + 1))
        except ValueError, OverflowError:  # the slots are blank on a unit that was never calibrated for it
            return ()
        response = np.polyval(coefficients[::-1], np.linspace(0, 0.9 * self.full_scale, 50))
        return coefficients if ((response > 0.5) & (response < 1.5)).all() else ()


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
                unit.device.f.eeprom.eeprom_read_slot(0)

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
                unit.device.f.raw_usb_bus_access.raw_usb_write(struct.pack("<BH", 0x03, not closed), "primary_out")
        self._frame_ended = -np.inf
        self._clock.sleep(0.2)

    def _open(self, settings: OceanSettings) -> None:
        from seabreeze.pyseabreeze.devices import SeaBreezeDevice
        from seabreeze.pyseabreeze.transport import IPv4Transport, USBTransport, USBTransportHandle

        class Handle(USBTransportHandle):
            def __del__(self) -> None:
                """The library's finaliser resets the device, which by then a new link may be using."""

        # Its search for network spectrometers sends multicast, which has no place on a farm's network.
        IPv4Transport.list_devices = classmethod(lambda cls, **_: ())  # type: ignore[method-assign,assignment]
        for found in find_usb(settings.usb_backend, VENDOR):
            if (found.idVendor, found.idProduct) in USBTransport.vendor_product_ids:
                self._devices.append(SeaBreezeDevice(Handle(_traced(found))))
                self._devices[-1].open()
        attached = {device.serial_number: device for device in self._devices}
        wanted = settings.serial_numbers or tuple(attached)
        if missing := [serial for serial in wanted if serial not in attached] or not wanted:
            which = (
                "No Ocean spectrometer is" if missing is True else f"Ocean spectrometer {' and '.join(missing)} is not"
            )
            raise InstrumentError(f"{which} on USB. Check the cable and, on Linux, the udev rule.")
        if len(wanted) > 2:
            raise InputError(
                f"Ocean spectrometers {', '.join(attached)} are attached. Name one or two in serial_numbers."
            )
        self._units = sorted(
            (_Spectrometer(attached[s], settings) for s in wanted), key=lambda unit: unit.wavelengths_nm[0]
        )
        self.name = "Ocean " + " + ".join(f"{unit.device.model} {unit.device.serial_number}" for unit in self._units)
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

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except InstrumentError, InputError:
            raise
        except Exception as error:  # USBError, SeaBreezeError, or a ValueError for a short read
            raise InstrumentError(
                f"{self.name} failed ({error}). Check its cable and, on Linux, the udev rule."
            ) from error


def _traced(device: Any) -> Any:
    name, write, read = f"Ocean {device.idProduct:04X}", device.write, device.read

    def traced_write(endpoint: int, data: bytes, timeout: int | None = None) -> Any:
        trace.record(name, "out", bytes(data))
        return write(endpoint, data, timeout)

    def traced_read(endpoint: int, size: int, timeout: int | None = None) -> Any:
        data = read(endpoint, size, timeout)
        trace.record(name, "in", bytes(data))
        return data

    device.write, device.read = traced_write, traced_read
    return device
