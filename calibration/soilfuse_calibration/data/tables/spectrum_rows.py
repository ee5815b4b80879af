"""The rows below a spectra table's headings, as numbers."""

from dataclasses import dataclass

import numpy as np

from soilfuse_calibration.data.tables import numbers
from soilfuse_calibration.data.tables.delimited import Record
from soilfuse_calibration.data.tables.sheet import Sheet, clean
from soilfuse_calibration.data.tables.spooled_rows import Spool
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.text import looks_cut
from soilfuse_drivers.scans import Array


@dataclass(frozen=True, eq=False)
class SpectrumRows:
    """`texts` holds the cells of the columns that were kept as text. `values` has NaN where one is missing."""

    numbers: list[int]
    values: Spool
    texts: dict[int, list[str]]
    decimal: str | None
    notes: list[str]


class SpectrumRowReader:
    def __init__(self, sheet: Sheet, header: int, bands: list[int], other_numbers: list[int]) -> None:
        self._sheet, self._header, self._headings = sheet, header, clean(sheet.head[header][1])
        self._bands, self._other_numbers = bands, other_numbers
        sample = [cell for _, cells in sheet.head[header + 1 : header + 4] for cell in cells[bands[0] :]]
        self._decimal = numbers.decimal_mark(sample, sheet.delimiter)
        self._are_adjacent = bands == list(range(bands[0], bands[-1] + 1))
        as_numbers = self._at_once(sheet.head[header][1], bands)
        self._heading_bytes = b"" if as_numbers is None else as_numbers.tobytes()

    def read(self, text_columns: list[int]) -> SpectrumRows:
        sheet, spool = self._sheet, Spool(len(self._bands) + len(self._other_numbers))
        row_numbers, skipped, last = [], [], None
        kept: dict[int, list[str]] = {i: [] for i in text_columns}
        for record in sheet.records_after(self._header):
            cells, values = self._plain_line(record) or self._cell_by_cell(record)
            if values is None:
                if sheet.is_of_values(cells, self._header):
                    skipped.append(record[0])
                    last = None
                continue
            if self._other_numbers:
                values = np.append(values, self._parsed(cells, self._other_numbers, record[0]))
            if (least := values.min()) in numbers.PLACEHOLDERS:
                values[values == least] = np.nan
            for own, cell in zip(kept.values(), clean([cells[i] for i in kept])):
                own.append(cell)
            row_numbers.append(record[0])
            spool.append(values)
            last = record
        if not row_numbers:
            raise InputError(f"{sheet.name} has headings but no spectrum below them.")
        if last and not sheet.ends_whole:
            self._check_is_whole(last)
        left_out = f"{sheet.name}: rows with no spectrum are left out: {', '.join(map(str, skipped[:10]))}."
        return SpectrumRows(row_numbers, spool, kept, self._decimal, [left_out] if skipped else [])

    def _plain_line(self, record: Record) -> tuple[list[str], Array] | None:
        """Without making a cell of each band, which would take longer than all the rest. Those cells are empty."""
        (number, line), delimiter = record, self._sheet.delimiter
        if not (isinstance(line, str) and self._are_adjacent):
            return None
        first, count, width = self._bands[0], len(self._bands), len(self._headings)
        *front, rest = line.split(delimiter, first)
        middle, *back = rest.rsplit(delimiter, width - first - count)
        values = numbers.parse_plain(middle, delimiter, self._decimal, count)
        if values is None or values.tobytes() == self._heading_bytes or "".join(front).count('"') % 2:
            return None
        cells = self._sheet.split((number, delimiter.join([*front, "0", *back])))[1]
        if len(cells) != width - count + 1:
            return None
        return [*cells[:first], *[""] * count, *cells[first + 1 :]], values

    def _cell_by_cell(self, record: Record) -> tuple[list[str], Array | None]:
        number, cells = self._sheet.split(record)
        if not self._sheet.is_of_values(cells, self._header):
            return cells, None
        self._sheet.check_width(number, cells, len(self._headings))
        cells = cells + [""] * (len(self._headings) - len(cells))
        if not any(numbers.is_number(cells[i]) for i in (*self._bands, *self._other_numbers)):
            return cells, None
        return cells, self._parsed(cells, self._bands, number)

    def _at_once(self, cells: list[str], columns: list[int]) -> Array | None:
        return numbers.parse_plain("\t".join([cells[i] for i in columns]), "\t", self._decimal, len(columns))

    def _parsed(self, cells: list[str], columns: list[int], number: int) -> Array:
        values = self._at_once(cells, columns)
        return np.array([self._value(cells[i], number, i) for i in columns]) if values is None else values

    def _value(self, text: str, number: int, column: int) -> float:
        if text.strip().casefold() in numbers.MISSING:
            return np.nan
        try:
            return numbers.parse(text, self._decimal)
        except ValueError as error:
            raise InputError(
                f'{self._sheet.name}, row {number}: the value under {self._headings[column]} is "{text}", which '
                f"{error}. Correct it, or delete the row."
            ) from None

    def _check_is_whole(self, last: Record) -> None:
        number, cells = self._sheet.split(last)
        if self._are_adjacent and len(cells) == self._bands[-1] + 1 and looks_cut(cells[self._bands[0] :]):
            raise InputError(
                f'{self._sheet.name}, row {number} ends in "{cells[-1]}" with no line end, so the file seems cut '
                "short. Copy it again, or end that line."
            )
