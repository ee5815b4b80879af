"""From a fitted estimator to model.onnx, and what it then predicts."""

import pickle
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
from chemotools.scatter import StandardNormalVariate
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import savgol_filter
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from soilfuse_calibration import FusedRegressor, Model, SoilModel, load_recipe, save_model
from soilfuse_calibration.methods.registry import METHODS
from soilfuse_calibration.preprocessing.counting_noise import library_seconds, rescan
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_daemon.demo.programme import synthetic_library
from soilfuse_daemon.prediction.predictor import disagree
from soilfuse_drivers.emulators.synthetic import SyntheticSoil
from soilfuse_drivers.errors import InputError
from support.data import TAVARES_BEAM
from support.synthetic import synthetic_model_bytes, training_set


@cache
def model():
    return Model(synthetic_model_bytes(), "model")


@cache
def one_beam_library():
    library, lab = synthetic_library(60, 1, [TAVARES_BEAM])
    return library.layout, library.spectra, lab.values[:, :2]


def new_rows():
    return training_set(200, seed=5).samples.spectra.copy()


@pytest.mark.parametrize(
    ("recipe", "method"),
    [("auto", None), *(("tavares2021", m) for m in METHODS), *(("javadi2021", m) for m in ("ls2", "opa-ss"))],
)
def test_onnx_equals_the_estimator_for_every_method(tmp_path, recipe, method):
    layout, X, Y = one_beam_library()
    held = np.arange(len(X)) % 3 == 0
    fitted = SoilModel(layout, recipe, method, folds=2, repeats=1).fit(X[~held], Y[~held])
    save_model(fitted, tmp_path / "m.onnx")
    graph = onnx.load(tmp_path / "m.onnx")
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} == {""}
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for seconds in (270.0, 25.0):
        outputs = session.run(
            ["estimate", "lo", "hi"], {"spectra": X[held], "live_time_s": np.full((held.sum(), 1), seconds)}
        )
        for name, values in zip(["estimate", "lo", "hi"], outputs):
            assert (
                np.abs((values - fitted.predict_outputs(X[held], seconds)[name]) / np.tile(Y.std(axis=0), 3)).max()
                < 1e-9
            )
    assert fitted.predict(X[held]) == pytest.approx(fitted.regressor_.predict(X[held]))


def test_onnx_equals_a_pipeline_built_from_other_libraries(tmp_path):
    (tmp_path / "r.toml").write_text(
        'name = "r"\nmethods = ["visnir"]\n[visnir.views]\nfd = [{step = "savgol", window = 19, derivative = 1}, '
        '{step = "snv"}]'
    )
    X, y, new = training_set().library.only("visnir").spectra, training_set().samples.targets[:, 0], new_rows()[:, :401]
    fitted = SoilModel(training_set().library.only("visnir").layout, tmp_path / "r.toml").fit(X, y)

    def features(rows):
        return StandardNormalVariate().fit_transform(savgol_filter(rows, 19, 2, 1))

    theirs = PLSRegression(fitted.regressor_.attribute_fits_[0].choices["visnir"].components, scale=False).fit(
        features(X), y
    )
    session = onnxruntime.InferenceSession(to_onnx(fitted, X[:1], target_opset=18).SerializeToString())
    assert np.abs(session.run(["estimate"], {"X": new})[0][:, 0] - theirs.predict(features(new))).max() < 1e-9 * y.std()


def test_the_estimators_follow_scikit_learns_conventions():
    own = training_set()
    X, y, estimator = (
        own.samples.spectra,
        own.samples.targets[:, 0],
        FusedRegressor(own.library.layout, load_recipe("auto"), "ls2"),
    )
    with pytest.raises(NotFittedError):
        estimator.predict(X)
    assert cross_val_score(estimator, X, y, cv=3).min() > 0.9
    fitted = clone(estimator).set_params(method="xrf").fit(X, y)
    assert pickle.loads(pickle.dumps(fitted)).predict(X) == pytest.approx(fitted.predict(X))
    assert fitted.predict(X).shape == y.shape


@pytest.mark.parametrize("seconds", [180, 10])
def test_intervals_hold_for_each_head_at_full_and_short_live_time(seconds):
    rows = new_rows() if seconds == 180 else rescan(new_rows(), model().layout, [seconds] * 2, np.random.default_rng(0))
    outputs, truth = (
        model().run(rows, np.full((200, 2), float(seconds))),
        np.tile(training_set(200, seed=5).samples.targets, 3),
    )
    covered = ((outputs["lo"] <= truth) & (truth <= outputs["hi"])).reshape(200, 3, -1).mean(axis=(0, 2))
    assert ((covered > 0.85) & (covered < 0.97)).all(), covered
    assert np.mean([p.quality == "rejected" for p in model().predict(rows, np.full((200, 2), float(seconds)))]) < 0.08


