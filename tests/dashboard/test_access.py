"""Signing in, and the list of experiments."""

from contextlib import closing

from playwright.sync_api import expect

from dayflip.storage import keys
from dayflip.storage.database import Database
from tests.dashboard.pages import (
    assert_accessible,
    button,
    create,
    fill,
    run_days,
    section,
    sign_in,
    without_charts,
)
from tests.servers import wait_until


def test_signing_in_comes_first_and_the_controls_match_the_key(page, server):
    create(server)
    run_days(server, range(2))
    token = server.new_key("read")
    without_charts(page)
    page.goto("./#/new")
    sign_in(page, "wrong")
    expect(page.locator(".problem")).to_contain_text("unknown")
    sign_in(page, token)
    expect(page.locator(".callout")).to_contain_text("admin scope, and yours has read")
    expect(page.get_by_label("Name")).to_have_count(0)
    page.get_by_role("link", name="Experiments").click()
    expect(page.locator("main a")).to_have_text(["pricing"])
    page.locator("main a").click()
    expect(section(page, "Ledger")).to_be_visible()
    offered = page.locator("main :is(button, .button):not(.badge)")
    expect(offered).to_have_text(["Download report", "Export CSV"])
    page.get_by_role("link", name="Settings").click()
    expect(section(page, "Alerts")).to_be_visible()
    expect(offered).to_have_text(["Download report"])
    button(page, "Sign out").click()
    page.reload()
    expect(page.locator("h1")).to_have_text("Sign in")
    assert not any(token in url for url in page.asked)


def test_a_limited_key_is_offered_only_its_own_experiments(page, server):
    for name in ("pricing", "secret"):
        create(server, name)
    for number in range(10):
        for name in ("pricing", "secret"):
            run_days(server, [number], name)
    token = server.new_key(experiments=["pricing", "pricing-2"])
    without_charts(page)
    page.goto("./")
    sign_in(page, token)
    expect(page.locator("tbody a")).to_have_text(["pricing"])
    page.locator("tbody a").click()
    expect(section(page, "Overlapping experiments").locator("tbody tr")).to_have_count(1)
    expect(section(page, "Overlapping experiments").locator("a")).to_have_count(0)
    page.get_by_role("link", name="Settings").click()
    page.get_by_role("link", name="Copy").click()
    expect(page.get_by_label("Name").locator("option")).to_have_text(["pricing", "pricing-2"])
    page.get_by_label("Name").select_option("pricing-2")
    button(page, "Create experiment").click()
    expect(page.locator("h1")).to_have_text("pricing-2")
    assert "secret" not in page.content()


def test_a_form_outlives_the_key_that_it_was_begun_with(page, server):
    first, second = server.new_key(name="first"), server.new_key(name="second")
    page.goto("./#/new")
    sign_in(page, first)
    fill(page, {"Name": "kept", "Values a day": "24"})
    page.get_by_label("Not at all").check()
    with closing(Database(server.database_url)) as database:
        [key] = [key for key in keys.list_keys(database) if key.name == "first"]
        keys.revoke_key(database, key.id, "test")
    headers = {"Authorization": f"Bearer {first}"}
    wait_until(lambda: server.http.get("/key", headers=headers).status_code == 401)
    button(page, "Create experiment").click()
    expect(page.locator(".callout")).to_contain_text("revoked")
    sign_in(page, second)
    expect(page.get_by_label("Name")).to_have_value("kept")
    expect(page.locator(".problem")).to_have_count(0)
    button(page, "Create experiment").click()
    expect(page.locator("h1")).to_have_text("kept")


def test_the_list_pages_searches_and_analyses_only_what_it_shows(page, server):
    without_charts(page)
    page.goto("./")
    expect(page.get_by_text("No experiments yet")).to_be_visible()
    create(server, "<b>x</b>")
    run_days(server, range(8), "<b>x</b>")
    for number in range(24):
        create(server, f"test {number}")
    page.goto("about:blank")
    page.asked.clear()
    page.goto("./")
    expect(page.locator("tbody .badge")).to_have_count(20)
    assert sum(url.startswith("/ate") for url in page.asked) == 20
    button(page, "Next").click()
    expect(page.locator("tbody a").first).to_have_text("test 3")

    page.get_by_label("Find by name").fill("<B>")
    expect(page.locator("tbody a")).to_have_text(["<b>x</b>"])
    expect(page.locator("tbody")).to_contain_text(server.client.ate("<b>x</b>").verdict.sentence)
    assert_accessible(page)
    page.locator("tbody a").click()
    expect(section(page, "Answer")).to_be_visible()
    page.evaluate("history.back()")
    expect(page.get_by_label("Find by name")).to_have_value("<B>")
    expect(page.locator("tbody a")).to_have_text(["<b>x</b>"])
    page.goto("./#/experiment?id=absent")
    expect(page.locator("#notice")).to_contain_text("'absent'")
