"""Writing a table of samples as CSV."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import isnan
from pathlib import Path

from soilfuse_drivers.io.output import distinct_headings, replacing, spreadsheet_text


@contextmanager
def table_writer(
    path: Path, headings: Sequence[str]
) -> Iterator[Callable[[Iterable[str], Iterable[float | None]], None]]:
    """Gives a function that writes a row: its texts, and then its numbers. The file appears whole or not at all."""
    with replacing(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(spreadsheet_text, distinct_headings(headings)))

        def write(texts: Iterable[str], numbers: Iterable[float | None]) -> None:
            cells = (None if number is None or isnan(number) else number for number in numbers)
            writer.writerow([*map(spreadsheet_text, texts), *cells])

        yield write
