"""Ocean's newer models, under the real seabreeze, and why a unit cannot be opened."""

import errno
import struct
import sys
from contextlib import closing, contextmanager

import msgspec
import numpy as np
import pytest
import usb.backend.libusb1
import usb.core

from soilfuse_drivers.emulators import usb_bridge
from soilfuse_drivers.emulators.bench import Bench
from soilfuse_drivers.emulators.clocks import SteppedClock
from soilfuse_drivers.emulators.ocean import OceanEmulator
from soilfuse_drivers.emulators.usb_bridge import UsbBus, UsbDevice
from soilfuse_drivers.emulators.wire import Faults
from soilfuse_drivers.errors import InputError, InstrumentError
from soilfuse_drivers.visnir.ocean import OceanSettings

HEADER = struct.Struct("<HHHHLL6sBB16sL")
FOOTER = bytes(16) + bytes.fromhex("C5C4C3C2")
WAVELENGTHS, LINEARITY = (350.0, 0.25, 0.0), (1.0, -1e-6)
# The vendor and product, the pixels, their type, and the bytes before them.
MODELS = {
    "STS": (0x2457, 0x4000, 1024, "<u2", 0),
    "QEPRO": (0x2457, 0x4004, 1044, "<u4", 32),
    "HDX": (0x2457, 0x2003, 2068, "<u2", 0),
    "ST": (0x0999, 0x1000, 1516, "<u4", 32),
    "SR2": (0x0999, 0x1001, 2110, "<u2", 32),
    "SR4": (0x0999, 0x1002, 3648, "<u2", 32),
    "SR6": (0x0999, 0x1005, 2048, "<u2", 32),
    "HR2": (0x0999, 0x1003, 2110, "<u2", 32),
    "HR4": (0x0999, 0x1004, 3648, "<u2", 32),
    "HR6": (0x0999, 0x1006, 2048, "<u2", 32),
}


class BinaryProtocolUnit(UsbDevice):
    """Its counts are `level` plus each pixel's number. A QE Pro holds old spectra until they are cleared."""

    def __init__(self, model, serial=b"OCEAN1"):
        vendor, product, self.pixels, self.count_type, self.metadata_bytes = MODELS[model]
        super().__init__(vendor, product, Faults())
        self.serial, self.level, self.messages = serial, 1000, []
        self.buffered = [7] * 50 if model == "QEPRO" else []

    def on_write(self, data):
        start, version, flags, _, message, *_, immediate, _ = HEADER.unpack_from(data)
        self.messages.append(message)
        payload = self.answer(message, immediate[0])
        header = HEADER.pack(start, version, 3 if flags else 1, 0, message, 0, b"", 0, 0, b"", len(payload) + 20)
        self.queues[0x81] += header + payload + FOOTER

    def answer(self, message, index):
        if message in (0x100928, 0x101000, 0x101100, 0x1C00):
            level = self.buffered.pop() if self.buffered else self.level
            return bytes(self.metadata_bytes) + (level + np.arange(self.pixels)).astype(self.count_type).tobytes()
        if message == 0x100830:
            self.buffered.clear()
        return {
            0x100: self.serial,
            0x101: bytes([len(self.serial)]),
            0x180100: bytes([len(WAVELENGTHS)]),
            0x180101: struct.pack("<f", WAVELENGTHS[index % 3]),
            0x181100: bytes([len(LINEARITY)]),
            0x181101: struct.pack("<f", LINEARITY[index % 2]),
            0x1100: struct.pack("<4f", 2, *WAVELENGTHS),
            0x1200: struct.pack("<3f", 1, *LINEARITY),
        }.get(message, b"")


@contextmanager
def connected(*units, **settings):
    with (
        closing(UsbBus(units)) as bus,
        closing(OceanSettings(usb_backend=bus.backend, **settings).connect(SteppedClock(0))) as driver,
    ):
        yield driver


@pytest.mark.parametrize("model", MODELS)
def test_each_newer_model_gives_fresh_counts_on_its_own_wavelengths(model):
    with connected(unit := BinaryProtocolUnit(model)) as driver:
        driver.poll()
        scan = driver.read(2)
    pixels = np.arange(24, unit.pixels)
    assert driver.name == f"Ocean {model} OCEAN1" and (scan.counts == 1000 + pixels).all()
    assert scan.wavelengths_nm == pytest.approx(350 + 0.25 * pixels)
    assert scan.detectors[0].linearity == pytest.approx(LINEARITY if model in ("HDX", "ST") else ())


@pytest.mark.parametrize("key", [{"cooler_c": -10.0}, {"lamp_line_shutter": True}])
def test_a_setting_that_a_unit_cannot_follow_is_refused(key):
    with (
        pytest.raises(InputError, match=f"SR4 OCEAN1.*Remove {next(iter(key))}"),
        connected(BinaryProtocolUnit("SR4"), **key),
    ):
        pass


def test_of_a_pair_the_one_with_a_cooler_is_cooled():
    with closing(OceanEmulator(bench := Bench(SteppedClock(0), range_nm=(400, 2400)))) as emulator:
        msgspec.structs.replace(emulator.settings, cooler_c=-10.0).connect(bench.clock).close()
    assert [bytes.fromhex("73 9CFF") in unit.commands for unit in emulator.units] == [False, True]


def test_a_unit_that_is_not_listed_is_at_most_asked_its_name_and_never_reset(monkeypatch):
    resets = []
    monkeypatch.setattr(usb_bridge._Backend, "reset_device", lambda _, handle: resets.append(handle))
    units = [BinaryProtocolUnit("SR4", serial) for serial in (b"before", b"ours", b"after")]
    with connected(*units, serial_numbers=("ours",)) as driver:
        driver.read(1)
    assert (units[0].messages, units[2].messages, resets) == ([0x100], [], [1])
    with (
        pytest.raises(InstrumentError, match=r"mine is not on USB\. before is\."),
        connected(units[0], serial_numbers=("mine",)),
    ):
        pass


@pytest.mark.parametrize(
    ("platform", "error", "words"),
    [
        ("linux", usb.core.USBError("Access denied", errno=errno.EACCES), "udev rule"),
        ("linux", usb.core.USBError("Resource busy", errno=errno.EBUSY), "in use by another program"),
        ("win32", NotImplementedError("Operation not supported"), "WinUSB"),
    ],
)
def test_a_unit_that_cannot_be_opened_is_named_with_the_cause_and_hinders_no_listed_one(
    monkeypatch, platform, error, words
):
    def set_configuration(_, handle, value):
        if handle == 0:
            raise error

    monkeypatch.setattr(usb_bridge._Backend, "set_configuration", set_configuration)
    units = BinaryProtocolUnit("HR4", b"theirs"), BinaryProtocolUnit("SR4", b"ours")
    with connected(*units, serial_numbers=("ours",)) as driver:
        assert driver.name == "Ocean SR4 ours"
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(InstrumentError, match=f"HR4 on USB .*{words}"), connected(*units):
        pass


def test_a_model_that_seabreeze_does_not_know_is_named():
    with (
        pytest.raises(InstrumentError, match="cannot drive the Ocean Flame-NIR"),
        connected(UsbDevice(0x2457, 0x104B, Faults())),
    ):
        pass


@pytest.mark.parametrize(("platform", "words"), [("win32", r"libusb-1\.0\.dll"), ("linux", "apt install")])
def test_the_advice_on_libusb_fits_the_system(monkeypatch, platform, words):
    monkeypatch.setattr(usb.backend.libusb1, "get_backend", lambda: None)
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(InstrumentError, match=words):
        OceanSettings().connect(SteppedClock(0))
