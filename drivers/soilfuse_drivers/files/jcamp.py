"""JCAMP-DX (McDonald and Wilks 1988): `##LABEL= value` records, with a spectrum as pairs or as lines of ordinates.

Of several linked blocks, the first spectrum is read. In Ocean's files that is the processed one, and the dark and the
reference follow.
"""

import re

import numpy as np

from soilfuse_drivers.files.recorded import (
    FileOptions,
    FormatError,
    Recorded,
    VisNirUnit,
    as_reflectance,
    number,
    reflectance_scan,
    with_unit_told_by_size,
)
from soilfuse_drivers.scans import Array

_MOST_POINTS = 100_000
_PLAIN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]\d+)?"
_TOKEN = re.compile(rf"{_PLAIN}|[@%A-Za-s]\d*\.?\d*|\?")
_IN_A_PAIR = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|\?|nan", re.IGNORECASE)
# A letter stands for a sign and a first digit: of a value, of a difference from the last, or of a count of repeats.
_VALUE_DIGITS = dict(zip("ihgfedcba@ABCDEFGHI", map(str, range(-9, 10))))
_DIFFERENCE_DIGITS = dict(zip("rqponmlkj%JKLMNOPQR", map(str, range(-9, 10))))
_REPEAT_DIGITS = dict(zip("STUVWXYZs", map(str, range(1, 10))))


def recognises(head: list[str]) -> bool:
    return any(_label(line) == "JCAMPDX" for line in head[:10])


def read(lines: list[str], ends_whole: bool, options: FileOptions) -> list[Recorded]:
    lines = [text for line in lines if (text := line.partition("$$")[0].strip())]
    start = next((i for i, line in enumerate(lines) if _label(line) in ("XYDATA", "XYPOINTS")), None)
    if start is None:
        raise FormatError("holds no spectrum as XYDATA or XYPOINTS. Export it as one of those.")
    end = next((i for i in range(start + 1, len(lines)) if _label(lines[i])), None)
    if end is None:
        raise FormatError('is cut short: it has no "##END" line. Copy or export it again.')
    header = {_label(line): line.partition("=")[2].strip() for line in lines[: start + 1] if _label(line)}
    data = lines[start + 1 : end]
    if "++" in lines[start]:
        has_decimal_commas = any(re.search(r"\d,\d+,?\s+[+-]?\d", line) for line in data[:5])
        y = np.array(_ordinates(_with_points(data) if has_decimal_commas else data))
        x = np.linspace(number(header, "FIRSTX") or 0, number(header, "LASTX") or 0, len(y))
    else:
        x, y = _pairs(data, number(header, "NPOINTS")).T
        x = x * (number(header, "XFACTOR") or 1)
    if len(y) != (stated := number(header, "NPOINTS") or len(y)):
        raise FormatError(f"is damaged: it has {len(y)} points, and says {stated:g}. Export it again.")
    wavelengths_nm, y = _in_nm(x, header.get("XUNITS", "")), y * (number(header, "YFACTOR") or 1)
    order = np.argsort(wavelengths_nm)
    wavelengths_nm, y = wavelengths_nm[order], y[order]
    if unit := _unit(header.get("YUNITS", ""), y):
        return [Recorded(reflectance_scan(wavelengths_nm, as_reflectance(y, unit)))]
    return [with_unit_told_by_size(wavelengths_nm, y, options.visnir_unit, "")]


def _label(line: str) -> str:
    return re.sub(r"[ /_-]", "", line[2:].partition("=")[0]).upper() if line.startswith("##") else ""


def _with_points(lines: list[str]) -> list[str]:
    """In place of decimal commas, which they cannot be beside a point."""
    return lines if any("." in line for line in lines) else [re.sub(r"(?<=\d),(?=\d)", ".", line) for line in lines]


def _pairs(lines: list[str], stated: float | None) -> Array:
    """A comma between digits parts a pair, if that gives the stated count, and is otherwise a decimal mark."""
    cells = _IN_A_PAIR.findall(" ".join(lines))
    if len(cells) != 2 * (stated or len(lines)):
        cells = _IN_A_PAIR.findall(" ".join(_with_points(lines)))
    return np.array([cell.replace("?", "nan") for cell in cells], float).reshape(-1, 2)


def _ordinates(lines: list[str]) -> list[float]:
    """A line that ends in a difference has its last value again at the start of the next, as a check."""
    values: list[float] = []
    step: float | None = None
    for line in lines:
        first_of_line, is_checked = len(values), step is not None
        for token in _TOKEN.findall(line)[1:]:
            letter, rest = token[0], token[1:]
            if letter in _REPEAT_DIGITS:
                for _ in range(min(int(_REPEAT_DIGITS[letter] + rest) - 1, _MOST_POINTS - len(values))):
                    values.append(values[-1] + (step or 0))
            elif letter in _DIFFERENCE_DIGITS:
                step = float(_DIFFERENCE_DIGITS[letter] + rest)
                values.append(values[-1] + step)
            else:
                step = None
                values.append(np.nan if letter == "?" else float(_VALUE_DIGITS.get(letter, letter) + rest))
        if is_checked and not np.isclose(values.pop(first_of_line), values[first_of_line - 1]):
            raise FormatError(f'is damaged: its check value is wrong in "{line[:40]}". Export it again.')
    return values


def _in_nm(x: Array, unit: str) -> Array:
    if re.search(r"1/cm|cm\^?-1|wavenumber", unit, re.IGNORECASE):
        return 1e7 / np.maximum(x, 1.0)
    if re.search(r"nano|nm", unit, re.IGNORECASE):
        return x
    if re.search(r"micro|[uµ]m", unit, re.IGNORECASE):
        return 1000 * x
    raise FormatError(f'has its axis in "{unit}", which is not a wavelength or a wavenumber.')


def _unit(stated: str, values: Array) -> VisNirUnit | None:
    """A reflection probe's software may call its ratio to the white "transmission"."""
    if re.search(r"absorb|log", stated, re.IGNORECASE):
        return "absorbance"
    if re.search(r"reflect|transmi", stated, re.IGNORECASE):
        return "percent" if "%" in stated or np.median(np.nan_to_num(values)) > 1.5 else "reflectance"
    if re.search(r"kubelka|count|radiance|intensity|watt|energy", stated, re.IGNORECASE):
        raise FormatError(f'holds values in "{stated}", which are not reflectance. Export it as that.')
    return None
