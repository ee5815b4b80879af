"""`prescribe` and `report`, on an L-shaped field with a hole, south of the equator and west of Greenwich."""

import re
import shlex
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pypdfium2
import pyproj
import pytest
import shapely

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import LocalPlane
from support import isoxml_readers
from support.data import PROJECT
from support.fields import Job, numbers, read_table, synthetic_field, track
from support.gdal import features, raster_values, validate_geopackage
from support.processes import command, soilfuse

PLANE = LocalPlane(-22.7, -47.6)
HOLE = shapely.Point(40, 50).buffer(14, quad_segs=3)
OUTLINE = shapely.Polygon([(-7, -6), (171, -9), (173, 87), (82, 83), (79, 187), (-8, 184)]).difference(HOLE)
PLACES = track(15, 180, 8)
NAME, CLIENT = "Müller's 北の畑 <&> $x$ " + "long name " * 5 + "end", "株式会社 山田農場"
RULE = """
product = "Lime"
unit = "t/ha"
rate = "CEC * (target - V) / (10 * prnt)"
[inputs]
CEC = "mmolc/dm3"
V = "%"
[settings]
target = "required"
prnt = 90
"""
ELLIPSOID = pyproj.Geod(ellps="WGS84")


def in_degrees(shape):
    return shapely.transform(shape, lambda metres: np.column_stack(PLANE.degrees(*metres.T)[::-1]))


def in_metres(shape):
    return shapely.transform(shape, lambda degrees: np.column_stack(PLANE.metres(*degrees.T[::-1])))


def hectares(shape):
    return ELLIPSOID.geometry_area_perimeter(shapely.orient_polygons(shape))[0] / 1e4


def surveyed(folder, is_scanned=lambda places: shapely.contains_xy(OUTLINE, *places.T)):
    field = synthetic_field(PLACES[is_scanned(PLACES)], PLANE)
    truth = np.column_stack([field.truth[:, 0] / 30, 25 + 1.2 * field.truth[:, 4], field.truth[:, 2]])
    job = Job(folder, replace(field, headings=["CEC (cmolc/dm3)", "V (%)", "pH"], truth=truth.round(2)), NAME)
    job.send(job.select(12))
    (folder / "field.geojson").write_text(shapely.to_geojson(in_degrees(OUTLINE)))
    (folder / "rule.toml").write_text(RULE)
    command(
        "job", NAME, "--client", CLIENT, "--farm", "Hof", "--boundary", folder / "field.geojson", "--state", job.state
    )
    return job


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return surveyed(tmp_path_factory.mktemp("plans"))


@pytest.fixture
def job(original, tmp_path):
    copy = object.__new__(Job)
    vars(copy).update(
        vars(original), folder=shutil.copytree(original.folder, tmp_path / "job"), state=tmp_path / "job/state"
    )
    return copy


def prescribe(job, *options, rule=None):
    """The plan's cells, and what was printed."""
    if rule:
        (job.folder / "rule.toml").write_text(rule)
    own = ["--rule", job.folder / "rule.toml", "--set", "target=70", "--out", job.folder / "plan.csv"]
    said = job.run("prescribe", *own, *options)
    return read_table(job.folder / "plan.csv"), said


def tonnes_said(said):
    return float(re.search(r"Lime: ([\d.]+) t on", said)[1])


