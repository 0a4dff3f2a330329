"""The same analysis from Python, the command line and HTTP, and what each shows."""

import json

import pytest
from click.testing import CliRunner

import dayflip
from dayflip.cli.main import main
from tests.markets import assert_problem
from tests.standalone.switchbacks import switchback

MARKUP = "<b>$x^$</b>"
GUARDRAIL = {"id": "rain", "direction": "lower", "margin": 0.5}
OPTIONS = {"design": "balanced", "reward": MARKUP, "carryover": "0", "name": MARKUP}


@pytest.fixture(scope="module")
def frame():
    return switchback("balanced").rename(columns={"reward": MARKUP}).replace("treatment", MARKUP)


@pytest.fixture(scope="module")
def result(frame):
    return dayflip.analyze(frame, **OPTIONS, metrics=[GUARDRAIL])


def test_a_result_shows_itself_and_names_stay_text(result):
    assert repr(result).startswith(result.verdict.sentence)
    assert f"{result.relative.estimate:+.1%}" in repr(result)
    assert "&lt;b&gt;" in result._repr_html_()
    assert MARKUP not in result._repr_html_()
    figure = result.plot()
    figure.draw_without_rendering()
    assert len(figure.axes) > 1


def test_the_command_gives_the_same_result_and_a_report(frame, result, tmp_path):
    frame.to_parquet(file := tmp_path / "test.parquet")
    flags = [part for name, value in OPTIONS.items() for part in (f"--{name}", value)]

    def run(*more):
        arguments = ["analyze", file, *flags, "--metrics", json.dumps(GUARDRAIL), *more]
        return CliRunner().invoke(main, list(map(str, arguments)))

    assert json.loads(run("--json").stdout)["ci"] == list(result.ci)
    report = tmp_path / "report.html"
    assert result.verdict.sentence in run("--report", report).stdout
    page = report.read_text(encoding="utf-8")
    assert "drawn at random" in page
    assert MARKUP not in page
    assert "would replace" in run("--report", file).stderr
    assert "likely design is balanced" in run("--design", "alternating").stderr


def test_the_route_gives_the_same_result_and_a_report(server, frame, result):
    def post(**more):
        query = OPTIONS | {"metrics": json.dumps(GUARDRAIL)} | more
        return server.http.post("/analyze", params=query, content=frame.to_csv(index=False))

    reply = post().json()
    assert reply["estimate"] == pytest.approx(result.estimate)
    assert reply["verdict"]["sentence"] == result.verdict.sentence
    assert reply["metrics"][0]["guardrail"] == "passed"
    assert post(format="html").text.lower().startswith("<!doctype html>")
    assert_problem(post(design="alternating"), 422, "design", "likely design is balanced")
    assert_problem(post(metrics="{"), 422, says="metrics")
