"""Files from a phone, and to one."""

import zipfile

import pyogrio.raw
import pytest
import shapely

from support.fields import write_table
from support.page_client import PageClient
from support.processes import free_port, soilfuse
from support.station import Lab, stored_results

RULE = 'product = "Lime"\nunit = "t/ha"\nrate = "7 - pH"\n[inputs]\npH = ""\n'


@pytest.fixture
def lab(tmp_path, model_path):
    mqtt = {"host": "127.0.0.1", "port": free_port(), "username": "crew", "password": "open sesame"}
    with Lab(tmp_path, None, "asd", model_path, web={"port": 0}, mqtt=mqtt) as lab:
        yield lab.start()


@pytest.fixture
def client(lab):
    return PageClient(lab.station.page_link)


def test_an_upload_stays_in_its_folder_and_leaves_room_for_scans(lab, client, monkeypatch):
    for name in ("../store.sqlite", "..", "", "a\\b", "c:d"):
        assert client.upload(name, b"x")[1]["status"] == "refused"
    assert client.upload("lab.csv", b"x", upload="..")[1]["status"] == "refused"
    assert client.upload("Böden (2).csv", b"x")[1]["status"] == "ok"
    assert [path.name for path in (lab.state / "uploads").glob("*/*")] == ["Böden (2).csv"]
    monkeypatch.setattr(lab.station.store, "free_bytes", lambda: 100_000_000)
    assert "too little room" in client.upload("lab.csv", b"x")[1]["message"]


def test_a_shapefiles_parts_make_a_boundary(client, tmp_path):
    (folder := tmp_path / "farm").mkdir()
    outline = shapely.box(500_000, 5_700_000, 500_200, 5_700_100)
    pyogrio.raw.write(folder / "a.shp", shapely.to_wkb([outline]), [], [], geometry_type="Polygon", crs="EPSG:32632")
    job = {"job": "north", "is_new": True, "client": "Müller", "farm": ""}
    assert client.task("SaveJob", *folder.iterdir(), **job)["status"] == "ok"
    (ring,) = client.lookup("job", job="north")["boundary"]
    assert shapely.Polygon(ring).bounds == pytest.approx((9.0, 51.4512, 9.0029, 51.4521), abs=1e-4)


def test_a_labs_file_is_known_by_its_own_name(lab, client, tmp_path):
    lab.measure("A1")
    file = write_table(tmp_path / "results.csv", ["id", "Clay"], [["A1", 200]])
    assert client.task("TakeLab", file, job="default")["status"] == "ok"
    assert "uploads" not in str(lab.station.store.lab.of("default"))
    file.write_text("id,Clay\nA1,200\nA2,3?\nA3,100\n")
    assert client.task("TakeLab", file, job="default")["message"].startswith("results.csv, row 3")


def test_a_backup_from_the_page_restores_with_the_crews_rule_and_holds_no_secret(lab, client, tmp_path):
    lab.measure("A1")
    (rule := tmp_path / "our lime.toml").write_text("rate = ")
    assert client.task("KeepRule", rule)["status"] == "refused"
    rule.write_text(RULE)
    name = client.task("KeepRule", rule)["data"]["name"]
    assert client.lookup("rules")[name]["rate"] == "7 - pH"
    (lab.state / "web-token").write_text("open sesame")
    backup = client.download(client.task("Backup"), tmp_path / "backup.zip")
    with zipfile.ZipFile(backup) as archive:
        assert [each for each in archive.namelist() if b"sesame" in archive.read(each)] == []
    lab.stop()
    lost = lab.state.rename(tmp_path / "lost")
    soilfuse("restore", backup, "--config", tmp_path / "restored.toml")
    assert stored_results(lab.state)[:1] == stored_results(lost) != []
    assert (lab.state / "rules" / name).read_text() == RULE
    assert (lab.state / "station.onnx").read_bytes() == (lost / "station.onnx").read_bytes()
