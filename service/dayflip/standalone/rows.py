"""A table's rows, sorted into markets and put on each market's clock."""

from datetime import date, datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from dayflip.design.instants import timestamp_of
from dayflip.design.setup import MAX_MARKETS
from dayflip.design.trajectory import MAX_MAGNITUDE, MIN_MAGNITUDE
from dayflip.errors import InvalidError, listed
from dayflip.standalone.arms import read_arms
from dayflip.standalone.options import Options
from dayflip.standalone.periods import MarketRows
from dayflip.stats.arrays import Floats, Ints
from dayflip.tables.arms import NO_ARM
from dayflip.tables.markets import find_market_column, rows_by_label
from dayflip.tables.steps import SLACK_SECONDS
from dayflip.tables.table import Table
from dayflip.tables.timestamps import read_timestamps
from dayflip.tables.zones import in_zone, is_local, wall_clock
from dayflip.zones import zone_names


class Rows(NamedTuple):
    readings: list[list[MarketRows]]
    """The markets by the wall clock. If it changed, also by a clock that stayed as it was when the
    test began, since some platforms count periods in elapsed time."""
    zones: dict[str, str]
    arms: list[str]
    time_columns: list[str]
    market_column: str | None
    notes: list[str]


def read_rows(table: Table, options: Options, columns: list[str]) -> Rows:
    """`columns` are the table's, in the order of `Setup.columns`."""
    times, time_columns, market, groups, zones = locate(table, options, columns)
    wall, instants = np.empty((2, len(table)), dtype=np.int64)
    during = np.ones(len(table), dtype=bool)
    for zone in set(zones.values()):
        markets = [rows for name, rows in groups.items() if zones[name] == zone]
        rows = np.concatenate(markets)
        wall[rows], instants[rows] = _clocks(times.gather(rows), zone)
        if options.start:
            during[rows] &= wall[rows] >= _clocks(_moment(options.start), zone)[0]
        if options.end:
            during[rows] &= wall[rows] < _clocks(_moment(options.end), zone)[0]
        # Only the order of a market's own rows tells the two passes through an hour apart.
        for own in markets if is_local(times) and np.ptp((wall - instants)[rows]) else ():
            instants[own] = _clocks(times.gather(own), zone)[1]
    if not during.any():
        raise InvalidError(
            f"No row lies from `start` to `end`: the rows run from {times.min()!s} to"
            f" {times.max()!s}.",
            "start" if options.start else "end",
        )
    labels = table.text(options.arm).set(pl.Series(~during), None)
    arms = read_arms(labels, instants, options.baseline)
    values = np.array([_numbers(table, column) for column in columns])

    notes: list[str] = []
    by_wall, by_elapsed = [], []
    for name in _tested(groups, arms.actions, notes):
        rows = groups[name][np.argsort(instants[groups[name]], kind="stable")]
        if len(twice := np.flatnonzero(np.diff(instants[rows]) == 0)):
            raise _repeated(table, rows[twice[0] : twice[0] + 2], time_columns[0], market)
        ahead = (wall - instants)[rows[arms.actions[rows] != NO_ARM][0]]
        by_elapsed.append(
            MarketRows(name, instants[rows] + ahead, values[:, rows], arms.actions[rows])
        )
        # When the clocks go back, the second pass through the hour has no place of its own.
        rows = rows[np.diff(np.maximum.accumulate(wall[rows]), prepend=-np.inf) > 0]
        by_wall.append(MarketRows(name, wall[rows], values[:, rows], arms.actions[rows]))
    changed = any(
        not np.array_equal(one.minutes, other.minutes)
        for one, other in zip(by_wall, by_elapsed, strict=True)
    )
    readings = [by_wall, by_elapsed] if changed else [by_wall]
    return Rows(readings, zones, arms.names, time_columns, market, notes)


