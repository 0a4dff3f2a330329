"""The pages that read or give a file. They are few tests, since each starts a process to do it."""

from datetime import datetime, time, timedelta

import numpy as np
from playwright.sync_api import expect

from tests.dashboard.pages import (
    MARKETS,
    PHONE,
    add_metric,
    assert_accessible,
    button,
    confirm,
    create,
    downloaded,
    drawn,
    fill,
    run_days,
    section,
    shown,
    visit,
    without_charts,
)
from tests.markets import columns, day
from tests.servers import wait_until


def csv_file(folder, numbers, header="when,reward,drivers", arms=None, name="days.csv"):
    lines = [header]
    for number in numbers:
        midnight = datetime.combine(day(number), time())
        more = [] if arms is None else [arms[number]]
        rows = zip(*columns(number, *more).values(), *more, strict=True)
        for step, values in enumerate(rows):
            lines.append(",".join(map(str, [midnight + timedelta(hours=6 * step), *values])))
    (folder / name).write_text("\n".join(lines))
    return folder / name


def test_a_file_is_checked_and_imported(page, server, tmp_path):
    create(server)
    page.goto("./#/upload?id=pricing")
    file = page.get_by_label("File", exact=True)
    file.set_input_files(csv_file(tmp_path, range(-40, 0), "when,reward,<b>x</b>"))
    button(page, "Import").click()
    expect(page.locator(".problem")).to_contain_text("“Other columns”")
    fill(page, {"Other columns": "drivers"})
    button(page, "Import").click()
    expect(page.locator(".problem")).to_contain_text("Write each line as NAME=COLUMN")
    fill(page, {"Other columns": "drivers=<b>x</b>"})
    button(page, "Check without storing").click()
    expect(page.locator(".sentence")).to_contain_text("An import would add 40 days")
    expect(section(page, "What was read")).to_contain_text("drivers from <b>x</b>")
    expect(section(page, "What was read")).to_contain_text("Nov 26, 2025 – Jan 4, 2026")
    assert server.client.ate("pricing").days.history == 0
    button(page, "Import").click()
    expect(page.locator(".sentence")).to_contain_text("Added 40 days")
    # Another replica may have stored them, and this one hears of that within a second.
    wait_until(lambda: server.client.ate("pricing").days.history == 40)

    file.set_input_files(csv_file(tmp_path, [-1], "when,<b>x</b>,reward", name="other.csv"))
    expect(page.locator(".sentence")).to_have_count(0)
    button(page, "Import").click()
    expect(page.locator(".problem")).to_contain_text("Tick “Replace stored days")
    expect(page.get_by_label("Replace stored days")).to_be_focused()


def test_a_plan_fills_in_the_form_and_brings_its_history(page, server, tmp_path):
    page.goto("./#/plan")
    gapped = [*range(-200, -190), *range(-45, 0)]
    page.get_by_label("History file").set_input_files(csv_file(tmp_path, gapped))
    page.get_by_label("Not at all").check()
    page.get_by_text("Other settings").click()
    fill(page, {"Lift to find, %": "3", "Runs": "10"})
    button(page, "Make the plan").click()
    expect(section(page, "Plan")).to_contain_text("Replayed Nov 21, 2025 – Jan 4, 2026 (45 of")
    [asked] = [url for url in page.asked if url.startswith("/plan?")]
    plan = server.http.post(asked, content=(tmp_path / "days.csv").read_bytes()).json()
    assert plan["lift"] == 0.03
    expect(page.locator(".sentence")).to_have_text(plan["sentence"])
    lifts = [row["detectable"] for row in plan["durations"]]
    assert drawn(page.locator("plotly-chart"))["dayflip"][1] == lifts
    assert_accessible(page)

    page.get_by_role("link", name="Create this experiment").click()
    expect(page.get_by_label("Planned days")).to_have_value(str(plan["days_needed"]))
    page.evaluate("history.back()")
    expect(page.locator(".sentence")).to_have_text(plan["sentence"])
    assert drawn(page.locator("plotly-chart"))["dayflip"][1] == lifts
    page.get_by_role("link", name="Create this experiment").click()
    [cost] = [cost for cost in plan["carryovers"] if cost["carryover"] == "1d"]
    answer = page.locator("label", has_text="Up to 1 day")
    expect(answer).to_contain_text(f"{cost['days_needed']:,} days")
    answer.click()
    fill(page, {"Name": "planned"})
    button(page, "Create experiment").click()
    expect(section(page, "No day has been assigned yet")).to_contain_text("55 days of history")
    made = server.client.experiment("planned")
    assert (made.steps, made.carryover, made.timezone) == (4, "1d", "UTC")
    assert (made.period, made.planned_days) == (cost["period"], cost["days_needed"])


