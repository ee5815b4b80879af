"""Moving a model to another instrument."""

from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import pytest

from soilfuse_calibration import InputError, Model, SoilModel, join, read_lab, read_library, save_model, transfer
from soilfuse_calibration.runtime.instrument_shift import RejectionTally
from support.data import covered, estimates, geometric_mean, rmse
from support.instruments import through_another_visnir, through_another_xrf
from support.synthetic import training_set

STANDARDS = np.arange(8)


@cache
def first():
    return training_set(80, seed=5).library


@cache
def second():
    xrf = through_another_xrf(first(), loss_at_ca=0.1, gain=1.01, blur_kev=0.03, brightness=0.8)
    return through_another_visnir(xrf, shift_nm=1.0)


def standards(library, rows=STANDARDS):
    """Under the first eight ids, whichever rows they are."""
    return replace(library.rows([library.ids[row] for row in rows]), ids=library.ids[: len(rows)])


def outcome(model, spectra, measured):
    """The error, the percentage that the intervals cover, and the share that is rejected."""
    found = model.predict(spectra)
    error = geometric_mean(
        rmse([estimates({"values": p.values, "extrapolated": p.extrapolated}) for p in found], measured)
    )
    return error, covered(found, measured), np.mean([each.quality == "rejected" for each in found])


def test_eight_standards_bring_both_sensors_back_with_honest_intervals(model_path):
    moved = transfer(model_path, standards(first()), standards(second()))
    onnx.checker.check_model(onnx.load_model_from_string(moved.model_bytes), full_check=True)
    old, new, measured = (
        Model.load(model_path),
        Model(moved.model_bytes, "new"),
        training_set(80, 5).samples.targets[8:],
    )
    own_error, _, _ = outcome(old, first().spectra[8:], measured)
    error_before, _, rejected_before = outcome(old, second().spectra[8:], measured)
    error, coverage, rejected = outcome(new, second().spectra[8:], measured)
    assert rejected_before == 1 and error_before > 1.5 * own_error
    assert error < 1.15 * own_error and coverage > 85 and rejected < 0.1
    assert all(new.info.scores[name].rmse > old.info.scores[name].rmse for name in new.names)
    assert outcome(new, first().spectra[8:], measured)[2] == 1, "the domain check still tells the instruments apart"


def test_a_dimmer_xrf_is_given_longer_for_the_same_counts_and_the_other_sensor_is_left_alone(model_path):
    dim = through_another_xrf(first(), brightness=0.5)
    moved = transfer(model_path, standards(first()).only("xrf"), standards(dim).only("xrf"))
    old, new = Model.load(model_path), Model(moved.model_bytes, "new")
    rate = old.typical_row[old.layout.parts("xrf")[0][0]].sum()
    needed = [model.seconds_needed(0, own, "fused", 0.05) for model, own in ((old, rate), (new, rate / 2))]
    assert needed[1] == pytest.approx(2 * needed[0], rel=0.2)
    assert new.layout.beams[0].duration_s == pytest.approx(2 * old.layout.beams[0].duration_s, rel=0.02)
    rows = first().only("visnir").onto(old.layout).spectra[:3]
    assert [each.values for each in new.predict(rows)] == [pytest.approx(each.values) for each in old.predict(rows)]


def test_a_moved_model_moves_again(model_path, tmp_path):
    (path := tmp_path / "second.onnx").write_bytes(
        transfer(model_path, standards(first()), standards(second())).model_bytes
    )
    back = Model(transfer(path, standards(second()), standards(first())).model_bytes, "back")
    measured = training_set(80, 5).samples.targets[8:]
    own_error = outcome(Model.load(model_path), first().spectra[8:], measured)[0]
    assert outcome(back, first().spectra[8:], measured)[0] < 1.1 * own_error


@pytest.mark.parametrize("sensor", ["visnir", "xrf"])
@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([0, 1, 2, 6, 4, 5, 3, 7], r"the new \S+4 is like the old \S+7"),
        ([0, 1, 2, 3, 4, 40, 6, 7], r"\S+6 changed far more"),
        (np.arange(20, 28), "do not match"),
        (np.arange(4), "4 standards were scanned on both, and a transfer needs 5"),
    ],
)
def test_standards_that_do_not_match_are_refused(model_path, sensor, rows, words):
    with pytest.raises(InputError, match=words):
        transfer(model_path, standards(first()).only(sensor), standards(second(), rows).only(sensor))


def test_the_two_instruments_cannot_be_given_the_wrong_way_round(model_path):
    with pytest.raises(InputError, match="rejects the old scans"):
        transfer(model_path, standards(second()), standards(first()))


def test_corn_moves_to_its_second_real_instrument(data, tmp_path):
    one, two = (
        join(read_library(data / f"corn/{n}.csv"), read_lab(data / "corn/lab.csv")) for n in ("first", "second")
    )
    out, targets = np.arange(80) % 2 == 0, one.samples.targets
    for name, own in (("one", one), ("two", two)):
        save_model(
            SoilModel(own.library.layout, repeats=1).fit(own.samples.spectra[~out], targets[~out]), tmp_path / name
        )
    ids = one.ids[1::10]
    moved = Model(transfer(tmp_path / "one", one.library.rows(ids), two.library.rows(ids)).model_bytes, "moved")
    error, coverage, rejected = outcome(moved, two.samples.spectra[out], targets[out])
    assert error < 1.1 * outcome(Model.load(tmp_path / "two"), two.samples.spectra[out], targets[out])[0]
    assert coverage >= 85 and rejected < 0.1


@pytest.mark.parametrize(
    ("sensors", "flags", "words"),
    [
        (["visnir", "xrf"], ["unlike_library:xrf"], "but not to the vis-NIR. The XRF may have changed"),
        (["visnir", "xrf"], ["unlike_library:visnir"], "but not to the XRF. The soil may be moist"),
        (["visnir"], ["beyond_library:visnir"], "Scan a dry library soil again"),
        (["visnir", "xrf"], ["unlike_library:xrf", "unlike_library:visnir"], None),
        (["visnir", "xrf"], ["untested_field"], None),
    ],
)
def test_a_run_of_rejections_blames_an_instrument_only_if_the_other_finds_the_soil_ordinary(sensors, flags, words):
    tally = RejectionTally()
    for _ in range(5):
        assert tally.advice() is None
        tally.add(sensors, flags)
    assert tally.advice() is None if words is None else words in tally.advice()
