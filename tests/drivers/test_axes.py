import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soilfuse_drivers import axes
from soilfuse_drivers.axes import band_means, rebin, segments, uncovered
from soilfuse_drivers.geography import LocalPlane


@given(st.integers(0, 99), st.floats(0.3, 4), st.floats(0.98, 1.02))
def test_rebinning_conserves_counts_and_makes_none_negative(seed, step, gain):
    counts = np.random.default_rng(seed).poisson(np.random.default_rng(seed).exponential(3, 200) ** 3)
    moved = rebin(counts, np.arange(200.0), np.arange(-10, 220, step), gain)
    assert moved.sum() == pytest.approx(counts.sum())
    assert moved.min() >= 0


@given(st.floats(0, 1))
def test_a_shift_does_not_blur_a_peak(shift):
    channels = np.arange(100.0)
    peak = rebin(np.exp(-0.5 * ((channels - 50) / 3) ** 2), channels + shift, channels)
    assert peak == pytest.approx(np.exp(-0.5 * ((channels - 50 - shift) / 3) ** 2), abs=0.002)


def test_a_band_is_the_mean_of_its_pixels_and_stops_at_a_gap():
    pixels, bands = np.arange(0.5, 200), np.array([5.0, 15, 25, 35, 135, 145, 155])
    values = np.random.default_rng(0).random(200)
    assert segments(bands) == [slice(0, 4), slice(4, 7)]
    assert band_means(values, pixels, bands) == pytest.approx([values[int(b) - 5 : int(b) + 5].mean() for b in bands])
    assert uncovered(bands, np.array([-9, 20, 80, 150, 170])).tolist() == [-9, 80, 170]


def test_a_degree_has_its_published_length():
    assert LocalPlane(45, 179.9995).metres(45.001, -179.9995) == pytest.approx((78.847, 111.132), abs=0.001)


@pytest.mark.parametrize("seed", range(20))
def test_band_means_equal_the_rebinned_area_over_the_covered_width(seed):
    rng = np.random.default_rng(seed)
    steps = rng.uniform(0.8, 1.2, 300)
    steps[rng.integers(5, 295)] = 40  # a gap between detectors
    source, values = 400 + np.cumsum(steps), rng.uniform(0.4, 0.6, 300)
    target = np.arange(395, 750, rng.choice([0.3, 1, 2.5, 10]))
    widths = np.subtract(*axes.band_edges(source)[::-1])
    areas, covered = (axes.rebin(each * widths, source, target) for each in (values, np.ones(300)))
    means, inside = axes.band_means(values, source, target), covered > 1e-3
    assert means[inside] == pytest.approx(areas[inside] / covered[inside], rel=1e-8)
    assert np.isin(means[covered == 0], values).all()
