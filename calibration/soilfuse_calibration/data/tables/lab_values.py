"""One column of lab values, from its cells in every batch to one number a sample."""

import re
from dataclasses import dataclass, field

import numpy as np

from soilfuse_calibration.data.tables import numbers
from soilfuse_calibration.numerics.scores import is_ph
from soilfuse_calibration.runtime.notes import listed
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

LIKE_ANOTHER_UNIT = 3.0  # about halfway, as a ratio, to the 10 between % and g/kg
# A lab's mark after a value: U for undetected, R for rejected, J for estimated, or a rating such as VH.
_QUALIFIED = re.compile(
    r"(.*?[^\s*])(?: ?[(\[]([A-Za-z]{1,3})[)\]]|(?: |(?<=\d))(V?[LH]|UJ|JB|ND|OPT|[JMU])| ([BDERu])| ?(\*+))"
)
_UNDETECTED, _REJECTED = {"U", "UJ", "ND", "BD", "DL", "BDL", "LOD", "LOQ"}, {"R", "RJ", "NA"}
_UNDER_A_STATED_LIMIT = re.compile(r"(?:n\.?d\.?|bdl) ?(?:< ?([\d.,]+)|\(<? ?([\d.,]+)\))", re.IGNORECASE)
_NO_VALUE = re.compile(
    r"< ?(l\.?o\.?[dqr]|[mi]?dl|m?rl|pql|bg|nwg)\.?|b\.?[dqr]\.?l\.?|n[./]?[ndrts]\.?|[qi]ns|i\.?s\.?|tr(ace)?\.?"
    r"|not (detected|tested|analy[sz]ed|requested)|insufficient( sample)?|[-*]+",
    re.IGNORECASE,
)


@dataclass
class Column:
    unit: str = ""
    unit_source: str = ""
    cells: list[tuple[str, str, str, str | None]] = field(default_factory=list)  # id, text, place, decimal mark
    stated: list[bool] = field(default_factory=list)  # for each cell, whether its batch gives the unit
    batches: list[str] = field(default_factory=list)  # for each cell
    clash: str = ""  # why it cannot be read, where two columns with different values share its name


def split_qualifier(text: str) -> tuple[str, str]:
    if limit := _UNDER_A_STATED_LIMIT.fullmatch(text):
        return limit[1] or limit[2], "U"
    match = _QUALIFIED.fullmatch(text)
    return (match[1], "".join(match.groups("")[1:])) if match else (text, "")


def is_no_value(text: str) -> bool:
    """Whether a cell says that the lab has no number: below a limit that it does not state, or not tested."""
    bare = split_qualifier(text)[0]
    return bare.casefold() in numbers.MISSING or bool(_NO_VALUE.fullmatch(bare))


def is_amount(text: str) -> bool:
    return numbers.is_number(split_qualifier(text)[0].strip("<>≤≥% "))


def column_values(name: str, column: Column, rows: dict[str, int], notes: list[str]) -> Array:
    if column.clash:
        raise InputError(f"{column.clash} Rename or delete one.")
    found: dict[str, list[float]] = {}
    remarks: dict[str, list[str]] = {}
    sizes: dict[bool, list[float]] = {}
    for (sample, text, place, decimal), stated in zip(column.cells, column.stated):
        value, own_remarks = _cell_value(text, f"{place}: {name}", column.unit, decimal)
        for remark in own_remarks:
            remarks.setdefault(remark, []).append(sample)
        if value is None:
            continue
        found.setdefault(sample, []).append(value)
        sizes.setdefault(stated, []).append(abs(value))
    if len(sizes) > 1:
        _check_unstated_unit(name, column, float(np.median(sizes[True])), float(np.median(sizes[False])), notes)
    values = np.full(len(rows), np.nan)
    for sample, repeats in found.items():
        values[rows[sample]] = sum(repeats) / len(repeats)
    if copies := [sample for sample, repeats in found.items() if len(repeats) > len(set(repeats)) == 1]:
        notes.append(f"Duplicate lab rows count once: {listed(copies)}.")
    if repeats_differ := [
        f"{sample} ({' and '.join(f'{v:g}' for v in each)})" for sample, each in found.items() if len(set(each)) > 1
    ]:
        remarks["duplicate rows differ, and their mean is used"] = repeats_differ
    for code in _missing_codes(values[np.isfinite(values)]):
        remarks[f"{code:g} is taken as missing"] = [sample for sample, row in rows.items() if values[row] == code]
        values[values == code] = np.nan
    if is_ph(name) and 0 < (beyond := values > 14).sum() < np.isfinite(values).sum() / 2:
        place, text = next((place, text) for sample, text, place, _ in column.cells if beyond[rows[sample]])
        raise InputError(f'{place}: {name} is "{text}", which no pH can be. Correct it, or leave the cell empty.')
    notes += [f"{name}: {remark}, for {listed(samples)}." for remark, samples in remarks.items()]
    return values


def _cell_value(written: str, place: str, unit: str, decimal: str | None) -> tuple[float | None, list[str]]:
    """None where the lab gave no number. The remarks say what was assumed."""
    text, qualifier = split_qualifier(written)
    if text.casefold() in numbers.MISSING:
        return None, []
    if is_no_value(text):
        return None, [f"{written} is taken as missing"]
    if qualifier.upper() in _REJECTED:
        return None, [f"a value marked {qualifier} is taken as missing"]
    remarks = []
    if qualifier.upper() in _UNDETECTED and text[0] not in "<≤":
        text = f"<{text}"
    elif qualifier:
        remarks.append(f"the mark {qualifier} is passed over")
    try:
        value = numbers.parse(text.lstrip("<>≤≥=").removesuffix("%" if unit in ("", "%") else ""), decimal)
    except ValueError as error:
        raise InputError(f'{place} is "{written}", which {error}. Correct it, or leave the cell empty.') from None
    if value in numbers.PLACEHOLDERS or text[0] in ">≥":
        return None, [*remarks, f"{text} is taken as missing"]
    if text[0] in "<≤":
        return value / 2, [*remarks, f"{text} is taken as half that limit"]
    return value, remarks


def _missing_codes(values: Array) -> list[float]:
    """Nines far above the rest, and one negative whole number among measurements that are never negative."""
    codes = [n for n in (999.0, 9999.0, 99999.0) if n in values and n > 10 * values[values != n].max(initial=0)]
    negatives = set(values[values < 0].tolist())
    is_code = len(negatives) == 1 and min(negatives) % 1 == 0 and (values >= 0).any()
    return [*codes, *negatives] if is_code else codes


def _check_unstated_unit(name: str, column: Column, stated: float, unstated: float, notes: list[str]) -> None:
    """The arguments are the median sizes of the values with a unit, and of those without."""
    if max(stated, unstated) > LIKE_ANOTHER_UNIT * min(stated, unstated):
        raise InputError(
            f"{name} is around {stated:.3g} {column.unit} in {column.unit_source}, but around {unstated:.3g} in a "
            "batch that gives no unit. Give its unit in every batch."
        )
    notes.append(f"{name}: a batch that gives no unit is taken to be in {column.unit} too.")
