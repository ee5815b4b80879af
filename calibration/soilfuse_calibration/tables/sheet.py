"""A file as numbered rows of cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from pathlib import Path
from statistics import median_high

from python_calamine import CalamineError, CalamineWorkbook

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.text import decode, read_bytes

MOST_ROWS = 500_000
MOST_BYTES = 8_000_000_000
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_HEAD_ROWS = 60
_ID = re.compile(r"(sample[ _]?)?id|sample", re.IGNORECASE)
_NO_ID = re.compile(r"|#|n|n[or°]\.?|row|index|unnamed.*|field|site|plot|group|job|date|(lat|lon).*|x", re.IGNORECASE)

_SUMMARY = re.compile(
    r"(grand )?totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|s\.?d\.?|std?\.? ?(dev)?|cv( ?%)?|count",
    re.IGNORECASE,
)

Row = tuple[int, list[str]]


@dataclass
class Sheet:
    """`head` is the first rows that hold anything, and `rest` the others. Rows count from 1, as in an editor."""

    name: str
    head: list[Row]
    rest: Iterator[Row]
    delimiter: str  # empty for a workbook

    def after(self, header: int) -> Iterator[Row]:
        """The rows below `head[header]`, without any repeat of it."""
        headings = self.head[header][1]
        return (row for row in chain(self.head[header + 1 :], self.rest) if row[1] != headings)

    def column(self, headings: list[str], name: str, option: str) -> int:
        folded = [heading.casefold() for heading in headings]
        if name.casefold() not in folded:
            shown = ", ".join(heading for heading in headings[:12] if heading)
            raise InputError(f'{self.name} has no column "{name}", which {option} names. Its columns start: {shown}.')
        return headings.index(name) if name in headings else folded.index(name.casefold())

    def id_column(self, header: int, name: str | None) -> int:
        """The named column, or the first. Row numbers, fields and the like give way to a column headed as the id."""
        headings = clean(self.head[header][1])
        if name:
            return self.column(headings, name, "--id")
        if _NO_ID.fullmatch(headings[0]) and (headed := [i for i, each in enumerate(headings) if _ID.fullmatch(each)]):
            return headed[0]
        rows = [cells for _, cells in self.head[header:]]
        return next(i for i in range(len(headings)) if any(cell.strip() for row in rows for cell in row[i : i + 1]))

    def check_width(self, number: int, cells: list[str], width: int) -> None:
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{self.name}, row {number} has {len(cells)} cells under {width} headings. "
                "Look for a stray separator or an unquoted decimal comma."
            )


def clean(cells: list[str]) -> list[str]:
    """Without stray space, or the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    tidy = (" ".join(cell.replace("\ufeff", "").replace("\u200b", "").split()) for cell in cells)
    return [cell[1:] if cell[:2] in ("'=", "'+", "'-", "'@") else cell for cell in tidy]


def count_samples(name: str, ids: list[str], notes: list[str]) -> int:
    """How many rows come before the totals and means that may end a table."""
    count = len(ids) - len(list(takewhile(lambda text: _SUMMARY.fullmatch(text.rstrip(":")), reversed(ids[1:]))))
    if count < len(ids):
        notes.append(f"{name}: its last rows are not taken as samples: {', '.join(ids[count:])}.")
    return count


def read_sheet(path: Path, sheet: str | None = None) -> Sheet:
    data = read_bytes(path, MOST_BYTES)
    if data.startswith(_WORKBOOKS):
        name, delimiter, rows = _workbook(path, sheet)
    else:
        _check_length(path, data.count(b"\n"))
        name, delimiter, rows = _delimited(path, decode(data, path))
    filled = (row for row in rows if any(cell.strip() for cell in row[1]))
    head = list(islice(filled, _HEAD_ROWS))
    if len(head) < 2:
        raise InputError(f"{name} holds no table. It needs a row of headings, then one row for each sample.")
    return Sheet(name, head, filled, delimiter)


def _check_length(path: Path, rows: int) -> None:
    if rows > MOST_ROWS + _HEAD_ROWS:
        raise InputError(f"{path} has {rows:,} rows, over the limit of {MOST_ROWS:,}. Split it.")


def _delimited(path: Path, text: str) -> tuple[str, str, Iterator[Row]]:
    first = [line for line in islice(_lines(text), _HEAD_ROWS) if line.strip()] or [""]
    # A comma comes late, since it may be a decimal mark.
    delimiter = next((d for d in "\t;|," if median_high(line.count(d) for line in first)), " ")
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True, strict=True)

    def rows() -> Iterator[Row]:
        number = 0
        try:
            for cells in reader:
                yield number + 1, cells
                number = reader.line_num
        except csv.Error as error:
            raise InputError(f"{path}, row {number + 1}: {error}. Look for a stray quotation mark.") from error

    return str(path), delimiter, rows()


def _lines(text: str) -> Iterator[str]:
    """One at a time, so that a large table is not held twice."""
    end, start = "\n" if "\n" in text else "\r", 0
    while start < len(text):
        yield text[start : (start := text.find(end, start) + 1 or len(text))]


def _workbook(path: Path, sheet: str | None) -> tuple[str, str, Iterator[Row]]:
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f'{path} has no sheet "{sheet}". Its sheets are {", ".join(book.sheet_names)}.')
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False) for name in ([sheet] if sheet else book.sheet_names)
        ]
    except CalamineError as error:
        raise InputError(f"{path} does not open as a workbook: {error}. Save it again as .xlsx or CSV.") from error
    tables = [each for each in sheets if each.height > 1 and each.width > 1] or sheets[:1]
    if len(tables) > 1:
        names = ", ".join(each.name for each in tables)
        raise InputError(f"{path} has several sheets: {names}. Name one with --sheet, or save it on its own.")
    _check_length(path, tables[0].height)
    cells = tables[0].to_python(skip_empty_area=False)
    return f"{path} [{tables[0].name}]", "", ((n, list(map(_text, row))) for n, row in enumerate(cells, 1))


def _text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
