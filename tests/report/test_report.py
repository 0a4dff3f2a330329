"""The report, made with no browser. tests/dashboard opens one in a browser."""

from base64 import b64decode
from html import unescape
from re import findall
from xml.etree import ElementTree

import pytest

from dayflip.analysis.results import EffectAt, TimelinePoint
from dayflip.experiments.config import Config
from dayflip.experiments.local import LocalExperiment
from dayflip.report.charts import overview
from dayflip.report.page import MOST_RUNS, render
from tests.markets import columns, day, play, settings

NAME = "<b>$x</b>$"


def played(days):
    experiment = LocalExperiment(Config(**settings(NAME, reward=NAME, day_starts_at="04:00")))
    for number in range(days):
        values = columns(number, experiment.assign(day(number)).action)
        experiment.observe(day(number), {NAME: values["reward"], "drivers": values["drivers"]})
    return experiment.config, experiment.ate()


def test_it_holds_the_verdict_and_names_stay_text():
    setup, result = played(12)
    hours = [EffectAt(minutes=360 * step, estimate=step, ci=(-1, 4)) for step in range(4)]
    result = result.model_copy(update={"by_hour": hours, "since_switch": []})
    html = render(setup, result, facts={NAME: NAME}, notices=[NAME])
    assert "<b>" not in html
    assert "<script" not in html
    assert result.verdict.sentence.partition(NAME)[0] in html
    assert f"{result.relative.estimate:+.1%}" in html
    [picture] = findall('<img [^>]*base64,([^"]+)', html)
    assert {"04:00", "22:00"} <= set(ElementTree.fromstring(b64decode(picture)).itertext())


def test_an_experiment_with_no_days_has_a_report():
    setup, result = played(0)
    assert result.reason in render(setup, result)


def test_an_interval_with_one_point_is_drawn():
    setup, result = played(0)
    points = [
        TimelinePoint(day=day(0), estimate=1, ci=(-1, 3), sequential_ci=None),
        TimelinePoint(day=day(2), estimate=1, ci=(0, 2), sequential_ci=(-4, 6)),
    ]
    figure = overview(setup, result, points)
    figure.draw_without_rendering()
    [bar] = figure.axes[0].collections[0].get_segments()
    assert bar[:, 1] == pytest.approx([-4, 6])


def test_a_long_schedule_keeps_its_latest_days():
    setup, result = played(0)
    html = render(setup, result, schedule=[("m", day(n), [0, 1] * 500) for n in range(100)])
    assert html.count('style="flex:') == MOST_RUNS
    assert "Apr 14, 2026" in html
    assert "Jan 5, 2026" not in html


def test_the_server_gives_the_report_of_one_market_with_its_stop(server):
    server.client.create(settings(markets=[{"id": "north"}, {"id": "zürich"}]))
    play(server.client, range(6), market="zürich")
    server.client.assign("pricing", day(6), market="zürich")
    server.http.post("/experiments/pricing/stop", json={"reason": "Enough"})
    reply = server.http.get("/experiments/pricing/report?market=zürich")
    assert reply.headers["content-disposition"].endswith("pricing-z%C3%BCrich-report.html")
    verdict, report = server.client.ate("pricing", market="zürich").verdict, unescape(reply.text)
    finding = verdict.sentence.partition(". ")[0]
    for text in (finding, "zürich only", "The reason given: Enough", "Jan 11, 2026"):
        assert text in report
    assert report.count(verdict.depends_on[0].message) == 1
