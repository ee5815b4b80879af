"""A workbook's sheet as rows of text."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from soilfuse_drivers.errors import InputError

MOST_CELLS = 20_000_000
_MOST_SHEET_BYTES = 1_500_000_000
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
_ROWS_TO_JUDGE = 30
_CHUNK_BYTES, _LONGEST_TAG_BYTES = 1 << 22, 200


def read_workbook(
    path: Path, sheet: str | None, suits: Callable[[list[list[str]]], bool] | None
) -> tuple[str, int, Iterator[list[str]]]:
    """The sheet's name, its number of rows, and the rows.

    With `suits`, a name that fits no such sheet is passed over, since it is then meant for another table.
    """
    try:
        _check_size(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if sheet is not None and sheet not in book.sheet_names and not suits:
            raise InputError(f'{path} has no sheet "{sheet}". Its sheets are {", ".join(book.sheet_names)}.')
        names = [sheet] if sheet and not suits else book.sheet_names
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} does not open as a workbook: {error}. Save it again as .xlsx or CSV.") from error
    tables = [each for each in sheets if each.height > 1 and each.width > 1] or sheets[:1]
    if suits and len(tables) > 1:
        tables = [each for each in tables if suits(list(_rows(each, _ROWS_TO_JUDGE)))] or tables[:1]
    tables = [each for each in tables if each.name == sheet] or tables
    if len(tables) > 1:
        remedy = "Save the right one on its own." if sheet else "Name one (`--sheet`), or save it on its own."
        raise InputError(f"{path} has several sheets: {', '.join(each.name for each in tables)}. {remedy}")
    return tables[0].name, tables[0].height, _rows(tables[0])


def _rows(sheet: CalamineSheet, count: int | None = None) -> Iterator[list[str]]:
    return (list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False, nrows=count))


def _check_size(path: Path) -> None:
    """The reader makes room for every cell up to the last that is filled, and aborts the program if it cannot."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if (size := sum(part.file_size for part in archive.infolist())) > _MOST_SHEET_BYTES:
            raise InputError(
                f"{path} unpacks to {size / 1e6:,.0f} MB, over the limit of {_MOST_SHEET_BYTES / 1e6:,.0f} MB for a "
                "workbook. Save it as CSV."
            )
        for name in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                letters, row = _last_cell(archive, name)
                columns = sum(26**power * (ord(letter) - ord("A") + 1) for power, letter in enumerate(letters[::-1]))
                if columns * row > MOST_CELLS:
                    raise InputError(
                        f"{path} has a sheet that reaches to column {letters} and row {row:,}, over the limit of "
                        f"{MOST_CELLS:,} cells. Delete any stray cells there, or save the table as CSV."
                    )


def _last_cell(archive: zipfile.ZipFile, name: str) -> tuple[str, int]:
    letters, row, tail = b"", 0, b""
    with archive.open(name) as part:
        while chunk := part.read(_CHUNK_BYTES):
            if cells := _FILLED_CELL.findall(tail + chunk):
                columns, rows = map(set, zip(*cells))
                letters = max([letters, *columns], key=lambda each: (len(each), each))
                row = max(row, *map(int, rows))
            tail = chunk[-_LONGEST_TAG_BYTES:]
    return letters.decode(), row


def _text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
