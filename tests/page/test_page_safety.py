"""The page in Chromium, behind a link that fails, beside the emulated tube."""

import re
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from soilfuse_drivers.emulators.clocks import SteppedClock
from support.browser import answer, faults_of_form, press, tap
from support.processes import wait_for
from support.proxy import Proxy
from support.station import Lab

AT_ONCE_MS = 2500  # on a busy computer
MAY_BE_ON = re.compile("X-RAYS (MAY BE )?ON")


@pytest.fixture
def lab(tmp_path):
    procedure = {"positions": 1, "beams": [{"kv": kv, "ua": 30, "seconds": 900} for kv in (15, 45)]}
    with Lab(tmp_path, visnir=None, web={"port": 0}, procedure=procedure, clock=SteppedClock(0.1), timeout_s=2) as lab:
        yield lab.start()


@pytest.fixture
def proxy(lab):
    with closing(Proxy(lab.station.page_link)) as proxy:
        yield proxy


@pytest.fixture
def page(browser, proxy):
    page = browser.new_context().new_page()
    page.goto(proxy.link)
    page.fill("#sample", "a")
    tap(page, "Measure")
    page.wait_for_timeout(750)  # Fire may come under that tap
    yield page
    page.context.close()


def fire(page, lab):
    press(page, lab, "Fire X-rays")
    wait_for(lambda: lab.xrf.tube.beam)


@pytest.mark.parametrize("failure", ["cut", "stall"])
def test_from_the_tap_on_fire_the_page_says_that_x_rays_may_be_on(lab, proxy, page, failure):
    proxy.after_request = lambda data: b'"choice"' in data and getattr(proxy, failure)()
    fire(page, lab)
    for _ in range(20):
        assert MAY_BE_ON.search(page.inner_text("#headline")) and not page.get_by_text("Fire X-rays").is_visible()
        page.wait_for_timeout(100)
    assert lab.xrf.tube.beam


def test_a_link_in_doubt_takes_the_fire_button_away(proxy, page):
    expect(page.get_by_text("Fire X-rays")).to_be_enabled()
    proxy.stall()
    expect(page.locator("#headline")).to_have_text(MAY_BE_ON, timeout=AT_ONCE_MS)
    expect(page.get_by_text("Fire X-rays")).to_be_hidden()
    proxy.mend()
    expect(page.locator("#headline")).to_have_text("Waiting for you")
    expect(page.get_by_text("Fire X-rays")).to_be_enabled()


def test_a_tap_that_the_link_held_back_does_not_fire_later(lab, proxy, page):
    proxy.before_request = lambda data: b"command/answer" in data and proxy.stall()
    page.get_by_text("Fire X-rays").click()
    page.wait_for_timeout(4000)
    proxy.mend()
    expect(page.locator("#prompt-refusal")).to_contain_text("held up on the link", timeout=10_000)
    expect(page.get_by_text("Fire X-rays")).to_be_enabled()
    assert lab.xrf.tube.exposures == 0


def test_stop_gets_through_with_many_tabs_open(lab, proxy, page):
    fire(page, lab)
    for _ in range(7):
        page.context.new_page().goto(proxy.link, wait_until="commit", timeout=10_000)
    page.click("#stop")
    wait_for(lambda: lab.xrf.tube.beam is None, 5)
    assert lab.xrf.tube.exposures == 1


@pytest.mark.parametrize("failure", ["cut", "stall"])
def test_stop_on_a_dead_link_says_so_and_keeps_trying(lab, proxy, page, failure):
    fire(page, lab)
    getattr(proxy, failure)()
    page.click("#stop")
    expect(page.get_by_text("Stop has not reached the station")).to_be_visible(timeout=AT_ONCE_MS)
    page.wait_for_timeout(3500)
    assert lab.xrf.tube.beam and MAY_BE_ON.search(page.inner_text("#headline"))
    proxy.mend()
    wait_for(lambda: lab.xrf.tube.beam is None, 10)
    expect(page.locator("#headline")).to_have_text("Ready")
    assert (page.get_by_text("Stop has not reached").is_visible(), lab.xrf.tube.exposures) == (False, 1)


