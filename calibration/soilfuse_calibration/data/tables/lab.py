"""Lab results: one row a sample, one column an attribute, in any number of batches."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from soilfuse_calibration.data.tables import numbers
from soilfuse_calibration.data.tables.id_column import (
    IdColumns,
    IdInDoubtError,
    choose_id_column,
    is_headed_as_the_id,
    named_id_column,
    possible_id_columns,
)
from soilfuse_calibration.data.tables.lab_headings import BATCH, COORDINATES, may_be_attribute, split_unit, unit_key
from soilfuse_calibration.data.tables.lab_values import Column, column_values
from soilfuse_calibration.data.tables.places import places_from
from soilfuse_calibration.data.tables.renaming import Renaming
from soilfuse_calibration.data.tables.sheet import Sheet, clean, count_samples, read_sheet
from soilfuse_calibration.data.tables.spectra import is_axis_heading
from soilfuse_calibration.runtime.area import Place
from soilfuse_calibration.runtime.notes import listed
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_MOST_ROWS_AN_ID = 5  # on average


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
    ids: dict[str, None] = {}
    files = [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
    renaming = rename if isinstance(rename, Renaming) else Renaming(rename or {})
    for path in files:
        ids |= dict.fromkeys(_read_batch(read_sheet(path, sheet), id_column, joins, renaming, columns, notes))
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
    return Lab(list(ids), names, units, values, groups, notes, _places(columns), batches, batch_names)


def _read_batch(
    sheet: Sheet,
    id_column: str | IdColumns | None,
    joins: Collection[str],
    renaming: Renaming,
    columns: dict[str, Column],
    notes: list[str],
) -> list[str]:
    filled = [sum(map(bool, clean(cells))) for _, cells in sheet.head]
    # R and pandas leave the ids' heading empty.
    filled = [count + 1 if count > 1 and not cells[0] else count for count, (_, cells) in zip(filled, sheet.head)]
    wide = [i for i, count in enumerate(filled) if count >= max(2, 0.75 * max(filled))]
    if not wide or sum(map(numbers.is_number, sheet.head[wide[0]][1][:2])) == 2:
        raise InputError(
            f"{sheet.name} has no row of headings. Put the id's and the attributes' names above the values."
        )
    header = next((i for i in wide if not any(map(numbers.is_number, sheet.head[i][1][:2]))), wide[0])
    headings = clean(sheet.head[header][1])
    while not headings[-1]:
        headings.pop()
    rows = [(number, clean(cells) + [""] * (len(headings) - len(cells))) for number, cells in sheet.after(header)]
    named = [(renaming.of(name), unit) for name, unit in map(split_unit, headings)]
    below = [cell.strip("()[]-– ") for cell in rows[0][1]] if rows else []
    if not any(map(numbers.is_number, below)) and any(split_unit(f"x ({cell})")[1] for cell in below):
        named = [(name, unit or own) for (name, unit), own in zip(named, below)]
        del rows[0]
    identity = named_id_column(sheet.path, headings, id_column)
    if identity is None:
        identity = _id_column(sheet, headings, [cells for _, cells in rows], joins)
    rows = [(number, cells) for number, cells in rows if any(cells[:identity] + cells[identity + 1 :])]
    rows = [(number, cells) for number, cells in rows if {*cells} - {"", "-"} and not _is_footnote(cells)]
    del rows[count_samples(sheet.name, [cells[identity] or cells[0] for _, cells in rows], notes) :]
    for number, cells in rows:
        sheet.check_width(number, cells, len(headings))
        if not cells[identity]:
            raise InputError(f"{sheet.name}, row {number} has values but no id. Give it one, or delete the row.")
    measured = [i for i, (name, _) in enumerate(named) if name and i != identity and not is_axis_heading(name)]
    decimal = numbers.decimal_mark((cells[i] for _, cells in rows for i in measured), sheet.delimiter)
    stated = next((i for i, heading in enumerate(headings) if BATCH.fullmatch(heading) and i != identity), None)
    batches = [
        f"{sheet.name}, {headings[stated]} {cells[stated]}" if stated is not None else sheet.name for _, cells in rows
    ]
    seen: set[str] = set()
    spelt_before = {name.casefold(): name for name in columns.keys() - {name for name, _ in named}}
    for i in measured:
        name, unit = named[i]
        if name in seen:
            raise InputError(f'{sheet.name} has two columns named "{name}". Rename or delete one.')
        seen.add(name)
        column = columns.setdefault(name if name in columns else spelt_before.get(name.casefold(), name), Column())
        if unit and column.unit and unit_key(unit) != unit_key(column.unit):
            raise InputError(
                f"{name} is in {unit} in {sheet.name}, but in {column.unit} in {column.unit_source}. "
                "Convert one of them."
            )
        if unit and not column.unit:
            column.unit, column.unit_source = unit, sheet.name
        column.batches += batches
        column.stated += [bool(unit)] * len(rows)
        column.cells += [(cells[identity], cells[i], f"{sheet.name}, row {number}", decimal) for number, cells in rows]
    return [cells[identity] for _, cells in rows]


def _is_footnote(cells: list[str]) -> bool:
    return not any(cells[1:]) and not numbers.is_number(cells[0])


def _id_column(sheet: Sheet, headings: list[str], rows: list[list[str]], joins: Collection[str]) -> int:
    rows = [cells for cells in rows if not _is_footnote(cells)]
    bands = {i for i, heading in enumerate(headings) if is_axis_heading(heading)}
    cells = {i: [row[i] for row in rows] for i in possible_id_columns(headings, rows, bands)}
    identity = choose_id_column(sheet.name, headings, cells, joins)
    count = len(set(cells[identity]))
    if len(rows) > _MOST_ROWS_AN_ID * count and not is_headed_as_the_id(headings[identity]):
        raise IdInDoubtError(
            f'{sheet.name}: "{headings[identity]}" has only {count} different values in {len(rows)} rows, so it may '
            "not be the sample id. Name the right column, or this one (`--id`)."
        )
    return identity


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
        texts = [text for _, text, _, _ in column.cells if text.casefold() not in numbers.MISSING]
        numeric = sum(numbers.is_number(text.strip("<>≤≥% ")) for text in texts) * 2 > len(texts)
        (targets if numeric and may_be_attribute(name, columns) else others).append(name)
    if others:
        notes.append(f"Not taken as attributes: {listed(others)}. To use one, name it (`--targets`).")
    return targets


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
