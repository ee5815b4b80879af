"""Late, repeated and reordered replies from every XRF: whenever the station says off, the tube is off."""

import random
import threading

import pytest

from soilfuse_drivers.emulators.catalogue import XRF_EMULATORS
from soilfuse_drivers.emulators.clocks import SteppedClock
from soilfuse_drivers.emulators.wire import Disorder
from support.station import Lab

SECOND_S = 0.05  # of real time
MEASUREMENTS = 5
# An Amptek device answers dozens of requests in a scan, and a wrong answer ends it.
SHARES = {"bruker": 0.25, "sciaps": 0.3, "amptek": 0.02, "amptek-serial": 0.02}


def watch(lab):
    """Collects each moment at which the two part: the station turns to off, or the tube fires."""
    lies, tube, station = [], lab.xrf.tube, lab.station
    fire = tube.fire

    def check():
        beam = tube.beam
        if beam and station.instruments.xrays.shown() == "off" and tube.beam is beam:
            lies.append(beam)

    tube.fire = lambda beam: (fire(beam), check())
    station.events.listeners.append(check)
    return lies


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("xrf", XRF_EMULATORS)
def test_whenever_the_station_says_off_the_tube_is_off(tmp_path, model_path, xrf, seed):
    rng = random.Random(seed)
    beams = [{"kv": kv, "ua": 30, "seconds": 10} for kv in (15, 45)]
    procedure = {"positions": 1, "beams": beams, "noise_share": 1.0}
    with Lab(tmp_path, xrf, None, model_path, SteppedClock(SECOND_S), 8 * SECOND_S, procedure=procedure).start() as lab:
        lies = watch(lab)
        for faults in (lab.xrf.faults, getattr(lab.xrf, "tube_faults", lab.xrf.faults)):
            faults.disorder = Disorder(random.Random(rng.random()), 4 * SECOND_S, SHARES[xrf])
        for number in range(MEASUREMENTS):
            lab.xrf.reports_stop, lab.xrf.start_up_s = rng.random() < 0.7, rng.choice([0, 2])
            stop = threading.Timer(rng.uniform(0, 30) * SECOND_S, lab.do, ["stop"], {"expect": None})
            stop.start()
            lab.do("measure", sample=str(number), expect=None)
            stop.cancel()
            stop.join()
        assert lab.xrf.tube.exposures > 0
    assert lies == []
