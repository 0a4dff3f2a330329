"""The all-day effect on the dispatch grid, estimated from days that flip a coin at every step."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dayflip import ope
from dayflip_sim.environments.dispatch import STEPS, Dispatch
from dayflip_sim.montecarlo import Figure, replicate
from dayflip_sim.ope.tables import root_mean_square
from dayflip_sim.report import print_table

DAYS = (64, 512, 4096)
BINS = 4
ESTIMATORS = ("wdr", "w-mis", "w-mdr", "tmis")
NAMES = ("difference in means", "rest of the day", *ESTIMATORS)


class Row(NamedTuple):
    days: int
    name: str
    estimate: Figure
    rmse: Figure
    coverage: float
    warned: float


def run(sizes: Sequence[int], runs: int, seed: int, workers: int | None) -> tuple[float, list[Row]]:
    """The true effect, and a row for each number of days and estimator."""
    truth = Dispatch().truth().effect
    jobs = [(f"coin-flip dispatch {days}", partial(_one_run, days)) for days in sizes]
    rows = []
    for days, outcome in zip(sizes, replicate(jobs, runs, seed, workers), strict=True):
        for name, (value, low, high, warned) in zip(
            NAMES, np.transpose(outcome, (1, 2, 0)), strict=True
        ):
            covered = np.mean((low <= truth) & (truth <= high))
            error = root_mean_square(value - truth)
            rows.append(Row(days, name, Figure.of(value), error, covered, warned.mean()))
    return truth, rows


def _one_run(days: int, rng: np.random.Generator) -> list[list[float]]:
    arms = rng.integers(2, size=(days, STEPS))
    played = [day.play(each) for each, day in zip(arms, Dispatch().days(rng), strict=False)]
    reward, orders, drivers = (
        np.array([day[name] for day in played]) for name in ("reward", "orders", "drivers")
    )
    states = ope.discretize(orders, drivers, bins=BINS)
    control, treatment = (np.tile(row, (BINS**2, 1)) for row in np.eye(2))
    results = ope.compare(
        states, arms, reward / STEPS, np.full(arms.shape, 0.5), treatment, control, 1, ESTIMATORS
    ).difference
    # Treated steps less control steps: in their own reward, and in all that is still to come.
    centred = reward - reward.mean(axis=0)
    outcomes = centred, centred[:, ::-1].cumsum(axis=1)[:, ::-1]
    plain = (Figure.of((outcome * (4 * arms - 2)).mean(axis=1)) for outcome in outcomes)
    return [
        *([value, value - 1.96 * se, value + 1.96 * se, False] for value, se in plain),
        *([each.value, *each.ci, bool(each.warnings)] for each in results.values()),
    ]


def show(truth: float, rows: Sequence[Row], runs: int) -> None:
    print_table(
        f"Dispatch randomised at every step, {runs} runs. The all-day effect is {truth:.2f}.",
        ["Days", "Estimator", "Mean estimate", "Off by", "RMSE", "Coverage", "Warned"],
        (
            [
                str(row.days),
                row.name,
                f"{row.estimate:.2f}",
                f"{row.estimate.value / truth - 1:+.0%}",
                f"{row.rmse.value:.2f}",
                f"{row.coverage:.0%}",
                f"{row.warned:.0%}",
            ]
            for row in rows
        ),
    )
