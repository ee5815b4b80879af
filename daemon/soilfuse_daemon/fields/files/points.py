"""Samples' positions from a GIS file of points."""

from pathlib import Path

import shapely

from soilfuse_calibration.data.tables.id_column import IdColumns, choose_id_column, named_id_column
from soilfuse_calibration.runtime.area import Place
from soilfuse_daemon.fields.files.readers import read_features
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import is_place

_KML_BOOKKEEPING = {"id", "tessellate", "extrude", "visibility", "altitudeMode", "drawOrder", "icon"}


def read_points(path: Path, id_columns: IdColumns, known_ids: set[str]) -> dict[str, Place]:
    """By sample id. `known_ids` help to tell which column holds them."""
    places: dict[str, Place] = {}
    for layer in read_features(path):
        rows = [row for row, shape in enumerate(layer.shapes) if _is_one_point(shape)]
        if not rows:
            continue
        headings = list(layer.columns)
        left_out = _KML_BOOKKEEPING if "tessellate" in headings else set()
        cells = [[column[row] for row in rows] for column in layer.columns.values()]
        filled = {number: own for number, own in enumerate(cells) if all(own) and headings[number] not in left_out}
        if (column := named_id_column(path, headings, id_columns)) is None:
            column = choose_id_column(str(path), headings, filled, known_ids)
        for sample, (lon, lat) in zip(cells[column], shapely.get_coordinates(layer.shapes[rows]).round(8).tolist()):
            if is_place(lat, lon) and places.setdefault(sample, (lat, lon)) != (lat, lon):
                raise InputError(f"{path} gives sample {sample} two positions. Delete one, or name the ids (`--id`).")
    if not places:
        raise InputError(f"{path} holds no points. Give one for each sample, with its id.")
    return places


def _is_one_point(shape: shapely.Geometry | None) -> bool:
    return shape is not None and shapely.get_num_coordinates(shape) == 1
