import csv
import re

import pytest

from soilfuse_daemon.fields.files import gdal_writers
from soilfuse_daemon.prediction.resolver import Resolver
from support.gdal import ogrinfo, validate_geopackage
from support.processes import command, soilfuse
from support.results import PLANE, filling

NASTY = '=HYPERLINK("x"),\'é'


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
    command("export", "--state", state, "--job", "north", "--out", out := tmp_path / f"out.{ending}")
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
        command("export", "--state", state, "--out", tmp_path / "out.csv", *options)
        with (tmp_path / "out.csv").open(encoding="utf-8") as file:
            return [row["sample"] for row in csv.DictReader(file)]

    assert exported("--since", "2027-03-03T00:00Z") == ["renamed"]
    assert len(exported("--until", "2027-03-02T12:00+02:00")) == 3
    assert (
        "north, south"
        in soilfuse("export", "--state", state, "--job", "east", "--out", tmp_path / "none.csv", expect=2).stderr
    )
    assert not (tmp_path / "none.csv").exists()


def test_a_csv_export_tells_its_units_in_a_file_beside_it(state, tmp_path):
    command("export", "--state", state, "--out", tmp_path / "out.csv")
    assert "Clay: g/kg\nClay_lo: g/kg\n" in (tmp_path / "out.units.txt").read_text()
    assert (
        (tmp_path / "out.csv").read_text().startswith("sample,job,id,revision,time,mode,quality,flags,sensors,model,")
    )


@pytest.mark.parametrize("ending", ["gpkg", "zip"])
def test_an_export_of_several_pages_is_whole_and_cuts_no_text(tmp_path, ending, monkeypatch):
    monkeypatch.setattr(gdal_writers, "_PAGE_VALUES", 50)
    with filling(tmp_path / "state") as (_, add):
        for number in range(9):
            add({"Clay": number}, (number, 0), "é" * 11 * (number + 1))
    command("export", "--state", tmp_path / "state", "--out", out := tmp_path / f"out.{ending}")
    assert "Feature Count: 9" in (report := ogrinfo(out)) and f"= {'é' * 99}\n" in report
    if ending == "gpkg":
        validate_geopackage(out)
