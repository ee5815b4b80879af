"""score, transfer and calibrate's several sources, as a user calls them on tables and stores."""

import csv
import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from sklearn.metrics import r2_score, root_mean_squared_error

from soilfuse_calibration import InputError, Model
from soilfuse_drivers.emulators.bench import Specimen
from support.processes import command, wait_for
from support.station import BRIEF, SOILS, Lab
from support.synthetic import training_set, write_table, write_tables


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def column(rows, name):
    return np.array([row[name] or "nan" for row in rows], float)


def cut(path, name, lines, rename=lambda line: line):
    """A copy of a table with only some of its rows."""
    heading, *rows = path.read_text().splitlines()
    (copy := path.with_name(name)).write_text("\n".join(map(rename, [heading, *rows[lines], ""])))
    return copy


@pytest.fixture
def tables(tmp_path):
    return write_tables(tmp_path, 30, seed=7)


def test_scores_follow_from_what_predict_writes_and_the_labs_values_in_any_unit(tmp_path, tables, model_path):
    spectra, lab = tables
    clay = column(rows_of(lab), "Clay (g/kg)")
    write_table(lab, [["id", "Ton (%)"], *zip([row["id"] for row in rows_of(lab)][:25], clay / 10)])
    outputs = ("--out", tmp_path / "r.csv", "--scores", tmp_path / "s.json", "--report", tmp_path / "r.html")
    with pytest.raises(InputError, match=r"the lab gives Ton.*--rename"):
        command("score", model_path, *spectra, "--lab", lab)
    printed = command("score", model_path, *spectra, "--lab", lab, "--rename", "Ton=Clay", *outputs)
    command("predict", model_path, *spectra, "--out", tmp_path / "p.csv")
    predicted, measured = rows_of(tmp_path / "p.csv")[:25], clay[:25]
    found = np.fmax(column(predicted, "Clay"), column(predicted, "Clay_extrapolated"))
    lo, hi = column(predicted, "Clay_lo"), column(predicted, "Clay_hi")
    summary = json.loads((tmp_path / "s.json").read_text())
    lins = (
        2 * np.cov(found, measured, bias=True)[0, 1] / (found.var() + measured.var() + (found - measured).mean() ** 2)
    )
    expected = {
        "samples": 25,
        "bias": (found - measured).mean(),
        "rmse": root_mean_squared_error(measured, found),
        "r2": r2_score(measured, found),
        "concordance": lins,
        "coverage": ((lo <= measured) & (measured <= hi)).sum() / np.isfinite(lo).sum(),
    }
    assert {name: summary["scores"]["Clay"][name] for name in expected} == pytest.approx(expected)
    assert summary["rejected_share"] == np.mean([row["quality"] == "rejected" for row in predicted])
    assert column(rows_of(tmp_path / "r.csv"), "Clay_residual") == pytest.approx(found - measured)
    assert "converted from % to the model's g/kg" in printed and "flatter" not in printed
    assert "Each sample&#x27;s residual" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_held_out_predictions_bear_out_the_scores_and_scoring_the_library_itself_is_called_flattery(tmp_path, tables):
    spectra, lab = tables
    model, scores, held = tmp_path / "m.onnx", tmp_path / "s.json", tmp_path / "held.csv"
    given = (*spectra[:2], "--lab", lab)
    command("calibrate", *given, "--validate", "cv:1x5", "--out", model, "--scores", scores, "--predictions", held)
    rows, summary = rows_of(held), json.loads(scores.read_text())
    measured, found, lo, hi = (column(rows, f"OC{ending}") for ending in ("_measured", "", "_lo", "_hi"))
    assert measured == pytest.approx(column(rows_of(lab), "OC (%)"))
    assert root_mean_squared_error(measured, found) == pytest.approx(summary["scores"]["chosen"]["OC"]["rmse"])
    own = summary["attributes"]["OC"]
    assert own["interval_coverage"] == ((lo <= measured) & (measured <= hi)).mean()
    assert 0.8 < summary["interval_coverage"] < 0.99
    views = own["rmse_by_view"]["visnir"]
    assert len(views) == 4 and min(views.values()) == pytest.approx(summary["scores"]["visnir"]["OC"]["rmse"], rel=0.4)
    assert "It was fitted to 30 of them" in command("score", model, *given)


