"""From a survey with no model, through `select` and `lab`, to a map."""

import shutil
from dataclasses import replace
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pytest

from soilfuse_daemon.fields.route import length_m
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.geography import LocalPlane
from support.data import geometric_mean, rmse
from support.fields import Job, numbers, read_table, real_field, synthetic_field, track, write_table
from support.gdal import features
from support.processes import command

FIELD = synthetic_field()
VARYING = [0, 1, 4]  # the others vary here little more than the lab errs
PH = FIELD.names.index("pH")


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path, FIELD)


def share_of_the_deviation(values, field):
    return max((rmse(values, field.truth) / field.truth.std(axis=0))[VARYING])


def covered(lo, hi, truth):
    return np.mean(((lo <= truth) & (truth <= hi))[np.isfinite(lo)])


def test_ten_bags_map_a_real_field_better_than_its_mean_and_the_intervals_hold(data, tmp_path):
    ratios, shares = [], []
    for name, seed in product(("field-survey 2", "field-survey 6", "tavares", "uppsala"), range(4)):
        field = real_field(name)
        field = field[np.sort(np.random.default_rng(seed).permutation(len(field))[: round(0.9 * len(field))])]
        job = Job(tmp_path / f"{name} {seed}", field)
        job.send(bags := job.select(10))
        others = np.setdiff1d(np.arange(len(field)), bags)
        values, lo, hi = (each[others] for each in job.at_points())
        assert np.isfinite(values).all()
        ratios.append(geometric_mean(rmse(values, field.truth[others]) / field.truth.std(axis=0)))
        shares.append(covered(lo, hi, field.truth[others]))
    assert geometric_mean(ratios) < 0.85
    assert np.reshape(shares, (4, 4)).mean(axis=1).min() > 0.8 and 0.86 < np.mean(shares) < 0.94


def test_five_bags_make_a_map_and_four_do_not(job, tmp_path):
    bags = job.select(5)
    job.send(bags[:4])
    with pytest.raises(InputError, match=r"4 from the lab.*--zones"):
        job.run("map", "--attribute", "Clay", "--out", tmp_path / "clay.zip")
    assert not (tmp_path / "clay.zip").exists()
    job.send(bags[4:])
    values, lo, hi = job.at_points()
    assert share_of_the_deviation(values, FIELD) < 0.8 and covered(lo, hi, FIELD.truth) > 0.85


@pytest.mark.parametrize("passes", [track(3, 36), track(1, 240, 4)], ids=["a corner", "one pass"])
def test_cells_over_unscanned_ground_cover_it_or_stay_blank(tmp_path, passes):
    boundary = [
        FIELD.degrees[0][::-1] + corner for corner in [(-1e-3, -1e-3), (4e-3, -1e-3), (4e-3, 3e-3), (-1e-3, 3e-3)]
    ]
    ring = [corner.tolist() for corner in [*boundary, boundary[0]]]
    (outline := tmp_path / "field.geojson").write_text(f'{{"type": "Polygon", "coordinates": [{ring}]}}')
    places, shares = np.mgrid[-48:80:8, -48:290:12].reshape(2, -1).T, []
    for seed in range(3):
        job = Job(tmp_path / str(seed), synthetic_field(passes, seed=seed))
        job.send(job.select(6))
        unscanned = synthetic_field(places, seed=seed)
        _, lo, hi = job.at_cells(unscanned.degrees, "--boundary", outline)
        shares.append(covered(lo, hi, unscanned.truth))
    distances_m = np.linalg.norm(places[:, None] - passes, axis=2).min(axis=1)
    reach_m = 3 * (12 if np.ptp(passes[:, 0]) else 4)
    assert np.isnan(lo[distances_m > reach_m + 4]).all() and np.isfinite(lo[distances_m < reach_m - 4]).all()
    assert np.mean(shares) > 0.85


def test_where_the_spectra_tell_nothing_it_falls_back_to_kriging_and_then_to_the_mean(tmp_path):
    rng = np.random.default_rng(1)
    truth = np.column_stack(
        [5 + FIELD.metres[:, 1] / 60 + rng.normal(0, 0.05, len(FIELD)), rng.normal(20, 2, len(FIELD))]
    )
    field = replace(FIELD, spectra=rng.permutation(FIELD.spectra), headings=["pH", "P (mg/kg)"], truth=truth.round(2))
    job = Job(tmp_path, field)
    job.send(job.select(20))
    verdicts, values = job.map()[1], job.at_points()[0]
    assert [verdicts[name]["basis"] for name in ("pH", "P")] == ["position", "mean"]
    assert "kriging" in verdicts["pH"]["text"] and "field's mean: take it" in verdicts["P"]["text"]
    assert (rmse(values, truth) < [0.2, 2.4]).all()


