"""How an open page follows the server."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import (
    LOOK_AGAIN,
    MARKETS,
    button,
    create,
    drawn,
    run_days,
    section,
    visit,
)
from tests.markets import day
from tests.servers import wait_until


def test_it_updates_by_itself_and_leaves_the_reader_in_place(page, server):
    create(server)
    visit(page, charts=True)
    expect(section(page, "No day has been assigned yet")).to_be_visible()
    run_days(server, range(10))
    expect(section(page, "Answer")).to_contain_text("10 days counted")
    drawn(section(page, "Estimate over time"))
    held = button(page, "Exclude Jan 10, 2026")
    held.focus()
    place = held.bounding_box()["y"]

    run_days(server, [10])
    page.evaluate(LOOK_AGAIN)
    expect(section(page, "Answer")).to_contain_text("11 days counted")
    expect(held).to_be_focused()
    assert held.bounding_box()["y"] == pytest.approx(place, abs=50)


def test_it_asks_only_for_the_version_and_rests_while_hidden(page, server):
    create(server)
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


def test_two_hundred_markets_are_read_a_window_at_a_time(page, server):
    create(server, markets=[{"id": f"store {number}"} for number in range(200)])
    for number in range(16):
        server.client.assign_all("pricing", day(number))
    visit(page)
    about = page.locator("[aria-label='Arms and missing data'] header")
    expect(about).to_contain_text("Jan 7, 2026 to Jan 20, 2026: 2,800 of 3,200")
    expect(page.locator(".grid tbody tr")).to_have_count(200)
    about.get_by_text("Earlier").click()
    expect(about).to_contain_text("Jan 5, 2026 to Jan 6, 2026: 400 of 3,200")


def test_a_failed_switch_of_market_leaves_no_figures_under_the_new_name(page, server):
    create(server, markets=MARKETS)
    run_days(server, range(8))
    visit(page)
    expect(section(page, "Answer")).to_contain_text("16 market-days counted")
    page.route("**/timeline?*", lambda route: route.abort())
    page.get_by_label("Market", exact=True).select_option("south")
    expect(page.get_by_text("This could not be loaded")).to_be_visible()
    expect(page.locator(".card")).to_have_count(0)
    page.unroute("**/timeline?*")
    expect(section(page, "Answer")).to_contain_text("south only")
    assert page.url.endswith("market=south")


def test_a_page_that_opens_in_an_outage_recovers(page):
    page.route("**/key", lambda route: route.abort())
    page.goto("./")
    expect(page.locator("#notice")).to_have_text("The server cannot be reached.")
    page.unroute("**/key")
    expect(page.get_by_text("No experiments yet")).to_be_visible()
