"""Periods of any length on real series, against cluster-experiments (install it with scikit-learn).

python benchmarks/periods.py error FILE... [--runs 100] [--arms 2] [--period auto] [--effects ...]
python benchmarks/periods.py days FILE... [--runs 60] [--lift 0.02]
python benchmarks/periods.py alarms FILE... [--runs 50] [--arms 2] [--period auto]

A run starts on a random date after 56 days of history, in hourly steps, and plants an effect that
would add 5% if the second arm ran throughout. Both sides are told the carry-over. dayflip chooses
its period from the history. The peer adjusts for a boosted forecast (CUPAC), discards the hours of
carry-over after a switch, and is given whichever of its periods and designs did best afterwards.

error   Mean squared error, coverage and bias over 14 days (28 at a period of a day), from four
        draws a run.
days    The days until a 95% interval clears zero in 80% of tests, from tests of 4 to 56 days.
alarms  How often the sequential interval ever leaves out a true zero, read daily for 28 days.
"""

import argparse
import itertools
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from cluster_experiments import ClusteredOLSAnalysis
from scipy import stats
from sklearn.ensemble import HistGradientBoostingRegressor

from dayflip.analysis.estimates import Estimate
from dayflip.analysis.measures import Measures
from dayflip.design.periods import rhythm_of
from dayflip.planning import power
from dayflip.planning.past import Past
from dayflip.planning.periods import best_rhythm
from dayflip.tables.history import read_history
from dayflip.tables.layout import HistoryOptions
from dayflip.tables.table import read_table
from dayflip_sim.montecarlo import Figure, replicate
from dayflip_sim.report import print_table

HISTORY, HOURS, LIFT, DRAWS = 56, 24, 0.05, 4
DURATIONS = 4, 7, 14, 28, 56
PEER_PERIODS = 1, 2, 3, 4, 6, 12, 24
EFFECTS = {
    "at once": [1.0],
    "peak hours": [1.0],
    "over 1 h": [0.6, 0.4],
    "over 3 h": [0.4, 0.3, 0.2, 0.1],
    "delayed": [0, 0.5, 0.5],
    "part borrowed": [1.6, -0.3, -0.3],
}
"""How much of an hour's effect comes from its own arm, from that of the hour before, and so on."""
WAYS = {"Whole days": ("1d", "at once"), "None": ("auto", "at once"), "1 h": ("auto", "over 1 h")}


def read(path: Path, arms: int) -> Past:
    options = HistoryOptions(steps=HOURS, combine="mean", day_starts_at="00:00")
    setup, series, _ = read_history(read_table(path), options)
    return Past.of(setup, series).under(arms=list("ABCDEF"[:arms]))


def planted(reward: np.ndarray, treated: np.ndarray, effect: str) -> np.ndarray:
    """(days, hours) rewards, given which hours were treated."""
    gain = LIFT * reward
    if effect == "peak hours":
        quiet = np.nansum(reward, 0).argsort()[:-4]
        gain[:, quiet] = 0
        gain *= LIFT * np.nansum(reward) / np.nansum(gain)
    felt = np.convolve(treated.ravel(), EFFECTS[effect])[: reward.size]
    return reward + gain * felt.reshape(reward.shape)