def test_stop_works_whichever_requests_fail_during_a_reload_and_the_rest_of_the_page_follows(lab, proxy, page):
    def fail(data):
        if data.startswith(b"GET") and not data.startswith(b"GET / "):
            raise ConnectionError

    fire(page, lab)
    proxy.before_request = fail
    page.reload()
    page.click("#stop")
    wait_for(lambda: lab.xrf.tube.beam is None, 5)
    proxy.before_request = lambda data: None
    expect(page.get_by_role("button", name="Measure")).to_be_enabled()
    expect(page.locator("#live-spectra polyline")).to_have_count(1)


def test_the_next_beam_waits_when_nobody_has_been_connected_for_ten_seconds(lab, proxy, page):
    fire(page, lab)
    proxy.stall()
    time.sleep(10.5)
    lab.clock.real_share = 0.0001  # the first beam ends
    wait_for(lambda: lab.station.status.state().prompt or lab.xrf.tube.exposures > 1)
    assert (lab.xrf.tube.beam, lab.xrf.tube.exposures) == (None, 1)
    proxy.mend()
    press(page, lab, "Fire X-rays")
    expect(page.locator("#result h2")).to_have_text("a")
    assert lab.xrf.tube.exposures == 2


def test_a_connected_page_or_terminal_needs_no_new_confirmation(lab, page, monkeypatch):
    monkeypatch.setattr("soilfuse_daemon.core.dialogue.UNATTENDED_S", 2.0)
    lab.clock.real_share = 0.003  # a beam outlasts that
    fire(page, lab)
    expect(page.locator("#result h2")).to_have_text("a")
    page.close()
    assert lab.ask("measure", sample="b")["status"] == "ok"
    assert ([prompt["kind"] for prompt in lab.prompts], lab.xrf.tube.exposures) == (["position"] * 2, 4)


def test_an_xrf_that_is_unplugged_in_a_scan_and_plugged_in_again_has_one_true_state_throughout(lab, page):
    fire(page, lab)
    lab.xrf.faults.inject("unplug")
    expect(page.locator("#xrays")).to_be_visible()
    expect(answer(page, "#measure")).to_contain_text("goes on without the XRF")
    assert page.inner_text("body").count("MAY BE ON") == 1 and page.inner_text("#headline") == "☢ X-RAYS MAY BE ON"
    assert faults_of_form(page) == []
    lab.xrf.faults.clear()
    expect(page.locator("#headline")).to_have_text("Ready")
    expect(answer(page, "#measure")).to_be_empty()
    assert lab.xrf.tube.beam is None and not re.search(
        "MAY BE ON|Keep away|XRF", page.inner_text("header") + page.inner_text("aside")
    )


def test_the_operators_word_that_the_xrf_is_off_takes_two_taps(lab, page):
    fire(page, lab)
    lab.xrf.faults.inject("unplug")
    tap(page, "I have switched the XRF off")
    assert lab.station.status.state().xrays == "may_be_on"
    tap(page, "It is off")
    expect(page.locator("#headline")).to_have_text("Not ready")


def test_a_key_that_is_held_down_starts_a_measurement_and_fires_nothing(lab, page):
    tap(page, "Cancel")
    expect(page.locator("#sample")).to_have_value("a")
    expect(page.locator("#prompt")).to_be_hidden()
    expect(page.get_by_role("button", name="Measure")).to_be_enabled()
    page.get_by_role("button", name="Measure").focus()
    for _ in range(40):
        page.keyboard.down("Enter")
        page.wait_for_timeout(50)
    page.keyboard.up("Enter")
    expect(page.get_by_text("Fire X-rays")).to_be_enabled()
    assert lab.xrf.tube.exposures == 0
    expect(page.locator("#prompt-text")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.get_by_text("Fire X-rays")).to_be_focused()
    page.keyboard.press("Enter")
    wait_for(lambda: lab.xrf.tube.beam)