def test_a_bag_that_disagrees_is_named_and_bends_nothing_unless_the_user_insists(job):
    job.send(bags := job.select(12))
    before, wrong = job.at_points()[0][:, PH], FIELD.truth[bags[:1]].copy()
    wrong[0, PH] -= 2.5
    assert "replace earlier" in job.send(bags[:1], values=wrong)
    (aside,) = job.map()[1]["pH"]["set_aside"]
    assert aside["id"] == FIELD.ids[bags[0]] and aside["expected"] == pytest.approx(before[bags[0]], abs=0.3)
    assert np.abs(job.at_points()[0][:, PH] - before).mean() < 0.07
    change = job.at_points("--insist", aside["id"])[0][:, PH] - before
    is_far = np.linalg.norm(FIELD.metres - FIELD.metres[bags[0]], axis=1) > 40
    assert change[bags[0]] == pytest.approx(-2.5, abs=0.3) and np.abs(change[is_far]).max() < 0.3
    with pytest.raises(InputError, match="no bag or stop"):
        job.map("--insist", "nobody")


def test_estimates_and_intervals_keep_to_what_is_possible_even_if_all_bags_agree(tmp_path):
    clay = FIELD.truth[:, 0]
    columns = [np.clip(clay - np.median(clay), 0, None), np.minimum(100 * clay / np.median(clay), 100), 0 * clay + 6.5]
    job = Job(tmp_path, replace(FIELD, headings=["Al (mmolc/dm3)", "V (%)", "pH"], truth=np.column_stack(columns)))
    job.send(job.select(10))
    values, lo, hi = job.at_points()
    assert lo[:, 0].min() == 0 and hi[:, 1].max() == 100 and ((lo <= values) & (values <= hi)).all()
    assert (values[:, 2] == 6.5).all() and (hi - lo)[:, 2].min() > 0.05


def test_a_stray_point_changes_neither_extent_nor_cell_size(job, tmp_path):
    job.send(bags := job.select(8))
    stray = replace(FIELD[[0]], ids=np.array(["yard"]), degrees=FIELD.degrees[:1] + 0.3)
    other = Job(tmp_path / "other", stray)
    other.field = FIELD
    other.run("import", "--visnir", FIELD.write_spectra(tmp_path / "all.csv"), "--mode", "moving")
    other.send(bags)
    assert other.map()[0] == job.map()[0]
    assert "without cells: yard" in other.run("map", "--out", tmp_path / "map.csv")


def test_a_field_on_the_180th_meridian_is_mapped_like_any_other(tmp_path):
    job = Job(tmp_path, field := synthetic_field(plane=LocalPlane(-16.8, 179.9996)))
    job.send(job.select(8))
    rows, _ = job.map("--out", tmp_path / "map.geojson")
    assert 400 < len(rows) < 700 and {np.sign(float(row["lon"])) for row in rows} == {-1, 1}
    assert share_of_the_deviation(job.at_cells(field.degrees)[0], field) < 0.7
    wests, _, easts, _ = np.array([shape.bounds for shape, _ in features(tmp_path / "map.geojson")]).T
    assert (easts - wests).max() < 1e-4 and wests.min() >= -180 and easts.max() <= 180


def test_the_verdict_is_in_the_terminal_the_picture_and_json_and_its_figures_hold(job, tmp_path):
    job.send(bags := job.select(10))
    said = job.run("map", "--attribute", "clay", "--attribute", "pH", "--out", picture := tmp_path / "map.svg")
    rows, verdicts = job.map("--attribute", "clay", "--attribute", "pH")
    assert list(rows[0]) == ["Clay", "Clay_lo", "Clay_hi", "pH", "pH_lo", "pH_hi", "lat", "lon"]
    clay, measured = verdicts["Clay"], FIELD.truth[bags, 0]
    assert clay["text"] in said and "With each bag left out" in picture.read_text()
    left_out = [value - np.delete(measured, row).mean() for row, value in enumerate(measured)]
    assert clay["error_of_the_mean"] == pytest.approx(np.sqrt(np.mean(np.square(left_out))))
    assert (clay["basis"], clay["bags"], clay["unit"]) == ("spectra", 10, "g/kg")
    assert 0.5 < clay["expected_error_with_five_more_bags"] / clay["expected_error"] < 1


def test_select_keeps_off_headlands_and_bad_scans_and_orders_its_waypoints(tmp_path):
    spectra, bad = FIELD.spectra.copy(), np.arange(50, 130, 16)
    spectra[bad] *= 1 + 0.5 * np.sin(np.random.default_rng(0).uniform(0.01, 0.03, (len(bad), 1)) * FIELD.axis)
    job = Job(tmp_path, replace(FIELD, spectra=spectra))
    metres = FIELD.metres[bags := job.select(12)]
    assert not set(bags) & set(bad) and (metres > 5).all() and (metres < (84 - 5, 120 - 5)).all()
    assert length_m(metres) < 0.6 * length_m(np.random.default_rng(0).permutation(metres))
    job.run("select", "-n", 12, "--out", gpx := tmp_path / "bags.gpx")
    waypoints = ElementTree.parse(gpx).findall("{http://www.topografix.com/GPX/1/1}wpt")
    assert [each[0].text for each in waypoints] == FIELD.ids[bags].tolist()
    assert numbers([each.attrib for each in waypoints], "lat", "lon") == pytest.approx(FIELD.degrees[bags])