def test_two_stores_with_the_same_names_and_a_wider_table_make_one_library_and_a_job_is_scored(tmp_path, tables):
    (_, visnir, *_), lab = tables
    heading, *rows = (line.split(",") for line in cut(visnir, "wide.csv", slice(20, 30)).read_text().splitlines())
    beyond = float(heading[-1]) + 4 * np.arange(1, 20)
    wide = write_table(tmp_path / "wide.csv", [[*heading, *beyond], *(row + row[-1:] * len(beyond) for row in rows)])
    for state, job, first in (("one", "north", 0), ("one", "south", 5), ("two", "north", 10), ("two", "west", 15)):
        ids = {row["id"]: f"s{number}" for number, row in enumerate(rows_of(lab)[first : first + 5])}

        def renamed(line, ids=ids, state=state):
            sample, comma, rest = line.partition(",")
            return ids.get(sample, sample) + comma + (rest.replace("Clay", "Ton") if state == "two" else rest)

        where = ("--state", tmp_path / state, "--job", job)
        command("import", "--visnir", cut(visnir, "part.csv", slice(first, first + 5), renamed), *where)
        command("lab", cut(lab, f"{state}-{job}.csv", slice(first, first + 5), renamed), *where)
    stores = ("--state", tmp_path / "one", "--state", tmp_path / "two", "--job", "north", "--job", "south")
    options = ("--rename", "Ton=Clay", "--method", "visnir", "--validate", "cv:1x5", "--targets", "Clay")
    outputs = ("--out", tmp_path / "m.onnx", "--predictions", tmp_path / "held.csv")
    sources = (*stores, "--visnir", wide, "--lab", cut(lab, "rest.csv", slice(20, 30)))
    assert "wide.csv: its vis-NIR is cut" in command("calibrate", *sources, *options, *outputs)
    clay, held = column(rows_of(lab), "Clay (g/kg)"), {row["id"]: row for row in rows_of(tmp_path / "held.csv")}
    assert sorted(column(held.values(), "Clay_measured")) == pytest.approx(sorted(np.delete(clay, range(15, 20))))
    assert float(held[f"{(tmp_path / 'two').as_posix()}/north/s1"]["Clay_measured"]) == clay[11]
    west = ("--state", tmp_path / "two", "--job", "west", "--rename", "Ton=Clay", "--out", tmp_path / "west.csv")
    assert "flatter" not in command("score", tmp_path / "m.onnx", *west)
    assert column(rows_of(tmp_path / "west.csv"), "Clay_measured") == pytest.approx(clay[15:20])
    assert np.abs(column(rows_of(tmp_path / "west.csv"), "Clay_residual")).mean() < clay.std() / 2
    with pytest.raises(InputError, match='no job "east"'):
        command("calibrate", *stores, "--job", "east", *outputs)


def test_a_released_model_moves_by_tables(tmp_path):
    with ZipFile(Path(__file__).parent / "released/format-1.zip") as archive:
        released = archive.extract("station.onnx", tmp_path)
    old = Model.load(released)
    nm = np.array(old.layout.wavelengths_nm)
    library = training_set(200, seed=5).library.only("visnir").onto(old.layout)
    known = [row[: len(nm)] for row, each in zip(library.spectra, old.predict(library.spectra)) if each.lo["Clay"]]
    for name, disc in (("old", 1.0), ("new", 0.9 + 0.03 * np.sin(nm / 90))):
        rows = ([f"s{i}", *(row * disc)] for i, row in enumerate(known[:8]))
        write_table(tmp_path / f"{name}.csv", [["id", *nm], *rows])
    standards = ("--old-visnir", tmp_path / "old.csv", "--visnir", tmp_path / "new.csv")
    assert "8 standards" in command("transfer", released, *standards, "--out", tmp_path / "moved.onnx")
    for model, name in ((released, "old"), (tmp_path / "moved.onnx", "new")):
        command("predict", model, "--visnir", tmp_path / f"{name}.csv", "--out", tmp_path / f"{name}-values.csv")
    before, after = (column(rows_of(tmp_path / f"{name}-values.csv"), old.names[0]) for name in ("old", "new"))
    assert np.isfinite(before).sum() > 4 and after == pytest.approx(before, nan_ok=True)


def behind_a_thicker_window(soil):
    clear = soil.specimen()
    return Specimen(
        clear.reflectance, lambda beam, kev: clear.rates(beam, kev) * 0.9 ** ((3.69 / np.fmax(kev, 0.5)) ** 3)
    )