def test_each_cells_rate_is_the_rule_at_the_maps_estimates_in_the_rules_units(job):
    (rows, said), cells = prescribe(job), job.map()[0]
    assert numbers(rows, "lat", "lon").tolist() == numbers(cells, "lat", "lon").tolist()
    cec, v = numbers(cells, "CEC", "V").T
    rate, lo, hi, areas = numbers(rows, "rate", "rate_lo", "rate_hi", "area_ha").T
    assert rate == pytest.approx(np.maximum(10 * cec * (70 - v) / 900, 0), abs=1e-4) and np.ptp(rate) > 1
    assert areas.sum() == pytest.approx(hectares(in_degrees(OUTLINE)), rel=1e-3)
    assert tonnes_said(said) == pytest.approx(rate @ areas, rel=1e-3) and f"on {areas.sum():.2f} ha" in said
    flat = np.average(10 * cec, weights=areas) * (70 - np.average(v, weights=areas)) / 900
    assert f"would be {flat:.3g} t/ha" in said and "flat rate is advised" not in said
    nearest = np.abs(job.field.degrees[:, None] - numbers(rows, "lat", "lon")).sum(axis=2).argmin(axis=1)
    true = np.maximum(10 * job.field.truth[:, 0] * (70 - job.field.truth[:, 1]) / 900, 0)
    assert np.mean((lo[nearest] <= true) & (true <= hi[nearest])) > 0.85
    v_lo, v_hi, cec_lo, cec_hi = numbers(cells, "V_lo", "V_hi", "CEC_lo", "CEC_hi").T
    propagated = np.hypot(cec * (v_hi - v_lo), (70 - v) * (cec_hi - cec_lo)) / 90
    assert (hi - lo)[lo > 0] == pytest.approx(propagated[lo > 0], rel=0.15)


@pytest.mark.parametrize("read", [isoxml_readers.by_python, isoxml_readers.by_node])
@pytest.mark.parametrize("grid", ["isoxml", "isoxml-1"])
def test_both_isoxml_readers_give_back_each_cells_rate_at_its_place(job, read, grid):
    rows, said = prescribe(job, "--format", grid, "--out", out := job.folder / "plan.zip")
    assert zipfile.ZipFile(out).namelist() == ["TASKDATA/TASKDATA.XML", "TASKDATA/GRD00001.bin"]
    task, (rates, areas) = read(out), numbers(rows, "rate", "area_ha").T
    assert task.at(numbers(rows, "lat", "lon")) / 1e5 == pytest.approx(rates, abs=1e-5 if grid == "isoxml" else 0.01)
    elsewhere = np.column_stack(
        PLANE.degrees(*np.array([(40, 50), (48, 56), (130, 140), (84, 120), (-30, 0)], float).T)
    )
    assert task.at(elsewhere).tolist() == [0] * 5 and task.outside == 0
    assert task.lost / 1e5 == pytest.approx(np.average(rates, weights=areas), abs=1e-4)
    (south, west), (north, east) = task.corner, task.corner + task.steps
    assert task.values.sum() / 1e5 * hectares(shapely.box(west, south, east, north)) == pytest.approx(
        tonnes_said(said), rel=0.01
    )
    assert in_metres(task.boundary).symmetric_difference(OUTLINE).area < 1
    assert task.names == [CLIENT, NAME[:32].strip()]


@pytest.mark.parametrize("ending", ["geojson", "gpkg"])
def test_gdal_gives_back_cells_that_tile_the_boundary(job, ending):
    rows, said = prescribe(job, "--out", out := job.folder / f"plan.{ending}")
    shapes, values = zip(*features(out))
    assert [each["rate"] for each in values] == numbers(rows, "rate")[:, 0].tolist()
    assert shapely.intersects_xy(shapes, *numbers(rows, "lon", "lat").T).all() and shapely.is_valid(shapes).all()
    assert in_metres(shapely.union_all(shapes)).symmetric_difference(OUTLINE).area < 2
    assert sum(hectares(shape) * each["rate"] for shape, each in zip(shapes, values)) == pytest.approx(
        tonnes_said(said), rel=0.002
    )
    if ending == "gpkg":
        validate_geopackage(out)


def test_gdal_gives_back_a_plan_and_a_map_from_geotiff(job):
    rows, _ = prescribe(job, "--out", job.folder / "plan.tif")
    places = numbers(rows, "lat", "lon")
    assert raster_values(job.folder / "plan.tif", places) == pytest.approx(numbers(rows, "rate")[:, 0], abs=1e-5)
    assert raster_values(job.folder / "plan.tif", [PLANE.degrees(40.0, 50.0)]) == [0]
    cells, _ = job.map("--out", job.folder / "map.tif")
    assert raster_values(job.folder / "map.tif", places, band=6) == pytest.approx(
        numbers(cells, "V_hi")[:, 0], rel=1e-6
    )
    assert raster_values(job.folder / "map.tif", [PLANE.degrees(130.0, 140.0)]) == [-9999]


