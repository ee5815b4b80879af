import struct
import threading
import time
from contextlib import closing

import msgspec
import pytest

from soilfuse_drivers.emulators.bench import Bench
from soilfuse_drivers.emulators.bruker import BrukerEmulator
from soilfuse_drivers.emulators.clocks import FastClock, SteppedClock
from soilfuse_drivers.errors import InputError, InstrumentError, ScanRefusedError
from soilfuse_drivers.scans import Beam
from soilfuse_drivers.xrf import bruker
from soilfuse_drivers.xrf.bruker_assay import Assay
from support.station import SOILS


@pytest.fixture
def rig():
    bench = Bench(SteppedClock(0.005), on_window=SOILS[0].specimen())
    with closing(BrukerEmulator(bench)) as emulator:
        settings = msgspec.structs.replace(emulator.settings, timeout_s=1.0)
        with closing(settings.connect(bench.clock)) as driver:
            yield emulator, driver


def expose(driver, seconds=10, enough=lambda scan: False):
    return driver.expose(Beam(45, 30, seconds), enough, threading.Event())


def test_the_login_frame_is_the_documented_one():
    text = b'<?xml version="1.0" encoding="utf-8"?><Command>Login</Command>'
    assert bruker.encode("<Command>Login</Command>") == bytes.fromhex("03020000 1780 3E000000") + text + bytes.fromhex(
        "062AFFFF"
    )


def test_the_start_command_keeps_the_sample_present_check_on():
    assert bruker.start_command(Beam(15, 30, 60, "Cu 75um:<Ti>")) == (
        '<Command parameter="Assay"><StartParameters><Filter>Cu 75um:&lt;Ti&gt;</Filter><HighVoltage>15.0</HighVoltage>'
        "<AnodeCurrent>30.0</AnodeCurrent><AssayDuration>60</AssayDuration><BackScatterLimit>-1</BackScatterLimit>"
        "<RejectPackets>1</RejectPackets></StartParameters></Command>"
    )


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_header_is_read_at_the_documented_offsets_in_either_time_unit(unit):
    header = bytearray(208)
    fields = {
        46: ("<H", 28),
        126: ("<h", -54),
        148: ("<f", 32 * unit),
        152: ("<f", 28.149 * unit),
        156: ("<f", 8.16 * unit),
    }
    for offset, (form, value) in (
        fields | {164: ("<f", 17.785 * unit), 172: ("<I", 28), 192: ("<f", 15), 196: ("<f", 70)}
    ).items():
        struct.pack_into(form, header, offset, value)
    scan = bruker.decode_spectrum(
        bytes(header) + struct.pack("<2048I", *range(2048)), struct.pack("<iff", 28, 0.239, 20.0155), "", ""
    )
    assert (scan.live_time_s, scan.real_time_s) == pytest.approx((17.785, 28.149))
    assert (scan.voltage_kv, scan.current_ua, scan.detector_c, scan.counts[2047]) == (15, 70, -27, 2047)
    assert scan.energies_kev[320] == pytest.approx(6.4052, abs=1e-4)


@pytest.mark.parametrize("reports_stop", [True, False])
def test_an_early_stop_turns_the_beam_off_whatever_follows_it(rig, reports_stop):
    emulator, driver = rig
    emulator.reports_stop = reports_stop
    for _ in range(2):
        assert expose(driver, 900, lambda scan: scan.real_time_s >= 4).real_time_s == 4
        driver.ensure_off()
        assert emulator.tube.beam is None


def test_silence_is_not_taken_for_a_beam_that_is_off(rig):
    emulator, driver = rig
    expose(driver, 900, lambda scan: True)
    emulator.faults.inject("silence")
    with pytest.raises(InstrumentError):
        driver.ensure_off()


