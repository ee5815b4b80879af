"""The Bruker driver under late, repeated and reordered frames, in very many orders."""

import random
from contextlib import suppress
from types import SimpleNamespace

import pytest

from soilfuse_drivers.clock import Clock
from soilfuse_drivers.emulators.wire import Disorder
from soilfuse_drivers.errors import InstrumentError, ScanRefusedError
from soilfuse_drivers.scans import Beam
from soilfuse_drivers.xrf import bruker
from support.timeless_bruker import TimelessBruker


def faults_of_a_day(monkeypatch, seed, share):
    """Eight beams, some stopped by the operator and some early. Each has its own voltage, which tells its spectra."""
    rng, unit, faults = random.Random(seed), TimelessBruker(), []
    monkeypatch.setattr(bruker, "time", unit)
    monkeypatch.setattr(bruker, "TcpLink", lambda *_: unit)
    driver = bruker.Bruker(bruker.BrukerSettings(host="nowhere"), Clock())
    unit.disorder = Disorder(rng, 4.0, share)
    for kv in range(11, 19):
        unit.reports_stop, unit.start_up_s = rng.random() < 0.7, rng.choice([0, 2, 4])
        stop_s, enough_s = unit.now_s + rng.uniform(0, 30), rng.uniform(0, 20)
        stop = SimpleNamespace(is_set=lambda stop_s=stop_s: unit.now_s > stop_s)
        with suppress(InstrumentError, ScanRefusedError):
            beam = Beam(kv, 30, rng.choice([1, 3, 10]))
            scan = driver.expose(beam, lambda scan, enough_s=enough_s: scan.real_time_s > enough_s, stop)
            if scan.voltage_kv != kv:
                faults.append("another beam's spectrum")
        try:
            driver.ensure_off()
        except InstrumentError:  # the station then says that X-rays may be on
            break
        if unit.firing:
            return [*faults, "off, with the tube on"]
    return faults


@pytest.mark.parametrize("share", [0.1, 0.25, 0.5])
def test_off_means_off_and_a_scan_is_its_own_beams(monkeypatch, share):
    faults = {seed: faults_of_a_day(monkeypatch, seed, share) for seed in range(300)}
    assert {seed: found for seed, found in faults.items() if found} == {}