@pytest.mark.parametrize(("width_m", "options"), [(12, []), (12, ["--set", "step=0.5"]), (24, ["--set", "step=0.25"])])
def test_a_shapefile_has_one_column_and_no_sliver_and_keeps_the_tonnes(job, width_m, options):
    rows, said = prescribe(job, "--out", out := job.folder / "plan.zip", "--width", width_m, *options)
    shapes, values = zip(*features(out))
    assert {key for each in values for key in each} == {"rate"} and 2 < len(shapes) < 40
    assert not shapely.is_empty(shapely.buffer(in_metres(np.array(shapes)), 0.1 - width_m / 2)).any()
    assert in_metres(shapely.union_all(shapes)).symmetric_difference(OUTLINE).area < 2
    assert sum(hectares(shape) * each["rate"] for shape, each in zip(shapes, values)) == pytest.approx(
        tonnes_said(said), rel=0.01
    )
    zone = shapely.STRtree(shapes).nearest(shapely.points(numbers(rows, "lon", "lat")))
    assert np.abs(np.array([each["rate"] for each in values])[zone] - numbers(rows, "rate")[:, 0]).mean() < 0.2


def test_blank_ground_gets_the_mean_up_to_a_fifth_and_then_needs_a_stated_rate(tmp_path):
    job = surveyed(tmp_path / "most", lambda places: shapely.contains_xy(OUTLINE, *places.T) & (places[:, 1] < 125))
    rows, said = prescribe(job)
    rates, lo, areas = numbers(rows, "rate", "rate_lo", "area_ha").T
    is_blank = np.isnan(lo)
    assert rates[is_blank] == pytest.approx(np.average(rates[~is_blank], weights=areas[~is_blank]), abs=1e-5)
    assert f"{areas[is_blank].sum():.3g} ha within the boundary are blank" in said
    rows, said = prescribe(
        job,
        "--set",
        f"least={np.quantile(rates, 0.8):.2f}",
        "--format",
        "isoxml",
        "--out",
        out := tmp_path / "plan.zip",
    )
    mean = np.average(numbers(rows, "rate")[~is_blank, 0], weights=areas[~is_blank])
    assert f"get 0 t/ha, the field's mean of {mean:.3g} t/ha after" in said
    assert isoxml_readers.by_python(out).lost / 1e5 == pytest.approx(mean, abs=1e-4)
    job = surveyed(tmp_path / "little", lambda places: places[:, 0] < 30)
    with pytest.raises(InputError, match=r"over a fifth.*--set blank="):
        prescribe(job)
    rates, lo = numbers(prescribe(job, "--set", "blank=1.5")[0], "rate", "rate_lo").T
    assert set(rates[np.isnan(lo)]) == {1.5}
    command("job", NAME, "--boundary", "", "--state", job.state)
    rows, said = prescribe(job, "--set", "blank=1.5")
    assert len(rows) == len(job.map()[0]) and "no boundary" in said


@pytest.mark.parametrize(
    ("written", "cause", "lab_options", "options"),
    [
        ('pH = "%"', "has no unit.*--unit pH=UNIT", ["--unit", "pH=%"], []),
        ('CEC = "cmolc/kg"', "--set density=VALUE", [], ["--set", "density=1.2"]),
        ('CEC = "mg/dm3"', "cannot be converted", None, None),
        ('CEC = ""', "cannot be converted", None, None),
        ('pH = { unit = "", method = "water" }', 'say so.*--method "pH=water"', ["--method", "pH=H2O"], []),
        ('pH = { unit = "", depth = 20 }', "--depth 0-20", ["--depth", "0–20 cm"], []),
        ('CTC = "cmolc/dm3"', "--input CTC=NAME", [], ["--input", "CTC=cec"]),
        ('K2O = { unit = "cmolc/dm3", attribute = "CEC" }', "element and the other its oxide", None, None),
    ],
)
def test_what_does_not_fit_the_rule_is_refused_and_the_advice_works(job, written, cause, lab_options, options):
    rule = (
        f'product = "Lime"\nunit = "t/ha"\nrate = "{written.split()[0]}"\n[inputs]\n{written}\n[settings]\ntarget = 1'
    )
    with pytest.raises(InputError, match=cause):
        prescribe(job, rule=rule)
    assert not (job.folder / "plan.csv").exists()
    if lab_options is not None:
        job.run("lab", job.folder / "lab.csv", *lab_options)
        rates = numbers(prescribe(job, *options)[0], "rate")
        if "density=1.2" in options:
            assert rates == pytest.approx(numbers(job.map()[0], "CEC") / 1.2, abs=1e-5)


