"""Totals by tick, made into a table with a row for each market and step."""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from dayflip.design.clock import Clock
from dayflip.design.events import Event
from dayflip.design.setup import MAX_MARKETS, Setup
from dayflip.design.trajectory import MAX_MAGNITUDE
from dayflip.errors import InvalidError, TooLargeError, listed
from dayflip.tables.events.grid import Grid, market_steps
from dayflip.tables.events.totals import Request, Totals
from dayflip.tables.layout import Layout
from dayflip.tables.markets import rows_by_market
from dayflip.tables.steps import DAY
from dayflip.tables.table import plain_name, read_table
from dayflip.tables.zones import LOCAL, MICROSECONDS, YEARS, in_zone

TIME, MARKET, DATE = "dayflip_time", "dayflip_market", "dayflip_day"
"""Named so that no column of the user's is."""
MOST_STRAYS = 0.02
"""The share of orders that may bear another arm than their step, as those at a switch can."""
MAX_VALUES = 100_000_000
"""Steps × columns in memory."""


class EventSteps(NamedTuple):
    frame: pl.DataFrame
    """`TIME` by each market's own clock, `MARKET`, `DATE`, then a column for each event."""
    partial: list[tuple[str, date]]
    """The markets' days partway through which the data start or stop."""
    notes: list[str]


