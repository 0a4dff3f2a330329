"""`dayflip.analyze` on real series, against cluster-experiments (install it with scikit-learn).

python benchmarks/analyze.py error FILE... [--runs 200] [--period 2h] [--arms 2]
python benchmarks/analyze.py coverage FILE... [--runs 100] [--periods 1h,1d] [--row-a-period]
python benchmarks/analyze.py speed FILE [--runs 5]

Each FILE is a CSV of a timestamp, the reward, then any covariates, with a row an hour or finer.
A run takes a test from a random date after 56 days of history, has the peer's own splitters draw
its arms, and multiplies the reward by 1.05 under the second arm and 1.10 under a third. A test
lasts 14 days, or 12 periods an arm if that is longer (6 for periods of several days).

error     Both get the same rows. The peer adjusts for CUPAC, a gradient-boosted forecast from the
          time of day, the weekday and the covariates, and clusters its errors by period.
coverage  How often the 95% interval holds the true effect, for each design and period. With three
          arms, how often both intervals do. The files' runs are pooled.
speed     CPU seconds for 20 markets of 84 days, 56 of them history, with one thread each.
"""

import argparse
import random
import time
import warnings
from functools import partial
from pathlib import Path

import cluster_experiments as peer
import numpy as np
import pandas as pd
from cluster_experiments.cupac import CupacHandler
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import dayflip
from dayflip.errors import InvalidError
from dayflip.fields import minutes_of
from dayflip_sim.montecarlo import Figure, replicate
from dayflip_sim.report import print_table

DAY = pd.Timedelta(days=1)
HISTORY, SHORTEST_TEST, LIFT = 56 * DAY, 14 * DAY, 0.05
MARKETS = 20
RANDOM_DESIGNS = ["independent", "balanced", "stratified"]


def read_series(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path, parse_dates=[0])
    frame.columns = ["time", "reward", *(f"x{n}" for n in range(frame.shape[1] - 2))]
    return frame.assign(market="one")


def covariates_of(frame: pd.DataFrame) -> list[str]:
    return list(frame.filter(regex=r"^x\d"))


def window(series: pd.DataFrame, length: pd.Timedelta, rng) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of history, and those of the test."""
    first, last = series.time.min().ceil("D") + HISTORY, series.time.max().floor("D") - length
    start = first + DAY * rng.integers((last - first).days + 1)
    rows = series[series.time.between(start - HISTORY, start + length, inclusive="left")]
    rows = rows.assign(elapsed=rows.time - start)
    return rows[rows.time < start], rows[rows.time >= start]


def assigned(test: pd.DataFrame, design: str, period: pd.Timedelta, arms: int, rng) -> pd.DataFrame:
    """The test with its `arm`, its `cluster` and the effect. Strata are times of day, weekdays
    where a period is a day, and otherwise runs of four periods an arm."""
    names, number = list("ABC")[:arms], test.elapsed // period
    test = test.assign(cluster=pd.Timestamp(0) + test.elapsed)
    if design == "alternating":
        test = test.assign(arm=np.array(names)[(number + rng.integers(arms)) % arms])
    else:
        # The splitters use the global generators.
        random.seed(seed := int(rng.integers(2**32)))
        np.random.seed(seed)
        cycle = 7 if period == DAY else DAY / period
        test["stratum"] = number % cycle if cycle == int(cycle) else number // (4 * arms)
        splitter = {
            "independent": peer.SwitchbackSplitter,
            "balanced": peer.BalancedSwitchbackSplitter,
            "stratified": partial(
                peer.StratifiedSwitchbackSplitter, strata_cols=["stratum", "market"]
            ),
        }[design](
            time_col="cluster",
            switch_frequency=f"{period.total_seconds() / 60:.0f}min",
            cluster_cols=["cluster", "market"],
            treatments=names,
            treatment_col="arm",
        )
        test = splitter.assign_treatment_df(test)
    return test.assign(reward=test.reward * (1 + LIFT * test.arm.map(names.index)))


def ours(past: pd.DataFrame, test: pd.DataFrame, design: str, period: str) -> np.ndarray:
    """Each further arm's estimate, and the ends of its interval."""
    rows = pd.concat([past, test])
    result = dayflip.analyze(
        rows, time="time", design=design, period=period, carryover=0, covariates=covariates_of(rows)
    )
    return np.array([[arm.estimate, *(arm.ci or (None, None))] for arm in result.arms], float)


