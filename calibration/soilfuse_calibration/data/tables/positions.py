"""A table of where samples were taken."""

from math import isfinite
from pathlib import Path

from soilfuse_calibration.data.tables.id_column import IdColumns
from soilfuse_calibration.data.tables.lab import read_lab
from soilfuse_calibration.data.tables.lab_headings import COORDINATES
from soilfuse_calibration.data.tables.sheet import clean, read_sheet
from soilfuse_calibration.runtime.area import Place
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import is_place


def read_positions(path: Path, id_column: str | IdColumns | None = None, sheet: str | None = None) -> dict[str, Place]:
    """Latitude and longitude in decimal degrees, by sample id. A row without both is left out."""
    cells = [cell for _, row in read_sheet(path, sheet).head for cell in clean(row)]
    table = read_lab(path, [_heading(cells, name, path) for name in COORDINATES], sheet=sheet, id_column=id_column)
    if repeated := [note for note in table.notes if "duplicate rows differ" in note]:
        raise InputError(f"{path} gives a sample two positions. {repeated[0].replace(', and their mean is used', '')}")
    places = {sample: (lat, lon) for sample, (lat, lon) in zip(table.ids, table.values.tolist()) if isfinite(lat + lon)}
    for sample, place in places.items():
        if not is_place(*place):
            raise InputError(
                f"{path}: the position of {sample} is not a place in decimal degrees. Correct it, or leave it empty."
            )
    return places


def _heading(cells: list[str], name: str, path: Path) -> str:
    found = [cell for cell in cells if COORDINATES[name].fullmatch(cell)]
    if not found:
        raise InputError(f'{path} has no column "{name}". It needs id, lat and lon, in decimal degrees.')
    return found[0]
