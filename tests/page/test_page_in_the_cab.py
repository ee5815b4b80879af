"""The page during a survey, with gloves on and more than one phone."""

import re
from contextlib import closing

import msgspec
import pytest
from playwright.sync_api import expect

from soilfuse_daemon.interfaces.web import app
from soilfuse_drivers.emulators.clocks import FastClock
from soilfuse_drivers.emulators.field import Vehicle
from soilfuse_drivers.emulators.gnss import GnssEmulator
from soilfuse_drivers.emulators.synthetic import SyntheticSoil
from support.browser import answer, download, go, press, tap
from support.fields import read_table
from support.processes import wait_for
from support.station import BRIEF, Lab
from support.survey import FIELD, specimen_at

ZONE_COLOURS = [(107, 59, 30), (181, 83, 42), (221, 154, 85), (232, 205, 176)]


@pytest.fixture
def gnss():
    with closing(GnssEmulator(FastClock(5), Vehicle())) as emulator:
        yield emulator


@pytest.fixture
def lab(tmp_path, model_path, gnss):
    sections = {"web": {"port": 0}, "procedure": BRIEF, "gnss": msgspec.to_builtins(gnss.settings)}
    with Lab(tmp_path, None, "asd", model_path, gnss.clock, **sections) as lab:
        lab.bench.ground = lambda moment_s: specimen_at(*map(round, gnss.vehicle.pose(gnss.driven_s(moment_s))[:2]))
        yield lab.start()


def survey(lab, points=5):
    lab.do("survey", running=True)
    wait_for(lambda: sum(each["lat"] is not None for each in lab.newest()) >= points)


def colours_on(page):
    return {
        tuple(colour)
        for colour in page.evaluate("""() => {
            const { data } = map.getContext("2d").getImageData(0, 0, map.width, map.height);
            const pixels = [...new Set(new Uint32Array(data.buffer))];
            return pixels.map((each) => [each & 255, (each >> 8) & 255, (each >> 16) & 255]);
        }""")
    }


def double_tap(page, first, second):
    """At one spot. Both come from the page itself, so that a busy computer cannot pull them apart."""
    first.click(trial=True)
    page.evaluate(
        """async ([first, selector]) => {
            const tap = { bubbles: true, cancelable: true, detail: 1 };
            const taps = [100, 110].map((clientX) => new MouseEvent("click", { ...tap, clientX }));
            first.dispatchEvent(taps[0]);
            while (!document.querySelector(selector)) await new Promise((resolve) => setTimeout(resolve, 10));
            document.querySelector(selector).dispatchEvent(taps[1]);
        }""",
        [first.element_handle(), second],
    )
    page.wait_for_timeout(750)


def test_a_double_tap_on_cancel_is_one_cancel_and_on_start_one_start_whatever_is_under_the_finger(lab, phone):
    page = phone("field")
    tap(page, "White")
    double_tap(page, page.get_by_role("button", name="Cancel"), "#survey:enabled")
    expect(answer(page, "#survey")).to_have_text("Cancelled.")
    lab.do("reference")
    expect(page.locator("#headline")).to_have_text("Ready")
    tap(page, "Start survey")
    double_tap(page, page.get_by_role("button", name="Start", exact=True), "#survey[aria-busy=false]")
    expect(page.locator("#headline")).to_have_text("Surveying")
    assert answer(page, "#survey").inner_text() == "The survey of job default is running."
    lab.do("survey", running=False)
    expect(answer(page, "#survey")).to_be_empty()
    page.evaluate("() => { window.taps = 0; document.getElementById('stop').addEventListener('click', () => taps++) }")
    page.dblclick("#stop")
    assert page.evaluate("taps") == 2


def test_enter_marks_a_bag_which_is_then_on_the_map_and_in_the_downloads(lab, gnss, phone):
    survey(lab)
    gnss.halt(True)
    page = phone()
    expect(page.locator("#bag-id")).to_have_value("B1")
    page.fill("#bag-id", "K07")
    page.press("#bag-id", "Enter")
    expect(answer(page, "#bag")).to_contain_text("Bag K07 is tied to")
    expect(page.locator("#bag-id")).to_have_value("K08")
    assert lab.station.turns.dialogue is None and lab.count("measurements WHERE mode = 'station'") == 0
    expect(page.locator("#map-key")).to_contain_text("bag")
    page.get_by_label("Follow the vehicle").click()
    page.wait_for_timeout(200)
    page.locator("#map").click()
    page.get_by_role("link", name="K07").click()
    expect(page.locator("#reading")).to_contain_text("The lab's values are awaited.")
    go(page, "Samples")
    tap(page, "Make file")
    assert [(row["id"], row["kind"]) for row in read_table(download(page, "#list-file"))] == [("K07", "bag")]


