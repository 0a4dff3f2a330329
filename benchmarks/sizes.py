"""Every route, command and Python call, at a usual size and at ten times its days or its markets.

    python benchmarks/sizes.py [--only KIND] [--period 1d|1h] [--skip PATTERN] [--database-url URL]

It fails if the OpenAPI schema has a route, or `dayflip` a command, that it does not call. Times are
of the processor, over the caller, the server and its helper process, so that other load spares
them. Memory is the peak of the largest of those processes. It reads /proc, so it needs Linux.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import httpx
import numpy as np
import polars as pl
from harness import Process, dayflip, free_port

import dayflip as library
from dayflip.cli.main import COMMANDS
from dayflip_sim.report import print_table

STEPS, PLAN_RUNS = 24, 20
EVENTS = {"reward": {"sum": "fare"}, "orders": {"count": True}}
EPISODE_STEPS, ORDERS_A_STEP = 20, 20


class Size(NamedTuple):
    markets: int = 5
    days: int = 28
    """Of the test. It has twice as many of history."""
    others: int = 10
    """Further experiments on the server."""


SIZES = {"usual": Size(), "days": Size(days=280), "markets": Size(markets=50, others=100)}


class Case:
    """An experiment of one size on a server, and the same data in files. Calls go in order."""

    def __init__(self, size, period, url, folder):
        self.size, self.period, self.url, self.folder = size, period, url, folder
        self.http = httpx.Client(base_url=url, timeout=600, trust_env=False)
        self.client = library.Client(url, timeout=600)
        self.markets = [f"city{number}" for number in range(size.markets)]
        self.today = datetime.now(UTC).date()
        self.first, self.last = self.today - timedelta(size.days), self.today - timedelta(1)
        self.design = {"period": period, "carryover": "1h"}
        self.settings = self.design | {
            "steps": STEPS,
            "seed": 0,
            "markets": [{"id": market} for market in self.markets],
            "covariates": ["rain"],
            "metrics": [{"id": "orders", "margin": 0.05}],
        }
        self._write_files(np.random.default_rng(0))
        for number in range(size.others):
            self.client.create({"id": f"other{number}", "steps": 1, "markets": [{"id": "far"}]})

    def _write_files(self, rng):
        markets, days = self.size.markets, 3 * self.size.days
        start, hours = np.datetime64(self.today - timedelta(days), "us"), np.arange(days * STEPS)
        rain = rng.gamma(1, size=(markets, len(hours)))
        level = np.exp(rng.normal(0, 0.1, (markets, days))).repeat(STEPS, 1)
        orders = rng.poisson(level * (100 + 50 * np.sin(hours * 2 * np.pi / STEPS) + 5 * rain))
        length = STEPS if self.period == "1d" else 1
        arms = rng.choice(["control", "treatment"], orders.size // length).repeat(length)
        frame = pl.DataFrame(
            {
                "timestamp": np.tile(start + hours * np.timedelta64(1, "h"), markets),
                "market": np.repeat(self.markets, len(hours)),
                "reward": (orders * rng.normal(12, 0.5, orders.shape)).ravel().round(2),
                "rain": rain.ravel().round(2),
                "orders": orders.ravel(),
            }
        )
        live = pl.col("timestamp") >= self.first
        self.history, self.live = frame.filter(~live), frame.filter(live)
        self.test = frame.with_columns(arm=pl.when(live).then(pl.Series(arms)))
        self.orders = self.history.select(
            pl.col("timestamp", "market", "rain", "reward").repeat_by(ORDERS_A_STEP).explode()
        ).rename({"reward": "fare"})
        shape = 100 * markets * self.size.days // 7, EPISODE_STEPS
        self.log = {name: rng.integers(0, 2, shape) for name in ("state", "action", "reward")}
        episode, step = np.indices(shape)
        rows = self.log | {"episode": episode, "step": step, "propensity": np.full(shape, 0.5)}
        pl.DataFrame({name: rows[name].ravel() for name in rows}).write_csv(self.folder / "log.csv")
        for name in ("history", "test", "orders"):
            getattr(self, name).write_csv(self.folder / f"{name}.csv")
        with duckdb.connect(self.folder / "warehouse.duckdb") as warehouse:
            warehouse.sql(f"CREATE TABLE orders AS FROM '{self.folder / 'orders.csv'}'")

    def close(self):
        for archived in (False, True):
            for one in self.client.experiments(archived=archived):
                self.client.delete(one.id, confirm=one.id)
        self.client.close()
        self.http.close()

    def routes(self):
        named = {"key": "main", "day": self.last, "target": ""}

        def route(name, query=None, of="main", **sent):
            method, path = name.split(",")[0].split()

            def call():
                reply = self.http.request(method, path.format(id=of, **named), params=query, **sent)
                assert reply.is_success, reply.text
                if "secret" in reply.text[:500]:
                    named["target"] = reply.json()["id"]

            return name, call

        place, why = {"experiment": "main", "market": self.markets[0]}, {"reason": "Timing"}
        correction, one = why | {"market": self.markets[0]}, "/experiments/{id}"
        history, (first, *live) = _days(self.history), _days(self.live)
        revised = first | {"trajectory": live[0]["trajectory"], "revise": True}
        span = {"from": str(self.first), "to": str(self.last)}
        past, test = ((self.folder / f"{name}.csv").read_bytes() for name in ("history", "test"))
        log = {f"{name}s": values.tolist() for name, values in self.log.items()}
        log["propensities"] = np.full(self.log["state"].shape, 0.5).tolist()
        nobody = {"name": "Nobody", "url": f"{self.url}/healthz", "events": ["guardrail.failed"]}
        return [
            route("POST /experiments", json={"id": "main"} | self.settings),
            route(f"POST {one}/history", json={"days": history}),
            route(f"POST {one}/schedule", json=span),
            route(f"POST {one}/observe", json={"days": live}),
            route("POST /observe", json=place | first),
            route("POST /observe, revised", json=place | revised),
            route("POST /assign", json=place),
            route("POST /assign, again", json=place),
            route(f"POST {one}/assign"),
            route("POST /ofrep/v1/evaluate/flags/{key}", json={"context": place}),
            route("GET /ate", {"experiment": "main"}),
            route("GET /ate, again", {"experiment": "main"}),
            route("GET /ate, one market", place),
            *(route(f"GET {one}/{view}") for view in ("timeline", "profiles", "days", "coverage")),
            route(f"GET {one}/report"),
            route(f"GET {one}"),
            route("GET /experiments"),
            route("GET /experiments, results", {"results": True}),
            route(f"GET {one}/days/{{day}}", {"market": self.markets[0]}),
            *(
                route(f"GET {one}/export, {what}", {"what": what})
                for what in ("ledger", "periods", "trajectories")
            ),
            route(f"POST {one}/import, repeated", content=past),
            *(
                route(f"POST {one}/days/{{day}}/{verb}", json=correction)
                for verb in ("exclude", "include", "withdraw")
            ),
            route(f"PATCH {one}", json=why | {"min_effect": 0.02}),
            route(f"POST {one}/copy", json={"id": "copy", "period": "auto"}),
            route(f"POST {one}/schedule, period auto", of="copy", json=span),
            route("GET /ate, with an overlap", {"experiment": "main"}),
            route("POST /alerts/targets", json=nobody),
            route("GET /alerts/targets"),
            route("POST /alerts/targets/{target}/test"),
            route("DELETE /alerts/targets/{target}"),
            *(route(f"POST {one}/{verb}") for verb in ("stop", "archive", "unarchive")),
            *(route(f"GET /{path}") for path in ("alerts", "audit", "key", "metrics")),
            *(route(f"GET /{path}") for path in ("healthz", "readyz")),
            route(f"DELETE {one}", {"confirm": "main"}),
            route("POST /analyze", self._analysis(), content=test),
            route("POST /plan", self._plan(), content=past),
            route("POST /ope", json=log | {"target": [[0.2, 0.8], [0.5, 0.5]]}),
        ]

    def commands(self):
        def command(name, *words, **options):
            flags = [f"--{flag.replace('_', '-')}={value}" for flag, value in options.items()]
            line = [sys.executable, "-m", "dayflip", *name.split(",")[0].split(), *words, *flags]
            return f"dayflip {name}", partial(_run, line, self.folder)

        for name, events in {"steps": None, "orders": EVENTS, "synced": EVENTS}.items():
            self.client.create(self.settings | {"id": name, "events": events})
        warehouse = {"connection": "duckdb://warehouse.duckdb", "table": "orders"}
        days = self.size.days
        study = self.design | {"days": days, "runs": 2 * self.size.markets}
        return [
            command("--help"),
            command("import, steps", "steps", "history.csv"),
            command("import, orders", "orders", "orders.csv"),
            command("sync", "synced", history_days=3 * days, **warehouse),
            command("export", "steps", "steps.parquet", what="trajectories"),
            command("analyze", "test.csv", **self._analysis()),
            command("analyze, report", "test.csv", report="report.html", **self._analysis()),
            command("plan", "history.csv", **self._plan()),
            command("ope", "log.csv", target="always:1"),
            command("simulate binary", days=days, steps=STEPS, **self.design),
            command("study carry-over", design="dayflip", workers=1, **study),
            command("demo", "--fast", "--exit", port=free_port()),
            command("keys list"),
            command("migrate"),
            command("backup", "backup.db"),
            command("restore", "backup.db", "--yes", database_url="sqlite:///restored.db"),
            ("dayflip serve", self._start_server),
        ]

    def python(self):
        client, name, market = self.client, "python", self.markets[0]
        client.create(self.settings | {"id": name})
        analysis = self._analysis() | {"covariates": ["rain"], "metrics": ["orders"]}
        calls = [
            partial(library.analyze, self.test, **analysis),
            partial(library.plan, self.history, **self._plan()),
            partial(client.add_history, name, self.history),
            partial(client.schedule, name, self.first, self.last),
            partial(client.import_days, name, self.live),
            partial(client.assign, name, market=market),
            *(partial(call, name) for call in (client.ate, client.ledger, client.export_days)),
            partial(client.experiments),
        ]
        return [(f"{call.func.__name__}()", call) for call in calls]

    def _analysis(self):
        columns = {"market": "market", "covariates": "rain", "metrics": "orders"}
        return self.design | columns | {"design": "independent"}

    def _plan(self):
        return self.design | {"covariates": "rain", "runs": PLAN_RUNS}

    def _start_server(self):
        with dayflip(f"sqlite:///{self.folder}/restored.db") as server:
            return server.peak_megabytes()


def _days(frame):
    days = frame.group_by("market", day=pl.col("timestamp").dt.date(), maintain_order=True)
    return [
        {"market": row.pop("market"), "day": str(row.pop("day")), "trajectory": row}
        for row in days.agg("reward", "rain", "orders").to_dicts()
    ]


def _run(line, folder):
    """Gives the command's peak memory. Its own account of that would start from this process's."""
    with tempfile.TemporaryFile() as output:
        process, peak = subprocess.Popen(line, cwd=folder, stdout=output, stderr=output), 0
        while process.poll() is None:
            peak = Process(process.pid).peak_megabytes() or peak
            time.sleep(0.02)
        output.seek(0)
        assert not process.returncode, output.read().decode()
    return peak


def measured(call, server, *, here):
    """Processor seconds and peak megabytes. `here` counts this process's part too."""

    def processes():
        return [server, *server.children(), *[Process(os.getpid())] * here]

    def seconds():
        return server.cpu_seconds_with_callers() + here * time.process_time()

    for one in processes():
        one.forget_peak()
    before, own_peak = seconds(), call()
    spent = seconds() - before
    if isinstance(own_peak, float):
        return spent, own_peak
    return spent, max(one.peak_megabytes() for one in processes())


