from dataclasses import replace

import msgspec
import numpy as np
import pytest

from soilfuse_calibration import FusedRegressor, Layout, Model, calibrate, join, load_recipe
from soilfuse_calibration.methods.registry import METHODS
from soilfuse_daemon.demo.programme import synthetic_library
from soilfuse_drivers.emulators.synthetic import SyntheticSoil, random_soils
from soilfuse_drivers.errors import InputError
from support.data import tavares
from support.synthetic import training_set


def changed(own, **arrays):
    return replace(own, samples=replace(own.samples, **arrays))


def grouped(count=3):
    return replace(training_set(), groups=np.array([f"F{number % count}" for number in range(60)]), notes=[])


def test_shuffled_lab_values_show_no_skill_under_any_method(data):
    real = tavares()
    shuffled = replace(
        changed(real, targets=np.random.default_rng(0).permutation(real.samples.targets[:, :3])),
        attributes=list("abc"),
        units=[""] * 3,
    )
    every = msgspec.structs.replace(load_recipe("javadi2021"), methods=tuple(METHODS), inner_folds=10)
    for recipe in ("auto", every):
        calibration = calibrate(shuffled, recipe, validate="cv:1x5")
        assert max(np.mean([own.r2 for own in scores.values()]) for scores in calibration.scores.values()) < 0.03
        assert not any(attribute.skilled for attribute in calibration.model.attributes_)


@pytest.mark.parametrize("recipe", ["auto", "javadi2021"])
def test_nothing_of_a_held_out_sample_reaches_the_model(recipe):
    own, models = grouped(), []
    for factor in (1, 3):
        scale = np.where(own.groups == "F0", factor, 1)[:, None]
        altered = changed(own, spectra=own.samples.spectra * scale, targets=(own.samples.targets * scale)[:, :1])
        calibration = calibrate(replace(altered, attributes=["Clay"], units=[""]), recipe, "ls2", "groups:F0")
        models.append(
            (calibration.model.predict_outputs(own.samples.spectra), calibration.model.attributes_, calibration.dropped)
        )
        assert calibration.scores["chosen"]["Clay"].samples == 20
    np.testing.assert_equal(*models)


@pytest.mark.parametrize(
    ("validate", "predictions"),
    [("cv", 180), ("cv:2x4", 120), ("loo", 60), ("kennard-stone", 20), ("groups:F0,F2", 40), ("ids:{}", 2)],
)
def test_each_kind_of_validation_holds_out_what_it_says(tmp_path, validate, predictions):
    (tmp_path / "ids").write_text("id\nsynthetic-1-3\nsynthetic-1-9\nnobody\n")
    own = replace(grouped(), library=training_set().library.only("visnir"))
    calibration = calibrate(
        changed(own, spectra=own.library.spectra), method="visnir", validate=validate.format(tmp_path / "ids")
    )
    assert len(calibration.held_out.rows) == predictions
    assert any("nobody" in note for note in calibration.data.notes) == validate.startswith("ids")


def test_a_recipe_can_hold_out_other_groups_for_each_attribute():
    groups = {name: ("F0",) if name == "Clay" else ("F1", "F2") for name in training_set().attributes}
    scores = calibrate(
        grouped(4), msgspec.structs.replace(load_recipe("auto"), validation_groups=groups), "ls2"
    ).scores["chosen"]
    assert (scores["Clay"].samples, scores["pH"].samples) == (15, 30)


def test_an_attribute_that_only_tells_the_fields_apart_has_no_skill_beyond_the_group():
    own = training_set()
    field = own.samples.targets[:, 0].argsort().argsort() // 20
    targets = np.column_stack([own.samples.targets[:, 0], 10 * field + np.random.default_rng(0).normal(size=60)])
    calibration = calibrate(
        replace(changed(own, targets=targets), attributes=["real", "label"], units=["", ""], groups=field.astype(str)),
        method="ls2",
    )
    real, label = calibration.scores["chosen"].values()
    assert label.r2 > 0.7 and label.skill_beyond_group < 0 < 0.5 < real.skill_beyond_group
    assert calibration.new_group_scores["label"].rmse > label.rmse
    assert calibration.group_scores.keys() == {"0", "1", "2"}


def test_screening_lists_the_outlier_that_it_drops_and_still_scores_it():
    spectra = training_set().samples.spectra.copy()
    spectra[7, :401] *= np.linspace(0.5, 1.3, 401)
    calibration = calibrate(
        changed(training_set(), spectra=spectra),
        msgspec.structs.replace(load_recipe("auto"), outlier_probability=0.99),
        "ls2",
        "cv:1x5",
    )
    assert calibration.dropped == [training_set().ids[7]]
    assert calibration.held_out.rejected[calibration.held_out.rows == 7].all()


