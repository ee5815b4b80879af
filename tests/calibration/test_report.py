"""The calibration report, in a real browser."""

from dataclasses import replace

import numpy as np
import pytest

from soilfuse_calibration import calibrate
from soilfuse_calibration.report.calibration import render_report
from support.browser import open_page
from support.processes import wait_for
from support.synthetic import training_set

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


def saved(calibration, folder):
    (folder / "report.html").write_text(render_report(calibration), encoding="utf-8")
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def two_fields():
    """One attribute is real, one mostly tells the two fields apart, and one is noise."""
    own, rng = training_set(), np.random.default_rng(0)
    clay = own.samples.targets[:, 0]
    targets = np.column_stack([clay, clay + rng.normal(0, 0.42 * clay.std(), 60), rng.normal(size=60)])
    own = replace(
        own,
        samples=replace(own.samples, targets=targets),
        attributes=["Clay", "Pooled", "Noise"],
        units=["g/kg", "", ""],
        groups=np.where(targets[:, 1] > np.median(targets[:, 1]), "heavy", "light"),
        notes=[],
    )
    return calibrate(own, method="ls2", validate="cv:2x5")


def test_the_report_draws_in_a_browser_with_no_network_and_keeps_names_as_text(browser, tmp_path):
    name = "</script><img src=x onerror=alert(1)>"
    own = replace(
        training_set(),
        groups=np.array(["F0", "F1", "F2"] * 20),
        attributes=[name, "OC", "pH", "Ca", "Mg"],
        notes=[name],
    )
    page, faults = open_page(browser, saved(calibrate(own, validate="cv:1x5"), tmp_path))
    assert page.locator(".js-plotly-plot").count() == page.locator("figure").count() == 21
    assert page.locator("#attribute-0 figure").first.locator(".point").count() == 60
    assert name in page.locator("#attribute-0 h2").inner_text()
    assert "error to expect on a new field" in page.locator("body").inner_text()
    assert (page.locator("img").count(), faults) == (0, [])


def test_it_leads_with_the_verdict_within_a_field_and_says_what_is_unknown_or_withheld(browser, two_fields, tmp_path):
    page, _ = open_page(browser, saved(two_fields, tmp_path))
    rows = [row.split("\t") for row in page.locator("table").first.locator("tr").all_inner_texts()[1:]]
    assert two_fields.scores["chosen"]["Pooled"].rpd_class == "good"
    assert [(row[1], row[3]) for row in rows] == [
        ("excellent within a field", "unknown"),
        ("reasonable within a field", "unknown"),
        ("no skill: withheld", "withheld"),
    ]
    assert "The error on a new field is unknown" in page.locator("body").inner_text()
    assert ["Withheld" in text for text in page.locator("section").all_inner_texts()] == [False, False, True]


def test_the_crosses_are_the_samples_that_it_lists_as_rejected(browser, two_fields, tmp_path):
    held_out = two_fields.held_out
    rejected = np.zeros(len(held_out.rows), bool)
    rejected[[np.flatnonzero(held_out.rows == row)[repeat] for row, repeat in ((3, 0), (8, 1), (40, 1))]] = True
    page, _ = open_page(browser, saved(replace(two_fields, held_out=replace(held_out, rejected=rejected)), tmp_path))
    traces = page.locator("#attribute-0 .js-plotly-plot").first.evaluate(
        "chart => chart.data.filter(trace => trace.text)"
    )
    crosses = [name for each in traces for name, mark in zip(each["text"], each["marker"]["symbol"]) if mark == "x"]
    listed = page.locator("li", has_text="Rejected by the domain check").inner_text()
    assert sorted(crosses) == sorted(two_fields.data.ids[row] for row in (3, 8, 40))
    assert all(name in listed for name in crosses) and sum(len(each["text"]) for each in traces) == 60


def test_on_a_phone_the_summary_fits_and_a_finger_on_a_chart_scrolls_the_page(browser, two_fields, tmp_path):
    with browser.new_context(**PHONE) as phone:
        page = phone.new_page()
        page.goto(saved(two_fields, tmp_path))
        summary = page.locator("table").first.bounding_box()
        assert summary["x"] + summary["width"] <= page.evaluate("document.documentElement.scrollWidth") == 360
        page.locator(".nsewdrag").first.evaluate("chart => chart.scrollIntoView({block: 'center'})")
        before, touch = page.evaluate("scrollY"), phone.new_cdp_session(page)
        for kind, y in [("touchStart", 400), *(("touchMove", y) for y in range(380, 200, -20))]:
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}]})
        wait_for(lambda: page.evaluate("scrollY") > before + 100, 10)
