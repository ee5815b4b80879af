"""Soil from outside the library's fields."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from soilfuse_calibration import Model, calibrate, join, read_lab, read_library
from soilfuse_daemon.demo.programme import synthetic_library
from soilfuse_drivers.geography import LocalPlane
from support.data import covered
from support.processes import soilfuse
from support.synthetic import placed_model_bytes, write_table

FARM = LocalPlane(51.0, 4.0)


def calibrated(metres, **options):
    library, lab = synthetic_library(len(metres), 1)
    places = {sample: FARM.degrees(*each) for sample, each in zip(lab.ids, metres.tolist()) if each[0] == each[0]}
    data = join(library.only("visnir"), replace(lab, places=places))
    return calibrate(data, method="visnir", validate="cv:1x5", **options)


def test_an_attribute_that_each_field_shifts_is_withheld_elsewhere_and_the_others_get_wider_intervals():
    model = Model(placed_model_bytes(), "model")
    rows = model.typical_row[None].repeat(3, axis=0)
    places = [None, FARM.degrees(100.0, 50.0), FARM.degrees(0.0, 900.0)]
    unplaced, near, far = model.predict(rows, places=places)
    assert (unplaced.flags, unplaced.hi) == (far.flags, pytest.approx(far.hi))
    assert [each.quality for each in model.predict(rows, places=places, library_field="2")] == ["ok", "ok", "degraded"]
    assert (near.quality, far.quality) == ("ok", "degraded")
    assert {"new_field", "no_skill:by field"} <= {*far.flags}
    assert (far.values["by field"], far.extrapolated["by field"]) == (None, pytest.approx(near.values["by field"]))
    assert far.values["Clay"] == pytest.approx(near.values["Clay"])
    assert far.lo["Clay"] < near.lo["Clay"] < near.hi["Clay"] < far.hi["Clay"]


def test_a_real_model_gives_values_on_its_own_fields_and_none_on_one_where_its_ph_is_a_unit_out(data):
    folder = data / "field-survey"
    own = join(read_library(folder / "visnir.csv"), read_lab(folder / "lab.csv", group="Field"))
    model = Model(calibrate(own, validate="groups:5").model_bytes(), "model")
    new, places = own.groups == "5", list(map(tuple, own.places))
    unplaced = model.predict(own.samples.spectra[new], library_field="2")
    errors = [each.values["pH"] for each in unplaced] - own.samples.targets[new, own.attributes.index("pH")]
    assert errors.mean() > 0.8  # the spectra alone give no sign of it
    flags = np.array(["untested_field" in each.flags for each in model.predict(own.samples.spectra, places=places)])
    assert flags.tolist() == new.tolist()
    batches = replace(own, groups=np.arange(len(own.ids)) % 3)
    assert calibrate(batches, method="visnir", validate="cv:1x3").area.elsewhere == {"visnir": {}}


@pytest.mark.parametrize("side_m", [100, 4000, 300_000])
def test_the_area_covers_the_ground_between_samples_however_far_apart_they_lie(side_m):
    rng = np.random.default_rng(0)
    area = calibrated(rng.uniform(0, side_m, (40, 2))).area
    between = rng.uniform(0.1 * side_m, 0.9 * side_m, (200, 2)).tolist()
    assert np.mean([area.covers(FARM.degrees(*each)) for each in between]) > 0.9
    assert not area.covers(FARM.degrees(-side_m - 500.0, 0.0))


def test_one_field_vouches_for_no_other_unless_told_to():
    metres = np.random.default_rng(0).uniform(0, 100, (30, 2))
    for anywhere, quality in ((False, "rejected"), (True, "ok")):
        model = Model(calibrated(metres, anywhere=anywhere).model_bytes(), "model")
        assert model.predict(model.typical_row[None], places=[FARM.degrees(0.0, 2000.0)])[0].quality == quality
    metres[:20] = np.nan
    partly = calibrated(metres)
    assert (partly.area, "cannot tell a new field" in partly.data.notes[-1]) == (None, True)


def test_only_decimal_degrees_in_a_lab_table_are_positions(tmp_path):
    rows = [["a", "51,5", "-4,25"], ["b", "51°30'N", "4°15'W"], ["c", 0, 0], ["d", 5700000, 500000], ["e", "", 4]]
    table = [["id", "GPS Latitude", "Long (°)", "lat_sd", "lon_sd", "pH"], *([*row, 1, 1, "6,5"] for row in rows)]
    lab = read_lab(write_table(tmp_path / "lab.csv", table, delimiter=";"))
    assert (lab.places, lab.attributes) == ({"a": (51.5, -4.25)}, ["pH"])


def field_survey(data):
    folder = data / "field-survey"
    return read_library(folder / "visnir.csv"), read_lab(folder / "lab.csv", group="Field")


@pytest.mark.parametrize("has_positions", [True, False])
def test_with_each_field_left_out_what_is_published_holds_and_known_fields_keep_their_values(data, has_positions):
    library, lab = field_survey(data)
    whole = join(library, lab if has_positions else replace(lab, places={}))
    spectra, ids = whole.samples.spectra, np.array(whole.ids)
    places = [tuple(place) if has_positions else None for place in whole.places]
    new, measured, known = [], [], []
    for number, field in enumerate(np.unique(whole.groups)):
        is_new, is_spared = whole.groups == field, np.arange(len(ids)) % 6 == number
        rest = join(library.rows(ids[~is_new & ~is_spared].tolist()), lab if has_positions else replace(lab, places={}))
        model = Model(calibrate(rest, validate="cv:1x5").model_bytes(), "model")
        for row in np.flatnonzero(is_new):
            new += model.predict(spectra[[row]], places=[places[row]])
            measured.append(whole.samples.targets[row])
        for row in np.flatnonzero(is_spared & ~is_new):
            named = None if has_positions else whole.groups[row]
            known += model.predict(spectra[[row]], places=[places[row]], library_field=named)
    assert not covered(new, measured) < 85  # which nothing published also meets
    assert np.mean([each.quality == "ok" and None not in each.values.values() for each in known]) >= 0.9


def test_intervals_hold_on_the_unsampled_half_of_each_field(data):
    library, lab = field_survey(data)
    whole = join(library, lab)
    for degrees in whole.places.T:
        middles = np.array([np.median(degrees[whole.groups == field]) for field in whole.groups])
        for sampled in (degrees > middles, degrees <= middles):
            half = join(library.rows(np.array(whole.ids)[sampled].tolist()), lab)
            model = Model(calibrate(half).model_bytes(), "model")
            predictions = model.predict(
                whole.samples.spectra[~sampled], places=list(map(tuple, whole.places[~sampled]))
            )
            assert covered(predictions, whole.samples.targets[~sampled]) >= 85


def test_predict_takes_positions_from_the_table_or_the_field_from_its_option(tmp_path):
    (model := tmp_path / "model.onnx").write_bytes(placed_model_bytes())
    layout, row = Model.load(model).layout, Model.load(model).typical_row
    bands = row[layout.columns("visnir")]
    rows = [["near", 51.0, 4.05, *bands], ["far", 52.0, 4.0, *bands], ["unplaced", "", "", *bands]]
    table = write_table(tmp_path / "new.csv", [["id", "lat", "lon", *layout.wavelengths_nm], *rows])

    def are_new(*options, expect=0):
        done = soilfuse("predict", model, "--visnir", table, "--out", tmp_path / "out.csv", *options, expect=expect)
        with (tmp_path / "out.csv").open() as file:
            return ["new_field" in line["flags"] for line in csv.DictReader(file)], done.stdout + done.stderr

    flags, said = are_new()
    assert (flags, "--library-field" in said) == ([False, True, True], True)
    assert are_new("--library-field", "2")[0] == [False, True, False]
    assert "Its fields are 1 (51.000, 4.000), 2 (51.000, 4.050)" in are_new("--library-field", "x", expect=2)[1]


def test_a_model_that_holds_on_new_fields_needs_no_position():
    library, lab = synthetic_library(80, 1)
    grouped = replace(lab, groups=[f"F{number % 4}" for number in range(80)])
    assert calibrate(join(library.only("visnir"), grouped), method="visnir").area is None


def test_ossls_coordinates_are_positions(tmp_path):
    table = [["id", "latitude.point_wgs84_dd", "longitude.point_wgs84_dd", "Clay"], ["a", 45.5, 7.25, 30]]
    assert read_lab(write_table(tmp_path / "lab.csv", table)).places == {"a": (45.5, 7.25)}


def test_a_few_missing_positions_do_not_switch_the_area_off():
    metres = np.random.default_rng(0).uniform(0, 200, (42, 2))
    metres[::5] = np.nan
    assert calibrated(metres).area.is_new_field(FARM.degrees(0.0, 5000.0))
