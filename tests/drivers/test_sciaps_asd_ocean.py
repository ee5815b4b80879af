"""What is particular to the SciAps, ASD and Ocean drivers."""

import socket
from contextlib import closing

import msgspec
import numpy as np
import pytest

from soilfuse_drivers.emulators.asd import AsdEmulator
from soilfuse_drivers.emulators.bench import WHITE_DISC, Bench
from soilfuse_drivers.emulators.clocks import SteppedClock
from soilfuse_drivers.emulators.ocean import OceanEmulator
from soilfuse_drivers.errors import InstrumentError
from soilfuse_drivers.scans import Beam
from soilfuse_drivers.xrf import sciaps


def bench(**settings):
    return Bench(SteppedClock(0), under_probe=WHITE_DISC, **settings)


@pytest.mark.parametrize(("times", "energies"), [(1, 1), (1000, 1000)])
def test_sciaps_units_are_told_by_their_size(times, energies):
    spectrum = {
        "data": [1.0] * 2048,
        "numBins": 2048,
        "energySlope": 0.020038 * energies,
        "energyOffset": -0.01746 * energies,
    }
    spectrum |= {"liveTime": 27 * times, "realTime": 30 * times, "liveTimeMultiplier": 1, "keV": 40, "uA": 20}
    scan = sciaps.decode_spectrum(spectrum, Beam(40, 20, 30), 0, "")
    assert (scan.live_time_s, scan.gain_kev, scan.offset_kev) == pytest.approx((27, 0.020038, -0.01746))
    assert dict(scan.as_reported) == {"liveTime": 27 * times, "realTime": 30 * times, "liveTimeMultiplier": 1}


@pytest.mark.parametrize(
    ("outcome", "code"),
    [
        ({"status": "CODE_SUCCESS", "abortedByUser": "false", "errorCode": 0}, 0),
        ({"status": 0, "abortedByUser": True, "errorCode": 0}, 1),
        ({"status": 106, "abortedByUser": False, "errorCode": 0}, 106),
        ({"status": 0, "abortedByUser": False, "errorCode": 105}, 105),
        ({"status": "CODE_UNHEARD_OF"}, 101),
    ],
)
def test_sciaps_outcomes_in_both_of_the_vendors_forms(outcome, code):
    assert sciaps.outcome_code(outcome) == code


def test_asd_follows_the_guides_sequence_and_survives_the_trigger():
    with closing(AsdEmulator(bench())) as emulator, closing(emulator.settings.connect(None)) as driver:
        driver.optimise()
        emulator.trigger_pressed = emulator.cooler_alarm = True
        scan = driver.read(1)
    assert emulator.commands[:2] == ["V", "RESTORE,1"]
    assert emulator.commands[-3:] == ["IC,2,3,0", "OPT,7", "A,1,1"]
    assert all(command.startswith("INIT,0,") for command in emulator.commands[2:-3])
    assert (scan.counts.shape, scan.alarms) == ((1, 2151), ("cooler",))
    assert [(d.pixels, d.needs_dark) for d in scan.detectors] == [(651, True), (800, False), (700, False)]


def test_ocean_exposures_are_the_documented_bytes_for_each_model():
    with closing(OceanEmulator(own := bench())) as emulator, closing(emulator.settings.connect(own.clock)) as driver:
        driver.restore((100_000, 100_000))
        assert (np.diff(driver.wavelengths_nm) > 0).all()
    assert bytes.fromhex("02 A0860100") in emulator.units[0].commands
    assert bytes.fromhex("02 64000000") in emulator.units[1].commands


@pytest.mark.parametrize("range_nm", [(400, 1000), (1100, 2400)])
def test_one_ocean_spectrometer_serves_alone_and_no_datagram_is_sent(range_nm, monkeypatch):
    sent = []
    monkeypatch.setattr(socket.socket, "sendto", lambda *arguments: sent.append(arguments), raising=False)
    with (
        closing(OceanEmulator(own := bench(range_nm=range_nm))) as emulator,
        closing(emulator.settings.connect(own.clock)) as driver,
    ):
        scan = driver.read(2)
    assert len(scan.detectors) == 1
    assert scan.wavelengths_nm[0] < range_nm[0] < range_nm[1] < scan.wavelengths_nm[-1]
    assert not sent


def test_a_missing_ocean_spectrometer_is_named():
    with (
        closing(OceanEmulator(own := bench())) as emulator,
        pytest.raises(InstrumentError, match="FLMS1 is not on USB"),
    ):
        msgspec.structs.replace(emulator.settings, serial_numbers=("FLMS1",)).connect(own.clock)
