"""Creating an experiment, and the calls that its page then gives."""

import json
import os
import subprocess

from playwright.sync_api import expect

from tests.dashboard.pages import (
    PHONE,
    add_metric,
    assert_accessible,
    button,
    create,
    fill,
    section,
    sign_in,
    without_charts,
)

NAME = "a/b?c#d 'e' $f"


def refusal(page, label):
    """Send the form, which must point at this field with the field and the message in view."""
    button(page, "Create experiment").click()
    field = page.get_by_label(label, exact=True).last
    expect(field).to_have_attribute("aria-invalid", "true")
    expect(field).to_be_focused()
    expect(field).to_be_in_viewport()
    expect(page.locator(".problem")).to_be_in_viewport()
    return page.locator(".problem").inner_text()


def test_the_form_leads_to_calls_that_work(page, server):
    token, writer = server.new_key(), server.new_key("write")
    without_charts(page)
    page.goto("./#/new")
    sign_in(page, token)
    fill(page, {"Name": NAME, "Values a day": "24", "Reward column": "trips"})
    page.get_by_label("Up to 1 hour").check()
    fill(page, {"Divide the reward by": "requests", "Switch every": "2h"})
    page.keyboard.press("Enter")
    fill(page, {"Covariates": "rain, holiday", "Smallest effect of interest, %": "7"})
    button(page, "Add a market").click()
    page.keyboard.type('paris, CET, dc, "Portland, Oregon"')
    page.keyboard.press("Tab")
    expect(page.get_by_label("Its time zone")).to_have_count(3)
    page.get_by_label("Its time zone").nth(1).fill("America/New_York")
    add_metric(
        page, {"Metric": "wait", "Column": "minutes", "Divided by": "trips", "Margin, %": "1.5"}
    )
    page.get_by_text("The data has a row for each order").click()
    button(page, "Add a count, sum or mean").click()
    button(page, "Add a filter").click()
    fill(page, {"Call it": "trips", "Where": "status", "Values": "done, paid"})
    assert_accessible(page)
    assert "/experiments" not in page.asked
    button(page, "Create experiment").click()

    for text in (
        "trips per requests",
        "wait (minutes per trips): lower is better; a guardrail with a margin of 1.5%",
        "trips: count of rows where status is done, paid",
        "Up to 1 hour",
    ):
        expect(section(page, "Settings")).to_contain_text(text)
    expect(section(page, "Settings").locator("tbody tr")).to_contain_text(
        ["parisCET", "dcAmerica/New_York", "Portland, OregonAmerica/Los_Angeles"]
    )
    listed = server.http.get("/experiments", headers={"Authorization": f"Bearer {token}"})
    [made] = listed.json()["experiments"]
    assert (made["period"], made["min_effect"]) == ("2h", 0.07)
    assert made["covariates"] == ["rain", "holiday"]

    page.get_by_label("Market", exact=True).select_option("dc")
    expect(section(page, "Ask which arm to run in dc")).to_be_visible()
    calls = page.locator("pre").all_inner_texts()
    environment = {"PATH": os.environ["PATH"], "DAYFLIP_KEY": writer}
    assigned, schedule, receipt = (
        json.loads(subprocess.run(call, shell=True, env=environment, capture_output=True).stdout)
        for call in calls
    )
    assert (assigned["experiment"], assigned["market"]) == (NAME, "dc")
    assert schedule["days"][0]["day"] == assigned["day"]
    assert (receipt["stored"], receipt["ignored_columns"]) == (1, [])
    assert token not in page.content()
    expect(section(page, "Ledger")).to_be_visible()
    page.get_by_role("link", name="Integrate").click()
    expect(page.locator("pre")).to_have_text(calls)


def test_an_error_is_shown_at_its_field_in_the_forms_words(page):
    page.set_viewport_size(PHONE)
    page.goto("./#/new")
    fill(page, {"Name": "pricing", "Values a day": "24", "Time zone": "Paris"})
    page.get_by_label("Not at all").check()
    assert refusal(page, "Time zone").startswith("Unknown time zone")
    fill(page, {"Time zone": "UTC", "Smallest effect of interest, %": "0"})
    assert refusal(page, "Smallest effect of interest, %") == "It must be more than 0."
    fill(page, {"Smallest effect of interest, %": ""})

    for name, zone in {"lyon": "", "paris": "France"}.items():
        button(page, "Add a market").click()
        fill(page, {"Market": name, "Its time zone": zone})
    assert refusal(page, "Its time zone").startswith("Unknown time zone")
    fill(page, {"Its time zone": ""})

    page.get_by_text("Other settings").click()
    fill(page, {"Values to leave out": "24"})
    page.get_by_text("Other settings").click()
    said = refusal(page, "Values to leave out")
    assert said == "“Values to leave out” must be less than “Values a day” (24)."
    assert_accessible(page)


def test_every_field_for_reading_a_file_is_an_option_of_its_route(page, server):
    create(server)
    paths = server.http.get("/openapi.json").json()["paths"]
    routes = {"plan": "/plan", "analyze": "/analyze", "upload": "/experiments/{id}/import"}
    for name, route in routes.items():
        page.goto(f"./#/{name}?id=pricing")
        expect(page.locator("h1")).to_contain_text(name[:4], ignore_case=True)
        fields = page.locator("[data-field]:not(.file)")
        names = fields.evaluate_all("all => all.map((field) => field.dataset.field)")
        assert set(names) <= {one["name"] for one in paths[route]["post"]["parameters"]}
