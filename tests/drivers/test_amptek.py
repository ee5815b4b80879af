import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import psutil
import pytest

from soilfuse_drivers.emulators.amptek import AmptekEmulator
from soilfuse_drivers.emulators.bench import Bench
from soilfuse_drivers.emulators.clocks import SteppedClock
from soilfuse_drivers.errors import InstrumentError, ScanRefusedError
from soilfuse_drivers.scans import Beam
from soilfuse_drivers.xray_lines import energy_scale
from soilfuse_drivers.xrf import dp5, guarded_tube, mini_x2
from soilfuse_drivers.xrf.amptek_packets import Request, encode
from soilfuse_drivers.xrf.guarded_tube import GuardedTube
from support.processes import wait_for
from support.station import SOILS


@pytest.fixture
def emulator():
    with closing(AmptekEmulator(Bench(SteppedClock(0.001), on_window=SOILS[0].specimen()))) as emulator:
        yield emulator


@pytest.fixture
def tube(emulator):
    with closing(GuardedTube(emulator.settings.usb_backend)) as tube:
        yield tube


@pytest.mark.parametrize(
    ("request_", "data", "frame"),
    [
        (Request.STATUS, b"", "F5FA 0101 0000 FE0F"),
        (Request.SPECTRUM_AND_STATUS, b"", "F5FA 0203 0000 FE0C"),
        (Request.CLEAR, b"", "F5FA F001 0000 FD20"),
        (Request.START, b"", "F5FA F002 0000 FD1F"),
        (Request.PAUSE, b"", "F5FA F003 0000 FD1E"),
        (Request.TUBE_TABLE, b"", "F5FA 030B 0000 FE03"),
        (Request.WARM_UP, b"\0", "F5FA F033 0001 00 FCED"),
        (Request.CONFIGURE_WITHOUT_FLASH, b"PRET=30.0;", "F5FA 2004 000A 505245543D33302E303B FB6F"),
        (
            Request.CONFIGURE,
            mini_x2.settings_text(45, 30),
            "F5FA 2002 0016 485653453D34352E30303B 435553453D33302E30303B F89B",
        ),
        (
            Request.CONFIGURE,
            mini_x2.settings_text(0, 0),
            "F5FA 2002 0014 485653453D302E30303B 435553453D302E30303B F909",
        ),
    ],
)
def test_requests_match_the_programmers_guide(request_, data, frame):
    assert encode(request_, data) == bytes.fromhex(frame)


def test_live_time_from_the_counts_matches_a_real_detectors_own_software():
    block = bytearray(64)
    block[0:8] = (66888311).to_bytes(4, "little") + (65028866).to_bytes(4, "little")
    block[12:16] = bytes([6]) + (92522).to_bytes(3, "little")
    block[32:34] = bytes.fromhex("F9D8")
    status = dp5.decode_status(bytes(block))
    assert (status.live_time_s, status.detector_c) == pytest.approx((8994.995, 252 - 273.15), abs=0.01)


def test_the_energy_scale_is_fitted_and_a_wrong_line_is_refused():
    assert energy_scale([(100, 2.1), (300, 6.1), (800, 16.1)]) == pytest.approx((0.1, 0.02))
    with pytest.raises(ValueError, match="one rising line"):
        energy_scale([(100, 2.1), (300, 8.0), (800, 16.1)])


def test_each_device_gets_only_its_own_commands(emulator):
    with closing(emulator.settings.connect(emulator.bench.clock)) as driver:
        assert driver.expose(Beam(45, 30, 60), lambda scan: scan.real_time_s >= 3, threading.Event()).real_time_s == 3
        driver.ensure_off()
    assert not any(b"HVSE" in data or kind == 0x2002 for kind, data in emulator.detector.requests)
    assert {kind for kind, _ in emulator.controller.requests} <= {0x0101, 0x030B, 0x030D, 0x2002, 0xF031}
    assert all(data.startswith(b"HVSE=") for kind, data in emulator.controller.requests if kind == 0x2002)


def test_the_guard_cuts_the_beam_at_its_deadline_despite_heartbeats(emulator, tube):
    tube.start("fire", kv=45, ua=30, seconds=0.5)
    with pytest.raises(ScanRefusedError, match="time was up"):
        wait_for(lambda: not tube.heartbeat().on, 5)
    assert (emulator.tube.beam, emulator.tube.exposures) == (None, 1)


def test_the_guard_cuts_the_beam_on_sigterm(emulator, tube):
    tube.start("fire", kv=45, ua=30, seconds=600)
    (guard,) = (child for child in psutil.Process().children() if emulator.settings.usb_backend in child.cmdline())
    os.kill(guard.pid, signal.SIGTERM)
    wait_for(lambda: emulator.tube.beam is None, 1.5)


def test_the_guard_turns_off_a_tube_whose_link_comes_back(emulator, tube):
    tube.start("fire", kv=45, ua=30, seconds=600)
    emulator.tube_faults.inject("unplug")
    with pytest.raises(InstrumentError):
        tube.turn_off()
    time.sleep(0.3)
    assert emulator.tube.beam is not None
    emulator.tube_faults.clear()
    wait_for(lambda: emulator.tube.beam is None, 5)
    assert emulator.tube.exposures == 1


def test_the_tubes_ramp_is_not_counted_by_a_detector_that_starts_when_configured(emulator):
    emulator.detector.counts_when_configured, emulator.controller.ramp_s = True, 3.0
    beam = Beam(45, 30, 6)
    with closing(emulator.settings.connect(emulator.bench.clock)) as driver:
        scan = driver.expose(beam, lambda scan: False, threading.Event())
        driver.ensure_off()
    assert scan.counts.sum() / scan.live_time_s == pytest.approx(
        SOILS[0].rates(beam, scan.energies_kev).sum(), rel=0.02
    )
    assert any(b"MCAE=OFF;" in data for _, data in emulator.detector.requests)


def test_old_firmware_is_named_on_connecting(emulator):
    emulator.detector.firmware = 6, 7
    with pytest.raises(InstrumentError, match=r"has firmware 6\.07, and soilfuse needs 6\.08"):
        emulator.settings.connect(emulator.bench.clock)


def test_the_guards_late_answer_does_not_pass_for_the_next_one(emulator, tube, monkeypatch):
    (guard,) = (child for child in psutil.Process().children() if emulator.settings.usb_backend in child.cmdline())
    guard.suspend()
    with monkeypatch.context() as impatient, pytest.raises(InstrumentError, match="does not answer"):
        impatient.setattr(guarded_tube, "_REPLY_S", 0.1)
        tube.heartbeat()
    guard.resume()
    tube.start("fire", kv=45, ua=30, seconds=600)
    tube.turn_off()
    assert (emulator.tube.beam, emulator.tube.exposures) == (None, 1)


def test_on_windows_the_guard_gets_a_console_of_its_own(monkeypatch):
    def start(command, **options):
        raise OSError(options.get("creationflags"))

    # The flags' values are those of Windows' CreateProcess.
    for name, value in {"CREATE_NO_WINDOW": 0x08000000, "CREATE_NEW_PROCESS_GROUP": 0x200, "Popen": start}.items():
        monkeypatch.setattr(subprocess, name, value, raising=False)
    with monkeypatch.context() as windows, pytest.raises(OSError) as started:
        windows.setattr(sys, "platform", "win32")
        GuardedTube("usb.backend.libusb1")
    assert started.value.args == (0x08000200,)
