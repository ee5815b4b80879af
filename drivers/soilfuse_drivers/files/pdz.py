"""Bruker PDZ, little-endian.

Version 25 is a chain of records: u16 type, u32 length, body. Type 1 is the instrument and type 3 a phase's
spectrum. Version 24 is one fixed header and one spectrum.
"""

import struct
from dataclasses import replace

import numpy as np

from soilfuse_drivers.files.recorded import FormatError, Recorded, place_of, xrf_scan
from soilfuse_drivers.scans import Array

_INSTRUMENT, _SUMMARY, _SPECTRUM, _GPS = 1, 2, 3, 138
_FILTER_ELEMENTS = {13: "Al", 22: "Ti", 23: "V", 24: "Cr", 26: "Fe", 28: "Ni", 29: "Cu", 40: "Zr", 42: "Mo", 47: "Ag"}
_CUT_SHORT = "is cut short. Copy it again."


def read_version_25(data: bytes) -> list[Recorded]:
    records: dict[int, list[bytes]] = {}
    at = 0
    while at < len(data):
        kind, length = struct.unpack_from("<HI", data, at)
        if (at := at + 6 + length) > len(data):
            raise FormatError(_CUT_SHORT)
        records.setdefault(kind, []).append(data[at - length : at])
    phases = struct.unpack_from("<I", records[_SUMMARY][0])[0] if _SUMMARY in records else 1
    if len(records.get(_SPECTRUM, ())) < max(phases, 1):
        raise FormatError(_CUT_SHORT)
    instrument = f"Bruker {_string(records[_INSTRUMENT][0], 0)[0]}" if _INSTRUMENT in records else ""
    has_fix, lat, lon = struct.unpack_from("<idd", records.get(_GPS, [b""])[0].ljust(20, b"\0"))
    place = place_of(lat, lon) if has_fix else None
    return [replace(_phase(body, instrument), place=place) for body in records[_SPECTRUM]]


def read_version_24(data: bytes) -> list[Recorded]:
    channels, gain_ev = struct.unpack_from("<H42xd", data, 6)
    if channels != 2048:
        raise FormatError(f"has {channels} channels, and only the layout of 2048 is known. Export it as S1PXRF CSV.")
    counts = _counts(data, 358, channels)
    kv, ua = struct.unpack_from("<ff", data, 162)
    real, live = struct.unpack_from("<f8xf", data, 342)
    return [Recorded(xrf_scan(counts, 0.0, gain_ev / 1000, live, real_time_s=real, voltage_kv=kv, current_ua=ua))]


def _phase(body: bytes, instrument: str) -> Recorded:
    real, live, kv, ua, *layers, detector_c, gain_ev, offset_ev, channels = struct.unpack_from(
        "<f8x3f6h2xf8xf2xf20xh", body, 24
    )
    counts = _counts(body, _string(body, 110)[1] + 2, channels)
    filter_text = ":".join(
        f"{_FILTER_ELEMENTS.get(z, z)} {um}um" for z, um in zip(layers[::2], layers[1::2]) if z and um
    )
    return Recorded(
        xrf_scan(counts, offset_ev / 1000, gain_ev / 1000, live, real_time_s=real, voltage_kv=kv, current_ua=ua,
                 filter=filter_text, detector_c=detector_c, instrument=instrument)
    )  # fmt: skip


def _string(body: bytes, at: int) -> tuple[str, int]:
    """A u32 count and that many UTF-16 characters, and where they end."""
    end = at + 4 + 2 * struct.unpack_from("<I", body, at)[0]
    return body[at + 4 : end].decode("utf-16-le"), end


def _counts(data: bytes, at: int, channels: int) -> Array:
    if channels < 0 or len(data) < at + 4 * channels:
        raise FormatError(_CUT_SHORT)
    return np.frombuffer(data, "<u4", channels, at)
