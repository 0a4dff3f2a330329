"""The speed and memory of one worker with keys on, against plain FastAPI routes in the same run.

    python benchmarks/service.py [--only PART] [--database-url URL]

It reads the servers' CPU time and memory from /proc, so it needs Linux. A URL must name an empty
database; without one it uses SQLite.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import socket
import tempfile
import time
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from pathlib import Path
from statistics import median

import numpy as np
import sqlalchemy as sa
import uvicorn
import uvloop
from fastapi import FastAPI

from dayflip.api.bodies import AssignBody, ObserveBody
from dayflip.api.server import serve
from dayflip.experiments import assigning, lifecycle, observing, reading
from dayflip.experiments.config import Config
from dayflip.experiments.observing import Report
from dayflip.settings import ServerSettings
from dayflip.storage.database import Database
from dayflip.storage.keys import create_key
from dayflip.storage.schema import migrate

ROUNDS, CONNECTIONS, STEPS = 5, 16, 24
rng = np.random.default_rng(0)


def day(number):
    return date(2024, 1, 1) + timedelta(number)


def serve_dayflip(url, port):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    serve(ServerSettings(url), "127.0.0.1", port, 1)


def serve_plain(url, port):
    """A route that only parses its body, and one that only commits it, as durably as dayflip."""
    app, database = FastAPI(), Database(url)
    table = sa.Table("plain", sa.MetaData(), sa.Column("body", sa.Text))
    table.create(database.engine, checkfirst=True)

    @app.post("/assign")
    async def empty(body: AssignBody):
        return {}

    @app.post("/observe")
    def insert(body: ObserveBody):
        with database.write() as connection:
            connection.execute(table.insert(), {"body": body.model_dump_json()})
        return {}

    uvicorn.run(app, port=port, log_level="error", access_log=False)


class Server:
    def __init__(self, pid, port):
        self.proc, self.port = Path(f"/proc/{pid}"), port

    def cpu_seconds(self):
        return (
            sum(int(task.read_text().split()[0]) for task in self.proc.glob("task/*/schedstat"))
            / 1e9
        )

    def peak_megabytes(self):
        return int((self.proc / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    async def send(self, requests, connections=1):
        """Each request's seconds. Bare sockets, so that the client is not what is measured."""
        waiting, seconds = iter(requests), []

        async def caller():
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            for request in waiting:
                started = time.perf_counter()
                writer.write(request)
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(head.split(b"length: ")[1].split()[0]))
                assert head.startswith(b"HTTP/1.1 200"), body
                seconds.append(time.perf_counter() - started)
            writer.close()

        await asyncio.gather(*(caller() for _ in range(connections)))
        return seconds

    async def rates(self, requests):
        """Requests a second, and for each second of the server's CPU, which other load spares."""
        cpu, started = self.cpu_seconds(), time.perf_counter()
        await self.send(requests, CONNECTIONS)
        return len(requests) / np.array([time.perf_counter() - started, self.cpu_seconds() - cpu])


@contextmanager
def running(target, url):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = multiprocessing.get_context("spawn").Process(target=target, args=(url, port))
    process.start()
    try:
        while process.is_alive():
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.05)
        yield Server(process.pid, port)
    finally:
        process.terminate()
        process.join()


