"""How many days a test needs, and at which period, from replays of a market's own history."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dayflip.analysis.crosschecks import withheld_share
from dayflip.design.setup import Setup
from dayflip.design.trajectory import Series
from dayflip.errors import InvalidError, TooLargeError
from dayflip.planning import plain
from dayflip.planning.alternatives import Comparison
from dayflip.planning.goal import Goal, Length, Plan
from dayflip.planning.past import Past, dates_in
from dayflip.planning.power import days_to_detect, detectable, thresholds
from dayflip.planning.sentence import sentence
from dayflip.planning.trials import Trial
from dayflip.stats.intervals import shared_level

DURATIONS = (8, 14, 28, 56, 112)
ROOM = 0.8
"""A replay fills at most this share of the days after the history, so that its start can vary."""
BUDGET = 30_000
"""Market-days to replay by default, history included: about ten seconds' work."""
RUNS = (40, 200)
"""With fewer runs, a predicted power could be ten points out."""

Progress = Callable[[int, int], None]


def make_plan(
    setup: Setup,
    series: Series,
    goal: Goal,
    progress: Progress | None = None,
    *,
    max_work: float = math.inf,
) -> Plan:
    """`max_work` is the most market-days that may be replayed."""
    past = Past.of(setup, series).under(arms=goal.arm_names, country=goal.country or setup.country)
    history = min(goal.history_days, len(past) // 3)
    room = int(ROOM * (len(past) - history))
    with threadpool_limits(1):
        trial = Trial.of(past, goal, history, goal.carryover, goal.period)
        durations = _durations(trial, room)
        a_run = sum(history + days for days in durations)
        runs = goal.runs or int(np.clip(BUDGET / a_run / len(setup.markets), *RUNS))
        comparison = Comparison(trial, room, runs)
        work = runs * a_run + comparison.work
        if (total := work * len(setup.markets)) > max_work:
            raise TooLargeError(
                f"The plan would replay {total:,} market-days; the limit here is {max_work:,}."
                " Ask for fewer runs or one market, or run `dayflip plan`.",
                "runs",
            )
        done = 0

        def tick(days: int) -> None:
            nonlocal done
            done += days
            if progress:
                progress(done, work)

        comparison.replay(tick)
        # The rule of `auto` has only sized the work: the replays know each period's whole cost.
        if goal.period in (None, "auto"):
            trial = comparison.best_period()
            durations = _durations(trial, room)
            work = done + runs * sum(history + days for days in durations)
        rows = [_length(trial, days, runs, tick) for days in durations]
        if all(row.detectable is None for row in rows):
            raise _no_result(past)
        lift, arms = abs(goal.lift), len(past.setup.arms)
        needed = days_to_detect(lift, durations, [row.detectable for row in rows], trial.block)
        plainly = days_to_detect(lift, durations, [row.plain_detectable for row in rows], arms)
        periods, carryovers = comparison.alternatives(trial, rows, needed)
    plan = Plan(
        sentence="",
        lift=goal.lift,
        power=goal.power,
        level=goal.level,
        arms=arms,
        period=trial.past.setup.period,
        carryover=goal.carryover,
        days_needed=needed,
        plain_days_needed=plainly,
        days_saved=plainly - needed if plainly and needed else None,
        durations=rows,
        periods=periods,
        carryovers=carryovers,
        settings=_settings(trial.past.setup, goal, needed),
        first=past.first,
        last=past.date(len(past) - 1),
        days_used=int(past.usable.any(0).sum()),
        days_in_file=dates_in(series),
        history_days=history,
        runs=runs,
    )
    return plan.model_copy(update={"sentence": sentence(plan)})


def _durations(trial: Trial, room: int) -> list[int]:
    lengths = sorted({trial.length(days) for days in DURATIONS})
    if lengths[0] > room:
        raise InvalidError(
            f"Periods of {trial.past.setup.period} need a test of at least {lengths[0]} days, and"
            f" this history has room to replay {room}. Give a longer one.",
            "period",
        )
    return [days for days in lengths if days <= room]


def _length(trial: Trial, days: int, runs: int, tick: Callable[[int], None]) -> Length:
    goal, arms = trial.goal, len(trial.past.setup.arms)
    errors, margins, _ = trial.replay(days, runs, tick)
    ours, passed = thresholds(errors, margins), 1 - withheld_share(trial.past.setup)
    daily = plain.daily_rewards(trial.past)[trial.history :]
    theirs = plain.alternated(daily, days, arms, shared_level(goal.level, arms - 1))
    return Length(
        days=days,
        detectable=detectable(ours, goal.power / passed),
        power=passed * np.mean(ours < abs(goal.lift)),
        plain_detectable=detectable(theirs, goal.power),
        plain_power=np.mean(theirs < abs(goal.lift)),
    )


def _no_result(past: Past) -> InvalidError:
    reward, per = past.setup.reward, past.setup.per
    return InvalidError(
        f"Too few replays gave a result, so no lift can be planned for. {past.usable.any(0).sum()}"
        f" of the {len(past)} days from {past.first} have enough data to count. Check that enough"
        f" do, and that {reward!r}{f' per {per!r}' if per else ''} does not average zero."
    )


def _settings(setup: Setup, goal: Goal, needed: int | None) -> dict[str, Any]:
    chosen = setup.model_dump(mode="json", exclude={"id"}, exclude_defaults=True)
    chosen |= {"period": setup.period, "min_effect": abs(goal.lift)}
    return chosen | ({"planned_days": needed} if needed else {})
