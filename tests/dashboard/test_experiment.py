"""An experiment's page, in a browser."""

import re
from datetime import date
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import assert_accessible, button, drawn, run_days, section, visit
from tests.markets import START, columns, day, settings
from tests.servers import wait_until

MARKETS = [{"id": "north"}, {"id": "south"}]
GUARDED = [{"id": "drivers", "margin": 0.5}]
LOOK_AGAIN = "document.dispatchEvent(new Event('visibilitychange'))"


def shown(share):
    return f"{share:+.1%}".replace("-", "−")


def test_the_page_shows_what_the_api_answers(page, server):
    client = server.client
    client.create(settings(markets=MARKETS, metrics=GUARDED))
    run_days(client, range(24))
    other = ["treatment", "control"][client.assign_all("pricing", day(24))["north"].action]
    client.observe_all("pricing", day(24), {"north": columns(24)}, arms={"north": other})
    result = client.ate("pricing")
    visit(page)

    expect(page.locator(".sentence")).to_have_text(result.verdict.sentence)
    intervals = [result.sequential.relative_ci, result.relative.ci]
    figures = [" to ".join(map(shown, ends)) for ends in intervals]
    expect(page.locator(".stats .value")).to_have_text(
        [shown(result.relative.estimate), *figures, "49"]
    )
    lines = drawn(section(page, "Estimate over time"))
    ends = [lines[name][1][-1] for name in ("Estimate", "Fixed", "Anytime")]
    assert ends == pytest.approx([result.estimate, result.ci[1], result.sequential.ci[1]])
    profiles = server.http.get("/experiments/pricing/profiles").json()
    clock = ["00:00", "06:00", "12:00", "18:00"]
    assert drawn(section(page, "Through the day"))["Control"] == (clock, profiles["control"])

    page.get_by_label("Market to chart").select_option("south")
    expect(section(page, "Allocation")).to_contain_text("this is south")
    south = server.http.get("/experiments/pricing/days?market=south").json()["days"]
    probability, spreads = map(drawn, page.locator("plotly-chart.half").all())
    assert probability["Probability"][1] == [row["probability"] for row in south]
    assert spreads["Control"][1][-1] == south[-1]["sigma"]["control"]
    grid = page.locator(".grid tbody tr")
    expect(grid.last.locator("td")).to_have_text([row["arm"][0].upper() for row in south])
    expect(grid.last.locator("td").last).to_have_attribute("title", re.compile("Awaited|Overdue"))
    expect(grid.first.locator("td").last).to_have_text("≠")
    expect(section(page, "Warnings")).to_contain_text(result.warnings[0].action)
    forest = page.locator(".forest tbody tr")
    expect(forest).to_contain_text(["reward", "Holds", "north", "south"])
    dot, zero = (forest.first.locator(part).bounding_box() for part in (".dot", ".marks"))
    assert dot["x"] > zero["x"] + zero["width"] / 2

    assert_accessible(page)
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    expect(page.locator("plotly-chart .js-line").last).to_have_css("stroke", "rgb(232, 169, 63)")
    assert_accessible(page)

    page.get_by_label("Market", exact=True).select_option("south")
    alone = client.ate("pricing", market="south")
    expect(page.locator(".stats .value").first).to_have_text(shown(alone.relative.estimate))
    assert page.url.endswith("market=south")


def test_a_test_that_runs_on_says_which_days_its_verdict_rests_on(page, server):
    server.client.create(settings(planned_days=6, metrics=[{"id": "drivers", "margin": 1e-4}]))
    run_days(server.client, range(6))
    visit(page)
    expect(section(page, "Answer")).not_to_contain_text("run past")
    badge = page.locator(".forest .badge")
    expect(badge).to_have_text("? Undecided")
    assert badge.evaluate("badge => badge.scrollWidth <= badge.clientWidth")
    run_days(server.client, [6])
    page.evaluate(LOOK_AGAIN)
    expect(section(page, "Answer")).to_contain_text("run past its 6 planned days")


