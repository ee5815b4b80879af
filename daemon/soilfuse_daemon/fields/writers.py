"""Features as CSV, GeoJSON, GeoPackage or a zipped shapefile, in WGS 84. Each is written as its rows come."""

import csv
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from soilfuse_daemon.core.names import file_name
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.output import distinct_headings, replacing, spreadsheet_text

Point = tuple[float, float]  # longitude first
Feature = tuple[Sequence[Point], Sequence[Any]]  # no point, one point or an anticlockwise ring; and the values

_WGS_84 = (
    'GEOGCS["GCS_WGS_1984",DATUM["D_WGS_1984",SPHEROID["WGS_1984",6378137.0,298.257223563]],'
    'PRIMEM["Greenwich",0.0],UNIT["Degree",0.0174532925199433]]'
)


@dataclass(frozen=True)
class Field:
    name: str
    kind: type
    unit: str = ""
    longest: int = 80  # in bytes, for text


@dataclass(frozen=True)
class Layer:
    name: str
    fields: Sequence[Field]
    features: Iterable[Feature]
    is_polygons: bool = False


def write_layer(layer: Layer, path: Path) -> None:
    check_format(path)
    with replacing(path) as temporary:
        _WRITERS[path.suffix.lower()](layer, temporary)


def check_format(path: Path, others: Sequence[str] = ()) -> None:
    if path.suffix.lower() not in (*_WRITERS, *others):
        raise InputError(f"{path} has no ending that names a format. Give {', '.join([*others, *_WRITERS])}.")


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


def _write_geojson(layer: Layer, path: Path) -> None:
    names, encode = distinct_headings(field.name for field in layer.fields), msgspec.json.Encoder().encode
    units = {name: field.unit for name, field in zip(names, layer.fields) if field.unit}
    with path.open("wb") as file:
        file.write(
            b'{"type":"FeatureCollection","name":%b,"units":%b,"features":[' % (encode(layer.name), encode(units))
        )
        for number, (points, values) in enumerate(layer.features):
            shape = (
                {"type": "Polygon", "coordinates": [points]}
                if layer.is_polygons
                else {"type": "Point", "coordinates": points and points[0]}
            )
            feature = {"type": "Feature", "geometry": shape if points else None, "properties": dict(zip(names, values))}
            file.write((b",\n" if number else b"\n") + encode(feature))
        file.write(b"\n]}\n")


def _write_geopackage(layer: Layer, path: Path) -> None:
    from fudgeo import Field as Column
    from fudgeo import GeoPackage, SpatialReferenceSystem
    from fudgeo.geometry import Point as PointShape
    from fudgeo.geometry import Polygon

    # fudgeo puts names into SQL as they are, so only word characters reach it.
    names = distinct_headings((re.sub(r"\W+", "_", field.name) for field in layer.fields), taken=("fid", "geom"))
    kinds = {str: "TEXT", float: "DOUBLE", int: "INTEGER"}
    columns = [Column(name, kinds[field.kind]) for name, field in zip(names, layer.fields)]
    created = GeoPackage.create(path.with_suffix(".gpkg"), flavor="EPSG")
    with closing(created.connection) as connection:
        system = SpatialReferenceSystem("WGS 84", "EPSG", 4326, _WGS_84)
        table = created.create_feature_class(
            "cells" if layer.is_polygons else "points",
            system,
            "POLYGON" if layer.is_polygons else "POINT",
            fields=columns,
            spatial_index=False,
            geom_name="geom",
        )
        insert = f"INSERT INTO {table.name} VALUES (NULL{', ?' * (len(names) + 1)})"
        features = iter(layer.features)
        while page := list(islice(features, 2000)):
            shapes = [
                None
                if not points
                else Polygon([points], 4326)
                if layer.is_polygons
                else PointShape(x=points[0][0], y=points[0][1], srs_id=4326)
                for points, _ in page
            ]
            connection.executemany(insert, [(shape, *values) for shape, (_, values) in zip(shapes, page)])
        connection.commit()
        connection.execute("PRAGMA user_version = 10300")  # nothing of 1.4 is used, and older GDAL warns of it
    path.with_suffix(".gpkg").replace(path)


def _write_shapefile(layer: Layer, path: Path) -> None:
    import shapefile

    # Ten characters, of which the ending that tells a value from its bounds must survive.
    parts = [
        re.fullmatch(r"(.*?)(_lo|_hi|)", re.sub(r"\W+", "_", field.name, flags=re.ASCII)) for field in layer.fields
    ]
    names = distinct_headings((part[1][: 10 - len(part[2])] + part[2] for part in parts if part), 10)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        base = Path(folder) / file_name(layer.name)
        with shapefile.Writer(
            base, shapefile.POLYGON if layer.is_polygons else shapefile.POINT, encoding="utf-8"
        ) as writer:
            for name, field in zip(names, layer.fields):
                writer.field(
                    name, *{str: ("C", min(field.longest, 254)), float: ("N", 19, 8), int: ("N", 9, 0)}[field.kind]
                )
            for points, values in layer.features:
                if layer.is_polygons:
                    writer.poly([list(reversed(points))])  # a shapefile's rings run clockwise
                else:
                    writer.point(*points[0])
                writer.record(
                    *(
                        value.encode()[:254].decode(errors="ignore") if isinstance(value, str) else value
                        for value in values
                    )
                )
        base.with_suffix(".prj").write_text(_WGS_84)
        base.with_suffix(".cpg").write_text("UTF-8")
        legend = "".join(
            f"{name}: {field.name} {field.unit}".strip() + "\n" for name, field in zip(names, layer.fields)
        )
        (base.parent / "fields.txt").write_text(legend, encoding="utf-8")
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for part in sorted(base.parent.iterdir()):
                archive.write(part, part.name)


_WRITERS: dict[str, Callable[[Layer, Path], None]] = {
    ".csv": _write_csv,
    ".geojson": _write_geojson,
    ".gpkg": _write_geopackage,
    ".zip": _write_shapefile,
}
