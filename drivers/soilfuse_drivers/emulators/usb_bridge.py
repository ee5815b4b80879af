"""A pyusb backend whose devices are emulators at the other end of a loopback connection.

The drivers reach it by their `usb_backend` setting, from this process or any other. A request is an
operation, a device's number, an endpoint and a size; a reply is a length, or -1 if the device has gone.
"""

import errno
import socket
import struct
import threading
import time
import weakref
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import usb.backend
import usb.core

from soilfuse_drivers.emulators.wire import HOST, Faults, LoopbackServer, UnpluggedError, receive

_LIST, _WRITE, _READ = range(3)
_REQUEST = struct.Struct("<BBBI")
_ENDPOINTS = (0x01, 0x02, 0x81, 0x82, 0x86)


class UsbDevice:
    """An emulated device: `on_write` takes a transfer and fills the IN endpoints' queues."""

    def __init__(self, vendor: int, product: int, faults: Faults) -> None:
        self.vendor, self.product, self.faults = vendor, product, faults
        self.queues = {endpoint: bytearray() for endpoint in _ENDPOINTS}

    def on_write(self, data: bytes) -> None:
        """Devices answer here."""


class UsbBus:
    def __init__(self, devices: Sequence[UsbDevice]) -> None:
        self._devices = devices
        self._server = LoopbackServer(self._serve)
        self.backend = f"{__name__}:{self._server.port}"

    def close(self) -> None:
        self._server.close()

    def _serve(self, connection: socket.socket) -> None:
        while True:
            operation, number, endpoint, size = _REQUEST.unpack(receive(connection, _REQUEST.size))
            data = receive(connection, size) if operation == _WRITE else b""
            try:
                reply = (
                    self._list()
                    if operation == _LIST
                    else self._transfer(self._devices[number], operation, endpoint, size, data)
                )
                connection.sendall(struct.pack("<i", len(reply)) + reply)
            except UnpluggedError:
                connection.sendall(struct.pack("<i", -1))

    def _list(self) -> bytes:
        present = [(number, device) for number, device in enumerate(self._devices) if device.faults.active != "unplug"]
        return b"".join(struct.pack("<BHH", number, device.vendor, device.product) for number, device in present)

    @staticmethod
    def _transfer(device: UsbDevice, operation: int, endpoint: int, size: int, data: bytes) -> bytes:
        device.faults.check_plugged()
        if operation == _WRITE:
            if data:
                device.on_write(data)
            else:  # a reset
                for waiting in device.queues.values():
                    waiting.clear()
            return b""
        reply = bytes(device.queues[endpoint][:size])
        del device.queues[endpoint][:size]
        return reply


class _Backend(usb.backend.IBackend):  # type: ignore[misc]
    def __init__(self, port: int) -> None:
        super().__init__()
        self._port = port
        self._lock = threading.RLock()
        self._connection: socket.socket | None = None

    def enumerate_devices(self) -> list[tuple[int, ...]]:
        return list(struct.iter_unpack("<BHH", self._request(_LIST, 0, 0, 0)))

    def get_device_descriptor(self, device: tuple[int, ...]) -> Any:
        return _Descriptor(
            idVendor=device[1],
            idProduct=device[2],
            bNumConfigurations=1,
            bus=1,
            address=device[0] + 1,
            port_numbers=None,
        )

    def get_configuration_descriptor(self, device: Any, config: int) -> Any:
        return _Descriptor(bNumInterfaces=1, bConfigurationValue=1)

    def get_interface_descriptor(self, device: Any, interface: int, alternate: int, config: int) -> Any:
        if alternate or interface:
            raise IndexError
        return _Descriptor(bNumEndpoints=len(_ENDPOINTS))

    def get_endpoint_descriptor(self, device: Any, endpoint: int, *_: int) -> Any:
        return _Descriptor(bEndpointAddress=_ENDPOINTS[endpoint], bmAttributes=2, wMaxPacketSize=512)

    def open_device(self, device: tuple[int, ...]) -> int:
        return device[0]

    def get_configuration(self, handle: int) -> int:
        return 1

    def is_kernel_driver_active(self, handle: int, interface: int) -> bool:
        return False

    def reset_device(self, handle: int) -> None:
        """Opening a device empties its queues, so there is nothing left to do."""

    def set_configuration(self, handle: int, value: int) -> None:
        self._request(_WRITE, handle, 0, 0)

    def claim_interface(self, handle: int, interface: int) -> None:
        """Nothing else competes for an emulated device."""

    release_interface = claim_interface

    def close_device(self, handle: int) -> None:
        """The connection serves all devices, and closes with the backend."""

    def bulk_write(self, handle: int, endpoint: int, interface: int, data: Any, timeout_ms: int) -> int:
        self._request(_WRITE, handle, endpoint, len(data), bytes(data))
        return len(data)

    def bulk_read(self, handle: int, endpoint: int, interface: int, buffer: Any, timeout_ms: int) -> int:
        if not (data := self._request(_READ, handle, endpoint, len(buffer))):
            time.sleep(min(timeout_ms, 200) / 1000 if timeout_ms > 1 else 0)
            raise usb.core.USBTimeoutError("Operation timed out", errno=errno.ETIMEDOUT)
        memoryview(buffer)[: len(data)] = data
        return len(data)

    def _request(self, operation: int, number: int, endpoint: int, size: int, data: bytes = b"") -> bytes:
        with self._lock:
            try:
                if self._connection is None:
                    self._connection = socket.create_connection((HOST, self._port), 70)
                    weakref.finalize(self, self._connection.close)
                    self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._connection.sendall(_REQUEST.pack(operation, number, endpoint, size) + data)
                if (length := struct.unpack("<i", receive(self._connection, 4))[0]) < 0:
                    raise UnpluggedError
                return receive(self._connection, length)
            except OSError as error:
                raise usb.core.USBError("No such device", errno=errno.ENODEV) from error


class _Descriptor(SimpleNamespace):
    """Any standard field that is not given is zero."""

    def __getattr__(self, name: str) -> Any:
        return [] if name == "extra_descriptors" else 0


def get_backend(port: str) -> _Backend:
    return _Backend(int(port))
