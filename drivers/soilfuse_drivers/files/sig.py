"""SVC .sig: `key= value` lines, `data=`, then wavelength, reference, target and reflectance in percent."""

import re
from math import nan

from soilfuse_drivers.files.recorded import (
    FileOptions,
    FormatError,
    Recorded,
    fields,
    place_of,
    reflectance_scan,
    section,
    table,
)

_FULL_RANGE_ENDS_NM = 2490


def recognises(head: list[str]) -> bool:
    return "Spectra Vista SIG Data" in head[0]


def read(lines: list[str], ends_whole: bool, options: FileOptions) -> list[Recorded]:
    start = section(lines, "data=")
    header = fields(lines[:start], "=")
    instrument = header.get("instrument", "")
    rows = table(lines[start + 1 :], 4, None, ends_whole)
    # The file states no length, but these models all reach 2500 nm.
    if re.search("HR-(1024|768|640)", instrument) and rows[-1, 0] < _FULL_RANGE_ENDS_NM:
        raise FormatError(f"is cut short: it ends at {rows[-1, 0]:g} nm. Copy it again.")
    place = place_of(_degrees(header.get("latitude", "")), _degrees(header.get("longitude", "")))
    return [Recorded(reflectance_scan(rows[:, 0], rows[:, 3] / 100, f"SVC {instrument}"), place=place)]


def _degrees(text: str) -> float:
    """The reference's, then the target's, each as a receiver gives it: 5330.5955N is 53° 30.5955′."""
    found = re.findall(r"(\d{1,3})(\d\d\.\d+),? ?([NSEW])", text)
    if not found:
        return nan
    degrees, minutes, side = found[-1]
    return (int(degrees) + float(minutes) / 60) * (-1 if side in "SW" else 1)
