"""Which days get a draw, and what the first draw settles."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, datetime, timedelta

from dayflip.design.days import Day
from dayflip.design.draws import block_of, draw_day
from dayflip.design.periods import Rhythm, rhythm_of
from dayflip.design.trajectory import read_state
from dayflip.errors import ConflictError, InvalidError, TooLargeError
from dayflip.experiments.rules import stopping
from dayflip.experiments.rules.corrections import recounted, take_out
from dayflip.experiments.state import Change, Experiment, MarketState, Place, Store
from dayflip.planning.periods import choose_rhythm

State = Mapping[str, float | None] | None

MAX_SCHEDULE_DAYS = 366
MAX_SCHEDULE_MARKET_DAYS = 10_000
MAX_SCHEDULE_PERIODS = 50_000
MAX_SCHEDULE_STEPS = 1_500_000


def schedule_places(
    experiment: Experiment, first: date, last: date, market: str | None
) -> list[Place]:
    """Each date from `first` to `last` of one market, or of them all."""
    config, count = experiment.config, (last - first).days + 1
    if count < 1:
        raise InvalidError("`to` must not be before `from`.", "to")
    ids = list(config.clocks) if market is None else [config.market_id(market)]
    unsettled = config.period == "auto" and experiment.rhythm is None
    periods = config.steps if unsettled else experiment.expected_rhythm.periods_a_day
    limits = MAX_SCHEDULE_PERIODS // periods, MAX_SCHEDULE_STEPS // config.steps
    room = min(MAX_SCHEDULE_MARKET_DAYS, *limits) // len(ids)
    if count > (most := min(MAX_SCHEDULE_DAYS, room)):
        advice = f"Ask for at most {most} days at once" if most else "Name one `market`"
        raise TooLargeError(f"{advice}; this schedule would be too long.", "to")
    return [(one, first + timedelta(offset)) for offset in range(count) for one in ids]


def instant(day: date | None, at: datetime | None, now: datetime) -> datetime | None:
    """The instant that a call for an arm is about; None if it is about a whole day."""
    if day and at:
        raise InvalidError("Give `at` or `day`, not both: the instant settles the day.", "at")
    if at and at.utcoffset() is None:
        raise InvalidError("`at` needs a time zone, as in 2027-01-04T13:05:00Z.", "at")
    return None if day else at or now


def draw(
    store: Store, wanted: Mapping[Place, State], now: datetime, *, whole_days: bool = False
) -> tuple[Change, list[Day]]:
    """The days wanted, each with the draw that it has or now gets; with none if not enrolled."""
    experiment, change = store.experiment, Change()
    ids, dates = {market for market, _ in wanted}, [day for _, day in wanted]
    days = store.days(ids, min(dates), max(dates))
    places = [
        place
        for place in wanted
        if not (place in days and days[place].draw)
        and (stopping.enrols(experiment, *place) or _under_way(store, *place))
    ]
    markets = store.markets({market for market, _ in places}) if places else {}
    places = [(one, day) for one, day in places if not _waits(experiment, markets[one], day)]
    if places:
        places.sort(key=lambda place: place[1])
        for market, day in dict(reversed(places)).items():
            change.markets[market] = _clear_of_history(store, change, markets[market], day, now)
        if experiment.rhythm is None:
            rhythm = _first_rhythm(store, change)
            change.experiment = replace(experiment, anchor=places[0][1], rhythm=rhythm)
        _draw_days(store, change, {place: wanted[place] for place in places})
    if whole_days:
        (change.experiment or experiment).check_whole_days()
    days |= change.days
    found = [days.get(place) for place in wanted]
    return change, [
        day if day and day.draw else Day(*place, None)
        for place, day in zip(wanted, found, strict=True)
    ]


def implied(store: Store, market: MarketState, dates: Iterable[date]) -> Change:
    """Draw those of these undrawn days that a period of several days has settled already.

    A platform that asks for its arm only when a period ends has run them without naming them.
    """
    change, name = Change(), market.market
    if places := [(name, day) for day in sorted(dates) if _under_way(store, name, day)]:
        change.markets[name] = market
        _draw_days(store, change, dict.fromkeys(places))
    return change


def _under_way(store: Store, market: str, day: date) -> bool:
    """Whether all of `day` lies in a period that was drawn on an earlier day, and ran as drawn."""
    experiment = store.experiment
    rhythm, anchor, cut = experiment.rhythm, experiment.anchor, experiment.interrupted_at
    if not (rhythm and anchor) or rhythm.steps <= rhythm.day_steps:
        return False
    first, last = rhythm.numbers((day - anchor).days)[[0, -1]].tolist()
    if first != last or (cut and cut < experiment.config.clocks[market].end(day)):
        return False
    earlier = store.days([market], rhythm.start(first, anchor)[0], day - timedelta(1)).values()
    return any(one.draw and one.cut_at is None for one in earlier)


def _waits(experiment: Experiment, market: MarketState, day: date) -> bool:
    """Whether an experiment that this one must not overlap still has the day."""
    if market.waits_until is None:
        return False
    created = experiment.config.clocks[market.market].day_at(experiment.created_at)
    return created <= day <= market.waits_until


def _draw_days(store: Store, change: Change, wanted: Mapping[Place, State]) -> None:
    """`wanted` is in order of date."""
    experiment = change.experiment or store.experiment
    config, rhythm, anchor = experiment.config, experiment.rhythm, experiment.anchor
    assert rhythm
    assert anchor
    blocks = {day: block_of(config, rhythm, day, anchor) for _, day in wanted}
    days = store.days(change.markets, min(blocks.values())[0], max(blocks.values())[1])
    days |= change.days
    for (market, day), state in wanted.items():
        before, own = days.get((market, day)) or Day(market, day, None), change.markets[market]
        first, last = blocks[day]
        others = (days.get((market, first + timedelta(n))) for n in range((last - first).days + 1))
        block = {
            one.day: made for one in others if one and (made := one.draw or one.withdrawn_draw)
        }
        made = before.withdrawn_draw or draw_day(
            config,
            rhythm,
            experiment.draw_key,
            market,
            day,
            read_state(config, state, adaptive=rhythm.days == 1),
            anchor=anchor,
            block=block,
            assigned=own.assigned,
            learned=own.learned,
        )
        # A block that opened before an arm was dropped may still hold that arm.
        dropped = map(config.arms.index, config.dropped)
        days[market, day] = before._replace(
            draw=made,
            withdrawn_draw=None,
            cut_at=stopping.cut_by_stop(experiment, market, day),
            dropped=tuple((action, 0) for action in dropped if made.probabilities[action]),
        )
        change.put(days[market, day])
        change.markets[market] = own._replace(
            assigned=own.assigned + 1,
            first_assigned=min(day, own.first_assigned or day),
            last_assigned=max(day, own.last_assigned or day),
        )


def _clear_of_history(
    store: Store, change: Change, market: MarketState, day: date, now: datetime
) -> MarketState:
    """The market, once no history is left from `day` on, which is about to be drawn.

    History that was sent before its date is a simulation's, or else a mistake. The draw settles
    which. A simulation draws after all of its history, and later than tomorrow.
    """
    if not market.last_history or (market.first_assigned or date.max) < day:
        return market
    experiment, name = store.experiment, market.market
    today = experiment.config.clocks[name].day_at(now)
    since = min(today, experiment.created_at.date())
    if market.last_history >= (since if day <= today + timedelta(1) else day):
        history = [one for one in store.days([name]).values() if not (one.draw or one.blank)]
        mistaken = [one for one in history if one.premature or one.day >= day >= today]
        first = min(history, key=lambda one: one.day)
        if first.premature and today + timedelta(1) < first.day <= day:
            # It all lies ahead, around the draw: a simulation has asked for the wrong day.
            mistaken = []
        for found in mistaken:
            take_out(change, found, "It was sent as history before the day had ended.")
        if mistaken:
            market = recounted(store, name, change)
    if market.last_history and day <= market.last_history:
        raise ConflictError(
            f"The history of {name!r} runs to {market.last_history}; assign a later day, or"
            " withdraw the days of history that are mistaken.",
            "day",
        )
    return market


def _first_rhythm(store: Store, change: Change) -> Rhythm:
    config = store.experiment.config
    if config.period != "auto":
        return rhythm_of(config)
    days = store.days(config.clocks) | change.days
    history = [day for day in days.values() if day.draw is None and day.trajectory is not None]
    return choose_rhythm(config, history)
