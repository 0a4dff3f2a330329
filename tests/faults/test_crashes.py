"""The server is killed, or asked to stop, in the middle of its work."""

import multiprocessing
import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from threading import Event

import httpx
import numpy as np

from dayflip.api.server import serve
from dayflip.settings import ServerSettings
from tests.markets import columns, day, settings, stored_and_rebuilt
from tests.servers import Server, free_port, wait_until

MARKETS = ["a", "b", "c", "d"]


class Platform:
    """Plays its market's days as fast as it can, and sends a call again until it is answered."""

    def __init__(self, server, market, done):
        self.http, self.market, self.done = server.http, market, done
        self.actions, self.versions = [], []

    def post(self, path, number, **more):
        body = {"experiment": "pricing", "market": self.market, "day": str(day(number)), **more}
        while True:
            with suppress(httpx.TransportError):
                return self.http.post(path, json=body).raise_for_status().json()
            if self.done.wait(0.02):
                return None

    def run(self):
        while not self.done.is_set():
            number = len(self.actions)
            if assignment := self.post("/assign", number):
                self.actions.append(assignment["action"])
                trajectory = columns(number, assignment["action"])
                if receipt := self.post("/observe", number, trajectory=trajectory):
                    self.versions.append(receipt["version"] if receipt["stored"] else None)


def test_kill_9_under_load_loses_nothing_acknowledged_and_counts_nothing_twice(database_url):
    # Forked from a process that has done the imports, so that twenty starts take seconds.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["dayflip.api.app", "dayflip.api.server", "psycopg"])
    server, done, pauses = Server(database_url, free_port()), Event(), random.Random(0)
    platforms = [Platform(server, market, done) for market in MARKETS]

    def start():
        arguments = ServerSettings(database_url, 30), "127.0.0.1", server.port, 1
        process = processes.Process(target=serve, args=arguments, daemon=True)
        process.start()
        return process

    def acknowledged():
        return sum(len(platform.versions) for platform in platforms)

    process = start()
    with closing(server), ThreadPoolExecutor(len(MARKETS)) as pool:
        try:
            wait_until(server.answers)
            server.client.create(settings(markets=[{"id": market} for market in MARKETS]))
            runs = [pool.submit(platform.run) for platform in platforms]
            for kills in range(21):
                enough = acknowledged() + 5
                wait_until(lambda enough=enough: acknowledged() >= enough)
                if kills < 20:
                    time.sleep(pauses.uniform(0, 0.02))
                    process.kill()
                    process.join()
                    process = start()
            done.set()
            for run in runs:
                run.result()
            check(server, platforms)
        finally:
            done.set()
            process.kill()
            process.join()


def check(server, platforms):
    for platform in platforms:
        ledger, days = server.client.ledger("pricing", platform.market), len(platform.actions)
        assert [row.action for row in ledger] == platform.actions
        sent = [np.mean(columns(n, action)["reward"]) for n, action in enumerate(platform.actions)]
        np.testing.assert_allclose([row.mean_reward for row in ledger], sent)
        kept, rebuilt = stored_and_rebuilt(server.database_url, market=platform.market)
        assert sum(arm.days for arm in kept.arms) == days == len(platform.versions)
        np.testing.assert_array_equal(kept.flat(), rebuilt.flat())
    versions = [version for platform in platforms for version in platform.versions if version]
    assert len(set(versions)) == len(versions)
    writes = 2 * sum(len(platform.actions) for platform in platforms)
    assert server.client.experiment("pricing").version == writes


def test_sigterm_lets_a_request_in_hand_finish(spawn, sqlite_url):
    server, body = spawn(sqlite_url).ready(), b'{"id": "pricing", "steps": 1}'
    head = (
        "POST /experiments HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
        f"Content-Length: {len(body)}\r\n\r\n"
    )
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        server.process.terminate()
        wait_until(lambda: not server.answers())
        connection.sendall(body)
        assert connection.recv(100).startswith(b"HTTP/1.1 201")
    server.process.wait(30)
    assert "Traceback" not in server.log.read_text()
