"""Numbers as people write them."""

import re
import struct
from collections.abc import Iterable

import msgspec
import numpy as np

from soilfuse_drivers.scans import Array

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nd", "n.d.", "null", "none", "#n/a", "-", "--", "–", "—", ".", "?"}
)
PLACEHOLDERS = frozenset({-99.0, -99.9, -999.0, -999.9, -9999.0, -99999.0})

_PLAIN_ROW = msgspec.json.Decoder(list[float])
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' ’])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?", re.ASCII)
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)


def _tidy(cell: str) -> str:
    return " ".join(cell.split()).replace("−", "-").removeprefix("'")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(text := _tidy(cell)) or _GROUPED.fullmatch(text))


def decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """The mark that a table's numbers use, or None if a cell such as 1,234 could be read either way."""
    if not delimiter:
        return "."
    certain, doubtful = set[str](), set[str]()
    for text in (_tidy(cell) for cell in cells if is_number(cell)):
        if match := _EITHER.fullmatch(text):
            doubtful.add(match[1])
        elif marks := re.findall("[.,]", text):
            certain.update(marks[-1] if marks.count(marks[-1]) == 1 else ())
    if certain:
        return certain.pop() if len(certain) == 1 else None
    usual = "," if delimiter == ";" else "."
    return usual if doubtful <= {usual} else None


def parse(cell: str, decimal: str | None) -> float:
    """Raises a ValueError whose text completes 'X is "cell", which …'."""
    text = _tidy(cell)
    if match := _EITHER.fullmatch(text):
        if decimal is None:
            raise ValueError(f"could mean {text.replace(match[1], '')} or {float(text.replace(',', '.')):g}")
        text = text if match[1] == decimal else text.replace(match[1], "")
    elif match := _GROUPED.fullmatch(text):
        text = text.replace(match[1], "")
    elif not _NUMBER.fullmatch(text):
        raise ValueError("is not a number")
    if not np.isfinite(value := float(text.replace(",", "."))):
        raise ValueError("is too large")
    return value


def parse_plain(text: str, delimiter: str, decimal: str | None, count: int) -> Array | None:
    """`count` cells at once, or None if any needs `parse`. JSON's parser is the quickest at hand."""
    if decimal is None or decimal == delimiter:
        return None
    if (other_mark := "." if decimal == "," else ",") != delimiter and other_mark in text:
        return None
    try:
        values = _PLAIN_ROW.decode(f"[{text.replace(decimal, '.').replace(delimiter, ',')}]")
    except msgspec.MsgspecError:
        return None
    return np.frombuffer(bytearray(struct.pack(f"{count}d", *values))) if len(values) == count else None
