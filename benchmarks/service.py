"""The speed and memory of one worker with keys on, against plain FastAPI routes in the same run.

    python benchmarks/service.py [--only PART] [--database-url URL]

It reads the servers' CPU time and memory from /proc, so it needs Linux. A URL must name an empty
database; without one it uses SQLite.
"""

import argparse
import asyncio
import json
import tempfile
import time
from datetime import date, timedelta
from statistics import median

import numpy as np
import uvloop
from harness import CONNECTIONS, Receiver, dayflip, plain_routes

from dayflip.alerts import targets
from dayflip.alerts.records import TargetSettings
from dayflip.experiments import assigning, lifecycle, observing, reading
from dayflip.experiments.config import Config
from dayflip.experiments.rules.observing import Report
from dayflip.storage.database import Database
from dayflip.storage.keys import create_key, list_keys
from dayflip.storage.schema import migrate
from dayflip.storage.tables import metadata

ROUNDS, STEPS, KILLS = 5, 24, 20
H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"
rng = np.random.default_rng(0)


def day(number):
    return date(2024, 1, 1) + timedelta(number)


class Bench:
    def __init__(self, url):
        self.url, self.database = url, Database(url)
        migrate(self.database)
        if reading.experiments(self.database, 0, 1)[1] or list_keys(self.database):
            raise SystemExit("The database must be empty, since each part clears it afterwards.")
        self.key = create_key(self.database, "benchmark", "admin", "benchmark")[1]

    def clear(self):
        with self.database.write() as connection:
            for table in reversed(metadata.sorted_tables):
                connection.execute(table.delete())

    def add_target(self, receiver, event):
        settings = TargetSettings(name="benchmark", url=receiver.url, events=[event])
        targets.add(self.database, settings, "benchmark")

    def experiment(self, name, observed, pending=0, history=0, **settings):
        config = Config(id=name, steps=STEPS, state=["drivers"], covariates=["rain"], **settings)
        lifecycle.create(self.database, config, "benchmark")
        places = [(one, day(n)) for one in config.clocks for n in range(observed + pending)]
        assigning.timetables(self.database, name, dict.fromkeys(places))
        self.report(config, range(-history, observed))
        return config

    def report(self, config, numbers):
        reports = [
            Report(day(n), {column: rng.gamma(9, size=STEPS) for column in config.columns}, one)
            for one in config.clocks
            for n in numbers
        ]
        observing.record(self.database, config.id, reports, "benchmark", kind="either", revise=True)

    def request(self, line, headers="", **body):
        content = json.dumps(body, default=str) if body else ""
        return (
            f"{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self.key}\r\n{headers}"
            f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n{content}"
        ).encode()

    def assign(self, name, number, drivers=50, headers=""):
        return self.request(
            "POST /assign", headers, experiment=name, day=day(number), state={"drivers": drivers}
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
        offers = [self.assign("live", 27, drivers, H2C) for drivers in range(len(assigns))]
        self.experiment("hourly", 28, period="1h", carryover="1h")
        # Each call falls in another period than the one before, and every 24th in another day.
        instants = [
            f"{day(26 + n // 24 % 2)}T{n % 24:02}:{n % 60:02}:{n % 59:02}Z"
            for n in range(len(assigns))
        ]
        hourly = [self.request("POST /assign", experiment="hourly", at=at) for at in instants]
        ates = [self.ate("live")] * len(assigns)
        for number in range(CONNECTIONS):
            self.experiment(f"busy{number}", 20, pending=20 * (ROUNDS + 1))
        with plain_routes(self.url) as plain:
            rounds = []
            for turn in range(ROUNDS + 1):
                days = range(20 * (turn + 1), 20 * (turn + 2))
                observes = [self.observe(f"busy{e}", n) for n in days for e in range(CONNECTIONS)]
                runs = (plain, assigns), (server, assigns), (server, hourly)
                runs += (server, offers), (server, ates)
                runs += (plain, observes), (server, observes)
                rounds.append([await who.rates(requests) for who, requests in runs])
        empty, assign, by_hour, offered, ate, insert, observe = np.swapaxes(rounds[1:], 0, 1)
        compare("repeated /assign", assign, empty, "an empty route")
        compare("repeated /assign across hourly periods", by_hour, empty, "an empty route")
        compare("repeated /assign that offers h2c", offered, empty, "an empty route")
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

    async def alerts(self, unwatched):
        """All 1,000 are due a check and an alert at once, which is the worst case."""
        names = [f"many{number}" for number in range(1000)]
        for name in names:
            self.experiment(name, 14, pending=4, history=14, deadline_days=2)
        assigns = [self.assign(name, 14) for name in names] * 15
        single = assigns[:1] * len(assigns)
        await unwatched.send(assigns[: len(names)], 4)
        async with Receiver() as receiver:
            self.add_target(receiver, "data.overdue")
            with dayflip(self.url) as server:
                await server.send(assigns[: len(names)], 4)
                rounds = []
                for _ in range(ROUNDS):
                    with server.paused():
                        rounds.append([await unwatched.rates(some) for some in (single, assigns)])
                    rounds[-1].append(await server.rates(assigns))
                one, off, on = np.swapaxes(rounds, 0, 1)
                compare("/assign over 1,000 experiments", off, one, "over one")
                compare("  while all are due alerts", on, off, "with --no-watch")
                sent, started = len(receiver.taken), time.perf_counter()
                assert not await receiver.heard_of(names, 600)
                seconds = time.perf_counter() - started
                print(f"  {sent} alerts went meanwhile, and the rest in {seconds:.0f} s")
                await server.send(
                    [self.ate(name) for name in names] + [self.request("GET /metrics")]
                )
                print(f"  {server.peak_megabytes():.0f} MB at the peak, after each one's /ate too")

    async def kills(self, _):
        """Each server stops five experiments, and is killed within two seconds."""
        names, owed = [f"stopped{number}" for number in range(5 * KILLS)], []
        async with Receiver(delay=0.2) as receiver:
            self.add_target(receiver, "experiment.stopped")
            for turn in range(KILLS):
                batch = names[5 * turn : 5 * turn + 5]
                for name in batch:
                    self.experiment(name, 10)
                with dayflip(self.url) as server:
                    await server.send(
                        [self.request(f"POST /experiments/{one}/stop") for one in batch]
                    )
                    await asyncio.sleep(rng.uniform(0, 2))
                owed.append(len(await receiver.heard_of(names[: 5 * turn + 5], 0)))
            with dayflip(self.url):
                lost = await receiver.heard_of(names, 90)
        distinct = set(receiver.taken)
        print(
            f"{KILLS} kills, {sum(map(bool, owed))} with alerts due:"
            f" {len(lost)} of {len(names)} lost,"
            f" {len(receiver.taken) - len(distinct)} repeated,"
            f" {len(distinct) + len(lost) - len(names)} under a second id"
        )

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

    async def revision(self, server):
        config = self.experiment("revised", 28, markets=[{"id": f"m{n}"} for n in range(1000)])
        self.experiment("other", 20)
        started, waits = time.perf_counter(), []
        revising = asyncio.create_task(asyncio.to_thread(self.report, config, range(28)))
        while not revising.done():
            # Draws in the experiment that is being revised make the revision check again.
            own = self.request(
                "POST /assign", experiment="revised", market="m0", day=day(28 + len(waits))
            )
            waits += await server.send([self.assign("other", 20 + len(waits)), own])
            await asyncio.sleep(0.2)
        revising.result()
        print(
            f"revising 1,000 markets x 28 days: {time.perf_counter() - started:.1f} s; meanwhile a"
            f" day's first /assign: median {1000 * median(waits):.0f} ms,"
            f" most {1000 * max(waits):.0f}"
        )


def compare(what, ours, theirs, other):
    by_clock, by_cpu = np.median(ours / theirs, axis=0)
    print(
        f"{what}: {median(ours[:, 0]):,.0f} a second, {by_clock:.2f}x {other}"
        f" ({median(theirs[:, 0]):,.0f}); {by_cpu:.2f}x by CPU time"
    )


def main():
    parts = ["speed", "age", "alerts", "kills", "large", "revision"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--database-url")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for part in arguments.only or parts:
            bench = Bench(arguments.database_url or f"sqlite:///{folder}/dayflip.db")
            # Checks would blur `age` and `large`; `alerts` and `kills` start servers that watch.
            with dayflip(bench.url, "--watch" if part == "speed" else "--no-watch") as server:
                uvloop.run(getattr(bench, part)(server))
            bench.clear()


if __name__ == "__main__":
    main()
