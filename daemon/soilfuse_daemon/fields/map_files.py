"""Maps and zones as files, by each file's ending."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import shapely

from soilfuse_daemon.fields.field_map import FieldMaps
from soilfuse_daemon.fields.files.layer import Feature, Field, Layer
from soilfuse_daemon.fields.files.writers import check_format, write_layer
from soilfuse_daemon.fields.grid import M2_A_HECTARE, Grid
from soilfuse_daemon.fields.patches import dissolved
from soilfuse_daemon.fields.zones import NARROWEST_CELLS, Zones
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.output import replacing
from soilfuse_drivers.scans import Array

PICTURES, RASTERS = (".png", ".svg", ".pdf"), (".tif", ".tiff")
PLACE_FIELDS = (Field("lat", float), Field("lon", float))
_ROWS_AT_ONCE = 5000


def check_map_format(path: Path, of_points: bool, of_zones: bool) -> None:
    others = [] if of_points else [*PICTURES, *RASTERS]
    if of_points and path.suffix.lower() in (*PICTURES, *RASTERS):
        raise InputError(f"Points (`--points`) go into a table, and {path} is a picture. Map the cells for that.")
    check_format(path, others if of_zones else [*others, ".json"])


def verdicts_json(field_maps: FieldMaps) -> bytes:
    verdicts = {
        each.model.name: msgspec.to_builtins(each.verdict) | {"text": " ".join(each.verdict.sentences())}
        for each in field_maps.maps
    }
    document = {
        "jobs": field_maps.evidence.survey.jobs,
        "cell_m": field_maps.grid.cell_m if field_maps.grid else None,
        "attributes": verdicts,
        "notes": field_maps.notes,
    }
    return msgspec.json.format(msgspec.json.encode(document))


def write_maps(field_maps: FieldMaps, path: Path) -> None:
    ending, grid, job = path.suffix.lower(), field_maps.grid, field_maps.evidence.survey.title
    fields = [
        Field(each.model.name + end, float, each.model.unit) for each in field_maps.maps for end in ("", "_lo", "_hi")
    ]
    columns = [column for each in field_maps.maps for column in vars(each.estimates).values()]
    if ending == ".json":
        with replacing(path) as temporary:
            temporary.write_bytes(verdicts_json(field_maps))
    elif ending in PICTURES:
        from soilfuse_daemon.fields.pictures.map_picture import draw_maps

        draw_maps(field_maps, job, path)
    elif grid:
        names = " ".join(each.model.name for each in field_maps.maps[:3])
        write_cells(grid, f"{job} {names}", fields, columns, path)
    else:
        rows = _whole_rows(columns, ending)
        places = field_maps.degrees[rows].round(8).tolist()
        features = (
            ((lon, lat), [field_maps.ids[row], lat, lon, *values])
            for row, (lat, lon), values in zip(rows, places, _values(columns, rows))
        )
        write_layer(Layer(job, [Field("id", str), *PLACE_FIELDS, *fields], features), path)


def write_zones(zones: Zones, path: Path) -> None:
    """As cells in a table or a raster, and otherwise as one polygon for each patch."""
    ending, job = path.suffix.lower(), zones.evidence.survey.title
    number = Field("zone", int, "no units")
    if ending in PICTURES:
        from soilfuse_daemon.fields.pictures.map_picture import draw_zones

        draw_zones(zones, job, path)
    elif ending in (".csv", *RASTERS):
        write_cells(zones.grid, f"{job} zones", [number], [zones.zones], path)
    else:
        polygons, own = dissolved(zones.grid, zones.zones, NARROWEST_CELLS * zones.grid.cell_m)
        columns = [own, shapely.area(polygons) / M2_A_HECTARE, *(means[own - 1] for means in zones.means.values())]
        features = zip(zones.grid.in_degrees(polygons), _values(columns, np.arange(len(own))))
        write_layer(
            Layer(f"{job} zones", [number, Field("area_ha", float, "ha"), *zones.means], features, "zones"), path
        )


def write_cells(grid: Grid, name: str, fields: Sequence[Field], columns: Sequence[Array], path: Path) -> None:
    ending = path.suffix.lower()
    if ending in RASTERS:
        from soilfuse_daemon.fields.files.geotiff import write_geotiff

        write_geotiff(grid.raster(), fields, columns, path)
    else:
        features = _cell_features(grid, columns, _whole_rows(columns, ending), has_shapes=ending != ".csv")
        write_layer(Layer(name, [*fields, *PLACE_FIELDS], features, "cells"), path)


def _cell_features(grid: Grid, columns: Sequence[Array], rows: Array, has_shapes: bool) -> Iterator[Feature]:
    for part in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)):
        cells = grid[part]
        shapes = cells.in_degrees(cells.shapes()) if has_shapes else [None] * len(part)
        for shape, values, place in zip(shapes, _values(columns, part), cells.degrees().round(8).tolist()):
            yield shape, [*values, *place]


def _whole_rows(columns: Sequence[Array], ending: str) -> Array:
    """Farm software may read a shapefile's missing value as zero, so a row with one is left out."""
    is_whole = np.isfinite(np.sum(columns, axis=0))
    return np.flatnonzero(is_whole) if ending == ".zip" else np.arange(len(is_whole))


def _values(columns: Sequence[Array], rows: Array) -> Iterator[tuple[Any, ...]]:
    return zip(*(np.ma.masked_invalid(column[rows].round(6)).tolist() for column in columns))
