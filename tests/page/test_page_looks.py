"""Every view, on a phone and a tablet and in both themes: accessible, within the screen, and light to load."""

import pytest
from playwright.sync_api import expect

from support.browser import PHONE, TABLET, faults_of_form
from support.showcase import VIEWS, showcase


@pytest.fixture(scope="module")
def lab(tmp_path_factory, model_path):
    with showcase(tmp_path_factory.mktemp("showcase"), model_path, passes=4) as lab:
        yield lab


@pytest.mark.parametrize(("size", "theme"), [(PHONE, "light"), ((320, 600), "dark"), (TABLET, "dark")])
def test_no_view_has_a_serious_fault_or_a_small_target(phone, size, theme):
    page = phone(size=size, color_scheme=theme)
    for name, show in VIEWS.items():
        show(page)
        small = page.locator("button, a, select, summary, input:not([type=checkbox]), .tick").evaluate_all(
            """(targets) => targets
                .filter((each) => each.checkVisibility() && Math.min(each.offsetWidth, each.offsetHeight) < 48)
                .map((each) => each.outerHTML)"""
        )
        assert (name, faults_of_form(page), small) == (name, [], [])


def test_the_first_load_is_under_400_kb(browser, lab):
    page, requests = browser.new_page(), []
    page.on("requestfinished", lambda request: requests.append(request))
    page.goto(f"{lab.station.page_link}#field")
    expect(page.locator("#map-note")).to_contain_text("points")
    assert (
        20_000
        < sum(each.sizes()["responseBodySize"] + each.sizes()["responseHeadersSize"] for each in requests)
        < 400_000
    )
    page.close()


def test_the_map_pans_and_zooms_by_drag_pinch_and_key_and_a_tapped_point_opens(phone):
    page = phone("field", has_touch=True)
    expect(page.locator("#map-note")).to_contain_text("points")
    session, box = page.context.new_cdp_session(page), page.locator("#map").bounding_box()
    x, y = box["width"] / 2, box["y"] + box["height"] / 2

    def touch(*steps):
        for kind, fingers in zip(("touchStart", "touchMove", "touchEnd"), (*steps, ())):
            points = [{"x": x + right, "y": y + down} for right, down in fingers]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    def point_at(right, down):
        page.touchscreen.tap(x + right, y + down)
        return page.get_attribute("#tapped", "href") if page.is_visible("#tapped") else None

    # Not a bag, which is taken for any tap within a finger's reach, however far the map is zoomed.
    left = next(left for left in range(20, 70, 10) if point_at(-left, 0) and "Point" in page.inner_text("#tapped"))
    first = point_at(-left, 0)
    touch([(0, 0)], [(left + 70, 70)])
    assert point_at(70, 70) == first != point_at(-left, 0)
    touch([(-30, 0), (30, 0)], [(-60, 0), (60, 0)])
    assert point_at(140, 140) == first
    page.locator("#map").press("ArrowRight")
    assert point_at(80, 140) == first
    page.click("#tapped")
    expect(page.locator("#reading h2").first).to_be_visible()
