"""Boundaries and points as farmers have them. The system's GDAL writes the files."""

import json
import zipfile

import numpy as np
import pytest
import shapely

from soilfuse_daemon.core.names import file_name
from soilfuse_daemon.fields.boundary import BoundaryFile
from soilfuse_drivers.errors import InputError
from support.fields import Job, numbers, read_table, synthetic_field, track
from support.gdal import gdal
from support.processes import command
from support.results import PLANE

FIELD = synthetic_field(track(6, 96, 8))
OUTLINE = shapely.box(-6, -6, 66, 102).difference(shapely.box(20, 30, 40, 50))
NO_SCANS = np.empty((0, 2))


def in_degrees(shape):
    return shapely.transform(shape, lambda metres: np.column_stack(PLANE.degrees(*metres.T)[::-1]))


def geojson(path, *parcels):
    """Each parcel is a shape in metres, and its columns."""
    features = [
        {"type": "Feature", "geometry": in_degrees(shape).__geo_interface__, "properties": own}
        for shape, own in parcels
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def converted(source, name, *options):
    gdal("ogr2ogr", *options, source.with_name(name), source)
    return source.with_name(name)


def zipped(path, files, folder=""):
    with zipfile.ZipFile(path, "w") as archive:
        for each in files:
            archive.write(each, folder + each.name.upper())
            archive.writestr(f"__MACOSX/._{each.name}", "resource fork")
    return path


def misfit_m2(path, wanted=OUTLINE, name=None, scans=FIELD.degrees):
    found = BoundaryFile(path, name).choose(scans)
    return (
        shapely.transform(found, lambda degrees: np.column_stack(PLANE.metres(*degrees.T[::-1])))
        .symmetric_difference(wanted)
        .area
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("f.shp", ["-t_srs", "EPSG:32631"]),
        ("f.shp", ["-t_srs", "EPSG:31370", "-dim", "XYZM"]),  # another datum, with heights
        ("f.shp", ["-t_srs", "EPSG:4230"]),  # another datum, in degrees
        ("f.gpkg", ["-t_srs", "EPSG:3035"]),  # whose north comes first
        ("f.geojson", ["-t_srs", "EPSG:25831"]),
        ("f.kml", ["-f", "KML"]),
        ("f.kmz", ["-f", "LIBKML"]),
    ],
)
def test_an_outline_with_a_hole_is_the_same_in_any_format_projection_and_datum(tmp_path, name, options):
    path = converted(geojson(tmp_path / "source.json", (OUTLINE, {"name": "Müller"})), name, *options)
    assert misfit_m2(path) < 0.01 * OUTLINE.area
    if path.suffix == ".shp":
        assert (
            misfit_m2(zipped(tmp_path / "z.zip", tmp_path.glob("f.*"), "export/"), name="müller") < 0.01 * OUTLINE.area
        )


def test_a_terminals_export_may_keep_its_fields_in_other_files(tmp_path):
    def ring(kind, shape):
        points = "".join(f'<PNT A="10" C="{lat}" D="{lon}"/>' for lon, lat in in_degrees(shape).exterior.coords[:-1])
        return f'<LSG A="{kind}">{points}</LSG>'

    pond, folder = shapely.box(0, 60, 9, 70), tmp_path / "TASKDATA"
    folder.mkdir()
    (folder / "TASKDATA.XML").write_text(
        '<ISO11783_TaskData VersionMajor="4"><XFR A="PFD00000" B="1"/></ISO11783_TaskData>'
    )
    rings = ring(1, OUTLINE) + ring(2, shapely.box(20, 30, 40, 50))
    polygons = f'<PLN A="1">{rings}</PLN><PLN A="3">{ring(1, pond)}</PLN>'
    (folder / "PFD00000.XML").write_text(
        f'<XFC><PFD A="PFD-1" C="a" P094_X="1">{polygons}</PFD><PFD A="PFD-2" C="b"/></XFC>'
    )
    for path in (folder / "TASKDATA.XML", folder, zipped(tmp_path / "usb.zip", folder.iterdir(), "TASKDATA/")):
        assert misfit_m2(path, OUTLINE.difference(pond)) < 1
    (folder / "PFD00000.XML").unlink()
    with pytest.raises(InputError, match=r"PFD00000\.XML, which is not beside it"):
        BoundaryFile(folder)


def test_a_whole_farms_file_gives_the_field_that_was_surveyed_or_named(tmp_path):
    beside, far = shapely.box(-6, 95, 300, 300).difference(shapely.box(-6, -6, 66, 95)), shapely.box(2000, 0, 2100, 100)
    own = shapely.box(-6, -6, 66, 95)
    parcels = [(beside, "Nord", 12), (own, "12", 0.7), (far, "Nord", 1), (shapely.box(-50, -50, 2200, 400), "All", 99)]
    path = geojson(
        tmp_path / "farm.json",
        *((shape, {"ha": ha, "farm name": "Hof", "Schlag": name}) for shape, name, ha in parcels),
    )
    assert misfit_m2(path, own) < 1 and misfit_m2(path, own, "12", NO_SCANS) < 1 and misfit_m2(path, beside, "nord") < 1
    with pytest.raises(InputError, match=r"4 fields: Nord, 12, All\. Name"):
        misfit_m2(path, scans=NO_SCANS)
    with pytest.raises(InputError, match='no field "Süd"'):
        misfit_m2(path, name="Süd")


