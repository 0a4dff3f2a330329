"""What the dashboard's tests share."""

from urllib.parse import urlencode

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.markets import columns, day


def run_days(client, numbers, name="pricing", reward="reward"):
    """Assign and observe these days in every market."""
    for number in numbers:
        days = {}
        for place, (market, drawn) in enumerate(client.assign_all(name, day(number)).items()):
            values = columns(number + 500 * place, drawn.action)
            days[market] = {reward: values["reward"], "drivers": values["drivers"]}
        client.observe_all(name, day(number), days)


def visit(page, name="pricing"):
    page.goto(f"/#/experiment?{urlencode({'id': name})}")
    expect(section(page, "Answer")).to_be_visible()


def section(page, name):
    return page.get_by_role("region", name=name, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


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
