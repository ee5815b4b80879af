"""Each command in its own process, on synthetic inputs of the usual size and of ten times that, or more."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks import measured_command, row, seconds
from support.data import SHARED
from support.page_client import PageClient
from support.processes import free_port, is_listening, wait_for
from support.results import long_survey
from support.station import SOILS, Lab
from support.synthetic import synthetic_model_bytes, write_tables


def timed(name, *arguments):
    row(name, *measured_command(*arguments))


def tables(folder, count):
    spectra, lab = write_tables(folder, count)
    model = folder / "model.onnx"
    timed(f"calibrate, {count}", "calibrate", "--lab", lab, *spectra, "--out", model, "--report", folder / "r.html")
    if count > 2000:
        timed(f"calibrate, {count}, one beam", "calibrate", "--lab", lab, *spectra[:4], "--out", folder / "one.onnx")
    timed(f"predict, {count}", "predict", model, *spectra, "--out", folder / "p.csv")
    timed(f"score, {count}", "score", model, *spectra, "--lab", lab, "--report", folder / "s.html")
    timed(f"lines, {count}", "lines", *spectra[2:], "--out", folder / "l.csv")
    if count <= 2000:
        old = [each.replace("--", "--old-") if isinstance(each, str) else each for each in spectra]
        timed(f"transfer, {count}", "transfer", model, *old, *spectra, "--out", folder / "moved.onnx")
    timed(f"select, {count}", "select", *spectra)
    timed(f"inspect the model of {count}", "inspect", model)


def results(folder, count):
    port = free_port()
    with Lab(folder, None, "asd", web={"port": port}) as lab:
        long_survey(lab.state, count)
        for name in ("csv", "geojson", "gpkg", "zip"):
            timed(f"export .{name}, {count}", "export", "--state", lab.state, "--out", folder / f"e.{name}")
        timed(f"map, {count}", "map", "--state", lab.state, "--out", folder / "map.png")
        with lab.daemon():
            timed(f"status, {count}", "status", "--state", lab.state)
            page = PageClient(f"http://127.0.0.1:{port}")
            wait_for(partial(is_listening, port))
            for path in ("api/state", "lookup/jobs", "lookup/job"):
                row(f"the page's {path}, {count}", seconds(partial(page.fetch, path, job="north")), "")


def scans(folder, count):
    (model := folder / "model.onnx").write_bytes(synthetic_model_bytes(None))
    with Lab(folder, None, "asd", survey={"average_s": 1e-6}, white={"every_minutes": 1e5}) as lab:
        lab.bench.lamp_drift_an_hour = 0
        with lab.daemon():
            lab.ask("reference")
            lab.bench.under_probe = SOILS[3].specimen()
            lab.ask("survey", running=True)
            wait_for(lambda: lab.status()["seq"] >= count, 600)
            lab.ask("survey", running=False)
        state, config = ("--state", lab.state), ("--config", lab.write_config())
        timed(f"repredict, {count}", "repredict", *state, "--model", model)
        timed(f"export --spectra, {count}", "export", *state, "--spectra", folder / "spectra")
        timed(f"select from the store, {count}", "select", *state)
        timed(f"backup, {count}", "backup", *config, "--out", folder / "backup.zip")
        lab.state.rename(folder / "lost")
        timed(f"restore, {count}", "restore", folder / "backup.zip", *config)


def main():
    row("command", "seconds", "peak MB")
    timed("--help", "--help")
    timed("inspect a PDZ", "inspect", SHARED / "files" / "pdz25_example.pdz")
    for work, counts in ((tables, (100, 1000, 20_000)), (results, (50_000, 500_000)), (scans, (2000, 20_000))):
        for count in counts:
            with tempfile.TemporaryDirectory() as name:
                work(Path(name), count)


if __name__ == "__main__":
    main()
