"""A real server whose database is locked, full or gone."""

import json
import resource
import sqlite3
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.markets import assert_problem, columns, day, play, settings
from tests.servers import wait_until

FULL = """
CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN RAISE disk_full USING MESSAGE = 'could not extend file'; END $$;
CREATE TRIGGER no_space BEFORE UPDATE ON markets FOR EACH ROW EXECUTE FUNCTION no_space();
"""


def sqlite_file(url):
    return url.removeprefix("sqlite:///") if url.startswith("sqlite") else None


@contextmanager
def locked(server):
    path = sqlite_file(server.database_url)
    with closing(sqlite3.connect(path) if path else psycopg.connect(server.database_url)) as other:
        other.execute("UPDATE experiments SET version = version")
        yield


@contextmanager
def full(server):
    """SQLite's files may not grow; Postgres raises its own error in the middle of the write."""
    if path := sqlite_file(server.database_url):
        limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        size = Path(f"{path}-wal").stat().st_size
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size + 5000, limits[1]))
        yield
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    else:
        with psycopg.connect(server.database_url, autocommit=True) as other:
            other.execute(FULL)
            yield
            other.execute("DROP FUNCTION no_space CASCADE")


def assert_writes_are_put_off(server, number):
    asked = {"experiment": "pricing", "day": str(day(number))}
    for reply in (
        server.http.post("/observe", json=asked | {"trajectory": columns(number)}),
        server.http.post("/assign", json=asked | {"day": str(day(number + 1))}),
    ):
        assert_problem(reply, 503, says="database")
        assert reply.headers["retry-after"] == "1"
    assert server.http.get("/healthz").is_success


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit is Linux's")
def test_a_locked_or_full_database_gets_503_and_recovery_needs_no_restart(spawn, database_url):
    server = spawn(database_url, "--database-timeout", "0.5").ready()
    server.client.create(settings())
    for number, fault in enumerate([locked, full]):
        known = server.client.assign("pricing", day(number))
        with fault(server):
            assert_writes_are_put_off(server, number)
            assert server.client.assign_all("pricing", day(number))["default"].arm == known.arm
            assert server.client.ate("pricing").days.pending == 1
        receipt = server.client.observe("pricing", day(number), columns(number))
        assert (receipt.stored, receipt.version) == (1, 2 * number + 2)
    events = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert any("lock" in (event.get("cause") or "") for event in events)


def test_postgres_crashes_and_comes_back(spawn, postgres, postgres_url):
    server = spawn(postgres_url).ready()
    server.client.create(settings())
    actions = play(server.client, range(3))
    known = server.client.assign("pricing", day(3))
    postgres.stop()
    try:
        wait_until(lambda: server.http.get("/key").status_code == 503)
        assert server.client.assign("pricing", day(3)) == known
        assert_writes_are_put_off(server, 3)
        assert_problem(server.http.get("/readyz"), 503)
    finally:
        postgres.start()
    wait_until(server.answers)
    assert server.client.observe("pricing", day(3), columns(3)).version == 8
    assert [row.action for row in server.client.ledger("pricing")[:3]] == actions
