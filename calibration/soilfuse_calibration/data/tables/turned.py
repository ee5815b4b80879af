"""A table with one column for each sample, as ViewSpec exports it, turned so that it has one row for each."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import dropwhile, zip_longest

import numpy as np

from soilfuse_calibration.data.tables import numbers
from soilfuse_calibration.data.tables.bands import FEWEST_BANDS, Bands, spectra_among
from soilfuse_calibration.data.tables.id_column import is_headed_as_the_id
from soilfuse_calibration.data.tables.sheet import HEAD_ROWS, Sheet, clean
from soilfuse_calibration.data.tables.workbook import MOST_CELLS
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Sensor

_AXIS_NAME = re.compile(r"(wave ?(length|number)s?|wvl|wl|lambda|λ|nm|energy|k?ev|cm-1)(\W.*|_.*)?", re.IGNORECASE)
_UNIT = re.compile(r"\b(nm|µm|um|kev|ev|cm-1)\b", re.IGNORECASE)
_FAR_SMOOTHER = 3


def turned_if_in_columns(sheet: Sheet, sensor: Sensor) -> Sheet:
    headed = (place for place in _headed_as_an_axis(sheet) if _axis_below(sheet, *place))
    place = next(headed, None) or _told_by_its_values(sheet, sensor)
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
    return replace(
        sheet, name=f"{sheet.name} (with its columns as rows)", head=turned[:HEAD_ROWS], rest=iter(turned[HEAD_ROWS:])
    )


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


def _told_by_its_values(sheet: Sheet, sensor: Sensor) -> tuple[int, int] | None:
    """Under any other heading, a first column is the axis if the table is far smoother down than across."""
    width = len(sheet.head[-1][1])
    header = next(row for row, (_, cells) in enumerate(sheet.head) if len(cells) >= width)
    headings = clean(sheet.head[header][1])
    bands = None if is_headed_as_the_id(headings[0]) else _axis_below(sheet, header, 0)
    if not (bands and bands.can_be(sensor) and _is_smoother_down(sheet, header)):
        return None
    if any(each.can_be(sensor) for each in spectra_among(headings)):
        raise InputError(
            f"{sheet.name} could have its spectra in rows or in columns. "
            f'Head its first column "id" or "{"Wavelength" if sensor == "visnir" else "Energy"}".'
        )
    return header, 0


def _is_smoother_down(sheet: Sheet, header: int) -> bool:
    rows = [cells[1 : HEAD_ROWS + 1] for _, cells in sheet.head[header + 1 :]]
    try:
        values = np.array([[float(cell.replace(",", ".")) for cell in cells if cell.strip()] for cells in rows])
    except ValueError:  # words or gaps
        return False
    if min(values.shape) < FEWEST_BANDS:
        return False
    down, across = (np.median(np.abs(np.diff(values, 2, axis))) for axis in (0, 1))
    return bool(_FAR_SMOOTHER * down < across)


def _axis_below(sheet: Sheet, header: int, column: int) -> Bands | None:
    rows = dropwhile(lambda cells: not _has_a_number(cells), (cells for _, cells in sheet.head[header + 1 :]))
    below = _ungrouped(["".join(cells[column : column + 1]) for cells in rows], sheet)
    return next((bands for bands in spectra_among(below)[:1] if bands.columns[0] == 0 and _is_steady(bands)), None)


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
