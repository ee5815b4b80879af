"""Soil from outside the library's fields."""

from dataclasses import replace

import numpy as np
import pytest

from soilfuse_calibration import Model, calibrate, join, read_lab, read_library
from soilfuse_daemon.demo.programme import synthetic_library
from soilfuse_drivers.geography import LocalPlane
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
    unplaced, near, far = model.predict(rows, places=[None, FARM.degrees(100.0, 50.0), FARM.degrees(0.0, 900.0)])
    assert (unplaced.flags, unplaced.hi) == (near.flags, pytest.approx(near.hi))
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
    unplaced = model.predict(own.samples.spectra[new])
    errors = [each.values["pH"] for each in unplaced] - own.samples.targets[new, own.attributes.index("pH")]
    assert errors.mean() > 1  # the spectra alone give no sign of it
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
    metres[:10] = np.nan
    partly = calibrated(metres)
    assert (partly.area, "cannot tell a new field" in partly.data.notes[-1]) == (None, True)


def test_only_decimal_degrees_in_a_lab_table_are_positions(tmp_path):
    rows = [["a", "51,5", "-4,25"], ["b", "51°30'N", "4°15'W"], ["c", 0, 0], ["d", 5700000, 500000], ["e", "", 4]]
    table = [["id", "GPS Latitude", "Long (°)", "lat_sd", "lon_sd", "pH"], *([*row, 1, 1, "6,5"] for row in rows)]
    lab = read_lab(write_table(tmp_path / "lab.csv", table, delimiter=";"))
    assert (lab.places, lab.attributes) == ({"a": (51.5, -4.25)}, ["pH"])
