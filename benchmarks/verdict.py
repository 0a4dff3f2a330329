"""How often the verdict is confidently wrong, and how much power its cross-checks cost.

python benchmarks/verdict.py [FILE...] [--runs 200] [--period 1d] [--only WORD]

Each file adds a real series, with a lift that the plain interval finds about four times in five.
"""

import argparse
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dayflip.analysis.results import Result
from dayflip.tables.history import read_history
from dayflip.tables.layout import HistoryOptions
from dayflip.tables.table import read_table
from dayflip_sim import traps
from dayflip_sim.montecarlo import Figure, replicate
from dayflip_sim.report import print_table
from dayflip_sim.traps import HISTORY, PLANNED, Random, Trial, demand, lifted

LIFT_IN_ERRORS, PILOT_RUNS = 3.5, 10


def says(action: str) -> Callable[[Result], bool]:
    return lambda result: result.verdict.action == action


def holds(result: Result) -> bool:
    return result.metrics[0].guardrail == "passed"


class Row(NamedTuple):
    """`build` takes a generator and one of `sizes`; `wrong` says whether the answer was."""

    name: str
    build: Callable[..., Trial]
    sizes: list[tuple[float, ...]]
    wrong: Callable[[Result], bool] = says("ship")


def borrowing(rng: Random, now: float, later: float) -> Trial:
    return traps.borrowing(demand(rng), now, later).with_settings(carryover=None, period="1d")


def through_covariate(rng: Random, requests: float) -> Trial:
    return traps.through_covariate(rng, requests, 0).with_settings(min_effect=0.01)


FAULTS = [
    Row("Borrowed from tomorrow (today, tomorrow): ships", borrowing, [(0.03, -0.03), (0.1, -0.1)]),
    Row(
        "Arrives tomorrow (today, tomorrow): not shipped",
        borrowing,
        [(0, 0.05), (0, 0.15)],
        says("do_not_ship"),
    ),
    Row(
        "Cuts a covariate (requests, conversion): ships",
        traps.through_covariate,
        [(-0.03, 0.01), (-0.05, 0.02), (-0.05, 0.05), (-0.1, 0.04)],
    ),
    Row(
        "Works through a covariate (requests): no effect",
        through_covariate,
        [(0.03,), (0.04,), (0.08,)],
        says("no_effect"),
    ),
    Row(
        "Crashes, sent as nulls (lift, share of days, hours): ships",
        traps.crashing,
        [(0.03, 0.25, 6), (0.05, 0.5, 2), (0.06, 0.25, 10), (0.04, 0.3, 24)],
    ),
    Row(
        "Sours after the planned end (lift, later, days): ships",
        traps.souring,
        [(0.04, -0.15, 56), (0.04, -0.15, 8), (0.04, -0.04, 28)],
    ),
    Row(
        "Guardrail breaks after the planned end (harm, days): holds",
        traps.breaking_later,
        [(0.3, 6), (0.1, 28)],
        holds,
    ),
    Row(
        "Guardrail breaks in the smallest city (harm): holds",
        traps.harming_one_city,
        [(0.23,), (0.08,)],
        holds,
    ),
    Row(
        "A large market joins late (share, effect, days): ships",
        traps.joining_late,
        [(0.97, -0.05, 3), (0.97, -0.05, 6), (0.6, -0.08, 6)],
    ),
    Row("Hourly rates rise, the ratio falls (loss): ships", traps.shifting_mix, [(0.02,), (0.05,)]),
    Row(
        "Rare events (a day, lift = min_effect): no effect",
        traps.rare_events,
        [(0.5, 0.5), (0.5, 1), (2, 0.3)],
        says("no_effect"),
    ),
]


def fooled(row: Row, size: tuple[float, ...], period: str, rng: Random) -> bool:
    trial = row.build(rng, *size)
    return row.wrong(replace(trial, settings={"period": period} | trial.settings).run(rng).ate())


def four_null_arms(period: str, rng: Random) -> bool:
    trial = lifted(demand(rng), 0, 0, 0).with_settings(period=period)
    return any(experiment.ate().verdict.action == "ship" for experiment in trial.days(rng))


def extended_until_it_ships(period: str, rng: Random) -> bool:
    """A useless policy, given a further week whenever its verdict is inconclusive."""
    trial = lifted(demand(rng, 42), 0).with_settings(period=period, planned_days=14)
    for days, experiment in enumerate(trial.days(rng), 1):
        if days >= 14 and days % 7 == 0:
            if (action := experiment.ate().verdict.action) != "inconclusive":
                return action == "ship"
            experiment.amend("not significant yet", planned_days=days + 7)
    return False


