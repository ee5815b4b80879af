"""Finding USB devices through pyusb, and moving bytes over their bulk endpoints."""

import sys
from importlib import import_module
from typing import Any

import usb.core
import usb.util

from soilfuse_drivers.errors import InputError, InstrumentError
from soilfuse_drivers.transport.links import Link

LIBUSB = "usb.backend.libusb1"
_INSTALLING = {
    "linux": "Install it: on a Raspberry Pi, `sudo apt install libusb-1.0-0`.",
    "darwin": "Install it: `brew install libusb`.",
    "win32": "Put libusb-1.0.dll, from libusb.info, in a folder on the PATH.",
}


def access_advice() -> str:
    """What lets a program open a USB device on this system."""
    if sys.platform == "win32":
        return "give it the WinUSB driver, as Zadig does"
    return "install the udev rule" if sys.platform == "linux" else "close any other program that uses it"


def find_usb(backend: str, vendor: int) -> list[Any]:
    """`backend` is a pyusb backend's module, with `:argument` if its get_backend takes one."""
    module, _, argument = backend.partition(":")
    try:
        loaded = import_module(module).get_backend(*([argument] if argument else []))
    except (ImportError, AttributeError) as error:
        raise InputError(f'usb_backend "{backend}" is not a pyusb backend. Remove the key to use libusb.') from error
    if loaded is None:
        raise InstrumentError(f"libusb is not installed. {_INSTALLING.get(sys.platform, _INSTALLING['linux'])}")
    try:
        return list(usb.core.find(find_all=True, idVendor=vendor, backend=loaded))
    except OSError as error:
        raise InstrumentError(f"The USB devices cannot be listed ({error}).") from error


class UsbLink(Link):
    def __init__(self, what: str, device: Any, endpoint_out: int, endpoint_in: int) -> None:
        super().__init__(f"{what} on USB")
        self._device, self._out, self._in = device, endpoint_out, endpoint_in
        with self._failures():
            device.set_configuration()
            usb.util.claim_interface(device, 0)

    def _send(self, data: bytes) -> None:
        self._device.write(self._out, data, 1000)

    def _receive(self, timeout_s: float) -> bytes:
        try:
            return bytes(self._device.read(self._in, 32768, max(int(timeout_s * 1000), 1)))
        except usb.core.USBTimeoutError:
            return b""

    def _close(self) -> None:
        usb.util.dispose_resources(self._device)
