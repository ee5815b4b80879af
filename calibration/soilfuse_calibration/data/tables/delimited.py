"""A text table, read a line at a time so that its size does not matter."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import median_high
from typing import BinaryIO, Self

import numpy as np

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.text import encoding_of

_BLOCK_BYTES = 1_000_000
_LINES_FOR_THE_DELIMITER = 60

# A row's number, and its cells. A row of one line is left unsplit, since most of a spectrum's need never be.
Record = tuple[int, list[str] | str]


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    line_end: str
    line_count: int
    ends_whole: bool  # whether its last line ends

    @classmethod
    def surveyed(cls, path: Path, file: BinaryIO) -> Self:
        feeds = returns = 0
        telling = last = b""  # the encoding shows in the first block that is not ASCII
        while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
            feeds, last = feeds + _count(block, "\n"), block
            returns += _count(block, "\r")
            if not telling or (telling.isascii() and not block.isascii()):
                telling = block
        is_cut_in_utf_16 = b"\0" in telling[:100] and len(telling) % 2 and telling is not last
        return cls(
            path,
            encoding_of(telling[:-1] if is_cut_in_utf_16 else telling, path),
            "\r" if returns > 2 * feeds else "\n",
            max(feeds, returns),
            last.removesuffix(b"\0").endswith((b"\n", b"\r")),
        )

    def delimiter(self) -> str:
        first = [line for line in islice(self._lines(), _LINES_FOR_THE_DELIMITER) if line.strip()] or [""]
        # A comma comes late, since it may be a decimal mark.
        return next((d for d in "\t;|," if median_high(line.count(d) for line in first)), " ")

    def records(self, delimiter: str) -> Iterator[Record]:
        lines, number = self._lines(), 1
        for line in lines:
            if '"' in line and line.count('"') % 2:
                cells, length = _first_row(chain([line], lines), delimiter, self.path, number)
                yield number, cells
                number += length
            else:
                yield number, line
                number += 1

    def _lines(self) -> Iterator[str]:
        try:
            with self.path.open(encoding=self.encoding, newline=self.line_end) as file:
                yield file.readline().removeprefix("\ufeff")
                yield from file
        except UnicodeError as error:
            raise InputError(f"{self.path} mixes encodings of text. Save it as UTF-8.") from error


def split_line(line: str, delimiter: str, path: Path, number: int) -> list[str]:
    return _first_row(iter([line]), delimiter, path, number)[0]


def _first_row(lines: Iterator[str], delimiter: str, path: Path, number: int) -> tuple[list[str], int]:
    """Its cells, and how many lines it took."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, row {number}: {error}. Look for a stray quotation mark.") from error


def _count(block: bytes, character: str) -> int:
    """In a fifth of bytes.count's time."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))
