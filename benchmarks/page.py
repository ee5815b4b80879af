"""The page in Chromium at a phone's size: its first load, a large map under a slow processor, and an hour's memory."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
from playwright.sync_api import expect

from benchmarks import row
from soilfuse_drivers.emulators.clocks import FastClock
from soilfuse_drivers.emulators.field import Vehicle
from soilfuse_drivers.emulators.gnss import GnssEmulator
from support.browser import PHONE, chromium, open_page
from support.results import long_survey
from support.station import Lab
from support.survey import specimen_at
from support.synthetic import synthetic_model_bytes

SLOWED = 4
RECORD_FRAMES = """() => {
    window.frameTimes = [];
    const record = (time) => { frameTimes.push(time); requestAnimationFrame(record); };
    requestAnimationFrame(record);
}"""


def large_map(browser, folder, count=50_000):
    with Lab(folder, None, "asd", web={"port": 0}) as lab:
        long_survey(lab.state, count)
        page, _ = open_page(browser, "about:blank", *PHONE, has_touch=True, device_scale_factor=2)
        session, requests = page.context.new_cdp_session(page), []
        session.send("Emulation.setCPUThrottlingRate", {"rate": SLOWED})
        page.on("requestfinished", lambda request: requests.append(request))
        link, start_s = lab.start().station.page_link, time.perf_counter()
        page.goto(f"{link}#field")
        expect(page.locator("#map-note")).to_contain_text(f"{count} points", timeout=120_000)
        row(f"seconds until {count:,} points are shown", time.perf_counter() - start_s)
        sizes = [(each.url, each.sizes()) for each in list(requests)]
        kb = [("/points" in url, (size["responseBodySize"] + size["responseHeadersSize"]) / 1e3) for url, size in sizes]
        row("kB of the page", sum(size for is_points, size in kb if not is_points))
        row("kB of the points", sum(size for is_points, size in kb if is_points))
        for view, zooms in (("the whole field", 0), ("zoomed in", 4)):
            for _ in range(zooms):
                page.get_by_label("Zoom in").press("Enter")
            page.wait_for_timeout(2000)
            row(f"ms a frame, panning {view}: median, 95 %, worst", *np.percentile(pan(page, session), [50, 95, 100]))
        page.context.close()


def pan(page, session):
    """The times between frames, while a finger draws circles."""
    page.evaluate(RECORD_FRAMES if not page.evaluate("'frameTimes' in window") else "frameTimes.length = 0")
    for step, angle in enumerate(np.linspace(0, 6 * np.pi, 240)):
        finger = {"x": 170 + 110 * np.cos(angle), "y": 350 + 110 * np.sin(angle)}
        session.send(
            "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": [finger]}
        )
    times_ms = page.evaluate("frameTimes")
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    return np.diff(times_ms)


def an_hour(browser, folder):
    """In real time, since a leak may follow the page's requests and frames as well as its points."""
    (model := folder / "model.onnx").write_bytes(synthetic_model_bytes(None))
    with closing(GnssEmulator(FastClock(1), Vehicle(pass_m=400, passes=40))) as gnss:
        sections = {"web": {"port": 0}, "white": {"every_minutes": 1e4}, "gnss": msgspec.to_builtins(gnss.settings)}
        with Lab(folder, None, "asd", model, gnss.clock, **sections) as lab:
            lab.bench.ground = lambda moment_s: specimen_at(*map(round, gnss.vehicle.pose(gnss.driven_s(moment_s))[:2]))
            lab.start().do("survey", running=True)
            page, faults = open_page(browser, f"{lab.station.page_link}#field", *PHONE)
            page.get_by_label("Follow the vehicle").click()
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable")
            row("minutes", "points", "heap MB", "nodes", "listeners")
            for minutes in range(10, 61, 10):
                page.wait_for_timeout(600_000)
                session.send("HeapProfiler.collectGarbage")
                used = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
                points = page.inner_text("#map-note").split()[0]
                row(str(minutes), points, used["JSHeapUsedSize"] / 1e6, used["Nodes"], used["JSEventListeners"])
            assert not faults, faults


def main():
    with chromium() as browser:
        for measure in (large_map, an_hour):
            with tempfile.TemporaryDirectory() as name:
                measure(browser, Path(name))


if __name__ == "__main__":
    main()
