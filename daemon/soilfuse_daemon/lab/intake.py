"""Taking batches of lab values into the store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from math import hypot, isclose, isfinite

from soilfuse_calibration.data.library import near_matches
from soilfuse_calibration.data.tables.lab import Lab
from soilfuse_calibration.data.units import conversion_factor
from soilfuse_calibration.runtime.area import Place
from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.core.messages import timestamp
from soilfuse_daemon.lab.agreement import disagreement, in_line_with
from soilfuse_daemon.lab.depths import checked_depth
from soilfuse_daemon.lab.inventory import awaited, named_jobs, samples_of
from soilfuse_daemon.lab.methods import method_in
from soilfuse_daemon.prediction import rules
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.lab_values import LabValue
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import LocalPlane

_ELSEWHERE_M = 30.0


@dataclass(frozen=True)
class Stated:
    """What the user says of a batch. `units` and `methods` are by attribute."""

    units: Mapping[str, str] = field(default_factory=dict)
    methods: Mapping[str, str] = field(default_factory=dict)
    depth: str = ""


@dataclass
class Receipt:
    """`joined` has each job's samples that the batch names, and `corrections` the changed values in words."""

    joined: dict[str, set[str]] = field(default_factory=dict)
    attributes: list[str] = field(default_factory=list)
    added: int = 0
    restated: int = 0
    corrections: list[str] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    placed: int = 0
    notes: list[str] = field(default_factory=list)

    def sentences(self, store: Store) -> list[str]:
        joined = " and ".join(f"{len(samples)} of job {job}" for job, samples in self.joined.items())
        lines = [f"Samples joined: {joined}. {self.added} values are new, of {listed(self.attributes, 30)}."]
        if self.corrections:
            lines.append(f"{len(self.corrections)} replace earlier ones, which are kept: {listed(self.corrections)}.")
        if self.restated:
            lines.append(f"{self.restated} keep their numbers, and have another unit, method or depth.")
        if self.placed:
            lines.append(f"{self.placed} samples had no position, and now have the table's.")
        if self.unmatched:
            lines.append(
                f"Unmatched, and not stored: {listed(self.unmatched, 50)}. "
                "Correct the ids, or give such bags a place (`soilfuse positions`), and take the file in again."
            )
        for job in self.joined:
            if waiting := awaited(store, job):
                lines.append(f"Still awaited in job {job}: {listed(waiting, 50)}.")
        return lines


