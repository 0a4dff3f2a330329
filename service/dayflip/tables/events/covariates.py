"""Covariates from a second table, such as hourly weather, set beside each step."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from dayflip.design.clock import Clock
from dayflip.design.events import Event
from dayflip.errors import DayflipError, InvalidError, listed
from dayflip.stats.arrays import Floats, Ints, divide
from dayflip.tables.events.source import Source
from dayflip.tables.events.steps import usable
from dayflip.tables.events.totals import Request
from dayflip.tables.layout import Layout
from dayflip.tables.steps import DAY
from dayflip.tables.table import plain_name
from dayflip.tables.zones import in_zone, is_local, wall_clock

TICK = 60


def covariate_source(given: object, layout: Layout, max_cells: float) -> Source:
    """The second table, with the options that apply to it."""
    own = Layout(
        **layout.model_dump(include={"encoding", "decimal", "date_order"}),
        time=layout.covariate_time,
        file_timezone=layout.covariate_timezone or layout.file_timezone,
    )
    return Source(given, own, max_cells=max_cells)


def covariates_for(
    source: Source,
    columns: Mapping[str, str] | None,
    times: pl.Series,
    markets: Mapping[str, Ints],
    clocks: Mapping[str, Clock],
    market_column: str | None,
    notes: list[str],
) -> list[pl.Series]:
    """A series for each of `columns` (its name, and the source's), or for every column of numbers.

    `times` are the starts of the steps, and `markets` gives each market's rows among them.
    """
    try:
        if market_column and market_column in source:
            source.layout = source.layout.model_copy(update={"market_column": market_column})
        wanted = columns or {name: name for name in source.number_columns()}
        events = {name: Event(mean=column) for name, column in wanted.items()}
        zones = sorted({clocks[market].zone.key for market in markets})
        request = Request(events, TICK, [name for name in markets if name != "default"], zones)
        totals = source.total(request)
        dates_only = not totals.instants and (totals.frame["tick"] * TICK % DAY == 0).all()
        totals = usable(totals, request, Layout() if dates_only else source.layout)
    except DayflipError as error:
        field = "covariate_time" if error.field == "time" else "covariate_table"
        detail = error.detail.replace("`time`", "`covariate_time`")
        raise type(error)(f"In the table of covariates: {detail}", field) from None
    parts = {
        plain_name(str(label)): part.sort("tick")
        for (label,), part in totals.frame.partition_by("market", as_dict=True).items()
    }
    values = np.full((len(events), len(times)), np.nan)
    for market, rows in markets.items():
        everywhere = not totals.market_column or (market == "default" and len(parts) == 1)
        part = next(iter(parts.values()), None) if everywhere else parts.get(plain_name(market))
        if part is None or not len(rows):
            continue
        clock = clocks[market]
        starts = _seconds(times.gather(rows), clock, instants=totals.instants)
        # A date's value is for the market's day of that name, whenever that day turns.
        turn = (60 * clock.starts_at.hour + clock.starts_at.minute) * 60 if dates_only else 0
        seconds = part["tick"].to_numpy() * TICK + turn
        if clock.steps == 1 and not (starts % DAY).any():
            starts = starts + turn
        for index in range(len(events)):
            sums, counts = (part[f"{kind}_{index}"].to_numpy() for kind in ("sum", "filled"))
            values[index, rows] = _during(starts, 60 * clock.step_minutes, seconds, sums, counts)
    keys = (*totals.time_columns, totals.market_column)
    found = [
        pl.Series(name, row, nan_to_null=True)
        for (name, column), row in zip(wanted.items(), values, strict=True)
        if column not in keys
    ]
    if all(series.is_null().all() for series in found):
        raise InvalidError(
            "The table of covariates has no value for any of the steps. It needs columns of numbers"
            f" for the same dates, and for the markets {listed([*markets])}.",
            "covariate_table",
        )
    names = listed([series.name for series in found], 40)
    notes += [*totals.notes, f"From the table of covariates: {names}."]
    if totals.frame["rows"].median() != 1:
        notes.append("The table of covariates has several rows for one time; they were averaged.")
    return found


def _seconds(times: pl.Series, clock: Clock, *, instants: bool) -> Ints:
    """The steps' starts, counted as the covariates' times are."""
    if is_local(times) == instants:
        times = (in_zone if instants else wall_clock)(times, clock.zone.key)
    return times.dt.epoch("s").fill_null(0).to_numpy()


def _during(starts: Ints, length: float, seconds: Ints, sums: Floats, counts: Floats) -> Floats:
    """The mean of the rows within each step, or else the last row's value for as long as it holds.

    A row holds for the table's usual gap: an hour's rain serves four steps of 15 minutes.
    """
    low, high = np.searchsorted(seconds, starts), np.searchsorted(seconds, starts + length)
    # Sums over slices, not differences of running totals, so a value is the same in any window.
    edges = np.column_stack([low, high]).ravel()
    total, count = (np.add.reduceat(np.append(one, 0), edges)[::2] for one in (sums, counts))
    gap = np.median(np.diff(seconds)) if len(seconds) > 1 else length
    holds = (low > 0) & (starts - seconds[low - 1] < gap)
    latest = np.where(holds, divide(sums, counts, np.nan)[low - 1], np.nan)
    return np.where(high > low, divide(total, count, np.nan), latest)