@pytest.mark.parametrize(("missing", "other"), [("xrf", "visnir"), ("visnir", "xrf")])
def test_with_one_sensor_missing_the_other_answers_flagged_with_its_own_interval(missing, other):
    rows = new_rows()[:1].repeat(2, axis=0)
    rows[1, model().layout.columns(missing)] = np.nan
    fused, alone = model().predict(rows)
    assert (fused.quality, alone.quality, alone.sensors, alone.flags[0]) == (
        "ok",
        "degraded",
        (other,),
        f"missing:{missing}",
    )
    name = "Ca" if missing == "xrf" else "OC"
    assert alone.hi[name] - alone.lo[name] > 1.1 * (fused.hi[name] - fused.lo[name])


def test_soil_unlike_the_library_gets_no_values():
    wet, weak, empty = rows = new_rows()[:3]
    wet[:401] = SyntheticSoil(np.full(7, 0.5), moisture=0.2).reflectance(np.array(model().layout.wavelengths_nm))
    weak[401:] *= 0.2
    empty[:] = np.nan
    for prediction, flag in zip(model().predict(rows), ["unlike_library:visnir", "count_rate:xrf", "no_scan"]):
        assert (prediction.quality, flag in prediction.flags) == ("rejected", True)
        assert {*prediction.values.values(), *prediction.lo.values(), *prediction.hi.values()} == {None}
        assert len(prediction.extrapolated) == 5 * (flag != "no_scan")


def test_the_wrong_cup_is_flagged():
    rows, clay = new_rows(), training_set(200, seed=5).samples.targets[:, 0]
    light, heavy = rows[np.argsort(clay)[[20, -20]]]
    assert "sensors_disagree" in model().predict(np.r_[light[:401], heavy[401:]][None])[0].flags
    noisy = rescan(np.array([light] * 3), model().layout, [5, 5], np.random.default_rng(0))
    for positions, seconds, differ in ((np.array([light, light, heavy]), 60.0, True), (noisy, 5.0, False)):
        positions[:, :401] = np.nan
        assert disagree(model().predict(positions, np.full((3, 2), seconds))) == differ


def test_an_attribute_that_matters_is_held_to_the_share_itself_and_not_on_average():
    row, seconds = model().typical_row, np.array([model().info.library_seconds])
    rate = row[model().layout.parts("xrf")[0][0]].sum()

    def widening(*names):
        seconds[0, 0] = model().seconds_needed(0, rate, "fused", 0.03, names)
        return dict(zip(model().names, model().run(row[None], seconds)["widening"][0]))

    on_average = widening()
    worst, *_, best = sorted(on_average, key=on_average.get, reverse=True)
    assert on_average[worst] > 1.04 and widening(worst, best)[worst] == pytest.approx(1.03, abs=0.001)
    assert widening(best)[worst] > on_average[worst]


@pytest.mark.parametrize("brightness", [0.8, 1, 1.3])
def test_at_the_seconds_needed_the_graph_widens_the_intervals_by_the_share_asked_for(brightness):
    row, (columns, _) = new_rows()[0], model().layout.parts("xrf")[1]
    row[columns] *= brightness
    seconds = [model().info.library_seconds[0], model().seconds_needed(1, row[columns].sum(), "fused", 0.03)]
    assert model().run(row[None], np.array([seconds]))["widening"][0, :5].mean() == pytest.approx(1.03, abs=2e-4)


def test_nothing_impossible_is_published(tmp_path):
    own, rows = training_set(), new_rows()
    clay = own.samples.targets[:, 0]
    high = clay > np.quantile(clay, 0.3)
    save_model(
        SoilModel(own.library.layout, method="ls2", repeats=1).fit(
            own.samples.spectra[high], clay[high] - clay[high].min()
        ),
        tmp_path / "m.onnx",
    )
    predictions = [p for p in Model.load(tmp_path / "m.onnx").predict(rows) if p.quality != "rejected"]
    assert (
        min(p.lo["y0"] for p in predictions if p.lo["y0"] is not None)
        == min(p.values["y0"] for p in predictions if p.lo["y0"] is not None)
        == 0
    )
    assert all(p.values["y0"] is None and p.extrapolated["y0"] < 0 for p in predictions if "impossible:y0" in p.flags)
    assert {"impossible:y0", "at_limit:y0"} <= {flag for p in predictions for flag in p.flags}


def test_an_unstated_live_time_is_found_from_the_noise():
    library = training_set().library.only("xrf")
    assert library_seconds(Layout((), library.layout.energies_kev, (None, None)), library.spectra, 1) == pytest.approx(
        180, rel=0.15
    )


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7), st.booleans())
def test_a_model_with_any_bit_flipped_or_cut_short_is_refused(where, bit, cut):
    content = bytearray(synthetic_model_bytes())
    content[at := int(where * len(content))] ^= 1 << bit
    with pytest.raises(InputError, match=r"m\.onnx"):
        Model(bytes(content[:at] if cut else content), "m.onnx")


def test_a_newer_model_asks_for_an_upgrade():
    graph = onnx.load_from_string(synthetic_model_bytes())
    next(entry for entry in graph.metadata_props if entry.key == "soilfuse.format").value = "99"
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        Model(graph.SerializeToString(), "m.onnx")