def real_series(path: Path) -> Callable[[Random, float], Trial]:
    """Builds trials on stretches of the file's first market; a day that it lacks is unreported."""
    history = read_history(read_table(path), HistoryOptions())
    setup, series = history.setup, next(iter(history.series.values()))
    first, blank = min(series), np.full((len(setup.columns), setup.steps), np.nan)
    dates = [first + timedelta(n) for n in range((max(series) - first).days + 1)]
    days = (series.get(day, blank) for day in dates)
    values = np.array([day if day.shape == blank.shape else blank for day in days])

    def build(rng: Random, lift: float) -> Trial:
        start = int(rng.integers(len(dates) - HISTORY - PLANNED + 1))
        columns = values[None, start : start + HISTORY + PLANNED].transpose(2, 0, 1, 3)
        covariates = {name: columns[setup.columns[name]] for name in setup.covariates}
        return replace(lifted(columns[0], lift, **covariates), start=dates[start + HISTORY])

    return build


def honest(files: list[Path]) -> Iterator[tuple[str, Callable[[Random, float], Trial]]]:
    yield "Generated", lambda rng, lift: lifted(demand(rng), lift)
    yield (
        "Generated, with a strong covariate",
        lambda rng, lift: traps.through_covariate(rng, 0, lift),
    )
    yield (
        "Generated, with lost reports",
        lambda rng, lift: traps.crashing(rng, lift, 0.1, 6, any_arm=True),
    )
    yield (
        "Three cities and a guardrail",
        lambda rng, lift: traps.guarded(rng, demand(rng, sizes=(10, 4, 0.5)), lift, 0),
    )
    for path in files:
        yield path.stem, real_series(path)


def found(
    build: Callable[[Random, float], Trial], lift: float, period: str, rng: Random
) -> list[float]:
    """The relative error, whether the plain interval finds the lift, and whether it ships."""
    result = build(rng, lift).with_settings(period=period).run(rng).ate()
    return [result.se / result.baseline, result.ci[0] > 0, result.verdict.action == "ship"]


def borrowed_hours(
    build: Callable[[Random, float], Trial], gain: float, hours: int, rng: Random
) -> bool:
    """The whole gain comes out of the next `hours`, though `carryover` says 0."""
    plain = build(rng, 0)
    columns = plain.outcomes(np.zeros(plain.shape, dtype=int))
    lags = range(1, hours * plain.shape[2] // 24 + 1)
    borrowed = traps.borrowing(columns["reward"], gain, -gain, lags).outcomes
    trial = replace(plain, outcomes=lambda arms: columns | borrowed(arms))
    return trial.with_settings(period="1h").run(rng).ate().verdict.action == "ship"


def rate(hits: list[float]) -> str:
    return f"{Figure.of(100 * np.array(hits)):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--period", default="1d")
    parser.add_argument("--only", default="", help="only the rows whose name matches this pattern")
    args = parser.parse_args()
    wanted = re.compile(args.only, re.IGNORECASE).search

    jobs = [
        (f"{row.name} {size}", partial(fooled, row, size, args.period))
        for row in FAULTS
        for size in row.sizes
    ]
    jobs += [
        ("Four null arms, read daily: ships", partial(four_null_arms, args.period)),
        ("A null test extended four times: ships", partial(extended_until_it_ships, args.period)),
    ]
    markets = dict(honest(args.files))
    jobs += [
        (
            f"Hourly, borrowed from {hours} h on {name} ({gain}): ships",
            partial(borrowed_hours, markets[name], gain, hours),
        )
        for name in ["Generated", *(path.stem for path in args.files)]
        for gain, hours in ((0.02, 3), (0.04, 3), (0.08, 3), (0.15, 3), (0.15, 12))
        if args.period != "1d"
    ]
    jobs = [job for job in jobs if wanted(job[0])]
    rows = [
        [name, rate(hits)] for (name, _), hits in zip(jobs, replicate(jobs, args.runs), strict=True)
    ]
    print_table(f"Wrong answers, in percent of {args.runs} runs", ["Market", "Wrong"], rows)

    rows = []
    for name, build in markets.items():
        if not wanted(f"Honest: {name}"):
            continue
        (pilot,) = replicate([("pilot", partial(found, build, 0, args.period))], PILOT_RUNS)
        lift = LIFT_IN_ERRORS * float(np.median(np.array(pilot)[:, 0]))
        (runs,) = replicate([(name, partial(found, build, lift, args.period))], args.runs)
        _, plain, shipped = np.transpose(runs)
        rows.append([name, f"{lift:.1%}", rate(plain), rate(shipped), rate(plain - shipped)])
    header = ["Honest", "Lift", "Interval above zero", "Ships", "Cost"]
    print_table(f"Power, in percent of {args.runs} runs", header, rows)


if __name__ == "__main__":
    main()
