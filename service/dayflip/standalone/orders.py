"""Any source as the regular rows that the analysis of a finished test takes.

Orders do not say where periods begin, but their arms do. They are totalled by a few minutes first,
and then by the longest stretch, up to an hour, within which the arm does not change.
"""

import math
from datetime import time
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from dayflip.design.clock import Clock
from dayflip.design.events import Event, read_events
from dayflip.design.setup import Setup
from dayflip.errors import InvalidError, listed
from dayflip.fields import MINUTES_A_DAY, minutes_of
from dayflip.standalone.covariates import with_second_table
from dayflip.standalone.options import Options
from dayflip.standalone.periods import Schedule
from dayflip.tables.arms import NO_ARM
from dayflip.tables.dialect import Dialect
from dayflip.tables.events.covariates import covariate_source
from dayflip.tables.events.grid import MANY
from dayflip.tables.events.steps import MARKET, TIME, by_market, event_steps, usable
from dayflip.tables.events.totals import Request, Totals
from dayflip.tables.layout import Layout
from dayflip.tables.sources import Source, Steps, definitions, origin_of
from dayflip.tables.table import Table, read_table
from dayflip.tables.zones import INSTANT, MICROSECONDS, wall_clock
from dayflip.zones import zone_named, zone_names

ROWS, ZONE = "dayflip_rows", "dayflip_zone"
TICK_MINUTES = 5
NEGLIGIBLE = 0.002
"""A share of orders under another arm than their neighbours that is no sign of a misplaced edge."""
RARELY, LITTLE = 0.1, 0.02
"""A time of day is closed if it has orders on fewer days, and less of the busiest time's orders."""
MOST_LOST = 0.1
"""The share of an effect that may be lost with the periods whose arm no order shows."""


def layout_of(options: Options) -> Layout:
    shared = {*Dialect.model_fields, "time", "hour", "file_timezone", "events"}
    shared |= {"whole_days", "covariate_time", "covariate_timezone"}
    return Layout(**options.model_dump(include=shared), market_column=options.market)


def regular_rows(
    source: Source, options: Options, covariate_table: Any
) -> tuple[Table, Options, Steps | None]:
    """The table, the options with which to read it, and the steps if they were made of orders."""
    second, outside, steps, market = None, [], None, options.market
    if covariate_table is not None:
        second = covariate_source(covariate_table, source.layout, source.max_cells)
        outside = [name for name in options.covariate_names(second.columns) if name in second]
        if not outside:
            raise InvalidError(
                f"Set `covariates` to those of these columns to use: {listed(second.columns, 40)}.",
                "covariates",
            )
    if options.events:
        steps, options = _total_orders(source, options, outside)
    table = read_table(steps.frame) if steps else source.whole()
    if second:
        table = with_second_table(table, options, second, outside, market)
    return table, options, steps


def _total_orders(source: Source, options: Options, outside: list[str]) -> tuple[Steps, Options]:
    """`outside` are the covariates that a second table gives."""
    if options.arm not in source:
        raise InvalidError(f"Set `arm` to one of: {listed(source.columns, 40)}.", "arm")
    events = read_events(options.events)
    try:
        setup = Setup(
            id=options.name,
            steps=1,
            events=events,
            covariates=[
                name for name in options.covariate_names(source.columns) if name not in outside
            ],
            **options.model_dump(include={"reward", "per", "metrics"}),
        )
    except ValidationError as error:
        raise InvalidError.of(error.errors()) from None
    zone = options.timezone or source.zone() or options.file_timezone or "UTC"
    columns = definitions(source, setup, events, {}) | {ROWS: Event(count=True)}
    period = int(minutes_of(options.period)) if options.period else 0
    for minutes in dict.fromkeys([math.gcd(period, TICK_MINUTES), 1]):
        request = Request(columns, 60 * minutes, [], [zone], options.arm)
        totals = usable(source.total(request), request, source.layout)
        if _strays(totals.frame, pl.col("tick")) <= NEGLIGIBLE * _labelled(totals.frame):
            break
    notes = list(totals.notes)
    markets = by_market(totals, None, None, notes)
    zones = dict.fromkeys(markets, zone) | _stated_zones(source, options, request)
    clocks = _clocks(totals, request, markets, zones, period)
    frame, _, placing = event_steps(totals, request, markets, clocks, whole_days=options.whole_days)
    if period < MINUTES_A_DAY:
        frame = _open_hours(frame, notes)
    frame = frame.with_columns(pl.col(MARKET).replace_strict(zones).alias(ZONE))
    own: dict[str, Any] = {"time": TIME, "hour": None, "market": MARKET, "file_timezone": None}
    own |= {"timezone_column": ZONE, "per": setup.per, "metrics": setup.metrics}
    steps = Steps(frame, origin_of(totals, request), notes + placing)
    return steps, options.model_copy(update=own)