def check_complete(names, url):
    paths = httpx.get(f"{url}/openapi.json", trust_env=False).json()["paths"]
    wanted = [f"{method.upper()} {path}" for path in paths for method in paths[path]]
    wanted += [f"dayflip {name}" for name in COMMANDS]
    called = {" ".join(name.split(",")[0].split()[:2]) for name in names}
    if missing := [name for name in wanted if name not in called]:
        raise SystemExit(f"Not timed: {', '.join(missing)}")


def run(period, kinds, skip, folder, database):
    """The usual size goes twice, since the first call of each kind also loads its libraries."""
    database, found = database or f"sqlite:///{folder}/dayflip.db", {}
    with dayflip(database, "--no-watch") as server:
        url = f"http://127.0.0.1:{server.port}"
        with library.Client(url) as client:
            taken = client.experiments() or client.experiments(archived=True)
        if taken:
            raise SystemExit("The database must be empty, since each size clears it afterwards.")
        os.environ |= {"DAYFLIP_URL": url, "DAYFLIP_DATABASE_URL": database}
        for label, size in ({"first": Size()} | SIZES).items():
            (folder / label).mkdir()
            with closing(Case(size, period, url, folder / label)) as case:
                calls = {"routes": case.routes(), "commands": case.commands()}
                check_complete([name for some in calls.values() for name, _ in some], url)
                calls["python"] = case.python()
                for kind in kinds:
                    for name, call in calls[kind]:
                        if not (skip and re.search(skip, name)):
                            figures = measured(call, server, here=kind == "python")
                            found.setdefault(name, {})[label] = figures
    return found


def main():
    kinds, periods = ["routes", "commands", "python"], ["1d", "1h"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=kinds, action="append")
    parser.add_argument("--period", choices=periods, action="append")
    parser.add_argument("--skip", help="Leave out the calls whose names match, such as plan.")
    parser.add_argument("--database-url", help="An empty database; by default a new SQLite file.")
    arguments = parser.parse_args()
    for period in arguments.period or periods:
        with tempfile.TemporaryDirectory() as folder:
            chosen = arguments.only or kinds, arguments.skip
            found = run(period, *chosen, Path(folder), arguments.database_url)
        rows = []
        for name, by_size in found.items():
            (first, usual, *larger), peaks = zip(*by_size.values(), strict=True)
            times = [f"{1000 * seconds:,.1f}" for seconds in (first, usual)]
            ratios = [f"{seconds / usual:.1f}×" for seconds in larger]
            rows.append([name, *times, *ratios, f"{peaks[1]:.0f}", f"{max(peaks):.0f}"])
        print_table(
            f"Periods of {period}; the usual size is {Size()}",
            ["Call", "First ms", "Usual ms", "10× days", "10× markets", "MB", "MB at 10×"],
            rows,
        )


if __name__ == "__main__":
    main()
