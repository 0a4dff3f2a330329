"""Off-policy evaluation on large logs, through the command, Python and HTTP.

python benchmarks/ope_scale.py
"""

import json
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import polars as pl

from dayflip import ope
from dayflip_sim.report import print_table

DAYFLIP = [sys.executable, "-m", "dayflip"]
STATES, ACTIONS = 100, 4
TARGET = np.random.default_rng(0).dirichlet([5] * ACTIONS, STATES)


def arrays(episodes: int, steps: int) -> dict[str, np.ndarray]:
    rng, shape = np.random.default_rng(0), (episodes, steps)
    actions = rng.integers(ACTIONS, size=shape)
    states = (actions.cumsum(axis=1) - actions + rng.integers(STATES, size=(episodes, 1))) % STATES
    return {
        "states": states,
        "actions": actions,
        "rewards": rng.normal(states / STATES),
        "propensities": np.full(shape, 1 / ACTIONS),
    }


def write(folder: Path, episodes: int, steps: int, uneven: bool) -> None:
    """Shuffled rows, with names for episodes, states and actions, and the target both ways."""
    log = {name: values.ravel() for name, values in arrays(episodes, steps).items()}
    episode, step = np.divmod(np.arange(episodes * steps), steps)
    if uneven:
        # Each pair of episodes is cut at another place.
        cut, step = episode // 2 % steps + 1, step + episode % 2 * steps
        episode, step = episode // 2 * 2 + (step >= cut), step - cut * (step >= cut)
    moves = [f"move{action}" for action in range(ACTIONS)]
    frame = pl.select(
        episode=pl.format("trip-{}", pl.Series(episode)),
        step=step,
        state=pl.format("zone-{}", pl.Series(log["states"])),
        action=pl.Series(moves).gather(log["actions"]),
        reward=log["rewards"],
        propensity=log["propensities"],
        **{f"new_{move}": TARGET[log["states"], index] for index, move in enumerate(moves)},
    )
    frame.sample(fraction=1, shuffle=True, seed=0).write_parquet(folder / "log.parquet")
    policy = pl.DataFrame(TARGET, moves).with_columns(state=pl.format("zone-{}", pl.row_index()))
    policy.write_csv(folder / "policy.csv")


def command(folder: Path, episodes: int, steps: int, uneven: bool, target: str) -> list[str]:
    # In a process of its own, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(write, folder, episodes, steps, uneven).result()
    arguments = [*DAYFLIP, "ope", "log.parquet", "--target", target]
    start = time.perf_counter()
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit("dayflip ope failed.")
    shape = f"{episodes:,} × {steps:,}{', uneven' * uneven}"
    figures = seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
    return [shape, target, *(f"{figure:.2f}" for figure in figures)]


def python(episodes: int, steps: int) -> list[str]:
    log, times = arrays(episodes, steps), []
    for estimators in (None, ["w-mdr"]):
        start = time.process_time()
        ope.evaluate(**log, target=TARGET, estimators=estimators)
        times.append(f"{time.process_time() - start:.3f}")
    return [f"{episodes:,} × {steps:,}", *times]


@contextmanager
def serving(folder: Path) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["serve", "--port", str(port), "--database-url", f"sqlite:///{folder / 'db'}"]
    with (
        (folder / "server.log").open("w") as log,
        subprocess.Popen([*DAYFLIP, *options], stdout=log, stderr=log) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        try:
            while process.poll() is None:
                with suppress(httpx.ConnectError):
                    client.post("/experiments", json={"id": "pricing", "steps": 1})
                    break
                time.sleep(0.1)
            yield client
        finally:
            process.terminate()


def http(server: httpx.Client, episodes: int, steps: int) -> list[str]:
    log = arrays(episodes, steps) | {"target": TARGET}
    body = json.dumps({name: values.tolist() for name, values in log.items()}).encode()

    def assign() -> float:
        start = time.perf_counter()
        server.post("/assign", json={"experiment": "pricing"}).raise_for_status()
        return 1000 * (time.perf_counter() - start)

    quiet = [assign() for _ in range(300)]
    with ThreadPoolExecutor(1) as pool:
        large, during = pool.submit(server.post, "/ope", content=body), [assign()]
        while not large.done():
            during.append(assign())
            time.sleep(0.002)
    seconds = large.result().raise_for_status().elapsed.total_seconds()
    delays = (f"{np.median(each):.1f} / {max(each):.0f}" for each in (quiet, during))
    return [f"{episodes:,} × {steps:,}", f"{len(body) / 1e6:.2f}", f"{seconds:.2f}", *delays]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = [
            (1_000, 1_000, False, "policy.csv"),
            (10_000, 1_000, False, "policy.csv"),
            (10_000, 1_000, True, "columns:new_"),
        ]
        print_table(
            "dayflip ope on shuffled Parquet, all nine estimators",
            ["Episodes × steps", "Target", "Seconds", "Processor seconds", "Peak GB"],
            [command(folder, *case) for case in cases],
        )
        print_table(
            "ope.evaluate, processor seconds",
            ["Episodes × steps", "All nine", "w-mdr"],
            [python(100, 20), python(1_024, 256), python(600_000, 1)],
        )
        with serving(folder) as server:
            http(server, 2, 2)  # Starts the process that does the work.
            print_table(
                "POST /ope, and the median / longest wait for /assign in ms",
                ["Episodes × steps", "MB", "Seconds", "/assign alone", "/assign meanwhile"],
                [http(server, 100, 20), http(server, 1_024, 256), http(server, 1_000, 900)],
            )


if __name__ == "__main__":
    main()
