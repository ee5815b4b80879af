"""A file as numbered rows of cells."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from pathlib import Path

from soilfuse_calibration.data.tables.delimited import Record, TextFile, split_line
from soilfuse_calibration.data.tables.workbook import read_workbook
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.text import opened

MOST_ROWS = 500_000
MOST_BYTES = 2_000_000_000
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
HEAD_ROWS = 60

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
    rest: Iterator[Record]
    delimiter: str  # empty for a workbook
    ends_whole: bool  # whether its last line ends
    is_encoding_guessed: bool = False

    def after(self, header: int) -> Iterator[Row]:
        """The rows below `head[header]`, without any repeat of it."""
        rows = map(self.split, self.records_after(header))
        return (row for row in rows if self.is_of_values(row[1], header))

    def records_after(self, header: int) -> Iterator[Record]:
        return chain(self.head[header + 1 :], self.rest)

    def split(self, record: Record) -> Row:
        number, content = record
        return number, split_line(content, self.delimiter, self.path, number) if isinstance(content, str) else content

    def is_of_values(self, cells: list[str], header: int) -> bool:
        return _is_filled(cells) and cells != self.head[header][1]

    def doubt_of_encoding(self, ids: Iterable[str]) -> list[str]:
        """As notes. Any bytes can be read as Windows-1252, so a file in another old encoding would pass for it."""
        foreign = [sample for sample in ids if not sample.isascii()][:1] if self.is_encoding_guessed else []
        return [
            f'{self.name} is not UTF-8, and is read as Windows-1252. If "{sample}" is misspelt, save it as UTF-8.'
            for sample in foreign
        ]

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


def read_sheet(path: Path, sheet: str | None = None, suits: Callable[[list[list[str]]], bool] | None = None) -> Sheet:
    """`suits` tells from its first rows whether a workbook's sheet is of the wanted kind. One that is needs no name."""
    with opened(path, MOST_BYTES) as file:
        is_workbook = file.read(4).startswith(_WORKBOOKS)
        file.seek(0)
        text = None if is_workbook else TextFile.surveyed(path, file)
    if text:
        _check_length(path, text.line_count)
        delimiter = text.delimiter()
        table = Sheet(
            path, str(path), [], text.records(delimiter), delimiter, text.ends_whole, text.encoding == "cp1252"
        )
    else:
        title, height, cells = read_workbook(path, sheet, suits)
        _check_length(path, height)
        table = Sheet(path, f"{path} [{title}]", [], enumerate(cells, 1), delimiter="", ends_whole=True)
    table.head += islice((row for row in map(table.split, table.rest) if _is_filled(row[1])), HEAD_ROWS)
    if len(table.head) < 2:
        raise InputError(f"{table.name} holds no table. It needs a row of headings, then one row for each sample.")
    return table


def _is_filled(cells: list[str]) -> bool:
    return any(cell.strip() for cell in cells)


def _check_length(path: Path, rows: int) -> None:
    if rows > MOST_ROWS + HEAD_ROWS:
        raise InputError(f"{path} has {rows:,} rows, over the limit of {MOST_ROWS:,}. Split it.")
