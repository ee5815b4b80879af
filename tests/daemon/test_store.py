import shutil
import sqlite3
import subprocess
import threading
from contextlib import closing
from datetime import timedelta

import numpy as np
import pytest

from soilfuse_daemon.store import Store
from soilfuse_drivers.errors import InputError
from support.processes import soilfuse, wait_for
from support.station import Lab, stored_results


@pytest.fixture
def lab(tmp_path, model_path):
    with Lab(tmp_path, model=model_path) as lab:
        yield lab


def test_a_newer_store_is_refused_and_left_alone(lab):
    lab.start().stop()
    with closing(sqlite3.connect(lab.state / "store.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    content = (lab.state / "store.sqlite").read_bytes()
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        lab.start()
    assert (lab.state / "store.sqlite").read_bytes() == content


def test_scans_come_back_exactly_as_they_were_stored(lab):
    lab.start().do("reference")
    scan, store = lab.station.instruments.visnir.instrument.read(3), lab.station.store
    store.scans.add(9, scan)
    with Store(lab.state) as other:
        (taken,) = map(other.scans.load, other.scans.of(9))
    np.testing.assert_equal(vars(taken.scan), vars(scan))


def test_a_second_daemon_on_the_same_store_is_refused(lab):
    lab.start()
    assert "already running" in soilfuse("run", "--config", lab.write_config(), expect=2).stderr
    assert lab.status()


def test_a_damaged_store_is_kept_and_a_new_stream_begins(lab):
    stream = lab.start().measure("a").stream
    lab.stop()
    damaged = b"\xff" * 200 + (lab.state / "store.sqlite").read_bytes()[200:]
    (lab.state / "store.sqlite").write_bytes(damaged)
    result = lab.start().measure("b")
    assert result.seq == 1 and result.stream != stream and "damaged" in lab.warnings()["store"]
    assert [path.read_bytes() for path in lab.state.glob("damaged-*/store.sqlite")] == [damaged]


def test_a_sample_cut_off_by_a_crash_keeps_its_finished_scans(lab):
    with lab.daemon() as daemon:
        obey = lab.obey
        lab.obey = lambda prompt: daemon.kill() if "2 of 2), close" in prompt["text"] else obey(prompt)
        with pytest.raises(Exception, match="stopped in mid-command"):
            lab.ask("measure", sample="a")
    lab.start()
    (result,) = stored_results(lab.state)
    assert (lab.count("scans"), result["sensors"], result["quality"], "interrupted" in result["flags"]) == (
        4,
        ["visnir", "xrf"],
        "degraded",
        True,
    )


def test_a_backup_of_a_running_station_restores_onto_a_new_card(lab, tmp_path):
    del lab.settings["state"]
    config = lab.write_config()
    with lab.daemon():
        first = lab.ask("measure", sample="a")["data"]
        soilfuse("backup", "--config", config, "--out", tmp_path / "backup.zip")
    assert "already holds a store" in soilfuse("restore", tmp_path / "backup.zip", "--config", config, expect=2).stderr
    shutil.rmtree(lab.state)
    config.unlink()
    (tmp_path / "cut.zip").write_bytes((tmp_path / "backup.zip").read_bytes()[:-999])
    soilfuse("restore", tmp_path / "cut.zip", "--config", config, expect=2)
    soilfuse("restore", tmp_path / "backup.zip", "--config", config)
    lab.write_config = lambda: config
    with lab.daemon():
        second = lab.ask("measure", sample="b")["data"]
        assert lab.status()["backlog"] == 2
    assert (second["model"], second["seq"], second["stream"] != first["stream"]) == (first["model"], 1, True)
    assert "Repredicted 2" in soilfuse("repredict", "--config", config, "--model", lab.state / "station.onnx").stdout


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=80m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small tmpfs")
    yield disk
    subprocess.run(["umount", disk], check=True)


def fill(disk):
    with pytest.raises(OSError, match="No space"), (disk / "filler").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(65536))


def test_on_a_full_disk_measuring_pauses_publishing_goes_on_and_only_prune_deletes(
    small_disk, model_path, mosquitto, subscriber
):
    with Lab(small_disk, model=model_path).start() as lab:
        for sample in "abc":
            lab.measure(sample)
        assert "disk_low" in wait_for(lab.warnings)
        lab.stop()
        fill(small_disk)
        lab.settings["mqtt"] = {"host": "127.0.0.1", "port": mosquitto.port}
        fired = lab.start().xrf.tube.exposures
        assert "disk is full" in lab.do("measure", sample="d", expect="failed").message
        assert (len(subscriber.results(3)), lab.xrf.tube.exposures, lab.count("scans")) == (3, fired, 18)
        wait_for(lambda: lab.station.status.state().backlog == 0)
        assert "add --yes" in soilfuse("prune", "--state", lab.state, "--job", "default").stdout
        size = (lab.state / "store.sqlite").stat().st_size
        soilfuse("prune", "--state", lab.state, "--job", "default", "--yes")
        assert (lab.count("scans"), lab.count("messages"), lab.station.store.problems()) == (0, 3, [])
        assert (lab.state / "store.sqlite").stat().st_size < size - 800_000


def test_a_disk_that_fills_during_a_scan_does_not_lose_it(small_disk):
    with Lab(small_disk, xrf=None).start() as lab:
        lab.do("reference")
        read = lab.station.instruments.visnir.instrument.read

        def read_and_fill(frames):
            lab.station.instruments.visnir.instrument.read = read
            (lab.state / "ballast").unlink()
            lab.query("PRAGMA wal_checkpoint(TRUNCATE)")
            fill(small_disk)
            threading.Timer(1, (small_disk / "filler").unlink).start()
            return read(frames)

        lab.station.instruments.visnir.instrument.read = read_and_fill
        lab.measure("a")
        assert (lab.count("scans"), lab.count("measurements")) == (2, 1)


def test_a_wrong_clock_is_flagged_and_its_jump_changes_no_order_and_no_interval(lab):
    true_now = lab.clock.now
    first = lab.start().measure("a")
    lab.clock.now = lambda: true_now() - timedelta(hours=3)
    behind = lab.start().measure("b")
    lab.clock.now = lambda: true_now() + timedelta(days=9)
    assert lab.waiting_for() == []
    ahead = lab.measure("c")
    lab.clock.is_trusted = lambda: False
    unsure = lab.measure("d")
    assert ["clock_unsure" in result.flags for result in (first, behind, ahead, unsure)] == [False, True, False, True]
    assert ([result.seq for result in (first, behind, ahead, unsure)], lab.count("whites")) == ([1, 2, 3, 4], 2)
