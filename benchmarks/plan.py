"""A plan's predicted power, against how often full replays really find the lift.

python benchmarks/plan.py [FILE...] [--lift 5%] [--runs 300] [--seed 0]

Without files it uses generated years of hourly data.
"""

import argparse
import time
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from dayflip.planning.plan import Goal, Plan, make_plan
from dayflip.planning.replay import replay, span
from dayflip.tables.history import History, read_history
from dayflip.tables.layout import HistoryOptions
from dayflip.tables.table import read_table
from dayflip_sim.montecarlo import Figure, replicate
from dayflip_sim.report import print_table
from dayflip_sim.scenarios import STRAINS, ordinary


def generated_year(name: str, seed: int) -> bytes:
    rng = np.random.default_rng([seed, len(name)])
    world = STRAINS[name](ordinary(rng, days=365, steps=24), rng)
    times = np.datetime64("2025-01-06", "us") + np.arange(365 * 24) * np.timedelta64(1, "h")
    columns = {column: values.ravel() for column, values in world.control.items()}
    return pl.DataFrame({"timestamp": times, **columns}).write_csv().encode()


def found(history: History, plan: Plan, days: int, rng: np.random.Generator) -> bool:
    first, length = span(history.series)
    start = first + timedelta(int(rng.integers(plan.history_days, length - days + 1)))
    config = history.setup.model_copy(update={"seed": int(rng.integers(2**63))})
    *_, experiment = replay(
        config, history.series, start, days=days, history=plan.history_days, lift=plan.lift
    )
    interval = experiment.ate().ci
    return interval is not None and interval[0] > 0


def check(name: str, content: bytes, goal: Goal, runs: int) -> list[list[str]]:
    started = time.process_time()
    history = read_history(read_table(content), HistoryOptions())
    plan = make_plan(history.setup, history.series, goal)
    seconds = time.process_time() - started
    cases = [(f"{row.days}", row.days, row.power) for row in plan.durations if row.days in (14, 28)]
    needed = plan.days_needed or np.inf
    if plan.durations[0].days < needed <= span(history.series)[1] - plan.history_days:
        cases.append((f"{needed} (needed)", needed, plan.power))
    jobs = [(f"{name} {days}", partial(found, history, plan, days)) for _, days, _ in cases]
    rows = []
    for (label, _, power), outcomes in zip(cases, replicate(jobs, runs), strict=True):
        full = Figure.of(100 * np.array(outcomes))
        figures = [f"{100 * power:.0f}", f"{full:.0f}", f"{100 * power - full.value:+.0f}"]
        rows.append([name, f"{seconds:.1f}", label, *figures])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--lift", default="5%")
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    files = {path.stem: path.read_bytes() for path in options.files} or {
        name: generated_year(name, options.seed) for name in ("ordinary", "trend", "level shift")
    }
    goal = Goal(lift=options.lift, seed=options.seed)
    print_table(
        f"Power, in percent, to find a lift of {goal.lift:.1%}",
        ["Series", "Plan's CPU s", "Days", "Predicted", "Full replays", "Gap"],
        [
            row
            for name, content in files.items()
            for row in check(name, content, goal, options.runs)
        ],
    )
