"""A worker that has lost its database goes on serving the arms that it knows, for a while."""

import threading
import time
from contextlib import closing, contextmanager

import pytest

from dayflip.api import cache, service
from dayflip.errors import UnavailableError
from tests.markets import assert_problem, columns, day, settings
from tests.servers import ThreadServer, bearer, wait_until

FLAG = "/ofrep/v1/evaluate/flags/pricing"


@contextmanager
def outage(monkeypatch, *, hangs=False):
    over = threading.Event()

    def connect(database):
        over.wait(60 * hangs)
        raise UnavailableError("The database is unreachable.")

    with monkeypatch.context() as patch:
        patch.setattr(service.Database, "connect", connect)
        patch.setattr(cache, "OUTAGE_AFTER", 0.05)
        time.sleep(service.FRESH)
        try:
            yield
        finally:
            over.set()


def flag_at(server, hour, number=0, **options):
    context = {"at": f"{day(number)}T{hour:02}:00:00Z"}
    return server.http.post(FLAG, json={"context": context}, **options)


@pytest.mark.parametrize("hangs", [False, True], ids=["refused", "frozen"])
def test_every_period_of_a_known_day_is_served_to_known_keys(server, monkeypatch, hangs):
    server.client.create(settings(period="6h", carryover="0"))
    dates = {"from": str(day(0)), "to": str(day(0))}
    [known] = server.http.post("/experiments/pricing/schedule", json=dates).json()["days"]
    server.http.headers.update(bearer(server.new_key("write")))
    assert flag_at(server, 0).is_success
    with outage(monkeypatch, hangs=hangs):
        flags = [flag_at(server, hour, timeout=4).json()["value"] for hour in (0, 6, 12, 18)]
        assert flags == [("control", "treatment")[action] for action in known["actions"]]
        if not hangs:
            observed = {"experiment": "pricing", "day": str(day(0)), "trajectory": columns(0)}
            assert_problem(server.http.post("/observe", json=observed), 503)
            assert_problem(server.http.get("/ate?experiment=pricing"), 503)
            assert_problem(flag_at(server, 0, number=1), 503)
            assert_problem(flag_at(server, 0, headers=bearer("unknown")), 503)
            assert flag_at(server, 0).is_success
    assert wait_until(lambda: flag_at(server, 0, number=1).is_success)


def test_the_grace_ends(sqlite_url, monkeypatch):
    with closing(ThreadServer(sqlite_url, outage_grace=0.3)) as server:
        server.client.create(settings())
        assert flag_at(server, 0).is_success
        with outage(monkeypatch):
            assert_problem(flag_at(server, 0), 503)


def test_an_outage_does_not_undo_a_stop_that_the_worker_made(server, monkeypatch):
    server.client.create(settings())
    for _ in "12":
        assert server.http.post(FLAG).json()["reason"] == "SPLIT"
    server.client.stop("pricing", immediate=True)
    with outage(monkeypatch):
        assert server.http.post(FLAG).json().get("reason") != "SPLIT"
