"""Bruker S1PXRF CSV: `key,value` lines, then `channel,"counts"` rows."""

from soilfuse_drivers.files.recorded import FileOptions, Recorded, fields, number, section, table, xrf_scan


def recognises(head: list[str]) -> bool:
    return "S1PXRF" in head[0]


def read(lines: list[str], ends_whole: bool, options: FileOptions) -> list[Recorded]:
    start = section(lines, "Channel#")
    delimiter = ";" if ";" in lines[start] else ","
    header = fields(lines[:start], delimiter)
    rows = table(
        lines[start + 1 :], 2, number(header, "number of channels"), ends_whole or lines[-1].endswith('"'), delimiter
    )
    scan = xrf_scan(
        rows[:, 1],
        0.0,
        (number(header, "ev per channel") or 0) / 1000,
        number(header, "live time"),
        real_time_s=number(header, "duration time"),
        voltage_kv=number(header, "hv adc"),
        current_ua=number(header, "filament adc"),
        detector_c=number(header, "detector temperature"),
    )
    return [Recorded(scan)]
