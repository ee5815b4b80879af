"""A job's standing lab values, by attribute and in one unit each."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import nan

import numpy as np

from soilfuse_calibration.data.tables.lab import Lab
from soilfuse_calibration.data.units import conversion_factor
from soilfuse_daemon.lab.agreement import disagreement
from soilfuse_daemon.lab.methods import same_method
from soilfuse_daemon.store.lab_values import LabValue
from soilfuse_drivers.errors import InputError


@dataclass(frozen=True)
class LabColumn:
    """`values` are by job and sample id. `method` and `depth` are empty unless every value has the same.

    With a `disagreement`, which says why, the values cannot be used together.
    """

    name: str
    unit: str
    method: str
    depth: str
    values: dict[tuple[str, str], float]
    batches: dict[tuple[str, str], str]
    disagreement: str


def lab_columns(values: Iterable[LabValue]) -> list[LabColumn]:
    """Each in the unit of its first value that has one."""
    by_attribute: dict[str, list[LabValue]] = {}
    for each in values:
        by_attribute.setdefault(each.attribute.casefold(), []).append(each)
    return [_column(own) for own in by_attribute.values()]


def _column(values: list[LabValue]) -> LabColumn:
    first = next((each for each in values if each.unit), values[0])
    factors = {unit: conversion_factor(unit, first.unit) or nan for unit in {each.unit for each in values}}
    return LabColumn(
        first.attribute,
        first.unit,
        first.method if all(same_method(each.method, first.method) for each in values) else "",
        first.depth if all(each.depth == first.depth for each in values) else "",
        {(each.job, each.sample): each.value * factors[each.unit] for each in values},
        {(each.job, each.sample): each.batch for each in values},
        disagreement(values, with_depth=len({each.job for each in values}) == 1),
    )


def with_stored_values(lab: Lab | None, columns: list[LabColumn], add_attributes: bool) -> Lab:
    """A lab table with more rows, under the ids job/sample. A stored sample's group is its job."""
    lab = lab or Lab([], [], [], np.empty((0, 0)), None, [])
    known = {name.casefold(): number for number, name in enumerate(lab.attributes)}
    columns = [column for column in columns if add_attributes or column.name.casefold() in known]
    new = [column for column in columns if column.name.casefold() not in known]
    known |= {column.name.casefold(): number for number, column in enumerate(new, len(lab.attributes))}
    units = [*lab.units, *(column.unit for column in new)]
    keys = list(dict.fromkeys(key for column in columns for key in column.values))
    growth = ((0, len(keys)), (0, len(new)))
    values = np.pad(lab.values, growth, constant_values=np.nan)
    batches = np.pad(np.full(lab.values.shape, -1) if lab.batches is None else lab.batches, growth, constant_values=-1)
    batch_names = list(dict.fromkeys([*lab.batch_names, *(name for each in columns for name in each.batches.values())]))
    for column in columns:
        if column.disagreement:
            raise InputError(f"{column.disagreement} Take fewer (`--job, --targets`), or restate one (`soilfuse lab`).")
        number = known[column.name.casefold()]
        if (factor := conversion_factor(column.unit, units[number])) is None:
            raise InputError(
                f'{column.name} is in "{units[number]}" in the lab table, and in "{column.unit}" in the store. '
                "State the same unit in both: in the table's heading, or for the store (`soilfuse lab --unit`)."
            )
        for row, key in enumerate(keys, len(lab.ids)):
            if key in column.values:
                values[row, number] = column.values[key] * factor
                batches[row, number] = batch_names.index(column.batches[key])
    return Lab(
        [*lab.ids, *(f"{job}/{sample}" for job, sample in keys)],
        [*lab.attributes, *(column.name for column in new)],
        units,
        values,
        None if lab.groups is None else [*lab.groups, *(job for job, _ in keys)],
        lab.notes,
        lab.places,
        batches,
        batch_names,
    )
