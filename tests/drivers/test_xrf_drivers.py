"""What every XRF driver must do."""

import threading
from contextlib import closing, nullcontext

import msgspec
import numpy as np
import pytest

from soilfuse_drivers.emulators.bench import Bench
from soilfuse_drivers.emulators.catalogue import XRF_EMULATORS
from soilfuse_drivers.emulators.clocks import SteppedClock
from soilfuse_drivers.errors import InputError, InstrumentError, ScanRefusedError, ScanStoppedError
from soilfuse_drivers.scans import Beam
from support.processes import wait_for
from support.station import SOILS

BEAM = Beam(45, 30, 30)


@pytest.fixture(params=XRF_EMULATORS)
def emulator(request):
    with closing(XRF_EMULATORS[request.param](Bench(SteppedClock(0.002), on_window=SOILS[0].specimen()))) as emulator:
        yield emulator


def connect(emulator):
    return closing(msgspec.structs.replace(emulator.settings, timeout_s=1.0).connect(emulator.bench.clock))


def expose(driver, beam=BEAM, enough=lambda scan: False, stop=None):
    return driver.expose(beam, enough, stop or threading.Event())


def test_counts_over_live_time_are_the_true_rates(emulator):
    with connect(emulator) as driver:
        for beam in (Beam(15, 30, 30), BEAM):
            scan = expose(driver, beam)
            driver.ensure_off()
            true = SOILS[0].rates(beam, scan.energies_kev)
            assert scan.counts.sum() / scan.live_time_s == pytest.approx(true.sum(), rel=0.01)
            assert scan.counts.sum() / scan.real_time_s < 0.97 * true.sum()
            assert scan.energies_kev[scan.counts.argmax()] == pytest.approx(6.404, abs=0.03)
            assert (scan.voltage_kv, scan.current_ua, round(scan.detector_c)) == (beam.voltage_kv, 30, -27)
            assert emulator.tube.beam is None


def test_connecting_checking_and_turning_off_fire_nothing(emulator):
    emulator.tube.maintenance_due = True
    with connect(emulator) as driver:
        driver.poll()
        driver.check(BEAM)
        driver.maintenance_due()
        driver.ensure_off()
    assert emulator.tube.exposures == 0


def test_a_beam_that_it_cannot_run_is_refused_unfired(emulator):
    with connect(emulator) as driver, pytest.raises(InputError, match="Unobtainium"):
        expose(driver, Beam(45, 30, 10, "Unobtainium"))
    assert emulator.tube.exposures == 0


def test_a_stop_before_the_start_fires_nothing(emulator):
    stop = threading.Event()
    stop.set()
    with connect(emulator) as driver, pytest.raises(ScanStoppedError):
        expose(driver, stop=stop)
    assert emulator.tube.exposures == 0


def during_the_beam(emulator, action):
    thread = threading.Thread(target=lambda: wait_for(lambda: emulator.tube.beam) and action())
    thread.start()
    return thread


def test_a_stop_in_mid_scan_ends_with_the_beam_off(emulator):
    stop = threading.Event()
    with connect(emulator) as driver:
        thread = during_the_beam(emulator, stop.set)
        with pytest.raises(ScanStoppedError):
            expose(driver, Beam(45, 30, 900), stop=stop)
        assert emulator.tube.beam is not None
        driver.ensure_off()
        assert emulator.tube.beam is None
    thread.join()


def test_an_open_interlock_stops_the_scan_and_nothing_fires_again(emulator):
    with connect(emulator) as driver:
        thread = during_the_beam(emulator, lambda: setattr(emulator.tube, "interlock_open", True))
        with pytest.raises(ScanRefusedError, match=r"interlock|Door"):
            expose(driver, Beam(45, 30, 900))
        driver.ensure_off()
        emulator.tube.interlock_open = False
        driver.poll()
    thread.join()
    assert (emulator.tube.beam, emulator.tube.exposures) == (None, 1)