class Bench:
    def __init__(self, url):
        self.url, self.database = url, Database(url)
        migrate(self.database)
        self.key = create_key(self.database, "benchmark", "write", "benchmark")[1]

    def experiment(self, name, observed, pending=0, history=0, **settings):
        config = Config(id=name, steps=STEPS, state=["drivers"], covariates=["rain"], **settings)
        lifecycle.create(self.database, config, "benchmark")
        places = [(one, day(n)) for one in config.clocks for n in range(observed + pending)]
        assigning.assign(self.database, name, dict.fromkeys(places))
        reports = [
            Report(day(n), {column: rng.gamma(9, size=STEPS) for column in config.columns}, one)
            for one in config.clocks
            for n in range(-history, observed)
        ]
        observing.record(self.database, name, reports, "benchmark", kind="either")

    def request(self, line, **body):
        content = json.dumps(body, default=str) if body else ""
        return (
            f"{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self.key}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n{content}"
        ).encode()

    def assign(self, name, number, drivers=50):
        return self.request(
            "POST /assign", experiment=name, day=day(number), state={"drivers": drivers}
        )

    def observe(self, name, number):
        names = "reward", "drivers", "rain"
        columns = {column: rng.gamma(9, size=STEPS).round(3).tolist() for column in names}
        return self.request("POST /observe", experiment=name, day=day(number), trajectory=columns)

    def ate(self, name):
        return self.request(f"GET /ate?experiment={name}")

    async def speed(self, server):
        self.experiment("live", 28)
        # Each with its own state, as dispatchers would send them.
        assigns = [self.assign("live", 27, drivers) for drivers in range(4000)]
        ates = [self.ate("live")] * len(assigns)
        for number in range(CONNECTIONS):
            self.experiment(f"busy{number}", 20, pending=20 * (ROUNDS + 1))
        with running(serve_plain, self.url) as plain:
            rounds = []
            for turn in range(ROUNDS + 1):
                days = range(20 * (turn + 1), 20 * (turn + 2))
                observes = [self.observe(f"busy{e}", n) for n in days for e in range(CONNECTIONS)]
                runs = (plain, assigns), (server, assigns), (server, ates)
                runs += (plain, observes), (server, observes)
                rounds.append([await who.rates(requests) for who, requests in runs])
        empty, assign, ate, insert, observe = np.swapaxes(rounds[1:], 0, 1)
        compare("repeated /assign", assign, empty, "an empty route")
        compare("repeated /ate", ate, empty, "an empty route")
        compare("/observe", observe, insert, "one durable insert")

    async def age(self, server):
        self.experiment("old", 1000, pending=100)
        requests = []
        for number in range(100):
            self.experiment(f"young{number}", 20, pending=1)
            requests += self.observe(f"young{number}", 20), self.observe("old", 1000 + number)
        await server.send([self.assign(f"young{number}", 20) for number in range(100)])
        seconds = await server.send(requests)
        young, old = 1000 * median(seconds[::2]), 1000 * median(seconds[1::2])
        print(f"/observe: {old:.2f} ms on day 1,000, {young:.2f} ms on day 20: {old / young:.2f}x")

    async def memory(self, server):
        names = [f"many{number}" for number in range(1000)]
        for name in names:
            self.experiment(name, 14, history=14)
        await server.send([self.assign(name, 14) for name in names], 4)
        await server.send([self.observe(name, 14) for name in names], 4)
        await server.send([self.ate(name) for name in names])
        print(f"1,000 live experiments: {server.peak_megabytes():.0f} MB at the peak")

    async def large(self, server):
        markets = [{"id": f"m{number}"} for number in range(200)]
        self.experiment("large", 180, markets=markets, metrics=[{"id": name} for name in "abcde"])
        self.experiment("beside", 20)
        started = time.process_time()
        reading.snapshot(self.database, "large")
        loading = time.process_time() - started
        await server.send([self.ate("beside")])
        cpu = server.cpu_seconds()
        analysis = asyncio.create_task(server.send([self.ate("large")]))
        first, repeated = [], []
        while not analysis.done():
            one, two = await server.send([self.assign("beside", 20 + len(first))] * 2)
            first.append(1000 * one)
            repeated.append(1000 * two)
            await asyncio.sleep(0.05)
        print(
            f"200 markets x 180 days x 5 metrics: first /ate {analysis.result()[0]:.2f} s"
            f" ({server.cpu_seconds() - cpu:.2f} s of CPU, about {loading:.2f} of it to load),"
            f" {server.peak_megabytes():.0f} MB at the peak"
        )
        for kind, times in {"a day's first": first, "a repeated": repeated}.items():
            print(
                f"  meanwhile {kind} /assign: median {median(times):.0f} ms, most {max(times):.0f}"
            )


def compare(what, ours, theirs, other):
    by_clock, by_cpu = np.median(ours / theirs, axis=0)
    print(
        f"{what}: {median(ours[:, 0]):,.0f} a second, {by_clock:.2f}x {other}"
        f" ({median(theirs[:, 0]):,.0f}); {by_cpu:.2f}x by CPU time"
    )


def main():
    parts = ["speed", "age", "memory", "large"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--database-url")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.database_url or f"sqlite:///{folder}/dayflip.db")
        for part in arguments.only or parts:
            with running(serve_dayflip, bench.url) as server:
                uvloop.run(getattr(bench, part)(server))


if __name__ == "__main__":
    main()
