"""The page during a survey, with gloves on and more than one phone."""

import json
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

from soilfuse_daemon.interfaces.web import app
from support.browser import open_page, press
from support.results import filling
from support.station import BRIEF, Lab
from support.survey import DrivingClock, drive, start_survey

expect.set_options(timeout=60_000)


@pytest.fixture
def lab(tmp_path, model_path):
    with Lab(tmp_path, None, "asd", model_path, DrivingClock(), web={"port": 0}, procedure=BRIEF) as lab:
        yield lab


@pytest.fixture
def phone(browser, lab):
    pages = []

    def opened():
        pages.append(open_page(browser, lab.station.page_link, 390, 844)[0])
        return pages[-1]

    yield opened
    for page in pages:
        page.close()


def drive_and_slow_down(lab):
    """Or the vehicle would be hours away by the time that the page has loaded."""
    lab.clock.real_share = 0.1
    drive(lab, 8)
    lab.clock.real_share = 0.5


def test_the_second_tap_of_a_double_tap_does_nothing_whatever_is_under_it_by_then(lab, phone):
    lab.start().do("reference")
    page = phone()
    expect(page.locator("#headline")).to_have_text("Ready")
    # Both taps come from the page itself, so that a busy computer cannot pull them apart.
    second_counts = page.evaluate("""() => {
        const [first, second] = ["survey", "reference"].map((id) => document.getElementById(id));
        let counts = false;
        second.addEventListener("click", () => (counts = true));
        const tap = (clientX) => new MouseEvent("click", { bubbles: true, cancelable: true, detail: 1, clientX });
        const taps = [tap(100), tap(110)];
        first.dispatchEvent(taps[0]);
        second.dispatchEvent(taps[1]);
        return counts;
    }""")
    expect(page.locator("#survey")).to_have_text("Stop survey")
    assert not second_counts and lab.station.turns.dialogue is None


def test_a_double_tap_on_stop_always_counts(lab, phone):
    lab.start()
    page = phone()
    page.evaluate("() => { window.taps = 0; document.getElementById('stop').addEventListener('click', () => taps++) }")
    page.dblclick("#stop")
    assert page.evaluate("taps") == 2


def test_enter_marks_a_bag_and_a_lost_fix_shows_in_the_banner(lab, phone):
    start_survey(lab)
    drive_and_slow_down(lab)
    page = phone()
    page.fill("#bag input", "B1")
    page.press("#bag input", "Enter")
    expect(page.locator("#message")).to_contain_text("Bag B1")
    assert lab.station.turns.dialogue is None
    lab.station.events.warn("gnss", "The GNSS receiver has no fix, so results have no position.")
    expect(page.locator("#banner")).to_have_attribute("data-look", "waiting")
    expect(page.locator("#subline")).to_contain_text("no fix")


def test_a_stops_result_stays_until_it_is_dismissed_and_goes_with_its_job(lab, phone):
    start_survey(lab)
    lab.measure("stop 1")
    drive_and_slow_down(lab)
    page = phone()
    expect(page.locator("#dismiss")).to_be_visible()
    expect(page.locator("#latest-title")).to_contain_text("stop 1")
    page.click("#dismiss")
    expect(page.locator("#latest-title")).not_to_contain_text("stop 1")
    lab.do("survey", running=False)
    lab.do("job", name="another")
    expect(page.locator("#latest-title")).to_have_text("No result yet")


def test_the_next_id_and_the_chosen_attribute_outlast_a_measurement_and_a_reload(lab, phone):
    lab.start().do("reference")
    page = phone()
    page.select_option("#attribute", "pH")
    page.fill("#sample", "1")
    page.press("#sample", "Enter")
    page.fill("#sample", "2")
    with page.expect_event("requestfinished", lambda request: "measure" in request.url):
        press(page, lab, "Continue")
    expect(page.locator("#latest-title")).to_contain_text("1: ")
    page.reload()
    expect(page.locator("#attribute")).to_have_value("pH")
    expect(page.locator("#sample")).to_have_value("2")


def test_a_changed_token_asks_for_the_new_link(lab, phone, monkeypatch):
    lab.start()
    page = phone()
    expect(page.locator("#headline")).to_have_text("Not ready")
    monkeypatch.setattr(app, "refusal", lambda *_: "This page needs its token.")
    expect(page.locator("#banner")).to_contain_text("Ask for the new one")


def test_a_file_made_on_a_second_phone_leaves_the_first_ones_link_as_it_was(lab):
    link, files = lab.start().station.page_link, []
    for sample in ("a", "b"):
        lab.measure(sample)
        asked = Request(f"{link}api/task", b'{"what": "export"}', {"Origin": link.rstrip("/")})
        with urlopen(asked) as reply:
            files.append("{folder}/{file}".format(**json.load(reply)["data"]))
    for file, results in zip(files, (1, 2)):
        with urlopen(f"{link}downloads/{file}") as reply:
            assert len(reply.read().splitlines()) == 1 + results


def test_a_job_that_is_come_back_to_keeps_all_its_points_on_the_map(tmp_path):
    with filling(tmp_path) as (store, add), store.transaction():
        for job, count in (("north", 20), ("south", 200), ("north", 20)):
            for number in range(count):
                add({"Clay": 200}, (number, 0), job=job)
        assert len(store.results.spread("north", 50)) == 40
        assert 25 <= len(store.results.spread("south", 50)) <= 51
