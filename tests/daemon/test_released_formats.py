"""What each released format wrote, on emulators and synthetic soil. The files in released/ are never changed."""

import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from soilfuse_calibration import Model
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.migrations import FORMAT_VERSION
from support.facts import afresh, published
from support.processes import soilfuse
from support.station import SOILS, Lab, stored_results

RELEASED = Path(__file__).parent / "released"
BACKUPS = [f"backup-format-{version}.zip" for version in range(1, FORMAT_VERSION + 1)]


def numbers(by_attribute):
    return {name: value for name, value in by_attribute.items() if value is not None}


def raw_rows(state):
    tables = ["id, measurement, header, counts FROM scans", "* FROM messages", "* FROM outbox", "id, time FROM whites"]
    tables += ["number, id, job, sample, time, voided, message FROM measurements", "job, sample, lat FROM places"]
    with closing(sqlite3.connect(state / "store.sqlite")) as database:
        return [sorted(database.execute(f"SELECT {table}")) for table in tables]


@pytest.mark.parametrize("name", ["format-1.zip", *BACKUPS])
def test_a_store_and_its_model_open_whole_and_give_the_same_results(tmp_path, name):
    shutil.unpack_archive(RELEASED / name, tmp_path)
    rows, results = raw_rows(tmp_path), published(tmp_path)
    assert {result["model"] for result in results.values()} == {Model.load(tmp_path / "station.onnx").id}
    again = afresh(tmp_path)
    assert raw_rows(tmp_path) == rows
    assert again.keys() == results.keys()
    for key, result in results.items():
        for part in ("values", "lo", "hi", "extrapolated"):
            assert numbers(again[key].pop(part)) == pytest.approx(numbers(result.pop(part)), rel=1e-4)
        assert again[key] == result


@pytest.mark.parametrize("name", BACKUPS)
def test_a_backup_is_restored_and_its_station_carries_on(tmp_path, name):
    soilfuse("restore", RELEASED / name, "--config", tmp_path / "station.toml")
    before = stored_results(tmp_path / "state")
    first = {result["sample"]: result for result in reversed(before)}
    with Lab(tmp_path, visnir="asd").start() as lab:
        assert stored_results(lab.state) == before
        new = lab.measure("new", SOILS[3])
        assert (new.job, new.quality, new.model) == ("north", "ok", before[0]["model"])
        assert lab.do("unvoid", sample="voided").data.values == pytest.approx(first["voided"]["values"], rel=1e-4)
        lab.do("void", sample="kept", job="pruned")
        assert lab.do("unvoid", sample="kept", job="pruned").data.values == first["kept"]["values"]
        assert lab.do("relabel", sample="doubtful", to="renamed").data.flags == ["blank_failed"]
        assert lab.measure("B1").lat == lab.station.store.places.find("north", "B1").place[0]


def test_a_migration_that_is_killed_at_any_moment_loses_nothing(tmp_path):
    shutil.unpack_archive(RELEASED / BACKUPS[0], original := tmp_path / "original")
    with closing(sqlite3.connect(original / "store.sqlite")) as database, database:
        columns = "id, job, sample, kind, mode, time, preparation, lat, lon, fix_quality, speed_m_s, flags, stage"
        for _ in range(13):  # so that it takes long enough to be hit
            rows = f"SELECT NULL, {columns}, voided, revision, message FROM measurements WHERE mode = 'moving'"
            database.execute(f"INSERT INTO measurements {rows}")
    rows, rng, formats = raw_rows(original), random.Random(0), []
    program = "import pathlib, sys; from soilfuse_daemon.store import Store; print(flush=True); "
    program += "Store(pathlib.Path(sys.argv[1]))"
    whole_s = None
    for attempt in range(7):
        shutil.copytree(original, state := tmp_path / str(attempt))
        with subprocess.Popen([sys.executable, "-c", program, state], stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            started_s = time.monotonic()
            if whole_s:
                time.sleep(rng.uniform(0, whole_s))
                process.kill()
        whole_s = whole_s or time.monotonic() - started_s
        with closing(sqlite3.connect(state / "store.sqlite")) as database:
            formats += database.execute("PRAGMA user_version").fetchone()
        with Store(state) as store:
            assert store.problems() == []
        assert raw_rows(state) == rows
    assert set(formats) == {1, FORMAT_VERSION}
