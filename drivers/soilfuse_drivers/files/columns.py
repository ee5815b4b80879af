"""Plain column text, whose layout the configuration describes."""

import re

from soilfuse_drivers.files.recorded import (
    ColumnLayout,
    FormatError,
    Recorded,
    as_reflectance,
    reflectance_scan,
    table,
    xrf_on_axis,
)


def read(lines: list[str], layout: ColumnLayout) -> list[Recorded]:
    header = "\n".join(lines[: layout.header_lines])
    body = [line for line in lines[layout.header_lines :] if line]
    if len(body) > layout.rows and re.match(r"[-+.\d]", body[layout.rows]):
        raise FormatError(f"has more than the {layout.rows} rows that its layout states. Correct header_lines or rows.")
    cells = [line.split(layout.delimiter) for line in body[: layout.rows]]
    pairs = ["\t".join(row[layout.axis_column - 1 :][:1] + row[layout.value_column - 1 :][:1]) for row in cells]
    axis, values = table(pairs, 2, layout.rows, delimiter="\t").T
    if layout.value_unit != "counts" and layout.value_unit != "cps":
        order = slice(None, None, 1 if axis[0] < axis[-1] else -1)
        return [Recorded(reflectance_scan(axis[order], as_reflectance(values[order], layout.value_unit)))]
    live, kv, ua = (_stated(setting, header) for setting in (layout.live_time_s, layout.kv, layout.ua))
    counts = values * (live or 0) if layout.value_unit == "cps" else values
    return [
        Recorded(
            xrf_on_axis(counts, axis / (1000 if layout.axis_unit == "eV" else 1), live, voltage_kv=kv, current_ua=ua)
        )
    ]


def _stated(setting: str | float | None, header: str) -> float | None:
    if not isinstance(setting, str):
        return setting
    if not (match := re.search(re.escape(setting) + r"[^\w\n]*(\d+(?:[.,]\d+)?)", header)):
        raise FormatError(f'has no number after "{setting}" in its header, where its layout expects one.')
    return float(match[1].replace(",", "."))