class Trial:
    """One stretch of a series. Both sides give the error and the margin, as shares of its level."""

    def __init__(self, past: Past, days: int, rng: np.random.Generator) -> None:
        self.past, self.rng = past, rng
        self.start = int(rng.integers(HISTORY, len(past) - days + 1))
        values = past.values[0, self.start - HISTORY : self.start + days]
        day, hour = np.indices(values[:, 0].shape)
        inputs = np.dstack([hour, day % 7, *values[:, 1:].transpose(1, 0, 2)])
        known = (day < HISTORY) & ~np.isnan(values[:, 0])
        model = HistGradientBoostingRegressor(random_state=0)
        model.fit(inputs[known], values[:, 0][known])
        self.reward = values[HISTORY:, 0]
        self.forecast = model.predict(np.vstack(inputs[HISTORY:])).reshape(self.reward.shape)
        self._rhythms = {}

    def panel(self, period: str, effect: str, days: int):
        past = self.past.under(period=period, carryover=f"{len(EFFECTS[effect]) - 1}h")
        play = partial(past.replay, start=self.start, rng=self.rng, history=HISTORY, lift=0.0)
        if (key := (period, past.setup.carryover)) not in self._rhythms:
            history = play(rhythm_of(past.setup, "1d"), days=0)
            self._rhythms[key] = best_rhythm(history) if period == "auto" else rhythm_of(past.setup)
        return play(self._rhythms[key], days=days)

    def ours(self, period: str, effect: str, days: int) -> tuple[float, float]:
        panel = self.panel(period, effect, days)
        live, level = panel.live, np.nanmean(panel.means(panel.setup.reward)[panel.live])
        values = panel.values.copy()
        values[live, 0] = planted(values[live, 0], panel.randomisation.actions[live] == 1, effect)
        found = Measures(replace(panel, values=values), detail=False).reward.estimate()
        if not isinstance(found, Estimate) or not level:
            return np.nan, np.nan
        low, high = found.mean.interval(0.95)
        return found.mean.value / level - LIFT, (high - low) / 2 / level

    def theirs(self, period: str, effect: str, days: int) -> dict[str, tuple[float, float]]:
        washover, arms = len(EFFECTS[effect]) - 1, len(self.past.setup.arms)
        lengths = PEER_PERIODS if period == "auto" else [rhythm_of(self.past.setup, period).steps]
        found = {}
        for length, design in itertools.product(lengths, ("balanced", "stratified")):
            if length >= 2 * washover:
                rows = self.rows(effect, days, length, self._draw(days, length, design, arms))
                found[f"{design} {length}h"] = fitted(rows)
        return found

    def rows(self, effect: str, days: int, length: int, arm: np.ndarray) -> dict[str, np.ndarray]:
        """The peer's columns, with rewards as shares of their level."""
        reward = self.reward[:days] / np.nanmean(self.reward[:days])
        target = planted(reward, arm == 1, effect).ravel()
        kept = ~np.isnan(target)
        for lag in range(1, len(EFFECTS[effect])):
            kept[lag:] &= arm[lag:] == arm[:-lag]
        cluster, forecast = np.arange(len(arm)) // length, self.forecast[:days].ravel()
        columns = {"target": target, "arm": arm, "forecast": forecast, "cluster": cluster}
        return {name: values[kept] for name, values in columns.items()}

    def _draw(self, days: int, length: int, design: str, arms: int) -> np.ndarray:
        """Each hour's arm. Strata are times of day, or weekdays if a period is a day."""
        number = np.arange(days * HOURS // length)
        strata = number % (HOURS // length if length < HOURS else 7) * (design == "stratified")
        order = np.lexsort((self.rng.random(len(number)), strata))
        return (np.argsort(order) % arms).repeat(length)


def fitted(rows: dict[str, np.ndarray]) -> tuple[float, float]:
    """The peer's clustered least squares, in NumPy for speed."""
    dummies = rows["arm"][:, None] == np.arange(1, rows["arm"].max(initial=1) + 1)
    design = np.column_stack([dummies, np.ones(len(dummies)), rows["forecast"]])
    inverse = np.linalg.pinv(design)
    slopes = inverse @ rows["target"]
    pulls = np.bincount(rows["cluster"], inverse[0] * (rows["target"] - design @ slopes))
    clusters, (count, width) = len(np.unique(rows["cluster"])), design.shape
    variance = pulls @ pulls * clusters / max(clusters - 1, 1) * (count - 1) / (count - width)
    return slopes[0] - LIFT, stats.norm.ppf(0.975) * np.sqrt(variance)


def check_against_the_library(past: Past) -> None:
    trial = Trial(past.under(arms=["A", "B"]), 14, np.random.default_rng(0))
    rows = trial.rows("over 1 h", 14, 4, trial._draw(14, 4, "balanced", 2))
    frame = pd.DataFrame(rows).assign(treatment=np.where(rows["arm"], "B", "A"))
    analysis = ClusteredOLSAnalysis(cluster_cols=["cluster"], covariates=["forecast"])
    interval = analysis.get_confidence_interval(frame, 0.05)
    error, margin = fitted(rows)
    assert np.allclose([interval.lower, interval.upper], LIFT + error + np.array([-margin, margin]))


def error_run(past: Past, period: str, effects: list[str], rng) -> list[dict]:
    days = 28 if period == "1d" else 14
    trial = Trial(past, days, rng)
    return [
        {"effect": effect, "side": side, "error": error, "margin": margin}
        for effect in effects
        for _ in range(DRAWS)
        for side, (error, margin) in (
            trial.theirs(period, effect, days) | {"ours": trial.ours(period, effect, days)}
        ).items()
    ]


def error_rows(runs: pd.DataFrame) -> list[list[str]]:
    rows = []
    for effect, frame in runs.dropna().groupby("effect", sort=False):
        squares = (100 * frame.error).pow(2).groupby(frame.side).mean()
        ours, best = frame[frame.side == "ours"], squares.drop("ours").idxmin()
        rows.append(
            [
                effect,
                f"{squares.ours:.3g}",
                f"{squares[best]:.3g} ({best})",
                f"{squares[best] / squares.ours:.1f}×",
                f"{Figure.of(100 * (ours.error.abs() <= ours.margin)):.1f}",
                f"{ours.error.mean() / ours.error.std():+.2f}",
            ]
        )
    return rows


def days_run(past: Past, rng) -> list[dict]:
    trial = Trial(past, DURATIONS[-1], rng)
    return [
        {"way": way, "days": days, "side": side, "error": error, "margin": margin}
        for way, days in itertools.product(WAYS, DURATIONS)
        for side, (error, margin) in (
            trial.theirs(*WAYS[way], days) | {"ours": trial.ours(*WAYS[way], days)}
        ).items()
    ]


def days_rows(runs: pd.DataFrame, lift: float) -> list[list[str]]:
    def needed(frame: pd.DataFrame) -> float:
        found = [
            power.detectable(power.thresholds(own.error.to_numpy(), own.margin.to_numpy()), 0.8)
            for _, own in frame.groupby("days")
        ]
        return power.days_to_detect(lift, DURATIONS, found, 1) or np.inf

    rows = []
    for way, frame in runs.groupby("way", sort=False):
        days = frame.groupby("side").apply(needed)
        best = days.drop("ours").idxmin()
        covered = (frame.error.abs() <= frame.margin).groupby(frame.side).sum()
        covered /= frame.groupby("side").error.count()
        rows.append([way, *(f"{days[s]:.0f} ({covered[s]:.0%})" for s in ("ours", best)), best])
    return rows


def alarms_run(past: Past, period: str, rng) -> list[dict]:
    panel = Trial(past, 28, rng).panel(period, "at once", 28)
    readings = (
        Measures(panel.take(panel.dates <= day), detail=False).reward
        for day in panel.dates[panel.live][3:]
    )
    alarm = any(
        found.sequential(0.95).decision != "continue"
        for reward in readings
        for arm in range(1, len(panel.setup.arms))
        if isinstance(found := reward.estimate(None, arm), Estimate)
    )
    return [{"alarm": alarm}]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["error", "days", "alarms"])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--runs", type=int)
    parser.add_argument("--arms", type=int, default=2)
    parser.add_argument("--period", default="auto")
    parser.add_argument("--effects", nargs="+", choices=EFFECTS, default=list(EFFECTS))
    parser.add_argument("--lift", type=float, default=0.02)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    run, summary, runs, headings = {
        "error": (
            lambda past, rng: error_run(past, options.period, options.effects, rng),
            error_rows,
            100,
            ["Effect", "MSE, squared %", "Best peer", "Gain", "Coverage", "Bias / SD"],
        ),
        "days": (
            days_run,
            partial(days_rows, lift=options.lift),
            60,
            ["Carry-over", "Days (coverage)", "Peer's days (coverage)", "Peer's design"],
        ),
        "alarms": (
            lambda past, rng: alarms_run(past, options.period, rng),
            lambda frame: [[f"{Figure.of(100 * frame.alarm):.1f}"]],
            50,
            ["False alarms, %"],
        ),
    }[options.measure]
    series = {path.name: read(path, options.arms) for path in options.files}
    check_against_the_library(next(iter(series.values())))
    jobs = [(name, partial(run, past)) for name, past in series.items()]
    results = replicate(jobs, options.runs or runs)
    print_table(
        f"{options.runs or runs} runs",
        ["Series", *headings],
        [
            [name, *row]
            for name, found in zip(series, results, strict=True)
            for row in summary(pd.DataFrame(itertools.chain(*found)))
        ],
    )
