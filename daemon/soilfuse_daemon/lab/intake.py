"""Taking one batch of lab values into the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from math import isclose, isfinite
from statistics import median

from soilfuse_calibration.data.library import near_matches
from soilfuse_calibration.data.tables.lab import Lab
from soilfuse_calibration.data.tables.lab_values import LIKE_ANOTHER_UNIT
from soilfuse_calibration.data.units import conversion_factor
from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.core.messages import timestamp
from soilfuse_daemon.lab.inventory import named_jobs
from soilfuse_daemon.lab.methods import same_method
from soilfuse_daemon.prediction import rules
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.lab_values import LabValue
from soilfuse_drivers.errors import InputError


@dataclass(frozen=True)
class Stated:
    """What the user says of a batch. `units` and `methods` are by attribute."""

    units: Mapping[str, str] = field(default_factory=dict)
    methods: Mapping[str, str] = field(default_factory=dict)
    depth: str = ""


@dataclass
class Receipt:
    """`joined` has each job's samples that the batch names, and `corrections` the changed values in words."""

    joined: dict[str, list[str]] = field(default_factory=dict)
    attributes: list[str] = field(default_factory=list)
    added: int = 0
    corrections: list[str] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    placed: int = 0
    notes: list[str] = field(default_factory=list)


class LabIntake:
    """With no `job`, an id may be of any job that alone has it."""

    def __init__(self, store: Store, job: str | None) -> None:
        self._store = store
        self._ids = {name: store.jobs.sample_ids(name) for name in named_jobs(store, job)}

    def known_ids(self) -> set[str]:
        return {name for job, ids in self._ids.items() for sample in ids for name in (sample, f"{job}/{sample}")}

    def take(self, lab: Lab, stated: Stated) -> Receipt:
        """All of the batch's values that join a sample, or none."""
        keys = {name: key for name in lab.ids if (key := self._find(name))}
        receipt = Receipt(unmatched=[name for name in lab.ids if name not in keys], notes=list(lab.notes))
        if hint := near_matches(receipt.unmatched, [sample for ids in self._ids.values() for sample in ids]):
            receipt.notes.append(hint.strip())
        if not keys:
            raise InputError(
                f"None of the lab's ids ({listed(lab.ids, 3)}) is a sample, bag or point of "
                f"{listed(self._ids) or 'any job'}.{hint} "
                "`soilfuse samples` lists them. Make the ids agree, or name their column with --id."
            )
        if len(set(keys.values())) < len(keys):
            raise InputError("The batch names a sample both by its id and as job/id. Keep one row.")
        values = _values(lab, keys, stated)
        receipt.attributes = list(dict.fromkeys(each.attribute for each in values))
        with self._store.transaction():
            for name, (job, sample) in keys.items():
                receipt.joined.setdefault(job, []).append(sample)
                if name in lab.places and self._has_no_position(job, sample):
                    self._store.places.add(job, sample, lab.places[name])
                    receipt.placed += 1
            for job in receipt.joined:
                for attribute in receipt.attributes:
                    self._add([each for each in values if (each.job, each.attribute) == (job, attribute)], receipt)
        return receipt

    def withdraw(self, name: str) -> int:
        """Returns how many values the sample had."""
        count = self._store.lab.withdraw(*key) if (key := self._find(name)) else 0
        if not count:
            raise InputError(f"No sample {name} has lab values. `soilfuse samples` lists those that have.")
        return count

    def _find(self, name: str) -> tuple[str, str] | None:
        found = [(job, name) for job, ids in self._ids.items() if name in ids]
        if len(found) > 1:
            raise InputError(
                f'Lab sample "{name}" could be of job {" or ".join(job for job, _ in found)}. '
                "Name the job with --job, or write the id as job/sample."
            )
        in_full = ((job, name.removeprefix(f"{job}/")) for job in self._ids)
        return next(iter(found), None) or next((key for key in in_full if key[1] in self._ids[key[0]]), None)

    def _has_no_position(self, job: str, sample: str) -> bool:
        measurement = self._store.measurements.find(job, sample)
        return not rules.place_of(measurement.fix if measurement else None, self._store.places.find(job, sample))

    def _add(self, values: list[LabValue], receipt: Receipt) -> None:
        """One job's values of one attribute."""
        if not values:
            return
        job, name = values[0].job, values[0].attribute.casefold()
        earlier = {each.sample: each for each in self._store.lab.of(job) if each.attribute.casefold() == name}
        if earlier:
            values = _in_line_with(values, earlier, receipt)
        changed = []
        for each in values:
            old = earlier.get(each.sample)
            if old is None:
                receipt.added += 1
            elif not isclose(old.value * (conversion_factor(old.unit, each.unit) or 1), each.value):
                receipt.corrections.append(f"{each.sample} {each.attribute} {_amount(old)} → {_amount(each)}")
            if old is None or replace(old, batch=each.batch, time=each.time) != each:
                changed.append(each)
        self._store.lab.add(changed)


