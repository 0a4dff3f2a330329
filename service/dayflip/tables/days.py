"""A long-form table, one row a market and step, cut into an experiment's days."""

import math
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from dayflip.design.setup import Setup
from dayflip.design.trajectory import MAX_MAGNITUDE, aligned, mostly_missing
from dayflip.errors import InvalidError, TooLargeError, listed
from dayflip.fields import FIRST_DAY, LAST_DAY, MINUTES_A_DAY
from dayflip.stats.arrays import Floats, Ints
from dayflip.tables.arms import ELSEWHERE, NO_ARM, find_arm_column, read_actions
from dayflip.tables.combining import spread_rows
from dayflip.tables.layout import Layout, MarketReading, Reading
from dayflip.tables.markets import find_market_column, rows_by_market
from dayflip.tables.steps import DAY, EPOCH, place
from dayflip.tables.switching import refuse_unnamed_arms
from dayflip.tables.table import Table
from dayflip.tables.timestamps import read_timestamps
from dayflip.tables.zones import in_zone, is_local

FEWEST_GAPS = 8
"""Among fewer rows, wide gaps may be no more than missing steps."""
WIDEST_GAP = 1.5
"""In steps. If all rows are further apart, each is a total over several steps."""


class Days(NamedTuple):
    series: dict[str, dict[date, Floats]]
    arms: dict[tuple[str, date], Ints]
    """Where a column gives them, the actions at each step of a market's day, or `NO_ARM`."""
    reading: Reading


def cut_days(
    table: Table,
    setup: Setup,
    layout: Layout,
    renamed: Mapping[str, str] | None = None,
    *,
    max_cells: float = math.inf,
    launch: date | None = None,
) -> Days:
    """`renamed` gives the file's name for an experiment's column, or "" if the file has none.

    `launch` is the experiment's first assigned day. Only rows before it can pass for history.
    """
    clocks = [clock for m, clock in setup.clocks.items() if m == layout.market]
    zones = {clock.zone.key for clock in clocks or setup.clocks.values()}
    timestamps = read_timestamps(table, layout.time, layout.hour, zones, layout.file_timezone)
    _check_spacing(setup, timestamps.times)
    renamed = {**(renamed or {}), **({setup.reward: layout.reward} if layout.reward else {})}
    sources = _sources(table, setup, renamed)
    free = [name for name in table.columns if name not in (*timestamps.columns, *sources.values())]
    market_column = (
        table.find(layout.market_column)
        if layout.market_column
        else find_market_column(table, free, [layout.market] if layout.market else [*setup.clocks])
    )
    free = [name for name in free if name != market_column]
    arm_column = find_arm_column(table, free, setup.arms, market_column, layout.arm_column)
    unused = [name for name in free if name != arm_column]

    cutter = _Cutter(table, setup, layout, timestamps.times, sources, arm_column, max_cells)
    if absent := [name for name in setup.columns if name not in sources]:
        if unused and (unsaid := [name for name in absent if name not in renamed]):
            raise InvalidError(
                f"The file has no column {unsaid[0]!r}. Set the option column to"
                f" '{unsaid[0]}=COLUMN' with one of {listed(unused, 40)}, or to '{unsaid[0]}=' to"
                " leave it missing.",
                "column",
            )
        cutter.notes.append(f"Not in the file, so missing throughout: {listed(absent)}.")
    groups = rows_by_market(table, setup, market_column, layout.market, cutter.notes)
    if not (arm_column or layout.arm_column):
        early = (timestamps.times.dt.date() < (launch or LAST_DAY)).to_numpy()
        history = [rows[early[rows]] for rows in groups.values()]
        refuse_unnamed_arms(table, unused, timestamps.times, history)
    series = {market: days for market, rows in groups.items() if (days := cutter.cut(market, rows))}
    if not series:
        raise InvalidError(
            f"No day has a value of {sources[setup.reward]!r}. {' '.join(cutter.notes)}".strip()
        )
    if empty := [market for market in groups if market not in series]:
        cutter.notes.append(f"No day has a reward in {listed(empty)}.")
    gaps = np.isnan(cutter.values[:, np.concatenate(list(groups.values()))]).sum(1)
    reading = Reading(
        format=table.format,
        rows=len(table),
        steps=setup.steps,
        time_columns=timestamps.columns,
        market_column=market_column,
        arm_column=arm_column,
        columns=sources,
        unused_columns=unused,
        empty_cells={sources[n]: gaps[setup.columns[n]] for n in sources if gaps[setup.columns[n]]},
        markets=[summarise(setup, market, days) for market, days in series.items()],
        notes=list(dict.fromkeys([*table.notes, *cutter.notes])),
    )
    return Days(series, cutter.arms, reading)


