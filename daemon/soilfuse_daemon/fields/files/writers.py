"""Features as CSV, GeoJSON, GeoPackage or a zipped shapefile. Each is written as its rows come."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from soilfuse_daemon.fields.files.layer import Layer
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.output import distinct_headings, replacing, spreadsheet_text

FORMATS = (".csv", ".geojson", ".gpkg", ".zip")


def write_layer(layer: Layer, path: Path) -> None:
    check_format(path)
    ending = path.suffix.lower()
    with replacing(path) as temporary:
        if ending == ".csv":
            _write_csv(layer, temporary)
        elif ending == ".geojson":
            _write_geojson(layer, temporary)
        else:
            from soilfuse_daemon.fields.files import gdal_writers  # which is large

            (gdal_writers.write_geopackage if ending == ".gpkg" else gdal_writers.write_shapefile)(layer, temporary)
    if ending == ".csv":
        _write_units(layer, path.with_suffix(".units.txt"))


def check_format(path: Path, others: Sequence[str] = ()) -> None:
    if path.suffix.lower() not in (*FORMATS, *others):
        raise InputError(f"{path} has no ending that names a format. Give {', '.join([*others, *FORMATS])}.")


def _write_csv(layer: Layer, path: Path) -> None:
    texts = [i for i, field in enumerate(layer.fields) if field.kind is str]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(spreadsheet_text, distinct_headings(field.name for field in layer.fields)))
        for _, values in layer.features:
            row = list(values)
            for i in texts:
                row[i] = row[i] and spreadsheet_text(row[i])
            writer.writerow(row)


def _write_units(layer: Layer, path: Path) -> None:
    """A CSV file has no place for them that would not break a program that reads it."""
    names = distinct_headings(field.name for field in layer.fields)
    lines = [f"{name}: {field.unit}\n" for name, field in zip(names, layer.fields) if field.unit]
    if lines or path.exists():
        with replacing(path) as temporary:
            temporary.write_text("".join(lines), encoding="utf-8")


def _write_geojson(layer: Layer, path: Path) -> None:
    names, encode = distinct_headings(field.name for field in layer.fields), msgspec.json.Encoder().encode
    units = {name: field.unit for name, field in zip(names, layer.fields) if field.unit}
    geometry = _area if layer.is_areas else _point
    with path.open("wb") as file:
        head = b'{"type":"FeatureCollection","name":%b,"units":%b,"features":['
        file.write(head % (encode(layer.name), encode(units)))
        for number, (shape, values) in enumerate(layer.features):
            feature = {"type": "Feature", "geometry": geometry(shape), "properties": dict(zip(names, values))}
            file.write((b",\n" if number else b"\n") + encode(feature))
        file.write(b"\n]}\n")


def _point(point: Any) -> object:
    return point and {"type": "Point", "coordinates": point}


def _area(area: Any) -> object:
    import shapely

    return msgspec.Raw(shapely.to_geojson(shapely.orient_polygons(area)))
