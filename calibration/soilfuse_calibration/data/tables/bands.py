"""Which of a table's headings are the bands of a spectrum, and their values in nm or keV."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from soilfuse_calibration.data.tables.sheet import clean
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array, Sensor

FEWEST_BANDS = 8
_HIGHEST_KEV, _HIGHEST_NM = 150, 3000
_NIR_WAVENUMBERS = 1e7 / _HIGHEST_NM, 30_000
_NEAREST_INFRARED = 13_000  # cm⁻¹; as eV, a spectrum from 3,334 up to this would be a strange one
_WAVENUMBER_UNITS = ("cm-1", "cm^-1", "cm⁻¹", "1/cm")
_MICROMETRES = ("µm", "μm", "um")
# A number, between any words that all of a spectrum's headings share: X350, wl_350, 350 nm, scan_visnir.350_ref.
_HEADING = re.compile(
    r"((?:[^\W\d]|[. (\[])*?)(-?\d+(?:[.,]\d+)?(?:e[+-]?\d+)?)[_. ]?[(\[]?(cm\^?-1|cm⁻¹|1/cm|[^\W\d]*)[)\]]?"
)
_THOUSANDS = re.compile(r"(?<=\d)(?:,(?=\d{3}\.\d)|\.(?=\d{3},\d)|[ '’](?=\d{3}(?!\d)))")


@dataclass(frozen=True, eq=False)
class Bands:
    """Headings that are spelt alike: their columns, their values as written, and any word that may be their unit."""

    columns: list[int]
    values: Array
    unit: str

    @property
    def are_wavenumbers(self) -> bool:
        return self.unit in _WAVENUMBER_UNITS or (
            self.unit not in ("nm", "ev", "xrf")
            and _NIR_WAVENUMBERS[0] <= self.values.min() <= self.values.max() <= _NIR_WAVENUMBERS[1]
        )

    def axis(self, sensor: Sensor, place: str) -> Array:
        """In nm or keV. It raises if they cannot be this sensor's."""
        span = f"{place}: the headings run from {self.values.min():g} to {self.values.max():g}"
        axis = self._wavelengths_nm(span) if sensor == "visnir" else self._energies_kev(span)
        if repeated := [value for value, count in Counter(self.values.tolist()).items() if count > 1]:
            raise InputError(
                f"{place}: the heading {repeated[0]:g} stands twice. "
                "Give the headings more decimals, or delete one column."
            )
        return axis

    def can_be(self, sensor: Sensor) -> bool:
        try:
            self._wavelengths_nm("") if sensor == "visnir" else self._energies_kev("")
        except InputError:
            return False
        return True

    def _wavelengths_nm(self, span: str) -> Array:
        axis = self.values * 1000 if self.unit in _MICROMETRES else self.values
        if self.are_wavenumbers:
            axis = 1e7 / np.maximum(axis, 1.0)
        if axis.min() < _HIGHEST_KEV or axis.max() > _HIGHEST_NM or self.unit in ("ev", "kev", "xrf"):
            raise InputError(
                f"{span}, which are not vis-NIR wavelengths in nm, or wavenumbers. "
                "Check that this is the vis-NIR table, with its heading row. The mid-infrared is not read."
            )
        return axis

    def _energies_kev(self, span: str) -> Array:
        axis, unit = self.values, self.unit
        if unit not in ("ev", "kev") and axis.max() > _HIGHEST_KEV and np.median(np.abs(np.diff(axis))) < 2.5:
            raise InputError(
                f"{span}, which look like channel numbers or wavelengths. Give each channel's energy in keV or eV."
            )
        axis = axis / 1000 if unit == "ev" or (unit != "kev" and axis.max() > _HIGHEST_KEV) else axis
        is_infrared = unit in ("nm", "nir", *_WAVENUMBER_UNITS) or (
            self.are_wavenumbers and self.values.max() < _NEAREST_INFRARED
        )
        if not 4 <= axis.max() <= _HIGHEST_KEV or axis.min() < -2 or is_infrared:
            raise InputError(
                f"{span}, which are not XRF energies in keV or eV. "
                "Check that this is the XRF table, with its heading row."
            )
        return axis


def spectra_among(cells: list[str]) -> list[Bands]:
    """Each spectrum that these headings have, the widest first."""
    by_spelling: dict[tuple[str, str], dict[int, float]] = {}
    for column, cell in enumerate(clean(cells)):
        if match := _HEADING.fullmatch(_THOUSANDS.sub("", cell.lower())):
            by_spelling.setdefault((match[1], match[3]), {})[column] = float(match[2].replace(",", "."))
    found = [
        Bands(list(part), np.array(list(part.values())), after or before.strip("_. (["))
        for (before, after), values in by_spelling.items()
        for part in _energies_apart_from_wavelengths(_without_hyphens(values) if before else values)
        if len(part) >= FEWEST_BANDS
    ]
    return sorted(found, key=lambda bands: -len(bands.columns))


def _without_hyphens(values: dict[int, float]) -> dict[int, float]:
    """In wl-350, it is no minus."""
    return {column: -value for column, value in values.items()} if max(values.values()) < 0 else values


def _energies_apart_from_wavelengths(values: dict[int, float]) -> list[dict[int, float]]:
    """Plain numbers may be both, in a table of both sensors. A wide gap tells that from one axis in eV."""
    low = {column: value for column, value in values.items() if value <= _HIGHEST_KEV}
    high = {column: value for column, value in values.items() if value > _HIGHEST_KEV}
    if min(len(low), len(high)) >= FEWEST_BANDS and min(high.values()) > 2 * max(low.values()):
        return [low, high]
    return [values]