def theirs(past: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    def with_features(rows: pd.DataFrame) -> pd.DataFrame:
        clock, place = rows.time.dt, rows.market.astype("category").cat.codes
        return rows.assign(
            minute=60 * clock.hour + clock.minute, weekday=clock.day_of_week, place=place
        )

    cupac = CupacHandler(
        HistGradientBoostingRegressor(random_state=0),
        target_col="reward",
        features_cupac_model=["minute", "weekday", "place", *covariates_of(past)],
    )
    test = cupac.add_covariates(with_features(test), with_features(past))
    found = []
    for arm in sorted(set(test.arm) - {"A"}):
        analysis = peer.ClusteredOLSAnalysis(
            ["cluster", "market"], "reward", "arm", arm, [cupac.cupac_outcome_name]
        )
        fit = analysis.get_inference_results(test[test.arm.isin(["A", arm])], alpha=0.05)
        found.append([fit.ate, fit.conf_int.lower, fit.conf_int.upper])
    return np.array(found)


def totalled(rows: pd.DataFrame, period: pd.Timedelta) -> pd.DataFrame:
    """A row a period, which holds the mean of the rows that were in it."""
    elapsed = rows.elapsed // period * period
    rows = rows.assign(time=rows.time - rows.elapsed + elapsed, elapsed=elapsed)
    return rows.groupby(["market", "time", "elapsed"], as_index=False).mean()


def run(series, design, period, options, rng) -> dict[str, float]:
    """Squared errors and widths in percent of the baseline, and whether the intervals covered."""
    warnings.simplefilter("ignore")
    length = pd.Timedelta(minutes=minutes_of(period))
    periods = options.arms * (6 if length > 2 * DAY else 12)
    past, test = window(series, max(SHORTEST_TEST, periods * length), rng)
    if options.row_a_period:
        past, test = totalled(past, length), totalled(test, length)
    level, test = test.reward.mean(), assigned(test, design, length, options.arms, rng)
    try:
        found = {"ours": ours(past, test, design, period)}
    except InvalidError:
        return {"refused": 1}
    if options.measure == "error":
        found["theirs"] = theirs(past, test)
    figures, truth = {"refused": 0}, 100 * LIFT * np.arange(1, options.arms)
    for who, arms in found.items():
        if len(arms) < len(truth) or np.isnan(arms).any():
            return {"refused": 1}
        estimate, low, high = 100 * arms.T / level
        figures[f"{who} error"] = np.mean((estimate - truth) ** 2)
        figures[f"{who} width"] = np.mean(high - low)
        figures[f"{who} covered"] = 100 * float(((low <= truth) & (truth <= high)).all())
    return figures


def error(options) -> None:
    cases = [(path, design) for path in options.files for design in RANDOM_DESIGNS]
    jobs = [
        (path.name, partial(run, read_series(path), design, options.period, options))
        for path, design in cases
    ]
    rows, gains = [], []
    for (path, design), runs in zip(
        cases, replicate(jobs, options.runs, workers=options.workers), strict=True
    ):
        mean = pd.DataFrame(runs).mean()
        gains.append([mean[f"theirs {what}"] / mean[f"ours {what}"] for what in ("error", "width")])
        rows.append(
            [
                *(path.stem, design, f"{mean['ours error']:.2f}", f"{mean['theirs error']:.2f}"),
                *(f"{gains[-1][0]:.1f}×", f"{1 / gains[-1][1]:.2f}"),
                *(f"{mean[f'{who} covered']:.1f}" for who in ("ours", "theirs")),
                f"{mean['refused']:.1%}",
            ]
        )
    gain, narrowing = np.exp(np.log(gains).mean(0))
    rows.append(["Geometric mean", "", "", "", f"{gain:.1f}×", f"{1 / narrowing:.2f}", "", "", ""])
    print_table(
        f"MSE in squared percent; {options.arms} arms, periods of {options.period},"
        f" {options.runs} runs",
        ["Series", "Design", "dayflip", "Peer", "Gain", "Width", "Covers", "Peer's", "No result"],
        rows,
    )


def coverage(options) -> None:
    designs, every = options.designs.split(","), list(map(read_series, options.files))
    rows = []
    for period in options.periods.split(","):
        rows.append([period])
        for design in designs:
            jobs = [
                (f"{path.name} {design} {period}", partial(run, series, design, period, options))
                for path, series in zip(options.files, every, strict=True)
            ]
            runs = replicate(jobs, options.runs, workers=options.workers)
            runs = pd.concat(map(pd.DataFrame, runs))
            cell = f"{Figure.of(runs['ours covered'].dropna()):.1f}" if runs.shape[1] > 1 else ""
            rows[-1].append(
                cell + f" ({runs.refused.sum()} with no result)" * bool(runs.refused.any())
            )
    title = f"Coverage in percent; {options.arms} arms, {options.runs * len(every)} runs a cell"
    print_table(title, ["Period", *designs], rows)


def speed(options) -> None:
    rng, period = np.random.default_rng(0), pd.Timedelta(minutes=minutes_of(options.period))
    past, test = (
        pd.concat(
            [
                rows.assign(market=f"m{n}", reward=rng.poisson(rows.reward * (1 + n) / 4) * 1.0)
                for n in range(MARKETS)
            ],
            ignore_index=True,
        )
        for rows in window(read_series(options.files[0]), 28 * DAY, rng)
    )
    test = assigned(test, "independent", period, options.arms, rng)
    calls = partial(ours, past, test, "independent", options.period), partial(theirs, past, test)
    seconds = np.empty((1 + options.runs, 2))
    with threadpool_limits(1):
        for turn, which in np.ndindex(seconds.shape):
            began = time.process_time()
            calls[which]()
            seconds[turn, which] = time.process_time() - began
    # The first turn pays for imports.
    own, other = np.median(seconds[1:], axis=0)
    print_table(
        f"Median CPU seconds for {len(past) + len(test):,} rows",
        ["dayflip", "Peer", "Ratio"],
        [[f"{own:.2f}", f"{other:.2f}", f"{own / other:.2f}"]],
    )


if __name__ == "__main__":
    measures = {"error": (error, 200), "coverage": (coverage, 100), "speed": (speed, 5)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=measures)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, help="For each file, design and period.")
    parser.add_argument("--arms", type=int, choices=[2, 3], default=2)
    parser.add_argument("--period", default="2h")
    parser.add_argument("--periods", default="1h,2h,7h,1d,36h,7d")
    parser.add_argument("--designs", default=",".join([*RANDOM_DESIGNS, "alternating"]))
    parser.add_argument("--row-a-period", action="store_true", help="Average each period's rows.")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    measure, usual_runs = measures[arguments.measure]
    arguments.runs = arguments.runs or usual_runs
    measure(arguments)
