import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from soilfuse_calibration import cross_validate_pls
from soilfuse_calibration.numerics.pls import fit_pls, out_of_fold
from soilfuse_drivers.errors import InputError
from support.data import tavares


def spectra(rng, samples, width, noise=0.05):
    latent = rng.normal(size=(samples, 6))
    X = 50 + latent @ rng.normal(size=(6, width)).cumsum(axis=1) + noise * rng.normal(size=(samples, width))
    return X, latent @ rng.normal(size=(6, 2)) + 0.3 * rng.normal(size=(samples, 2))


def assert_equals_scikit_learn(X, Y, components, groups):
    ours = cross_validate_pls(X, Y, components, groups)
    assert ours.shape == (components, *Y.shape)
    labels = np.arange(len(X)) if groups is None else groups
    for count, target in ((1, 0), (components, -1)):
        theirs = cross_val_predict(
            PLSRegression(count, scale=False), X, Y[:, target], groups=labels, cv=LeaveOneGroupOut()
        )
        assert np.abs(ours[count - 1, :, target] - theirs).max() < 1e-9 * Y[:, target].std()


@given(st.integers(0, 999), st.integers(15, 40), st.integers(8, 80), st.integers(1, 7), st.booleans())
def test_cross_validation_equals_scikit_learns(seed, samples, width, components, grouped):
    rng = np.random.default_rng(seed)
    assert_equals_scikit_learn(*spectra(rng, samples, width), components, np.arange(samples) % 4 if grouped else None)


@pytest.mark.parametrize("noise", [0.05, 1e-4])
def test_tall_data_equals_scikit_learns_however_badly_it_is_conditioned(noise):
    rng = np.random.default_rng(0)
    assert_equals_scikit_learn(*spectra(rng, 600, 40, noise), 15, rng.choice(list("abcdefg"), 600))


@pytest.mark.parametrize("sensor", ["visnir", "xrf"])
def test_leave_one_out_on_the_real_tables_equals_scikit_learns(data, sensor):
    real = tavares()
    assert_equals_scikit_learn(
        real.samples.spectra[:, real.library.layout.columns(sensor)], real.samples.targets, 20, None
    )


@pytest.mark.parametrize(("samples", "width"), [(8, 30), (40, 3), (400, 3)])
def test_components_past_the_rank_repeat_the_last_answer(samples, width):
    predictions = cross_validate_pls(*spectra(np.random.default_rng(0), samples, width), 20)
    assert predictions[-1] == pytest.approx(predictions[min(samples - 2, width) - 1])


@pytest.mark.parametrize("samples", [30, 400])
def test_a_weight_acts_as_that_many_copies(samples):
    rng = np.random.default_rng(0)
    (X, Y), weights, folds = spectra(rng, samples, 20), rng.integers(1, 4, samples), np.arange(samples) % 5
    copies = np.repeat(np.arange(samples), weights)
    assert out_of_fold(X, Y, 5, folds, weights.astype(float))[:, copies] == pytest.approx(
        cross_validate_pls(X[copies], Y[copies], 5, folds[copies])
    )
    coefficients, intercepts = fit_pls(X, Y, 5, weights.astype(float))
    assert X @ coefficients[4, 0] + intercepts[4, 0] == pytest.approx(
        PLSRegression(5, scale=False).fit(X[copies], Y[copies, 0]).predict(X)
    )


@pytest.mark.parametrize(
    ("Y", "groups", "cause"),
    [([1, 2], None, "one row"), ([1, 2, np.nan], None, "NaN"), ([1, 2, 3], [1, 1, 1], "two groups")],
)
def test_bad_arguments_are_named(Y, groups, cause):
    with pytest.raises(InputError, match=cause):
        cross_validate_pls(np.eye(3), Y, 1, groups)
