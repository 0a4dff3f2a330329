"""Signing in, the list, and the forms, in a browser."""

from datetime import datetime, time, timedelta

from playwright.sync_api import expect

from tests.dashboard.pages import assert_accessible, button, drawn, run_days, section
from tests.markets import columns, day, settings


def history_file(days, header="when,reward,drivers"):
    lines = [header]
    for number in range(-days, 0):
        midnight = datetime.combine(day(number), time())
        for step, values in enumerate(zip(*columns(number).values(), strict=True)):
            lines.append(",".join(map(str, [midnight + timedelta(hours=6 * step), *values])))
    return {"name": "history.csv", "mimeType": "text/csv", "buffer": "\n".join(lines).encode()}


def test_signing_in_takes_a_key_and_its_scope_holds(page, server):
    server.client.create(settings())
    token = server.new_key("read")
    page.goto("/#/experiment?id=pricing")
    page.get_by_label("Key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator(".problem")).to_contain_text("unknown or revoked")
    page.get_by_label("Key").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("pricing")
    button(page, "Stop").click()
    page.get_by_label("Reason").fill("Enough")
    button(page, "Stop the experiment").click()
    expect(page.locator("dialog .problem")).to_contain_text("admin scope")
    page.keyboard.press("Escape")
    button(page, "Sign out").click()
    page.reload()
    expect(page.locator("h1")).to_have_text("Sign in")
    assert not any(token in url for url in page.asked)


def test_the_list_pages_searches_and_analyses_only_what_it_shows(page, server):
    page.goto("/")
    expect(page.get_by_text("No experiments yet")).to_be_visible()
    server.client.create(settings("<b>x</b>"))
    run_days(server.client, range(8), "<b>x</b>")
    for number in range(44):
        server.client.create(settings(f"test {number}"))
    page.asked.clear()
    page.reload()
    expect(page.locator("tbody .badge")).to_have_count(20)
    assert sum(url.startswith("/ate") for url in page.asked) == 20
    button(page, "Next").click()
    expect(page.locator("tbody a").first).to_have_text("test 23")

    page.get_by_label("Find by name").fill("<B>")
    expect(page.locator("tbody a")).to_have_text(["<b>x</b>"])
    expect(page.locator("tbody")).to_contain_text(server.client.ate("<b>x</b>").verdict.sentence)
    assert_accessible(page)
    page.goto("/#/experiment?id=absent")
    expect(page.locator("#notice")).to_contain_text("'absent'")


def test_creating_an_experiment(page, server):
    page.goto("/#/new")
    expect(page.get_by_role("group", name="Carry-over")).to_contain_text("misses that part")
    for label, value in {
        "Name": "a/b?c#d",
        "Steps a day": "24",
        "Covariates": "rain, holiday",
        "Time zone": "Paris",
        "Markets": "Portland, Oregon, America/Los_Angeles\nLyon, France\n",
        "Smallest effect of interest, %": "2",
        "The day turns at": "04:00",
        "Washout steps": "2",
    }.items():
        page.get_by_label(label, exact=True).fill(value)
    page.get_by_label("Draw days in pairs").uncheck()
    button(page, "Add a metric").click()
    for text in ("completion", "trips", "requests", ""):
        page.keyboard.type(text)
        page.keyboard.press("Tab")
    page.keyboard.type("1.5\n")
    expect(page.locator(".problem")).to_contain_text("unknown time zone")
    expect(page.get_by_label("Time zone")).to_be_focused()
    assert_accessible(page)

    page.get_by_label("Time zone").fill("Europe/Paris")
    button(page, "Create experiment").click()
    expect(section(page, "Settings")).to_contain_text("04:00 Europe/Paris")
    made = server.client.experiment("a/b?c#d")
    assert (made.steps, made.washout, made.paired, made.min_effect) == (24, 2, False, 0.02)
    assert made.covariates == ["rain", "holiday"]
    assert [(market.id, market.timezone) for market in made.markets] == [
        ("Portland, Oregon", "America/Los_Angeles"),
        ("Lyon, France", None),
    ]
    assert [(one.top, one.per, one.margin) for one in made.metrics] == [
        ("trips", "requests", 0.015)
    ]


def test_a_history_file_is_checked_imported_exported_and_planned_on(page, server):
    # One test, since each server pays for starting the process that reads files.
    server.client.create(settings())
    page.goto("/#/upload?id=pricing")
    page.get_by_label("File", exact=True).set_input_files(history_file(40, "when,reward,<b>x</b>"))
    button(page, "Import").click()
    expect(page.locator(".problem")).to_contain_text("drivers")
    page.get_by_label("Other columns").fill("drivers=<b>x</b>")
    button(page, "Check without storing").click()
    expect(page.locator(".sentence")).to_contain_text("An import would add 40 days")
    expect(section(page, "What was read")).to_contain_text("drivers from <b>x</b>")
    expect(section(page, "What was read")).to_contain_text("Nov 26, 2025 – Jan 4, 2026")
    assert server.client.ate("pricing").days.history == 0
    button(page, "Import").click()
    expect(page.locator(".sentence")).to_contain_text("Added 40 days")
    assert server.client.ate("pricing").days.history == 40

    run_days(server.client, range(2))
    page.get_by_text("Back to the experiment").click()
    with page.expect_download() as download:
        button(page, "Export CSV").click()
    exported = server.http.get("/experiments/pricing/export").content
    assert download.value.path().read_bytes() == exported

    page.get_by_role("link", name="Plan").click()
    page.get_by_label("History file").set_input_files(history_file(40))
    page.get_by_label("Lift to find").fill("3")
    page.get_by_text("How to read the file").click()
    page.get_by_label("Runs").fill("10")
    with page.expect_response("**/plan?*") as reply:
        button(page, "Make the plan").click()
    plan = reply.value.json()
    assert plan["lift"] == 0.03
    expect(page.locator(".sentence")).to_have_text(plan["sentence"])
    lifts = [row["detectable"] for row in plan["durations"]]
    assert drawn(page.locator("plotly-chart"))["dayflip"] == ([8, 14], lifts)
    table = page.get_by_role("group", name="Durations")
    expect(table.locator("tbody td:nth-child(2)")).to_have_text([f"{one:.1%}" for one in lifts])
    assert_accessible(page)