def test_with_the_map_in_view_a_lost_fix_and_a_due_white_are_warnings_until_they_are_over(lab, gnss, phone):
    survey(lab)
    page = phone()
    banner = page.locator("#banner")
    expect(banner).to_have_attribute("data-look", "ready")
    gnss.has_fix = False
    expect(page.locator("#fix")).to_have_text("No fix")
    expect(page.locator("#warning")).to_contain_text("no fix")
    expect(banner).to_have_attribute("data-look", "waiting")
    expect(page.locator("#map-note")).to_contain_text("with no position")
    gnss.has_fix = True
    expect(banner).to_have_attribute("data-look", "ready")
    lab.station.instruments.whites.make_due()
    expect(page.locator("#warning")).to_contain_text("white reference is due")
    expect(banner).to_have_attribute("data-look", "waiting")
    expect(page.locator("#map")).to_be_in_viewport()


def test_a_stops_result_stays_until_it_is_dismissed(lab, phone):
    survey(lab)
    page = phone("measure")
    tap(page, "Measure")
    press(page, lab, "Continue")
    expect(page.locator("#result h2")).to_have_text("1")
    count = len(lab.newest())
    wait_for(lambda: len(lab.newest()) > count + 8)
    assert page.inner_text("#result h2") == "1"
    tap(page, "Dismiss")
    page.reload()
    expect(page.locator("#sample")).to_have_value("2")
    expect(page.locator("#result")).to_be_hidden()


def test_rejected_soil_is_drawn_in_zones_and_is_no_alarm(lab, gnss, phone):
    lab.bench.ground = lambda moment_s: SyntheticSoil(FIELD.soil(0, 20 * moment_s).traits, moisture=0.3).specimen()
    survey(lab, 25)
    page = phone()
    expect(page.locator("#warning")).to_contain_text("zones and no values yet")
    expect(page.locator("#map-key li")).to_have_text([f"zone {number}" for number in (1, 2, 3, 4)])
    wait_for(lambda: colours_on(page).issuperset(ZONE_COLOURS))
    assert {each["quality"] for each in lab.newest()} == {"rejected"} and page.inner_text("#headline") == "Surveying"


def test_looking_at_an_earlier_job_shows_all_of_it_and_changes_nothing(lab, phone):
    lab.do("job", name="north")
    survey(lab)
    lab.measure("stop")
    lab.do("survey", running=False)
    north = sum(each["mode"] == "moving" and each["lat"] is not None for each in lab.newest())
    page = phone("measure")
    expect(page.locator("#result h2")).to_have_text("stop")
    lab.do("job", name="south")
    expect(page.locator("#result")).to_be_hidden()
    lab.do("survey", running=True)
    go(page, "Jobs")
    tap(page, page.get_by_role("button", name=re.compile("^north")))
    go(page, "Field")
    expect(page.locator("#looking")).to_contain_text("Looking at north. The station records south.")
    expect(page.locator("#map-note")).to_have_text(re.compile(f"^{north} points"))
    assert lab.station.store.settings.job == "south" and not page.is_visible("#bag, #survey >> nth=0")
    go(page, "Jobs")
    tap(page, "Record into this job")
    expect(answer(page, "#record-job")).to_have_text(re.compile(r"would run on into job north. End it first\.$"))
    assert lab.do("survey", running=True, job="north", expect="refused").message.startswith("The job is south by now")


def test_a_file_made_on_a_second_phone_leaves_the_first_ones_link_as_it_was(lab, phone):
    lab.measure("a")
    pages = [phone("samples"), phone("samples")]
    for page, what in zip(pages, ("results", "samples")):
        page.select_option("#list-file [name=of]", what)
        tap(page, "Make file")
    expect(answer(pages[1], "#list-file")).to_contain_text("Download")
    results, samples = (read_table(download(page, "#list-file")) for page in pages)
    assert float(results[0]["Clay"]) == lab.newest()[0]["values"]["Clay"] and samples[0]["id"] == "a"


def test_a_changed_token_asks_for_the_new_link(lab, phone, monkeypatch):
    page = phone()
    expect(page.locator("#headline")).to_have_text("Not ready")
    monkeypatch.setattr(app, "refusal", lambda *_: "This page needs its token.")
    expect(page.locator("#banner")).to_contain_text("Ask for the new one")
