"""`lab`, `jobs` and `samples`, and `calibrate` on a store's own lab values."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soilfuse_calibration.data.units import conversion_factor
from soilfuse_daemon.lab.values import lab_columns
from soilfuse_daemon.store import Store
from soilfuse_drivers.errors import InputError
from support.fields import Job, read_table, synthetic_field, track, write_table
from support.processes import command

FIELD = synthetic_field(track(4, 60))


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path, FIELD)


def send(job, headings, *rows, options=()):
    return command("lab", write_table(job.folder / "batch.csv", headings, rows), "--state", job.state, *options)


def stored(job, replaced=False):
    with Store(job.state) as store:
        return {(each.sample, each.attribute): (each.value, each.unit) for each in store.lab.of(job.name, replaced)}


def test_batches_join_as_they_come_and_what_is_unmatched_or_awaited_is_listed(job):
    first, second, third = FIELD.ids[np.sort(job.select(3))]
    said = send(job, ["Sample", "pH", "Clay (g/kg)"], [first, 6.1, 210], [second.upper(), 6.0, 190], ["QC", 7, 1])
    assert f"Unmatched, and not stored: {second.upper()}, QC." in said and "nearly match" in said
    assert f"Still awaited in job north: {second}, {third}." in said
    assert "awaited" not in send(job, ["id", "PH"], [second, 6.0], [f"north/{third}", 6.2])
    assert stored(job) == {
        (first, "pH"): (6.1, ""),
        (first, "Clay"): (210, "g/kg"),
        (second, "pH"): (6.0, ""),
        (third, "pH"): (6.2, ""),
    }


def test_a_corrected_batch_replaces_values_which_are_kept_and_a_repeated_one_adds_nothing(job):
    for _ in range(2):
        said = send(job, ["id", "pH"], ["s1", 6.1], ["s2", 5.0])
    assert "0 values are new" in said and stored(job, replaced=True) == {}
    assert "s2 pH 5 → 6.5" in send(job, ["id", "pH"], ["s1", 6.1], ["s2", 6.5])
    command("lab", "--withdraw", "s1", "--state", job.state)
    assert stored(job) == {("s2", "pH"): (6.5, "")}
    assert stored(job, replaced=True) == {("s1", "pH"): (6.1, ""), ("s2", "pH"): (5.0, "")}


def test_an_id_that_two_jobs_share_is_refused_unless_the_job_is_told(job, tmp_path):
    south = Job(tmp_path / "south", FIELD[:5], "south", state=job.state)
    with pytest.raises(InputError, match='"s1" could be of job north or south'):
        send(job, ["id", "pH"], ["s20", 6.0], ["s1", 6.1])
    assert stored(job) == {}
    send(job, ["id", "pH"], ["s1", 6.1], options=["--job", "south"])
    assert (stored(job), stored(south)) == ({}, {("s1", "pH"): (6.1, "")})


def test_units_are_converted_or_refused_and_never_mixed(job):
    send(job, ["id", "Clay (%)", "Ca"], ["s1", 21, 30], options=["--unit", "ca=mmolc/dm3", "--method", "Ca=resin"])
    send(job, ["id", "Clay (g/kg)", "Ca (cmolc/dm³)"], ["s2", 250, 4])
    for heading, value, options, cause in [
        ("Clay", 24, [], "gives no unit"),
        ("Ca (cmolc/kg)", 3, [], "The unit of Ca"),
        ("Ca", 3, ["--method", "Ca=KCl", "--unit", "Ca=cmolc/dm3"], "The method of Ca"),
        ("Clay (%)", 24, ["--unit", "Clay=g/kg"], "by its heading"),
        ("Clay (%)", 24, ["--unit", "Silt=%"], 'no "Silt".*--unit'),
    ]:
        with pytest.raises(InputError, match=cause):
            send(job, ["id", heading], ["s3", value], options=options)
    with Store(job.state) as store:
        columns = {each.name: (each.unit, list(each.values.values())) for each in lab_columns(store.lab.of("north"))}
    assert columns == {"Clay": ("%", [21, 25]), "Ca": ("mmolc/dm3", [30, 40])}


@pytest.mark.parametrize(
    ("unit", "wanted", "factor"),
    [
        ("cmolc/dm3", "mmolc/dm³", 10),
        ("cmol(+) kg-1", "meq/100g", 1),
        ("meq/100 mL", "mmolc/L", 10),
        ("mg/100g", "ppm", 10),
        ("dag/kg", "%", 1),
        ("µg/g", "g·kg⁻¹", 0.001),
        ("", "", 1),
        ("mg/kg", "mg/dm3", None),
        ("mg/kg", "mmolc/kg", None),
        ("mmol/kg", "mmolc/kg", None),
        ("", "%", None),
    ],
)
def test_conversions(unit, wanted, factor):
    assert conversion_factor(unit, wanted) == factor


@given(*[st.sampled_from(["%", "g/kg", "ppm", "mg/100g", "mg/L", "g/dm3", "cmolc/kg"]) | st.text(max_size=9)] * 2)
def test_a_conversion_can_be_undone_or_is_refused_both_ways(unit, wanted):
    there, back = conversion_factor(unit, wanted), conversion_factor(wanted, unit)
    assert (there is None and back is None) or there * back == pytest.approx(1)


def test_a_lab_table_gives_positions_only_to_samples_that_have_none(tmp_path):
    degrees = FIELD.degrees[:2].copy()
    degrees[1] = np.nan
    job = Job(tmp_path, replace(FIELD[:2], degrees=degrees), mode="station")
    send(job, ["id", "lat", "lon", "pH"], ["s1", 45, 7, 6], ["s2", 46, 8, 6])
    job.run("samples", "--out", tmp_path / "samples.csv")
    assert [float(row["lat"]) for row in read_table(tmp_path / "samples.csv")] == [FIELD.degrees[0, 0], 46]


def test_jobs_and_samples_list_the_store_and_the_sheet_serves_the_lab(job, tmp_path):
    waypoints = FIELD.ids[np.sort(job.select(2))].tolist()
    with Store(job.state) as store:
        store.places.add("north", "=B1", None, [3, 4])
    Job(tmp_path / "south", FIELD[:2], "south", "station", job.state)
    job.run("samples", "--out", sheet := tmp_path / "sheet.csv")
    rows = read_table(sheet)
    assert list(rows[0])[:7] == ["id", "kind", "time", "lat", "lon", "quality", "lab"]
    assert [(row["id"], row["kind"], row["lab"], bool(row["lat"])) for row in rows] == [
        ("'=B1", "bag", "awaited", False),
        *((sample, "waypoint", "awaited", True) for sample in waypoints),
    ]
    job.run("lab", write_table(sheet, [*rows[0], "pH"], ([*row.values(), 6.2] for row in rows[:2])))
    assert set(stored(job)) == {("=B1", "pH"), (waypoints[0], "pH")}
    north, south = (line.split() for line in command("jobs", "--state", job.state).splitlines()[1:])
    assert north[5:11] == [str(len(FIELD)), "0", "1", "2", "2", "1"] and south[5:7] == ["0", "2"]


def test_calibrate_takes_the_stores_lab_values_and_scores_a_spiked_model_on_them_alone(job, tmp_path):
    options = ["--out", tmp_path / "model.onnx", "--scores", tmp_path / "scores.json", "--validate", "cv:1x5"]
    with pytest.raises(InputError, match="Run `soilfuse lab`"):
        job.run("calibrate", *options)
    rng, bags = np.random.default_rng(0), np.arange(0, 44, 4)
    values = FIELD.truth[bags].copy()
    values[:, 2] = rng.normal(6.5, 0.02, len(bags))  # a field of one pH, which no model can better
    job.send(bags, values=values)
    assert "11 samples" in job.run("calibrate", *options, "--targets", "clay", "--method", "visnir")
    library = synthetic_field(rng.uniform(0, 900, (50, 2)))  # whose ids are the field's too
    tables = [
        "--visnir",
        library.write_spectra(tmp_path / "library.csv"),
        "--lab",
        library.write_lab(tmp_path / "l.csv"),
    ]
    said = job.run("calibrate", *options, *tables, "--targets", "Clay,pH", "--method", "visnir", "--anywhere")
    local = json.loads((tmp_path / "scores.json").read_text())["local_scores"]
    assert local["pH"]["samples"] == 11 and local["pH"]["rmse"] > local["pH"]["rmse_of_the_mean"]
    assert local["Clay"]["rmse"] < local["Clay"]["rmse_of_the_mean"]
    assert "locally no better than the mean" in next(line for line in said.splitlines() if line.lstrip()[:3] == "pH ")


def test_two_batches_with_no_unit_are_not_mixed_tenfold_and_a_later_file_corrects_an_earlier(job, tmp_path):
    send(job, ["id", "Clay"], ["s1", 21], ["s2", 25], ["s3", 19])
    with pytest.raises(InputError, match=r"around 21 in .* but around 230"):
        send(job, ["id", "Clay"], ["s4", 230], ["s5", 250], ["s6", 190])
    files = [write_table(tmp_path / f"{value}.csv", ["id", "pH"], [["s1", value]]) for value in (5.0, 6.5)]
    job.run("lab", *files)
    assert stored(job)["s1", "pH"] == (6.5, "")


def test_the_sheet_has_the_newest_advice_and_bags_that_have_only_a_position(job, tmp_path):
    job.select(8)
    waypoints = FIELD.ids[job.select(3)]
    command("positions", write_table(tmp_path / "p.csv", ["id", "lat", "lon"], [["B1", 51, 4]]), "--state", job.state)
    job.run("samples", "--out", tmp_path / "sheet.csv")
    assert {row["id"] for row in read_table(tmp_path / "sheet.csv")} == {"B1", *waypoints}


def test_a_labs_own_numbers_never_join_the_points_of_a_numbered_track(tmp_path):
    job = Job(tmp_path, replace(FIELD, ids=np.arange(1, len(FIELD.ids) + 1).astype(str)))
    bags = job.field.ids[job.select(5)].tolist()
    rows = [[41 + number, bag, 6 + number / 10] for number, bag in enumerate(bags)]
    with pytest.raises(InputError, match="None of the lab's ids"):
        send(job, ["Lab No", "Sample ID", "pH"], *([own, f"North-{bag}", ph] for own, bag, ph in rows))
    with pytest.raises(InputError, match='"Lab No" match survey points where no bag was marked'):
        send(job, ["Lab No", "pH"], *([own, ph] for own, _, ph in rows))
    send(job, ["Lab No", "Your reference", "pH"], *rows)
    assert stored(job) == {(bag, "pH"): (ph, "") for _, bag, ph in rows}
    send(job, ["Lab No", "pH"], [41, 7.0], options=["--id", "Lab No"])
    assert stored(job)["41", "pH"] == (7, "")


def test_a_depth_or_a_method_that_the_table_states_is_kept_and_cannot_be_contradicted(job):
    table = ["id", "Depth (cm)", "pH (CaCl2)", "Water content"], ["s1", "20-40", 5.5, 12]
    with pytest.raises(InputError, match="from 20-40 cm, but the depth is stated as 0-20 cm"):
        send(job, *table, options=["--depth", "0-20"])
    with pytest.raises(InputError, match='by cacl2, as its heading says, but is stated as "H₂O"'):
        send(job, *table, options=["--method", "pH (CaCl2)=H₂O"])
    send(job, *table)
    with Store(job.state) as store:
        assert [(each.method, each.depth) for each in store.lab.of(job.name)] == [
            ("cacl2", "20-40 cm"),
            ("", "20-40 cm"),
        ]
    assert "1 keep their numbers" in send(job, *table, options=["--method", "Water content=oven"])


def test_a_column_can_be_renamed_as_it_comes_in_and_withdrawn_later(job):
    send(job, ["id", "Ton", "Pris"], ["s1", 21, 245], ["s2", 25, 245], options=["--rename", "Ton=Clay"])
    assert "The 2 lab values of pris" in command("lab", "--withdraw-attribute", "pris", "--state", job.state)
    assert stored(job) == {("s1", "Clay"): (21, ""), ("s2", "Clay"): (25, "")} and len(stored(job, replaced=True)) == 2
