"""Headless Chromium, which can reach only loopback."""

import re
import shutil
import time
from contextlib import contextmanager
from math import dist
from pathlib import Path

import pytest

from support.processes import wait_for

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        arguments = [*_QUIET, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=program, args=arguments)
        yield browser
        browser.close()


PHONE, TABLET = (390, 844), (1024, 768)
AXE = Path(__file__).parents[2] / ".venv/axe/node_modules/axe-core/axe.min.js"


def open_page(browser, url, width=1280, height=900, **options):
    """The page, and a list that collects its errors and any request that leaves this computer."""
    page, faults = browser.new_context(viewport={"width": width, "height": height}, **options).new_page(), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
    page.on(
        "request",
        lambda request: (
            None
            if request.url.startswith(("http://127.0.0.1", "file:", "data:", "blob:"))
            else faults.append(request.url)
        ),
    )
    page.goto(url)
    return page, faults


def go(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view).click()
    page.locator(f"#{view.lower()}-view").wait_for()


def tap(page, target):
    """A button by its name, or a locator. The pause keeps it from being the second tap of a double tap."""
    button = page.get_by_role("button", name=target, exact=True) if isinstance(target, str) else target
    button.click(trial=True)
    box, last = button.bounding_box(), getattr(page, "last_tap", None)
    spot = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    if last and dist(spot, last[0]) < 60:
        page.wait_for_timeout(max(750 - 1000 * (time.monotonic() - last[1]), 0))
    button.click()
    page.last_tap = spot, time.monotonic()


def answer(page, selector):
    """What is said beside a control."""
    return page.locator(selector).locator("xpath=ancestor-or-self::*[contains(@class, 'action')][1]/*[@class='answer']")


def download(page, selector):
    with page.expect_download(timeout=90_000) as started:
        answer(page, selector).get_by_role("link").first.click(timeout=90_000)
    return started.value.path()


def press(page, lab, label):
    """Does what the prompt asks, then confirms it."""
    from playwright.sync_api import expect

    prompt = wait_for(lab.prompt)
    expect(page.locator("#prompt")).to_have_attribute("data-id", prompt["id"])
    lab.obey(prompt)
    tap(page, page.locator("#prompt").get_by_role("button", name=label))
    wait_for(lambda: lab.prompt() != prompt)


def faults_of_form(page):
    """What axe-core finds serious, any sideways scroll, and any command, option or path in the text."""
    if not AXE.exists():
        pytest.skip("needs axe-core: npm install --prefix .venv/axe axe-core@4")
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run({ resultTypes: ['violations'] })")["violations"]
    faults = [
        f"{each['id']}: {node['target']}"
        for each in found
        for node in each["nodes"]
        if each["impact"] in ("serious", "critical")
    ]
    if page.evaluate("[...document.querySelectorAll('html, main')].some((each) => each.scrollWidth > innerWidth)"):
        faults.append("It scrolls sideways.")
    return faults + re.findall(r"`.*|soilfuse [a-z].*|\s--[a-z].*|\s/\w+/.*|station\.toml", page.inner_text("body"))
