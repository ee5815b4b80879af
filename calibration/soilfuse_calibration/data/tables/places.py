"""Positions that a table gives beside its other columns."""

from collections.abc import Iterable
from contextlib import suppress

from soilfuse_calibration.data.tables import numbers
from soilfuse_calibration.runtime.area import Place
from soilfuse_drivers.geography import is_place

Cell = tuple[str, str, str | None]  # a sample's id, the cell's text, and its table's decimal mark


def places_from(lats: Iterable[Cell], lons: Iterable[Cell]) -> dict[str, Place]:
    """Those given in decimal degrees. Any other leaves its sample without a position."""
    lat, lon = _degrees(lats), _degrees(lons)
    return {
        sample: (lat[sample], lon[sample]) for sample in lat if sample in lon and is_place(lat[sample], lon[sample])
    }


def _degrees(cells: Iterable[Cell]) -> dict[str, float]:
    degrees: dict[str, float] = {}
    for sample, text, decimal in cells:
        with suppress(ValueError):
            degrees.setdefault(sample, numbers.parse(text, decimal))
    return degrees
