"""A table of spectra: one row a spectrum, with wavelengths or energies as headings."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from soilfuse_calibration.data.tables import numbers
from soilfuse_calibration.data.tables.bands import FEWEST_BANDS, Bands, spectra_among
from soilfuse_calibration.data.tables.depths import depth_columns, ids_by_depth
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
from soilfuse_calibration.data.tables.turned import turned_if_in_columns
from soilfuse_calibration.runtime.area import Place
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array, Sensor

_NO_WORD = re.compile(
    r"#[a-z].*|\d.*|.*(about|approx\.?|ca\.?|[~≈]) ?\d+|-?inf|(x|wl)?[_.]?nan?|unnamed: [1-9].*", re.IGNORECASE
)
_FILE_ENDING = re.compile(r"\.(asd|sed|sig|spc|ref|txt|csv)\b.*", re.IGNORECASE)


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
    sheet_name: str | None = None,
) -> SpectraTable:
    """`joins` are the ids of the tables that it is to join, which help to tell its column of ids.

    A track's rows need no ids. Unless a column is headed or named as theirs, they are named after the file.
    """
    sheet = turned_if_in_columns(read_sheet(path, sheet_name, lambda rows: _holds(sensor, rows)), sensor)
    header, bands, others = _find_bands(sheet, sensor)
    headings, columns = clean(sheet.head[header][1]), bands.columns
    axis = bands.axis(sensor, f"{sheet.name}, row {sheet.head[header][0]}")
    beside = {column for each in others for column in each.columns}
    named = named_id_column(path, headings, id_column)
    if named in columns:
        raise InputError(f'{sheet.name}: "{headings[named or 0]}" is part of the spectrum. Name another (`--id`).')
    first_rows = [cells for _, cells in sheet.head[header + 1 :] if any(map(numbers.is_number, cells[columns[0] :]))]
    possible = possible_id_columns(headings, first_rows, {*columns, *beside}) if named is None else [named]
    coordinates = [[i for i, text in enumerate(headings) if each.fullmatch(text)] for each in COORDINATES.values()]
    timed = [i for i, heading in enumerate(headings) if heading.casefold() == LIVE_TIME_COLUMN][:1]
    clock = [i for i, heading in enumerate(headings) if TIME.fullmatch(heading)]
    depths = [] if is_track else depth_columns(headings)
    read = SpectrumRowReader(sheet, header, columns, timed).read([*possible, *chain(*coordinates), *clock, *depths])
    notes = read.notes + _notes_on_bands(sheet.name, sensor, headings, bands, others)
    if is_track and named is None and not any(may_name_a_point(headings[i], read.texts[i]) for i in possible):
        identity, ids = None, [f"{path.stem}-{number}" for number in range(1, len(read.numbers) + 1)]
    else:
        identity = choose_id_column(sheet.name, headings, {i: read.texts[i] for i in possible}, joins)
        ids = read.texts[identity]
        labels = [sample or first for sample, first in zip(ids, read.texts[min(possible)])]  # "Total" stands in front
        ids = _without_file_endings(ids[: count_samples(sheet.name, labels, notes)], joins)
        notes += sheet.doubt_of_encoding(ids)
    id_heading = "" if identity is None else headings[identity]
    of_another_sensor = {column for each in others if not each.can_be(sensor) for column in each.columns}
    _check_no_band_is_lost(sheet, header, columns, {identity, *of_another_sensor})
    row_numbers = read.numbers[: len(ids)]
    if "" in ids:
        raise InputError(
            f"{sheet.name}, row {row_numbers[ids.index('')]} has a spectrum but no id. Give it one, or delete the row."
        )
    ids = ids_by_depth(sheet.name, ids, [read.texts[i] for i in depths if i != identity], (), notes)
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
    if len(order) < FEWEST_BANDS:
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


def _holds(sensor: Sensor, rows: list[list[str]]) -> bool:
    """Whether a sheet's first rows have this sensor's bands, across or down."""
    first_column = [cells[0] for cells in rows if cells]
    return any(bands.can_be(sensor) for cells in (*rows[:10], first_column) for bands in spectra_among(cells))


def _find_bands(sheet: Sheet, sensor: Sensor) -> tuple[int, Bands, list[Bands]]:
    """The row of headings, this sensor's widest spectrum that has values, and the table's other spectra."""
    for header, (_, cells) in enumerate(sheet.head):
        if found := spectra_among(cells):
            rows = [own for _, own in sheet.head[header + 1 :]]
            fitting = [bands for bands in found if bands.can_be(sensor)]
            fitting.sort(key=lambda bands: bands.can_be("visnir") and bands.can_be("xrf"))  # the doubtful ones last
            chosen = next(chain((bands for bands in fitting if _has_values(bands, rows)), fitting, found))
            return header, chosen, [bands for bands in found if bands is not chosen]
    axis = "wavelengths" if sensor == "visnir" else "energies"
    raise InputError(
        f"{sheet.name} has no row of {axis} as headings. Give one row for each spectrum, with its id first, or one "
        f'column for each, beside a first column headed "{"Wavelength" if sensor == "visnir" else "Energy"}".'
    )


def _has_values(bands: Bands, rows: list[list[str]]) -> bool:
    middle = bands.columns[len(bands.columns) // 2]
    return any(numbers.is_number(cell) for cells in rows for cell in cells[middle : middle + 1])


def _notes_on_bands(name: str, sensor: Sensor, headings: list[str], bands: Bands, others: list[Bands]) -> list[str]:
    notes = [
        f'{name}: the spectrum from "{headings[bands.columns[0]]}" on is read, and not the one from '
        f'"{headings[other.columns[0]]}" on.'
        for other in others
        if other.can_be(sensor)
    ]
    if sensor == "visnir" and bands.are_wavenumbers:
        notes.append(f"{name}: its headings are taken as wavenumbers, in cm⁻¹.")
    return notes


def _without_file_endings(ids: list[str], joins: Collection[str]) -> list[str]:
    """Where samples are named after their files, and only the names' stems join the other table."""
    stems = [_FILE_ENDING.sub("", sample) for sample in ids]
    return stems if any(each in joins for each in stems) and not any(each in joins for each in ids) else ids


def _check_no_band_is_lost(sheet: Sheet, header: int, columns: list[int], known: Collection[int | None]) -> None:
    """Numbers among the bands, or beside them under a heading with no word in it, are a band that went unread."""
    number, headings = sheet.head[header][0], clean(sheet.head[header][1])
    for i in sorted(set(range(max(columns[0] - 1, 1), min(columns[-1] + 2, len(headings)))) - {*known, *columns}):
        is_wordless = headings[i].casefold() in numbers.MISSING or _NO_WORD.fullmatch(headings[i])
        if (columns[0] < i < columns[-1] or is_wordless) and any(
            numbers.is_number(cell) for _, cells in sheet.head[header + 1 :] for cell in cells[i : i + 1]
        ):
            raise InputError(
                f'{sheet.name}, row {number}: column {i + 1} is headed "{headings[i]}", unlike the rest of the '
                "spectrum. Correct the heading, or delete the column."
            )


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
