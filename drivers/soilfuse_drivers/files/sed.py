"""Spectral Evolution .sed: `Key: value` lines, `Data:`, a line of headings, then rows."""

from soilfuse_drivers.files.recorded import (
    FileOptions,
    FormatError,
    Recorded,
    fields,
    number,
    place_of,
    reflectance_scan,
    section,
    table,
)


def recognises(head: list[str]) -> bool:
    return {"version", "instrument", "detectors"} <= fields(head, ":").keys()


def read(lines: list[str], ends_whole: bool, options: FileOptions) -> list[Recorded]:
    start = section(lines, "Data:")
    header, headings = fields(lines[:start], ":"), [heading.strip() for heading in lines[start + 1].split("\t")]
    column = next(
        (i for name in ("Reflect", "Tgt./Ref.") for i, each in enumerate(headings) if each.startswith(name)), None
    )
    if column is None:
        measurement = header.get("measurement", "unknown").replace("_", " ").lower()
        raise FormatError(
            f"is not reflectance: it holds {measurement}, with no reflectance column. Save it as reflectance."
        )
    rows = table(lines[start + 2 :], len(headings), number(header, "channels"), ends_whole)
    values = rows[:, column] / (100 if "%" in headings[column] else 1)
    wavelengths = rows[:, headings.index("Wvl")]
    scan = reflectance_scan(wavelengths, values, f"Spectral Evolution {header['instrument'].partition(' ')[0]}")
    return [Recorded(scan, place=_place(header))]


def _place(header: dict[str, str]) -> tuple[float, float] | None:
    """In decimal degrees, or "n/a"."""
    try:
        return place_of(float(header["latitude"].replace(",", ".")), float(header["longitude"].replace(",", ".")))
    except KeyError, ValueError:
        return None
