"""Coverage and bias of the headline interval, in markets made to strain it.

python benchmarks/coverage.py [--runs 2000] [--history 0] [--only NAME ...]
"""

import argparse
from functools import partial

import numpy as np

from dayflip_sim.montecarlo import Figure, replicate
from dayflip_sim.report import print_table
from dayflip_sim.scenarios import STRAINS, ordinary

MARKETS = {"storms": 6}


def run(name: str, days: int, history: int, rng: np.random.Generator) -> tuple[float, bool]:
    """The error against the effect on the days that were run, and whether the interval held it."""
    world = STRAINS[name](ordinary(rng, days, history, MARKETS.get(name, 1)), rng)
    result, truth = world.run(rng).ate(), world.effect
    if result.metrics:
        control, treated = (world.mean("trips", a) / world.mean("requests", a) for a in (0, 1))
        result, truth = result.metrics[0], treated - control
    return result.estimate - truth, result.ci[0] <= truth <= result.ci[1]


def cell(runs: list[tuple[float, bool]]) -> str:
    errors, covered = np.array(runs).T
    return f"{Figure.of(100 * covered):.1f}, {errors.mean() / errors.std():+.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--history", type=int, default=0)
    parser.add_argument("--days", type=int, nargs="+", default=[8, 14, 28, 100])
    parser.add_argument("--only", nargs="+", choices=STRAINS, default=list(STRAINS))
    options = parser.parse_args()
    jobs = [
        (f"{name} {days}", partial(run, name, days, options.history))
        for name in options.only
        for days in options.days
    ]
    cells = iter(map(cell, replicate(jobs, options.runs)))
    print_table(
        f"Coverage in percent, and bias in standard deviations of the error; {options.runs} runs",
        ["Market", *(f"{days} days" for days in options.days)],
        [[name, *(next(cells) for _ in options.days)] for name in options.only],
    )