def test_a_second_file_and_a_refused_history_follow_the_plan(page, server, tmp_path):
    history, weather = csv_file(tmp_path, range(-30, 0)), tmp_path / "weather.csv"
    weather.write_text("\n".join(["date,rain", *(f"{day(-n)},{n % 3}" for n in range(1, 31))]))
    without_charts(page)
    page.goto("./#/plan")
    page.get_by_label("History file").set_input_files(history)
    page.get_by_text("The covariates are in a second file").click()
    page.get_by_label("File of covariates").set_input_files(weather)
    page.get_by_label("Not at all").check()
    page.get_by_text("Other settings").click()
    fill(page, {"Covariates": "rain", "Switch every": "1d", "Runs": "10"})
    button(page, "Make the plan").click()
    page.get_by_role("link", name="Create this experiment").click()
    fill(page, {"Name": "planned"})
    add_metric(page, {"Metric": "wait"})
    button(page, "Create experiment").click()

    expect(page.locator(".problem")).to_contain_text("'wait'")
    fill(page, {"Other columns": "wait="})
    button(page, "Import").click()
    expect(page.locator(".sentence")).to_contain_text("Added 30 days")
    assert server.client.stored_day("planned", day(-2)).trajectory["rain"] == [2] * 4

    visit(page, "planned", tab="settings")
    button(page, "Withdraw a day").click()
    confirm(page, "Withdraw", {"Day": str(day(-2)), "Reason": "Another city's"})
    assert server.client.stored_day("planned", day(-2)).withdrawn


def test_a_past_test_is_analysed(page, server, tmp_path, downloads):
    arms = np.random.default_rng(0).integers(0, 2, (28, 4))
    file = csv_file(tmp_path, range(28), "when,reward,drivers,treat", arms)
    without_charts(page)
    page.goto("./#/analyze")
    page.get_by_label("File", exact=True).set_input_files(file)
    page.get_by_label("How were the arms assigned?").select_option("independent")
    page.get_by_label("Not at all").check()
    fill(page, {"Arm column": "treat"})
    add_metric(page, {"Metric": "drivers", "Margin, %": "50"})
    button(page, "Analyse").click()
    expect(page.locator(".forest .badge")).to_have_text("✓ Holds")
    [asked] = [url for url in page.asked if url.startswith("/analyze?")]
    verdict = server.http.post(asked, content=file.read_bytes()).json()["verdict"]
    expect(page.locator(".stats .value").first).to_have_text(shown(verdict["relative"]["estimate"]))
    expect(section(page, "Schedule").locator("tbody tr")).to_have_count(28)
    assert_accessible(page)
    assert verdict["sentence"] in downloaded(page, "Download report", downloads).read_text()
    fill(page, {"Arm column": "other"})
    expect(page.get_by_text("The form has changed")).to_be_visible()


def test_one_markets_downloads_have_its_name_and_the_report_reads_on_a_phone(
    page, server, downloads
):
    create(server, markets=MARKETS, period="6h")
    run_days(server, range(14))
    server.http.post("/experiments/pricing/stop", json={"reason": "<b>No</b>", "immediate": True})
    visit(page, market="south")
    ledger = downloaded(page, "Export CSV", downloads)
    assert ledger.name == "pricing-south-ledger.csv"
    exported = server.http.get("/experiments/pricing/export?market=south")
    assert ledger.read_bytes() == exported.content
    report = downloaded(page, "Download report", downloads)
    assert report.name == "pricing-south-report.html"

    sentence = page.locator(".sentence").inner_text()
    page.set_viewport_size(PHONE)
    page.goto(report.as_uri())
    expect(page.locator(".sentence")).to_have_text(sentence)
    expect(page.locator(".callout", has_text="Stopped at once on")).to_contain_text("<b>No</b>")
    assert page.locator("script, link, b").count() == 0
    # A chart that is shown at about its own size has labels of about their own 12 px.
    scales = page.locator("img").evaluate_all("all => all.map(i => i.width / i.naturalWidth)")
    assert len(scales) >= 2
    assert min(scales) > 0.9
    assert_accessible(page)
