"""Measure, Samples and Station, on a phone."""

import re

import pytest
from playwright.sync_api import expect

from soilfuse_drivers.emulators.clocks import SteppedClock
from support.browser import answer, go, open_page, press, tap
from support.processes import COMMAND, background, wait_for
from support.station import BRIEF, SOILS, Lab
from support.synthetic import clay_model_bytes

NASTY = "<img src=x onerror=alert(1)>"


@pytest.fixture
def lab(tmp_path, model_path):
    with Lab(tmp_path, model=model_path, web={"port": 0}, procedure=BRIEF, clock=SteppedClock(0.005)) as lab:
        yield lab.start()


def measure(page, lab):
    press(page, lab, "Continue")
    press(page, lab, "Fire X-rays")
    expect(answer(page, "#measure")).to_contain_text("is measured")


def is_beside(page, selector):
    """Whether a control and its answer are both on the screen."""
    expect(answer(page, selector)).to_be_in_viewport()
    return page.locator(selector).evaluate("(each) => each.getBoundingClientRect().top > 0")


def test_a_crew_takes_a_white_and_measures_with_a_signal_for_each_prompt_result_and_warning(lab, phone):
    page = phone()
    page.evaluate("() => { window.buzzes = []; navigator.vibrate = (pattern) => buzzes.push(pattern.length / 2) }")
    expect(page.locator("#warning")).to_contain_text("white reference is due")
    tap(page, "White reference")
    press(page, lab, "Continue")
    expect(page.locator("#headline")).to_have_text("Ready")
    page.fill("#sample", NASTY)
    page.press("#sample", "Enter")
    press(page, lab, "Continue")
    assert lab.xrf.tube.exposures == 0
    press(page, lab, "Fire X-rays")
    expect(page.locator("#result .title")).to_have_text(f"{NASTY}ok")
    result = lab.newest()[0]
    clay = [f"{result[part]['Clay']:.3g}" for part in ("values", "lo", "hi")]
    expect(page.locator("#result tbody tr").first).to_have_text("Clay g/kg{}{} to {}".format(*clay))
    expect(page.locator("#live-spectra polyline")).to_have_count(2)
    lab.station.instruments.whites.make_due()
    expect(page.locator("#warning")).to_contain_text("white reference is due")
    expect(answer(page, "#measure")).to_be_empty()
    assert (page.evaluate("buzzes"), page.locator("img").count()) == ([1, 1, 1, 3, 4], 0)


def test_the_next_id_is_offered_and_one_typed_meanwhile_outlasts_the_measurement_and_a_reload(lab, phone):
    lab.measure("N-009")
    page = phone()
    expect(page.locator("#sample")).to_have_value("N-010")
    tap(page, "Measure")
    measure(page, lab)
    expect(page.locator("#sample")).to_have_value("N-011")
    tap(page, "Measure")
    page.fill("#sample", "other")
    measure(page, lab)
    go(page, "Field")
    page.select_option("#attribute", "pH")
    page.reload()
    expect(page.locator("#attribute")).to_have_value("pH")
    go(page, "Measure")
    expect(page.locator("#result h2")).to_have_text("N-011")
    expect(page.locator("#sample")).to_have_value("other")


