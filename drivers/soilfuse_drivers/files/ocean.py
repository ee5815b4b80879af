"""SpectraSuite and OceanView text: `Key: value` lines, then wavelength and value. Neither states its unit."""

import numpy as np

from soilfuse_drivers.files.recorded import (
    FileOptions,
    FormatError,
    Recorded,
    as_reflectance,
    fields,
    number,
    reflectance_scan,
    section,
    table,
)

_ABSORBANCE_BELOW, _COUNTS_ABOVE = 3.0, 150.0


def recognises(head: list[str]) -> bool:
    return head[0].startswith("SpectraSuite") or any(line.startswith(">>>>>Begin") for line in head)


def read(lines: list[str], ends_whole: bool, options: FileOptions) -> list[Recorded]:
    start = section(lines, ">>>>>Begin")
    header = fields(lines[:start], ":")
    has_end = "Processed" in lines[start] or lines[-1].startswith(">>>>>End")
    pixels = next((number(header, key) for key in header if key.startswith("number of pixels")), None)
    rows = table(lines[start + 1 : section(lines, ">>>>>End") if has_end else None], 2, pixels, ends_whole or has_end)
    level = float(np.median(np.nan_to_num(rows[:, 1], posinf=0, neginf=0)))
    if header.get("reference spectrum present") == "No" or level > _COUNTS_ABOVE:
        raise FormatError("is not reflectance: it holds counts, with no white reference. Save it in reflection mode.")
    if options.visnir_unit is None and level < _ABSORBANCE_BELOW:
        raise FormatError(
            f"states no unit, and values around {level:.2g} could be absorbance or reflectance. "
            "State the unit (`--visnir-unit`)."
        )
    note = (
        ""
        if options.visnir_unit
        else "The format states no unit. By their size, the values are taken as percent reflectance."
    )
    serial = (header.get("spectrometers") or header.get("spectrometer", "")).strip()
    values = as_reflectance(rows[:, 1], options.visnir_unit or "percent")
    return [Recorded(reflectance_scan(rows[:, 0], values, f"Ocean {serial}".strip()), note=note)]
