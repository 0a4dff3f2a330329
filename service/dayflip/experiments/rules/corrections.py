"""Excluding a day from the result, and withdrawing one that should never have been there."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date, datetime

from dayflip.analysis.results import Amendment
from dayflip.design.days import Day
from dayflip.design.running import RunningStatistics
from dayflip.errors import NotFoundError
from dayflip.experiments.state import Change, Entry, Experiment, MarketState, Store


def find_day(store: Store, market: str | None, day: date, *, withdrawn: bool = False) -> Day:
    market = store.experiment.config.market_id(market)
    found = store.days([market], day, day).get((market, day))
    if found is None or (found.blank and not withdrawn):
        raise NotFoundError(f"{day} of {market!r} is neither assigned nor history.", "day")
    return found


def set_excluded(
    store: Store, market: str | None, day: date, *, excluded: bool, reason: str
) -> Change:
    """Leave a day out of the result, or put it back. The reason goes on record either way."""
    before, change = find_day(store, market, day), Change()
    after = before._replace(excluded=reason if excluded else None)
    if after.excluded != before.excluded:
        change.put(after)
        change.entries.append(
            Entry("exclude" if excluded else "include", reason, after.market, day)
        )
        change.markets[after.market] = recounted(store, after.market, change)
    return change


def withdraw(
    store: Store, market: str | None, day: date, *, reason: str, actor: str, now: datetime
) -> Change:
    """Make it as if a day had never been sent or assigned. Its draw and values stay on record."""
    before, change = find_day(store, market, day, withdrawn=True), Change(alters_answers=True)
    if before.blank:
        return change
    take_out(change, before, reason)
    change.markets[before.market] = recounted(store, before.market, change)
    if before.draw and before.trajectory is not None:
        # It could have been chosen for its result, so the result must own up to it.
        what = f"Withdrew {day} of {before.market!r}, which had been observed."
        note = Amendment(at=now, actor=actor, reason=reason, after_launch=True, changes=[what])
        experiment = store.experiment
        change.experiment = replace(experiment, amendments=(*experiment.amendments, note))
    return change


def take_out(change: Change, day: Day, reason: str) -> None:
    """Add the withdrawal of `day` to `change`."""
    had_values = day.trajectory is not None
    if had_values:
        change.replaced.append(day)
    kept = day.draw or day.withdrawn_draw
    revisions = day.revisions + had_values
    change.put(Day(day.market, day.day, None, revisions=revisions, withdrawn_draw=kept))
    change.entries.append(Entry("withdraw", reason, day.market, day.day))


def recounted(store: Store, market: str, change: Change) -> MarketState:
    """A market's state from its raw days, as `change` leaves them."""
    found = store.days([market])
    days = [change.days.get(place, day) for place, day in found.items()]
    assigned = [day.day for day in days if day.draw]
    history = [day.day for day in days if not day.draw and not day.blank]
    return store.markets([market])[market]._replace(
        learned=relearned(change.experiment or store.experiment, days),
        assigned=len(assigned),
        first_assigned=min(assigned, default=None),
        last_assigned=max(assigned, default=None),
        last_history=max(history, default=None),
    )


def relearned(experiment: Experiment, days: Iterable[Day]) -> RunningStatistics:
    """A market's running statistics from its raw days, in the order of their first arrival."""
    learned = RunningStatistics.empty(experiment.config)
    for day in sorted(days, key=lambda day: (day.arrival or 0, day.day)):
        learned = learn(experiment, learned, day)
    return learned


def learn(experiment: Experiment, learned: RunningStatistics, day: Day) -> RunningStatistics:
    """Only periods of one day adapt their probabilities, so only they have anything to learn."""
    return learned.add(experiment.config, day) if experiment.expected_rhythm.days == 1 else learned
