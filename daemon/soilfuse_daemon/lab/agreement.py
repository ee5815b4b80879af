"""Whether a batch's values of one attribute can share a map with a job's earlier ones."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from soilfuse_calibration.data.tables.lab_values import LIKE_ANOTHER_UNIT
from soilfuse_calibration.data.units import conversion_factor
from soilfuse_daemon.lab.methods import same_method
from soilfuse_daemon.store.lab_values import LabValue
from soilfuse_drivers.errors import InputError

_FEWEST_TO_COMPARE = 3  # where neither batch has a unit


def in_line_with(values: list[LabValue], earlier: Sequence[LabValue], notes: list[str]) -> list[LabValue]:
    """With the spelling of the earlier values, and whatever those state and the batch does not."""
    if not earlier:
        return values
    new, old, by_sample = values[0], earlier[-1], {each.sample: each for each in earlier}
    if not new.unit:
        _check_size(values, [each for each in earlier if each.unit == old.unit])
        if old.unit:
            notes.append(f"{new.batch} gives no unit for {new.attribute}. It is taken to be {old.unit}, as before.")
    values = [replace(each, attribute=old.attribute, unit=each.unit or old.unit) for each in values]
    return [_as_stated_before(each, by_sample.get(each.sample)) for each in values]


def disagreement(values: Sequence[LabValue], with_depth: bool = True) -> str:
    """In words, or empty if all of one attribute's values can be used together."""
    kinds = list({(each.unit, each.method, each.depth): each for each in values}.values())
    for number, one in enumerate(kinds):
        for other in kinds[number + 1 :]:
            differs = {
                "unit": conversion_factor(one.unit, other.unit) is None,
                "method": one.method and other.method and not same_method(one.method, other.method),
                "depth": with_depth and one.depth and other.depth and one.depth != other.depth,
            }
            if what := next((what for what, is_so in differs.items() if is_so), None):
                sides = [f'"{getattr(each, what)}" in {each.batch} of job {each.job}' for each in (one, other)]
                return f"The {what} of {one.attribute} is {sides[0]}, and {sides[1]}. They cannot be mixed."
    return ""


def _check_size(values: list[LabValue], earlier: list[LabValue]) -> None:
    new, old = values[0], earlier[-1]
    if not old.unit:
        samples = {each.sample for each in values}
        earlier = [each for each in earlier if each.sample not in samples]
        if min(len(earlier), len(values)) < _FEWEST_TO_COMPARE:
            return
    sizes = [median(abs(each.value) for each in own) for own in (values, earlier)]
    if max(sizes) > LIKE_ANOTHER_UNIT * min(sizes) > 0:
        raise InputError(
            f"{new.attribute} is around {f'{sizes[1]:.3g} {old.unit}'.strip()} in {old.batch}, but around "
            f"{sizes[0]:.3g} in {new.batch}, which gives no unit. State each batch's (`--unit {new.attribute}=UNIT`)."
        )


def _as_stated_before(new: LabValue, old: LabValue | None) -> LabValue:
    return replace(new, method=new.method or old.method, depth=new.depth or old.depth) if old else new