def test_names_stay_text_and_dates_stay_put_on_the_page_and_in_the_report(page, server, tmp_path):
    name, markets = "<b>x</b>", [{"id": "=1+1"}, {"id": "<b>m</b>"}]
    server.client.create(settings(name, reward=name, markets=markets))
    first = (date(2026, 3, 24) - START).days
    run_days(server.client, range(first, first + 6), name, reward=name)
    token = server.new_key("read")
    page.add_init_script(f"sessionStorage.setItem('dayflip-key', '{token}')")
    visit(page, name)

    def check(page):
        expect(page.locator("h1")).to_have_text(name)
        expect(page.locator(".grid tbody th")).to_have_text(["=1+1", "<b>m</b>"])
        expect(page.locator(".grid thead th")).to_have_text("Mar 24")
        expect(section(page, "Ledger").locator("tbody th").last).to_have_text("Tue, Mar 24, 2026")
        assert page.locator("b").count() == 0

    check(page)
    expect(page.locator(".ytitle").first).to_have_text(f"{name} a step")
    allocation = page.locator("plotly-chart.half")
    expect(allocation.locator(".xtick").first).to_have_text("Mar 24")
    allocation.locator(".nsewdrag").hover(position={"x": 2, "y": 20})
    expect(allocation.locator(".hoverlayer")).to_contain_text("Tue, Mar 24, 2026")

    with page.expect_download() as download:
        button(page, "Download report").click()
    report = tmp_path / "report.html"
    download.value.save_as(report)
    assert token not in report.read_text()
    sentence = page.locator(".sentence").inner_text()
    page.goto(report.as_uri())
    check(page)
    expect(page.locator(".sentence")).to_have_text(sentence)
    assert page.locator("script, link, a, button, select").count() == 0
    pictures = page.locator("img").evaluate_all("all => all.map(i => i.naturalWidth && i.src)")
    assert len(pictures) == 3
    assert all(source.startswith("data:image/svg+xml") for source in pictures)
    labels = ElementTree.fromstring(unquote(pictures[0].partition(",")[2])).itertext()
    assert f"{name} a step" in labels


def test_it_updates_by_itself_and_leaves_the_reader_in_place(page, server):
    server.client.create(settings())
    visit(page)
    expect(section(page, "No day has been assigned yet")).to_be_visible()
    run_days(server.client, range(10))
    expect(page.locator(".stats .value").last).to_have_text("10")
    drawn(section(page, "Estimate over time"))
    held = button(page, "Exclude Jan 10, 2026")
    held.focus()
    place = held.bounding_box()["y"]

    run_days(server.client, [10])
    page.evaluate(LOOK_AGAIN)
    expect(page.locator(".stats .value").last).to_have_text("11")
    expect(held).to_be_focused()
    assert held.bounding_box()["y"] == pytest.approx(place, abs=50)


def test_it_asks_only_for_the_version_and_rests_while_hidden(page, server):
    server.client.create(settings())
    page.clock.install(time=0)
    visit(page)

    def advance(seconds):
        page.clock.run_for(1000 * seconds)
        page.wait_for_timeout(100)
        return page.asked

    page.asked.clear()
    wait_until(lambda: len(advance(2)) >= 3)
    assert set(page.asked) == {"/experiments/pricing"}
    page.evaluate("Object.defineProperty(document, 'hidden', { value: true, configurable: true })")
    advance(1).clear()
    assert advance(60) == []

    page.context.set_offline(True)
    page.evaluate(f"delete document.hidden; {LOOK_AGAIN}")
    expect(page.locator("#notice")).to_have_text("The server cannot be reached.")
    page.context.set_offline(False)
    page.clock.run_for(31_000)
    expect(page.locator("#notice")).to_be_empty()


def test_a_day_is_excluded_and_the_test_stopped_by_keyboard(page, server):
    server.client.create(settings())
    run_days(server.client, range(8))
    visit(page)
    button(page, "Exclude Jan 7, 2026").press("Enter")
    page.keyboard.type("Payments were down")
    page.keyboard.press("Enter")
    expect(section(page, "Ledger")).to_contain_text("Excluded: Payments were down")
    expect(section(page, "Answer")).to_contain_text("With the excluded days put back")
    expect(button(page, "Put back Jan 7, 2026")).to_be_focused()
    page.get_by_label("Days to list").select_option("flagged")
    expect(section(page, "Ledger").locator("tbody tr")).to_have_count(1)
    button(page, "Put back Jan 7, 2026").press("Enter")
    page.keyboard.type("They were not\n")
    expect(section(page, "Ledger")).to_contain_text("No day has a note.")

    button(page, "Stop").press("Enter")
    page.keyboard.type("Enough\n")
    expect(page.locator(".heading")).to_contain_text("Stopped")
    assert server.client.experiment("pricing").interrupted_at is None
    reasons = [entry["detail"] for entry in server.http.get("/audit").json()["entries"]]
    assert reasons[:3] == ["Enough", "They were not", "Payments were down"]


def test_two_hundred_markets_are_read_a_window_at_a_time(page, server):
    server.client.create(settings(markets=[{"id": f"store {number}"} for number in range(200)]))
    for number in range(16):
        server.client.assign_all("pricing", day(number))
    # The charts have their own tests, and take most of the time.
    page.route("**/plotly.min.js", lambda route: route.abort())
    page.goto("/#/experiment?id=pricing")
    about = page.locator("[aria-label='Arms and missing data'] header")
    expect(about).to_contain_text("Jan 7, 2026 to Jan 20, 2026: 2,800 of 3,200")
    expect(page.locator(".grid tbody tr")).to_have_count(200)
    about.get_by_text("Earlier").click()
    expect(about).to_contain_text("Jan 5, 2026 to Jan 6, 2026: 400 of 3,200")