def check_renamed(setup: Setup, renamed: Mapping[str, str]) -> None:
    if strange := [name for name in renamed if name not in setup.columns]:
        raise InvalidError(
            f"The experiment has no column {strange[0]!r}, only {listed([*setup.columns], 40)}.",
            "column",
        )


def _sources(table: Table, setup: Setup, renamed: Mapping[str, str]) -> dict[str, str]:
    check_renamed(setup, renamed)
    if not renamed.get(setup.reward, setup.reward in table):
        raise InvalidError(
            f"The file has no column {setup.reward!r}. Set the option reward to one of:"
            f" {listed(table.columns, 40)}.",
            "reward",
        )
    wanted = {name: renamed.get(name, name if name in table else "") for name in setup.columns}
    return {name: table.find(source) for name, source in wanted.items() if source}


def _check_spacing(setup: Setup, times: pl.Series) -> None:
    """Totals over longer periods must not pass for single steps with gaps between them."""
    gaps = np.diff(np.unique(times.dt.epoch("s").to_numpy())) / 60
    dates_only = (times == times.dt.truncate("1d")).all()
    apart = MINUTES_A_DAY if dates_only else gaps.min() if len(gaps) >= FEWEST_GAPS else 0
    step = next(iter(setup.clocks.values())).step_minutes
    if setup.steps > 1 and apart > WIDEST_GAP * step:
        raise InvalidError(
            f"The rows are {apart:g} minutes apart, but a step is {step:g} minutes. Set the option"
            " hour if a column holds it, or use an experiment of fewer steps.",
            "hour",
        )


