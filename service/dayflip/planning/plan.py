"""How many days a test needs, from replays of a market's own history.

Each replay gives an interval (low, high) for a known lift L. The interval moves with the lift, so
it would have cleared zero at any lift above L − low; with the arms swapped, above high − L. Power
is the share of those thresholds below a lift, and the smallest detectable lift is their quantile.
"""

import math
from collections.abc import Callable
from datetime import date, timedelta

import numpy as np
from pydantic import Field, field_validator
from scipy import special
from threadpoolctl import threadpool_limits

from dayflip.design.setup import Setup
from dayflip.design.trajectory import Series, aligned, mostly_missing
from dayflip.errors import InvalidError, TooLargeError
from dayflip.fields import Record, Settings
from dayflip.planning.replay import replay, span
from dayflip.stats.arrays import Floats, present_mean
from dayflip.stats.profile import fill_steps

DURATIONS = (8, 14, 28, 56, 112)
MIN_DAYS = 28
LONGEST_GAP = 14
LONGEST_PLAN = 3650
# Market-days to replay by default, history included: about ten seconds' work.
BUDGET = 40_000
# With fewer runs, a predicted power could be ten points out.
RUNS = (60, 200)

Progress = Callable[[int, int], None]


class Goal(Settings):
    lift: float = Field(0.05, gt=-1, le=10, description="The effect to find, such as 3% or 0.03.")
    power: float = Field(0.8, ge=0.5, le=0.95, description="The wanted chance of finding it.")
    level: float = Field(0.95, ge=0.8, le=0.999, description="The confidence level.")
    history_days: int = Field(
        56, ge=0, le=365, description="Days of history that the experiment will start with."
    )
    runs: int | None = Field(
        None, ge=10, le=2000, description="Replays of each duration; by default 60 to 200."
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Fixes the replays' draws.")

    @field_validator("lift", "power", "level", mode="before")
    @classmethod
    def _share(cls, value: object) -> object:
        if isinstance(value, str) and value.strip().endswith("%"):
            return float(value.strip()[:-1]) / 100
        if isinstance(value, str | int | float) and abs(float(value)) >= 1:
            raise ValueError(f"write {value}% or {float(value) / 100:g}")
        return value

    @field_validator("lift")
    @classmethod
    def _some(cls, lift: float) -> float:
        if lift == 0:
            raise ValueError("no test finds a lift of zero")
        return lift


class Duration(Record):
    days: int
    detectable: float | None
    """The smallest lift found with the wanted power; null if too many replays gave no result."""
    power: float
    """For the lift asked about."""
    plain_detectable: float | None
    plain_power: float


class Plan(Record):
    """`plain` alternates arms by day and compares neighbouring days by a paired t test."""

    sentence: str
    lift: float
    power: float
    level: float
    days_needed: int | None
    """Null if it is over ten years."""
    plain_days_needed: int | None
    days_saved: int | None
    durations: list[Duration]
    """Those replayed. Past the last, the detectable lift is taken to fall as 1/√days."""
    first: date
    last: date
    """The stretch of the history that was replayed."""
    history_days: int
    runs: int


def make_plan(
    config: Setup,
    series: Series,
    goal: Goal,
    progress: Progress | None = None,
    *,
    max_work: float = math.inf,
) -> Plan:
    """`max_work` is the most market-days that may be replayed."""
    series = _longest_stretch(series)
    first, length = span(series)
    history = min(goal.history_days, length // 3)
    # Leave room for the replays to start on different dates.
    durations = [days for days in DURATIONS if days <= 0.8 * (length - history)]
    work = len(series) * sum(history + days for days in durations)
    runs = goal.runs or int(np.clip(BUDGET / work, *RUNS))
    if runs * work > max_work:
        raise TooLargeError(
            f"The plan would replay {runs * work:,} market-days; the limit here is {max_work:,}."
            " Ask for fewer runs or one market, or run `dayflip plan`.",
            "runs",
        )
    with threadpool_limits(1):
        ours = _replayed(config, series, goal, durations, history, runs, progress)
    daily = _daily_totals(config, series)[history:]
    plain = [_alternated(daily, days, goal) for days in durations]

    rows = [
        Duration(
            days=days,
            detectable=_detectable(own, goal),
            power=np.mean(own < abs(goal.lift)),
            plain_detectable=_detectable(other, goal),
            plain_power=np.mean(other < abs(goal.lift)),
        )
        for days, own, other in zip(durations, ours, plain, strict=True)
    ]
    needed = days_to_detect(abs(goal.lift), durations, [row.detectable for row in rows])
    plainly = days_to_detect(abs(goal.lift), durations, [row.plain_detectable for row in rows])
    return Plan(
        sentence=_sentence(goal, needed, plainly, durations[-1]),
        lift=goal.lift,
        power=goal.power,
        level=goal.level,
        days_needed=needed,
        plain_days_needed=plainly,
        days_saved=plainly - needed if plainly and needed else None,
        durations=rows,
        first=first,
        last=first + timedelta(length - 1),
        history_days=history,
        runs=runs,
    )


def days_to_detect(lift: float, durations: list[int], detectable: list[float | None]) -> int | None:
    """The even number of days from which `lift` stays detectable, by log-log interpolation.

    >>> days_to_detect(0.1, [8, 32], [0.2, 0.05]), days_to_detect(0.025, [8, 32], [0.2, 0.05])
    (16, 128)
    """
    lifts = [math.inf if value is None else value for value in detectable]
    short = [index for index, value in enumerate(lifts) if value > lift]
    if not short:
        return durations[0]
    last = short[-1]
    if last == len(durations) - 1:
        days = durations[last] * min(lifts[last] / lift, LONGEST_PLAN) ** 2
    elif math.isinf(lifts[last]) or lifts[last + 1] <= 0:
        days = durations[last + 1]
    else:
        share = math.log(lifts[last] / lift) / math.log(lifts[last] / lifts[last + 1])
        days = durations[last] * (durations[last + 1] / durations[last]) ** share
    return 2 * math.ceil(round(days, 6) / 2) if days <= LONGEST_PLAN else None


def _longest_stretch(series: Series) -> Series:
    """Replays in a long gap, such as a mistyped year opens, would find nothing."""
    dates = np.unique([day.toordinal() for own in series.values() for day in own])
    kept = max(np.split(dates, np.flatnonzero(np.diff(dates) > LONGEST_GAP + 1) + 1), key=len)
    if len(kept) < MIN_DAYS:
        raise InvalidError(
            f"A plan needs at least {MIN_DAYS} days of history with no gap of over {LONGEST_GAP}"
            f" days; there are {len(kept)}."
        )
    first, last = date.fromordinal(kept[0]), date.fromordinal(kept[-1])
    within = {
        market: {day: values for day, values in own.items() if first <= day <= last}
        for market, own in series.items()
    }
    return {market: own for market, own in within.items() if own}


def _thresholds(errors: Floats, margins: Floats) -> Floats:
    """The lifts, as shares of control, from which intervals clear zero; infinite without one."""
    with np.errstate(all="ignore"):
        both = np.concatenate([margins - errors, margins + errors])
    return np.where(np.isfinite(both), both, np.inf)


def _detectable(thresholds: Floats, goal: Goal) -> float | None:
    lift = float(np.quantile(thresholds, goal.power, method="inverted_cdf"))
    return max(lift, 0) if math.isfinite(lift) else None


def _replayed(
    config: Setup,
    series: Series,
    goal: Goal,
    durations: list[int],
    history: int,
    runs: int,
    progress: Progress | None,
) -> list[Floats]:
    first, length = span(series)
    rng = np.random.default_rng(goal.seed)
    found = np.full((len(durations), 2, runs), np.nan)
    for run in range(runs):
        for index, days in enumerate(durations):
            # Evenly over the file, so that every season has its share.
            offset = history + int((run + rng.random()) / runs * (length - history - days + 1))
            seeded = config.model_copy(update={"seed": int(rng.integers(2**63))})
            start = first + timedelta(offset)
            *_, experiment = replay(
                seeded, series, start, days=days, history=history, lift=goal.lift
            )
            result = experiment.ate(goal.level)
            if result.ci and result.baseline:
                low, high = (end / result.baseline for end in result.ci)
                found[index, :, run] = (low + high) / 2 - goal.lift, abs(high - low) / 2
        if progress:
            progress(run + 1, runs)
    return [_thresholds(errors, margins) for errors, margins in found]


def _daily_totals(config: Setup, series: Series) -> Floats:
    """Each date's mean reward, summed over markets. An absent market counts at its own mean."""
    first, length = span(series)
    means = np.full((len(series), length), np.nan)
    for row, (market, own) in zip(means, series.items(), strict=True):
        days = np.array(
            [aligned(config, market, day, values[:1])[0] for day, values in own.items()]
        )
        filled = fill_steps(days, present_mean(days, 0))[:, config.washout :].mean(1)
        row[[(day - first).days for day in own]] = np.where(
            mostly_missing(config, days), np.nan, filled
        )
    absent = np.isnan(means)
    totals = np.where(absent, present_mean(means, 1, 0.0)[:, None], means).sum(0)
    return np.where(absent.all(0), np.nan, totals)


def _alternated(daily: Floats, days: int, goal: Goal) -> Floats:
    """The thresholds of the plain test, started on every date.

    Its t test is paired: an unpaired one would count as noise the drift that alternating cancels.
    """
    windows = np.lib.stride_tricks.sliding_window_view(daily, days)
    gaps = windows[:, 1::2] - windows[:, ::2]
    errors, freedom = present_mean(gaps, 1), (~np.isnan(gaps)).sum(1) - 1
    with np.errstate(all="ignore"):
        se = np.sqrt(present_mean((gaps - errors[:, None]) ** 2, 1) / freedom)
        margins = special.stdtrit(freedom, (1 + goal.level) / 2) * se
        level = abs(present_mean(windows, 1))
        return _thresholds(errors / level, margins / level)


def _sentence(goal: Goal, needed: int | None, plain: int | None, longest: int) -> str:
    task = f"a {100 * goal.lift:g}% lift with {100 * goal.power:g}% power"
    if needed is None:
        return f"Finding {task} would take over ten years: look for a larger effect."
    sentence = f"Run {needed} days to find {task}. A plain alternating test needs"
    if plain is None:
        sentence += " over ten years."
    else:
        sentence += f" {plain}: {plain - needed} days saved." if plain > needed else f" {plain}."
    if max(needed, plain or 0) > longest:
        sentence += f" Figures beyond {longest} days are extrapolated."
    return sentence