def test_the_second_of_three_samples_is_found_opened_and_corrected(lab, phone):
    for sample, soil in zip(("first", "second", "third"), SOILS):
        lab.measure(sample, soil)
    lab.measure("second", SOILS[1], answers={"used_id": "replicate"})
    lab.do("blank")
    page = phone("samples")
    listed = page.locator("#sample-list b")
    expect(listed).to_have_text(["blank", "third", "second", "first"])
    expect(page.locator("#sample-list a").first).to_contain_text("passed")
    page.fill("#sample-search", "SEC ok")
    expect(listed).to_have_text(["second"])
    listed.click()
    second = lab.newest()[1]
    expect(page.locator("#reading td.value").first).to_have_text(f"{second['values']['Clay']:.3g}")
    expect(page.locator("#reading")).to_contain_text(f"model {second['model']}")
    expect(page.locator("#reading polyline")).to_have_count(2 * 3)

    page.fill("#relabel [name=to]", "59")
    tap(page, "Relabel")
    expect(page.locator("#reading h2").first).to_have_text("59")
    tap(page, "Void replicate 2")
    expect(page.locator("#reading polyline")).to_have_count(3)
    tap(page, "Void")
    tap(page, "Yes")
    expect(page.locator("#reading .title")).to_have_text("59voided")
    assert "voided" in lab.newest()[1]["flags"] and is_beside(page, "#correction-buttons")
    tap(page, "Bring back")
    expect(page.locator("#reading .title")).to_have_text(re.compile("59(ok|degraded)"))
    assert [each["sample"] for each in lab.newest() if each["quality"] != "rejected"][:3] == ["first", "59", "third"]


def test_a_check_soil_and_repredict_answer_where_the_tap_was_and_ask_before_losing_values(lab, phone, tmp_path):
    lab.settings["checks"] = {"soil": {"Clay": [SOILS[0].attributes()[0].item(), 80], "pH": [6, 3]}}
    lab.start().measure("a")
    page = phone("station")
    expect(page.locator("#models tbody tr")).to_have_count(5)
    (model := tmp_path / "clay.onnx").write_bytes(clay_model_bytes())
    page.set_input_files("#model [name=file]", model)
    tap(page, "Upload model")
    expect(page.locator("#models tbody tr")).to_have_count(1)
    tap(page, "Repredict job default")
    expect(answer(page, "#repredict")).to_contain_text("1 would lose values")
    assert len(lab.newest()[0]["values"]) == 5
    tap(page, "Repredict anyway")
    expect(answer(page, "#repredict")).to_contain_text("Repredicted 1 ")
    assert list(lab.newest()[0]["values"]) == ["Clay"] and is_beside(page, "#repredict")

    tap(page, "Check soil")
    while lab.station.turns.dialogue or not answer(page, "#checks").inner_text():
        if prompt := lab.prompt():
            press(page, lab, "Fire X-rays" if prompt["fires"] else "Continue")
    expect(answer(page, "#checks")).to_have_text("The check soil passed, without pH, which the model does not predict.")
    expect(page.locator("#checks")).to_contain_text("Passed")
    assert is_beside(page, "[data-command=check]")


def test_the_page_shows_x_rays_stops_them_and_admits_a_lost_link(lab, phone):
    lab.clock.real_share = 0.02
    beams = [{"kv": kv, "ua": 30, "seconds": 900} for kv in (15, 45)]
    lab.settings["procedure"] = BRIEF | {"fixed_time": True, "beams": beams}
    del lab.settings["visnir"]
    lab.start()
    page = phone()
    tap(page, "Measure")
    press(page, lab, "Fire X-rays")
    go(page, "Finish")
    expect(page.locator("#headline")).to_have_text("☢ X-RAYS ON")
    page.click("#stop")
    expect(page.locator("#headline")).to_have_text("Ready")
    assert (lab.xrf.tube.beam, lab.xrf.tube.exposures) == (None, 1)
    lab.stop()
    expect(page.locator("#subline")).to_contain_text("No link to the station")


def test_the_moving_demo_prints_a_link_and_its_map_fills_in(browser, tmp_path, model_path):
    with background([*COMMAND, "demo", "--mode", "moving", "--model", model_path], log := tmp_path / "log"):
        page, faults = open_page(browser, wait_for(lambda: re.search(r"http://\S+", log.read_text()), 90)[0] + "#field")
        expect(page.locator("#map-note")).to_have_text(re.compile(r"^[2-9]\d points"))
        expect(page.locator("#map-key li").first).to_have_text(re.compile(r"< \d+"))
        assert (page.inner_text("#headline"), faults) == ("Surveying", [])
        page.context.close()
