"""Olympus or Evident Vanta `beamspectra`: one column an exposure, with 39 labelled rows above the counts.

The labels are in the instrument's language, so rows are told by their place. One holds the sum of the counts, which
confirms that layout.
"""

import re

from soilfuse_drivers.files.exposure_columns import cells_of, count_lines
from soilfuse_drivers.files.recorded import FileOptions, FormatError, Recorded, number, table, xrf_scan

_LABELLED_ROWS = 39
_ROWS = {
    "date": 1, "reading": 3, "keV a channel": 7, "keV offset": 8, "real time": 9, "live time": 11, "serial number": 12,
    "total counts": 15, "current": 19, "voltage": 21, "filter element": 27, "filter thickness": 29,
}  # fmt: skip
_FIRST_LINE = re.compile(r"sep=.?|[,;]+")
_DATE_ROW = re.compile(r'[^,;\t]+([,;\t])"?\d{1,4}[-./]\d\d?[-./]\d{1,4}\b')
_TIME_ROW = re.compile(r'[^,;\t]+[,;\t]"?\d\d?:\d\d')


def recognises(head: list[str]) -> bool:
    rows = _without_the_first_line(head)
    return len(rows) > _LABELLED_ROWS and bool(_DATE_ROW.match(rows[0]) and _TIME_ROW.match(rows[1]))


def read(lines: list[str], ends_whole: bool, options: FileOptions) -> list[Recorded]:
    lines = _without_the_first_line(lines)
    rows = cells_of(lines, _DATE_ROW.findall(lines[0])[0])
    columns = [column for column, date in enumerate(rows[0]) if column and date]
    counts = table(count_lines(rows[_LABELLED_ROWS:], columns), len(columns), None, True, "\t")  # the totals show a cut
    recorded = []
    for column, own in zip(columns, counts.T):
        header = {name: "".join(rows[row - 1][column : column + 1]) for name, row in _ROWS.items()}
        if own.sum() != number(header, "total counts"):
            raise FormatError(
                f"is cut short, or has another layout: the counts of reading {header['reading']} do not add up to "
                f"the total in row {_ROWS['total counts']}. Export it again."
            )
        has_filter = header["filter element"] not in ("", "0")
        scan = xrf_scan(
            own,
            number(header, "keV offset") or 0,
            number(header, "keV a channel") or 0,
            number(header, "live time"),
            real_time_s=number(header, "real time"),
            voltage_kv=number(header, "voltage"),
            current_ua=number(header, "current"),
            filter=f"{header['filter element']} {header['filter thickness']}" if has_filter else "",
            instrument=f"Vanta {header['serial number']}",
        )
        # Readings are numbered anew each day.
        recorded.append(Recorded(scan, "-".join([*re.findall(r"\d+", header["date"])[:3], header["reading"]])))
    return recorded


def _without_the_first_line(lines: list[str]) -> list[str]:
    return lines[1:] if _FIRST_LINE.fullmatch(lines[0].strip('" \t')) else lines
