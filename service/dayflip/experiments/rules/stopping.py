"""When an experiment ends in each market, and what that does to the days already drawn."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta

from dayflip.design.days import Day
from dayflip.errors import InvalidError
from dayflip.experiments.state import Change, Entry, Experiment, Store


def stop(
    store: Store,
    *,
    actor: str,
    now: datetime,
    immediate: bool = False,
    reason: str | None = None,
    serve: str | None = None,
) -> Change:
    """Stop at each market's next boundary, or at once. Stopping again can only hasten it.

    `serve` is the arm to answer from then on. It can be changed later, and an immediate stop
    that names none goes back to the baseline.
    """
    before, config = store.experiment, store.experiment.config
    rollout = None if immediate else before.serve
    if serve is not None:
        rollout = serve if config.action_of(serve, "serve") else None
    if rollout and (config.aa or rollout in config.dropped):
        cause = "An A/A test runs only its baseline" if config.aa else f"{rollout!r} was dropped"
        raise InvalidError(f"{cause}, so serve another arm or none.", "serve")
    immediate |= bool(before.serve and not rollout)
    after, change = replace(before, serve=rollout), Change(alters_answers=True)
    if not before.stopped_at:
        after = replace(after, stopped_at=now, stopped_by=actor, stop_reason=reason)
    if immediate and not before.interrupted_at and _enrols_after(before, now):
        after = replace(after, interrupted_at=now, stop_reason=after.stop_reason or reason)
        change.entries.append(Entry("stop_immediately", reason))
        for day, step in days_in_hand(store, now):
            if step < config.steps and _enrols_after(before, now, day.market):
                change.put(
                    day._replace(cut_at=step if day.cut_at is None else min(step, day.cut_at))
                )
    elif not before.stopped_at:
        change.entries.append(Entry("stop", reason))
        for day in _still_to_run(store, now):
            if (cut := cut_by_stop(after, day.market, day.day)) is not None:
                change.put(day._replace(cut_at=cut))
    if rollout != before.serve:
        said = f"{rollout or config.arms[0]}: {reason}" if reason else rollout or config.arms[0]
        change.entries.append(Entry("serve", said))
    change.experiment = after if change.entries else None
    return change


def last_period(experiment: Experiment, market: str) -> tuple[date, date, int]:
    """The first and last date of the period in which the stop came, and the step after it."""
    assert experiment.stopped_at
    clock = experiment.config.clocks[market]
    today = clock.day_at(experiment.stopped_at)
    step = min(clock.step_at(today, experiment.stopped_at), clock.steps - 1)
    return today, *_period_end(experiment, today, step)


def cut_by_stop(experiment: Experiment, market: str, day: date) -> int | None:
    """The first of a day's steps that lies past an ordinary stop's boundary, if any does."""
    if not experiment.stopped_at:
        return None
    _, last, step = last_period(experiment, market)
    if day == last and step < experiment.config.steps:
        return step
    return 0 if day > last else None


def enrols(experiment: Experiment, market: str, day: date) -> bool:
    """Whether a day that has no draw gets one. After a stop, only the period in hand does."""
    if not experiment.stopped_at:
        return True
    first, last, _ = last_period(experiment, market)
    return not experiment.interrupted_at and first <= day <= last


def days_in_hand(store: Store, now: datetime) -> Iterator[tuple[Day, int]]:
    """The drawn days that have yet to end, each with the first of its steps that has not."""
    clocks = store.experiment.config.clocks
    markets = store.markets(clocks)
    for day in store.unobserved():
        # A platform that names its own days may still be running one before today's date.
        latest = day.day == markets[day.market].last_assigned
        if latest and clocks[day.market].end(_last_day(store.experiment, day.day)) <= now:
            yield day, 0
    for day in _still_to_run(store, now, spare_next=False):
        yield day, clocks[day.market].step_at(day.day, now)


def _last_day(experiment: Experiment, day: date) -> date:
    """That of the period in which `day` ends. A platform need not ask again until it is over."""
    return _period_end(experiment, day, experiment.config.steps - 1)[0]


def _period_end(experiment: Experiment, day: date, step: int) -> tuple[date, int]:
    """The last day of the period that holds this step, and the step before which it ends."""
    rhythm, anchor = experiment.expected_rhythm, experiment.anchor or day
    if rhythm.steps < rhythm.day_steps:
        return day, min((step // rhythm.steps + 1) * rhythm.steps, rhythm.day_steps)
    after, first = rhythm.start(int(rhythm.numbers((day - anchor).days)[step]) + 1, anchor)
    return (after, first) if first else (after - timedelta(1), rhythm.day_steps)


def _still_to_run(store: Store, now: datetime, *, spare_next: bool = True) -> Iterator[Day]:
    """Drawn days from each market's today on, but for those that have been run ahead of the clock.

    A simulation does so. With `spare_next`, the day after the last that it reported is its today.
    """
    clocks = store.experiment.config.clocks
    days = store.days(clocks, now.date() - timedelta(2))

    def observed(market: str, day: date) -> bool:
        found = days.get((market, day))
        return bool(found and found.draw and found.trajectory is not None)

    for (market, day), found in days.items():
        today, before = clocks[market].day_at(now), day - timedelta(1)
        if found.draw is None or day < today:
            continue
        if observed(market, day) and (day > today or observed(market, day + timedelta(1))):
            continue
        if not (spare_next and before > today and observed(market, before)):
            yield found


def _enrols_after(experiment: Experiment, now: datetime, market: str | None = None) -> bool:
    """Whether `market`, or any, has yet to reach the day after the experiment's last."""
    clocks = experiment.config.clocks
    return not experiment.stopped_at or any(
        now < clocks[one].end(last_period(experiment, one)[1])
        for one in ([market] if market else clocks)
    )
