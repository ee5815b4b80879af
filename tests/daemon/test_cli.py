import csv
import json
import socket
import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import pytest

from soilfuse_calibration import Model
from soilfuse_daemon.core.config import load_config
from soilfuse_daemon.demo.programme import synthetic_library
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.emulators.catalogue import VISNIR_EMULATORS, XRF_EMULATORS
from soilfuse_drivers.emulators.synthetic import random_soils
from soilfuse_drivers.emulators.wire import LoopbackServer, receive
from soilfuse_drivers.scans import Beam
from soilfuse_drivers.xrf.bruker import BrukerSettings
from support.data import (
    TAVARES,
    TAVARES_SPECTRA,
    estimates,
    geometric_mean,
    rmse,
    tavares,
    tavares_tables,
    tavares_validation,
)
from support.processes import soilfuse
from support.station import QUICK, SOILS, Lab, stored_results
from support.synthetic import write_table, write_tables


def read_csv(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("beam", [[], ["--beam", "35,7,270"]])
def test_real_spectra_lose_next_to_nothing_on_the_way_through_the_instruments_to_mosquitto(
    data, tmp_path, mosquitto, subscriber, beam
):
    model, real, held = tmp_path / "m.onnx", tavares(), tavares_validation()
    options = [
        "--group",
        "Field",
        "--validate",
        f"ids:{TAVARES / 'validation_ids.txt'}",
        "--scores",
        tmp_path / "scores.json",
        *beam,
    ]
    assert (
        "no skill"
        in soilfuse("calibrate", "--lab", TAVARES / "lab.tsv", *TAVARES_SPECTRA, "--out", model, *options).stdout
    )
    tables = tavares_tables(tmp_path, set(np.array(real.ids)[held]))
    soilfuse("predict", model, *tables, "--out", tmp_path / "p.csv")
    from_files = [
        [float(row[name] or row[f"{name}_extrapolated"]) for name in real.attributes]
        for row in read_csv(tmp_path / "p.csv")
    ]
    scores = json.loads((tmp_path / "scores.json").read_text())["scores"]["chosen"]
    assert rmse(from_files, real.samples.targets[held]) == pytest.approx([own["rmse"] for own in scores.values()])
    soilfuse(
        "demo",
        "--model",
        model,
        *tables,
        "--broker",
        f"127.0.0.1:{mosquitto.port}",
        "--samples",
        34,
        "--fixed-time",
        "--no-web",
    )
    results = subscriber.results(34)
    assert [result["sample"] for result in results] == np.array(real.ids)[held].tolist()
    assert np.mean([result["quality"] != "rejected" for result in results]) >= 0.9
    assert (
        geometric_mean(
            rmse([*map(estimates, results)], real.samples.targets[held]) / rmse(from_files, real.samples.targets[held])
        )
        < 1.1
    )
    assert all(result["values"]["exP"] is None and "no_skill:exP" in result["flags"] for result in results)
    assert not subscriber.last("info")["models"]["station"]["attributes"]["exP"]["has_skill"]


def test_the_plain_demo_says_that_it_is_synthetic_and_shows_fused_results_from_its_own_broker(tmp_path):
    lines = soilfuse("demo", "--samples", 3, "--state", tmp_path).stdout.splitlines()
    assert "SYNTHETIC" in lines[1] and "http://127.0.0.1" in lines[3]
    assert sum("visnir+xrf" in line and "Clay" in line for line in lines) == 3
    assert all("synthetic" in result["flags"] for result in stored_results(tmp_path))


@pytest.mark.parametrize("visnir", VISNIR_EMULATORS)
@pytest.mark.parametrize("xrf", XRF_EMULATORS)
def test_every_pair_of_drivers_runs_the_demo_and_agrees_on_the_same_soil(tmp_path, model_path, xrf, visnir):
    soilfuse(
        "demo",
        "--model",
        model_path,
        "--xrf-driver",
        xrf,
        "--visnir-driver",
        visnir,
        "--samples",
        2,
        "--fixed-time",
        "--no-web",
        "--state",
        tmp_path,
    )
    for result, direct in zip(
        stored_results(tmp_path), Model.load(model_path).predict(synthetic_library(2, seed=2)[0].spectra), strict=True
    ):
        assert result["sensors"] == ["visnir", "xrf"]
        assert all(
            abs(result["values"][name] - value) < 0.3 * (direct.hi[name] - direct.lo[name])
            for name, value in direct.values.items()
        )


def test_the_demo_plays_a_third_given_lab_values_and_carries_on_into_a_new_job(tmp_path):
    tables, lab = write_tables(tmp_path)
    for samples in (4, 12):
        soilfuse("demo", *tables, "--lab", lab, "--samples", samples, "--state", tmp_path / "state", "--no-web")
    results = stored_results(tmp_path / "state")
    assert [(r["job"], r["sample"]) for r in results] == [
        (f"demo-{n // 10 + 1}", f"synthetic-1-{n % 10 * 3 + 3}") for n in range(12)
    ]
    assert [result["seq"] for result in results] == list(range(1, 13))


def test_a_library_is_collected_selected_calibrated_repredicted_and_exported(tmp_path):
    soils, state = random_soils(30, 3), ["--state", tmp_path / "state"]
    with Lab(tmp_path, procedure=QUICK | {"preparation": "dried"}).start() as lab:
        for number, soil in enumerate(soils):
            lab.measure(f"={number}", soil)
        lab.do("void", sample="=0")
        soilfuse("select", *state, "-n", 24, "--out", tmp_path / "send.csv")
        sent = [row["id"] for row in read_csv(tmp_path / "send.csv")]
        values = write_table(
            tmp_path / "lab.csv",
            [["id", "Clay (g/kg)"], *([sample, soils[int(sample[2:])].attributes()[0]] for sample in sent)],
        )
        soilfuse("calibrate", "--lab", values, *state, "--out", model := tmp_path / "m.onnx")
        assert "model is now" in soilfuse("model", model, *state).stdout
        assert "Repredicted 29 " in soilfuse("repredict", "--model", model, *state).stdout
        assert lab.measure("new", SOILS[0]).values["Clay"] == pytest.approx(SOILS[0].attributes()[0], abs=25)
    info = json.loads(soilfuse("inspect", model).stdout)
    assert (info["preparation"], info["beams"]) == ("dried", ["15 kV, 30 µA", "45 kV, 30 µA"])
    said = soilfuse("export", *state, "--spectra", tmp_path / "spectra", "--out", tmp_path / "results.csv").stdout
    tables = [word for word in said.partition("with: ")[2].split() if word[0] != '"' and word != "--beam"]
    soilfuse("predict", model, *tables, "--out", tmp_path / "again.csv")
    published, again = (
        {row[key]: float(row["Clay"] or row["Clay_extrapolated"]) for row in read_csv(tmp_path / name)}
        for key, name in (("sample", "results.csv"), ("id", "again.csv"))
    )
    assert len(published) == 30 and again == pytest.approx(published, abs=0.5)


def test_repredicting_with_a_model_for_other_beams_changes_nothing(tmp_path, model_path):
    with Lab(
        tmp_path, visnir=None, procedure={"positions": 1, "beams": [{"kv": 30, "ua": 9, "seconds": 9}]}
    ).start() as lab:
        lab.measure("a")
    assert "not the model's" in soilfuse("repredict", "--model", model_path, "--state", lab.state, expect=2).stderr
    assert len(stored_results(lab.state)) == 1


def test_init_writes_a_unique_station_whose_every_commented_example_loads(tmp_path):
    for name in ("a", "b"):
        soilfuse("init", "--config", tmp_path / f"{name}.toml")
    assert load_config(tmp_path / "a.toml").station != load_config(tmp_path / "b.toml").station
    assert "exists already" in soilfuse("init", "--config", tmp_path / "a.toml", expect=2).stderr
    for block in (tmp_path / "a.toml").read_text().split("\n\n")[2:]:
        keys = [line.removeprefix("# ") for line in block.splitlines() if " = " in line or line.endswith("]")]
        (tmp_path / "c.toml").write_text("\n".join(['station = "s"', *keys]))
        assert load_config(tmp_path / "c.toml").station == "s"


@pytest.mark.parametrize(("text", "cause"), [
    ('station = "s"\n[procedure]\npostions = 3', 'unknown key "postions" in procedure'),
    ('station = "a/b"', "MQTT topics"),
    ('station = "s"\n[xrf]\ndriver = "niton"', "niton"),
    ('station = "s"\n[white\n', "line 2"),
    ('station = "s"\n[models]\nstation = "station.toml"', "damaged or is not a soilfuse model"),
])  # fmt: skip
def test_a_wrong_configuration_gets_one_line_and_exit_2(tmp_path, text, cause):
    (tmp_path / "station.toml").write_text(text)
    (line,) = soilfuse("run", cwd=tmp_path, expect=2).stderr.splitlines()
    assert "station.toml" in line and cause in line


def test_bad_input_to_calibrate_and_predict_leaves_no_output(tmp_path, model_path):
    tables, lab = write_tables(tmp_path, 12)
    other, narrow = write_table(tmp_path / "other.csv", [["id", "Clay"], ["x", 1]]), tmp_path / "narrow.csv"
    write_table(narrow, [row[:100] for row in csv.reader(tables[1].read_text().splitlines())])
    before, out = set(tmp_path.iterdir()), ["--out", tmp_path / "out"]
    for arguments, cause in (
        (["calibrate", "--lab", other, *tables, *out], "no id in common"),
        (["calibrate", "--lab", lab, *tables, "--beam", "15,30", *out], "--beam"),
        (["calibrate", "--lab", lab, *tables, "--targets", "Sand", *out], 'no column "Sand"'),
        (["calibrate", "--lab", lab, *tables, "--out", lab], "named twice"),
        (["calibrate", "--lab", lab, *tables, *out, "--report", tmp_path / "no/report.html"], "cannot be written"),
        (["predict", model_path, "--visnir", narrow, *out], "lacks 900–2400 nm"),
        (["predict", model_path, *tables[:4], *out], "takes 2 XRF beams"),
        (["predict", lab, *tables, *out], "damaged"),
    ):
        (line,) = soilfuse(*arguments, expect=2).stderr.splitlines()
        assert cause in line
    assert set(tmp_path.iterdir()) == before


def test_run_needs_the_beams_that_a_table_did_not_state(tmp_path):
    tables, lab = write_tables(tmp_path)
    soilfuse(
        "calibrate", "--lab", lab, *tables, "--method", "ls2", "--validate", "cv:1x3", "--out", tmp_path / "m.onnx"
    )
    with Lab(tmp_path, model=tmp_path / "m.onnx", procedure={}) as station:
        assert "does not know its beams" in soilfuse("run", "--config", station.write_config(), expect=2).stderr
        station.settings["procedure"] = QUICK
        assert station.start().measure("a").sensors == ["visnir", "xrf"]


def test_inspect_prints_one_object_a_spectrum(data):
    first, second = json.loads(soilfuse("inspect", data / "files/pdz25_example_dual_phase.pdz", "--json").stdout)
    assert (first["kind"], first["kv"], second["ua"], sum(second["values"]), len(second["axis"])) == (
        "xrf",
        15,
        45,
        2617739,
        2048,
    )
    assert "vis-NIR; 2151 bands" in soilfuse("inspect", data / "files/v6sample00000.asd").stdout


@pytest.mark.parametrize("xrf", XRF_EMULATORS)
def test_doctor_tries_everything_without_firing_and_says_what_to_do(tmp_path, model_path, mosquitto, xrf):
    with Lab(tmp_path, xrf, model=model_path, mqtt={"host": "127.0.0.1", "port": mosquitto.port}) as lab:

        def findings():
            done = subprocess.run(
                [sys.executable, "-m", "soilfuse_daemon", "doctor", "--config", lab.write_config()],
                capture_output=True,
                text=True,
            )
            assert done.returncode == ("FAIL" in done.stdout), done.stderr
            return {line.split()[1]: line for line in done.stdout.splitlines()}

        found = findings()
        assert list(found) == ["attached", "model", "xrf", "visnir", "broker", "clock", "disk"]
        assert (
            all(found[part].startswith("ok") for part in list(found)[:5]) and "Ocean spectrometer" in found["attached"]
        )
        lab.visnir.faults.inject("unplug")
        mosquitto.restart(mosquitto.acl("topic read #"))
        found = findings()
        assert found["visnir"].startswith("FAIL") and "Check the cable" in found["visnir"] and "ACL" in found["broker"]
        assert lab.xrf.tube.exposures == 0


def test_a_trace_replays_as_a_test_of_the_driver(tmp_path):
    procedure = {"positions": 1, "beams": [{"kv": 45, "ua": 30, "seconds": 3}]}
    with Lab(tmp_path, visnir=None, procedure=procedure) as lab, lab.daemon("--trace", tmp_path / "trace"):
        live_time_s = lab.ask("measure", sample="a")["data"]["live_time_s"]
    answers, request = {}, None
    for line in map(json.loads, (tmp_path / "trace").read_text().splitlines()):
        if line["direction"] == "out":
            answers[request := bytes.fromhex(line["hex"])] = b""
        else:
            answers[request] += bytes.fromhex(line["hex"])

    def replay(connection):
        while head := receive(connection, 10):
            connection.sendall(answers[head + receive(connection, int.from_bytes(head[6:], "little") + 4)])

    with (
        closing(LoopbackServer(replay)) as server,
        closing(BrukerSettings(host="127.0.0.1", port=server.port).connect(Clock())) as driver,
    ):
        assert driver.expose(Beam(45, 30, 3), lambda scan: False, threading.Event()).live_time_s == pytest.approx(
            live_time_s, abs=0.01
        )


def test_run_imports_no_heavy_library_and_feeds_the_watchdog(tmp_path, model_path, mosquitto):
    with (
        Lab(
            tmp_path,
            visnir="asd",
            model=model_path,
            web={"port": 0},
            mqtt={"host": "127.0.0.1", "port": mosquitto.port},
        ) as lab,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
    ):
        systemd.bind(f"\0soilfuse-test-{mosquitto.port}")
        systemd.settimeout(10)
        environment = {
            "NOTIFY_SOCKET": f"@soilfuse-test-{mosquitto.port}",
            "WATCHDOG_USEC": "900000",
            "PYTHONPROFILEIMPORTTIME": "1",
            "JOURNAL_STREAM": "1",
        }
        with lab.daemon(env=environment):
            assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
            assert lab.ask("measure", sample="a")["status"] == "ok"
    log = (tmp_path / "log").read_text()
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert {"onnxruntime", "uvicorn"} <= imported and "<6>Connected to" in log
    assert not imported & {
        "scipy",
        "sklearn",
        "pandas",
        "onnx",
        "skl2onnx",
        "matplotlib",
        "plotly",
        "soilfuse_drivers.emulators",
    }


def test_no_output_replaces_an_input_a_library_the_store_or_the_configuration(tmp_path, model_path):
    (_, visnir, *_), _ = write_tables(tmp_path, 12)
    library = visnir.rename(tmp_path / "visnir.csv")
    with Lab(tmp_path).start() as lab:
        lab.measure("a")
        config, store = lab.write_config(), lab.state / "store.sqlite"
    before = [path.read_bytes() for path in (library, config, store)]
    for arguments in (
        ["export", "--config", config, "--spectra", tmp_path],
        ["select", "--visnir", library, "--out", library],
        ["backup", "--config", config, "--out", store],
        ["predict", model_path, "--visnir", library, "--out", config],
    ):
        soilfuse(*arguments, expect=2)
    assert [path.read_bytes() for path in (library, config, store)] == before


def test_the_synthetic_demos_store_and_lab_table_calibrate(tmp_path, model_path):
    soilfuse("demo", "--model", model_path, "--samples", 25, "--no-web", "--state", tmp_path)
    options = ["--lab", tmp_path / "synthetic-lab.csv", "--state", tmp_path, "--scores", tmp_path / "scores.json"]
    assert "25 synthetic samples" in soilfuse("calibrate", *options, "--out", tmp_path / "new.onnx").stdout
    assert json.loads((tmp_path / "scores.json").read_text())["scores"]["chosen"]["Clay"]["r2"] > 0.8
