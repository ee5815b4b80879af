"""A table with one column for each sample, as ViewSpec exports it, turned so that it has one row for each."""

import re
from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np

from soilfuse_calibration.data.tables.bands import Bands, spectra_among
from soilfuse_calibration.data.tables.sheet import Sheet, clean
from soilfuse_calibration.data.tables.workbook import MOST_CELLS
from soilfuse_drivers.errors import InputError

_AXIS_NAME = re.compile(r"(wave ?(length|number)s?|wvl|wl|lambda|λ|nm|energy|k?ev|cm-1)(\W.*|_.*)?", re.IGNORECASE)
_UNIT = re.compile(r"\b(nm|µm|um|kev|ev|cm-1)\b", re.IGNORECASE)


def turned_if_in_columns(sheet: Sheet) -> Sheet:
    header = _row_of_ids(sheet)
    if header is None:
        return sheet
    corner, *ids = clean(sheet.head[header][1])
    rows = []
    for number, cells in sheet.after(header):
        sheet.check_width(number, cells, len(ids) + 1)
        rows.append(cells)
        if len(rows) * len(ids) > MOST_CELLS:
            raise InputError(f"{sheet.name} has its spectra in columns, and over {MOST_CELLS:,} values. Split it.")
    axis, *spectra = map(list, zip_longest(*chain([["id", *ids]], rows), fillvalue=""))
    if unit := _UNIT.search(corner.replace("_", " ")):
        axis[1:] = [f"{value} {unit[1]}" for value in axis[1:]]
    turned = [(number, cells) for number, cells in enumerate([axis, *spectra], 1) if any(cells)]
    return replace(sheet, name=f"{sheet.name} (with its columns as rows)", head=turned[:60], rest=iter(turned[60:]))


def _row_of_ids(sheet: Sheet) -> int | None:
    """The row above a first column that runs steadily one way, if that is headed as an axis or not at all."""
    for bands in spectra_among([cells[0] for _, cells in sheet.head])[:1]:
        if bands.columns[0] == 0 or not _is_steady(bands):
            return None
        above = clean(sheet.head[bands.columns[0] - 1][1])
        if _AXIS_NAME.fullmatch(above[0]) or (not above[0] and not _has_an_axis(above)):
            return bands.columns[0] - 1
    return None


def _is_steady(bands: Bands) -> bool:
    steps = np.diff(bands.values)
    return bool((steps > 0).all() or (steps < 0).all())


def _has_an_axis(headings: list[str]) -> bool:
    return any(each.can_be("visnir") or each.can_be("xrf") for each in spectra_among(headings))
