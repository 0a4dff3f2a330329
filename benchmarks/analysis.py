"""How the first result after a new day grows with days and with markets, in memory.

python benchmarks/analysis.py
"""

import time
import tracemalloc
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from dayflip.experiments.local import LocalExperiment
from dayflip_sim.report import print_table
from dayflip_sim.scenarios import ordinary
from dayflip_sim.traps import lifted


def experiment(days: int, markets: int, metrics: int) -> LocalExperiment:
    """With 24 steps a day, a covariate, and metrics of which the last is a ratio."""
    rng = np.random.default_rng(0)
    world = ordinary(rng, days, markets=markets, steps=24)
    names = [f"metric {number}" for number in range(metrics)]
    columns = {name: world.reward + rng.normal(0, 5, world.reward.shape) for name in names}
    listed = [{"id": name, "per": "reward" if name == names[-1] else None} for name in names]
    settings = world.settings | {"metrics": listed}
    return replace(world, control=world.control | columns, settings=settings).run(rng)


def hourly(days: int, markets: int, metrics: int) -> LocalExperiment:
    """With 48 steps a day, a covariate, 56 days of history, and periods of an hour."""
    rng = np.random.default_rng(0)
    world = ordinary(rng, days, history=56, markets=markets, steps=48)
    trial = lifted(world.reward, 0.05, rain=world.control["rain"])
    return trial.with_settings(period="1h", planned_days=None).run(rng)


def measure(played: LocalExperiment) -> tuple[float, float]:
    """Seconds, the least of three, and peak megabytes."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        played.ate()
        seconds.append(time.process_time() - start)
    tracemalloc.start()
    played.ate()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak / 1e6


if __name__ == "__main__":
    rows = []
    with threadpool_limits(1):
        for period, build, shapes in (
            ("1d", experiment, [(100, 1, 0), (1000, 1, 0)]),
            ("1d", experiment, [(180, 50, 5), (180, 200, 5)]),
            ("1h", hourly, [(28, 1, 0), (280, 1, 0), (28, 50, 0)]),
        ):
            costs = [measure(build(*shape)) for shape in shapes]
            rows += [
                [
                    period,
                    *map(str, shape),
                    f"{1000 * cost:.0f}",
                    f"{cost / costs[0][0]:.1f}×",
                    f"{peak:.0f}",
                ]
                for shape, (cost, peak) in zip(shapes, costs, strict=True)
            ]
    print_table(
        "First result", ["Period", "Days", "Markets", "Metrics", "CPU ms", "Ratio", "Peak MB"], rows
    )