class LabIntake:
    """With no `job`, an id may be of any job that alone has it."""

    def __init__(self, store: Store, job: str | None) -> None:
        self._store = store
        self._ids = {name: store.jobs.sample_ids(name) for name in named_jobs(store, job)}
        self._waypoints = {name: store.places.waypoints(name) for name in self._ids}
        self._numbered_points = {
            (job, sample)
            for job, ids in self._ids.items()
            for sample in filter(str.isdecimal, ids - {each.id for each in samples_of(store, job)})
        }

    def known_ids(self) -> set[str]:
        return {name for job, ids in self._ids.items() for sample in ids for name in (sample, f"{job}/{sample}")}

    def telling_ids(self) -> set[str]:
        """Those that show a column to hold the ids. Any small number is some point's of a numbered track."""
        return self.known_ids() - {sample for _, sample in self._numbered_points}

    def take(self, batches: Sequence[Lab], stated: Stated) -> Receipt:
        """All values that join a sample, or none. A later batch's replace an earlier one's."""
        receipt, attributes = Receipt(), [name for lab in batches for name in lab.attributes]
        units, methods = (
            _by_attribute(attributes, stated.units, "--unit"),
            _by_attribute(attributes, stated.methods, "--method"),
        )
        with self._store.transaction():
            for lab in batches:
                self._take(lab, Stated(units, methods, stated.depth), receipt)
            for job in receipt.joined:
                for name in receipt.attributes:
                    if cause := disagreement(self._standing(job, name)):
                        raise InputError(f"{cause} To restate them all, give every batch's file at once.")
        return receipt

    def withdraw(self, name: str) -> int:
        """Returns how many values the sample had."""
        count = self._store.lab.withdraw(*key) if (key := self._find(name)) else 0
        if not count:
            raise InputError(f"No sample {name} has lab values. See the list of samples (`soilfuse samples`).")
        return count

    def withdraw_attribute(self, attribute: str) -> int:
        """Returns how many values it had."""
        values = [each for job in self._ids for each in self._standing(job, attribute)]
        if not values:
            names = dict.fromkeys(each.attribute for job in self._ids for each in self._store.lab.of(job))
            raise InputError(f'No lab values are named "{attribute}". There are {listed(names, 30) or "none"}.')
        with self._store.transaction():
            return sum(self._store.lab.withdraw(each.job, each.sample, each.attribute) for each in values)

    def _take(self, lab: Lab, stated: Stated, receipt: Receipt) -> None:
        keys = {name: key for name in lab.ids if (key := self._find(name))}
        unmatched = [name for name in lab.ids if name not in keys]
        hint = near_matches(unmatched, [sample for ids in self._ids.values() for sample in ids]) if unmatched else ""
        if not keys:
            raise InputError(
                f"None of the lab's ids ({listed(lab.ids, 3)}) is a sample, bag or point of "
                f"{listed(self._ids) or 'any job'}.{hint} "
                "Make the ids agree with the list of samples (`soilfuse samples`), or name their column (`--id`)."
            )
        if len(set(keys.values())) < len(keys):
            raise InputError("The batch names a sample both by its id and as job/id. Keep one row.")
        if lab.guessed_ids and 2 * len(self._numbered_points.intersection(keys.values())) > len(keys):
            raise InputError(
                f'The numbers under "{lab.guessed_ids[0]}" match survey points where no bag was marked, perhaps by '
                "chance. Name the column of the bags' ids, even if it is that one (`--id`)."
            )
        receipt.unmatched += unmatched
        receipt.notes += [*lab.notes, *filter(None, [hint.strip()])]
        for job, sample in keys.values():
            receipt.joined.setdefault(job, set()).add(sample)
        self._place({keys[name]: place for name, place in lab.places.items() if name in keys}, receipt)
        columns: dict[tuple[str, str], list[LabValue]] = {}
        for each in _values(lab, keys, stated):
            columns.setdefault((each.job, each.attribute), []).append(each)
        for values in columns.values():
            self._add(values, receipt)

    def _find(self, name: str) -> tuple[str, str] | None:
        found = [(job, name) for job, ids in self._ids.items() if name in ids]
        if len(found) > 1:
            raise InputError(
                f'Lab sample "{name}" could be of job {" or ".join(job for job, _ in found)}. '
                "Name the job (`--job`), or write the id as job/sample."
            )
        for job, _ in found:
            # A merge puts its station's name before a point's id that is taken, but the bag has the old one.
            if twin := next((each for each in self._waypoints[job] if each.endswith(f"-{name}")), None):
                raise InputError(f'Lab sample "{name}" could be {job}/{name} or {twin}. Write one of those as its id.')
        in_full = ((job, name.removeprefix(f"{job}/")) for job in self._ids)
        return next(iter(found), None) or next((key for key in in_full if key[1] in self._ids[key[0]]), None)

    def _place(self, places: Mapping[tuple[str, str], Place], receipt: Receipt) -> None:
        elsewhere = []
        for (job, sample), place in places.items():
            measurement = self._store.measurements.find(job, sample)
            known = rules.place_of(measurement.fix if measurement else None, self._store.places.find(job, sample))
            if known is None:
                self._store.places.add(job, sample, place)
                receipt.placed += 1
            elif hypot(*LocalPlane(*known).metres(*place)) > _ELSEWHERE_M:
                elsewhere.append(sample)
        if elsewhere:
            receipt.notes.append(
                f"The table puts {listed(elsewhere)} over {_ELSEWHERE_M:g} m from their stored positions, which stay. "
                "Check the ids. If the table is right, replace the positions (`soilfuse positions --replace-fixes`)."
            )

    def _standing(self, job: str, attribute: str) -> list[LabValue]:
        return [each for each in self._store.lab.of(job) if each.attribute.casefold() == attribute.casefold()]

    def _add(self, values: list[LabValue], receipt: Receipt) -> None:
        """One job's values of one attribute."""
        standing = self._standing(values[0].job, values[0].attribute)
        values, earlier, changed = (
            in_line_with(values, standing, receipt.notes),
            {each.sample: each for each in standing},
            [],
        )
        if values[0].attribute not in receipt.attributes:
            receipt.attributes.append(values[0].attribute)
        for each in values:
            old = earlier.get(each.sample)
            if old is None:
                receipt.added += 1
            elif not isclose(old.value * (conversion_factor(old.unit, each.unit) or 1), each.value):
                receipt.corrections.append(f"{each.sample} {each.attribute} {_amount(old)} → {_amount(each)}")
            elif (old.unit, old.method, old.depth) != (each.unit, each.method, each.depth):
                receipt.restated += 1
            if old is None or replace(old, batch=each.batch, time=each.time) != each:
                changed.append(each)
        self._store.lab.add(changed)


def _values(lab: Lab, keys: Mapping[str, tuple[str, str]], stated: Stated) -> list[LabValue]:
    time, values = timestamp(datetime.now(UTC)), []
    for column, (attribute, own_unit) in enumerate(zip(lab.attributes, lab.units)):
        unit = stated.units.get(attribute.casefold(), own_unit)
        if own_unit and conversion_factor(own_unit, unit) != 1:
            raise InputError(f'{attribute} is in {own_unit} by its heading, but is stated as "{unit}" (`--unit`).')
        method = _method(attribute, stated.methods.get(attribute.casefold(), ""))
        for row, name in enumerate(lab.ids):
            if name in keys and isfinite(value := float(lab.values[row, column])):
                number = -1 if lab.batches is None else lab.batches[row, column]
                batch = lab.batch_names[number] if number >= 0 else listed(lab.batch_names)
                depth = _depth(name, lab.depths_cm.get(name), stated.depth)
                values.append(LabValue(*keys[name], attribute, value, unit, method, depth, batch, time))
    return values


def _method(attribute: str, stated: str) -> str:
    own = method_in(attribute)
    if own and (other := method_in(f"pH {stated}")) and other != own:
        raise InputError(f'{attribute} is by {own}, as its heading says, but is stated as "{stated}" (`--method`).')
    return stated or own


def _depth(sample: str, in_the_table: str | None, stated: str) -> str:
    own = checked_depth(in_the_table) if in_the_table else ""
    if own and stated and own != stated:
        raise InputError(f"The table has {sample} from {own}, but the depth is stated as {stated} (`--depth`).")
    return own or stated


def _by_attribute(attributes: Sequence[str], given: Mapping[str, str], option: str) -> dict[str, str]:
    """By the attribute's name in lower case."""
    names = {name.casefold(): name for name in attributes}
    if unknown := [name for name in given if name.casefold() not in names]:
        raise InputError(f'The lab has no "{unknown[0]}" (`{option}`). It has {listed(names.values(), 30)}.')
    return {name.casefold(): text for name, text in given.items()}


def _amount(value: LabValue) -> str:
    return f"{value.value:g} {value.unit}".strip()