@pytest.mark.parametrize("fault", ["unplug", "silence", "short", "corrupt"])
def test_a_fault_in_mid_scan_gives_no_scan_and_a_new_link_works(emulator, fault):
    emulator.faults.inject(fault, after=1)
    with connect(emulator) as driver, pytest.raises(InstrumentError):
        expose(driver, Beam(45, 30, 4))
    emulator.faults.clear()
    with connect(emulator) as driver:
        driver.ensure_off()
        assert (emulator.tube.beam, emulator.tube.exposures) == (None, 1)
        assert np.sum(expose(driver, Beam(45, 30, 5)).counts) > 0
        driver.ensure_off()


def test_due_maintenance_is_one_exposure_that_clears_it(emulator):
    emulator.tube.maintenance_due = True
    with connect(emulator) as driver:
        if due := driver.maintenance_due():
            driver.maintain(threading.Event())
            driver.ensure_off()
        assert driver.maintenance_due() is None
    assert (emulator.tube.beam, emulator.tube.exposures) == (None, bool(due))


@pytest.mark.parametrize("emulator", ["bruker"], indirect=True)
def test_a_bruker_that_counts_in_milliseconds_gives_seconds(emulator):
    emulator.time_unit_s = 0.001
    with connect(emulator) as driver:
        assert expose(driver).real_time_s == pytest.approx(BEAM.duration_s)


@pytest.mark.parametrize("emulator", ["bruker"], indirect=True)
def test_a_bruker_that_loses_a_stop_while_it_starts_is_told_again(emulator):
    emulator.start_up_s, stop = 0.6 / 0.002, threading.Event()
    with connect(emulator) as driver:
        thread = during_the_beam(emulator, stop.set)
        with pytest.raises(ScanStoppedError):
            expose(driver, Beam(45, 30, 900), stop=stop)
        driver.ensure_off()
        assert emulator.tube.beam is None
    thread.join()


@pytest.mark.parametrize("emulator", ["bruker"], indirect=True)
def test_a_repeated_report_of_an_open_door_does_not_end_the_next_scan(emulator):
    with connect(emulator) as driver:
        for is_open in (True, False):
            emulator.tube.interlock_open = is_open
            with pytest.raises(ScanRefusedError) if is_open else nullcontext():
                assert expose(driver).real_time_s == BEAM.duration_s
            driver.ensure_off()


@pytest.mark.parametrize("emulator", ["sciaps"], indirect=True)
def test_a_sciaps_reply_with_no_outcome_does_not_count_as_off(emulator, monkeypatch):
    own = emulator.faults.reply
    with connect(emulator) as driver:
        monkeypatch.setattr(
            emulator.faults,
            "reply",
            lambda data: b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n" if b"spectra" in data else own(data),
        )
        with pytest.raises(InstrumentError, match="how its scan ended"):
            expose(driver)
        driver.ensure_off()
    assert emulator.requests[-1] == "POST /abort"


@pytest.mark.parametrize("emulator", ["amptek"], indirect=True)
def test_a_warm_up_that_is_cut_short_stays_due(emulator):
    emulator.tube.maintenance_due, emulator.bench.clock.real_share, stop = True, 0.2, threading.Event()
    with connect(emulator) as driver:
        thread = during_the_beam(emulator, stop.set)
        with pytest.raises(ScanStoppedError):
            driver.maintain(stop)
        driver.ensure_off()
    thread.join()
    with connect(emulator) as driver:
        assert driver.maintenance_due() == "daily warm-up"


@pytest.mark.parametrize("emulator", ["amptek-serial"], indirect=True)
def test_a_spectrum_slower_than_the_heartbeat_does_not_end_the_scan(emulator):
    emulator.bytes_a_second = 2400
    with connect(emulator) as driver:
        assert expose(driver, enough=lambda scan: True).counts.sum() > 0
        driver.ensure_off()
