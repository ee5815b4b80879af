"""The frames that Amptek's detectors and its Mini-X2 tube controller share.

F5 FA, PID1, PID2, a big-endian u16 length, the data, and a big-endian u16 that brings the sum to zero.
The host speaks first, and gets one frame back.
"""

import struct
from collections.abc import Callable, Collection
from enum import IntEnum

from soilfuse_drivers.errors import InstrumentError
from soilfuse_drivers.transport.links import Link
from soilfuse_drivers.transport.usb_link import UsbLink, find_usb

VENDOR, PRODUCT = 0x10C4, 0x842A  # the same for a detector and a tube controller
DETECTOR_STATUS, TUBE_STATUS = 0x8001, 0x8002
_ACCEPTED = (0xFF00, 0xFF0C)

_SLOWEST_BYTES_A_SECOND = 1900  # RS-232 at 19,200 baud
_SLICE_S = 0.25
_ACCESS = "Close any other program that holds it. On Linux, install systemd/70-soilfuse.rules and join its group."


class Request(IntEnum):
    STATUS = 0x0101
    SPECTRUM_AND_STATUS = 0x0203
    TUBE_TABLE = 0x030B
    WARM_UP_TABLE = 0x030C
    TIME_STAMP = 0x030D
    CONFIGURE = 0x2002
    CONFIGURE_WITHOUT_FLASH = 0x2004
    CLEAR = 0xF001
    START = 0xF002
    PAUSE = 0xF003
    SET_TIME = 0xF031
    WARM_UP = 0xF033


def encode(request: Request, data: bytes = b"") -> bytes:
    frame = b"\xf5\xfa" + struct.pack(">HH", request, len(data)) + data
    return frame + struct.pack(">H", -sum(frame) % 65536)


def exchange(
    link: Link,
    request: Request,
    data: bytes = b"",
    timeout_s: float = 1.0,
    meanwhile: Callable[[], None] = lambda: None,
) -> tuple[int, bytes]:
    """The reply's two PIDs as one number, and its data. A refusal raises. `meanwhile` runs during a slow reply."""
    while link.read_arrived(0):  # a late reply to an earlier request must not pass for this one's
        pass
    link.send(encode(request, data))
    sync, kind, length = struct.unpack(">HHH", link.peek(6, timeout_s))
    if sync != 0xF5FA or length > 32767:
        raise InstrumentError(f"{link.name} sent a damaged frame.")
    for _ in range(int(length / _SLOWEST_BYTES_A_SECOND / _SLICE_S)):
        if link.wait(length + 8, _SLICE_S):
            break
        meanwhile()
    frame = link.read(length + 8, timeout_s + _SLICE_S)
    if (sum(frame[:-2]) + int.from_bytes(frame[-2:])) % 65536:
        raise InstrumentError(f"{link.name} sent a frame with a wrong checksum.")
    if kind >> 8 == 0xFF and kind not in _ACCEPTED:
        raise InstrumentError(
            f"{link.name} refused {request.name} with code {kind & 0xFF:02X} {frame[6:-2].decode('latin-1')}".strip()
            + "."
        )
    return kind, frame[6:-2]


def ask(link: Link, request: Request, kind: int, size: int, timeout_s: float = 1.0) -> bytes:
    answered, data = exchange(link, request, timeout_s=timeout_s)
    if (answered, len(data)) != (kind, size):
        raise InstrumentError(f"{link.name} answered {request.name} as another kind of device would ({answered:04X}).")
    return data


def open_usb(
    what: str, kind: int, backend: str, skip: Collection[tuple[int, int]] = ()
) -> tuple[Link, tuple[int, int]]:
    """The device whose status is of this kind, and its bus and address.

    Only a status request is sent before that is known: HVSE is a bias in volts to one and kV to the other.
    """
    remedy = "Check its power and cable."
    for device in find_usb(backend, VENDOR):
        if device.idProduct != PRODUCT or (device.bus, device.address) in skip:
            continue
        try:
            link = UsbLink(what, device, 0x02, 0x81)
        except InstrumentError as error:
            remedy = f"An Amptek device does not open ({error.__cause__}). {_ACCESS}"
            continue
        try:
            ask(link, Request.STATUS, kind, 64)
        except InstrumentError:
            link.close()
        else:
            return link, (device.bus, device.address)
    raise InstrumentError(f"{what} is not on USB. {remedy}")
