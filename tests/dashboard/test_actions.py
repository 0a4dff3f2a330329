"""Stopping, rolling out, amending, copying, archiving, deleting, and alerts."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect
from standardwebhooks import Webhook

from tests.alerts.receiver import Receiver
from tests.dashboard.pages import (
    MARKETS,
    assert_accessible,
    button,
    confirm,
    create,
    fill,
    run_days,
    section,
    visit,
)


def test_a_stop_does_what_its_dialog_says_and_a_rollout_can_be_turned_back(page, server):
    today = datetime.now(UTC).date()
    ahead = [today + timedelta(number) for number in range(-2, 6)]
    create(server)
    for day in ahead:
        server.client.assign("pricing", day)

    def served():
        return {server.client.assign("pricing", day).arm for day in ahead[4:]}

    assert served() == {"control", "treatment"}
    visit(page)
    button(page, "Stop").click()
    expect(page.locator("dialog")).to_contain_text("draws made for later ones are void")
    confirm(page, "Stop the experiment", {"Reason": "Enough"})
    expect(section(page, "Stop")).to_contain_text(f"Stopped on {today:%b} {today.day}")
    expect(section(page, "Stop")).to_contain_text("end of each market's period")
    expect(section(page, "Stop")).to_contain_text("Enough")
    assert served() == {"control"}
    expect(page.locator(".grid td.hollow")).to_have_count(len(ahead))
    expect(page.locator(".grid td[title*=Awaited]")).to_have_count(3)
    expect(page.locator(".grid td[title*=Void]")).to_have_count(5)

    button(page, "Roll out").click()
    confirm(page, "Serve it", {"Reason": "It won"})
    expect(page.locator(".heading")).to_contain_text("Serving treatment")
    assert served() == {"treatment"}
    button(page, "Turn back to control").click()
    confirm(page, "Serve control", {"Reason": "Complaints"})
    expect(section(page, "Stop")).to_contain_text("served control")
    assert served() == {"control"}


def test_an_experiment_is_amended_copied_archived_and_deleted(page, server):
    events = {"reward": {"sum": "fare", "where": {"zone": {"!=": ["7", "a, b"]}, "tip": {">": 0}}}}
    create(server, markets=MARKETS, arms=["a", "b", "c"], planned_days=14, events=events)
    run_days(server, range(3))
    visit(page, tab="settings")
    page.get_by_role("link", name="Amend").click()
    fill(page, {"Values a day": "8", "Planned days": "28", "Reason": "A holiday"})
    button(page, "Amend").click()
    expect(page.get_by_label("Values a day")).to_have_attribute("aria-invalid", "true")
    fill(page, {"Values a day": "4"})
    button(page, "Amend").click()
    expect(section(page, "Amendments")).to_contain_text("A holiday")
    expect(section(page, "Settings")).to_contain_text("28 days")
    assert len(server.client.experiment("pricing").amendments[0].changes) == 1
    assert_accessible(page)
    page.get_by_role("link", name="Result").click()
    expect(section(page, "Answer")).to_contain_text("A holiday")

    page.get_by_role("link", name="Settings").click()
    page.get_by_role("link", name="Copy").click()
    fill(page, {"Name": "again"})
    button(page, "Create experiment").click()
    expect(page.locator("h1")).to_have_text("again")
    original, copy = map(server.client.experiment, ("pricing", "again"))
    kept = {"steps", "state", "markets", "arms", "planned_days", "events", "carryover", "period"}
    assert copy.model_dump(include=kept) == original.model_dump(include=kept)

    visit(page, tab="settings")
    button(page, "Drop an arm").click()
    confirm(page, "Drop it", {"Reason": "It lost"})
    expect(section(page, "Settings")).to_contain_text("b (dropped)")
    button(page, "Stop").click()
    confirm(page, "Stop the experiment", {"Reason": "Enough"})
    button(page, "Archive").click()
    expect(button(page, "Unarchive")).to_be_visible()
    page.get_by_role("link", name="Experiments").click()
    expect(page.locator("tbody a")).to_have_text(["again"])
    page.get_by_label("Experiments to list").select_option("Archived")
    page.get_by_role("link", name="pricing").click()
    page.get_by_role("link", name="Settings").click()
    button(page, "Delete").click()
    confirm(page, "Delete for good", {"Type its name to confirm": "pricing"})
    expect(page.locator("h1")).to_have_text("Experiments")
    assert [one["id"] for one in server.http.get("/experiments").json()["experiments"]] == ["again"]


def test_alerts_are_sent_where_an_admin_says(page, server):
    create(server)
    visit(page, tab="settings")
    with closing(Receiver()) as receiver:
        button(page, "Add a target").click()
        fill(page, {"Name": "On call", "Address": receiver.url})
        page.get_by_label("Send it as a").select_option("standard")
        button(page, "Add").click()
        secret = page.locator("dialog pre").inner_text()
        button(page, "Close").click()
        button(page, "Send a test").click()
        expect(page.locator("dialog")).to_contain_text("The test was delivered")
        [received] = receiver.received
    assert Webhook(secret).verify(received.body, received.headers)
    button(page, "Close").click()
    button(page, "Remove").click()
    confirm(page, "Remove it", {})
    expect(section(page, "Alerts")).not_to_contain_text("On call")