def test_a_rule_may_give_an_oxide_any_name(job):
    (job.folder / "oxide.csv").write_text((job.folder / "lab.csv").read_text().replace("V (%)", "P2O5 (mg/kg)"))
    job.run("lab", job.folder / "oxide.csv")
    rule = RULE.replace('V = "%"', 'V = { unit = "mg/kg", attribute = "P2O5" }')
    assert numbers(prescribe(job, rule=rule)[0], "rate").max() > 1


def test_ph_in_calcium_chloride_is_not_taken_for_ph_in_water(job):
    job.run("lab", job.folder / "lab.csv", "--method", "pH=CaCl2")
    options = ["--set", "target=6.5", "--set", "cao_percent=50", "--input", "Clay=20", "--input", "OM=3"]
    with pytest.raises(InputError, match="by the method water, and the lab's is stated as CaCl2"):
        job.run("prescribe", "--rule", "lime-ph-clay", *options, "--out", job.folder / "plan.csv")


def test_a_map_that_is_no_better_than_the_mean_advises_a_flat_rate_and_a_bag_set_aside_is_named(job):
    bags = job.field.rows_of(row["id"] for row in read_table(job.folder / "lab.csv"))
    values = job.field.truth[bags].copy()
    values[:, 0], values[:, 1] = 8.0, np.resize([44, 52, 47, 55, 50], len(bags))
    values[3, 1] = 4
    job.send(bags, values=values)
    rows, said = prescribe(job)
    assert rows and "A flat rate is advised" in said and f"set aside {job.field.ids[bags[3]]}," in said


def test_the_report_has_every_part_and_prints_names_whole_in_their_own_letters(job, caplog):
    options = ["--rule", job.folder / "rule.toml", "--set", "target=70"]
    said = job.run("report", *options, "--out", out := job.folder / "report.pdf")
    with pypdfium2.PdfDocument(out) as document:
        pages = [" ".join(page.get_textpage().get_text_range().split()) for page in document]
    assert len(pages) == 6 and not caplog.records
    assert all(text in pages[0] for text in (CLIENT, NAME, "Hof", f"{hectares(in_degrees(OUTLINE)):.2f} ha within"))
    for page in pages[1:4]:
        assert re.search(r"\d+ m\b", page) and all(
            text in page for text in ("Hectares", "How far to trust it", "N ", "Bag")
        )
        assert sum(map(float, re.findall(r"(\d+\.\d\d) \d+%", page))) == pytest.approx(OUTLINE.area / 1e4, abs=0.03)
    assert f"{tonnes_said(said):g} t" in pages[4]
    assert all(
        f"{row['id']} {float(row['CEC (cmolc/dm3)']):g} " in pages[5] for row in read_table(job.folder / "lab.csv")
    )


def test_the_readmes_way_from_the_demo_to_taskdata_and_the_report(tmp_path, model_path):
    text = (PROJECT / "README.md").read_text(encoding="utf-8")
    block = next(each for each in re.findall(r"```sh\n(.*?)```", text, re.DOTALL) if "prescribe" in each)
    for line in block.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        soilfuse(*words[1:], *(["--model", model_path] if words[1] == "demo" else []), cwd=tmp_path)
    assert isoxml_readers.by_python(tmp_path / "lime.zip").values.max() > 0
    assert (tmp_path / "report.pdf").read_bytes().startswith(b"%PDF")
