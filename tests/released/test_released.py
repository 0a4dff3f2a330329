"""A database that the release wrote opens whole, and its experiments go on with the same draws."""

import json
import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.released.script import EXPERIMENTS, FOLDER, answers, go_on
from tests.servers import ThreadServer

EXPECTED = json.loads((FOLDER / "answers.json").read_text())


@pytest.fixture
def released(database_url):
    if database_url.startswith("sqlite"):
        with closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as connection:
            connection.executescript((FOLDER / "sqlite.sql").read_text())
    else:
        with psycopg.connect(database_url) as connection:
            connection.execute((FOLDER / "postgres.sql").read_text())
    with closing(ThreadServer(database_url)) as server:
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
