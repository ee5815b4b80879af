"""Whatever bytes an instrument sends, a driver gives a sound value or an InstrumentError."""

import struct
import threading
from contextlib import closing, suppress

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soilfuse_drivers.emulators.bench import WHITE_DISC, Bench
from soilfuse_drivers.emulators.catalogue import AsdEmulator, BrukerEmulator, SciApsEmulator
from soilfuse_drivers.emulators.clocks import SteppedClock
from soilfuse_drivers.errors import InputError, InstrumentError, ScanRefusedError
from soilfuse_drivers.scans import Beam
from soilfuse_drivers.transport.links import Link
from soilfuse_drivers.xrf import bruker, sciaps
from soilfuse_drivers.xrf.amptek_packets import Request, exchange
from support.station import SOILS

JUNK = st.sampled_from([b"", b"\xff\xff\xff\x7f", b"\xff" * 4, b"\0" * 4, b"<", b'"', b"9"])


class Replying(Link):
    def __init__(self, reply):
        super().__init__("The instrument")
        self.reply, self.waiting = reply, b""

    def _send(self, data):
        self.waiting = self.reply

    def _receive(self, timeout_s):
        data, self.waiting = self.waiting, b""
        return data

    def _close(self):
        pass


@given(st.integers(0, 7), st.integers(1, 255), st.integers(0, 8))
def test_an_altered_or_cut_amptek_frame_is_refused(at, change, size):
    frame = bytearray.fromhex("F5FA FF00 0000 FD12")
    assert exchange(Replying(bytes(frame)), Request.CLEAR) == (0xFF00, b"")
    frame[at] ^= change if at != 4 else 0x80
    with pytest.raises(InstrumentError):
        exchange(Replying(bytes(frame[:size])), Request.CLEAR, timeout_s=0.001)


@given(st.binary(min_size=208, max_size=208), st.binary(min_size=8, max_size=8), st.integers(0, 9000))
def test_any_bruker_header_gives_finite_figures_or_an_error(header, scale, size):
    calibration = struct.pack("<i", struct.unpack_from("<H", header, 46)[0]) + scale
    with suppress(InstrumentError):
        scan = bruker.decode_spectrum(header + bytes(size), calibration, "", "")
        assert np.isfinite([scan.live_time_s, scan.voltage_kv, *scan.energies_kev]).all()


@given(
    st.sampled_from(["data", "numBins", "liveTime", "energySlope", "keV", "detectorTemp"]),
    st.sampled_from([None, "x", [], [[1]], {}, float("nan"), -1]),
)
def test_any_sciaps_field_gives_finite_figures_or_an_error(key, value):
    spectrum = {
        "data": [1] * 256,
        "energySlope": 20,
        "energyOffset": 0,
        "liveTime": 9,
        "realTime": 10,
        "keV": 40,
        "uA": 9,
    }
    with suppress(InstrumentError):
        scan = sciaps.decode_spectrum(spectrum | {key: value}, Beam(40, 9, 10), 0, "")
        assert np.isfinite([scan.live_time_s, *scan.energies_kev, *scan.counts]).all()


@pytest.mark.parametrize("make", [BrukerEmulator, SciApsEmulator, AsdEmulator])
@settings(max_examples=15)
@given(st.integers(0, 11), st.integers(0, 120), JUNK, st.booleans())
def test_a_session_with_one_altered_reply_ends_in_a_scan_or_a_known_error(make, reply, at, junk, cut):
    bench = Bench(SteppedClock(0), WHITE_DISC, SOILS[0].specimen())
    with closing(make(bench)) as emulator:
        numbers = iter(range(10**6))
        emulator.faults.reply = lambda data, *_: (
            data[:at] + junk + data[at + len(junk) :] * (not cut) if next(numbers) == reply else data
        )
        own = msgspec.structs.replace(emulator.settings, timeout_s=0.05)
        with suppress(InstrumentError, ScanRefusedError, InputError), closing(own.connect(bench.clock)) as driver:
            scan = (
                driver.read(2)
                if make is AsdEmulator
                else driver.expose(Beam(45, 30, 1), lambda scan: False, threading.Event())
            )
            assert np.isfinite(scan.counts).all()