def test_no_report_is_acknowledged_and_no_safety_setting_is_changed(rig):
    emulator, driver = rig
    emulator.tube.interlock_open = True
    with pytest.raises(ScanRefusedError, match="Nose Door Open"):
        expose(driver)
    driver.ensure_off()
    assert {request.tag for request in emulator.requests} == {"Query", "Command", "Configure"}
    assert {r.get("parameter") for r in emulator.requests if r.tag == "Configure"} == {
        "Transmit Statusmsg",
        "Transmit Spectra",
    }


def test_it_fires_only_when_armed_and_within_the_tubes_limits(rig):
    emulator, driver = rig
    with pytest.raises(InputError, match="at most 4 W"):
        driver.check(Beam(50, 100, 10))
    emulator.armed = False
    with pytest.raises(ScanRefusedError, match="not armed"):
        expose(driver)
    assert emulator.tube.exposures == 0


def test_a_complete_that_comes_late_is_not_taken_for_the_next_scans(rig):
    emulator, driver = rig
    emulator.bench.clock.real_share, emulator.processing_s = 0.1, 6.0  # past the 0.4 s of quiet that also means off
    expose(driver, 900, lambda scan: True)
    driver.ensure_off()
    assert expose(driver, 900, lambda scan: scan.real_time_s >= 6).real_time_s == 6
    driver.ensure_off()
    assert (emulator.tube.beam, emulator.tube.exposures) == (None, 2)


def test_an_open_door_is_named_at_once_and_the_link_is_kept(rig):
    emulator, driver = rig
    emulator.tube.interlock_open, started = True, time.monotonic()
    with pytest.raises(ScanRefusedError, match="Nose Door Open"):
        expose(driver)
    assert emulator.last_report.startswith("<InfoReport") and time.monotonic() < started + 1.0  # the timeout
    driver.ensure_off()
    assert "Stop" in [request.text for request in emulator.requests]


def test_a_harmless_report_does_not_end_a_scan(rig):
    emulator, driver = rig
    emulator.last_report = '<InfoReport TxMsgID="7" UserAckable="No">Battery at 50 %</InfoReport>'
    assert expose(driver).real_time_s == 10


def test_only_a_scans_own_spectra_and_complete_count():
    assay = Assay(began_s=100, earlier_end_s=99, slowest_s=8)
    assay.hear_complete(100.5)
    assert assay.complete_s is None
    packets = [9, 1, 2, 2, 3, 5, 6]
    heard = [assay.hear_spectrum(packet, packet, 101 + second) for second, packet in enumerate(packets)]
    assert heard == [False, True, True, False, True, False, True]
    assay.earlier_end_s = 99.9
    assay.hear_complete(107.5)  # which the earlier scan could still have sent
    assert (assay.is_over(107.6), assay.is_over(110.3)) == (False, True)


@pytest.fixture
def timed_rig():
    """In step with the wall at five times its speed, and with a timeout that is shorter than a start-up."""
    bench = Bench(FastClock(5), on_window=SOILS[0].specimen())
    with closing(BrukerEmulator(bench)) as emulator:
        yield emulator, lambda: closing(msgspec.structs.replace(emulator.settings, timeout_s=0.6).connect(bench.clock))


def test_a_second_pull_of_the_trigger_is_not_ended_by_the_first_ones_complete(timed_rig):
    emulator, connected = timed_rig
    with connected() as driver:
        emulator.pull_trigger(Beam(40, 10, 9))
        time.sleep(0.1)
        driver.poll()
        time.sleep(2.0)
        emulator.pull_trigger(Beam(40, 10, 9))
        time.sleep(0.05)
        driver.poll()
        assert emulator.tube.beam and driver.reports_beam()


def test_a_short_timeout_does_not_shorten_the_wait_for_a_tube_that_is_still_starting(timed_rig):
    emulator, connected = timed_rig
    emulator.start_up_s, stop = 3, threading.Event()
    with connected() as driver:
        threading.Timer(0.05, stop.set).start()
        with pytest.raises(ScanRefusedError):
            driver.expose(Beam(40, 10, 30), lambda scan: False, stop)
        driver.ensure_off()
        assert emulator.tube.beam is None
