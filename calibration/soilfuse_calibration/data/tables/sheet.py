"""A file as numbered rows of cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from pathlib import Path
from statistics import median_high

from soilfuse_calibration.data.tables.workbook import read_workbook
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.text import decode, read_bytes

MOST_ROWS = 500_000
MOST_BYTES = 2_000_000_000
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_HEAD_ROWS = 60

_SUMMARY = re.compile(
    r"(grand )?totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|s\.?d\.?|std?\.? ?(dev)?|cv( ?%)?|count",
    re.IGNORECASE,
)

Row = tuple[int, list[str]]


@dataclass
class Sheet:
    """`head` is the first rows that hold anything, and `rest` the others. Rows count from 1, as in an editor."""

    path: Path
    name: str
    head: list[Row]
    rest: Iterator[Row]
    delimiter: str  # empty for a workbook
    ends_whole: bool  # whether its last line ends

    def after(self, header: int) -> Iterator[Row]:
        """The rows below `head[header]`, without any repeat of it."""
        headings = self.head[header][1]
        return (row for row in chain(self.head[header + 1 :], self.rest) if row[1] != headings)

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
        title, height, cells = read_workbook(path, sheet)
        _check_length(path, height)
        name, delimiter, ends_whole = f"{path} [{title}]", "", True
        rows: Iterator[Row] = enumerate(cells, 1)
    else:
        feeds, returns = data.count(b"\n"), data.count(b"\r")
        _check_length(path, max(feeds, returns))
        text = decode(data, path)
        name, ends_whole = str(path), text.endswith(("\n", "\r"))
        delimiter, rows = _delimited(path, text, "\r" if returns > 2 * feeds else "\n")
    filled = (row for row in rows if any(cell.strip() for cell in row[1]))
    head = list(islice(filled, _HEAD_ROWS))
    if len(head) < 2:
        raise InputError(f"{name} holds no table. It needs a row of headings, then one row for each sample.")
    return Sheet(path, name, head, filled, delimiter, ends_whole)


def _check_length(path: Path, rows: int) -> None:
    if rows > MOST_ROWS + _HEAD_ROWS:
        raise InputError(f"{path} has {rows:,} rows, over the limit of {MOST_ROWS:,}. Split it.")


def _delimited(path: Path, text: str, line_end: str) -> tuple[str, Iterator[Row]]:
    first = [line for line in islice(_lines(text, line_end), _HEAD_ROWS) if line.strip()] or [""]
    # A comma comes late, since it may be a decimal mark.
    delimiter = next((d for d in "\t;|," if median_high(line.count(d) for line in first)), " ")
    reader = csv.reader(_lines(text, line_end), delimiter=delimiter, skipinitialspace=True, strict=True)

    def rows() -> Iterator[Row]:
        number = 0
        try:
            for cells in reader:
                yield number + 1, cells
                number = reader.line_num
        except csv.Error as error:
            raise InputError(f"{path}, row {number + 1}: {error}. Look for a stray quotation mark.") from error

    return delimiter, rows()


def _lines(text: str, end: str) -> Iterator[str]:
    """One at a time, so that a large table is not held twice."""
    start = 0
    while start < len(text):
        yield text[start : (start := text.find(end, start) + 1 or len(text))]