class _Cutter:
    def __init__(
        self,
        table: Table,
        setup: Setup,
        layout: Layout,
        times: pl.Series,
        sources: dict[str, str],
        arm_column: str | None,
        max_cells: float,
    ) -> None:
        self.table, self.setup, self.layout, self.times = table, setup, layout, times
        self.cells_left = max_cells
        self.notes: list[str] = []
        self.arms: dict[tuple[str, date], Ints] = {}
        self.values = np.full((len(setup.columns), len(table)), np.nan)
        for name, source in sources.items():
            self.values[setup.columns[name]] = numbers = table.numbers(source)
            table.refuse(table.column(source), abs(numbers) > MAX_MAGNITUDE, "is too large")
        self.actions = read_actions(table, arm_column, setup.arms) if arm_column else None

    def cut(self, market: str, rows: Ints) -> dict[date, Floats]:
        clock = self.setup.clocks[market]
        times = self._times(rows)
        placed = place(times, clock)
        if clock.steps == 1 and not is_local(times):
            self._check_dates(market, rows, placed.days)
        self.notes += placed.notes
        numbers, index = np.unique(placed.days, return_inverse=True)
        days = [EPOCH + timedelta(number) for number in numbers.tolist()]
        if days[0] < FIRST_DAY or days[-1] > LAST_DAY:
            raise InvalidError(f"Dates must lie between {FIRST_DAY} and {LAST_DAY}.", "time")
        lengths = np.array([placed.lengths.get(number, clock.steps) for number in numbers.tolist()])
        self.cells_left -= lengths.sum() * len(self.values)
        if self.cells_left < 0:
            raise TooLargeError("The days hold more values than the limit; split the file by date.")
        inside = placed.steps < lengths[index]
        if not inside.all():
            self.notes.append(f"{market}: {(~inside).sum():,} rows lie outside the day's steps.")
        rows, index, ends = rows[inside], index[inside], lengths.cumsum()
        cells = (ends - lengths)[index] + placed.steps[inside]
        trajectories = np.split(self._spread(rows, cells, ends[-1]), ends[:-1], axis=1)
        cut = dict(zip(days, trajectories, strict=True))
        today = clock.day_at(datetime.now(UTC))
        # Stored now, the part of a day would conflict with the whole of it tomorrow.
        if days[-1] == today and np.isnan(cut[today][0, -1]):
            self.notes.append(f"{market}: {today} is not over, and was left out.")
            del cut[today]
        cut = {day: values for day, values in cut.items() if not np.isnan(values[0]).all()}
        if self.actions is not None:
            arms = np.split(self._arms(self.actions[rows], rows, cells, ends[-1]), ends[:-1])
            self.arms |= {(market, d): a for d, a in zip(days, arms, strict=True) if d in cut}
        return cut

    def _times(self, rows: Ints) -> pl.Series:
        times = self.times.gather(rows)
        if self.layout.file_timezone and is_local(times):
            times = in_zone(times, self.layout.file_timezone)
            if times.has_nulls():
                raise InvalidError(
                    f"Row {self.table.row(rows[times.is_null().arg_true()[0]])} has a time that"
                    f" {self.layout.file_timezone} skips.",
                    "file_timezone",
                )
        return times

    def _check_dates(self, market: str, rows: Ints, days: Ints) -> None:
        """Dates are often saved as midnight UTC. Moved by a day, totals would swap arms."""
        written, seconds = np.divmod(self.times.gather(rows).dt.epoch("s").to_numpy(), DAY)
        if not seconds.any() and len(moved := np.flatnonzero(written != days)):
            first = moved[0]
            raise InvalidError(
                f"Row {self.table.row(rows[first])} is midnight of"
                f" {EPOCH + timedelta(int(written[first]))} in the file's time zone, which for"
                f" {market!r} falls on the day {EPOCH + timedelta(int(days[first]))}. Give daily"
                " totals as the market's own dates, with no offset and no option file-timezone.",
                "time",
            )

    def _spread(self, rows: Ints, cells: Ints, size: int) -> Floats:
        def name_rows(pair: Ints) -> str:
            one, other = map(self.table.row, rows[pair])
            return (
                f"Rows {one} and {other} fall in the same step ({self.times[int(rows[pair[0]])]})"
            )

        values, combine = self.values[:, rows], self.layout.combine
        return spread_rows(values, cells, size, self.setup, combine, name_rows, self.notes)

    def _arms(self, actions: Ints, rows: Ints, cells: Ints, size: int) -> Ints:
        """The rows' actions at their cells."""
        by_step = np.full(size, NO_ARM)
        np.maximum.at(by_step, cells, actions)
        if len(odd := np.flatnonzero((actions != NO_ARM) & (actions != by_step[cells]))):
            raise InvalidError(
                f"Row {self.table.row(rows[odd[0]])} falls in a step that also has a row of another"
                f" arm, but a step runs one arm. Check the file's time zone. {ELSEWHERE}",
                "arm_column",
            )
        return by_step


def summarise(setup: Setup, market: str, days: dict[date, Floats]) -> MarketReading:
    rewards = np.concatenate([values[0] for values in days.values()])
    ordinary = np.array(
        [aligned(setup, market, day, values[:1])[0] for day, values in days.items()]
    )
    return MarketReading(
        id=market,
        timezone=setup.clocks[market].zone.key,
        day_starts_at=f"{setup.clocks[market].starts_at:%H:%M}",
        first=min(days),
        last=max(days),
        days=len(days),
        missing_days=(max(days) - min(days)).days + 1 - len(days),
        missing_steps=np.isnan(rewards).sum(),
        mostly_missing_days=mostly_missing(setup, ordinary).sum(),
        mean_reward=np.nanmean(rewards),
    )
