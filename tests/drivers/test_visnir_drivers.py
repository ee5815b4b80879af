"""What every vis-NIR driver must do."""

from contextlib import closing
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.runtime.prepare import Preparer, ReferencedScan
from soilfuse_drivers.emulators.bench import WHITE_DISC, Bench
from soilfuse_drivers.emulators.catalogue import VISNIR_EMULATORS
from soilfuse_drivers.emulators.clocks import SteppedClock
from soilfuse_drivers.errors import InstrumentError
from soilfuse_drivers.scans import Reference
from support.station import SOILS

BANDS = np.arange(400.0, 2400, 5)
PREPARER = Preparer(Layout.of(BANDS))


@pytest.fixture
def bench():
    return Bench(SteppedClock(0), under_probe=WHITE_DISC, visnir_noise=False, lamp_drift_an_hour=0)


@pytest.fixture(params=VISNIR_EMULATORS)
def emulator(request, bench):
    with closing(VISNIR_EMULATORS[request.param](bench)) as emulator:
        yield emulator


def connect(emulator, bench):
    settings = emulator.settings
    return closing(
        (msgspec.structs.replace(settings, timeout_s=0.5) if hasattr(settings, "timeout_s") else settings).connect(
            bench.clock
        )
    )


def take_reference(driver, bench):
    bench.under_probe = WHITE_DISC
    driver.optimise()
    white = driver.read(5)
    driver.set_shutter(True)
    dark = driver.read(5)
    driver.set_shutter(False)
    bench.under_probe = SOILS[0].specimen()
    bench.clock.sleep(700)
    return Reference(dark, white)


def error(scan, reference):
    return np.abs(PREPARER.reduce(ReferencedScan(scan, reference)).values / SOILS[0].reflectance(BANDS) - 1).max()


@pytest.mark.parametrize("brightness", [0.2, 1, 3])
def test_reflectance_is_true_at_any_lamp_brightness(emulator, bench, brightness):
    bench.lamp_brightness = brightness
    with connect(emulator, bench) as driver:
        reference = take_reference(driver, bench)
        assert error(driver.read(5), reference) < 0.004


def test_leaving_out_the_dark_or_the_detectors_corrections_would_show(emulator, bench):
    with connect(emulator, bench) as driver:
        reference = take_reference(driver, bench)
        scan = driver.read(5)

    def uncorrected(each):
        return replace(
            each, detectors=tuple(replace(d, linearity=(), drift_counts=0, offset_counts=0) for d in each.detectors)
        )

    assert error(scan, replace(reference, dark=replace(reference.dark, counts=0 * reference.dark.counts))) > 0.1
    assert error(uncorrected(scan), Reference(uncorrected(reference.dark), uncorrected(reference.white))) > 0.02


def test_a_saturated_scan_fails(emulator, bench):
    with connect(emulator, bench) as driver:
        reference = take_reference(driver, bench)
        bench.lamp_brightness = 8
        reduced = PREPARER.reduce(ReferencedScan(driver.read(5), reference))
    assert (reduced.values, reduced.flags) == (None, ("saturated:visnir",))


def test_a_new_link_can_restore_an_earlier_exposure(emulator, bench):
    bench.lamp_brightness = 0.3
    with connect(emulator, bench) as driver:
        reference = take_reference(driver, bench)
        driver.restore(tuple(max(value // 2, 1) for value in reference.white.settings))
    with connect(emulator, bench) as driver:
        driver.restore(reference.white.settings)
        scan = driver.read(5)
    assert scan.settings == reference.white.settings
    assert error(scan, reference) < 0.004


@pytest.mark.parametrize("fault", ["unplug", "silence", "short", "corrupt"])
def test_a_fault_in_mid_scan_gives_no_wrong_spectrum_and_a_new_link_works(emulator, bench, fault):
    with connect(emulator, bench) as driver:
        reference = take_reference(driver, bench)
        emulator.faults.inject(fault, after=3)
        try:
            values = PREPARER.reduce(ReferencedScan(driver.read(10), reference)).values
        except InstrumentError:
            values = None
    assert values is None
    emulator.faults.clear()
    with connect(emulator, bench) as driver:
        reference = take_reference(driver, bench)
        assert error(driver.read(5), reference) < 0.004
