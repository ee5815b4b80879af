"""Lab results: one row a sample, one column an attribute, in any number of batches."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from soilfuse_calibration.area import Place
from soilfuse_calibration.notes import listed
from soilfuse_calibration.tables import numbers
from soilfuse_calibration.tables.sheet import Sheet, clean, read_sheet
from soilfuse_calibration.tables.spectra import LIVE_TIME_COLUMN, is_axis_heading
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_UNIT = (
    r"%(?: ?\w/\w)?|‰|pp[mb]|[a-zµμ]+(?:\(\+\)|\+|_c)? ?/ ?(?:100 ?)?[a-z]+[\d³²]?|[a-zµμ]+[ .·][a-z]+\^?[-−⁻][\d¹²³]"
)
_WITH_UNIT = re.compile(rf"(.+?)(?: ?[(\[] ?({_UNIT}|-) ?[)\]]|,? ({_UNIT})|_?(%))", re.IGNORECASE)
COORDINATES = {
    "lat": re.compile(r"(gps[ _]?)?lat(itude)?([ _(\[].*)?", re.IGNORECASE),
    "lon": re.compile(r"(gps[ _]?)?(lon|lng|long(itude)?)([ _(\[].*)?", re.IGNORECASE),
}
_NOT_AN_ATTRIBUTE = re.compile(
    r"(gps[ _]?|utm[ _]?)?(lat|latitude|lon|long|lng|longitude|easting|northing|x|alt|altitude|elevation)([ _(].*)?"
    r"|(field|site|plot|block|group|batch|set|fold|rep|replicate|depth|date|year|time"
    r"|sample|lab|row|index|no)([ _.(#].*)?"
    rf"|(.*[ _])?id|unnamed.*|{LIVE_TIME_COLUMN}",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Lab:
    """`values` is (ids, attributes), with NaN where the lab gave none."""

    ids: list[str]
    attributes: list[str]
    units: list[str]
    values: Array
    groups: list[str] | None
    notes: list[str]
    places: dict[str, Place] = field(default_factory=dict)


@dataclass
class _Column:
    unit: str = ""
    unit_source: str = ""
    cells: list[tuple[str, str, str, str | None]] = field(default_factory=list)  # id, text, place, decimal mark


def read_lab(
    paths: str | Path | Sequence[str | Path],
    targets: Sequence[str] | None = None,
    group: str | None = None,
    sheet: str | None = None,
    id_column: str | None = None,
) -> Lab:
    """With no `targets`, every column of numbers is one, except coordinates, the group and bookkeeping."""
    columns: dict[str, _Column] = {}
    notes: list[str] = []
    ids: dict[str, None] = {}
    files = [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
    for path in files:
        ids |= dict.fromkeys(_read_batch(read_sheet(path, sheet), id_column, columns))
    source = ", ".join(map(str, files))
    group = _find(group, columns, source, "--group") if group else None
    if targets:
        names = list(dict.fromkeys(_find(target, columns, source, "--targets") for target in targets))
    else:
        names = _default_targets({name: column for name, column in columns.items() if name != group}, notes)
    if not names:
        raise InputError(
            f"{source} has no column of lab values. Check its headings, or name the columns with --targets."
        )
    rows = {sample: row for row, sample in enumerate(ids)}
    values = np.column_stack([_values(name, columns[name], rows, notes) for name in names])
    groups = _groups(group, columns[group], rows) if group else None
    units = [columns[name].unit for name in names]
    return Lab(list(ids), names, units, values, groups, list(dict.fromkeys(notes)), _places(columns))


def split_unit(heading: str) -> tuple[str, str]:
    """ "Clay (g/kg)" has a unit. "P (Olsen)" has none, and keeps its whole name."""
    if match := _WITH_UNIT.fullmatch(heading):
        return match[1], (match[2] or match[3] or match[4]).strip("-")
    return heading, ""


def _read_batch(sheet: Sheet, id_column: str | None, columns: dict[str, _Column]) -> list[str]:
    filled = [sum(map(bool, clean(cells))) for _, cells in sheet.head]
    wide = [i for i, count in enumerate(filled) if count >= max(2, 0.75 * max(filled))]
    if not wide or sum(map(numbers.is_number, sheet.head[wide[0]][1][:2])) == 2:
        raise InputError(
            f"{sheet.name} has no row of headings. Put the id's and the attributes' names above the values."
        )
    header = next((i for i in wide if not any(map(numbers.is_number, sheet.head[i][1][:2]))), wide[0])
    headings = clean(sheet.head[header][1])
    while not headings[-1]:
        headings.pop()
    identity = sheet.id_column(header, id_column)
    rows = [(number, clean(cells) + [""] * (len(headings) - len(cells))) for number, cells in sheet.after(header)]
    named = [split_unit(heading) for heading in headings]
    if (
        rows
        and not any(map(numbers.is_number, rows[0][1]))
        and any(units := [split_unit(f"x ({cell.strip('()[]')})")[1] for cell in rows[0][1]])
    ):
        named = [(name, unit or below) for (name, unit), below in zip(named, units)]
        del rows[0]
    rows = [(number, cells) for number, cells in rows if any(cells[:identity] + cells[identity + 1 :])]
    rows = [(number, cells) for number, cells in rows if {*cells} - {"", "-"}]
    for number, cells in rows:
        sheet.check_width(number, cells, len(headings))
        if not cells[identity]:
            raise InputError(f"{sheet.name}, row {number} has values but no id. Give it one, or delete the row.")
    measured = [i for i, (name, _) in enumerate(named) if name and i != identity and not is_axis_heading(name)]
    decimal = numbers.decimal_mark((cells[i] for _, cells in rows for i in measured), sheet.delimiter)
    seen: set[str] = set()
    spelt_before = {name.casefold(): name for name in columns.keys() - {name for name, _ in named}}
    for i in measured:
        name, unit = named[i]
        if name in seen:
            raise InputError(f'{sheet.name} has two columns named "{name}". Rename or delete one.')
        seen.add(name)
        column = columns.setdefault(name if name in columns else spelt_before.get(name.casefold(), name), _Column())
        if unit and column.unit and _unit_key(unit) != _unit_key(column.unit):
            raise InputError(
                f"{name} is in {unit} in {sheet.name}, but in {column.unit} in {column.unit_source}. "
                "Convert one of them."
            )
        if unit and not column.unit:
            column.unit, column.unit_source = unit, sheet.name
        column.cells += [(cells[identity], cells[i], f"{sheet.name}, row {number}", decimal) for number, cells in rows]
    return [cells[identity] for _, cells in rows]


def _unit_key(unit: str) -> str:
    """The same for g/kg, g kg-1 and g·kg⁻¹."""
    text = unicodedata.normalize("NFKC", unit).casefold().replace("−", "-").replace("^", "")
    text = re.sub(r"[ .·]([a-z]+)-(\d)$", r"/\1\2", text).removesuffix("1").replace(" ", "")
    return "mg/kg" if text == "ppm" else text


def _find(wanted: str, columns: dict[str, _Column], source: str, option: str) -> str:
    name = split_unit(wanted.strip())[0]
    matches = [name] if name in columns else [other for other in columns if other.casefold() == name.casefold()]
    if len(matches) != 1:
        raise InputError(
            f'{source} has no column "{wanted}", which {option} names. Its columns are {listed(columns, 30)}.'
        )
    return matches[0]


def _default_targets(columns: dict[str, _Column], notes: list[str]) -> list[str]:
    targets, others = list[str](), list[str]()
    for name, column in columns.items():
        texts = [text for _, text, _, _ in column.cells if text.casefold() not in numbers.MISSING]
        numeric = sum(numbers.is_number(text.strip("<>≤≥% ")) for text in texts) * 2 > len(texts)
        # Y alone may be yttrium.
        coordinate = (
            re.fullmatch(r"(gps|utm)?[ _]?y([ _].*)?", name, re.IGNORECASE)
            and name.replace("y", "x").replace("Y", "X") in columns
        )
        (targets if numeric and not coordinate and not _NOT_AN_ATTRIBUTE.fullmatch(name) else others).append(name)
    if others:
        notes.append(f"Not taken as attributes: {listed(others)}. Name one with --targets to use it.")
    return targets


def _values(name: str, column: _Column, rows: dict[str, int], notes: list[str]) -> Array:
    found: dict[str, list[float]] = {}
    remarks: dict[str, list[str]] = {}
    for sample, text, place, decimal in column.cells:
        if text.casefold() in numbers.MISSING:
            continue
        try:
            value = numbers.parse(text.lstrip("<>≤≥=").removesuffix("%" if column.unit in ("", "%") else ""), decimal)
        except ValueError as error:
            raise InputError(
                f'{place}: {name} is "{text}", which {error}. Correct it, or leave the cell empty.'
            ) from None
        if value in numbers.PLACEHOLDERS or text[0] in ">≥":
            remarks.setdefault(f"{text} is taken as missing", []).append(sample)
            continue
        if text[0] in "<≤":
            value /= 2
            remarks.setdefault(f"{text} is taken as half that limit", []).append(sample)
        found.setdefault(sample, []).append(value)
    values = np.full(len(rows), np.nan)
    for sample, repeats in found.items():
        values[rows[sample]] = sum(repeats) / len(repeats)
    if copies := [sample for sample, repeats in found.items() if len(repeats) > len(set(repeats)) == 1]:
        notes.append(f"Duplicate lab rows count once: {listed(copies)}.")
    if repeats_differ := [
        f"{sample} ({' and '.join(f'{v:g}' for v in each)})" for sample, each in found.items() if len(set(each)) > 1
    ]:
        remarks["duplicate rows differ, and their mean is used"] = repeats_differ
    for nines in (999.0, 9999.0, 99999.0):
        if (is_nines := values == nines).any() and nines > 10 * np.nanmax(values[~is_nines], initial=0):
            remarks[f"{nines:g} is taken as missing"] = [sample for sample, row in rows.items() if is_nines[row]]
            values[is_nines] = np.nan
    notes += [f"{name}: {remark}, for {listed(samples)}." for remark, samples in remarks.items()]
    return values


def _places(columns: dict[str, _Column]) -> dict[str, Place]:
    """Those given in decimal degrees. A calibration needs none, so any other is passed over."""
    lat, lon = dict[str, float](), dict[str, float]()
    for degrees, heading in zip((lat, lon), COORDINATES.values()):
        for sample, text, _, decimal in (
            cell for name in filter(heading.fullmatch, columns) for cell in columns[name].cells
        ):
            with suppress(ValueError):
                degrees[sample] = numbers.parse(text, decimal)
    return {
        sample: (lat[sample], lon[sample]) for sample in lat if sample in lon and is_place(lat[sample], lon[sample])
    }


def is_place(lat: float, lon: float) -> bool:
    """Zero for both is a receiver's way to say that it has no fix."""
    return abs(lat) <= 90 and abs(lon) <= 180 and (lat, lon) != (0, 0)


def _groups(name: str, column: _Column, rows: dict[str, int]) -> list[str]:
    groups: dict[str, str] = {}
    for sample, text, place, _ in column.cells:
        if text and groups.setdefault(sample, text) != text:
            raise InputError(
                f'{place}: sample {sample} is in {name} "{text}", but elsewhere in "{groups[sample]}". Correct one.'
            )
    if without := [sample for sample in rows if sample not in groups]:
        raise InputError(f"The lab table gives no {name} for {listed(without)}. Fill it in, or leave out --group.")
    return [groups[sample] for sample in rows]
