"""A table of where samples were taken."""

import re
from pathlib import Path

import numpy as np

from soilfuse_calibration.tables.lab import read_lab
from soilfuse_calibration.tables.sheet import clean, read_sheet
from soilfuse_drivers.errors import InputError

_HEADINGS = {"lat": r"lat(itude)?([ _(\[].*)?", "lon": r"(lon|lng|long(itude)?)([ _(\[].*)?"}


def read_positions(path: Path) -> dict[str, tuple[float, float]]:
    """Latitude and longitude in decimal degrees, by sample id. A row without both is left out."""
    cells = [cell for _, row in read_sheet(path).head for cell in clean(row)]
    table = read_lab(path, [_heading(cells, name, path) for name in _HEADINGS])
    if repeated := [note for note in table.notes if "duplicate rows differ" in note]:
        raise InputError(f"{path} gives a sample two positions. {repeated[0].replace(', and their mean is used', '')}")
    if (outside := (np.abs(table.values) > (90, 180)).any(axis=1) | (table.values == 0).all(axis=1)).any():
        raise InputError(
            f"{path}: the position of {table.ids[int(outside.argmax())]} is not a place in decimal degrees. "
            "Correct it, or leave it empty."
        )
    return {
        sample: (lat, lon) for sample, (lat, lon) in zip(table.ids, table.values.tolist()) if np.isfinite(lat + lon)
    }


def _heading(cells: list[str], name: str, path: Path) -> str:
    found = [cell for cell in cells if re.fullmatch(_HEADINGS[name], cell, re.IGNORECASE)]
    if not found:
        raise InputError(f'{path} has no column "{name}". It needs id, lat and lon, in decimal degrees.')
    return found[0]
