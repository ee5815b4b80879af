"""The system's own GDAL, which is another build and version than the one that soilfuse writes with."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import shapely

_VALIDATOR = Path("/usr/lib/python3/dist-packages/osgeo_utils/samples/validate_gpkg.py")


def gdal(program, *arguments, **options):
    """Its output. A warning is a failure."""
    path = shutil.which(program) or pytest.skip(f"needs GDAL's {program}")
    done = subprocess.run([path, *map(str, arguments)], capture_output=True, text=True, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def _source(path):
    return f"/vsizip/{path}" if path.suffix == ".zip" else path


def ogrinfo(path, *options):
    if path.suffix == ".csv":
        options += ("-oo", "X_POSSIBLE_NAMES=lon", "-oo", "Y_POSSIBLE_NAMES=lat", "-oo", "AUTODETECT_TYPE=YES")
    return gdal("ogrinfo", "-ro", "-al", *options, _source(path))


def features(path):
    """Each one's shape and properties."""
    found = json.loads(gdal("ogr2ogr", "-f", "GeoJSON", "/vsistdout/", _source(path)))["features"]
    return [(shapely.geometry.shape(each["geometry"]), each["properties"]) for each in found]


def raster_values(path, degrees, band=1):
    places = "".join(f"{lon} {lat}\n" for lat, lon in degrees)
    lines = gdal("gdallocationinfo", "-valonly", "-wgs84", "-b", band, path, input=places).splitlines()
    return [float(line or "nan") for line in lines]


def validate_geopackage(path):
    if not _VALIDATOR.exists():
        pytest.skip("needs GDAL's GeoPackage validator")
    assert gdal("/usr/bin/python3", _VALIDATOR, "-k", "--extra", "--warning-as-error", path) == ""