def test_select_allows_for_the_bags_that_are_taken(job):
    job.send(west := np.flatnonzero(FIELD.metres[:, 0] < 40)[::5])
    assert f"allow for the {len(west)}" in job.run("select")
    assert (FIELD.metres[job.select(4), 0] > 40).all()


def test_a_bag_beside_the_track_needs_only_a_position(job, tmp_path):
    bags = replace(
        synthetic_field(FIELD.metres[10:160:15] + np.array([5, 2])), ids=np.array([f"B{n}" for n in range(10)])
    )
    with pytest.raises(InputError, match="None of the lab's ids"):
        job.run("lab", bags.write_lab(tmp_path / "bags.csv"))
    job.run("positions", write_table(tmp_path / "places.csv", ["id", "lat", "lon"], zip(bags.ids, *bags.degrees.T)))
    job.run("lab", tmp_path / "bags.csv")
    assert share_of_the_deviation(job.at_points()[0], FIELD) < 0.7


def test_a_pruned_survey_is_kriged_from_its_bags(job):
    job.send(job.select(12))
    job.run("prune", "--yes")
    rows, verdicts = job.map()
    assert len(rows) > 400 and verdicts["Clay"]["spectra"] == 0 and verdicts["Clay"]["basis"] in ("position", "mean")


def test_a_model_that_was_fitted_to_the_bags_cannot_flatter_the_map(job, tmp_path):
    job.send(job.select(25))
    alone = job.map()
    command("calibrate", "--state", job.state, "--validate", "cv:1x5", "--out", model := tmp_path / "field.onnx")
    job.run("repredict", "--model", model)
    rows, verdicts = job.map()
    assert rows == alone[0] and "not counted a second time" in verdicts["Clay"]["text"]
    shutil.copy(model, job.state / "moving.onnx")
    later = Job(tmp_path / "later", synthetic_field(track() + 3), "next year", state=job.state)
    assert later.map()[1]["Clay"]["library_values"] > 0.8 * len(FIELD)
    later.send(np.arange(0, 160, 20))
    assert later.map()[1]["Clay"]["library_values"] > 0.8 * len(FIELD)


def test_zones_of_spectra_or_of_attributes_are_whole_polygons(job, tmp_path):
    job.run("map", "--zones", 3, "--out", tmp_path / "spectral.csv")
    assert {row["zone"] for row in read_table(tmp_path / "spectral.csv")} == {"1", "2", "3"}
    job.send(job.select(10))
    job.run(
        "map", "--zones", 3, "--attribute", "Clay", "--out", out := tmp_path / "zones.gpkg", "--out", tmp_path / "z.png"
    )
    zones = features(out)
    means = dict(sorted((own["zone"], own["Clay"]) for _, own in zones))
    assert len(zones) < 10 and all(shape.is_valid for shape, _ in zones) and means[1] < means[2] < means[3]
    assert sum(own["area_ha"] for _, own in zones) == pytest.approx(len(job.map()[0]) * 25 / 1e4)


def test_bags_around_a_small_survey_do_not_narrow_its_intervals_and_far_ones_are_named(tmp_path):
    shares = []
    for seed in range(4):
        job = Job(tmp_path / str(seed), field := synthetic_field(track(3, 60), seed=seed))
        places = np.vstack([np.random.default_rng(seed).uniform((-25, -25), (50, 85), (10, 2)), [(3000, 0)]])
        bags = replace(synthetic_field(places, seed=seed), ids=np.array([f"B{number}" for number in range(11)]))
        job.run("positions", write_table(tmp_path / "places.csv", ["id", "lat", "lon"], zip(bags.ids, *bags.degrees.T)))
        job.run("lab", bags.write_lab(tmp_path / "bags.csv"))
        shares.append(covered(*job.at_points()[1:], field.truth))
    assert np.mean(shares) > 0.85 and "far from every scan are left out: B10." in job.map()[1]["pH"]["text"]


def test_select_from_a_table_covers_each_kind_of_soil_and_with_positions_each_side(tmp_path):
    kinds, sides = np.arange(90) % 3, np.arange(90) % 2
    spectra = FIELD.spectra[[0, 80, 160]][kinds] * np.random.default_rng(0).normal(1, 1e-3, (90, len(FIELD.axis)))
    field = replace(FIELD[:90], spectra=spectra, degrees=FIELD.degrees[0] + np.column_stack([0 * sides, 0.007 * sides]))

    def chosen(field, count):
        said = command("select", "--visnir", field.write_spectra(tmp_path / "spectra.csv"), "-n", count)
        return field.rows_of(line.split()[0] for line in said.splitlines()[1:])

    assert sorted(kinds[chosen(replace(field, degrees=0 * field.degrees), 3)]) == [0, 1, 2]
    assert len({(kinds[row], sides[row]) for row in chosen(field, 6)}) == 6