def usable(totals: Totals, request: Request, layout: Layout) -> Totals:
    """Without the rows that have no time or market, and in UTC if `file_timezone` says how."""
    frame, notes = totals.frame, list(totals.notes)
    frame = frame.with_columns(_labels(frame[key]) for key in ("market", "arm"))
    for key, column in {"tick": totals.time_columns[0], "market": totals.market_column}.items():
        if column and (empty := frame.filter(pl.col(key).is_null())["rows"].sum()):
            notes.append(f"Left out, as {column!r} is empty: {empty:,.0f} rows.")
            frame = frame.drop_nulls(key)
    years = pl.col("tick") * request.tick // (365.2425 * DAY) + 1970
    if odd := frame.filter(~years.is_between(*YEARS))["rows"].sum():
        raise InvalidError(
            f"In {odd:,.0f} rows, {totals.time_columns[0]!r} lies outside the years {YEARS[0]} to"
            f" {YEARS[1]}. Leave those rows out.",
            "time",
        )
    for index, event in enumerate(request.events.values()):
        if not event.count and not (frame[f"sum_{index}"].abs() <= MAX_MAGNITUDE).all():
            raise InvalidError(
                f"Column {event.source!r} holds a number that is not finite, or huge."
            )
    if layout.file_timezone and not totals.instants and len(frame):
        times = (frame["tick"] * request.tick * MICROSECONDS).cast(LOCAL)
        instants = in_zone(times, layout.file_timezone, in_order=False)
        if instants.has_nulls():
            raise InvalidError(
                f"There are rows at {times.filter(instants.is_null())[0]}, a time that"
                f" {layout.file_timezone} skips.",
                "file_timezone",
            )
        frame = frame.with_columns(tick=instants.dt.epoch("s") // request.tick)
        totals = totals._replace(instants=True)
    return totals._replace(frame=frame, notes=notes)


def by_market(
    totals: Totals, setup: Setup | None, only: str | None, notes: list[str]
) -> dict[str, pl.DataFrame]:
    """The totals of each of `setup`'s markets, or without it, of each market that there is."""
    if not len(totals.frame):
        raise InvalidError(f"No row has a time in {totals.time_columns[0]!r}.", "time")
    parts = totals.frame.partition_by("market", as_dict=True)
    groups = {str(label): part for (label,), part in sorted(parts.items())}
    if setup is None:
        if not totals.market_column:
            return {only or "default": totals.frame}
        chosen = {m: part for m, part in groups.items() if plain_name(only or m) == plain_name(m)}
        if not chosen or len(chosen) > MAX_MARKETS:
            raise InvalidError(
                f"Column {totals.market_column!r} holds {listed([*groups])}. Set `market` to one of"
                f" them; at most {MAX_MARKETS:,} can be read at once.",
                "market",
            )
        return chosen
    labels = list(groups)
    table = read_table({totals.market_column or MARKET: labels})
    found = rows_by_market(table, setup, totals.market_column, only, [])
    markets = {m: pl.concat(groups[labels[i]] for i in rows) for m, rows in found.items()}
    known = {labels[index] for rows in found.values() for index in rows}
    others = [f"{m!r} ({groups[m]['rows'].sum():,.0f} rows)" for m in labels if m not in known]
    if only is None and others:
        notes.append(f"Left out, as no market of the experiment: {listed(others)}.")
    return markets


def event_steps(
    totals: Totals,
    request: Request,
    markets: Mapping[str, pl.DataFrame],
    clocks: Mapping[str, Clock],
    *,
    whole_days: bool = False,
) -> EventSteps:
    ticks = totals.frame["tick"].unique().sort().to_numpy()
    grids = {
        clock: Grid(clock, ticks, request.tick, instants=totals.instants)
        for clock in {clocks[market] for market in markets}
    }
    frames, partial, notes, size = [], [], _unmatched(request.events, markets), 0
    strays = 0.0
    said: dict[str, dict[str, float]] = {}
    for market, own in markets.items():
        grid = grids[clocks[market]]
        steps = market_steps(own, request.events, grid, whole_days=whole_days)
        if (size := size + len(steps.cells) * len(request.events)) > MAX_VALUES:
            raise TooLargeError(f"The steps hold over {MAX_VALUES:,} values; take fewer markets.")
        dates = np.array(grid.days, "M8[D]")[grid.day_of_cell[steps.cells]]
        columns = {TIME: grid.times[steps.cells], DATE: dates, **steps.columns}
        frame = pl.DataFrame(columns, nan_to_null=True)
        if request.arm:
            arms, mixed = _arms(own, grid)
            frame, strays = (
                frame.with_columns(arms.gather(steps.cells).alias(request.arm)),
                strays + mixed,
            )
        frames.append(frame.insert_column(1, pl.lit(market).alias(MARKET)))
        for note, rows in steps.notes.items():
            said.setdefault(note, {})[market] = rows
        partial += [(market, day) for day in steps.partial]
    for note, counts in said.items():
        where = "" if [*counts] == ["default"] else f"{listed([*counts], 3)}: "
        notes.append(where + note.format(rows=f"{sum(counts.values()):,.0f}"))
    if strays:
        labelled = sum(own.drop_nulls("arm")["rows"].sum() for own in markets.values())
        notes.append(_about_strays(str(request.arm), strays, float(labelled)))
    return EventSteps(pl.concat(frames), partial, notes)


def describe(event: Event) -> str:
    """
    >>> describe(Event(sum="fare", where={"status": "done"}))
    'sum of fare where status = done'
    """
    way = "count" if event.count else "sum" if event.sum else "mean"
    tests = [
        f"{column} {sign} {' or '.join(map(str, values)) or 'empty'}"
        for column, sign, values in event.comparisons
    ]
    return f"{way} of {event.source or 'rows'}" + (f" where {' and '.join(tests)}" if tests else "")


def _arms(totals: pl.DataFrame, grid: Grid) -> tuple[pl.Series, float]:
    """The arm of most of each step's rows, and how many rows have another."""
    cells = pl.Series(grid.cell[totals["tick"].to_numpy() - grid.origin])
    counts = totals.select("arm", "rows", cell=cells).drop_nulls().group_by("cell", "arm").sum()
    most = counts.sort("rows", "arm").unique("cell", keep="last")
    arms = pl.repeat(None, grid.size + 1, dtype=pl.String, eager=True)
    return arms.scatter(most["cell"], most["arm"]), float(counts["rows"].sum()) - float(
        most["rows"].sum()
    )


def _about_strays(column: str, strays: float, rows: float) -> str:
    found = f"In {strays:,.0f} of {rows:,.0f} rows, {column!r} differs from the rest of its step"
    if strays > MOST_STRAYS * rows:
        raise InvalidError(
            f"{found}, though a whole market runs one arm at a time. Set `time` to the moment at"
            " which each order met the policy, and check the time zone. If the column does not"
            " hold this test's arms, name another, or set `arm_column` to none in an import.",
            "time",
        )
    return f"{found}. They count for the arm that was running at their time."


def _unmatched(events: Mapping[str, Event], markets: Mapping[str, pl.DataFrame]) -> list[str]:
    sums = (
        pl.concat(markets.values()).select(pl.col("^(rows|matched_.*)$")).sum().row(0, named=True)
    )
    return [
        f"No row passes the filters of {name!r} ({describe(event)}), so it is zero throughout."
        " Values must match exactly, capitals included."
        for index, (name, event) in enumerate(events.items())
        if not sums[f"matched_{index}"]
    ]


def _labels(column: pl.Series) -> pl.Series:
    """Spelled as a file's names are, whatever type a warehouse stores them in."""
    return read_table(column.to_frame()).text(column.name) if len(column) else column