def _values(lab: Lab, keys: Mapping[str, tuple[str, str]], stated: Stated) -> list[LabValue]:
    units, methods = (_by_attribute(lab, *each) for each in ((stated.units, "--unit"), (stated.methods, "--method")))
    time, values = timestamp(datetime.now(UTC)), []
    for column, (attribute, own_unit) in enumerate(zip(lab.attributes, lab.units)):
        unit = units.get(attribute, own_unit)
        if own_unit and conversion_factor(own_unit, unit) != 1:
            raise InputError(f'{attribute} is in {own_unit} by its heading, and --unit says "{unit}". Correct one.')
        for row, name in enumerate(lab.ids):
            if name in keys and isfinite(value := float(lab.values[row, column])):
                number = -1 if lab.batches is None else lab.batches[row, column]
                batch = lab.batch_names[number] if number >= 0 else listed(lab.batch_names)
                method = methods.get(attribute, "")
                values.append(LabValue(*keys[name], attribute, value, unit, method, stated.depth, batch, time))
    return values


def _by_attribute(lab: Lab, given: Mapping[str, str], option: str) -> dict[str, str]:
    names = {name.casefold(): name for name in lab.attributes}
    if unknown := [name for name in given if name.casefold() not in names]:
        raise InputError(f'{option} names "{unknown[0]}". The lab\'s attributes are {listed(lab.attributes, 30)}.')
    return {names[name.casefold()]: text for name, text in given.items()}


def _in_line_with(values: list[LabValue], earlier: dict[str, LabValue], receipt: Receipt) -> list[LabValue]:
    """With the spelling and the unit of the job's earlier values, unless the two cannot share a map."""
    new, old = values[0], next(reversed(earlier.values()))
    if old.unit and not new.unit:
        alike = [each for each in earlier.values() if each.unit == old.unit]
        sizes = [median(abs(each.value) for each in own) for own in (values, alike)]
        if max(sizes) > LIKE_ANOTHER_UNIT * min(sizes):
            raise InputError(
                f"{new.attribute} is around {sizes[1]:.3g} {old.unit} in {old.batch}, but around {sizes[0]:.3g} in "
                f"{new.batch}, which gives no unit. State it, as --unit {new.attribute}=UNIT."
            )
        receipt.notes.append(f"{new.batch} gives no unit for {new.attribute}. It is taken to be {old.unit}, as before.")
    values = [replace(each, attribute=old.attribute, unit=each.unit or old.unit) for each in values]
    values = [_as_stated_before(each, earlier.get(each.sample)) for each in values]
    samples = {each.sample for each in values}
    _check_agreement(values[0], [each for each in earlier.values() if each.sample not in samples])
    return values


def _as_stated_before(new: LabValue, old: LabValue | None) -> LabValue:
    return replace(new, method=new.method or old.method, depth=new.depth or old.depth) if old else new


def _check_agreement(new: LabValue, staying: Sequence[LabValue]) -> None:
    for old in staying:
        differences = {
            "unit": (old.unit, new.unit) if conversion_factor(old.unit, new.unit) is None else None,
            "method": (old.method, new.method) if _differ(old.method, new.method) else None,
            "depth": (old.depth, new.depth) if _differ(old.depth, new.depth) else None,
        }
        for what, pair in differences.items():
            if pair:
                raise InputError(
                    f'The {what} of {new.attribute} is "{pair[0]}" in {old.batch}, and "{pair[1]}" in {new.batch}. '
                    "One map cannot mix them. To restate them all, give every batch's file in one run."
                )


def _differ(one: str, other: str) -> bool:
    return bool(one and other) and not same_method(one, other)


def _amount(value: LabValue) -> str:
    return f"{value.value:g} {value.unit}".strip()
