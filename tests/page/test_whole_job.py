"""A whole job from a phone, against `soilfuse run` with no model. The terminal is used only to check on it."""

import re

import numpy as np
import pypdfium2
import pytest
from playwright.sync_api import expect

from support.browser import answer, download, faults_of_form, go, tap
from support.crew import OUTLINE_M, PLANE, crew_on
from support.fields import numbers, read_table
from support.isoxml_readers import by_python
from support.station import stored_results

JOB, CLIENT = "Long Acre <b>", "Müller & Sons"


def test_from_the_boundary_to_the_plan_through_a_power_cut(browser, tmp_path):
    with crew_on(browser, tmp_path) as crew:
        crew.make_job(JOB, CLIENT)
        expect(answer(crew.page, "#new-job form")).to_contain_text("0.35 ha")
        survey(crew)
        bags = take_bags(crew, 5)
        take_the_labs_file_in(crew, bags)
        hand_over(crew)
        assert [fault for fault in crew.faults if "Failed to load resource" not in fault] == []


def survey(crew):
    page = crew.page
    go(page, "Field")
    tap(page, "Start survey")
    expect(answer(page, "#survey")).to_contain_text(re.compile(f"Survey job {JOB}\\?\\s+{CLIENT}"))
    tap(page, "Start")
    crew.take_the_white()
    crew.vehicle.drive((0, 60), (12, 60), (12, 20))
    expect(page.locator("#map-key")).to_contain_text("zone 4")

    before = stored_results(crew.lab.state)
    crew.cut_the_power()
    expect(page.locator("#headline")).to_have_text("No link to the station")
    expect(page.locator("#fix")).to_have_text("Fix unknown")
    crew.restore_the_power()
    expect(page.locator("#headline")).to_have_text("⚠ Surveying")
    expect(page.locator("#warning")).to_contain_text("white reference is due")
    tap(page, "White")
    crew.take_the_white()
    expect(page.locator("#fix")).to_have_text("RTK fix")
    crew.vehicle.drive((12, 0), (24, 0), (24, 60), (36, 60), (36, 0))
    tap(page, "End survey")
    tap(page, "End it")
    expect(page.locator("#headline")).to_have_text("Ready")

    results = stored_results(crew.lab.state)
    assert results[: len(before)] == before and {each["job"] for each in results} == {JOB}
    placed = {each["id"] for each in results if each["lat"] is not None}
    expect(page.locator("#map-note")).to_contain_text(f"{len(placed)} points")


def take_bags(crew, count):
    page = crew.page
    tap(page, "Waypoints")
    page.get_by_label("How many bags").fill(str(count))
    tap(page, "Choose")
    expect(page.locator("#guide-detail")).to_contain_text(f"{count} to go")
    assert faults_of_form(page) == []
    bags = [crew.bag_the_next_waypoint() for _ in range(count)]
    expect(page.locator("#guidance")).to_be_hidden()
    expect(page.locator("#map-key")).to_contain_text("bag")

    go(page, "Samples")
    tap(page, "Make file")
    rows = {row["id"]: row for row in read_table(download(page, "#list-file"))}
    for sample, place in bags:
        assert (rows[sample]["kind"], rows[sample]["lab"]) == ("bag", "awaited")
        assert np.hypot(*np.subtract(PLANE.metres(*numbers([rows[sample]], "lat", "lon")[0]), place)) < 6
    return bags


def take_the_labs_file_in(crew, bags):
    page = crew.page
    go(page, "Finish")
    tap(page, "Make the maps")
    expect(answer(page, "#show-maps")).to_contain_text("Take bags, and then upload the lab's file.")
    page.set_input_files("#lab [name=files]", crew.lab_file(bags))
    expect(answer(page, "#lab")).to_contain_text(f"{len(bags)} of them are this job's")
    page.get_by_label("Unit of Clay").fill("g/kg")
    page.get_by_label("Method of pH").fill("water")
    assert faults_of_form(page) == []
    tap(page, "Take the values in")
    expect(answer(page, "#lab")).to_contain_text(f"Samples joined: {len(bags)} of job {JOB}")
    expect(answer(page, "#lab")).to_contain_text("Unmatched, and not stored: stranger")
    expect(answer(page, "#show-maps")).to_be_empty()
    tap(page, "Make the maps")
    expect(page.locator("#maps summary")).to_contain_text(["Clay (g/kg)", "pH"])
    # The points depend on the timing of the drive, and one bag may be so unlike the others that it is set aside.
    counted = f"It rests on ({len(bags)} bags|{len(bags) - 1} bags.*It is set aside)"
    expect(page.locator("#maps details").first).to_contain_text(re.compile(counted))


def hand_over(crew):
    page = crew.page
    page.select_option("#rule", "lime-ph-clay")
    for key, value in {"target": "7,5", "cao_percent": "50"}.items():
        page.fill(f"[data-key={key}]", value)
    tap(page, "Make the plan")
    expect(answer(page, "#plan")).to_contain_text('no values of "OM"')
    page.fill("[data-key=OM]", "3")
    tap(page, "Make the plan")
    tonnes = float(page.inner_text(".total").removesuffix(" t"))
    assert faults_of_form(page) == []

    tap(page, "Make the plan's file")
    task = by_python(download(page, "#plan-file"))
    mg_a_m2 = task.values[task.values > 0].mean()
    assert mg_a_m2 * OUTLINE_M.area / 1e9 == pytest.approx(tonnes, rel=0.03) and task.names == [CLIENT, JOB]

    tap(page, "Make the report")
    document = pypdfium2.PdfDocument(download(page, "#report").read_bytes())
    text = " ".join(each.get_textpage().get_text_range() for each in document)
    assert CLIENT in text and f"{tonnes:g} t" in text

    page.fill("[data-key=target]", "7")
    expect(answer(page, "#plan")).to_contain_text("Make it again")
    expect(page.locator(".total, #finish-view a[download]")).to_have_count(0)
