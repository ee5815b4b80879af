"""The features of a GIS file, in WGS 84: shapefiles, zipped or not, KML, KMZ, GeoPackage, GeoJSON and ISOXML."""

import re
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import pyogrio
import pyproj
import shapely
from pyogrio import raw
from pyogrio.errors import DataLayerError, DataSourceError

from soilfuse_daemon.fields.files.isoxml_fields import read_isoxml_fields
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.text import decode, read_bytes
from soilfuse_drivers.scans import Array

MOST_BYTES = 500_000_000
_DRIVERS = {"ESRI Shapefile", "LIBKML", "KML", "GPKG", "GeoJSON", "ESRIJSON"}
_IN_AN_ARCHIVE = (".shp", ".kml", ".gpkg", ".geojson")
_TASK_DATA = "taskdata.xml"
_SHAPES_AT_ONCE = 100
_DEEPEST_NESTING = 100
_LIKE_WGS_84_M = 6378137.0  # a datum on an ellipsoid of this size is within a metre or two of WGS 84


@dataclass(frozen=True, eq=False)
class Features:
    """One layer: shapely geometries, longitude first, and each column's values as text."""

    shapes: Array
    columns: dict[str, list[str]]


def read_features(path: Path) -> list[Features]:
    if path.is_dir():
        return _read_folder(path, path)
    if not path.is_file() or path.stat().st_size > MOST_BYTES:
        read_bytes(path, MOST_BYTES)  # which names the cause
    if path.suffix.lower() in (".zip", ".kmz"):
        with tempfile.TemporaryDirectory() as folder:
            _unpack(path, Path(folder))
            return _read_folder(Path(folder), path)
    return list(_read_file(path, str(path)))


def _unpack(path: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > MOST_BYTES:
                raise InputError(
                    f"{path} unpacks to over the limit of {MOST_BYTES // 10**6} MB. Export only this farm."
                )
            # A Mac adds a hidden twin of each file.
            archive.extractall(folder, [name for name in archive.namelist() if PurePosixPath(name).name[:2] != "._"])
    except (zipfile.BadZipFile, EOFError, zlib.error, RuntimeError) as error:
        raise InputError(f"{path} is a damaged or locked zip file: {error}. Copy it again.") from error


def _read_folder(folder: Path, shown: Path) -> list[Features]:
    files = sorted(each for each in folder.rglob("*") if each.is_file())
    files = [each for each in files if each.suffix.lower() in _IN_AN_ARCHIVE or each.name.lower() == _TASK_DATA]
    if not files:
        raise InputError(f"{shown} holds no shapefile, KML, GeoPackage, GeoJSON or TASKDATA.XML.")
    return [layer for each in files for layer in _read_file(each, f"{each.name} in {shown}")]


def _read_file(path: Path, name: str) -> Iterator[Features]:
    ending = path.suffix.lower()
    if ending == ".xml":
        names, shapes = read_isoxml_fields(path, name)
        yield Features(np.array(shapes, object), {"name": names})
    elif ending in (".shp", ".shx", ".dbf", ".prj", ".kml", ".gpkg"):
        yield from _read_with_gdal(path.with_suffix(".shp") if ending == ".prj" else path, name)
    else:
        text = decode(read_bytes(path, MOST_BYTES), path)
        if re.match(rf"(\s*[\[{{]){{{_DEEPEST_NESTING}}}", text):
            raise InputError(f"{name} is nested over the limit of {_DEEPEST_NESTING} levels. Export it again.")
        with tempfile.TemporaryDirectory() as folder:  # GDAL takes only UTF-8
            (copy := Path(folder) / "features.geojson").write_text(text, encoding="utf-8")
            del text
            yield from _read_with_gdal(copy, name)


def _read_with_gdal(path: Path, name: str) -> Iterator[Features]:
    pyogrio.set_gdal_config_options({"OGR_GEOMETRY_ACCEPT_UNCLOSED_RING": True})
    try:
        with warnings.catch_warnings(action="ignore"):  # of heights, measures and open rings, which do no harm
            for layer, kind in pyogrio.list_layers(path.resolve()):
                if pyogrio.read_info(path.resolve(), layer)["driver"] not in _DRIVERS:  # another may name any source
                    raise DataSourceError("it is of another format")
                if kind is not None:
                    meta, _, geometry, columns = raw.read(path.resolve(), layer, force_2d=True, datetime_as_string=True)
                    shapes = _in_wgs_84(geometry, meta["crs"], name)
                    yield Features(shapes, {key: [*map(_text, column)] for key, column in zip(meta["fields"], columns)})
    except (DataSourceError, DataLayerError, UnicodeDecodeError, shapely.errors.ShapelyError) as error:
        cause = str(error).replace(str(path.resolve()), path.name).partition(";")[0].rstrip(". ")
        if ".shx" in cause:
            raise InputError(f"{name} lacks its .shx file. Give the shapefile with all of its parts.") from error
        raise InputError(
            f"{name} cannot be read as a shapefile, KML, GeoPackage or GeoJSON: {cause}. Export it again."
        ) from error


def _text(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else f"{value:.15g}"
    return "" if value is None else str(value).strip()


def _in_wgs_84(binary: Array, crs: str | None, name: str) -> Array:
    """Each shape takes the place of its well-known binary, a page at a time, since a farm's file can be large."""
    transformer = _transformer(crs, name) if crs and "undefined" not in crs[:40].lower() else None
    for start in range(0, len(binary), _SHAPES_AT_ONCE):
        shapes = shapely.from_wkb(binary[start : start + _SHAPES_AT_ONCE], on_invalid="fix")
        if transformer:
            shapes = shapely.transform(shapes, transformer.transform, interleaved=False)
        _check_degrees(shapes, name)
        binary[start : start + _SHAPES_AT_ONCE] = shapes
    return binary


def _check_degrees(shapes: Array, name: str) -> None:
    if not (np.abs(shapely.get_coordinates(shapes)) <= (360, 90)).all():
        raise InputError(
            f"{name} is not in longitude and latitude, and does not say rightly what it is in. "
            "Give its .prj file with it, or save it as WGS 84 (EPSG:4326)."
        )


def _transformer(text: str, name: str) -> pyproj.Transformer:
    """Left to itself, PROJ treats a datum that it does not know as WGS 84, which can be 200 m out."""
    pyproj.network.set_network_enabled(False)  # type: ignore[attr-defined]
    try:
        crs = pyproj.CRS(text)
        is_modern = crs.ellipsoid is not None and crs.ellipsoid.semi_major_metre == _LIKE_WGS_84_M
        return pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True, allow_ballpark=is_modern)
    except pyproj.exceptions.ProjError as error:
        raise InputError(
            f"{name} is in a coordinate system that cannot be tied to WGS 84. Save it as WGS 84 (EPSG:4326)."
        ) from error
