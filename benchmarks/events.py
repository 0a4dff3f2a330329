"""How fast orders become steps, against a query written by hand, and `analyze` against a peer.

python benchmarks/events.py parquet [ORDERS]   100 million orders in 50 markets, unless given
python benchmarks/events.py csv [ORDERS]       10 million, unless given
python benchmarks/events.py analyze [ORDERS]   5 million; needs `pip install cluster-experiments`

Each file is made in a temporary folder. Each reader runs in a process of its own, so that its peak
memory is its own, and its time is taken after its imports. The whole `dayflip import` is timed from
its start, with a server on SQLite that has had no file yet.
"""

import multiprocessing
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np

MARKETS, ZONE = 50, "America/New_York"
EVENTS = {
    "revenue": {"sum": "fare"},
    "orders": {"count": True},
    "done": {"count": True, "where": {"status": "completed"}},
}
SETTINGS = {
    "id": "orders",
    "steps": 24,
    "timezone": ZONE,
    "markets": [{"id": f"city{number}"} for number in range(MARKETS)],
    "events": EVENTS,
    "reward": "revenue",
    "metrics": [{"id": "done", "per": "orders"}],
}
ORDERS = """
    SELECT make_timestamp(1735689600000000 + (i * 365 * 86400e6 / {count})::BIGINT){kind} AS at,
        'city' || hash(i) % 50 AS market,
        hash(i, 1) % 5000 / 100 AS fare,
        if(hash(i, 2) % 10 = 0, 'cancelled', 'completed') AS status
    FROM range({count}) AS orders(i)
"""
GROUP_BY = """
    SELECT market, date_trunc('hour', "at") AS hour, sum(fare) AS revenue, count(*) AS orders,
        count(*) FILTER (status = 'completed') AS done
    FROM '{path}' GROUP BY ALL
"""


def timed(work, *arguments):
    """The result, the seconds by the clock, and those of the processor."""
    clock, processor = time.perf_counter(), time.process_time()
    return work(*arguments), time.perf_counter() - clock, time.process_time() - processor


def by_hand(path):
    duckdb.sql("SET enable_progress_bar = false")
    steps = duckdb.sql(GROUP_BY.format(path=path)).to_arrow_table()
    return steps["done"].to_numpy().sum()


def by_dayflip(path):
    from dayflip.design.setup import Setup
    from dayflip.tables.layout import Layout
    from dayflip.tables.sources import Source, read_steps

    return read_steps(Source(path, Layout()), Setup(**SETTINGS)).frame["done"].sum()


def whole_command(path):
    """The seconds by the clock, and those of the processor for the command and the server."""
    import harness

    from dayflip import Client

    with harness.dayflip(f"sqlite:///{path.parent}/dayflip.db", "--no-watch") as server:
        url = f"http://127.0.0.1:{server.port}"
        with Client(url) as client:
            client.create(SETTINGS)
        line = [sys.executable, "-m", "dayflip", "import", "orders", path, "--url", url]
        clock, processor = time.perf_counter(), server.cpu_seconds_with_callers()
        subprocess.run(line, check=True, capture_output=True)
        return time.perf_counter() - clock, server.cpu_seconds_with_callers() - processor


def alone(reader, modules, path):
    _, importing, _ = timed(lambda: [import_module(module) for module in modules])
    return *timed(reader, path), importing, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def write(path, count, kind):
    duckdb.sql("SET enable_progress_bar = false")
    duckdb.sql(f"COPY ({ORDERS.format(count=count, kind=kind)}) TO '{path}'")


def in_new_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def reading(suffix, count):
    readers = {
        by_hand: ["pyarrow", "pandas"],
        by_dayflip: [
            "dayflip.tables.sources",
            "dayflip.tables.events.local",
            "ibis.backends.duckdb",
            "pandas",
        ],
    }
    for label, kind in {
        "local times": "",
        "times in UTC": " AT TIME ZONE 'UTC' + INTERVAL 5 HOURS",
    }.items():
        with TemporaryDirectory() as folder:
            path = Path(folder, f"orders.{suffix}")
            in_new_process(write, path, count, kind)
            print(f"{count:,} orders, {label}, {path.stat().st_size / 1e6:,.0f} MB of {suffix}")
            runs = [in_new_process(alone, *reader, path) for reader in readers.items()]
            whole = whole_command(path)
        assert runs[0][0] == runs[1][0], "the two disagree"
        for reader, (_, clock, processor, importing, peak) in zip(readers, runs, strict=True):
            print(
                f"  {reader.__name__:10} {clock:6.1f} s ({clock / runs[0][1]:.2f}x), processor"
                f" {processor:6.1f} s ({processor / runs[0][2]:.2f}x), {peak / 2**20:.2f} GB,"
                f" imports {importing:.1f} s"
            )
        print(
            f"  {'command':10} {whole[0]:6.1f} s ({whole[0] / runs[0][1]:.2f}x), processor"
            f" {whole[1]:6.1f} s ({whole[1] / runs[0][2]:.2f}x)"
        )


def analyzing(count):
    import pandas as pd
    from cluster_experiments import ClusteredOLSAnalysis

    import dayflip

    rng, hours, markets = np.random.default_rng(0), 28 * 24, 10
    seconds, market = np.sort(rng.random(count)) * hours * 3600, rng.integers(0, markets, count)
    treated = (rng.random((markets, hours)) < 0.5)[market, (seconds // 3600).astype(int)]
    orders = pd.DataFrame(
        {
            "at": pd.Timestamp("2026-05-04") + pd.to_timedelta(seconds, "s"),
            "city": pd.Series([f"city{number}" for number in range(markets)]).array[market],
            "arm": pd.Series(["A", "B"]).array[treated.astype(int)],
            "fare": rng.gamma(4, 3, count) * (1 + 0.01 * treated),
        }
    )

    def ours(rows):
        return dayflip.analyze(
            rows,
            time="at",
            market="city",
            events={"fare": {"mean": "fare"}},
            reward="fare",
            design="independent",
            period="1h",
            carryover="0",
        ).estimate

    def peer(rows):
        analysis = ClusteredOLSAnalysis(["city", "hour"], "fare", "arm")
        return analysis.get_point_estimate(rows)

    # The peer is handed its column of periods, and both have loaded their libraries.
    with_hours = orders.assign(hour=orders["at"].dt.floor("h"))
    ours(orders[::20]), peer(with_hours[::20])
    runs = {"dayflip": timed(ours, orders), "cluster-experiments": timed(peer, with_hours)}
    for name, (estimate, clock, processor) in runs.items():
        print(
            f"{name:20} {clock:5.1f} s ({clock / runs['dayflip'][1]:.1f}x), processor"
            f" {processor:5.1f} s ({processor / runs['dayflip'][2]:.1f}x), estimate {estimate:.4f}"
        )


if __name__ == "__main__":
    what = sys.argv[1] if sys.argv[1:] else "parquet"
    usual = {"parquet": 100_000_000, "csv": 10_000_000, "analyze": 5_000_000}[what]
    count = int(float(sys.argv[2])) if sys.argv[2:] else usual
    analyzing(count) if what == "analyze" else reading(what, count)
