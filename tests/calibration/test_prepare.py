from dataclasses import replace

import numpy as np
import pytest

from soilfuse_calibration import Layout
from soilfuse_calibration.runtime.prepare import Preparer, ReferencedScan
from soilfuse_calibration.runtime.xrf_checks import check_xrf
from soilfuse_drivers.emulators.synthetic import blank
from soilfuse_drivers.files import read_file
from soilfuse_drivers.scans import Beam, VisNirScan, XrfScan
from support.station import SOILS

KEV, NM = 0.02 * np.arange(2048), np.arange(400.0, 900, 5)
BEAM = Beam(45, 30, 60)
PREPARER = Preparer(Layout.of(NM, [KEV], [BEAM]))


def xrf_scan(kv=45, true_kv=None, live_s=50.0, gain=1.0, specimen=None, **changes):
    rates = (specimen or SOILS[0]).rates(Beam(true_kv or kv, 30, 1), KEV / gain)
    return replace(
        XrfScan(np.random.default_rng(0).poisson(rates * live_s), 0, 0.02, live_s, 60, kv, 30, "", -27), **changes
    )


def pooled(*scans):
    return PREPARER.pool([PREPARER.reduce(ReferencedScan(scan)) for scan in scans])


def test_replicates_pool_by_their_counts_and_live_times():
    flat = [
        XrfScan(np.where(np.abs(KEV - 6.4) < 0.09, 9, 1) * counts, 0, 0.02, live_s)
        for counts, live_s in ((10, 10), (90, 30))
    ]
    prepared = pooled(*flat)
    assert (prepared.row[len(NM) + 100], prepared.live_time_s[0]) == pytest.approx(((10 + 90) / 40, 40))


@pytest.mark.parametrize(("changes", "flag"), [
    ({"live_time_s": 0.0}, "no_live_time"),
    ({"live_s": 10.0}, "dead_time"),
    ({"counts": np.ones(2048)}, "low_count_rate"),
    ({"specimen": blank()}, "empty_window"),
    ({"true_kv": 15}, "voltage_too_low"),
    ({"kv": 15, "true_kv": 45}, "voltage_too_high"),
    ({"current_ua": 10}, "wrong_beam"),
    ({"filter": "Al 38um"}, "wrong_beam"),
])  # fmt: skip
def test_a_bad_xrf_scan_is_flagged_and_left_out(changes, flag):
    prepared = pooled(xrf_scan(**changes))
    assert f"{flag}:xrf" in prepared.flags
    assert np.isnan(prepared.row).all()


def test_a_warm_detector_is_flagged_and_a_good_scan_is_not():
    assert (pooled(xrf_scan(detector_c=0)).flags, pooled(xrf_scan()).flags) == (["warm_detector:xrf"], [])


def test_energy_drift_is_measured_flagged_and_corrected():
    drifted, steady = pooled(xrf_scan(gain=1.015)), pooled(xrf_scan())
    assert drifted.flags == ["energy_drift:xrf"]
    assert np.nanmax(np.abs(drifted.row - steady.row)) < 0.03 * np.nanmax(steady.row)


def test_real_scans_pass_and_a_real_15_kv_scan_fails_as_45(data):
    scans = [
        each.scan
        for name in ("pdz25_example_dual_phase.pdz", "pdz24_example.pdz", "MS15W4-IVSD-MAJ.CSV", "NIST 2586.txt")
        for each in read_file(data / "files" / name)
    ]
    assert [check_xrf(scan) for scan in scans] == [[]] * 5
    assert check_xrf(replace(scans[0], voltage_kv=45)) == ["voltage_too_low"]
    assert check_xrf(replace(scans[1], voltage_kv=15)) == ["voltage_too_high"]


def dish(level=1.0):
    return VisNirScan(level * SOILS[0].reflectance(NM) + np.random.default_rng(0).normal(0, 1e-4, (10, len(NM))), NM)


def test_an_outlying_frame_is_dropped_and_recorded():
    scan = dish()
    scan.counts[4] *= 1.2
    reduced = PREPARER.reduce(ReferencedScan(scan))
    assert (reduced.dropped, reduced.flags) == ((4,), ("replicate_dropped:visnir",))
    assert reduced.values == pytest.approx(SOILS[0].reflectance(NM), abs=3e-4)


def test_an_outlying_dish_is_dropped_and_a_wide_spread_is_flagged():
    prepared = pooled(dish(), dish(1.01), dish(0.5))
    assert prepared.flags == ["replicate_dropped:visnir"]
    assert prepared.row[: len(NM)] == pytest.approx(1.005 * SOILS[0].reflectance(NM), abs=3e-4)
    assert pooled(dish(0.8), dish(), dish(1.2)).flags == ["replicate_spread:visnir"]


@pytest.mark.parametrize(
    ("scan", "flag"),
    [
        (dish(0.01), "low_signal"),
        (dish(6), "brighter_than_soil"),
        (replace(dish(), wavelengths_nm=NM + 50), "not_covered"),
    ],
)
def test_a_bad_visnir_scan_is_flagged_and_left_out(scan, flag):
    assert pooled(scan).flags == [f"{flag}:visnir"]
    assert np.isnan(pooled(scan).row).all()
