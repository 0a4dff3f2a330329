import re
from datetime import datetime, timedelta

import numpy as np
import pytest
from click.testing import CliRunner

from dayflip.cli.knobs import MARKETS
from dayflip.cli.main import main
from dayflip_sim import traffic
from dayflip_sim.environments import city, dispatch
from dayflip_sim.environments.binary import Binary
from tests.servers import free_port


def run(*words):
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


def table(output):
    rows = [line.strip("|").split("|") for line in output.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in row] for row in rows]


def shown(output):
    return {name: values for name, *values in table(output)}


@pytest.fixture
def series(tmp_path):
    """Forty days of two markets at two steps a day, each with one date missing."""
    rng, lines = np.random.default_rng(0), ["time,market,sales,rain"]
    for step in range(80):
        when = datetime.fromisoformat("2025-01-06") + timedelta(hours=12 * step)
        for market, level, closed in (("north", 100, 20), ("south", 10, 21)):
            if step // 2 != closed:
                rain = rng.random()
                lines.append(f"{when},{market},{level * rng.normal(1 - rain / 50, 0.01)},{rain}")
    path = tmp_path / "sales.csv"
    path.write_text("\n".join(lines))
    return path


@pytest.mark.parametrize("market", MARKETS)
def test_each_market_plays_its_days_and_prints_the_servers_estimate(server, market, monkeypatch):
    for module in (city, dispatch):
        monkeypatch.setattr(module, "TRUTH_DAYS", 10)
    output = run("simulate", market, "--days", 8, "--design", "nmdp", "--url", server.url).output
    result = server.client.ate(market)
    assert (result.days.treatment, result.days.control, result.days.pending) == (4, 4, 0)
    assert shown(output)["Estimate"] == [f"{result.estimate:+.2f}"]


def test_a_second_run_gets_a_new_name_and_another_seed_gives_another_market(server):
    for seed in (1, 2):
        run("simulate", "binary", "--days", 10, "--seed", seed, "--url", server.url)
    one, other = (server.client.experiment(name) for name in ("binary", "binary-2"))
    assert (one.overlaps, other.overlaps, one.carryover) == ([], [], "0")
    assert server.client.ate("binary").estimate != server.client.ate("binary-2").estimate


def test_a_market_plays_the_schedule_of_short_periods(server):
    words = "--half-life", 0.1, "--lift", 1, "--period", "2h", "--carryover", "1h"
    run("simulate", "carry-over", "--days", 8, *words, "--url", server.url)
    assert all(len(set(row.actions)) == 2 for row in server.client.ledger("carry-over"))
    assert server.client.ate("carry-over").relative.estimate == pytest.approx(1, abs=0.15)


def test_a_study_shows_the_bias_of_stating_too_little_carry_over():
    market = "--turns-at", 4, "--washout", 0, "--half-life", 0.5, "--lift", 0.5, "--days", 14
    stated = "--period", "3h", "--carryover", 0, "--carryover", "3h", "--design", "dayflip"
    output = run("study", "carry-over", *market, *stated, "--runs", 6, "--workers", 1).output
    header, short, enough, *_ = table(output)
    biases = [float(row[header.index("Bias")].split()[0]) for row in (short, enough)]
    assert biases[0] < -5 < -2.5 < biases[1] < 2.5


def test_a_name_in_use_is_refused_and_its_experiment_is_untouched(server):
    server.client.create({"id": "real", "steps": 10})
    result = run("simulate", "binary", "--id", "real", "--url", server.url)
    assert result.exit_code == 1
    assert "exists already" in result.output
    assert server.client.ledger("real") == []


def test_a_stop_ends_the_traffic(server):
    played = traffic.start(server.client, "binary", Binary(), days=50, seed=0)
    dates = played.play()
    next(dates)
    server.client.stop("binary", immediate=True)
    assert list(dates) == []
    assert len(server.client.ledger("binary")) == 1


def test_no_server_is_an_error_that_names_the_address():
    url = f"http://127.0.0.1:{free_port()}"
    result = run("simulate", "binary", "--url", url)
    assert result.exit_code == 1
    assert f"Cannot reach dayflip at {url}" in result.output


@pytest.mark.parametrize(
    "words",
    [
        ("simulate", "binary", "--delta", "nan"),
        ("simulate", "binary", "--p-s", "2"),
        ("simulate", "dispatch", "--drivers", "30-25"),
        ("simulate", "dispatch", "--drivers", "many"),
        ("study", "carry-over", "--washout", "24"),
        ("study", "binary", "--plot", "plot.docx"),
        ("study", "binary", "--plot", "absent/plot.png"),
    ],
    ids=" ".join,
)
def test_a_bad_option_is_named(words):
    result = run(*words)
    assert result.exit_code == 2
    assert re.search(f"Invalid value for '?{words[2]}", result.output)


def test_a_replay_over_http_finds_the_planted_lift(server, series):
    words = "--days", 24, "--history-days", 10, "--lift", "20%", "--url", server.url
    output = run("simulate", "replay", series, *words).output
    result = server.client.ate("replay")
    assert result.relative.estimate == pytest.approx(0.2, abs=0.015)
    assert (result.days.history, result.days.pending) == (20, 0)
    assert result.days.treatment + result.days.control == 46
    assert shown(output)["Truth"] == ["+20.0%"]


@pytest.mark.parametrize("lift", ["0", "10%"])
def test_a_replay_study_scores_against_the_planted_lift(series, lift):
    words = "--days", 20, "--history-days", 10, "--lift", lift, "--runs", 15, "--workers", 1
    mse, bias, coverage, _ = shown(run("study", "replay", series, *words).output)["20"]
    assert float(mse.split()[0]) < 0.5
    assert abs(float(bias.split()[0])) < 0.5
    assert float(coverage.split()[0]) > 0.7


def test_a_replay_longer_than_the_file_is_refused(series):
    assert "spans 40 days, too few for 56" in run("study", "replay", series).output


def test_a_study_prints_the_papers_figure_beside_ours_and_plots(tmp_path):
    knobs = "--steps", 10, "--p-s", 0.8, "--delta", 3, "--delta", 9, "--design", "tmdp"
    words = "study", "binary", *knobs, "--runs", 3, "--workers", 1
    header, first, second, *summary = table(run(*words, "--plot", tmp_path / "a.svg").output)
    assert header[3:] == ["Truth", "Design", "MSE", "Bias", "Coverage", "Paper"]
    assert (first[-1], second[-1]) == ("0.052", "0.216")
    assert "steps 10, p-s 0.8, delta 9" in (tmp_path / "a.svg").read_text()
    mses = [float(row[5].split()[0]) for row in (first, second)]
    ratio = float(summary[1][2].split()[0])
    assert ratio == pytest.approx(np.sqrt(np.prod(mses) / (0.05 * 0.242)), rel=0.02)
    assert table(run(*words, "--wide").output)[1][-2:] == [
        "0.0500",
        f"{first[5].split()[0]} (0.052)",
    ]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("burn-in", "--burn-in", 25), "after the burn-in"),
        (("carry-over", "--design", "tmdp"), "have no washout"),
        (("city", "--period", "2h"), "greedy takes no period"),
        (("dispatch-periods", "--period", "1h"), "a multiple of 72m"),
    ],
)
def test_a_design_that_cannot_run_in_a_setting_is_refused(words, cause):
    result = run("study", *words)
    assert result.exit_code == 1
    assert cause in result.output
