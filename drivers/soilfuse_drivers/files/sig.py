"""SVC .sig: `key= value` lines, `data=`, then wavelength, reference, target and reflectance in percent."""

import re

from soilfuse_drivers.files.recorded import (
    FileOptions,
    FormatError,
    Recorded,
    fields,
    reflectance_scan,
    section,
    table,
)

_FULL_RANGE_ENDS_NM = 2490


def recognises(head: list[str]) -> bool:
    return "Spectra Vista SIG Data" in head[0]


def read(lines: list[str], ends_whole: bool, options: FileOptions) -> list[Recorded]:
    start = section(lines, "data=")
    instrument = fields(lines[:start], "=").get("instrument", "")
    rows = table(lines[start + 1 :], 4, None, ends_whole)
    # The file states no length, but these models all reach 2500 nm.
    if re.search("HR-(1024|768|640)", instrument) and rows[-1, 0] < _FULL_RANGE_ENDS_NM:
        raise FormatError(f"is cut short: it ends at {rows[-1, 0]:g} nm. Copy it again.")
    return [Recorded(reflectance_scan(rows[:, 0], rows[:, 3] / 100, f"SVC {instrument}"))]