def test_an_outline_that_crosses_itself_or_is_a_closed_line_is_mended(tmp_path):
    looped = shapely.Polygon([(-6, -6), (66, -6), (66, 102), (-7, 102), (-7, 103), (-6, 103)])
    assert misfit_m2(geojson(tmp_path / "a.json", (looped, {})), shapely.box(-6, -6, 66, 102)) < 2
    assert (
        misfit_m2(
            geojson(tmp_path / "b.json", (shapely.LineString(OUTLINE.exterior), {})), shapely.box(-6, -6, 66, 102)
        )
        < 1
    )


def test_what_cannot_be_placed_is_refused_with_its_cause(tmp_path):
    path = converted(geojson(tmp_path / "source.json", (OUTLINE, {"id": 1})), "f.shp", "-t_srs", "EPSG:4230")
    unknown = 'GEOGCS["Old",DATUM["D_Old",SPHEROID["Old",6378388,297]],PRIMEM["Greenwich",0],UNIT["Degree",0.01745329]]'
    path.with_suffix(".prj").write_text(unknown)
    in_metres = converted(tmp_path / "source.json", "m.shp", "-t_srs", "EPSG:32631")
    in_metres.with_suffix(".prj").unlink()
    converted(tmp_path / "source.json", "x.shp").with_suffix(".shx").unlink()
    (tmp_path / "cut.kml").write_text("<kml><Placemark>")
    (tmp_path / "other.geojson").write_text(
        '<OGRVRTDataSource><OGRVRTLayer name="a"><SrcDataSource>source.json</SrcDataSource>'
        "</OGRVRTLayer></OGRVRTDataSource>"
    )
    causes = {
        path: "cannot be tied to WGS 84",
        in_metres: r"\.prj file",
        tmp_path / "x.shp": r"lacks its \.shx",
        tmp_path / "cut.kml": "cannot be read",
        tmp_path / "other.geojson": "cannot be read",
        tmp_path / "absent.shp": "absent.shp",
        geojson(tmp_path / "far.json", (shapely.box(900, 0, 990, 90), {})): "No scan lies within",
        geojson(tmp_path / "point.json", (shapely.Point(0, 0), {})): "holds no polygon",
    }
    for file, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            misfit_m2(file)


@pytest.mark.parametrize(
    ("case", "west", "east"),
    [
        ("utm/field.shp", 3.7998, 3.8008),
        ("kml/field.kml", 3.7998, 3.8008),
        ("isoxml/TASKDATA.XML", 3.7998, 3.8008),
        ("whole-farm/farm.geojson", 3.7998, 3.8008),
        ("other-datum/field.shp", 3.7985, 3.8025),
    ],
)
def test_the_boundary_cases(data, case, west, east):
    found = BoundaryFile(data.parent / "cases" / f"boundary-{case}").choose(FIELD.degrees)
    assert found.bounds == pytest.approx((west, 50.9798, east, 50.982), abs=2e-5)


def test_a_job_keeps_its_boundary_and_a_polygon_with_no_scan_stays_blank(tmp_path):
    job = Job(tmp_path, FIELD)
    job.send(job.select(6))
    path = geojson(tmp_path / "field.json", (shapely.MultiPolygon([OUTLINE, shapely.box(70, 0, 90, 50)]), {}))
    said = command("job", "north", "--boundary", path, "--client", "Müller", "--state", job.state)
    path.unlink()
    assert "0.84 ha" in said and "Müller" in command("jobs", "--state", job.state)
    east, north = PLANE.metres(*numbers(job.map()[0], "lat", "lon").T)
    assert shapely.contains_xy(OUTLINE, east, north).all() and len(east) == pytest.approx(OUTLINE.area / 25, rel=0.1)


@pytest.mark.parametrize(
    ("name", "options"), [("p.shp", ["-t_srs", "EPSG:32631"]), ("p.kml", ["-f", "LIBKML"]), ("p.gpkg", [])]
)
def test_positions_come_from_the_same_formats(tmp_path, name, options):
    job = Job(tmp_path, FIELD[:2], mode="station")
    source = geojson(
        tmp_path / "source.json", *((shapely.Point(9 * n, 500), {"Name": f"s{n}", "depth": 20}) for n in (1, 2))
    )
    job.run("positions", converted(source, name, *options))
    job.run("samples", "--out", tmp_path / "samples.csv")
    found = np.column_stack(PLANE.metres(*numbers(read_table(tmp_path / "samples.csv"), "lat", "lon").T))
    assert found == pytest.approx(np.array([(9, 500), (18, 500)]), abs=0.01)


def test_a_files_name_keeps_its_letters():
    assert (
        file_name("Müller/北の畑: 2") == "Müller_北の畑_2"
        and file_name("Müller Straße", ascii_only=True) == "Muller_Strasse"
    )


def test_a_driven_outline_leaves_no_crumbs(tmp_path):
    turns = np.linspace(0, 2 * np.pi, 2000)
    driven = 100 * np.column_stack([np.cos(turns), np.sin(turns)]) + np.random.default_rng(0).normal(0, 0.3, (2000, 2))
    outline = BoundaryFile(geojson(tmp_path / "driven.geojson", (shapely.Polygon(driven), {}))).choose(NO_SCANS)
    assert shapely.get_num_geometries(outline) == 1


def test_parcels_that_are_joined_and_parts_that_are_left_out_are_told(tmp_path, caplog):
    west = shapely.box(-6, -6, 30, 102).union(shapely.box(900, 0, 936, 108))
    farm = geojson(
        tmp_path / "farm.geojson", (west, {"name": "west"}), (shapely.box(30, -6, 66, 102), {"name": "east"})
    )
    BoundaryFile(farm).choose(FIELD.degrees)
    assert "one field: west, east" in caplog.text and "33 % of the field's area" in caplog.text
