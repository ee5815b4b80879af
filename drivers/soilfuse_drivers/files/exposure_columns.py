"""The layout that Olympus's exports share: one column an exposure, with labelled rows above the counts."""

import csv

from soilfuse_drivers.files.recorded import FormatError


def cells_of(lines: list[str], delimiter: str) -> list[list[str]]:
    """Without their padding."""
    try:
        return [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter)]
    except csv.Error as error:
        raise FormatError("is damaged: it has a stray quotation mark. Export it again.") from error


def count_lines(rows: list[list[str]], columns: list[int]) -> list[str]:
    """These columns, as `table` takes them with tabs. Past the end of a shorter exposure, its cells are zero."""
    return ["\t".join(row[i] or "0" for i in columns if i < len(row)) for row in rows]
