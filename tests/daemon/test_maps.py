import csv
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from soilfuse_daemon.fields.field_map import attribute_map
from soilfuse_daemon.fields.grid import read_boundary
from soilfuse_daemon.prediction.resolver import Resolver
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.emulators.field import Vehicle
from soilfuse_drivers.errors import InputError
from support.processes import soilfuse
from support.results import PLANE, filling, long_survey
from support.survey import FIELD

NASTY = '=HYPERLINK("x"),\'é'


def ogrinfo(path, *options):
    program = shutil.which("ogrinfo") or pytest.skip("needs GDAL's ogrinfo")
    source = f"/vsizip/{path}" if path.suffix == ".zip" else path
    csv_options = ["-oo", "X_POSSIBLE_NAMES=lon", "-oo", "Y_POSSIBLE_NAMES=lat", "-oo", "AUTODETECT_TYPE=YES"] * (
        path.suffix == ".csv"
    )
    done = subprocess.run(
        [program, "-ro", "-al", *options, *csv_options, source], capture_output=True, text=True, check=True
    )
    assert not done.stderr
    return done.stdout


@pytest.fixture
def state(tmp_path):
    with filling(tmp_path / "state") as (store, add):
        values = {"Clay": 231.5, "Exchangeable calcium": 31.0, "Exchangeable cations": 62.0, "time": 1.0}
        add(values, (100, 50), NASTY)
        add(values, (0, 0), "rejected", flags=["unlike_library:xrf"])
        add(values, None, "nowhere", time="2027-03-03T09:00:00.000Z")
        add(values, (0, 9), "voided")
        add(values, (0, 9), "elsewhere", job="south")
        store.measurements.set_voided([4], True)
        store.measurements.relabel(3, "north", "renamed")
        Resolver(store).resolve_all()
    return tmp_path / "state"


@pytest.mark.parametrize("ending", ["csv", "geojson", "gpkg", "zip"])
def test_gdal_finds_the_right_place_count_and_values_in_every_export(state, tmp_path, ending):
    soilfuse("export", "--state", state, "--job", "north", "--out", out := tmp_path / f"out.{ending}")
    report = ogrinfo(out)
    assert f"Feature Count: {1 if ending == 'zip' else 3}" in report
    assert [*map(float, re.search(r"POINT \((\S+) (\S+)\)", report).groups())] == pytest.approx(
        PLANE.degrees(100.0, 50.0)[::-1], abs=1e-7
    )
    assert re.search(r"Clay \(Real\) = 231\.50*\n.*Clay_lo \(Real\) = 211\.50*\n", report)
    assert len(re.findall(r"Exchang.* \(\w+\) = (31|62)\.?0*\n", report.split("OGRFeature")[1])) == 2
    assert f"= {chr(39) * (ending == 'csv')}{NASTY}" in report and "voided" not in report
    assert ending == "csv" or "WGS 84" in report
    assert ending == "zip" or ("= renamed" in report and report.count("Clay (Real) = 231.5") == 2)


def test_since_and_until_select_by_the_time_measured(state, tmp_path):
    def exported(*options):
        soilfuse("export", "--state", state, "--out", tmp_path / "out.csv", *options)
        with (tmp_path / "out.csv").open(encoding="utf-8") as file:
            return [row["sample"] for row in csv.DictReader(file)]

    assert exported("--since", "2027-03-03T00:00Z") == ["renamed"]
    assert len(exported("--until", "2027-03-02T12:00+02:00")) == 3
    assert (
        "north, south"
        in soilfuse("export", "--state", state, "--job", "east", "--out", tmp_path / "none.csv", expect=2).stderr
    )
    assert not (tmp_path / "none.csv").exists()


def clay(metres):
    return np.array([FIELD.soil(*place).attributes()[0] for place in metres])


def survey(add, error=lambda true, place: 0, rejected=lambda place: False):
    rng = np.random.default_rng(0)
    for place in (Vehicle().pose(seconds)[:2] for seconds in range(0, 1250, 2)):
        true = clay([place])[0]
        flags = ["unlike_library:visnir"] * rejected(place)
        add({"Clay": true + error(true, place) + rng.normal(0, 10) + 9000 * len(flags)}, place, half=80, flags=flags)


def truth_of(field):
    return clay(np.column_stack(PLANE.metres(*field.grid.plane.degrees(*field.grid.centres.T))))


def test_fused_stops_lower_the_maps_error_and_its_uncertainty_holds(tmp_path):
    with filling(tmp_path) as (store, add), store.transaction():
        survey(add, lambda true, place: 25 - 0.25 * (true - 280) + 15 * np.sin(place[0] / 50))
        plain = attribute_map(store, Selection(), None, None, None)
        for number, place in enumerate(Vehicle().pose(seconds)[:2] for seconds in range(50, 1250, 110)):
            add(
                {"Clay": clay([place])[0] + np.random.default_rng(number).normal(0, 10)},
                place,
                f"stop-{number}",
                half=17,
            )
        corrected = attribute_map(store, Selection(), None, None, None)
    errors = [np.abs(field.values - truth_of(field)) for field in (plain, corrected)]
    assert np.sqrt(np.mean(errors[1] ** 2)) < 0.5 * np.sqrt(np.mean(errors[0] ** 2))
    assert np.mean(errors[0] < plain.half_widths) > 0.85 and np.mean(errors[1] < corrected.half_widths) > 0.85
    assert corrected.half_widths.mean() < 0.7 * plain.half_widths.mean()


def test_rejected_results_colour_nothing_and_their_ground_stays_blank(tmp_path):
    with filling(tmp_path) as (store, add), store.transaction():
        survey(add, rejected=lambda place: 70 < place[0] < 115)
        field = attribute_map(store, Selection(), "Clay", None, None)
    assert np.abs(field.values - truth_of(field)).max() < 60
    assert not ((field.grid.centres[:, 0] > 80) & (field.grid.centres[:, 0] < 100)).any()


@pytest.mark.parametrize("ending", ["geojson", "gpkg", "zip"])
def test_a_map_fills_its_boundary_and_gdal_opens_its_cells(tmp_path, ending):
    long_survey(tmp_path / "state", 2000)
    rings = [
        [PLANE.degrees(float(e), float(n))[::-1] for e, n in ((a, a), (b, a), (b, b), (a, b), (a, a))]
        for a, b in ((0, 200), (50, 100))
    ]
    (tmp_path / "field.geojson").write_text(
        json.dumps({"type": "Feature", "geometry": {"type": "Polygon", "coordinates": rings}})
    )
    outputs = ["--out", tmp_path / f"map.{ending}", "--out", tmp_path / "map.png"]
    soilfuse(
        "map",
        "--state",
        tmp_path / "state",
        "--attribute",
        "OC",
        "--boundary",
        tmp_path / "field.geojson",
        "--cell",
        10,
        *outputs,
    )
    report = ogrinfo(tmp_path / f"map.{ending}")
    assert "Geometry: Polygon" in report and "Feature Count: 375" in report
    values = [float(value) for value in re.findall(r"  OC \(Real\) = (\S+)", report)]
    assert len(values) == 375 and 160 < min(values) < max(values) < 345
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    assert ending == "gpkg" or len(read_boundary(tmp_path / f"map.{ending}")) == 375


def test_a_boundary_in_metres_is_refused(tmp_path):
    (tmp_path / "b.json").write_text(
        '{"type": "Polygon", "coordinates": [[[500000, 5600000], [500100, 5600000], [500100, 5600100]]]}'
    )
    with pytest.raises(InputError, match="longitude and latitude"):
        read_boundary(tmp_path / "b.json")
