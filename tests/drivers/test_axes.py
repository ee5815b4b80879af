import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
