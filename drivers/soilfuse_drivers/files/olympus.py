"""Olympus Delta CSV: one column a spectrum, with named rows above the counts."""

import csv

from soilfuse_drivers.files.recorded import FileOptions, Recorded, number, table, xrf_scan


def recognises(head: list[str]) -> bool:
    return head[0].startswith("TestID") and any(line.startswith("ExposureNum") for line in head)


def read(lines: list[str], ends_whole: bool, options: FileOptions) -> list[Recorded]:
    delimiter = lines[0][len("TestID")]
    try:
        named = list(csv.reader((line for line in lines if line[0] != delimiter), delimiter=delimiter))
    except csv.Error as error:
        raise ValueError(error) from error
    headers = [
        {row[0].casefold(): row[column] for row in named} for column, sample in enumerate(named[0]) if column and sample
    ]
    sizes = [int(number(header, "numdata") or 0) for header in headers]
    counts = table(
        [line[1:] for line in lines if line[0] == delimiter], len(headers), max(sizes), ends_whole, delimiter
    )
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
