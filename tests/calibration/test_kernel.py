"""The default's members: the kernel sum on small and large libraries, the scales, and the neighbours."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, WhiteKernel
from sklearn.linear_model import Ridge

from soilfuse_calibration import FusedRegressor, Layout, Model, SoilModel, load_recipe, save_model
from soilfuse_calibration.graph.expression import evaluate, source
from soilfuse_calibration.methods.field_scans import FieldScans
from soilfuse_calibration.methods.formula import Task
from soilfuse_calibration.methods.kernel_blocks import (
    Components,
    LinearBlock,
    RadialBlock,
    VariablesBlock,
    regions_block,
)
from soilfuse_calibration.methods.kernel_sum import KernelSum
from soilfuse_calibration.methods.landmarks import choose_landmarks
from soilfuse_calibration.methods.neighbours import Neighbours
from soilfuse_calibration.methods.scales import Scales, _left_out
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_calibration.uncertainty.reflectance_noise import library_noise
from support.data import rmse

BANDS = np.arange(400.0, 720, 10)
LAYOUT, SPECTRA = Layout.of(BANDS), source("spectra", len(BANDS))
RNG = np.random.default_rng(0)
ROWS, NEW = 0.2 + 0.3 * RNG.random((200, len(BANDS))), 0.2 + 0.3 * RNG.random((50, len(BANDS)))
NOISE = RNG.normal(size=200)


def task(rows, target):
    training = Training(LAYOUT, SPECTRA, rows, np.ones(len(rows)))
    return Task(training, target[:, None], np.arange(len(rows)) % 10, 10)


def fitted(own, block, landmarks=None, scans=None):
    landmarks = np.arange(len(own.targets)) if landmarks is None else landmarks
    return KernelSum(own, [block(own.training, SPECTRA, landmarks)], landmarks).members([scans])[0]


def predicted(member, rows=NEW):
    return evaluate([member.formula.expression()], {SPECTRA: rows})[0][:, 0]


def radial(training, term, landmarks):
    return RadialBlock(training, Components.of(training, term), landmarks)


def soils(count, seed):
    """Smooth spectra of three causes, and the causes."""
    causes = np.random.default_rng(seed).normal(size=(count, 3))
    shapes = np.array([np.sin(BANDS / 40), np.cos(BANDS / 25), np.sin(BANDS / 17)])
    noise = np.random.default_rng(seed + 1).normal(0, 2e-3, (count, len(BANDS)))
    return 0.3 * np.exp(0.05 * causes @ shapes + noise), causes


def test_one_linear_block_is_scikit_learns_gaussian_process():
    target, centre = 10 * ROWS[:, :8].sum(axis=1) + NOISE, ROWS.mean(axis=0)
    theirs = GaussianProcessRegressor(1.0 * DotProduct(1e-9, "fixed") + WhiteKernel(), normalize_y=True)
    theirs.fit(ROWS - centre, target)
    assert predicted(fitted(task(ROWS, target), LinearBlock)) == pytest.approx(theirs.predict(NEW - centre), abs=0.06)


@pytest.mark.parametrize("landmarks", [None, np.arange(0, 200, 4)])
def test_allowing_for_noise_is_ridge_regression_with_the_noise_as_rows_of_zero(landmarks):
    """Fifty landmarks span the 32 bands, so a linear block loses nothing by them."""
    own = task(ROWS, 10 * ROWS[:, :8].sum(axis=1) + NOISE)
    scans, centre, mean = FieldScans(own.training, np.inf, 0.1, 0), ROWS.mean(axis=0), own.targets.mean()
    clean = fitted(own, LinearBlock).formula.terms[SPECTRA][:, 0]
    gradient = (ROWS - centre).T @ (own.targets[:, 0] - mean - (ROWS - centre) @ clean)
    rows = np.vstack([ROWS - centre, scans.jitter(SPECTRA) * np.sqrt(200)])
    theirs = Ridge(gradient[0] / clean[0], fit_intercept=False).fit(rows, np.pad(own.targets[:, 0] - mean, (0, 250)))
    assert predicted(fitted(own, LinearBlock, landmarks, scans)) == pytest.approx(theirs.predict(NEW - centre) + mean)
    assert np.abs(theirs.coef_ - clean).max() > 0.5


@pytest.mark.parametrize("block", [VariablesBlock, regions_block])
def test_a_block_of_parts_finds_the_one_that_matters(block):
    own = task(ROWS[:30], 15 * ROWS[:30, 3] + 0.1 * NOISE[:30])
    error, plain = (rmse(predicted(fitted(own, each))[:, None], 15 * NEW[:, [3]])[0] for each in (block, LinearBlock))
    assert error < 0.6 * plain


def test_on_landmarks_every_sample_still_counts():
    (rows, causes), (new, new_causes) = soils(900, 0), soils(300, 2)
    noisy = np.sin(causes[:, 0]) * causes[:, 1] + np.random.default_rng(5).normal(0, 0.4, 900)
    own, landmarks = task(rows, noisy), np.arange(0, 900, 3)
    members = fitted(own, radial), fitted(own, radial, landmarks), fitted(task(rows[::3], noisy[::3]), radial)
    errors = [predicted(each, new) - np.sin(new_causes[:, 0]) * new_causes[:, 1] for each in members]
    exact, bounded, subset = np.sqrt(np.mean(np.square(errors), axis=1) + 0.4**2)
    assert bounded < 1.03 * exact < subset
    assert np.nanstd(members[1].out_of_fold - own.targets) == pytest.approx(bounded, rel=0.2)


def test_a_models_size_stops_growing_with_its_library_and_its_error_keeps_falling(tmp_path):
    recipe, (new, new_causes) = msgspec.structs.replace(load_recipe("auto"), landmarks=80), soils(300, 2)
    sizes, errors = [], []
    for count in (150, 2400):
        rows, causes = soils(count, 0)
        target = causes[:, 0] * causes[:, 1] + np.random.default_rng(5).normal(0, 0.3, count)
        save_model(SoilModel(LAYOUT, recipe, folds=2, repeats=1).fit(rows, target), path := tmp_path / "m.onnx")
        sizes.append(path.stat().st_size)
        estimates = Model.load(path).run(new, np.empty(0))["estimate"]
        errors.append(rmse(estimates, new_causes[:, :1] * new_causes[:, 1:2])[0])
    assert sizes[1] < 1.05 * sizes[0] and errors[1] < 0.7 * errors[0]


def test_local_samples_and_the_soils_like_them_are_landmarks():
    rows, causes = soils(2000, 0)
    local = np.argsort(causes[:, 0])[-100::10]
    training = Training(LAYOUT, SPECTRA, rows, np.where(np.isin(np.arange(2000), local), 5.0, 1.0))
    landmarks = choose_landmarks(training, 100, 0)
    assert len(set(landmarks)) == 100 and set(local) <= set(landmarks)
    assert (causes[landmarks, 0] > 1).mean() > 0.45 and causes[landmarks, 0].min() < -1


@given(st.integers(0, 1000), st.floats(0.01, 1))
def test_a_scale_is_scipys_box_cox_and_turns_back_anywhere(seed, power):
    values = np.random.default_rng(seed).lognormal(0, 1.5, (40, 2)) - [0, 1]
    scales = Scales.of(values, np.array([power, power]))
    anywhere = np.linspace(-5, 3, 30)[:, None] * values.max(axis=0)
    assert scales.values_in_lab_units(scales.scaled(anywhere)) == pytest.approx(anywhere, rel=1e-9, abs=1e-9)
    assert (np.diff(scales.scaled(anywhere), axis=0) > 0).all() and scales.power[1] == 1
    usual = values[values[:, 0] < np.quantile(values[:, 0], 0.9)]
    if scales.power[0] < 1:
        theirs = special.boxcox(usual[:, 0] / values[:, 0].mean() + 0.05, power)
        assert scales.scaled(usual)[:, 0] == pytest.approx(theirs)


def test_each_attribute_gets_its_own_scale_and_answers_in_the_labs_units():
    def lab(causes, seed):
        exact = causes[:, 0] + 0.5 * causes[:, 2] + np.random.default_rng(seed).normal(0, 0.1, len(causes))
        return np.column_stack([20 * np.exp(0.7 * exact), 50 + 10 * exact, exact])

    (rows, causes), (new, new_causes) = soils(100, 0), soils(500, 2)
    measured, targets = lab(new_causes, 7), lab(causes, 8)
    targets[::7, 1] = np.nan
    weighed = FusedRegressor(LAYOUT, method="visnir").fit(rows, targets)
    raw = FusedRegressor(LAYOUT, msgspec.structs.replace(load_recipe("auto"), scales=("raw",)), "visnir")
    ratios = rmse(weighed.predict(new), measured) / rmse(raw.fit(rows, targets).predict(new), measured)
    assert ratios[0] < 0.7 and ratios[1:] == pytest.approx(1, abs=0.03)
    assert [fit.scale == "raw" for fit in weighed.attribute_fits_][::2] == [False, True]
    assert weighed.predict(new).mean(axis=0) == pytest.approx(measured.mean(axis=0), rel=0.04, abs=0.03)


def test_neighbours_take_a_share_only_where_the_answer_bends():
    straight = 10 * ROWS[:, :8].sum(axis=1)
    shares = []
    for target in (straight + 0.01 * NOISE, np.tanh(straight - straight.mean()) + 0.01 * NOISE):
        own = task(ROWS, target)
        neighbours = Neighbours.fit(own, fitted(own, LinearBlock))
        shares.append(neighbours.share[0])
    assert shares[0] < 0.03 and shares[1] > 0.5
    given, at = source("given", 1), np.linspace(-5, 5, 50)[:, None]
    blended = evaluate([replace(neighbours, share=np.array([0.3])).blended(given)], {given: at})[0]
    assert blended == pytest.approx(0.7 * at + 0.3 * np.interp(at, neighbours.knots[0], neighbours.means[0]))


@pytest.mark.parametrize("noise", [1e-4, 3e-3])
def test_the_librarys_noise_is_measured_and_allowed_for_up_to_the_recipes_limit(noise):
    nm = np.arange(400.0, 2400, 2)
    level = np.where(nm < 1400, noise, noise / 4)
    clean = 0.3 * np.exp(np.random.default_rng(0).normal(0, 0.1, (80, 1)) * np.exp(-(((nm - 1900) / 60) ** 2)))
    rows = clean * (1 + level * np.random.default_rng(1).normal(size=clean.shape))
    assert library_noise(rows, nm)[[100, 750]] == pytest.approx(level[[100, 750]], rel=0.15)
    training = Training(Layout.of(nm), source("spectra", len(nm)), rows, np.ones(80))
    jitter = FieldScans(training, np.inf, 5e-4, 0).jitter(training.spectra)
    assert np.linalg.norm(jitter[:, 100]) / 0.3 == pytest.approx(min(2 * noise, 5e-4), rel=0.2)


def test_a_rare_kind_of_soil_keeps_its_landmarks_and_copies_take_none():
    rows, causes = soils(100, 0)
    rare = 0.3 * np.exp(np.random.default_rng(1).normal(0, 0.2, (10, len(BANDS))))
    training = Training(LAYOUT, SPECTRA, np.vstack([rare, rows, rows, rows]), np.ones(310))
    landmarks = choose_landmarks(training, 80, 0)
    assert set(range(10)) <= set(landmarks) and len(set((landmarks[10:] - 10) % len(causes))) == 70


def test_no_kernel_predicts_a_left_out_value_that_is_pure_noise():
    centred = np.random.default_rng(0).normal(size=(30, 200))
    centred -= centred.mean(axis=0)
    noise = NOISE[:30, None]
    assert rmse(_left_out(centred @ centred.T / 200, noise), noise)[0] > 0.85 * noise.std()


@pytest.mark.parametrize("zeros", [0.6, 0.8, 0.92])
def test_a_log_of_mostly_zeros_stays_unbiased(zeros):
    (rows, causes), (new, _) = soils(100, 0), soils(400, 2)
    amounts = np.exp(causes[:, 0] + NOISE[:100])
    amounts = np.maximum(amounts - np.quantile(amounts, zeros), 0)
    model = FusedRegressor(LAYOUT, msgspec.structs.replace(load_recipe("auto"), scales=("log",))).fit(rows, amounts)
    assert 0.3 < model.predict(new).mean() / amounts.mean() < 1.5


def test_an_attribute_at_its_detection_limit_in_all_but_one_soil_costs_the_others_nothing(tmp_path):
    rows, causes = soils(40, 0)
    targets = np.column_stack([causes[:, 0], [0.4, *[0.05] * 39]])
    save_model(SoilModel(LAYOUT, repeats=1).fit(rows, targets), path := tmp_path / "m.onnx")
    assert [bool(each.skilled) for each in Model.load(path).info.attributes] == [True, False]