@pytest.mark.parametrize(
    ("nm", "kev", "beams"),
    [((400, 2400), 0, 0), ((1100, 2400), 0, 0), ((0, 0), 41, 1), ((0, 0), 12, 2), ((400, 1000), 12, 1)],
)
def test_the_default_adapts_to_the_spectra_that_it_is_given(nm, kev, beams):
    own, full = training_set(), training_set().library.layout
    wavelengths, energies = np.array(full.wavelengths_nm), np.array(full.energies_kev[0])
    layout = Layout.of(
        wavelengths[(wavelengths >= nm[0]) & (wavelengths <= nm[1])], [energies[energies <= kev]] * beams
    )
    keep = np.r_[
        (wavelengths >= nm[0]) & (wavelengths <= nm[1]),
        (energies <= kev) & (beams > 0),
        (energies <= kev) & (beams > 1),
    ]
    calibration = calibrate(
        replace(changed(own, spectra=own.samples.spectra[:, keep]), library=replace(own.library, layout=layout)),
        validate="cv:1x5",
    )
    assert calibration.scores["chosen"]["Clay"].r2 > (0.9 if beams or nm[1] > 2000 else 0.5)
    assert Model(calibration.model_bytes(), "m").predict(own.samples.spectra[:1, keep])[0].values["Clay"] > 0


def test_square_methods_refuse_a_large_library_by_name_and_step_aside_in_a_recipe(monkeypatch):
    monkeypatch.setattr("soilfuse_calibration.estimators.fused_regressor.MOST_SAMPLES_FOR_SQUARE_METHODS", 50)
    own = training_set()
    for method in ("sf-svm", "opa-fs", "opa-ss"):
        with pytest.raises(InputError, match="at most 50 spectra"):
            FusedRegressor(own.library.layout, method=method).fit(own.samples.spectra, own.samples.targets)
    fitted = FusedRegressor(own.library.layout, "tavares2021").fit(own.samples.spectra, own.samples.targets[:, 0])
    assert "sf-svm" in fitted.recipe_.methods and "sf-svm" not in fitted.methods_


def test_epo_lets_a_model_take_wet_soil_that_a_dry_one_rejects():
    dry, lab = synthetic_library(80, 1)
    dry = dry.only("visnir")
    wavelengths, rng = np.array(dry.layout.wavelengths_nm), np.random.default_rng(0)

    def wetted(soils):
        return np.array(
            [
                SyntheticSoil(s.traits, rng.uniform(0.05, 0.25)).reflectance(wavelengths) + rng.normal(0, 2e-4, 401)
                for s in soils
            ]
        )

    wet, new = replace(dry, spectra=wetted(random_soils(80, 1))), wetted(soils := random_soils(30, 9))
    plain, epo = (
        Model(calibrate(join(dry, lab, pairs), validate="cv:1x5").model_bytes(), "m").predict(new)
        for pairs in (None, wet)
    )
    assert {p.quality for p in plain} == {"rejected"}
    errors = [p.values["OC"] - soil.attributes()[1] for p, soil in zip(epo, soils) if p.quality == "ok"]
    assert len(errors) > 25 and np.sqrt(np.mean(np.square(errors))) < 0.2


@pytest.mark.parametrize(("text", "cause"), [
    ('methods = ["ls9"]', "ls9"),
    ('methods = ["xrf"]\ncomponnets = 3', 'unknown key "componnets"'),
    ('methods = ["xrf"]\n[visnir.views]\na = [{step = "savgol", window = 4}]', "odd"),
    ('methods = ["xrf"]\n[visnir.views]\na = [{step = "compton"}]', "compton"),
    ('methods = ["xrf"]\n[xrf]\npls = ["b"]', '"b" is not among'),
])  # fmt: skip
def test_a_wrong_recipe_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "r.toml").write_text(f'name = "mine"\n{text}')
    with pytest.raises(InputError, match=rf"r\.toml.*{cause}"):
        load_recipe(tmp_path / "r.toml")


def test_skill_beyond_a_group_that_is_held_out_whole_is_against_that_groups_own_mean():
    own = training_set()
    groups = np.where(own.samples.targets[:, 0] > np.quantile(own.samples.targets[:, 0], 0.7), "rich", "poor")
    scores = calibrate(replace(own, groups=groups), method="ls2", validate="groups:rich").scores["chosen"]["Clay"]
    assert 1 - scores.skill_beyond_group == pytest.approx((1 - scores.r2) * (17 / 18) ** 2)


def test_folds_that_are_not_copied_give_the_same_model(monkeypatch):
    def scores():
        return [each.rmse for each in calibrate(training_set(), validate="cv:1x3").scores["chosen"].values()]

    copied = scores()
    monkeypatch.setattr("soilfuse_calibration.graph.picked_rows._COPIED_UP_TO_VALUES", 0)
    assert scores() == pytest.approx(copied, rel=1e-6)
