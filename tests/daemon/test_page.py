import http.client
import json
import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from soilfuse_daemon.core.config import Web
from soilfuse_daemon.interfaces.web.access import refusal, token_for
from soilfuse_drivers.emulators.clocks import SteppedClock
from support.browser import open_page, press
from support.processes import COMMAND, background, soilfuse, wait_for
from support.station import Lab
from support.synthetic import clay_model_bytes

expect.set_options(timeout=60_000)
NASTY = "<img src=x onerror=alert(1)>"


@pytest.fixture
def lab(tmp_path, model_path):
    with Lab(
        tmp_path, model=model_path, web={"port": 0}, procedure={"positions": 1, "dishes": 1}, clock=SteppedClock(0.01)
    ) as lab:
        yield lab.start()


def test_a_crew_takes_a_reference_measures_corrects_and_changes_the_model_on_a_phone(browser, lab, model_path):
    page, faults = open_page(browser, lab.station.page_link, 390, 844)
    expect(page.locator("#headline")).to_have_text("Not ready")
    expect(page.locator("#notices")).to_contain_text("white reference is due")
    page.click("#reference")
    press(page, lab, "Continue")
    expect(page.locator("#headline")).to_have_text("Ready")
    page.fill("#sample", NASTY)
    page.press("#sample", "Enter")
    press(page, lab, "Continue")
    assert lab.xrf.tube.exposures == 0
    press(page, lab, "Fire X-rays")
    expect(page.locator("#latest-title")).to_contain_text(f"{NASTY}: ok")
    expect(page.locator("#values tbody tr").first).to_have_text(re.compile(r"Clay g/kg\d+ ?\d+ to \d+"))
    expect(page.locator("#xrf .scatterlayer path")).to_have_count(1)
    page.click("summary")
    page.fill("#correct [name=sample]", NASTY)
    page.fill("#correct [name=to]", "59")
    page.get_by_role("button", name="Relabel").click()
    expect(page.locator("#latest-title")).to_contain_text("59: ok")
    page.set_input_files("#model [name=file]", model_path)
    page.get_by_role("button", name="Upload model").click()
    expect(page.locator("#message")).to_contain_text("The station model is now")
    page.get_by_role("button", name="Repredict").click()
    expect(page.locator("#message")).to_contain_text("Repredicted 1 ")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert (page.locator("img").count(), faults) == (0, [])


def test_the_page_asks_before_repredict_loses_an_attribute(browser, lab):
    lab.measure("a")
    lab.do("model", content=clay_model_bytes())
    page, faults = open_page(browser, lab.station.page_link, 390, 844)
    page.click("summary")
    page.get_by_role("button", name="Repredict this job").click()
    expect(page.locator("#message")).to_contain_text("1 would lose values")
    assert len(lab.newest()[0]["values"]) == 5
    page.get_by_role("button", name="Repredict anyway").click()
    expect(page.locator("#message")).to_contain_text("Repredicted 1 ")
    assert (list(lab.newest()[0]["values"]), faults) == (["Clay"], [])


def test_the_page_shows_x_rays_stops_them_and_admits_a_lost_link(browser, lab):
    lab.clock.real_share = 0.02
    lab.settings["procedure"] = {
        "positions": 1,
        "dishes": 1,
        "fixed_time": True,
        "beams": [{"kv": kv, "ua": 30, "seconds": 900} for kv in (15, 45)],
    }
    del lab.settings["visnir"]
    page, _ = open_page(browser, lab.start().station.page_link)
    page.fill("#sample", "a")
    page.get_by_role("button", name="Measure").click()
    press(page, lab, "Fire X-rays")
    expect(page.locator("#headline")).to_have_text("☢ X-RAYS ON")
    page.click("#stop")
    expect(page.locator("#headline")).to_have_text("Ready")
    assert (lab.xrf.tube.beam, lab.xrf.tube.exposures) == (None, 1)
    lab.stop()
    expect(page.locator("#subline")).to_contain_text("No link to the station")


def test_the_moving_demo_prints_a_link_and_its_map_fills_in_and_downloads(browser, tmp_path, model_path):
    with background([*COMMAND, "demo", "--mode", "moving", "--model", model_path], log := tmp_path / "log"):
        page, faults = open_page(browser, wait_for(lambda: re.search(r"http://\S+", log.read_text()), 90)[0])
        expect(page.locator("#headline")).to_have_text("Surveying")
        points = page.locator("#map .point")
        expect(points.nth(5)).to_be_attached()
        expect(points.nth(points.count() + 40)).to_be_attached()
        page.fill("#bag input", "B1")
        page.click("#bag button")
        expect(page.locator("#message")).to_contain_text("Bag B1 is tied to")
        page.wait_for_timeout(800)  # the message has moved this button under the last tap
        page.click("#survey")
        expect(page.locator("#headline")).to_have_text("Ready")
        page.get_by_role("button", name="Make map").click()
        with page.expect_download(timeout=90_000) as download:
            page.get_by_role("link", name="Download demo-field-Clay.png").click(timeout=90_000)
        assert download.value.path().read_bytes().startswith(b"\x89PNG")
        assert faults == []


def fetch(link, method, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", urlsplit(link).port)
    connection.request(method, path, b'{"name": "changed"}' if method == "POST" else None, headers)
    response = connection.getresponse()
    response.content = response.read()
    connection.close()
    return response


def test_another_site_can_neither_read_nor_drive_it(lab):
    link = lab.station.page_link
    assert "frame-ancestors 'none'" in fetch(link, "GET", "/").headers["Content-Security-Policy"]
    for headers in (
        {},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Host": "other.example", "Origin": "http://other.example"},
    ):
        assert fetch(link, "POST", "/api/command/job", **headers).status == 403
    assert (fetch(link, "GET", "/api/points", Host="other.example").status, lab.station.store.settings.job) == (
        403,
        "default",
    )
    assert json.loads(fetch(link, "POST", "/api/command/job", Origin=link.rstrip("/")).content)["status"] == "ok"


def test_beyond_loopback_it_needs_a_token_that_survives_a_restart(lab, monkeypatch):
    lab.settings["web"]["host"] = "0.0.0.0"
    printed = soilfuse(
        "link", "--config", lab.write_config(), "--host", "10.42.0.1", "--out", lab.folder / "qr.png"
    ).stdout
    token = token_for(Web(host="0.0.0.0"), lab.state)
    assert "█" in printed and printed.endswith(f"http://10.42.0.1:0/?token={token}\n")
    assert refusal("10.42.0.1:8750", None, False, token, token) is None
    # The test itself listens only on loopback.
    lab.settings["web"]["host"] = "127.0.0.1"
    monkeypatch.setattr(
        "soilfuse_daemon.interfaces.web.server.token_for", lambda settings, state: token_for(Web(host="0.0.0.0"), state)
    )
    link = lab.start().station.page_link
    assert link.endswith(token)
    assert [fetch(link, "GET", path).status for path in ("/", "/api/points", "/?token=wrong")] == [403] * 3
    cookie = fetch(link, "GET", f"/?token={token}").headers["Set-Cookie"]
    assert "HttpOnly" in cookie
    assert fetch(link, "GET", "/api/points", Cookie=cookie.partition(";")[0]).status == 200
