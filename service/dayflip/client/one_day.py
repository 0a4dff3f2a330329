"""A frame that holds one day of one market, as the columns of a report."""

from datetime import date

import polars as pl

from dayflip.design.clock import Clock
from dayflip.design.instants import instant_of
from dayflip.design.setup import Setup
from dayflip.design.trajectory import Columns, named
from dayflip.errors import InvalidError
from dayflip.stats.arrays import Ints
from dayflip.tables.arms import NO_ARM, find_arm_column, read_actions
from dayflip.tables.layout import Layout
from dayflip.tables.sources import TIME, Source, read_days
from dayflip.tables.table import Table, read_table
from dayflip.tables.timestamps import (
    DATE_NAMES,
    HOUR_NAMES,
    STAMP_NAMES,
    looks_dated,
    read_timestamps,
)


def has_timestamps(frame: pl.DataFrame) -> bool:
    """Whether its rows give both their date and their time of day."""
    table = read_table(frame)
    dated = [name for name in table.columns if looks_dated(table, name)]
    return any(_hour_column(table) or table.column(name).n_unique() > 1 for name in dated)


def read_day(
    frame: pl.DataFrame, setup: Setup, day: date, market: str | None
) -> tuple[Columns, list[str]]:
    """The day's columns, and the arms that the frame says ran, in the experiment's order."""
    table, market = read_table(frame), setup.market_id(market)
    if has_timestamps(frame):
        return _placed(frame, None, setup, day, market)
    declared = {name: table.find(name) for name in setup.columns if name in table}
    if (hour := _hour_column(table)) and hour not in declared.values():
        times = _on_day(table, hour, setup, day, market)
        return _placed(frame.drop(hour).with_columns(times), TIME, setup, day, market)
    for name in (*STAMP_NAMES, *DATE_NAMES):
        if name in table and looks_dated(table, table.find(name)):
            _check_date(table, name, setup.clocks[market], day)
    free = [name for name in table.columns if name not in declared.values()]
    arm_column = find_arm_column(table, free, setup.arms, None, None)
    # Other numbers are sent too, so that the server can point out a misspelt name.
    others = [name for name in free if name != arm_column and frame[name].dtype.is_numeric()]
    columns = {name: table.numbers(source) for name, source in declared.items()}
    columns |= {name: frame[name].cast(pl.Float64).to_numpy() for name in others}
    actions = read_actions(table, arm_column, setup.arms) if arm_column else None
    return columns, _arms(setup, actions)


def check_one_day(market: str, first: date, last: date, day: date) -> None:
    if not first == last == day:
        raise InvalidError(
            f"The rows of {market!r} fall from {first} to {last}, not on {day} alone. To store"
            " several days at once, call import_days.",
            "day",
        )


def _hour_column(table: Table) -> str | None:
    return next((table.find(name) for name in HOUR_NAMES if name in table), None)


def _on_day(table: Table, hour: str, setup: Setup, day: date, market: str) -> pl.Series:
    """Times of day as timestamps. Those before the day turns are on the next date."""
    dated = table.with_columns([pl.Series(TIME, [day] * len(table))])
    clock, time = setup.clocks[market], pl.col(TIME)
    times = read_timestamps(dated, TIME, hour, [clock.zone.key]).times.alias(TIME)
    later = pl.duration(days=(time.dt.time() < clock.starts_at).cast(pl.Int64))
    return times.to_frame().select(time + later).to_series()


def _placed(
    frame: pl.DataFrame, time: str | None, setup: Setup, day: date, market: str
) -> tuple[Columns, list[str]]:
    only = market if len(setup.markets) > 1 else None
    days = read_days(
        Source(frame, Layout(time=time, market=only, whole_days=True)), setup, launch=day
    )
    found = days.series[market]
    check_one_day(market, min(found), max(found), day)
    return named(setup, found[day]), _arms(setup, days.arms.get((market, day)))


def _check_date(table: Table, name: str, clock: Clock, day: date) -> None:
    """A frame with one date throughout must be for the day that it is sent as."""
    [moment] = read_timestamps(table, name, None, [clock.zone.key]).times.head(1)
    if day not in (moment.date(), clock.day_at(instant_of(moment, clock))):
        raise InvalidError(f"The frame's {table.find(name)!r} is {moment}, not on {day}.", "day")


def _arms(setup: Setup, actions: Ints | None) -> list[str]:
    found = set() if actions is None else set(actions.tolist()) - {NO_ARM}
    return [setup.arms[action] for action in sorted(found)]
