"""A grid's columns as the bands of a GeoTIFF, in latitude and longitude."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring
from xml.sax.saxutils import escape

import numpy as np
import tifffile

from soilfuse_daemon.fields.files.layer import Field
from soilfuse_daemon.fields.grid import Raster
from soilfuse_drivers.io.output import replacing
from soilfuse_drivers.scans import Array

NO_DATA = -9999.0
_PIXEL_SCALE, _TIE_POINT, _GEO_KEYS, _GDAL_METADATA, _GDAL_NO_DATA = 33550, 33922, 34735, 42112, 42113
# Version 1.1.0 with three keys: a geographic model, whose pixels are areas, in EPSG:4326.
_WGS_84 = (1, 1, 0, 3, 1024, 0, 1, 2, 1025, 0, 1, 1, 2048, 0, 1, 4326)


def write_geotiff(
    raster: Raster, fields: Sequence[Field], columns: Sequence[Array], path: Path, outside: float = NO_DATA
) -> None:
    """`outside` is the value of a pixel that shows no cell."""
    filled = (np.nan_to_num(column.astype(np.float32), nan=NO_DATA) for column in columns)
    bands = np.array([raster.image(column, outside)[::-1] for column in filled])
    (south, west), (north_step, east_step) = raster.corner_deg(), raster.pixel_deg()
    tags = [
        (_PIXEL_SCALE, "d", 3, (east_step, north_step, 0.0), True),
        (_TIE_POINT, "d", 6, (0.0, 0.0, 0.0, west, south + len(raster.cells) * north_step, 0.0), True),
        (_GEO_KEYS, "H", len(_WGS_84), _WGS_84, True),
        (_GDAL_METADATA, "s", 0, _band_names(fields), True),
        (_GDAL_NO_DATA, "s", 0, f"{NO_DATA:g}", True),
    ]
    with replacing(path) as temporary:
        tifffile.imwrite(
            temporary,
            bands if len(bands) > 1 else bands[0],
            photometric="minisblack",
            planarconfig="separate" if len(bands) > 1 else None,
            compression="zlib",
            metadata=None,
            extratags=tags,
        )


def _band_names(fields: Sequence[Field]) -> bytes:
    """GDAL escapes these texts once more than XML needs."""
    root = Element("GDALMetadata")
    for band, field in enumerate(fields):
        for role, text in (("description", field.name), ("unittype", field.unit)):
            SubElement(root, "Item", name=role.upper(), sample=str(band), role=role).text = escape(text)
    return tostring(root, encoding="unicode").encode()
