"""What a result's page says and draws."""

import re
from datetime import date

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import (
    LOOK_AGAIN,
    MARKETS,
    PHONE,
    assert_accessible,
    button,
    create,
    drawn,
    is_firefox,
    run_days,
    section,
    shown,
    visit,
)
from tests.markets import START, columns, day

GUARDED = [{"id": "drivers", "margin": 0.5}]
JARGON = re.compile("tmdp|σ̂|a step|default|null|undefined|NaN")


def short(when):
    return f"{when:%b} {when.day}"


def test_the_page_shows_what_the_api_answers(page, server):
    client = server.client
    create(server, markets=MARKETS, metrics=GUARDED)
    run_days(server, range(24))
    other = ["treatment", "control"][client.assign_all("pricing", day(24))["north"].action]
    client.observe_all("pricing", day(24), {"north": columns(24)}, arms={"north": other})
    result = client.ate("pricing")
    visit(page, charts=True)

    expect(page.locator(".sentence")).to_have_text(result.verdict.sentence)
    intervals = [result.sequential.relative_ci, result.relative.ci]
    figures = [shown(result.relative.estimate), *(" to ".join(map(shown, e)) for e in intervals)]
    expect(section(page, "Answer").locator("tbody tr").first.locator("td")).to_have_text(figures)
    lines = drawn(section(page, "Estimate over time"))
    ends = [lines[name][1][-1] for name in ("Estimate", "Fixed", "Anytime")]
    assert ends == pytest.approx([result.estimate, result.ci[1], result.sequential.ci[1]])
    profiles = server.http.get("/experiments/pricing/profiles").json()
    clock = ["00:00", "06:00", "12:00", "18:00"]
    assert drawn(section(page, "Through the day"))["control"] == (clock, profiles["control"])

    page.get_by_label("Market to chart").select_option("south")
    expect(section(page, "Allocation")).to_contain_text("this is south")
    south = server.http.get("/experiments/pricing/days?market=south").json()["days"]
    chances, spreads = map(drawn, page.locator("plotly-chart.half").all())
    assert chances["treatment"][1] == [row["probability"] for row in south]
    assert spreads["control"][1][-1] == south[-1]["sigma"]["control"]
    grid = page.locator(".grid tbody tr")
    expect(grid.last.locator("td").first).to_have_text(south[0]["arm"][0].upper())
    expect(grid.last.locator("td").last).to_have_attribute("title", re.compile("Awaited|Overdue"))
    expect(grid.first.locator("td").last).to_have_text("≠")
    expect(section(page, "Warnings")).to_contain_text(result.warnings[0].action)
    forest = page.locator(".forest tbody tr")
    expect(forest).to_contain_text(["reward", "Holds", "north", "south"])
    dot, zero = (forest.first.locator(part).bounding_box() for part in (".dot", ".marks"))
    assert dot["x"] > zero["x"] + zero["width"] / 2

    assert_accessible(page)
    page.set_viewport_size(PHONE)
    action = section(page, "Ledger").locator("tbody button").last.bounding_box()
    assert action["x"] + action["width"] <= PHONE["width"]
    if not is_firefox(page):
        page.emulate_media(color_scheme="dark")
        dark = "rgb(127, 176, 255)"
        expect(page.locator("plotly-chart .js-line").last).to_have_css("stroke", dark)
    assert_accessible(page)


def test_past_the_planned_end_the_verdicts_own_figures_come_first(page, server):
    def fading(number, values):
        return values | {"reward": values["drivers"]} if number >= 14 else values

    create(server, planned_days=14)
    run_days(server, range(28), change=fading)
    result = server.client.ate("pricing")
    verdict = result.verdict
    assert shown(verdict.relative.estimate) != shown(result.relative.estimate)
    visit(page, charts=True)
    own = [shown(verdict.relative.estimate), " to ".join(map(shown, verdict.relative.ci))]
    expect(page.locator(".stats .value")).to_have_text([*own, "Jan 5 – Jan 18"])
    expect(page.get_by_role("group", name="From all days")).to_contain_text(
        shown(result.relative.estimate)
    )
    expect(section(page, "Estimate over time")).to_contain_text("Planned end")
    assert not JARGON.search(page.locator("main").inner_text())
    page.get_by_role("link", name="Settings").click()
    assert not JARGON.search(section(page, "Settings").inner_text())


def test_it_says_which_day_it_awaits_and_then_which_days_count(page, server):
    weekdays = [number for number in range(19) if number % 7 < 5]
    create(server, planned_days=14)
    run_days(server, weekdays[:3])
    action = server.client.assign("pricing", day(3)).action
    run_days(server, weekdays[4:])
    # A day this long overdue holds nothing up, so the deadline is moved.
    server.http.patch("/experiments/pricing", json={"deadline_days": 365, "reason": "Late data"})
    visit(page)
    awaited = section(page, "Answer").get_by_text("no report yet for 2026-01-08")
    expect(awaited).to_have_count(1)
    server.client.observe("pricing", day(3), columns(3, action))
    page.evaluate(LOOK_AGAIN)
    expect(page.locator(".stats .value").last).to_have_text("Jan 5 – Jan 16")
    expect(awaited).to_have_count(0)


