"""ASD binary, versions 6 to 8: a 484-byte header, the sample's counts, then the white's; little-endian.

Even a "reflectance" file holds counts, and reflectance is the sample over the white. The oldest version has the
same header, and then only the ratios.
"""

import struct

import numpy as np

from soilfuse_drivers.files.recorded import FormatError, Recorded, reflectance_scan

_HEADER_BYTES = 484
_FLOAT32, _FLOAT64 = 0, 2
_REFLECTANCE = 1
_SATURATED, _COOLERS = 0b111, 0b11000


def read(data: bytes) -> list[Recorded]:
    first_nm, step_nm, value_type, channels = struct.unpack_from("<ffB4xH", data, 191)
    if value_type != _FLOAT64:
        raise FormatError("does not hold 64-bit values, the only kind that is known. Export it as text.")
    after_sample = _HEADER_BYTES + 8 * channels
    has_white, description_bytes = struct.unpack_from("<h16xH", data, after_sample)
    sample = np.frombuffer(data, "<f8", channels, _HEADER_BYTES)
    white = np.frombuffer(data, "<f8", channels, after_sample + 20 + description_bytes)
    if has_white != -1 or not (white > 0).any():
        raise FormatError("is not reflectance: it holds no white reference. Take a white, and measure again.")
    with np.errstate(all="ignore"):
        values = np.where(white > 0, sample / white, np.nan)
        wavelengths = first_nm + step_nm * np.arange(channels)
    alarms = tuple(name for name, bits in (("saturated", _SATURATED), ("cooler", _COOLERS)) if data[422] & bits)
    return [Recorded(reflectance_scan(wavelengths, values, _instrument(data), alarms))]


def read_old(data: bytes) -> list[Recorded]:
    first_nm, step_nm, value_type, channels = struct.unpack_from("<ffB4xH", data, 191)
    if data[186] != _REFLECTANCE:
        raise FormatError("is not reflectance, and holds no white reference. Take a white, and measure again.")
    if value_type not in (_FLOAT32, _FLOAT64):
        raise FormatError("holds whole numbers, which cannot be reflectance. Export it as text.")
    with np.errstate(all="ignore"):
        values = np.frombuffer(data, "<f4" if value_type == _FLOAT32 else "<f8", channels, _HEADER_BYTES).astype(float)
        wavelengths = first_nm + step_nm * np.arange(channels)
    return [Recorded(reflectance_scan(wavelengths, values, _instrument(data)))]


def _instrument(data: bytes) -> str:
    return f"ASD FieldSpec {struct.unpack_from('<H', data, 400)[0]}"
