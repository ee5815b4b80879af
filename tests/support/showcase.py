"""A station in the middle of a synthetic job, and the way to each of the page's views of it."""

from contextlib import closing, contextmanager

import msgspec
import numpy as np
import shapely
from playwright.sync_api import expect

from soilfuse_daemon.store.jobs import JobDetails
from soilfuse_drivers.emulators.clocks import FastClock
from soilfuse_drivers.emulators.field import Vehicle
from soilfuse_drivers.emulators.gnss import GnssEmulator
from support.browser import go, tap
from support.fields import Job, synthetic_field, track
from support.station import BRIEF, SOILS, Lab


class _Parked(Vehicle):
    def pose(self, seconds):
        return 12.0, 120.0, 180.0


@contextmanager
def showcase(folder, model_path, passes=12):
    """Job "Long Acre" has a survey, a boundary, analysed bags, waypoints, stops and a blank."""
    clock, plane = FastClock(20), Vehicle().plane
    with closing(GnssEmulator(clock, _Parked())) as gnss:
        sections = {
            "web": {"port": 0},
            "white": {"every_minutes": 10_000},
            "procedure": BRIEF,
            "gnss": msgspec.to_builtins(gnss.settings),
        }
        with Lab(folder, model=model_path, clock=clock, **sections) as lab:
            field = synthetic_field(track(passes, 200, 4), axis=np.arange(400.0, 2401, 5))
            job = Job(folder, field, "Long Acre", state=lab.state)
            job.send(job.select(8), "--method", "pH=water")
            job.select(3)
            outline_m = shapely.box(-7, -6, 12 * passes - 5, 206)
            boundary = shapely.transform(outline_m, lambda metres: np.column_stack(plane.degrees(*metres.T)[::-1]))
            lab.start().do("job", name=job.name)
            lab.station.store.jobs.set_details(job.name, JobDetails("Synthetic Farms", "Hill Farm", boundary.wkb))
            lab.station.store.jobs.set_details("Home Field", JobDetails("Synthetic Farms"))
            lab.do("blank")
            for number, soil in enumerate(SOILS[:2], 1):
                lab.measure(f"A{number}", soil)
            lab.do("positions", places={"A1": plane.degrees(24.0, 150.0)})
            yield lab


def _jobs(page):
    go(page, "Jobs")
    expect(page.locator("#job-list li")).to_have_count(2)


def _measure(page):
    go(page, "Measure")
    expect(page.locator("#live-spectra figure")).to_have_count(2)


def _samples(page):
    go(page, "Samples")
    expect(page.locator("#sample-list")).to_contain_text("lab received")


def _sample(page):
    page.locator("#sample-list a", has_text="A2").click()
    expect(page.locator("#reading figure")).to_have_count(2)


def _field(page):
    go(page, "Field")
    expect(page.locator("#map-note")).to_contain_text("points")
    expect(page.locator("#guidance")).to_be_visible()


def _finish(page):
    go(page, "Finish")
    tap(page, "Make the maps")
    page.locator("#maps canvas").first.scroll_into_view_if_needed()


def _station(page):
    go(page, "Station")
    expect(page.locator("#store")).to_contain_text("free")


VIEWS = {
    "jobs": _jobs,
    "measure": _measure,
    "samples": _samples,
    "sample": _sample,
    "field": _field,
    "finish": _finish,
    "station": _station,
}
