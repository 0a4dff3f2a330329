"""A real browser, west of UTC, whose pages may raise no error and call no other host.

DAYFLIP_TEST_FIREFOX names a Firefox to use in place of Chromium. With DAYFLIP_TEST_REPLICAS set,
every test runs against two replicas on Postgres, behind a path prefix.
"""

import os
import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.proxy import Replicas
from tests.servers import LOOPBACK, ThreadServer, require

CHROMIUM_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
FIREFOX_OFFLINE = {
    "app.normandy.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
PATIENCE = 60_000


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


# Not for the session: Playwright keeps an event loop running, and other tests start their own.
@pytest.fixture(scope="module")
def browser(downloads):
    firefox = os.environ.get("DAYFLIP_TEST_FIREFOX")
    program = shutil.which(firefox or "chromium")
    require(program, f"`{firefox or 'chromium'}` is not on PATH.")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        if firefox:
            # This channel drives a stock Firefox by WebDriver BiDi. It works in Playwright 1.61;
            # 1.64 sends a command that Firefox 157 does not know.
            options = {"channel": "moz-firefox", "firefox_user_prefs": FIREFOX_OFFLINE}
            yield playwright.firefox.launch(
                executable_path=program, downloads_path=downloads, **options
            )
        else:
            yield playwright.chromium.launch(executable_path=program, args=CHROMIUM_OFFLINE)


@pytest.fixture
def server(request, tmp_path):
    """It may send alerts to this machine, where the tests receive them."""
    if os.environ.get("DAYFLIP_TEST_REPLICAS"):
        database = request.getfixturevalue("postgres_url")
        server = Replicas(database, tmp_path, "--alert-network", str(LOOPBACK[0]))
    else:
        server = ThreadServer(request.getfixturevalue("sqlite_url"), alert_networks=LOOPBACK)
    with closing(server):
        yield server


@pytest.fixture
def page(browser, server):
    """`page.asked` lists the paths that it has requested."""
    url = getattr(server, "public_url", server.url)
    context = browser.new_context(base_url=f"{url}/", timezone_id="America/Los_Angeles")
    context.set_default_timeout(PATIENCE)
    page, faults = context.new_page(), []
    page.asked = []

    def logged(message):
        refused = message.text.startswith("Failed to load resource")
        # A later Plotly may give its styles for maps a new id; nothing here needs them.
        maps = message.text.startswith("Applying inline") and "plotly" in message.location["url"]
        if message.type == "error" and not (refused or maps):
            faults.append(message.text)

    page.on("console", logged)
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("request", lambda request: page.asked.append(request.url.removeprefix(url)))
    yield page
    context.close()
    assert faults == []
    assert [url for url in page.asked if url.startswith("http")] == []
