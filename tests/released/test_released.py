"""A database that the release wrote opens whole, and its experiments go on with the same draws."""

import json
import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.released.script import EXPERIMENTS, FOLDER, answers, go_on
from tests.servers import ThreadServer

EXPECTED = json.loads((FOLDER / "answers.json").read_text())


def opened(database_url, then=""):
    """A server on the release's database, once the statements `then` have been run on it."""
    if database_url.startswith("sqlite"):
        with closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as connection:
            connection.executescript((FOLDER / "sqlite.sql").read_text() + then)
    else:
        with psycopg.connect(database_url) as connection:
            connection.execute((FOLDER / "postgres.sql").read_text() + "RESET search_path;" + then)
    return closing(ThreadServer(database_url))


@pytest.fixture
def released(database_url):
    with opened(database_url) as server:
        yield server


def assert_holds(found, expected):
    """`found` may have further fields."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(found[name], value)
    elif isinstance(expected, list):
        for one, value in zip(found, expected, strict=True):
            assert_holds(one, value)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-9)
    else:
        assert found == expected


def test_the_record_is_whole(released):
    found, expected = answers(released.http), EXPECTED["stored"]
    for path in ["revised", *(f"/experiments/{name}/days" for name in EXPERIMENTS)]:
        assert_holds(found[path], expected[path])


def test_markets_and_metrics_have_only_the_fields_that_the_released_client_accepts(released):
    info = released.http.get("/experiments/cities").json()
    assert set(info["markets"][0]) == {"id", "timezone", "day_starts_at"}
    assert set(info["metrics"][0]) == {"id", "column", "per", "direction", "margin"}
    added = [*info["markets"], {"id": "lyon", "country": "FR"}]
    assert released.client.amend("cities", "Grew.", markets=added).markets[2].country == "FR"


def test_results_stand(released):
    """The outcome model may improve between releases, which moves the headline a little."""
    found = answers(released.http)
    for path in (f"/ate?experiment={name}" for name in EXPERIMENTS):
        now, then = found[path], EXPECTED["stored"][path]
        assert_holds(now, {name: then[name] for name in ("online", "days", "allocation")})
        assert now["estimate"] == pytest.approx(then["estimate"], abs=then["se"] / 3)
        assert now["se"] == pytest.approx(then["se"], rel=0.25)


def test_running_experiments_go_on_with_the_same_draws(released):
    later = go_on(released.http)
    assert_holds(later, EXPECTED["later"])
    assert {day["probability"] for day in later["tmdp"]} != {0.5}


def test_experiments_keep_the_assumptions_and_the_stops_that_they_had(database_url):
    # What an immediate stop wrote at 02:30 in New York on March 10, with the next day drawn.
    interrupted = """
        UPDATE experiments SET stopped_at = '2026-03-10 06:30:00.000000',
            interrupted_at = '2026-03-10 06:30:00.000000' WHERE id = 'cities';
        UPDATE days SET interrupted = true WHERE experiment = 'cities' AND day >= '2026-03-10';
    """
    with opened(database_url, interrupted) as server:
        found = {name: server.client.experiment(name) for name in EXPERIMENTS}
        cuts = [row.cut_at for row in server.client.ledger("cities", "nyc")[-3:]]
    assert cuts == [None, 2, 0]
    assert (found["tmdp"].carryover, found["tmdp"].period_in_force) == ("0", "1d")
    assert (found["mdp"].carryover, found["mdp"].carryover_minutes) == (None, 360)
    assert (found["stopped"].stop_kind, found["stopped"].stop_reason) == ("at_boundary", "Done.")
