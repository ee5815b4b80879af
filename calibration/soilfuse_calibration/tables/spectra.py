"""A table of spectra: one row a spectrum, with wavelengths or energies as headings."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from soilfuse_calibration.tables import numbers
from soilfuse_calibration.tables.sheet import Sheet, clean, count_samples, read_sheet
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array, Sensor

LIVE_TIME_COLUMN = "live_time_s"
_FEWEST_BANDS = 8
_HEADING = re.compile(r"([^\W\d]*[_. ]?)(-?\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)[_ ]?[(\[]?(nm|µm|μm|um|kev|ev|)[)\]]?")
_THOUSANDS = re.compile(r"(?<=\d)(?:,(?=\d{3}\.\d)|\.(?=\d{3},\d)|[ '’](?=\d{3}(?!\d)))")


@dataclass(frozen=True, eq=False)
class SpectraTable:
    """Values as written, on a rising axis in nm or keV. `rows` are the file's row numbers."""

    name: str
    ids: list[str]
    rows: list[int]
    axis: Array
    values: Array
    live_time_s: Array
    notes: list[str]


def read_spectra_table(path: Path, sensor: Sensor, id_column: str | None = None) -> SpectraTable:
    sheet = read_sheet(path)
    header = next((i for i, (_, cells) in enumerate(sheet.head) if len(_axis_columns(cells)[0]) >= _FEWEST_BANDS), None)
    if header is None:
        raise InputError(
            f"{sheet.name} has no row of {'wavelengths' if sensor == 'visnir' else 'energies'} as headings. "
            "Give one row for each spectrum, with its id first; a table with spectra in columns needs transposing."
        )
    headings = clean(sheet.head[header][1])
    columns, axis, unit = _axis_columns(headings)
    axis = _in_standard_unit(axis, unit, sensor, f"{sheet.name}, row {sheet.head[header][0]}")
    identity = sheet.id_column(header, id_column)
    if identity in columns:
        raise InputError(
            f"{sheet.name} has no column of sample ids. Add one as the first column, or name it with --id."
        )
    _check_no_band_is_lost(sheet, header, columns, identity)
    timed = [i for i, heading in enumerate(headings) if heading.casefold() == LIVE_TIME_COLUMN][:1]
    ids, row_numbers, values, notes = _read_rows(sheet, header, identity, [*columns, *timed])
    live_time_s = values[:, -1].copy() if timed else np.full(len(ids), np.nan)
    if (live_time_s <= 0).any():
        raise InputError(
            f"{sheet.name}, row {row_numbers[int(np.argmax(live_time_s <= 0))]}: {LIVE_TIME_COLUMN} must be above zero."
        )
    values = values[:, : len(columns)]
    empty = np.isnan(values)
    filled = ~empty.all(axis=0)
    if (holes := empty & filled).any():
        row, column = np.argwhere(holes)[0]
        raise InputError(
            f"{sheet.name}, row {row_numbers[row]}: the value under {headings[columns[column]]} is missing. "
            "Restore it, or delete the row."
        )
    if not filled.all():
        notes.append(f"{sheet.name}: {int((~filled).sum())} empty columns are left out of the spectrum.")
    order = np.flatnonzero(filled)[np.argsort(axis[filled])]
    if len(order) < _FEWEST_BANDS:
        raise InputError(f"{sheet.name} has values under only {len(order)} headings, too few for a spectrum.")
    if not np.array_equal(order, np.arange(len(axis))):
        axis, values = axis[order], values[:, order]
    return SpectraTable(sheet.name, ids, row_numbers, axis, values, live_time_s, notes)


def is_axis_heading(heading: str) -> bool:
    return bool((match := _HEADING.fullmatch(heading.casefold())) and float(match[2].replace(",", ".")) >= 200)


def _axis_columns(cells: list[str]) -> tuple[list[int], Array, str]:
    """The headings that share the commonest spelling, their values, and any unit that they state."""
    plain = (_THOUSANDS.sub("", cell.lower()) for cell in clean(cells))
    matches = {i: match for i, cell in enumerate(plain) if (match := _HEADING.fullmatch(cell))}
    if not matches:
        return [], np.empty(0), ""
    spelling = Counter((match[1], match[3]) for match in matches.values()).most_common(1)[0][0]
    columns = [i for i, match in matches.items() if (match[1], match[3]) == spelling]
    unit = spelling[1] or spelling[0].strip("_. ")
    return columns, np.array([float(matches[i][2].replace(",", ".")) for i in columns]), unit


