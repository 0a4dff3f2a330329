"""`kill -9` while alerts are due. benchmarks/service.py does it twenty times."""

import threading
from contextlib import closing
from datetime import UTC, datetime

from dayflip.storage import tables
from dayflip.storage.database import Database
from tests.alerts.receiver import Receiver
from tests.markets import settings
from tests.servers import wait_until


def test_alerts_unchecked_waiting_or_in_flight_survive_a_kill(spawn, sqlite_url):
    options, killed = ("--alert-network", "127.0.0.1"), threading.Event()
    with closing(Receiver()) as receiver, closing(Database(sqlite_url)) as database:
        receiver.answer = lambda _: killed.wait(60) and 200
        server = spawn(sqlite_url, *options).ready()
        target = {"name": "On call", "url": receiver.url, "events": ["experiment.stopped"]}
        server.http.post("/alerts/targets", json=target)
        for name in ("in flight", "waiting", "unchecked"):
            server.client.create(settings(name))
        server.client.stop("in flight")
        [in_flight] = wait_until(lambda: receiver.received)
        server.client.stop("waiting")
        wait_until(lambda: server.http.get("/alerts").json()["total"] == 2)
        server.client.stop("unchecked")
        server.kill()
        killed.set()
        # Rather than wait for the dead worker's leases to end.
        with database.write() as connection:
            connection.execute(tables.alerts.update().values(due_at=datetime.now(UTC)))
            connection.execute(tables.standings.update().values(not_before=datetime.now(UTC)))
        spawn(sqlite_url, *options).ready()
        wait_until(lambda: len(receiver.received) == 4)
    ids = {(one.json["data"]["experiment"], one.headers["webhook-id"]) for one in receiver.received}
    assert sorted(name for name, _ in ids) == ["in flight", "unchecked", "waiting"]
    assert ("in flight", in_flight.headers["webhook-id"]) in ids