def check_idle_periods(frame: pl.DataFrame, schedule: Schedule) -> None:
    """A period without orders shows no arm, and leaving out such zeros shrinks the effect.

    If a period's count is Poisson with mean λ, its mean given any orders rises by about λ²·P(0)
    less than λ does, per unit of relative effect. Periods that should have been busy are outages.
    """
    lost = total = 0.0
    usual = pl.col(ROWS).mean().over(pl.col(TIME).dt.time()).alias("usual")
    parts = frame.drop_nulls(ROWS).partition_by(MARKET, as_dict=True)
    for rows, start, actions in zip(
        schedule.markets, schedule.starts, schedule.actions, strict=True
    ):
        own = parts[rows.name,].with_columns(usual)
        index = (own[TIME].dt.epoch("s").to_numpy() // 60 - start) // schedule.period_minutes
        inside = (index >= 0) & (index < len(actions))
        means = np.bincount(index[inside], own["usual"].to_numpy()[inside], len(actions))
        lost += (means[(actions == NO_ARM) & (means < MANY)] ** 2).sum()
        total += means.sum()
    if lost > MOST_LOST * total:
        raise InvalidError(
            "Many periods have no order, so the table does not say which arm they ran, and leaving"
            f" them out would hide about {min(lost / total, 1):.0%} of any effect. Total the orders"
            " by period, join them to your schedule with zeros where there were none, and analyse"
            " that table.",
            "arm",
        )


def _labelled(totals: pl.DataFrame) -> float:
    return float(totals.drop_nulls("arm")["rows"].sum())


def _strays(totals: pl.DataFrame, stretch: pl.Expr) -> float:
    """The orders whose arm is not that of most others in their market's stretch of time."""
    counts = totals.drop_nulls("arm").group_by("market", "arm", stretch=stretch).agg(pl.sum("rows"))
    most = counts.group_by("market", "stretch").agg(pl.max("rows"))["rows"]
    return _labelled(totals) - float(most.sum())


def _clocks(
    totals: Totals,
    request: Request,
    markets: dict[str, pl.DataFrame],
    zones: dict[str, str],
    period: int,
) -> dict[str, Clock]:
    """Steps that divide the hour and the period, starting where each market's arms change."""
    tick, longest = request.tick // 60, math.gcd(period, 60)
    sizes = [size for size in range(longest, 0, -1) if longest % size == 0 and size % tick == 0]
    local = {}
    for market, own in markets.items():
        times = (own["tick"] * request.tick * MICROSECONDS).cast(INSTANT)
        wall = wall_clock(times, zones[market]) if totals.instants else times
        # Moved by the zone's odd minutes only, so that an hour which is repeated stays two hours.
        minutes = own["tick"] * tick + (wall.dt.epoch("s") - times.dt.epoch("s")) // 60 % 60
        local[market] = own.select("market", "arm", "rows", minute=minutes).drop_nulls("arm")
    allowed = _strays(totals.frame, pl.col("tick")) + NEGLIGIBLE * _labelled(totals.frame)
    for size in sizes[:1] if period else sizes:
        phases = {market: _phase(own, size, tick) for market, own in local.items()}
        if sum(strays for strays, _ in phases.values()) <= allowed:
            break
    return {
        market: Clock(zone_named(zones[market]), time(0, phase), MINUTES_A_DAY // size, size)
        for market, (_, phase) in phases.items()
    }


def _phase(rows: pl.DataFrame, size: int, tick: int) -> tuple[float, int]:
    """The fewest strays, and the minute past the hour that gives them. A round one is preferred."""
    found = []
    for phase in sorted(range(0, size, tick), key=lambda minute: -math.gcd(minute, 60)):
        found.append((_strays(rows, (pl.col("minute") - phase) // size), phase))
        if not found[-1][0]:
            break
    return min(found, key=lambda pair: pair[0])


def _stated_zones(source: Source, options: Options, request: Request) -> dict[str, str]:
    if not options.timezone_column:
        return {}
    request = request._replace(events={}, tick=60 * MINUTES_A_DAY, arm=options.timezone_column)
    frame = usable(source.total(request), request, Layout()).frame
    pairs = frame.select(pl.col("market").fill_null("default"), "arm").unique().rows()
    if len(dict(pairs)) < len(pairs) or not {zone for _, zone in pairs} <= zone_names():
        raise InvalidError(
            f"Column {options.timezone_column!r} must give each market one IANA zone, such as"
            " America/New_York.",
            "timezone_column",
        )
    return dict(pairs)


def _open_hours(frame: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """While a market is closed no order shows an arm, and those periods must not count as gaps."""
    moment = MARKET, pl.col(TIME).dt.time()
    usual = frame.select(
        MARKET, orders=pl.sum(ROWS).over(moment), days=(pl.col(ROWS) > 0).mean().over(moment)
    )
    little = pl.col("orders") < LITTLE * pl.max("orders").over(MARKET)
    closed = usual.select(little & (pl.col("days") < RARELY)).to_series().fill_null(False)
    if count := frame.filter(closed)[ROWS].sum():
        notes.append(
            f"Left out: {count:,.0f} rows from hours in which the market is as good as closed."
        )
    return frame.filter(~closed)
