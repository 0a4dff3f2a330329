"""The dispatch simulator against the authors' figures, and what its covariate is worth.

python benchmarks/dispatch.py [--runs 600]
"""

import argparse
import time
from itertools import islice

import numpy as np

from dayflip_sim.designs import Setting, headline, run_engine, unadjusted
from dayflip_sim.environments.dispatch import Dispatch
from dayflip_sim.montecarlo import Figure, replicate
from dayflip_sim.report import print_table

# The mean reward of control and of treatment, in 250 days an arm of the code of Li et al.
AUTHORS = {25: (12.9, 14.6), 50: (20.2, 22.5)}
DAYS = 1000


def levels(drivers: int, arm: int) -> list[str]:
    days = Dispatch((drivers, drivers)).days(np.random.default_rng(0))
    next(days)  # Learns the value table, which is done once.
    start = time.process_time()
    means = [day.play(arm)["reward"].mean() for day in islice(days, DAYS)]
    cost, theirs = (time.process_time() - start) / DAYS, AUTHORS[drivers][arm]
    return [
        str(drivers),
        ("control", "treatment")[arm],
        f"{Figure.of(means):.2f}",
        f"{np.std(means):.2f}",
        f"{theirs} ({np.mean(means) / theirs - 1:+.1%})",
        f"{1000 * cost:.2f}",
    ]


def gain(drivers: int, runs: int) -> list[str]:
    market = Dispatch((drivers, drivers))

    def both(rng: np.random.Generator) -> tuple[float, float]:
        experiment = run_engine(Setting(market, 50), rng)
        return headline(experiment).value, unadjusted(experiment).value

    (estimates,) = replicate([(str(market), both)], runs)
    ours, plain = (np.array(estimates).T - market.truth().effect) ** 2
    ratio = ours.mean() / plain.mean()
    # The delta method, run by run: both estimates come from the same days.
    error = Figure.of(ours - ratio * plain).se / plain.mean()
    figures = Figure.of(ours), Figure.of(plain), Figure(ratio, error)
    return [str(drivers), *(f"{figure:.3f}" for figure in figures)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=600)
    runs = parser.parse_args().runs
    print_table(
        f"{DAYS} days an arm",
        ["Drivers", "Arm", "Mean", "Daily SD", "Authors' mean (gap)", "CPU ms a day"],
        [levels(drivers, arm) for drivers in AUTHORS for arm in (0, 1)],
    )
    print_table(
        f"MSE at 50 days, {runs} runs",
        ["Drivers", "dayflip", "Difference in means", "Ratio"],
        [gain(drivers, runs) for drivers in AUTHORS],
    )
