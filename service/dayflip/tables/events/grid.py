"""Totals by tick, placed on a market's steps, with zeros where nothing happened."""

import math
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from dayflip.design.clock import Clock
from dayflip.design.events import Event
from dayflip.errors import InvalidError, TooLargeError, listed
from dayflip.stats.arrays import Bools, Floats, Ints, divide
from dayflip.tables.steps import DAY, EPOCH, place, wall_times
from dayflip.tables.zones import INSTANT, LOCAL, MICROSECONDS, in_zone, wall_clock
from dayflip.zones import zone_named

HOUR = 3600
MANY = 10
"""Where this many rows are expected, none at all is a gap in the data: by chance it would happen
once in 20,000 times."""
FEW = 3
"""Where fewer rows than this are expected, the market is as good as closed."""
WHOLE_SHARE = 0.75
"""With less than this share of its usual rows, the tick in which the data stop is taken as cut."""
ROUNDED = 6
"""So many evenly spaced times of day, with nothing between, were rounded."""
MAX_TICKS = 20_000_000
OFFSET_YEARS = range(1990, 2040)


def tick_for(clocks: Iterable[Clock], file_timezone: str | None) -> int:
    """The longest tick, up to an hour, that never straddles two steps of any of `clocks`."""
    clocks = set(clocks)
    zones = {clock.zone for clock in clocks} | {zone_named(file_timezone or "UTC")}
    seconds = [HOUR]
    for clock in clocks:
        step = clock.step_minutes * 60
        # A step of no whole number of seconds, as a seventh of a day is, is met to the minute.
        seconds += [
            round(step) if math.isclose(step, round(step)) else 60,
            60 * clock.starts_at.minute,
        ]
    for zone in zones:
        moments = (datetime(y, month, 1, tzinfo=zone) for y in OFFSET_YEARS for month in (1, 7))
        seconds += {int((moment.utcoffset() or timedelta()).total_seconds()) for moment in moments}
    return math.gcd(*seconds)


