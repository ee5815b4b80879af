"""Plain column text, whose layout the configuration describes."""

import re
from collections.abc import Mapping

from soilfuse_drivers.files.recorded import (
    ColumnLayout,
    FormatError,
    Recorded,
    as_reflectance,
    reflectance_scan,
    table,
    xrf_on_axis,
)
from soilfuse_drivers.io.text import looks_cut

_VALUE = (
    r"(?: ?[(\[](?P<before>[^\W\d]+)[)\]])?[^\w-]*?(?:- )?(?P<number>(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][+-]?\d+)?)"
    r"(?P<rest>[:.,]\d+)?(?: ?(?P<unit>[^\W\d]+)\b(?! ?[\w:=]))?"
)
_UNITS: tuple[dict[str, float], ...] = (
    {"s": 1, "sec": 1, "secs": 1, "seconds": 1, "ms": 0.001},
    {"kv": 1, "kev": 1, "v": 0.001},
    {"ua": 1, "μa": 1, "ma": 1000},
)


def read(lines: list[str], ends_whole: bool, layout: ColumnLayout) -> list[Recorded]:
    body = [line for line in lines[layout.header_lines :] if line]
    if len(body) > layout.rows and re.match(r"[-+.\d]", body[layout.rows]):
        raise FormatError(f"has more than the {layout.rows} rows that its layout states. Correct header_lines or rows.")
    cells = [line.split(layout.delimiter) for line in body[: layout.rows]]
    pairs = ["\t".join(row[layout.axis_column - 1 :][:1] + row[layout.value_column - 1 :][:1]) for row in cells]
    # Some programs never end their last line, so that alone is no sign of a cut.
    is_cut = not ends_whole and len(body) == layout.rows and looks_cut([row[-1] for row in cells])
    axis, values = table(pairs, 2, layout.rows, not is_cut, "\t").T
    if layout.value_unit != "counts" and layout.value_unit != "cps":
        order = slice(None, None, 1 if axis[0] < axis[-1] else -1)
        return [Recorded(reflectance_scan(axis[order], as_reflectance(values[order], layout.value_unit)))]
    marked = [cell for pair in pairs if re.search("[.,]", cell := pair.partition("\t")[2].strip(' "'))]
    if (
        layout.value_unit == "counts"
        and marked
        and all(re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked)
    ):
        raise FormatError(f'has a count of "{marked[0]}". Export it without thousands separators.')
    settings = (layout.live_time_s, layout.kv, layout.ua)
    live, kv, ua = (_stated(setting, lines[: layout.header_lines], units) for setting, units in zip(settings, _UNITS))
    counts = values * (live or 0) if layout.value_unit == "cps" else values
    return [
        Recorded(
            xrf_on_axis(counts, axis / (1000 if layout.axis_unit == "eV" else 1), live, voltage_kv=kv, current_ua=ua)
        )
    ]


def _stated(setting: str | float | None, lines: list[str], units: Mapping[str, float]) -> float | None:
    """A label that starts a cell goes before one that ends another label, as "Live time" ends "Preset Live time"."""
    if not isinstance(setting, str):
        return setting
    found = [match for line in lines for match in re.finditer(re.escape(setting) + _VALUE, line)]
    found = [match for match in found if not re.search(r"\w ?$", match.string[: match.start()])] or found
    if not found:
        raise FormatError(f'has no number after "{setting}" in its header, where its layout expects one.')
    if len({match["number"] for match in found}) > 1:
        raise FormatError(f'has several numbers after "{setting}" in its header. Give its layout more of the label.')
    in_label = re.search(r"[(\[]([^\W\d]+)[)\]]\W*$", setting)
    unit = (found[0]["unit"] or found[0]["before"] or (in_label[1] if in_label else "")).casefold()
    if found[0]["rest"] or (unit and unit not in units):
        raise FormatError(f'has "{found[0][0]}" in its header. Its layout expects a number, in {", ".join(units)}.')
    return float(found[0]["number"].replace(",", ".")) * units.get(unit, 1)
