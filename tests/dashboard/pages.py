"""What the dashboard's tests share."""

from urllib.parse import quote, urlencode

import numpy as np
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.markets import columns, day, settings
from tests.servers import wait_until

LOOK_AGAIN = "document.dispatchEvent(new Event('visibilitychange'))"
PHONE = {"width": 360, "height": 740}
MARKETS = [{"id": "north"}, {"id": "south"}]


def create(server, name="pricing", **more):
    server.client.create(settings(name, **{"carryover": "0"} | more))


def run_days(server, numbers, name="pricing", change=lambda number, values: values):
    """Assign and observe these days in every market. `change` may alter a day's columns."""
    path = f"/experiments/{quote(name, safe='')}"
    for number in numbers:
        dates = dict.fromkeys(("from", "to"), str(day(number)))
        days = server.http.post(f"{path}/schedule", json=dates).json()["days"]
        for place, one in enumerate(days):
            values = columns(number + 500 * place, np.minimum(one.pop("actions"), 1))
            days[place] = {"market": one["market"], "day": one["day"]}
            days[place]["trajectory"] = change(number, values)
        server.http.post(f"{path}/observe", json={"days": days}).raise_for_status()


def shown(share):
    return f"{share:+.1%}".replace("-", "−")


def without_charts(page):
    """Plotly takes most of a test's time, so only the tests of charts load it."""
    blank = "window.Plotly = { react() {}, purge() {} }"
    page.route(
        "**/plotly.min.js", lambda it: it.fulfill(body=blank, content_type="text/javascript")
    )


def visit(page, name="pricing", *, charts=False, **query):
    if not charts:
        without_charts(page)
    page.goto(f"./#/experiment?{urlencode({'id': name, **query})}")
    expect(page.locator(".card").first).to_be_visible()


def fill(within, values):
    for label, value in values.items():
        within.get_by_label(label, exact=True).last.fill(value)


def add_metric(page, values):
    button(page, "Add a metric").click()
    fill(page, values)
    page.get_by_label("Better if", exact=True).select_option("lower")


def sign_in(page, token):
    page.get_by_label("Key").fill(token)
    page.keyboard.press("Enter")


def is_firefox(page):
    return page.context.browser.browser_type.name == "firefox"


def downloaded(page, label, folder):
    """`folder` is the fixture `downloads`."""
    if is_firefox(page):
        # It saves the file, but Playwright hears nothing of it.
        before = set(folder.iterdir())
        button(page, label).click()
        [path] = wait_until(lambda: {*folder.glob("*.csv"), *folder.glob("*.html")} - before)
        wait_until(lambda: path.stat().st_size)
        return path
    with page.expect_download() as download:
        button(page, label).click()
    path = folder / download.value.suggested_filename
    download.value.save_as(path)
    return path


def section(page, name):
    return page.get_by_role("region", name=name, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def confirm(page, action, values):
    fill(page.locator("dialog"), values)
    button(page.locator("dialog"), action).click()
    expect(page.locator("dialog")).to_have_count(0)


def drawn(chart):
    """The `(x, y)` that Plotly holds for each named line of a chart."""
    expect(chart.locator(".trace").first).to_be_attached()
    traces = chart.locator(".js-plotly-plot").evaluate("plot => plot.data")
    return {trace["name"]: (trace["x"], trace["y"]) for trace in traces if "name" in trace}


def assert_accessible(page):
    """By axe's rules, contrast among them, and with nothing off the side of the screen."""
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