def _check_no_band_is_lost(sheet: Sheet, header: int, columns: list[int], identity: int) -> None:
    """Numbers among the bands, or beside them under a heading with no word in it, are a band that went unread."""
    number, headings = sheet.head[header][0], clean(sheet.head[header][1])
    for i in sorted(set(range(max(columns[0] - 1, 1), min(columns[-1] + 2, len(headings)))) - {identity, *columns}):
        if (columns[0] < i < columns[-1] or re.fullmatch(r"|#[A-Z].*|\d.*", headings[i])) and any(
            numbers.is_number(cell) for _, cells in sheet.head[header + 1 :] for cell in cells[i : i + 1]
        ):
            raise InputError(
                f'{sheet.name}, row {number}: column {i + 1} is headed "{headings[i]}", unlike the rest of the '
                "spectrum. Correct the heading, or delete the column."
            )


def _in_standard_unit(axis: Array, unit: str, sensor: Sensor, place: str) -> Array:
    span = f"{place}: the headings run from {axis.min():g} to {axis.max():g}"
    if sensor == "visnir":
        axis = axis * 1000 if unit in ("µm", "μm", "um") else axis
        if axis.min() < 150 or axis.max() > 3000 or unit in ("ev", "kev"):
            raise InputError(
                f"{span}, which are not vis-NIR wavelengths in nm. "
                "Check that this is the vis-NIR table, with its heading row."
            )
    else:
        if unit not in ("ev", "kev") and axis.max() > 150 and np.median(np.abs(np.diff(axis))) < 2.5:
            raise InputError(
                f"{span}, which look like channel numbers or wavelengths. Give each channel's energy in keV or eV."
            )
        axis = axis / 1000 if unit == "ev" or (unit != "kev" and axis.max() > 150) else axis
        if not 4 <= axis.max() <= 150 or axis.min() < -2 or unit == "nm":
            raise InputError(
                f"{span}, which are not XRF energies in keV or eV. "
                "Check that this is the XRF table, with its heading row."
            )
    if repeated := [value for value, count in Counter(axis.tolist()).items() if count > 1]:
        raise InputError(
            f"{place}: the heading {repeated[0]:g} stands twice. Give the headings more decimals, or delete one column."
        )
    return axis


def _read_rows(
    sheet: Sheet, header: int, identity: int, columns: list[int]
) -> tuple[list[str], list[int], Array, list[str]]:
    headings = clean(sheet.head[header][1])
    sample = [cell for _, cells in sheet.head[header + 1 : header + 4] for cell in cells[columns[0] :]]
    decimal = numbers.decimal_mark(sample, sheet.delimiter)
    contiguous = slice(columns[0], columns[-1] + 1) if columns == list(range(columns[0], columns[-1] + 1)) else None
    ids, row_numbers, skipped = [], [], []
    rows = bytearray()  # one block, which grows in place and goes back to the system whole
    for number, cells in sheet.after(header):
        sheet.check_width(number, cells, len(headings))
        cells += [""] * (len(headings) - len(cells))
        texts = cells[contiguous] if contiguous else [cells[i] for i in columns]
        values = numbers.parse_plain(texts, decimal)
        if values is None:
            if not any(map(numbers.is_number, texts)):
                skipped.append(number)
                continue
            values = np.array(
                [_parse(text, decimal, f"{sheet.name}, row {number}", headings[i]) for text, i in zip(texts, columns)]
            )
        if not (name := clean([cells[identity]])[0]):
            raise InputError(f"{sheet.name}, row {number} has a spectrum but no id. Give it one, or delete the row.")
        if values.min() in numbers.PLACEHOLDERS:
            values[values == values.min()] = np.nan
        ids.append(name)
        row_numbers.append(number)
        rows += values.data
    if not rows:
        raise InputError(f"{sheet.name} has headings but no spectrum below them.")
    notes = (
        [f"{sheet.name}: rows with no spectrum are left out: {', '.join(map(str, skipped[:10]))}."] if skipped else []
    )
    count = count_samples(sheet.name, ids, notes)
    return ids[:count], row_numbers[:count], np.frombuffer(rows).reshape(len(ids), -1)[:count], notes


def _parse(text: str, decimal: str | None, place: str, heading: str) -> float:
    if text.strip().casefold() in numbers.MISSING:
        return np.nan
    try:
        return numbers.parse(text, decimal)
    except ValueError as error:
        raise InputError(
            f'{place}: the value under {heading} is "{text}", which {error}. Correct it, or delete the row.'
        ) from None
