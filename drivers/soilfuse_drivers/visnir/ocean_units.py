"""Finding and opening Ocean's spectrometers, through seabreeze on pyusb, and what differs between their models.

Counts are passed on as read: the library's own dark and linearity corrections give NaN or raise on several models.
"""

import errno
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from soilfuse_drivers.errors import InputError, InstrumentError
from soilfuse_drivers.scans import Array
from soilfuse_drivers.transport import trace
from soilfuse_drivers.transport.usb_link import access_advice, find_usb

VENDORS = (0x2457, 0x0999)
_UNKNOWN_TO_SEABREEZE = {(0x2457, 0x104B): "Flame-NIR"}
_USB4000_PIXELS = 3648  # it sends 3840 words
_COVERED_PIXELS = 24  # on the silicon models, which put covered and dummy pixels first
_FIRST_EXPOSURE_S = 0.02
_CLEAR_BUFFER = 0x00100830


class Spectrometer:
    """One open unit. The older models have slots of stored values, and the newer speak Ocean's binary protocol."""

    def __init__(self, device: Any, longest_exposure_s: float) -> None:
        self.device, self.name = device, f"{device.model} {device.serial_number}"
        self._features, self._spectra = device.f, device.f.spectrometer
        shortest_us, longest_us = self._spectra.get_integration_time_micros_limits()
        self._is_nirquest = device.model.startswith("NIRQUEST")
        self._limits_s = max(shortest_us, 1000) / 1e6, min((longest_us - 1000) / 1e6, longest_exposure_s)
        self.exposure_s = 0.0
        self.set_exposure(_FIRST_EXPOSURE_S)  # at once: until then a read waits for up to half an hour
        wavelengths_nm = self._spectra.get_wavelengths()
        self._sent_pixels = len(wavelengths_nm)
        self.wavelengths_nm: Array = wavelengths_nm[:_USB4000_PIXELS]
        self.pixels = slice(0 if self._is_nirquest else _COVERED_PIXELS, len(self.wavelengths_nm))
        self.full_scale = float(self._spectra.get_maximum_intensity())
        self.linearity = self._read_linearity()
        self.has_lamp_line, self.has_cooler = bool(self._features.eeprom), bool(self._features.thermo_electric)

    def set_exposure(self, seconds: float) -> None:
        microseconds = round(float(np.clip(seconds, *self._limits_s)) * 1e6, -3 if self._is_nirquest else 0)
        self._spectra.set_integration_time_micros(int(microseconds))
        self.exposure_s = microseconds / 1e6

    def set_cooler(self, celsius: float) -> None:
        self._features.thermo_electric.set_temperature_setpoint_degrees_celsius(celsius)
        self._features.thermo_electric.enable_tec(True)

    def set_lamp_line(self, is_on: bool) -> None:
        self._features.raw_usb_bus_access.raw_usb_write(struct.pack("<BH", 0x03, is_on), "primary_out")

    def frame(self) -> Array:
        if self.device.model == "QEPRO":
            self._clear_buffer()
        counts = self._spectra.get_intensities()
        if len(counts) == 2 * self._sent_pixels:  # an ST may send 32-bit counts, which seabreeze reads as two each
            counts = counts[::2] + 65536 * counts[1::2]
        if len(counts) != self._sent_pixels:
            raise ValueError(f"it sent {len(counts)} of its {self._sent_pixels} pixels")
        return np.asarray(counts[self.pixels])

    def _clear_buffer(self) -> None:
        """It gives the oldest spectrum that it holds, which may be of the last soil. seabreeze lacks the message."""
        protocol = self._spectra.protocol
        protocol.msgs = protocol.msgs | {_CLEAR_BUFFER: bytes}
        protocol.send(_CLEAR_BUFFER)

    def _read_linearity(self) -> tuple[float, ...]:
        coefficients: Sequence[float] = ()
        with suppress(ValueError, OverflowError):  # the slots are blank on a unit that was never calibrated for it
            if eeprom := self._features.eeprom:
                order = min(int(float(eeprom.eeprom_read_slot(14))), 7)
                coefficients = [float(eeprom.eeprom_read_slot(6 + power)) for power in range(order + 1)]
            elif stored := self._features.nonlinearity_coefficients:
                coefficients = stored.get_nonlinearity_coefficients()
        response = np.polyval(coefficients[::-1], np.linspace(0, 0.9 * self.full_scale, 50))
        return tuple(coefficients) if ((response > 0.5) & (response < 1.5)).all() else ()