def locate(
    table: Table, options: Options, columns: list[str]
) -> tuple[pl.Series, list[str], str | None, dict[str, Ints], dict[str, str]]:
    """The rows' times, the columns of times and of markets, and each market's rows and zone."""
    stated = _zone_column(table, options.timezone_column)
    named = [options.timezone] if options.timezone else []
    times, time_columns = read_timestamps(
        table,
        options.time,
        options.hour,
        zones=named if stated is None else stated.unique().to_list(),
        file_timezone=options.file_timezone,
    )
    zone = options.timezone or table.zone(time_columns[0]) or options.file_timezone or "UTC"
    if options.file_timezone and is_local(times):
        times = in_zone(times, options.file_timezone)
        skipped = f"is a time that {options.file_timezone} skips"
        table.refuse(table.column(time_columns[0]), times.is_null(), skipped)
    free = [name for name in table.columns if name not in (*columns, *time_columns)]
    market = table.find(options.market) if options.market else find_market_column(table, free, [])
    groups = rows_by_label(table, market) if market else {"default": np.arange(len(table))}
    if len(groups) > MAX_MARKETS:
        raise InvalidError(f"Column {market!r} holds over {MAX_MARKETS} markets.", "market")
    zones = dict.fromkeys(groups, zone) if stated is None else _zones(stated, groups)
    return times, time_columns, market, groups, zones


def _zone_column(table: Table, column: str | None) -> pl.Series | None:
    if not column:
        return None
    names = table.text(column)
    known = names.is_in(list(zone_names())).fill_null(False)
    table.refuse(names, ~known, "is not an IANA zone such as America/New_York")
    return names


def _zones(names: pl.Series, groups: dict[str, Ints]) -> dict[str, str]:
    for market, rows in groups.items():
        if names.gather(rows).n_unique() > 1:
            raise InvalidError(f"The market {market!r} has several zones.", "timezone_column")
    return {market: names[int(rows[0])] for market, rows in groups.items()}


def _moment(given: date) -> pl.Series:
    moment = timestamp_of(given)
    if moment.tzinfo:
        return pl.Series([round(moment.timestamp() * 1e6)]).cast(pl.Datetime("us", "UTC"))
    return pl.Series([datetime.combine(moment.date(), moment.time())])


def _clocks(times: pl.Series, zone: str) -> tuple[Ints, Ints]:
    """Minutes since 1970, by the wall clock and in UTC."""
    wall, instants = (
        (times, in_zone(times, zone)) if is_local(times) else (wall_clock(times, zone), times)
    )
    # Rows at a time that the zone skips were not written by its clock, so it does not apply.
    both = wall, wall if instants.has_nulls() else instants
    by_wall, in_utc = ((one.dt.epoch("s").to_numpy() + SLACK_SECONDS) // 60 for one in both)
    return by_wall, in_utc


def _numbers(table: Table, column: str) -> Floats:
    numbers = table.numbers(column)
    table.refuse(table.column(column), abs(numbers) > MAX_MAGNITUDE, "is too large")
    return np.where(abs(numbers) < MIN_MAGNITUDE, 0.0, numbers)


def _tested(groups: dict[str, Ints], actions: Ints, notes: list[str]) -> list[str]:
    """The markets that took part, in an order that does not depend on that of the rows."""
    ran = {name: np.bincount(actions[rows] - NO_ARM)[1:] for name, rows in groups.items()}
    tested = sorted(name for name, counts in ran.items() if np.count_nonzero(counts) > 1)
    if not tested:
        raise InvalidError(
            "No market ever changes its arm, so this is not a switchback: an arm's effect cannot"
            " be told from the differences between the markets.",
            "arm",
        )
    if others := [name for name in groups if name not in tested]:
        notes.append(f"Left out, since they never switched arms: {listed(others)}.")
    return tested


def _repeated(table: Table, rows: Ints, time_column: str, market: str | None) -> InvalidError:
    markets = "" if market else " If they are different markets, set `market` to that column."
    return InvalidError(
        f"Rows {table.row(rows[0])} and {table.row(rows[1])} are for the same minute"
        f" ({table.column(time_column)[int(rows[0])]}).{markets} If {time_column!r} is the start of"
        " the period, set `time` to each row's own time. If each row is an order, say how to total"
        " them with `events`. If the clocks went back then, set `timezone`.",
        "time" if market else "market",
    )
