"""Lab results: one row a sample, one column an attribute, in any number of batches."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from soilfuse_calibration.data.tables import numbers
from soilfuse_calibration.data.tables.id_column import IdColumns
from soilfuse_calibration.data.tables.lab_headings import BATCH, COORDINATES, may_be_attribute, split_unit, unit_key
from soilfuse_calibration.data.tables.lab_sheet import LabSheet, lab_sheet
from soilfuse_calibration.data.tables.lab_values import Column, column_values, is_amount, is_no_value, split_qualifier
from soilfuse_calibration.data.tables.places import places_from
from soilfuse_calibration.data.tables.renaming import Renaming
from soilfuse_calibration.data.tables.result_columns import by_analyte, with_qualifiers
from soilfuse_calibration.data.tables.sheet import Row, Sheet, read_sheet
from soilfuse_calibration.runtime.area import Place
from soilfuse_calibration.runtime.notes import listed
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_FEWEST_RUNNING_NUMBERS, _LOWEST_RUNNING_NUMBER = 5, 1000


@dataclass(frozen=True, eq=False)
class Lab:
    """Lab values, by sample and attribute.

    Attributes
    ----------
    ids, attributes, units : list of str
    values : ndarray of shape (ids, attributes)
        NaN where the lab gave none.
    groups : list of str or None
    notes : list of str
        What was assumed or left out in reading.
    places : dict of id to (lat, lon)
    batches : ndarray of shape (ids, attributes), or None
        Numbers each value's file or stated batch among `batch_names`.
    depths_cm : dict of id to str
        Such as "0-20", where the table says so.
    guessed_ids : list of str
        The headings of the columns that were taken for the ids without saying that they are.
    """

    ids: list[str]
    attributes: list[str]
    units: list[str]
    values: Array
    groups: list[str] | None
    notes: list[str]
    places: dict[str, Place] = field(default_factory=dict)
    batches: Array | None = None
    batch_names: list[str] = field(default_factory=list)
    depths_cm: dict[str, str] = field(default_factory=dict)
    guessed_ids: list[str] = field(default_factory=list)


def read_lab(
    paths: str | Path | Sequence[str | Path],
    targets: Sequence[str] | None = None,
    group: str | None = None,
    sheet: str | None = None,
    id_column: str | IdColumns | None = None,
    joins: Collection[str] = (),
    rename: Mapping[str, str] | Renaming | None = None,
) -> Lab:
    """Read lab values from text tables or workbooks.

    Parameters
    ----------
    paths : str, Path or a sequence of them
    targets : sequence of str, optional
        By default every column of numbers, except coordinates, the group and bookkeeping.
    group : str, optional
        The column that names each sample's field, or its soil.
    sheet : str, optional
        A workbook's sheet.
    id_column : str, optional
        By default it is chosen by evidence, and refused if in doubt.
    joins : collection of str
        The ids of the spectra, which help to tell the column of ids.
    rename : mapping of str to str, optional
        Other names for columns, such as {"Ton": "Clay"}. `targets` and `group` go by the new ones.

    Returns
    -------
    Lab
    """
    columns: dict[str, Column] = {}
    notes: list[str] = []
    files = [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
    renaming = rename if isinstance(rename, Renaming) else Renaming(rename or {})
    tables = [_read_batch(read_sheet(path, sheet), id_column, joins, renaming, columns, notes) for path in files]
    ids = dict.fromkeys(sample for table in tables for sample in table.ids)
    if renaming is not rename:
        renaming.check_all_were_used()
    source = ", ".join(map(str, files))
    group = _find(group, columns, source, "--group") if group else None
    if targets:
        names = list(dict.fromkeys(_find(target, columns, source, "--targets") for target in targets))
    else:
        names = _default_targets({name: column for name, column in columns.items() if name != group}, notes)
    if not names:
        raise InputError(
            f"{source} has no column of lab values. Check its headings, or name the columns (`--targets`)."
        )
    rows = {sample: row for row, sample in enumerate(ids)}
    values = np.column_stack([column_values(name, columns[name], rows, notes) for name in names])
    groups = _groups(group, columns[group], rows) if group else None
    units = [columns[name].unit for name in names]
    batches, batch_names = _batches([columns[name] for name in names], rows)
    notes = list(dict.fromkeys(notes))
    depths = {sample: depth for table in tables for sample, depth in table.depths_cm.items()}
    guessed = [table.guessed_id for table in tables if table.guessed_id]
    return Lab(list(ids), names, units, values, groups, notes, _places(columns), batches, batch_names, depths, guessed)


def _read_batch(
    sheet: Sheet,
    id_column: str | IdColumns | None,
    joins: Collection[str],
    renaming: Renaming,
    columns: dict[str, Column],
    notes: list[str],
) -> LabSheet:
    table = by_analyte(sheet.name, with_qualifiers(lab_sheet(sheet, id_column, joins, notes)))
    rows, headings = table.rows, table.headings
    decimal = numbers.decimal_mark(
        (split_qualifier(cells[i])[0] for _, cells in rows for i in table.measured), sheet.delimiter
    )
    stated = next((i for i in table.measured if BATCH.fullmatch(headings[i])), None)
    batches = [
        f"{sheet.name}, {headings[stated]} {cells[stated]}" if stated is not None else sheet.name for _, cells in rows
    ]
    by_name: dict[str, list[int]] = {}
    for i in table.measured:
        by_name.setdefault(renaming.of(table.named[i][0]), []).append(i)
    spelt_before = {name.casefold(): name for name in columns.keys() - by_name.keys()}
    for name, namesakes in by_name.items():
        column = columns.setdefault(name if name in columns else spelt_before.get(name.casefold(), name), Column())
        i, *rivals = _with_values(namesakes, rows)
        if rivals:
            column.clash = f'{sheet.name} has two columns named "{name}".'
        unit = table.named[i][1]
        if unit and column.unit and unit_key(unit) != unit_key(column.unit):
            raise InputError(
                f"{name} is in {unit} in {sheet.name}, but in {column.unit} in {column.unit_source}. "
                "Convert one of them."
            )
        if unit and not column.unit:
            column.unit, column.unit_source = unit, sheet.name
        column.batches += batches
        column.stated += [bool(unit)] * len(rows)
        column.cells += [
            (sample, cells[i], f"{sheet.name}, row {number}", decimal)
            for sample, (number, cells) in zip(table.ids, rows)
        ]
    return table


def _with_values(namesakes: list[int], rows: list[Row]) -> list[int]:
    """Of columns that share a name, those that have numbers and differ. Failing that, the first."""
    contents = {tuple(cells[i] for _, cells in rows): i for i in reversed(namesakes)} if namesakes[1:] else {}
    return sorted(i for cells, i in contents.items() if any(map(is_amount, cells))) or namesakes[:1]


def _batches(columns: list[Column], rows: dict[str, int]) -> tuple[Array, list[str]]:
    """A value that two batches give is in neither."""
    number_of: dict[str, int] = {}
    batches = np.full((len(rows), len(columns)), -1)
    for attribute, column in enumerate(columns):
        given: dict[str, set[int]] = {}
        for (sample, text, _, _), batch in zip(column.cells, column.batches):
            if text.casefold() not in numbers.MISSING:
                given.setdefault(sample, set()).add(number_of.setdefault(batch, len(number_of)))
        for sample, own in given.items():
            batches[rows[sample], attribute] = own.pop() if len(own) == 1 else -1
    return batches, list(number_of)


def _find(wanted: str, columns: dict[str, Column], source: str, option: str) -> str:
    name = split_unit(wanted.strip())[0]
    matches = [name] if name in columns else [other for other in columns if other.casefold() == name.casefold()]
    if len(matches) != 1:
        raise InputError(
            f'{source} has no column "{wanted}", which {option} names. Its columns are {listed(columns, 30)}.'
        )
    return matches[0]


def _default_targets(columns: dict[str, Column], notes: list[str]) -> list[str]:
    targets, others = list[str](), list[str]()
    for name, column in columns.items():
        texts = [text for _, text, _, _ in column.cells if not is_no_value(text)]
        is_measured = sum(map(is_amount, texts)) * 2 > len(texts) and not _counts_the_rows(texts)
        (targets if is_measured and may_be_attribute(name, column.unit, columns) else others).append(name)
    if others := [name for name in others if not any(each.fullmatch(name) for each in COORDINATES.values())]:
        notes.append(f"Not taken as attributes: {listed(others)}. To use one, name it (`--targets`).")
    if readable := [name for name in targets if not columns[name].clash]:
        notes += [f"{columns[name].clash} Both are left out." for name in targets if name not in readable]
    return readable or targets


def _counts_the_rows(texts: list[str]) -> bool:
    """As a lab's own running numbers do, whatever their heading."""
    if len(texts) < _FEWEST_RUNNING_NUMBERS or not all(map(str.isdecimal, texts)):
        return False
    return int(texts[0]) >= _LOWEST_RUNNING_NUMBER and all(int(b) - int(a) == 1 for a, b in pairwise(texts))


def _places(columns: dict[str, Column]) -> dict[str, Place]:
    lats, lons = (
        [
            (sample, text, decimal)
            for name in filter(heading.fullmatch, columns)
            for sample, text, _, decimal in columns[name].cells
        ]
        for heading in COORDINATES.values()
    )
    return places_from(lats, lons)


def _groups(name: str, column: Column, rows: dict[str, int]) -> list[str]:
    groups: dict[str, str] = {}
    for sample, text, place, _ in column.cells:
        if text and groups.setdefault(sample, text) != text:
            raise InputError(
                f'{place}: sample {sample} is in {name} "{text}", but elsewhere in "{groups[sample]}". Correct one.'
            )
    if without := [sample for sample in rows if sample not in groups]:
        raise InputError(f"The lab table gives no {name} for {listed(without)}. Fill it in, or use none (`--group`).")
    return [groups[sample] for sample in rows]
