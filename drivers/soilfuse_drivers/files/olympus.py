"""Olympus Delta CSV: one column a spectrum, with named rows above the counts."""

import re

from soilfuse_drivers.files.exposure_columns import cells_of, count_lines
from soilfuse_drivers.files.recorded import FileOptions, Recorded, number, table, xrf_scan

_FIRST_LINE = re.compile(r'"?TestID *"? *([\t,;])')


def recognises(head: list[str]) -> bool:
    return bool(_FIRST_LINE.match(head[0])) and any(line.lstrip('"').startswith("ExposureNum") for line in head)


def read(lines: list[str], ends_whole: bool, options: FileOptions) -> list[Recorded]:
    rows = cells_of(lines, _FIRST_LINE.findall(lines[0].lstrip())[0])
    columns = [column for column, sample in enumerate(rows[0]) if column and sample]
    named = [row for row in rows if row[0][:1].isalpha()]
    headers = [{row[0].casefold(): row[column] for row in named if column < len(row)} for column in columns]
    sizes = [int(number(header, "numdata") or 0) for header in headers]
    channels = count_lines([row for row in rows if not row[0][:1].isalpha()], columns)
    counts = table(channels, len(headers), max(sizes), ends_whole, "\t")
    return [
        Recorded(
            xrf_scan(
                counts[:size, column],
                number(header, "offset") or 0,
                number(header, "slope") or 0,
                number(header, "livetime"),
                real_time_s=number(header, "realtime"),
                voltage_kv=number(header, "tubevoltageset"),
                current_ua=number(header, "tubecurrentset"),
                filter=f"position {header['filterposition']}" if "filterposition" in header else None,
                as_reported=tuple((key, number(header, key.casefold()) or 1.0) for key in ("LTMult", "ColMult")),
            ),
            header["testid"],
        )
        for column, (header, size) in enumerate(zip(headers, sizes))
    ]
