"""A schedule's rows, cut into the days and steps that the analysis takes."""

import math
from datetime import date
from typing import NamedTuple

import numpy as np

from dayflip.errors import TooLargeError
from dayflip.fields import MINUTES_A_DAY
from dayflip.standalone.periods import MarketRows, Schedule
from dayflip.stats.arrays import Floats, Ints, divide
from dayflip.tables.arms import NO_ARM

SHORTEST_STEP = 15
"""Minutes. Finer rows are averaged where the period allows, since they add only to the work."""
SHORTEST_NIGHT = 120
"""Minutes a day without rows, from which a market counts as closed rather than as missing data."""
USUAL_SHARE = 0.1
"""A time of day counts as closed if it has under this share of the busiest time's rows."""
FIRST_ORDINAL = date(1970, 1, 1).toordinal()


class Grid(NamedTuple):
    """Each array has an entry for each day of each market."""

    steps: int
    step_minutes: int
    period_steps: int
    turns: list[int]
    """The minute after midnight at which each market's day turns."""
    market: Ints
    dates: Ints
    """Ordinals."""
    values: Floats
    """(days, columns, steps), always in the unit of one row."""
    actions: Ints
    """(days, steps)."""


def cut_into_days(schedule: Schedule, max_cells: float) -> Grid:
    """Every boundary of a period falls between steps, and a row counts in each that it covers."""
    row, period = schedule.row_minutes, schedule.period_minutes
    longest = math.gcd(period, MINUTES_A_DAY)
    sizes = (size for size in range(row, longest, row) if longest % size == 0)
    step = next((size for size in sizes if size >= SHORTEST_STEP), longest)
    _check_size(sum(rows.values.size for rows in schedule.markets) * (row // step), max_cells)
    turns, steps = _opening_hours(schedule, step)
    whole_days, rest = divmod(period, MINUTES_A_DAY)
    period_steps = period // step if rest else whole_days * steps

    parts = []
    for index, turn in enumerate(turns):
        dates, values, actions = _cut(schedule, index, turn, step, max_cells)
        max_cells -= values.size
        market = np.full(len(dates), index)
        parts.append((market, dates, values[..., :steps], actions[:, :steps]))
    market, dates, values, actions = map(np.concatenate, zip(*parts, strict=True))
    return Grid(steps, step, period_steps, turns, market, dates + FIRST_ORDINAL, values, actions)


def row_ages(schedule: Schedule, grid: Grid) -> Floats:
    """(days, steps): how many steps before each its row began; NaN if no one row covers it."""
    ages, step = [], grid.step_minutes
    by_market = np.split(grid.dates - FIRST_ORDINAL, np.flatnonzero(np.diff(grid.market)) + 1)
    for rows, turn, dates in zip(schedule.markets, grid.turns, by_market, strict=True):
        begins = _step_starts(dates, turn, step)
        age = begins - rows.minutes[np.searchsorted(rows.minutes, begins, "right") - 1]
        ages.append(np.where((age >= 0) & (age + step <= schedule.row_minutes), age / step, np.nan))
    return np.concatenate(ages)[:, : grid.steps]


def _check_size(cells: int, max_cells: float) -> None:
    if cells > max_cells:
        raise TooLargeError(
            "The days hold more values than the limit. Send less history, or run `dayflip analyze`."
        )


def _opening_hours(schedule: Schedule, step: int) -> tuple[list[int], int]:
    """When each market's day turns, and how many steps it needs to hold the open hours.

    The day turns when the test began, so that its first day is whole, or else at opening time.
    """
    period, whole = schedule.period_minutes, MINUTES_A_DAY // step
    # A day can be shortened only where every day's periods fall at the same times.
    stride = math.gcd(period, MINUTES_A_DAY)
    regular = stride in (period, MINUTES_A_DAY)
    first = min(schedule.starts)
    turns, lengths = [], []
    for rows, start in zip(schedule.markets, schedule.starts, strict=True):
        turn, length = first + (start - first) % stride, whole
        covered = _pieces(rows, schedule.row_minutes, step, turn)[1] - turn
        counts = np.bincount(covered % MINUTES_A_DAY // step, minlength=whole)
        used = np.flatnonzero(counts > USUAL_SHARE * counts.max())
        pauses = np.diff(used, prepend=used[-1] - whole) - 1
        if regular and pauses.max() * step >= SHORTEST_NIGHT:
            opening = int(used[pauses.argmax()]) * step // stride * stride
            turn += opening
            length = int(((used - opening // step) % whole).max()) + 1
            length += -length % (period // step if period < MINUTES_A_DAY else 1)
        turns.append(turn % MINUTES_A_DAY)
        lengths.append(length)
    return turns, max(lengths)


def _cut(
    schedule: Schedule, index: int, turn: int, step: int, max_cells: float
) -> tuple[Ints, Floats, Ints]:
    """One market's dates, values and actions, over the whole of each day."""
    rows, origin = schedule.markets[index], schedule.starts[index]
    period, whole = schedule.period_minutes, MINUTES_A_DAY // step
    opened, end = rows.minutes[rows.actions != NO_ARM][[0, -1]] + [0, schedule.row_minutes]
    # A first period that is cut short takes its arm back no further than the day's start.
    start = max(origin, opened - (opened - turn) % MINUTES_A_DAY)
    source, minutes = _pieces(rows, schedule.row_minutes, step, turn)

    def arm_at(moments: Ints) -> Ints:
        drawn = schedule.actions[index].take((moments - origin) // period, mode="clip")
        return np.where((start <= moments) & (moments < end), drawn, NO_ARM)

    # Once the test has begun, a row counts only if it or another in its period has an arm.
    known = (minutes < start) | ((minutes >= opened) & (arm_at(minutes) != NO_ARM))
    # A row of history that is out of phase with the test's may run into it, and belongs to neither.
    known &= ((rows.minutes >= opened) | (rows.minutes + schedule.row_minutes <= opened))[source]
    source, (days, steps) = source[known], np.divmod((minutes[known] - turn) // step, whole)
    first, last = ((moment - turn) // MINUTES_A_DAY for moment in (start, end - 1))
    dates = np.union1d(days, np.arange(first, last + 1))
    _check_size(len(dates) * whole * len(rows.values), max_cells)

    cells, size = np.searchsorted(dates, days) * whole + steps, len(dates) * whole
    pieces = rows.values[:, source]
    sent = ~np.isnan(pieces)
    places = (cells + size * np.arange(len(pieces))[:, None])[sent]
    totals, counts = (np.bincount(places, of, size * len(pieces)) for of in (pieces[sent], None))
    values = divide(totals, counts, np.nan).reshape(len(pieces), -1, whole).swapaxes(0, 1)
    return dates, values, arm_at(_step_starts(dates, turn, step))


def _step_starts(dates: Ints, turn: int, step: int) -> Ints:
    """(days, steps) minutes, over the whole of each day."""
    return np.asarray(dates[:, None] * MINUTES_A_DAY + turn + np.arange(0, MINUTES_A_DAY, step))


def _pieces(rows: MarketRows, row: int, step: int, turn: int) -> tuple[Ints, Ints]:
    """Each row split where it crosses into another step: the row's index, and the piece's start."""
    first = (rows.minutes - turn) // step
    counts = (rows.minutes + row - 1 - turn) // step - first + 1
    source = np.repeat(np.arange(len(counts)), counts)
    further = np.arange(len(source)) - (counts.cumsum() - counts)[source]
    return source, np.maximum(turn + (first[source] + further) * step, rows.minutes[source])
