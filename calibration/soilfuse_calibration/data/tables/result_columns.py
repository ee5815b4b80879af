"""Lab reports that spread one result over several cells: its analyte, its unit, or its qualifier."""

import re
from dataclasses import replace

from soilfuse_calibration.data.tables.lab_headings import split_unit, unit_in_words
from soilfuse_calibration.data.tables.lab_sheet import LabSheet
from soilfuse_calibration.data.tables.lab_values import is_amount
from soilfuse_drivers.errors import InputError

_ANALYTE = re.compile(
    r"(analyte|parameter|analysis|test|determinand|element|component|attribute|property|variable)([ _]?name)?",
    re.IGNORECASE,
)
_RESULT = re.compile(r"((final|reported)[ _]?)?(result|value|concentration|wert|ergebnis)([ _]?value)?", re.IGNORECASE)
_UNIT = re.compile(r"(result[ _]?)?(units?|uom|einheit)", re.IGNORECASE)
_QUALIFIER = re.compile(r"(?:(.+?)[ _.]+)?(?:qual|qualifiers?|flags?|q)", re.IGNORECASE)
_MOST_ANALYTES = 300


def with_qualifiers(table: LabSheet) -> LabSheet:
    """A column such as "Cd Qual" is written into Cd's cells, and a plain "Qualifier" into the results'."""
    columns = {table.named[i][0].casefold(): i for i in table.measured}
    rows = [(number, list(cells)) for number, cells in table.rows]
    for source in table.measured:
        match = _QUALIFIER.fullmatch(table.headings[source])
        target = columns.get((match[1] or "").casefold(), _column(table, _RESULT)) if match else None
        if target is None:
            continue
        for _, cells in rows:
            if is_amount(marked := f"{cells[target]} ({cells[source]})"):
                cells[target] = marked
    return replace(table, rows=rows)


def by_analyte(name: str, table: LabSheet) -> LabSheet:
    """A report with a row for each analyte gets a column for each, in place of its column of results."""
    analyte, result, unit = (_column(table, heading) for heading in (_ANALYTE, _RESULT, _UNIT))
    if analyte is None or result is None:
        return table

    def name_and_unit(cells: list[str]) -> tuple[str, str]:
        own_name, own_unit = split_unit(cells[analyte])
        stated = table.named[result][1] if unit is None else cells[unit]
        return own_name, own_unit or (stated if (known := unit_in_words(stated)) is None else known)

    of_rows = [name_and_unit(cells) for _, cells in table.rows]
    named = [each for each in dict.fromkeys(of_rows) if each[0]]
    if len(named) > _MOST_ANALYTES:
        raise InputError(f"{name} has over {_MOST_ANALYTES} different analytes. Keep only those that you need.")
    width = len(table.headings)
    rows = [
        (number, cells[:width] + [cells[result] if own == each else "" for each in named])
        for (number, cells), own in zip(table.rows, of_rows)
    ]
    kept = [i for i in table.measured if i not in (analyte, result, unit)]
    return replace(
        table,
        headings=table.headings + [own_name for own_name, _ in named],
        named=table.named + named,
        measured=[*kept, *range(width, width + len(named))],
        rows=rows,
    )


def _column(table: LabSheet, heading: re.Pattern[str]) -> int | None:
    return next((i for i in table.measured if heading.fullmatch(table.named[i][0])), None)
