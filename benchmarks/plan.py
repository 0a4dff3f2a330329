"""A plan's predicted power, against how often full replays really ship the lift.

python benchmarks/plan.py [FILE...] [--lift 3%] [--carryover 1h] [--period 2h] [--arms 2]
    [--runs 300] [--seed 0]

Without files it uses generated years of hourly data.
"""

import argparse
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from dayflip.experiments.config import Config
from dayflip.planning.goal import Goal, Plan
from dayflip.planning.plan import make_plan
from dayflip.planning.trials import SHORTEST
from dayflip.tables.history import History, read_history
from dayflip.tables.layout import HistoryOptions
from dayflip.tables.table import read_table
from dayflip_sim.montecarlo import Figure, replicate
from dayflip_sim.replay import Replay
from dayflip_sim.report import print_table
from dayflip_sim.scenarios import STRAINS, ordinary


class Case(NamedTuple):
    carryover: str | None
    period: str
    days: int
    power: float
    """As the plan predicts it."""


def generated_year(name: str, seed: int) -> bytes:
    rng = np.random.default_rng([seed, len(name)])
    world = STRAINS[name](ordinary(rng, days=365, steps=24), rng)
    times = np.datetime64("2025-01-06", "us") + np.arange(365 * 24) * np.timedelta64(1, "h")
    columns = {column: values.ravel() for column, values in world.control.items()}
    return pl.DataFrame({"timestamp": times, **columns}).write_csv().encode()


def shipped(history: History, plan: Plan, case: Case, rng: np.random.Generator) -> bool:
    """The whole loop, with its allocation, to the verdict at the planned end."""
    settings = {"period": case.period, "carryover": case.carryover, "planned_days": case.days}
    config = Config(id="check", **plan.settings | settings)
    replay = Replay(config, history.series, case.days, plan.history_days, plan.lift)
    played = replay.play(replay.start(rng), int(rng.integers(2**63)))
    return played.ate().verdict.action == "ship"


def cases(plan: Plan) -> list[Case]:
    """Two of the replayed lengths, then the days needed with each carry-over, where they fit."""
    rows = [row for row in plan.durations if 14 <= row.days <= 30]
    found = [Case(plan.carryover, plan.period, row.days, row.power) for row in rows]
    return found + [
        Case(other.carryover, other.period, other.days_needed, plan.power)
        for other in plan.carryovers
        if SHORTEST < (other.days_needed or 0) <= plan.durations[-1].days
    ]


def check(name: str, content: bytes, goal: Goal, runs: int) -> list[list[str]]:
    started = time.process_time()
    history = read_history(read_table(content), HistoryOptions())
    plan = make_plan(history.setup, history.series, goal)
    seconds = time.process_time() - started
    jobs = [(f"{name} {case}", partial(shipped, history, plan, case)) for case in cases(plan)]
    rows = []
    for case, outcomes in zip(cases(plan), replicate(jobs, runs), strict=True):
        full, power = Figure.of(100 * np.array(outcomes)), 100 * case.power
        labels = [name, f"{seconds:.1f}", case.carryover or "-", case.period, str(case.days)]
        rows.append([*labels, f"{power:.0f}", f"{full:.0f}", f"{power - full.value:+.0f}"])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--lift", default="3%")
    parser.add_argument("--carryover")
    parser.add_argument("--period")
    parser.add_argument("--arms", default="2")
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    paths, runs = options.pop("files"), options.pop("runs")
    goal = Goal(**options)
    files = {path.stem: path.read_bytes() for path in paths} or {
        name: generated_year(name, goal.seed) for name in ("ordinary", "trend", "level shift")
    }
    print_table(
        f"Power, in percent, to ship a lift of {goal.lift:.1%}",
        ["Series", "Plan's CPU s", "Carry-over", "Period", "Days", "Predicted", "Shipped", "Gap"],
        [row for name, content in files.items() for row in check(name, content, goal, runs)],
    )
