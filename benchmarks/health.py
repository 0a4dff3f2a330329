"""How often the health checks and the sequential decision fire, with and without cause.

python benchmarks/health.py [--runs 2000]
"""

import argparse
from functools import partial

import numpy as np

from dayflip_sim.montecarlo import Figure, replicate
from dayflip_sim.report import print_table
from dayflip_sim.scenarios import FAULTS, STRAINS, ordinary
from dayflip_sim.traps import demand, lifted

HEALTHY = {"ordinary": 1, "skewed": 1, "noisy treatment": 1, "storms": 6, "hourly": 1}
PEEKED = ["ordinary", "skewed", "trend", "level shift"]


def warned(name: str, days: int, rng: np.random.Generator) -> bool:
    if name == "hourly":
        trial = lifted(demand(rng, days), 0.05).with_settings(period="1h", planned_days=None)
        return bool(trial.run(rng).ate().warnings)
    world = STRAINS[name](ordinary(rng, days, markets=HEALTHY[name]), rng)
    return bool(world.run(rng).ate().warnings)


def found(code: str, days: int, rng: np.random.Generator) -> bool:
    world = FAULTS[code](ordinary(rng, days), rng)
    return any(warning.code == code for warning in world.run(rng).ate().warnings)


def ever_decided(name: str, days: int, rng: np.random.Generator) -> bool:
    """With no effect, whether any day's sequential interval left out zero."""
    world = STRAINS[name](ordinary(rng, days, lift=0), rng)
    intervals = [point.sequential_ci for point in world.run(rng).analysis().timeline()]
    return any(not low <= 0 <= high for low, high in filter(None, intervals))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs = parser.parse_args().runs
    for title, job, names, lengths in (
        ("Healthy experiments with any warning", warned, HEALTHY, (28, 56)),
        ("Planted faults found", found, FAULTS, (28, 56)),
        ("False decisions when read every day", ever_decided, PEEKED, (100,)),
    ):
        jobs = [(f"{name} {n}", partial(job, name, n)) for name in names for n in lengths]
        rates = (f"{Figure.of(100 * np.array(hits)):.1f}" for hits in replicate(jobs, runs))
        print_table(
            f"{title}, in percent of {runs} runs",
            ["", *(f"{days} days" for days in lengths)],
            [[name, *(next(rates) for _ in lengths)] for name in names],
        )