def test_a_station_names_its_changed_xrf_and_standards_in_its_store_bring_the_values_back(tmp_path, model_path):
    clay = SOILS[6].attributes()[0].item()
    with Lab(tmp_path, visnir="asd", model=model_path, procedure=BRIEF, checks={"soil": {"Clay": [clay, 80]}}) as lab:
        lab.start().do("job", name="old")
        for number, soil in enumerate(SOILS[:6]):
            lab.measure(f"s{number}", soil, full_time=True)
        command("lines", "--state", lab.state, "--job", "old", "--out", tmp_path / "lines.csv")
        lab.do("job", name="new")
        lab.soil = behind_a_thicker_window(SOILS[6])
        lab.do("check")
        assert "The XRF may have changed" in lab.remarks[-1] and "vis-NIR" not in lab.remarks[-1]
        for number, soil in enumerate(SOILS[:6]):
            lab.soil = behind_a_thicker_window(soil)
            assert lab.measure(f"s{number}", full_time=True, answers={"check_due": "skip"}).quality == "rejected"
        assert "but not to the vis-NIR" in wait_for(lambda: lab.warnings().get("instrument_shift"))
        jobs = ("--state", lab.state, "--old-job", "old", "--job", "new")
        command("transfer", model_path, *jobs, "--out", tmp_path / "moved.onnx")
        (lab.state / "station.onnx").write_bytes((tmp_path / "moved.onnx").read_bytes())
        lab.start().soil = behind_a_thicker_window(SOILS[6])
        result = lab.measure("s6")
        assert "The check soil passed." in lab.remarks and result.lo["Clay"] < clay < result.hi["Clay"]
        assert "instrument_shift" not in lab.warnings()
    calcium = [soil.attributes()[3] for soil in SOILS[:6]]
    assert np.corrcoef(column(rows_of(tmp_path / "lines.csv"), "Ca_15kV"), calcium)[0, 1] > 0.9


def test_score_blames_no_flattery_on_held_out_samples_and_names_a_missing_sensor(tmp_path, tables):
    spectra, lab = tables
    held = cut(lab, "held.csv", slice(8))
    (ids := tmp_path / "ids.txt").write_text("\n".join(row["id"] for row in rows_of(held)))
    model = tmp_path / "m.onnx"
    command("calibrate", *spectra, "--lab", lab, "--method", "ls2", "--validate", f"ids:{ids}", "--out", model)
    assert "fitted to 22 of them" in command("score", model, *spectra, "--lab", lab)
    printed = command("score", model, *spectra[:2], "--lab", held)
    assert "fitted to" not in printed and "8 samples have no usable XRF scan" in printed


def test_a_stores_beams_are_put_in_the_models_order(tmp_path, tables):
    (*_, low, _, high), lab = tables
    beams = "--xrf", high, "--beam", "45,30,180", "--xrf", low, "--beam", "15,30,180"
    model, state = tmp_path / "m.onnx", ("--state", tmp_path / "state")
    command("calibrate", *beams, "--lab", lab, "--method", "xrf", "--validate", "cv:1x3", "--out", model)
    for job in ("before", "after"):
        command("import", *beams, *state, "--job", job)
    command("transfer", model, *state, "--old-job", "before", "--job", "after", "--out", tmp_path / "moved.onnx")
    for name in ("m", "moved"):
        command("predict", tmp_path / f"{name}.onnx", *beams[:2], *beams[4:6], "--out", tmp_path / f"{name}.csv")
    before, after = (column(rows_of(tmp_path / f"{name}.csv"), "Clay") for name in ("m", "moved"))
    assert after == pytest.approx(before, rel=0.01)


def test_each_table_of_lines_keeps_its_own_counting_time(tmp_path, tables):
    xrf = tables[0][3]
    long, short = cut(xrf, "long.csv", slice(10)), cut(xrf, "short.csv", slice(10), lambda line: "b" + line)
    beams = "--xrf", long, "--beam", "15,30,270", "--xrf", short, "--beam", "15,30,30"
    command("lines", *beams, "--out", tmp_path / "lines.csv")
    errors = column(rows_of(tmp_path / "lines.csv"), "Ca_error")
    assert errors[10:] == pytest.approx(3 * errors[:10], rel=1e-4)
