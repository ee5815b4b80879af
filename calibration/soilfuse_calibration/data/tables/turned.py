"""A table with one column for each sample, as ViewSpec exports it, turned so that it has one row for each."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import dropwhile, zip_longest

import numpy as np

from soilfuse_calibration.data.tables import numbers
from soilfuse_calibration.data.tables.bands import Bands, spectra_among
from soilfuse_calibration.data.tables.sheet import Sheet, clean
from soilfuse_calibration.data.tables.workbook import MOST_CELLS
from soilfuse_drivers.errors import InputError

_AXIS_NAME = re.compile(r"(wave ?(length|number)s?|wvl|wl|lambda|λ|nm|energy|k?ev|cm-1)(\W.*|_.*)?", re.IGNORECASE)
_UNIT = re.compile(r"\b(nm|µm|um|kev|ev|cm-1)\b", re.IGNORECASE)


def turned_if_in_columns(sheet: Sheet) -> Sheet:
    place = next((place for place in _headed_as_an_axis(sheet) if _runs_down(sheet, *place)), None)
    if place is None:
        return sheet
    header, column = place
    ids, rows = clean(sheet.head[header][1]), []
    for number, cells in dropwhile(lambda row: not _has_a_number(row[1]), sheet.after(header)):  # a row of units
        sheet.check_width(number, cells, len(ids))
        rows.append(cells)
        if len(rows) * len(ids) > MOST_CELLS:
            raise InputError(f"{sheet.name} has its spectra in columns, and over {MOST_CELLS:,} values. Split it.")
    columns = list(map(list, zip_longest(ids, *rows, fillvalue="")))
    axis = _ungrouped(columns[column][1:], sheet)
    if unit := _UNIT.search(ids[column].replace("_", " ")):
        axis = [f"{value} {unit[1]}" for value in axis]
    # R and pandas put their row numbers, with no heading, before the axis.
    spectra = [cells for cells in columns[:column] if cells[0]] + columns[column + 1 :]
    turned = [(number, cells) for number, cells in enumerate([["id", *axis], *spectra], 1) if any(cells)]
    return replace(sheet, name=f"{sheet.name} (with its columns as rows)", head=turned[:60], rest=iter(turned[60:]))


def _headed_as_an_axis(sheet: Sheet) -> Iterator[tuple[int, int]]:
    """The row and column of each such heading, down to the first row that has the bands across it."""
    for row, (_, cells) in enumerate(sheet.head):
        headings = clean(cells)
        if _AXIS_NAME.fullmatch(headings[0]):  # the ids beside it may be numbers that look like bands
            yield row, 0
        if _has_an_axis(headings):
            return
        yield from ((row, column) for column, text in enumerate(headings) if column and _AXIS_NAME.fullmatch(text))
        if not headings[0]:
            yield row, 0


def _runs_down(sheet: Sheet, header: int, column: int) -> bool:
    rows = dropwhile(lambda cells: not _has_a_number(cells), (cells for _, cells in sheet.head[header + 1 :]))
    below = _ungrouped(["".join(cells[column : column + 1]) for cells in rows], sheet)
    return any(bands.columns[0] == 0 and _is_steady(bands) for bands in spectra_among(below)[:1])


def _has_a_number(cells: list[str]) -> bool:
    return any(map(numbers.is_number, cells))


def _ungrouped(axis: list[str], sheet: Sheet) -> list[str]:
    """The table's values tell whether 2,450 has a decimal comma."""
    grouping = {".": ",", ",": ".", None: ""}[numbers.decimal_mark([*axis, *sheet.head[-1][1]], sheet.delimiter)]
    return [cell.replace(grouping, "") for cell in axis]


def _is_steady(bands: Bands) -> bool:
    steps = np.diff(bands.values)
    return bool((steps > 0).all() or (steps < 0).all())


def _has_an_axis(headings: list[str]) -> bool:
    return any(each.can_be("visnir") or each.can_be("xrf") for each in spectra_among(headings))