def test_an_exclusion_shows_the_verdict_with_the_day_put_back(page, server):
    create(server, planned_days=20, metrics=GUARDED)
    run_days(server, range(20))
    days = server.http.get("/experiments/pricing/days").json()["days"]
    broken = next(number for number in range(8, 20) if days[number]["action"])
    values = columns(broken, 1) | {"drivers": [-2000] * 4}
    server.client.observe("pricing", day(broken), values, revise=True)
    before = server.client.ate("pricing").verdict
    visit(page)
    name = f"{short(day(broken))}, 2026"
    button(page, f"Exclude {name}").press("Enter")
    page.keyboard.type("Payments were down")
    page.keyboard.press("Enter")
    expect(section(page, "Ledger")).to_contain_text("Excluded: Payments were down")
    assert server.client.ate("pricing").verdict.action == "ship" != before.action
    expect(page.locator(".callout", has_text="put back")).to_contain_text(before.sentence)
    expect(button(page, f"Put back {name}")).to_be_focused()
    page.get_by_label("Days to list").select_option("flagged")
    expect(section(page, "Ledger").locator("tbody tr")).to_have_count(1)
    page.get_by_label("Days to list").select_option("")

    button(page, f"Put back {name}").click()
    page.keyboard.type("They were not")
    page.keyboard.press("Enter")
    expect(page.locator(".callout", has_text="put back")).to_have_count(0)
    expect(page.locator(".sentence")).to_contain_text(before.sentence.partition(". ")[0])
    button(page, f"Withdraw {name}").click()
    page.keyboard.type("A trial")
    page.keyboard.press("Enter")
    expect(section(page, "Answer")).to_contain_text("19 days counted")


def test_an_interval_with_one_point_is_drawn(page, server):
    create(server)
    for number in range(0, 20, 2):
        run_days(server, [number, number + 1])
        if server.client.ate("pricing").sequential.ci:
            break
    points = server.http.get("/experiments/pricing/timeline").json()["points"]
    assert sum(bool(point["sequential_ci"]) for point in points) == 1
    visit(page, charts=True)
    bands = section(page, "Estimate over time").locator(".js-fill")
    expect(bands).to_have_count(2)
    assert all(band.bounding_box()["width"] > 5 for band in bands.all())


def test_a_failed_aa_test_is_a_failure_and_a_named_day_is_marked(page, server):
    create(server, aa=True, planned_days=20)
    for number in range(20):
        label = server.client.assign("pricing", day(number)).label
        server.client.observe("pricing", day(number), columns(number, 2 * (label == "treatment")))
    visit(page)
    expect(page.locator(".badges .bad")).to_have_text("✕ A/A test failed")
    server.client.observe("pricing", day(7), columns(7) | {"reward": [1e6] * 4}, revise=True)
    page.evaluate(LOOK_AGAIN)
    expect(page.locator(".grid td.warned")).to_have_attribute("title", re.compile("^Jan 12, 2026"))


def test_short_periods_and_three_arms(page, server):
    arms = ["old", "bold", "mild"]
    create(server, period="6h", carryover="6h", arms=arms, day_starts_at="04:00")
    run_days(server, range(21))
    result = server.client.ate("pricing")
    visit(page, charts=True)
    actions = server.http.get("/experiments/pricing/days").json()["days"][-1]["actions"]
    first = section(page, "Schedule").locator("tbody span").first
    expect(first).to_have_attribute("title", re.compile(f"^{arms[actions[0]]}, 04:00–"))
    for title, effects in {
        "Effect by hour of the day": result.by_hour,
        "Effect by time since a switch": result.since_switch,
    }.items():
        assert drawn(section(page, title))["Effect"][1] == [one.estimate for one in effects]
        expect(section(page, title)).to_contain_text(f"This is {result.arm} against old.")
    expect(page.get_by_role("group", name="Arms", exact=True).locator("tbody tr")).to_contain_text(
        [shown(arm.relative.estimate) for arm in result.arms]
    )
    assert_accessible(page)


def test_an_unstated_carryover_is_what_the_verdict_depends_on(page, server):
    create(server, carryover=None, planned_days=12)
    run_days(server, range(12))
    [dependency, *_] = server.client.ate("pricing").verdict.depends_on
    visit(page)
    expect(page.locator(".callout li").first).to_have_text(dependency.message + dependency.action)
    expect(page.locator(".stats dt").first).to_have_text("Lasting effect on reward")


def test_names_stay_text_and_dates_stay_put(page, server):
    name, markets = "<b>x</b>", [{"id": "=1+1"}, {"id": "<b>m</b>"}]
    create(server, name, reward=name, markets=markets, arms=["<b>a</b>", "<b>b</b>"])
    first = (date(2026, 3, 24) - START).days
    run_days(server, range(first, first + 6), name, lambda _, day: day | {name: day["reward"]})
    visit(page, name, charts=True)
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator(".grid tbody th")).to_have_text(["=1+1", "<b>m</b>"])
    expect(page.locator(".grid thead th")).to_have_text("Mar 24")
    expect(section(page, "Ledger").locator("tbody th").last).to_have_text("Tue, Mar 24, 2026")
    expect(page.locator(".ytitle").first).to_have_text(f"{name} per 6 hours")
    allocation = page.locator("plotly-chart.half").first
    expect(allocation.locator(".xtick").first).to_have_text("Mar 24")
    allocation.locator(".nsewdrag").hover(position={"x": 2, "y": 20})
    expect(allocation.locator(".hoverlayer")).to_contain_text("Tue, Mar 24, 2026")
    expect(allocation.locator(".hoverlayer")).to_contain_text("<b>a</b>")
    assert page.locator("b").count() == 0
