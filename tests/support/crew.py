"""A crew with a phone and a vehicle, doing a whole job against `soilfuse run` in real time."""

import re
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from math import atan2, degrees, dist

import msgspec
import numpy as np
import shapely
from playwright.sync_api import expect

from soilfuse_drivers.emulators.bench import NOTHING
from soilfuse_drivers.emulators.clocks import FastClock
from soilfuse_drivers.emulators.field import SyntheticField, Vehicle
from soilfuse_drivers.emulators.gnss import GnssEmulator
from support.browser import PHONE, answer, go, open_page, press, tap
from support.fields import write_table
from support.processes import free_port, wait_for
from support.station import BRIEF, Lab

PLANE = Vehicle().plane
OUTLINE_M = shapely.box(-6, -6, 42, 66)
_FIELD = SyntheticField()
_SHRUNK = 3  # so that a field small enough to drive in a test varies as a real one does


@lru_cache(64)
def soil_at(east_m, north_m):
    soil = _FIELD.soil(_SHRUNK * east_m, _SHRUNK * north_m)
    return soil, soil.specimen()


class SteeredVehicle:
    speed_m_s, antenna_ahead_m = 15.0, 0.0

    def __init__(self, clock):
        self._clock, self._path = clock, [(-1.0, 0.0, -1.0), (0.0, 0.0, 0.0)]  # seconds, east and north

    def drive(self, *places):
        """Returns once it has arrived."""
        path = [*self._path, (self._clock.monotonic(), *self._path[-1][1:])]
        for place in places:
            path.append((path[-1][0] + dist(path[-1][1:], place) / self.speed_m_s, *place))
        self._path = path
        time.sleep(path[-1][0] - self._clock.monotonic())

    def place(self, seconds):
        times, *axes = np.array(self._path).T
        return [float(np.interp(seconds, times, axis)) for axis in axes]

    def antenna(self, seconds):
        here = self.place(seconds)
        before = next(step[1:] for step in self._path[::-1] if step[0] < seconds and dist(step[1:], here) > 0.01)
        return *PLANE.degrees(*here), degrees(atan2(here[0] - before[0], here[1] - before[1])) % 360


@dataclass
class Crew:
    lab: Lab
    gnss: GnssEmulator
    page: object
    faults: list
    running: ExitStack
    daemon: object

    @property
    def vehicle(self):
        return self.gnss.vehicle

    def make_job(self, name, client):
        page, boundary = self.page, self.lab.folder / "boundary.geojson"
        in_degrees = shapely.transform(OUTLINE_M, lambda metres: np.column_stack(PLANE.degrees(*metres.T)[::-1]))
        boundary.write_text(shapely.to_geojson(in_degrees))
        go(page, "Jobs")
        page.get_by_text("New job", exact=True).click()
        page.fill("#new-job [name=job]", name)
        page.fill("#new-job [name=client]", client)
        page.set_input_files("#new-job [name=boundary]", boundary)
        tap(page, "Make job")

    def take_the_white(self):
        press(self.page, self.lab, "Continue")
        wait_for(lambda: not self.lab.status()["doing"] and self.lab.status()["state"] == "surveying")
        self.lab.bench.under_probe = NOTHING

    def cut_the_power(self):
        self.daemon.kill()
        self.running.close()

    def restore_the_power(self):
        self.daemon = self.running.enter_context(self.lab.daemon())

    def bag_the_next_waypoint(self):
        """Drives where the page points, knowing nothing else. Returns the bag's id and its place."""
        page = self.page
        expect(page.locator("#guide-distance")).to_have_text(re.compile(r"\d+ m to |At "))
        for _ in range(8):
            way = re.match(r"(\d+) m to", page.inner_text("#guide-distance"))
            if not way:
                break
            heading = self.vehicle.antenna(self.lab.clock.monotonic())[2]
            bearing = np.radians(heading + float(page.evaluate("parseFloat(arrow.style.rotate)")))
            here = self.vehicle.place(self.lab.clock.monotonic())
            self.vehicle.drive(here + int(way[1]) * np.array([np.sin(bearing), np.cos(bearing)]))
            page.wait_for_timeout(1500)  # for the next fix
        sample = re.fullmatch("At (.+)", page.inner_text("#guide-distance"))[1]
        tap(page, "Bag taken here")
        expect(answer(page, "#bag")).to_contain_text(f"Bag {sample} is tied to")
        expect(page.locator("#bag-id")).not_to_have_value(sample)
        return sample, self.vehicle.place(self.lab.clock.monotonic())

    def lab_file(self, bags):
        rows = [[sample, *soil_at(*map(round, place))[0].attributes()[[0, 2]].round(2)] for sample, place in bags]
        return write_table(self.lab.folder / "results.csv", ["Sample", "Clay", "pH"], [*rows, ["stranger", 200, 6]])


@contextmanager
def crew_on(browser, folder, model=None, **page_options):
    clock = FastClock(1)
    with ExitStack() as stack:
        gnss = stack.enter_context(closing(GnssEmulator(clock, vehicle := SteeredVehicle(clock))))
        sections = {
            "gnss": {key: value for key, value in msgspec.to_builtins(gnss.settings).items() if value is not None},
            "web": {"port": (port := free_port())},
            "survey": {"average_s": 0.2},
            "procedure": BRIEF,
        }
        lab = stack.enter_context(Lab(folder, None, "asd", model, clock, **sections))
        lab.bench.ground = lambda moment_s: soil_at(*map(round, vehicle.place(moment_s)))[1]
        running = stack.enter_context(ExitStack())
        daemon = running.enter_context(lab.daemon())
        page, faults = open_page(browser, f"http://127.0.0.1:{port}/", *PHONE, **page_options)
        stack.callback(page.context.close)
        yield Crew(lab, gnss, page, faults, running, daemon)
