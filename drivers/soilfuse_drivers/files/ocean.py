"""SpectraSuite, OceanView and Jaz text: `Key: value` lines, then wavelength and value. None states its unit.

A Jaz heads its columns W, D, R, S and P: wavelength, dark, reference, sample and processed.
"""

from soilfuse_drivers.files.recorded import (
    NO_WHITE,
    FileOptions,
    FormatError,
    Recorded,
    fields,
    number,
    section,
    table,
    with_unit_told_by_size,
)


def recognises(head: list[str]) -> bool:
    return head[0].startswith("SpectraSuite") or any(line.startswith(">>>>>Begin") for line in head)


def read(lines: list[str], ends_whole: bool, options: FileOptions) -> list[Recorded]:
    start = section(lines, ">>>>>Begin")
    header = fields(lines[:start], ":")
    pixels = next((number(header, key) for key in header if key.startswith("number of pixels")), None)
    end = next((i for i, line in enumerate(lines) if line.startswith(">>>>>End")), None)
    if end is None and pixels is None and "Processed" in lines[start]:
        raise FormatError("is cut short: it has neither an end line nor a number of pixels. Copy or export it again.")
    rows, headings = lines[start + 1 : end], ["W", "P"]
    if rows and rows[0].split()[0] == "W":
        headings = rows.pop(0).split()
    if header.get("reference spectrum present") == "No" or "P" not in headings:
        raise FormatError(NO_WHITE)
    values = table(rows, len(headings), pixels, ends_whole or end is not None)
    serial = (header.get("spectrometers") or header.get("spectrometer", "")).strip()
    processed = values[:, headings.index("P")]
    return [with_unit_told_by_size(values[:, 0], processed, options.visnir_unit, f"Ocean {serial}".strip())]
