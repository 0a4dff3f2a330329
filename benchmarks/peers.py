"""Error on real series against cluster-experiments, which must be installed with scikit-learn.

python benchmarks/peers.py FILE... [--runs 400] [--reward COLUMN] [--covariates A,B]

A run takes 28 real days from a random date, after 56 of history, and multiplies the treated days'
reward by 1.05. The peer gets the same days, markets and covariates, in eight set-ups: days
balanced overall or within weekdays; adjusted for nothing but the market, for covariates and
weekday, for a forecast learned from the history (CUPAC), or for that and the weekend.
Strict alternation, which is not randomised, is scored by its difference in means.
"""

import argparse
import warnings
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from cluster_experiments import OLSAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor

from dayflip.design.trajectory import Series
from dayflip.tables.history import History, read_history
from dayflip.tables.layout import HistoryOptions
from dayflip.tables.table import read_table
from dayflip_sim.montecarlo import Figure, replicate
from dayflip_sim.replay import Replay
from dayflip_sim.report import print_table

DAYS, HISTORY, LIFT = 28, 56, 0.05


def steps_frame(series: Series, start: date) -> pd.DataFrame:
    """A row a step, with the covariates as x1, x2, … and gaps filled by their neighbours."""
    frames = [
        pd.DataFrame(own[day].T)
        .add_prefix("x")
        .assign(market=market, offset=offset, weekday=day.weekday())
        for market, own in enumerate(series.values())
        for offset in range(-HISTORY, DAYS)
        if (day := start + timedelta(offset)) in own
    ]
    frame = pd.concat(frames).reset_index(names="step").rename(columns={"x0": "reward"})
    return frame.interpolate(limit_direction="both")


def peer_errors(steps: pd.DataFrame, rng: np.random.Generator) -> dict[str, float]:
    covariates = list(steps.filter(regex=r"^x\d"))
    past, days = steps[steps.offset < 0], steps[steps.offset >= 0]
    inputs = ["market", "step", "weekday", *covariates]
    forest = HistGradientBoostingRegressor(random_state=0).fit(past[inputs], past.reward)
    days = days.assign(forecast=forest.predict(days[inputs]))
    days = days.groupby(["market", "offset"], as_index=False).mean()
    days = days.assign(weekend=days.weekday // 5)
    dummies = {
        name: pd.get_dummies(days[name].astype(int), prefix=name, drop_first=True, dtype=float)
        for name in ("market", "weekday")
    }
    days = days.join(list(dummies.values()))
    varying = [name for name in covariates if days[name].nunique() > 1]
    adjustments = {
        "nothing": [],
        "covariates": [*varying, *dummies["weekday"]],
        "CUPAC": ["forecast"],
        "CUPAC and weekend": ["forecast", "weekend"],
    }
    errors = {}
    for design, strata in {"balanced": ["market"], "by weekday": ["market", "weekday"]}.items():
        shuffled = days.sample(frac=1, random_state=rng)
        treated = shuffled.groupby(strata).cumcount() % 2
        data = shuffled.assign(
            target=shuffled.reward * (1 + LIFT * treated), treatment=np.where(treated, "B", "A")
        )
        for name, columns in adjustments.items():
            analysis = OLSAnalysis(covariates=[*columns, *dummies["market"]])
            errors[f"{design}, {name}"] = (
                analysis.get_point_estimate(data) / days.reward.mean() - LIFT
            )
    return errors


def run(history: History, rng: np.random.Generator) -> dict[str, float]:
    warnings.simplefilter("ignore")
    config, series, _ = history
    start, seed = Replay(config, series, DAYS, HISTORY).start(rng), int(rng.integers(2**63))

    def play(lift: float, **settings: float):
        changed = Replay(config.model_copy(update=settings), series, DAYS, HISTORY, lift)
        return changed.play(start, seed).analysis()

    untouched = play(0).panel
    means, live = untouched.means(config.reward), untouched.live
    level, odd = np.nanmean(means[live]), (untouched.dates + seed % 2) % 2 == 1
    alternated = (1 + LIFT) * np.nanmean(means[live & odd]) - np.nanmean(means[live & ~odd])
    ours, even = play(LIFT).result(), play(LIFT, min_probability=0.5).result()
    return peer_errors(steps_frame(series, start), rng) | {
        "dayflip": ours.estimate / level - LIFT,
        "fixed 1/2": even.estimate / level - LIFT,
        "alternated": alternated / level - LIFT,
        "covered": float(ours.ci[0] <= LIFT * level <= ours.ci[1]),
    }


def summary(runs: list[dict[str, float]]) -> list[str]:
    frame = pd.DataFrame(runs)
    covered, squares = frame.pop("covered"), (100 * frame) ** 2
    ours, even, alternated = map(squares.pop, ["dayflip", "fixed 1/2", "alternated"])
    best = squares.mean().idxmin()
    return [
        f"{Figure.of(ours):.1f}",
        f"{Figure.of(squares[best]):.1f} ({best})",
        f"{squares[best].mean() / ours.mean():.2f}×",
        f"{Figure.of(100 * covered):.1f}",
        f"{ours.mean() / even.mean():.3f}",
        f"{Figure.of(alternated):.1f}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--reward")
    parser.add_argument("--covariates")
    options = parser.parse_args()
    layout = HistoryOptions(reward=options.reward, covariates=options.covariates)
    jobs = [(f.name, partial(run, read_history(read_table(f), layout))) for f in options.files]
    print_table(
        f"MSE in squared percent, {options.runs} runs",
        ["Series", "dayflip", "Best peer", "Gain", "Coverage", "÷ fixed 1/2", "Alternating"],
        [[job[0], *summary(r)] for job, r in zip(jobs, replicate(jobs, options.runs), strict=True)],
    )
