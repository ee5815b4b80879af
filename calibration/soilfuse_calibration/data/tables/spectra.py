"""A table of spectra: one row a spectrum, with wavelengths or energies as headings."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from soilfuse_calibration.data.tables import numbers
from soilfuse_calibration.data.tables.id_column import (
    IdColumns,
    choose_id_column,
    is_headed_as_the_id,
    may_name_a_point,
    named_id_column,
    possible_id_columns,
)
from soilfuse_calibration.data.tables.lab_headings import COORDINATES, LIVE_TIME_COLUMN, TIME
from soilfuse_calibration.data.tables.places import places_from
from soilfuse_calibration.data.tables.sheet import Sheet, clean, count_samples, read_sheet
from soilfuse_calibration.data.tables.spectrum_rows import SpectrumRowReader
from soilfuse_calibration.data.tables.spooled_rows import SpooledRows, in_blocks
from soilfuse_calibration.runtime.area import Place
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array, Sensor

_FEWEST_BANDS = 8
_HEADING = re.compile(r"([^\W\d]*[_. ]?)(-?\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)[_ ]?[(\[]?(nm|µm|μm|um|kev|ev|)[)\]]?")
_NO_WORD = re.compile(
    r"#[a-z].*|\d.*|.*(about|approx\.?|ca\.?|[~≈]) ?\d+|-?inf|(x|wl)?[_.]?nan?|unnamed: [1-9].*", re.IGNORECASE
)
_THOUSANDS = re.compile(r"(?<=\d)(?:,(?=\d{3}\.\d)|\.(?=\d{3},\d)|[ '’](?=\d{3}(?!\d)))")


@dataclass(frozen=True, eq=False)
class SpectraTable:
    """Values as written, on a rising axis in nm or keV. `rows` are the file's row numbers."""

    name: str
    ids: list[str]
    rows: list[int]
    axis: Array
    values: SpooledRows
    live_time_s: Array
    notes: list[str]
    id_heading: str
    places: dict[str, Place]
    is_id_stated: bool = False  # by its heading or by --id
    times: dict[str, str] = field(default_factory=dict)  # by id, as written
    has_ids: bool = True  # of its own


def read_spectra_table(
    path: Path,
    sensor: Sensor,
    id_column: str | IdColumns | None = None,
    joins: Collection[str] = (),
    is_track: bool = False,
) -> SpectraTable:
    """`joins` are the ids of the tables that it is to join, which help to tell its column of ids.

    A track's rows need no ids. Unless a column is headed or named as theirs, they are named after the file.
    """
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
    named = named_id_column(path, headings, id_column)
    if named in columns:
        raise InputError(f'{sheet.name}: "{headings[named or 0]}" is part of the spectrum. Name another (`--id`).')
    first_rows = [cells for _, cells in sheet.head[header + 1 :] if any(map(numbers.is_number, cells[columns[0] :]))]
    possible = possible_id_columns(headings, first_rows, set(columns)) if named is None else [named]
    coordinates = [[i for i, text in enumerate(headings) if each.fullmatch(text)] for each in COORDINATES.values()]
    timed = [i for i, heading in enumerate(headings) if heading.casefold() == LIVE_TIME_COLUMN][:1]
    clock = [i for i, heading in enumerate(headings) if TIME.fullmatch(heading)]
    read = SpectrumRowReader(sheet, header, columns, timed).read([*possible, *coordinates[0], *coordinates[1], *clock])
    notes = read.notes
    if is_track and named is None and not any(may_name_a_point(headings[i], read.texts[i]) for i in possible):
        identity, ids = None, [f"{path.stem}-{number}" for number in range(1, len(read.numbers) + 1)]
    else:
        identity = choose_id_column(sheet.name, headings, {i: read.texts[i] for i in possible}, joins)
        ids = read.texts[identity]
        labels = [sample or first for sample, first in zip(ids, read.texts[min(possible)])]  # "Total" stands in front
        ids = ids[: count_samples(sheet.name, labels, notes)]
    id_heading = "" if identity is None else headings[identity]
    _check_no_band_is_lost(sheet, header, columns, identity)
    row_numbers = read.numbers[: len(ids)]
    if "" in ids:
        raise InputError(
            f"{sheet.name}, row {row_numbers[ids.index('')]} has a spectrum but no id. Give it one, or delete the row."
        )
    lats, lons = ([(*cell, read.decimal) for i in own for cell in zip(ids, read.texts[i])] for own in coordinates)
    live_time_s = np.full(len(ids), np.nan)
    if timed:
        live_time_s = np.concatenate([*SpooledRows(read.values, len(ids), np.array([-1])).blocks()])[:, 0]
    if (live_time_s <= 0).any():
        raise InputError(
            f"{sheet.name}, row {row_numbers[int(np.argmax(live_time_s <= 0))]}: {LIVE_TIME_COLUMN} must be above zero."
        )
    values = SpooledRows(read.values, len(ids), np.arange(len(columns)))
    filled = _filled_bands(sheet.name, values, row_numbers, [headings[i] for i in columns])
    if not filled.all():
        notes.append(f"{sheet.name}: {int((~filled).sum())} empty columns are left out of the spectrum.")
    order = np.flatnonzero(filled)[np.argsort(axis[filled])]
    if len(order) < _FEWEST_BANDS:
        raise InputError(f"{sheet.name} has values under only {len(order)} headings, too few for a spectrum.")
    return SpectraTable(
        sheet.name,
        ids,
        row_numbers,
        axis[order],
        replace(values, columns=order),
        live_time_s,
        notes,
        id_heading,
        places_from(lats, lons),
        named is not None or is_headed_as_the_id(id_heading),
        {sample: " ".join(texts) for sample, *texts in zip(ids, *(read.texts[i] for i in clock)) if any(texts)},
        identity is not None,
    )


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


def _check_no_band_is_lost(sheet: Sheet, header: int, columns: list[int], identity: int | None) -> None:
    """Numbers among the bands, or beside them under a heading with no word in it, are a band that went unread."""
    number, headings = sheet.head[header][0], clean(sheet.head[header][1])
    for i in sorted(set(range(max(columns[0] - 1, 1), min(columns[-1] + 2, len(headings)))) - {identity, *columns}):
        is_wordless = headings[i].casefold() in numbers.MISSING or _NO_WORD.fullmatch(headings[i])
        if (columns[0] < i < columns[-1] or is_wordless) and any(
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


def _filled_bands(name: str, values: SpooledRows, row_numbers: list[int], headings: list[str]) -> Array:
    """Which bands have values. One that has any must have them all."""
    first_gaps, is_filled = np.full(len(headings), len(values)), np.zeros(len(headings), bool)
    for rows in in_blocks(len(values)):
        is_empty = np.isnan(values[rows])
        is_filled |= ~is_empty.all(axis=0)
        if is_empty.any():
            first_gaps = np.minimum(first_gaps, np.where(is_empty, rows[:, None], len(values)).min(axis=0))
    first_gaps[~is_filled] = len(values)
    if first_gaps.min() < len(values):
        raise InputError(
            f"{name}, row {row_numbers[first_gaps.min()]}: the value under {headings[first_gaps.argmin()]} is missing. "
            "Restore it, or delete the row."
        )
    return is_filled