def open_devices(backend: str, serial_numbers: Sequence[str], opened: list[Any]) -> None:
    """Adds seabreeze's devices to `opened`, which the caller closes. With serial numbers, only those stay open.

    An older model tells its serial number only once it is open, so it is asked, and let go with no reset.
    """
    import usb.util
    from seabreeze.pyseabreeze.transport import IPv4Transport

    # Its search for network spectrometers sends multicast, which has no place on a farm's network.
    IPv4Transport.list_devices = classmethod(lambda cls, **_: ())  # type: ignore[method-assign,assignment]
    problems, others = [], []
    for found in (device for vendor in VENDORS for device in find_usb(backend, vendor)):
        if serial_numbers and len(opened) == len(serial_numbers):
            return
        try:
            device = _opened(found)
        except _CannotOpenError as error:
            problems.append(error)
            continue
        if serial_numbers and device.serial_number not in serial_numbers:
            others.append(f"{device.serial_number} is.")
            usb.util.dispose_resources(found)
        else:
            opened.append(device)
    causes = [*others, *map(str, problems)]
    if missing := [each for each in serial_numbers if each not in [device.serial_number for device in opened]]:
        absent = f"Ocean spectrometer {' and '.join(missing)} is not on USB"
        raise InstrumentError(" ".join([f"{absent}, or cannot be opened." if problems else f"{absent}.", *causes]))
    if not serial_numbers and (not opened or any(each.may_pass for each in problems)):
        raise InstrumentError(" ".join(causes) or "No Ocean spectrometer is on USB. Check the cable.")
    if len(opened) > 2:
        attached = ", ".join(device.serial_number for device in opened)
        raise InputError(f"Ocean spectrometers {attached} are attached. Name one or two in serial_numbers.")


class _CannotOpenError(Exception):
    """If the cause `may_pass`, the unit may be half of the station's pair, and the other must not serve alone."""

    def __init__(self, text: str, may_pass: bool) -> None:
        super().__init__(text)
        self.may_pass = may_pass


def _opened(found: Any) -> Any:
    from seabreeze.pyseabreeze.devices import SeaBreezeDevice
    from seabreeze.pyseabreeze.transport import USBTransport, USBTransportDeviceInUse, USBTransportHandle

    class Handle(USBTransportHandle):
        def __del__(self) -> None:
            """The library's finaliser resets the device, which by then a new link may be using."""

    identity = found.idVendor, found.idProduct
    if identity not in USBTransport.vendor_product_ids:
        model = _UNKNOWN_TO_SEABREEZE.get(identity, "device {:04X}:{:04X}".format(*identity))
        remedy = "Have its own software save into a watched folder."
        raise _CannotOpenError(f"seabreeze cannot drive the Ocean {model} on USB. {remedy}", may_pass=False)
    device = SeaBreezeDevice(Handle(_traced(found)))
    try:
        device.open()
    except Exception as error:  # USBError, seabreeze's own, or NotImplementedError where Windows has another driver
        cause = f"failed as it was opened ({error}). Check its cable."
        if isinstance(error, USBTransportDeviceInUse):
            cause = "is in use by another program. Close that."
        elif isinstance(error, NotImplementedError) or getattr(error, "errno", None) == errno.EACCES:
            cause = f"may not be opened: {access_advice()}."
        else:
            with suppress(Exception):
                device.close()
        raise _CannotOpenError(f"The Ocean {device.model} on USB {cause}", may_pass=True) from error
    return device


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
