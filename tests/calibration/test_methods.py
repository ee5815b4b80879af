"""Each method against its paper's formula or against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, LeaveOneOut, PredefinedSplit, cross_val_predict
from sklearn.svm import SVR

from soilfuse_calibration import Layout
from soilfuse_calibration.graph.expression import source
from soilfuse_calibration.methods import fusion, pls_search, svm
from soilfuse_calibration.methods.formula import Task
from soilfuse_calibration.methods.outer_product import outer_product_member
from soilfuse_calibration.numerics.scores import score
from soilfuse_calibration.numerics.splits import k_folds, kennard_stone
from soilfuse_calibration.preprocessing.training import Signal, Training

SPECTRA = source("spectra", 20)


def task(rows, target, components=6):
    training = Training(Layout.of(np.arange(20.0)), SPECTRA, rows, np.ones(len(rows)))
    return Task(training, target[:, None], np.arange(len(rows)), components)


def problem(samples=40):
    rng = np.random.default_rng(0)
    rows, new = rng.random((samples, 20)), rng.random((5, 20))
    return rows, new, 10 + 3 * rows[:, 0] + 2 * rows[:, 0] * rows[:, 15] + 0.05 * rng.normal(size=samples)


def predicted(own, member, rows):
    return own.training.run(member.formula.expression(), rows)[:, 0]


@given(st.integers(0, 999))
def test_least_squares_weights_match_javadis_equation_7(seed):
    rng = np.random.default_rng(seed)
    residuals = rng.normal(size=(50, 2)) @ (np.eye(2) + rng.uniform(-0.4, 0.4, (2, 2)))
    (first, both), (_, second) = residuals.T @ residuals / 50
    assert fusion.least_squares_weights(residuals) == pytest.approx(
        np.array([second - both, first - both]) / (first + second - 2 * both)
    )
    assert fusion.inverse_variance(residuals, np.zeros(50), np.ones(50))[0] == pytest.approx(
        np.array([second, first]) / (first + second)
    )


@pytest.mark.parametrize("rule", [fusion.least_squares, fusion.granger_ramanathan])
def test_two_identical_members_share_the_weight(rule):
    rng = np.random.default_rng(0)
    target = rng.normal(size=60)
    weights, _ = rule(np.tile(target + 0.1 * rng.normal(size=60), (2, 1)).T, target, np.ones(60))
    assert weights == pytest.approx([0.5, 0.5], abs=0.02)


def test_granger_ramanathan_is_linear_regression():
    rows, _, target = problem()
    slopes, intercept = fusion.granger_ramanathan(rows[:, :3], target, np.ones(40))
    theirs = LinearRegression().fit(rows[:, :3], target)
    assert [*slopes, intercept] == pytest.approx([*theirs.coef_, theirs.intercept_])


def test_noise_modification_brings_fitted_errors_up_to_the_out_of_fold_ones():
    rng = np.random.default_rng(0)
    fitted, unseen = rng.normal(size=(2, 5000, 1)) * np.array([1, 3])[:, None, None]
    first, again = (fusion.noise_modified(fitted, unseen, 0 * fitted, np.random.default_rng(1)) for _ in range(2))
    assert first.std() == pytest.approx(3, rel=0.05)
    assert np.array_equal(first, again)


def test_mlr_is_linear_regression():
    rows, new, target = problem()
    member = pls_search.pls_on(own := task(rows, target), SPECTRA, full_rank=True).member(SPECTRA)
    assert predicted(own, member, new) == pytest.approx(LinearRegression().fit(rows, target).predict(new))


def test_kernel_opa_equals_pls_on_the_explicit_outer_products():
    def outer(rows):
        u, v = (part - part.min(axis=1, keepdims=True) for part in (rows[:, :8], rows[:, 8:]))
        return (u[:, :, None] * v[:, None]).reshape(len(rows), -1)

    rows, new, target = problem()
    member = outer_product_member(own := task(rows, target), SPECTRA[:8], SPECTRA[8:])
    paths = [
        cross_val_predict(PLSRegression(k, scale=False), outer(rows), target, cv=LeaveOneOut()) for k in range(1, 7)
    ]
    best = int(np.argmin(((np.array(paths) - target) ** 2).mean(axis=1)))
    explicit = PLSRegression(best + 1, scale=False).fit(outer(rows), target)
    assert member.out_of_fold[:, 0] == pytest.approx(paths[best], abs=1e-9 * target.std())
    assert predicted(own, member, new) == pytest.approx(explicit.predict(outer(new)), abs=1e-9 * target.std())


def test_the_svm_equals_scikit_learns_grid_search():
    rows, new, target = problem()
    member = svm.svm_member(own := task(rows, target), SPECTRA)
    grid = GridSearchCV(
        SVR(),
        {"gamma": svm.GAMMAS, "C": svm.COSTS},
        cv=PredefinedSplit(np.arange(40) % 5),
        scoring="neg_mean_squared_error",
    )
    theirs = grid.fit(rows, (target - target.mean()) / target.std()).predict(new) * target.std() + target.mean()
    assert predicted(own, member, new) == pytest.approx(theirs, abs=2e-3)


def test_variable_selection_keeps_the_variables_that_matter_and_zeroes_the_rest():
    rows, _, target = problem(30)
    full, choices = pls_search.search(own := task(rows, target), {"raw": Signal(SPECTRA, np.arange(20.0))}, False)
    member, (choice,) = pls_search.select_variables(own, full, choices)
    assert {0, 15} <= set(choice.variables) < set(range(20))
    assert np.flatnonzero(member.formula.terms[SPECTRA]).tolist() == choice.variables.tolist()


def test_kennard_stone_follows_its_definition():
    points = np.random.default_rng(0).normal(size=(30, 3))
    distances, order = cdist(points, points), kennard_stone(points, 20)
    assert distances[order[0], order[1]] == distances.max()
    assert all(order[k] == distances[:, order[:k]].min(axis=1).argmax() for k in range(2, 20))


@given(st.lists(st.integers(0, 30), min_size=20, max_size=60), st.integers(2, 10))
def test_replicates_never_straddle_a_fold(groups, count):
    assert len(set(zip(groups, k_folds(np.array(groups), count, np.random.default_rng(0))))) == len(set(groups))


def test_scores_by_hand():
    found = score(np.array([2.0, 3, 4, 5, 6, 0]), np.array([1.0, 2, 3, 4, 5, np.nan]), np.arange(6))
    assert (found.samples, found.rmse, found.rmse_percent, found.bias, found.r2, found.rpiq) == pytest.approx(
        (5, 1, 25, 1, 0.5, 2)
    )
    assert (found.rpd, found.rpd_class) == (pytest.approx(2.5**0.5), "reasonable")
