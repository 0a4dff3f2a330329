"""What a market is told to run at each moment of a day."""

from datetime import date
from typing import NamedTuple

import numpy as np

from dayflip.design.days import Day
from dayflip.design.periods import Rhythm
from dayflip.design.setup import Setup
from dayflip.stats.arrays import Bools, Ints


class Span(NamedTuple):
    """A period, or the part of one on either side of a stop. Times are seconds since 1970."""

    starts: float
    ends: float
    action: int
    drawn: int | None
    """None if it is not enrolled. In an A/A test it differs from `action`."""


class Timetable(NamedTuple):
    """Its arrays have an entry for each step that the day really has."""

    day: Day
    drawn: Ints
    enrolled: Bools
    actions: Ints
    spans: list[Span]
    """They cover the day. One of several days also reaches beyond it."""


def timetable(
    setup: Setup, rhythm: Rhythm, day: Day, anchor: date | None = None, outside: int = 0
) -> Timetable:
    """`outside` is the action for whatever a stop has cut, and for a day without a draw."""
    clock = setup.clocks[day.market]
    slots = clock.slots(day.day)
    # A step that the clock repeats stays cut once a later one has been.
    reached = np.maximum.accumulate(slots)
    if rhythm.straddles:
        slots = reached
    drawn = rhythm.by_step(day.draw.actions)[slots] if day.draw else np.zeros_like(slots)
    cut = 0 if day.draw is None else setup.steps if day.cut_at is None else day.cut_at
    enrolled = reached < cut
    for action, step in day.dropped:
        enrolled &= (drawn != action) | (reached < step)
    actions = np.where(reached < cut, drawn * (enrolled & (not setup.aa)), outside)

    numbers = rhythm.numbers((day.day - (anchor or day.day)).days)[slots]
    period = np.where(reached < cut, 2 * (numbers - numbers[0]) + enrolled, -1)
    firsts = [0, *(np.flatnonzero(period[1:] != period[:-1]) + 1).tolist()]
    starts = clock.edges(day.day)[firsts].tolist() if firsts[1:] else [0.0]
    # Steps may cover only part of the day; the last period lasts until the day turns.
    edges = [clock.start(day.day).timestamp(), *starts[1:], clock.end(day.day).timestamp()]
    if rhythm.steps > setup.steps and anchor:
        for end, number in (0, numbers[0]), (-1, numbers[-1] + 1):
            if enrolled[numbers == numbers[end]].all():
                edges[end] = clock.step_starts(*rhythm.start(int(number), anchor))
    spans = [
        Span(begin, end, int(actions[step]), int(drawn[step]) if enrolled[step] else None)
        for step, begin, end in zip(firsts, edges, edges[1:], strict=False)
        if begin < end
    ]
    return Timetable(day, drawn, enrolled, actions, spans)


def ended_at(table: Timetable, instant: float, day_ends: float, outside: int) -> Timetable:
    """With nothing enrolled past `instant`, where a period outlasts the steps or the day."""
    *spans, last = table.spans
    if last.drawn is None or last.ends <= instant:
        return table
    spans.append(last._replace(ends=instant))
    if instant < day_ends:
        spans.append(Span(instant, day_ends, outside, None))
    return table._replace(spans=spans)
