"""Headless Chromium, which can reach only loopback."""

import shutil
from contextlib import contextmanager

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


def open_page(browser, url, width=1280, height=900):
    """The page, and a list that collects its errors and any request that leaves this computer."""
    page, faults = browser.new_page(viewport={"width": width, "height": height}), []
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


def press(page, lab, label):
    """Does what the prompt asks, then confirms it."""
    from playwright.sync_api import expect

    button = page.locator("#prompt").get_by_role("button", name=label)
    prompt = wait_for(lambda: lab.station.status.state().prompt)
    expect(page.locator("#prompt-text")).to_have_text(prompt.text)
    lab.obey({"kind": prompt.kind, "choices": prompt.choices})
    button.click()
    wait_for(lambda: lab.station.status.state().prompt != prompt)
