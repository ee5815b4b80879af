"""What every file reader gives, and the checks that they share."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import isfinite
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from soilfuse_drivers.geography import is_place
from soilfuse_drivers.scans import Array, Scan, VisNirScan, XrfScan

VisNirUnit = Literal["reflectance", "percent", "absorbance"]
_FEWEST_VALUES = 16
_BRIGHTEST = 1.5
_ABSORBANCE_BELOW, _COUNTS_ABOVE = 3.0, 150.0
NO_WHITE = "is not reflectance: it holds counts, with no white reference. Save it in reflection mode."


class FormatError(Exception):
    """Its text continues a sentence that starts with the file's name."""


class ColumnLayout(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Plain column text. `live_time_s`, `kv` and `ua` are each a number, or the header text just before it."""

    header_lines: Annotated[int, Meta(ge=0)]
    rows: Annotated[int, Meta(gt=0)]  # stated, so that a file cut short is noticed
    axis_unit: Literal["keV", "eV", "nm"]
    value_unit: Literal["counts", "cps", "reflectance", "percent", "absorbance"]
    axis_column: Annotated[int, Meta(ge=1)] = 1
    value_column: Annotated[int, Meta(ge=1)] = 2
    delimiter: Annotated[str, Meta(min_length=1)] | None = None  # by default, any white space
    live_time_s: str | float | None = None
    kv: str | float | None = None
    ua: str | float | None = None

    def __post_init__(self) -> None:
        if (self.axis_unit == "nm") == (self.value_unit in ("counts", "cps")):
            raise ValueError(f"{self.value_unit} does not go with an axis in {self.axis_unit}")


@dataclass(frozen=True)
class FileOptions:
    visnir_unit: VisNirUnit | None = None  # for a format that does not state its own
    columns: ColumnLayout | None = None


@dataclass(frozen=True)
class Recorded:
    """`sample` is set where one file holds many samples. `note` says what was inferred.

    `place` is the latitude and longitude, where the instrument had a fix.
    """

    scan: Scan
    sample: str | None = None
    note: str = ""
    place: tuple[float, float] | None = None


def place_of(lat: float, lon: float) -> tuple[float, float] | None:
    return (lat, lon) if is_place(lat, lon) else None


def as_reflectance(values: Array, unit: VisNirUnit) -> Array:
    return values / 100 if unit == "percent" else 10 ** -np.clip(values, -10, 10) if unit == "absorbance" else values


def xrf_scan(counts: Array, offset_kev: float, gain_kev: float, live_time_s: float | None, **known: Any) -> XrfScan:
    if live_time_s is None or not 0 < live_time_s < 1e7:
        raise FormatError(
            "holds counts but no live time, so they cannot become counts a second. Export it with its live time."
        )
    if len(counts) < _FEWEST_VALUES or not ((counts >= 0) & (counts < 1e15)).all():
        raise FormatError("holds no spectrum, or counts that are negative or not numbers. Export it again.")
    if not (0.0005 < gain_kev < 0.5 and -5 < offset_kev < 20):
        raise FormatError(
            f"states an energy scale that makes no sense ({gain_kev:g} keV a channel). Calibrate its energies."
        )
    # Instruments write zero for what they did not record.
    kept = {
        k: v
        for k, v in known.items()
        if not isinstance(v, float) or (isfinite(v) and (v > 0 or (v < 0 and k == "detector_c")))
    }
    return XrfScan(counts, offset_kev, gain_kev, live_time_s, **kept)


def xrf_on_axis(counts: Array, energies_kev: Array, live_time_s: float | None, **known: Any) -> XrfScan:
    gain = float(energies_kev[-1] - energies_kev[0]) / max(len(counts) - 1, 1)
    if not np.abs(energies_kev - energies_kev[0] - gain * np.arange(len(counts))).max() <= abs(gain) / 2:
        raise FormatError("has energies that are not evenly spaced. Rows may be missing; export it again.")
    return xrf_scan(counts, float(energies_kev[0]), gain, live_time_s, **known)


def reflectance_scan(
    wavelengths_nm: Array, values: Array, instrument: str = "", alarms: tuple[str, ...] = ()
) -> VisNirScan:
    """Where detectors overlap, the wavelengths step back. Each detector then keeps its half of the overlap."""
    if len(values) < _FEWEST_VALUES or not ((wavelengths_nm > 100) & (wavelengths_nm < 3000)).all():
        raise FormatError("holds no spectrum on vis-NIR wavelengths in nm.")
    keep = np.isfinite(values)
    for last in np.flatnonzero(np.diff(wavelengths_nm) <= 0)[:4]:
        join = wavelengths_nm[last : last + 2].mean()
        keep &= np.where(np.arange(len(values)) <= last, wavelengths_nm <= join, wavelengths_nm > join)
    if keep.sum() < len(keep) / 2 or not (np.diff(wavelengths_nm[keep]) > 0).all():
        raise FormatError("has wavelengths out of order, or too few values.")
    if not 0 < (level := float(np.median(values[keep]))) <= _BRIGHTEST:
        raise FormatError(
            f"is not reflectance: as a fraction, its values are around {level:.3g}. "
            "Save it as reflectance against a white."
        )
    return VisNirScan(values[keep][None], wavelengths_nm[keep], (), instrument, alarms)


def with_unit_told_by_size(
    wavelengths_nm: Array, values: Array, stated: VisNirUnit | None, instrument: str
) -> Recorded:
    """For a format that does not say what its values are."""
    level = float(np.median(np.nan_to_num(values, posinf=0, neginf=0)))
    if level > _COUNTS_ABOVE:
        raise FormatError(NO_WHITE)
    if stated is None and level < _ABSORBANCE_BELOW:
        raise FormatError(
            f"states no unit, and values around {level:.2g} could be absorbance or reflectance. "
            "State the unit (`--visnir-unit`)."
        )
    note = "" if stated else "The format states no unit. By their size, the values are taken as percent reflectance."
    return Recorded(
        reflectance_scan(wavelengths_nm, as_reflectance(values, stated or "percent"), instrument), note=note
    )


def fields(lines: Iterable[str], separator: str) -> dict[str, str]:
    pairs = (line.partition(separator) for line in lines)
    return {key.strip(' "').casefold(): value.strip(' ",;') for key, found, value in pairs if found}


def number(header: Mapping[str, str], key: str) -> float | None:
    try:
        return float(header[key].replace(",", ".")) if header.get(key) else None
    except ValueError:
        raise FormatError(f'is damaged: its {key} is "{header[key][:40]}". Export it again.') from None


def table(
    lines: list[str], columns: int, rows: float | None, ends_whole: bool = True, delimiter: str | None = None
) -> Array:
    """Rows of numbers. `rows` is how many the file says it has, and `ends_whole` whether its last line ended."""
    if rows is not None and len(lines) < rows:
        raise FormatError(f"is cut short: it has {len(lines)} of its {rows:g} rows. Copy or export it again.")
    if not ends_whole or not lines:
        raise FormatError("is cut short: its last row does not end. Copy or export it again.")
    values = np.empty((len(lines), columns))
    for row, line in enumerate(lines):
        try:
            values[row] = [float(line.split(delimiter)[i].strip(' "').replace(",", ".")) for i in range(columns)]
        except ValueError, IndexError:
            raise FormatError(f'is damaged: row {row + 1} of its data is "{line[:40]}". Export it again.') from None
    return values


def section(lines: list[str], starts: str) -> int:
    """The number of the first line that starts so."""
    found = next((i for i, line in enumerate(lines) if line.casefold().lstrip('"').startswith(starts.casefold())), None)
    if found is None:
        raise FormatError(f'is cut short: it has no "{starts}" line. Copy or export it again.')
    return found
