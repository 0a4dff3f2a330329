"""Import and export through a real server, and what they do to /assign meanwhile.

python benchmarks/files.py
"""

import io
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import polars as pl
from ope_scale import serving

from dayflip_sim.report import print_table

COVARIATES = ["rain", "temperature", "holiday"]
ASSIGN = {"experiment": "live", "day": "2026-01-05"}


def year(markets: int, format_: str) -> bytes:
    rng, hours = np.random.default_rng(0), 365 * 24
    times = np.datetime64("2025-01-01", "us") + np.arange(hours) * np.timedelta64(1, "h")
    frame = pl.DataFrame(
        {
            "timestamp": np.tile(times, markets),
            "market": np.repeat([f"city {number}" for number in range(markets)], hours),
            **{name: rng.gamma(9, 9, hours * markets).round(2) for name in ["reward", *COVARIATES]},
        }
    )
    getattr(frame, f"write_{format_}")(file := io.BytesIO())
    return file.getvalue()


def watched(url: str, work: Callable[[], httpx.Response | None]) -> tuple[float, float]:
    """The seconds that `work` takes, and the 99th percentile of /assign meanwhile."""
    waits = []
    with httpx.Client(base_url=url, trust_env=False) as http, ThreadPoolExecutor(1) as pool:
        started, job = time.perf_counter(), pool.submit(work)
        while not job.done():
            waits.append(http.post("/assign", json=ASSIGN).raise_for_status().elapsed)
            time.sleep(0.005)
    if reply := job.result():
        reply.raise_for_status()
    return time.perf_counter() - started, np.quantile([w.total_seconds() for w in waits], 0.99)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder)) as http,
    ):
        url, rows = str(http.base_url), []
        http.post("/experiments", json={"id": "live", "steps": 1}).raise_for_status()
        _, idle = watched(url, partial(time.sleep, 2))
        cold, _ = watched(url, partial(http.get, "/experiments/live/export"))
        for markets, format_ in [
            (1, "csv"),
            (1, "excel"),
            (10, "csv"),
            (10, "excel"),
            (100, "csv"),
            (100, "parquet"),
        ]:
            name, content = f"{format_}{markets}", year(markets, format_)
            cities = [{"id": f"city {number}"} for number in range(markets)]
            http.post(
                "/experiments",
                json={"id": name, "steps": 24, "covariates": COVARIATES, "markets": cities},
            ).raise_for_status()
            path, cells = f"/experiments/{name}", []
            export = {"what": "trajectories", "format": "csv" if format_ == "excel" else format_}
            for work in (
                partial(http.post, f"{path}/import", content=content),
                partial(http.get, f"{path}/export", params=export),
            ):
                seconds, wait = watched(url, work)
                cells += [f"{seconds:.2f}", f"{wait / idle:.1f}×"]
            rows.append([f"{markets * 365 * 24:,}", format_, *cells])
    print_table(
        f"A year of hourly data. Idle /assign p99: {1000 * idle:.1f} ms. First file: +{cold:.1f} s",
        ["Rows", "Format", "Import s", "/assign p99", "Export s", "/assign p99"],
        rows,
    )
