"""One lab report's sheet: its headings, their units, and the rows that are samples."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile

from soilfuse_calibration.data.tables import numbers
from soilfuse_calibration.data.tables.bands import spectra_among
from soilfuse_calibration.data.tables.depths import depth_columns, depths_in_cm, ids_by_depth
from soilfuse_calibration.data.tables.id_column import (
    IdColumns,
    IdInDoubtError,
    choose_id_column,
    is_headed_as_the_id,
    named_id_column,
    possible_id_columns,
)
from soilfuse_calibration.data.tables.lab_headings import LIMIT, split_unit, unit_in_words
from soilfuse_calibration.data.tables.lab_values import is_amount, is_no_value
from soilfuse_calibration.data.tables.sheet import Row, Sheet, clean, count_samples
from soilfuse_drivers.errors import InputError

_MISTYPED_NUMBER = re.compile(r"(?!\d+[-./]\w+[-./]\d)[<>]?\d")  # and no date
_MOST_ROWS_AN_ID = 5  # on average
_MOST_DESCRIBING_ROWS = 6
_FEWEST_BANDS_BESIDE_LAB_VALUES = 16  # fewer may be one attribute's years or depths


@dataclass(frozen=True)
class LabSheet:
    """`named` has each column's name and unit. `measured` are the columns that are neither the id nor a spectrum.

    `guessed_id` is the heading of the ids, unless it says that they are, or --id does.
    """

    headings: list[str]
    named: list[tuple[str, str]]
    measured: list[int]
    rows: list[Row]
    ids: list[str]
    depths_cm: dict[str, str]
    guessed_id: str


def lab_sheet(sheet: Sheet, id_column: str | IdColumns | None, joins: Collection[str], notes: list[str]) -> LabSheet:
    header = _header(sheet)
    headings = clean(sheet.head[header][1])
    while not headings[-1]:
        headings.pop()
    rows = [(number, clean(cells) + [""] * (len(headings) - len(cells))) for number, cells in sheet.after(header)]
    rows = [row for row in rows if not _is_comment(row[1], joins)]
    describing = _describing_rows(rows, joins)
    named, rows = _with_units(sheet.name, headings, describing, notes), rows[len(describing) :]
    rows = _without_the_footer(sheet.name, rows, joins, notes)
    bands = {i for i, heading in enumerate(headings) if numbers.is_number(heading)}
    bands.update(
        *(own.columns for own in spectra_among(headings) if len(own.columns) >= _FEWEST_BANDS_BESIDE_LAB_VALUES)
    )
    identity = named_id_column(sheet.path, headings, id_column)
    guessed_id = ""
    if identity is None:
        identity = _id_column(sheet, headings, [cells for _, cells in rows], bands, joins)
        guessed_id = "" if is_headed_as_the_id(headings[identity]) else headings[identity]
    rows = [(number, cells) for number, cells in rows if any(cells[:identity] + cells[identity + 1 :])]
    rows = [(number, cells) for number, cells in rows if {*cells} - {"", "-"} and not _is_footnote(cells)]
    del rows[count_samples(sheet.name, [cells[identity] or cells[0] for _, cells in rows], notes) :]
    for number, cells in rows:
        sheet.check_width(number, cells, len(headings))
        if not cells[identity]:
            raise InputError(f"{sheet.name}, row {number} has values but no id. Give it one, or delete the row.")
    depths = [[cells[i] for _, cells in rows] for i in depth_columns(headings) if i != identity]
    ids = ids_by_depth(sheet.name, [cells[identity] for _, cells in rows], depths, joins, notes)
    notes += sheet.doubt_of_encoding(ids)
    measured = [i for i, (name, _) in enumerate(named) if name and i != identity and i not in bands]
    depth_headings = [" ".join(named[i]) for i in depth_columns(headings) if i != identity]
    return LabSheet(headings, named, measured, rows, ids, depths_in_cm(ids, depth_headings, depths), guessed_id)


def _header(sheet: Sheet) -> int:
    filled = [0 if _is_remark(cells[0]) else sum(map(bool, clean(cells))) for _, cells in sheet.head]
    # R and pandas leave the ids' heading empty.
    filled = [count + 1 if count > 1 and not cells[0] else count for count, (_, cells) in zip(filled, sheet.head)]
    wide = [i for i, count in enumerate(filled) if count >= max(2, 0.75 * max(filled))]
    if not wide or sum(map(numbers.is_number, sheet.head[wide[0]][1][:2])) == 2:
        raise InputError(
            f"{sheet.name} has no row of headings. Put the id's and the attributes' names above the values."
        )
    return next((i for i in wide if not any(map(numbers.is_number, sheet.head[i][1][:2]))), wide[0])


def _is_remark(first_cell: str) -> bool:
    """Not "#12", which may be an id, nor "#" or "# Sample ID", which may be headings."""
    is_marked = first_cell.lstrip().startswith(("#", "//"))
    return is_marked and len(first_cell.split()) > 2 and not is_headed_as_the_id(first_cell.lstrip("#/ "))


def _is_comment(cells: list[str], joins: Collection[str]) -> bool:
    is_marked = cells[0].startswith(("#", "//", "*")) or cells[0].casefold().startswith(("comment", "note", "remark"))
    return is_marked and not any(map(is_amount, cells[1:])) and not any(cell in joins for cell in cells)


def _describing_rows(rows: list[Row], joins: Collection[str]) -> list[Row]:
    """Those between the headings and the samples, which give units, methods, limits or the like."""

    def describes(row: Row) -> bool:
        label = next(filter(None, row[1]), "")
        is_labelled = bool(LIMIT.fullmatch(label)) or label.casefold() in ("method", "methods")
        return (is_labelled or _is_in_words(row[1])) and not _names_a_sample(row[1], joins)

    describing = list(takewhile(describes, rows))
    return describing if len(describing) <= min(_MOST_DESCRIBING_ROWS, len(rows) - 1) else []


def _without_the_footer(name: str, rows: list[Row], joins: Collection[str], notes: list[str]) -> list[Row]:
    """Such as who signed the report, and what its marks mean."""

    def is_footer(row: Row) -> bool:
        may_be_a_sample = _names_a_sample(row[1], joins) or any(map(_MISTYPED_NUMBER.match, row[1][1:]))
        return _is_in_words(row[1]) and not may_be_a_sample

    footer = list(takewhile(is_footer, reversed(rows)))
    if not 0 < len(footer) < len(rows):
        return rows
    notes.append(f"{name}: from row {footer[-1][0]} on it has no number, and no sample is taken from there.")
    return rows[: -len(footer)]


def _is_in_words(cells: list[str]) -> bool:
    has_words = _gives_units(cells) or _is_footnote(cells) or not all(map(is_no_value, cells[1:]))
    return has_words and not any(map(is_amount, cells))


def _names_a_sample(cells: list[str], joins: Collection[str]) -> bool:
    return any(cell in joins for cell in cells if not is_amount(cell))


def _gives_units(cells: list[str]) -> bool:
    is_any_a_unit = any(unit_in_words(cell) for cell in cells if not is_no_value(cell))  # n/a looks like one
    return is_any_a_unit or cells[0].casefold().startswith("unit")


def _with_units(name: str, headings: list[str], describing: list[Row], notes: list[str]) -> list[tuple[str, str]]:
    named = [split_unit(heading) for heading in headings]
    for number, cells in describing:
        if _gives_units(cells):
            units = map(unit_in_words, cells)
            spelt = (cell.strip("()[]-– ") if unit is None else unit for cell, unit in zip(cells, units))
            named = [(own_name, own or below) for (own_name, own), below in zip(named, spelt)]
        else:
            notes.append(f"{name}, row {number} describes the columns, and is not taken as a sample.")
    return named


def _is_footnote(cells: list[str]) -> bool:
    return not any(cells[1:]) and not numbers.is_number(cells[0])


def _id_column(
    sheet: Sheet, headings: list[str], rows: list[list[str]], bands: set[int], joins: Collection[str]
) -> int:
    rows = [cells for cells in rows if not _is_footnote(cells)]
    cells = {i: [row[i] for row in rows] for i in possible_id_columns(headings, rows, bands)}
    identity = choose_id_column(sheet.name, headings, cells, joins)
    count = len(set(cells[identity]))
    if len(rows) > _MOST_ROWS_AN_ID * count and not is_headed_as_the_id(headings[identity]):
        raise IdInDoubtError(
            f'{sheet.name}: "{headings[identity]}" has only {count} different values in {len(rows)} rows, so it may '
            "not be the sample id. Name the right column, or this one (`--id`)."
        )
    return identity