class Grid:
    """Every step of one clock from the data's first tick to its last, and the step of each tick."""

    def __init__(self, clock: Clock, ticks: Ints, tick: int, *, instants: bool) -> None:
        """`ticks` are those in which any market has rows, in order."""
        self.clock = clock
        margin = 2 * DAY // tick
        self.origin = int(ticks[0]) - margin
        if ticks[-1] - ticks[0] > MAX_TICKS:
            first, last = (EPOCH + timedelta(int(ticks[end]) * tick // DAY) for end in (0, -1))
            raise TooLargeError(f"The rows reach from {first} to {last}. Leave out stray dates.")
        seconds = np.arange(self.origin, ticks[-1] + margin) * tick
        times = pl.Series(seconds * MICROSECONDS).cast(INSTANT if instants else LOCAL)
        wall = wall_clock(times, clock.zone.key) if instants else times
        self.time_of_day = wall.dt.epoch("s").to_numpy() % DAY // tick
        self.edges = ticks[[0, -1]] - self.origin
        self.dates_only = self._check_spacing(ticks - self.origin, seconds, tick, instants)
        self.skipped = np.zeros(len(times), bool)
        if not instants:
            self.skipped = in_zone(times, clock.zone.key, in_order=False).is_null().to_numpy()
        placed = place(times.filter(~self.skipped), clock)
        # A time that the clocks skip counts with the first one after it.
        real = np.minimum((~self.skipped).cumsum() - ~self.skipped, len(placed.days) - 1)
        days, steps = placed.days[real], placed.steps[real]
        if self.dates_only:
            days, steps = seconds // DAY, np.zeros_like(steps)
        numbers = range(days.min(), days.max() + 1)
        self.days = [EPOCH + timedelta(number) for number in numbers]
        self.day = days - numbers.start
        """For each tick, an index into `days`."""
        self.lengths = np.array([placed.lengths.get(number, clock.steps) for number in numbers])
        self.day_of_cell = np.repeat(np.arange(len(numbers)), self.lengths)
        self.size = len(self.day_of_cell)
        starts = self.lengths.cumsum() - self.lengths
        self.cell = np.where(steps < self.lengths[self.day], starts[self.day] + steps, self.size)
        """For each tick, its step among all days' steps; `size` while the market is closed."""
        self.times = np.concatenate(
            [wall_times(clock, *day) for day in zip(self.days, self.lengths.tolist(), strict=True)]
        )
        now = datetime.now(UTC)
        now_here = now if instants else now.astimezone(clock.zone).replace(tzinfo=UTC)
        self.today = clock.day_at(now) if ticks[-1] * tick <= now_here.timestamp() else None
        """None if the data run on into the future, as a simulation's do."""

    def by_step(self, ticks: Ints, values: Floats) -> Floats:
        return np.bincount(self.cell[ticks], values, self.size + 1)[:-1].astype(float)

    def _check_spacing(self, ticks: Ints, seconds: Ints, tick: int, instants: bool) -> bool:
        """Whether the rows bear dates alone. Rounded times must not leave zeros between them."""
        clock, times = self.clock, np.unique(self.time_of_day[ticks]) * tick
        midnights = len(ticks) > 1 and not (seconds[ticks] % DAY).any()
        if midnights and instants and times.any() and clock.steps == 1:
            raise InvalidError(
                "Every row is at midnight UTC, which may fall on another of the market's days."
                " Give the rows their times of day, or plain dates with no zone.",
                "time",
            )
        apart = DAY if midnights else math.gcd(DAY, *np.diff(times).tolist())
        if (
            clock.steps > 1
            and apart > 90 * clock.step_minutes
            and (midnights or len(times) >= ROUNDED)
        ):
            raise InvalidError(
                f"The rows' times are {apart / 60:g} minutes apart, but a step is"
                f" {clock.step_minutes:g} minutes. Set `time` or `hour` to a column with the time"
                " of day, or use fewer steps.",
                "time",
            )
        return midnights and not instants


class MarketSteps(NamedTuple):
    cells: Ints
    """The steps of the grid that the market has: all those of each day that is not missing."""
    columns: dict[str, Floats]
    partial: list[date]
    """The days partway through which the data start or stop."""
    notes: dict[str, float]
    """Sentences, each with the number of rows that takes the place of its `{rows}`, if any."""


def market_steps(
    totals: pl.DataFrame, events: Mapping[str, Event], grid: Grid, *, whole_days: bool
) -> MarketSteps:
    """One market's `Totals.frame` as steps."""
    ticks, rows = totals["tick"].to_numpy() - grid.origin, totals["rows"].to_numpy()
    by_day = np.bincount(grid.day[ticks], rows, len(grid.days)).astype(float)
    notes = {}
    if closed := rows[grid.cell[ticks] == grid.size].sum():
        notes["{rows} rows lie outside the day's steps."] = closed
    if skipped := rows[grid.skipped[ticks]].sum():
        skips = f"{{rows}} rows have a time that {grid.clock.zone.key} skips."
        notes[f"{skips} If the times are in UTC, set `file_timezone`."] = skipped
    first, last = grid.day[grid.edges]
    kept = by_day > 0
    missing = _missing_days(by_day, first, last)
    # Markets in other zones start and end the data on other dates, so the two ends say nothing.
    kept[first + 1 : last] = ~missing[first + 1 : last]
    if gaps := [str(grid.days[day]) for day in np.flatnonzero(missing) if first < day < last]:
        notes[
            f"There are usually many rows a day, so days with none are missing: {listed(gaps)}."
        ] = 0
    if grid.today and 0 <= (today := (grid.today - grid.days[0]).days) <= last and kept[today]:
        kept[today] = False
        notes[f"{grid.today} is not over, and was left out."] = 0

    unseen, partial = np.zeros(grid.size + 1, bool), []
    for side, word, day in () if whole_days else ((-1, "start", first), (1, "stop", last)):
        if kept[day] and len(beyond := _beyond_edge(grid, ticks, rows, by_day, side)):
            unseen[grid.cell[beyond]] = True
            partial.append(grid.days[day])
            cut = f"The rows {word} partway through {grid.days[day]}, so the rest of it is missing."
            notes[f"{cut} If nothing happened then, set `whole_days`."] = 0

    cells = np.flatnonzero(kept[grid.day_of_cell])
    columns = {}
    for index, (name, event) in enumerate(events.items()):
        parts = {
            part: grid.by_step(ticks, totals[f"{part}_{index}"].to_numpy())
            for part in ("matched", "filled", "sum")
            if f"{part}_{index}" in totals
        }
        columns[name] = np.where(unseen[:-1], np.nan, _value(event, parts, grid.day_of_cell))[cells]
    return MarketSteps(cells, columns, partial, notes)


def _value(event: Event, parts: Mapping[str, Floats], day: Ints) -> Floats:
    if event.count:
        return parts.get("filled", parts["matched"])
    if event.mean:
        return divide(parts["sum"], parts["filled"], np.nan)
    # A cancelled order has no fare, and an hour with one such order earned nothing. But where many
    # rows should have had a value and none has, the values were lost.
    matched, filled = parts["matched"], parts["filled"]
    share = filled.sum() / matched.sum() if filled.any() else 1
    lost = (filled == 0) & (share * matched >= MANY)
    lost_days = (np.bincount(day, filled) == 0) & (share * np.bincount(day, matched) >= MANY)
    return np.where(lost | lost_days[day], np.nan, parts["sum"])


def _missing_days(by_day: Floats, first: int, last: int) -> Bools:
    """The days in runs without rows that are too long to be chance, for the market's usual day."""
    active = np.flatnonzero(by_day)
    run = (by_day > 0).cumsum()
    empty = (by_day == 0) & (np.arange(len(by_day)) >= first) & (np.arange(len(by_day)) <= last)
    lengths = np.bincount(run, empty)
    # The mean is over the market's own life, and the median is what one stray date cannot move.
    days = min(np.ptp(active) + 1, len(active) * MANY)
    usual = min(by_day.sum() / days, np.median(by_day[active]))
    return np.asarray(empty & (lengths[run] * usual >= MANY))


def _beyond_edge(grid: Grid, ticks: Ints, rows: Floats, by_day: Floats, side: int) -> Ints:
    """The ticks of the first or last day that the data do not cover, unless they are idle."""
    edge = grid.edges[int(side > 0)]
    day = grid.day[edge]
    own = np.flatnonzero(grid.day == day)
    beyond: Ints = own[side * (own - edge) > 0]
    # A closed market cannot have been cut off.
    beyond = beyond[grid.cell[beyond] < grid.size]
    if grid.dates_only or not (others := np.count_nonzero(by_day) - 1):
        return beyond[: 0 if grid.dates_only or grid.clock.steps == 1 else None]
    elsewhere = grid.day[ticks] != day
    profile = np.bincount(
        grid.time_of_day[ticks[elsewhere]], rows[elsewhere], grid.time_of_day.max() + 1
    )
    usual = profile[grid.time_of_day] / others
    if usual[beyond].sum() < FEW:
        return beyond[:0]
    by_chance = usual[edge] - 3 * np.sqrt(usual[edge])
    partial = rows[ticks == edge].sum() < min(WHOLE_SHARE * usual[edge], by_chance)
    return np.append(beyond, edge) if partial else beyond
