"""A real Chromium, west of UTC, whose pages may raise no error and call no other host."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

OFF_THE_NETWORK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


# Not for the session: Playwright keeps an event loop running, and other tests start their own.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        refuse = pytest.fail if os.environ.get("CI") else pytest.skip
        refuse("Chromium is not installed: `chromium` is not on PATH.")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFF_THE_NETWORK)


@pytest.fixture
def page(browser, server):
    """`page.asked` lists the paths that it has requested."""
    context = browser.new_context(base_url=server.url, timezone_id="America/Los_Angeles")
    context.set_default_timeout(60_000)
    page, faults = context.new_page(), []
    page.asked = []

    def logged(message):
        refused = message.text.startswith("Failed to load resource")
        # A later Plotly may give its styles for maps a new id; nothing here needs them.
        maps = message.text.startswith("Applying inline") and "plotly" in message.location["url"]
        if message.type == "error" and not (refused or maps):
            faults.append(message.text)

    page.on("console", logged)
    page.on("pageerror", faults.append)
    page.on("request", lambda request: page.asked.append(request.url.removeprefix(server.url)))
    yield page
    context.close()
    assert faults == []
    assert [url for url in page.asked if url.startswith("http")] == []
