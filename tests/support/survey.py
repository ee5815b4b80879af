"""A survey in emulated time, so that its results do not depend on how busy the computer is."""

from datetime import timedelta
from functools import lru_cache

from soilfuse_drivers.emulators.clocks import SteppedClock
from soilfuse_drivers.emulators.field import SyntheticField, Vehicle
from soilfuse_drivers.emulators.gnss import sentences
from soilfuse_drivers.gnss.receiver import NmeaDecoder
from support.processes import wait_for

FIELD = SyntheticField()


@lru_cache(8)
def specimen_at(east, north):
    return FIELD.soil(east, north).specimen()


class DrivingClock(SteppedClock):
    """Feeds the station a receiver's sentences for each second that passes, late as a real one's are."""

    def __init__(self, vehicle=None, latency_s=0.05):
        super().__init__(0)
        self.vehicle, self.latency_s, self.has_fix, self.track = vehicle or Vehicle(), latency_s, True, None
        self.epoch, self._decoder, self._second = self.now().replace(microsecond=0), NmeaDecoder(), 0

    def advance(self, seconds):
        super().advance(seconds)
        while self.track and self.monotonic() >= self._second + 1.3:
            self._second += 1
            lat, lon, course = self.vehicle.antenna(self._second)
            data = sentences(
                self.epoch + timedelta(seconds=self._second), lat, lon, self.vehicle.speed_m_s, course, self.has_fix
            )
            for fix in filter(None, (fix for line in data.splitlines() for fix in self._decoder.feed(line))):
                self.track.add(fix, self._second + 0.25 * (self._second % 3 > 0))

    def ground(self, moment_s):
        east, north, _ = self.vehicle.pose(moment_s)
        return specimen_at(round(east), round(north))


def start_survey(lab, ground=None):
    lab.bench.ground = ground or lab.clock.ground
    lab.start()
    lab.clock.track = lab.station.instruments.track
    lab.do("survey", running=True)
    return lab


def drive(lab, seconds):
    until = lab.clock.monotonic() + seconds
    wait_for(lambda: lab.clock.monotonic() >= until, 200)
