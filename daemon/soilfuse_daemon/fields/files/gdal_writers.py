"""GeoPackages and shapefiles, through GDAL."""

import re
import tempfile
import warnings
import zipfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyogrio import raw

from soilfuse_daemon.core.names import file_name
from soilfuse_daemon.fields.files.layer import Feature, Layer
from soilfuse_drivers.io.output import distinct_headings
from soilfuse_drivers.scans import Array

_PAGE_VALUES = 300_000
_LONGEST_TEXT_BYTES = 254  # in a shapefile


def write_geopackage(layer: Layer, path: Path) -> None:
    names = distinct_headings((re.sub(r"\W+", "_", field.name) for field in layer.fields), taken=("fid", "geom"))
    units = {name: field.unit for name, field in zip(names, layer.fields) if field.unit}
    # Nothing of a later version is used, and older GDAL warns of one.
    options = {"dataset_options": {"VERSION": "1.2"}, "layer_options": {"SPATIAL_INDEX": "NO"}}
    _write(layer, path, names, "GPKG", layer=layer.table, layer_metadata=units, **options)


def write_shapefile(layer: Layer, path: Path) -> None:
    # Ten characters, of which the ending that tells a value from its bounds must survive.
    plain = (re.sub(r"\W+", "_", field.name, flags=re.ASCII) for field in layer.fields)
    parts = [re.fullmatch(r"(.*?)(_lo|_hi|)", name) for name in plain]
    names = distinct_headings((part[1][: 10 - len(part[2])] + part[2] for part in parts if part), 10)
    with tempfile.TemporaryDirectory(dir=path.parent) as name:
        folder = Path(name)
        shapes = folder / f"{file_name(layer.name, ascii_only=True)}.shp"
        _write(layer, shapes, names, "ESRI Shapefile", encoding="UTF-8")
        legend = [f"{name}: {field.name} {field.unit}".strip() + "\n" for name, field in zip(names, layer.fields)]
        (folder / "fields.txt").write_text("".join(legend), encoding="utf-8")
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for part in sorted(folder.iterdir()):
                archive.write(part, part.name)


def _write(source: Layer, path: Path, names: list[str], driver: str, **options: Any) -> None:
    features, is_first = iter(source.features), True
    while (page := list(islice(features, _PAGE_VALUES // len(names)))) or is_first:
        columns = [_column(field.kind, [values[i] for _, values in page]) for i, field in enumerate(source.fields)]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", f".*truncated to {_LONGEST_TEXT_BYTES} characters", RuntimeWarning)
            raw.write(
                path.resolve(),
                shapely.to_wkb(_shapes(source, page)),
                columns,
                names,
                driver=driver,
                geometry_type="MultiPolygon" if source.is_areas else "Point",
                crs="EPSG:4326",
                promote_to_multi=source.is_areas,
                append=not is_first,
                **options,
            )
        is_first = False


def _shapes(layer: Layer, page: Sequence[Feature]) -> Array:
    if layer.is_areas:
        return np.array([shape for shape, _ in page], object)
    places = np.array([point or (np.nan, np.nan) for point, _ in page]).reshape(-1, 2)
    return np.asarray(np.where(np.isnan(places[:, 0]), None, shapely.points(np.nan_to_num(places))))


def _column(kind: type, values: list[Any]) -> Array:
    """A missing number becomes NaN, which GDAL writes as null."""
    return np.array(values, {str: object, float: np.float64, int: np.int32}[kind])
