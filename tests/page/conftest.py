import pytest
from playwright.sync_api import expect

from support.browser import PHONE, chromium, open_page

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def phone(browser, lab):
    """Opens the lab's page. No page may have had an error by the end."""
    opened = []

    def open_one(view="", size=PHONE, **options):
        opened.append(open_page(browser, f"{lab.station.page_link}#{view}", *size, **options))
        opened[-1][0].locator("nav [aria-current=page]").wait_for()
        return opened[-1][0]

    yield open_one
    for page, _ in opened:
        page.context.close()
    assert [fault for _, faults in opened for fault in faults if "Failed to load resource" not in fault] == []
