"""The field model's numerics, against independent code and on random fields."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pykrige.ok import OrdinaryKriging
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from soilfuse_daemon.fields.model.choice import BagPlanner
from soilfuse_daemon.fields.model.geometry import spacing_of, strays
from soilfuse_daemon.fields.model.ground import Ground, Part
from soilfuse_daemon.fields.model.kriging import Kriging
from soilfuse_daemon.fields.model.posterior import Observations, Posterior, Prior, _Draws
from soilfuse_daemon.fields.route import length_m, short_route
from support.fields import track

SEEDS = st.integers(0, 10**6)


def bare_ground(metres):
    return Ground(len(metres), metres, spacing_of(metres), {})


def observed(ground, values):
    return Observations(ground.at_points(np.arange(len(values))), values, 0 * values, 0 * values)


def random_field(rng, metres, range_m=40, nugget=0.2):
    covariance = Matern(range_m, nu=1.5)(metres) + nugget * np.eye(len(metres))
    return np.linalg.cholesky(covariance) @ rng.normal(size=len(metres))


@given(SEEDS)
def test_one_draw_is_scikit_learns_gaussian_process(seed):
    rng = np.random.default_rng(seed)
    ground, values = bare_ground(rng.uniform(0, 100, (30, 2))), rng.normal(5, 1, 12)
    draw = _Draws(np.array([[0.7]]), np.array([0.3]), np.array([1000.0]), np.zeros(1))
    posterior = Posterior(Prior([Part("position", 1.0, range=30.0)]), observed(ground, values), draw)
    ours, deviations = posterior.at(ground.at_points(np.arange(12, 30)), np.zeros(18), np.zeros(18))
    kernel = 0.7 * Matern(30, nu=1.5) + ConstantKernel(1000) + WhiteKernel(0.3)
    peer = GaussianProcessRegressor(kernel, optimizer=None).fit(ground.metres[:12], values - values.mean())
    theirs, their_deviations = peer.predict(ground.metres[12:], return_std=True)
    assert ours == pytest.approx(theirs + values.mean(), abs=1e-6)
    assert np.ptp(deviations / their_deviations) < 1e-5  # the scale is estimated


@given(SEEDS)
def test_leaving_out_in_closed_form_equals_refitting(seed):
    rng = np.random.default_rng(seed)
    ground = bare_ground(rng.uniform(0, 100, (8, 2)))
    bags = observed(ground, random_field(rng, ground.metres))
    errors = Posterior(Prior(ground.parts), bags).left_out().errors
    refitted = Posterior(Prior(ground.parts), bags[np.arange(1, 8)]).at(
        bags.sites[np.array([0])], np.zeros(1), np.zeros(1)
    )
    assert errors[0] == pytest.approx(bags.values[0] - refitted[0][0], abs=2e-3)


@given(SEEDS, st.floats(1e-3, 1e4), st.floats(-1e3, 1e3))
def test_the_unit_and_the_zero_of_the_values_do_not_matter(seed, scale, shift):
    rng = np.random.default_rng(seed)
    ground = bare_ground(rng.uniform(0, 100, (20, 2)))
    values, nothing = random_field(rng, ground.metres[:7]), np.zeros(20)
    plain, moved = (
        Posterior(Prior(ground.parts), observed(ground, each)).at(ground.sample, nothing, nothing)
        for each in (values, values * scale + shift)
    )
    assert (moved[0] - shift) / scale == pytest.approx(plain[0], abs=1e-5)
    assert moved[1] / scale == pytest.approx(plain[1], rel=1e-4)


@given(SEEDS)
def test_kriging_equals_pykriges_under_the_same_variogram(seed):
    rng = np.random.default_rng(seed)
    metres, places = rng.uniform(0, 100, (20, 2)), rng.uniform(0, 100, (15, 2))
    values = random_field(rng, metres)
    kriging = Kriging(metres, values[:, None], 20.0)
    custom = {"variogram_parameters": [], "variogram_function": lambda _, distances: kriging._variogram(distances)}
    theirs = OrdinaryKriging(*metres.T, values, variogram_model="custom", **custom).execute("points", *places.T)
    estimates, variances = kriging.at(places)
    assert estimates[:, 0] == pytest.approx(np.array(theirs[0]), abs=1e-6)
    assert variances == pytest.approx(np.array(theirs[1]), abs=1e-6)


@pytest.mark.parametrize("count", [5, 12, 200])
def test_krigings_intervals_allow_for_an_unknown_variogram(count):
    rng, inside = np.random.default_rng(count), []
    for _ in range(12 if count > 100 else 150):
        metres = rng.uniform(0, 200, (count + 40, 2))
        values = random_field(rng, metres, rng.uniform(20, 200), rng.uniform(0.01, 1))
        kriging = Kriging(metres[:count], values[:count, None], spacing_of(metres[:count]).usual_m)
        estimates, variances = kriging.at(metres[count:])
        inside.append(np.abs(estimates[:, 0] - values[count:]) < 1.645 * np.sqrt(variances))
    assert 0.86 < np.mean(inside) < 0.96


@given(SEEDS, st.sampled_from([8.0, 12.0, 36.0]), st.floats(0, 3.14))
def test_the_spacing_of_passes_is_found_in_any_order_and_direction(seed, spacing_m, angle):
    rng = np.random.default_rng(seed)
    turned = track(6, 200, 2.5, spacing_m) @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    standing = np.repeat(turned[:1], 600, axis=0)
    spacing = spacing_of(rng.permutation(np.vstack([turned, standing])) + rng.normal(0, 0.2, (len(turned) + 600, 2)))
    assert spacing.is_track and spacing.usual_m == pytest.approx(spacing_m, rel=0.1)


def test_one_pass_has_the_spacing_of_its_points_even_if_it_goes_round_the_field():
    angles = np.linspace(0, 6.2, 300)
    assert spacing_of(track(1, 300, 3)).usual_m == 3
    assert spacing_of(150 * np.column_stack([np.cos(angles), np.sin(angles)])).usual_m == pytest.approx(3.1, abs=0.1)


def test_a_second_field_is_no_stray():
    metres = np.vstack([track(), track(2) + 900, [(5000, 0), (5001, 0)]])
    assert np.flatnonzero(strays(metres, spacing_of(metres))).tolist() == [len(metres) - 2, len(metres) - 1]


@given(SEEDS)
def test_the_best_single_bag_is_the_one_that_leaves_the_least_error(seed):
    ground = bare_ground(np.random.default_rng(seed).uniform(0, 100, (25, 2)))
    planner = BagPlanner(ground.parts, np.ones(3), 0.3, ground.sample, taken=4)
    errors = [planner.error_with([point]) for point in range(21)]
    assert planner.choose(1, np.ones(21, bool)) == [np.argmin(errors)]


@given(SEEDS)
def test_a_route_visits_each_place_once_and_is_nearly_the_shortest(seed):
    metres = np.random.default_rng(seed).uniform(0, 100, (6, 2))
    order = short_route(metres, np.zeros(2))
    lengths = {way: length_m(np.vstack([(0, 0), metres[list(way)]])) for way in permutations(range(6))}
    assert lengths[tuple(order)] <= 1.2 * min(lengths.values())
