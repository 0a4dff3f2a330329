"""Steps from any source: a path, bytes, a frame or an Ibis table, with a row a step or an order.

>>> times = ["2026-03-02 09:10", "2026-03-02 09:40", "2026-03-02 11:05"]
>>> orders = {"at": times, "fare": [10, None, 20]}
>>> events = {"revenue": {"sum": "fare"}, "orders": {"count": True}}
>>> clock = {"steps": 3, "step_minutes": 60, "day_starts_at": "09:00"}
>>> setup = Setup(id="fees", reward="revenue", per="orders", events=events, **clock)
>>> read_steps(Source(orders, Layout()), setup).frame.select("revenue", "orders").rows()
[(10.0, 2.0), (0.0, 0.0), (20.0, 1.0)]
"""

import math
from collections.abc import Collection, Mapping
from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from dayflip.design.events import Event, Events, check_means, read_events, totals_of
from dayflip.design.setup import Setup
from dayflip.errors import InvalidError, listed
from dayflip.stats.arrays import Floats
from dayflip.tables.arms import NO_ARM, NO_COLUMN
from dayflip.tables.days import Days, check_renamed, cut_days
from dayflip.tables.events.covariates import covariate_source, covariates_for
from dayflip.tables.events.grid import tick_for
from dayflip.tables.events.source import Source
from dayflip.tables.events.steps import DATE, MARKET, TIME, by_market, describe, event_steps, usable
from dayflip.tables.events.totals import Request, Totals
from dayflip.tables.layout import Layout, Reading
from dayflip.tables.steps import wall_times
from dayflip.tables.table import plain_name, read_table

__all__ = ["DATE", "MARKET", "TIME", "Source", "Steps", "read_days", "read_steps"]


class Steps(NamedTuple):
    frame: pl.DataFrame
    """A row for each market and step: `TIME` by the market's clock, `MARKET`, `DATE`, values."""
    origin: dict[str, Any]
    """The fields of `Reading` that tell of the source."""
    notes: list[str]
    partial: Collection[tuple[str, date]] = ()
    """The markets' days partway through which the source starts or stops."""

    @property
    def options(self) -> dict[str, Any]:
        """Those with which to read `frame`."""
        arms = self.origin["arm_column"] or NO_COLUMN
        return {"time": TIME, "market_column": MARKET, "arm_column": arms, "rows": "steps"}

    def account(self, reading: Reading) -> Reading:
        """The `reading` of `frame`, restated for the source that the user knows."""
        notes = list(dict.fromkeys([*self.notes, *reading.notes]))
        sources = {name: self.origin["columns"].get(name, name) for name in reading.columns}
        return reading.model_copy(update=self.origin | {"columns": sources, "notes": notes})


def read_days(
    source: Source,
    setup: Setup,
    renamed: Mapping[str, str] | None = None,
    covariate_table: object = None,
    *,
    max_values: float = math.inf,
    launch: date | None = None,
) -> Days:
    """An experiment's days. `renamed` and `launch` are those of `cut_days`."""
    if covariate_table is None and not source.holds_events(_events(source, setup)):
        return cut_days(
            source.whole(), setup, source.layout, renamed, max_cells=max_values, launch=launch
        )
    steps = read_steps(source, setup, renamed, covariate_table, launch=launch)
    table = read_table(steps.frame.drop(DATE))
    days = cut_days(table, setup, Layout(**steps.options), max_cells=max_values)
    return days._replace(reading=steps.account(days.reading))


def read_steps(
    source: Source,
    setup: Setup,
    renamed: Mapping[str, str] | None = None,
    covariate_table: object = None,
    *,
    since: datetime | None = None,
    launch: date | None = None,
) -> Steps:
    """The steps of an experiment's markets and columns. Rows before `since` may be left out."""
    layout, events = source.layout, _events(source, setup)
    renamed = {**(renamed or {}), **({setup.reward: layout.reward} if layout.reward else {})}
    second, outside = None, {}
    if covariate_table is not None:
        second = covariate_source(covariate_table, layout, source.max_cells)
        outside = {name: renamed.get(name, name) for name in setup.covariates}
        if not (outside := {name: column for name, column in outside.items() if column in second}):
            raise InvalidError(
                f"The table of covariates has the columns {listed(second.columns, 40)}, but the"
                f" experiment's covariates are: {listed(setup.covariates, 40) or 'none'}. Match"
                " them with `column`, as NAME=COLUMN.",
                "covariate_table",
            )
    settings = setup.model_dump(include=set(Setup.model_fields))
    own = Setup.model_validate(
        settings | {"covariates": [n for n in setup.covariates if n not in outside]}
    )
    renamed = {name: column for name, column in renamed.items() if name not in outside}
    if events and source.holds_events(events):
        steps = total_steps(source, definitions(source, own, events, renamed), own, since=since)
    else:
        numbers = [column for name in own.columns if (column := renamed.get(name, name))]
        table, layout = source.only(numbers, _zones(own), since)
        steps = steps_of(own, cut_days(table, own, layout, renamed, launch=launch))
    if not len(steps.frame):
        raise InvalidError(f"There is no finished day with rows. {' '.join(steps.notes)}".strip())
    return with_covariates(steps, setup, second, outside) if second else steps


def total_steps(
    source: Source,
    events: Mapping[str, Event],
    setup: Setup,
    *,
    any_market: bool = False,
    since: datetime | None = None,
) -> Steps:
    """With `any_market`, the markets are those of the source, all by `setup`'s one clock."""
    layout = source.layout
    names = [layout.market] if layout.market else [m for m in setup.clocks if m != "default"]
    tick = tick_for(setup.clocks.values(), layout.file_timezone)
    request = Request(events, tick, names, _zones(setup), since=since)
    if not any_market:
        request = request._replace(arm=source.arm_column(request, setup.arms))
    totals = usable(source.total(request), request, layout)
    notes = list(totals.notes)
    markets = by_market(totals, None if any_market else setup, layout.market, notes)
    clocks = dict.fromkeys(markets, setup.clocks["default"]) if any_market else setup.clocks
    frame, partial, placing = event_steps(
        totals, request, markets, clocks, whole_days=layout.whole_days
    )
    return Steps(frame, origin_of(totals, request), notes + placing, partial)


def origin_of(totals: Totals, request: Request) -> dict[str, Any]:
    used = [*totals.time_columns, totals.market_column, request.arm]
    known = set(map(plain_name, filter(None, used + [need.column for need in request.needs])))
    return {
        "format": totals.format,
        "rows": int(totals.frame["rows"].sum()),
        "time_columns": totals.time_columns,
        "market_column": totals.market_column,
        "arm_column": request.arm,
        "columns": {name: describe(event) for name, event in request.events.items()},
        "unused_columns": [name for name in totals.columns if plain_name(name) not in known],
    }


def steps_of(setup: Setup, days: Days) -> Steps:
    """Days that are cut already, as rows again."""
    series, arms, reading = days
    places = [(market, day) for market, own in series.items() for day in own]
    values: list[Floats] = [series[market][day] for market, day in places]
    lengths = [one.shape[1] for one in values]
    times = [wall_times(setup.clocks[m], d, n) for (m, d), n in zip(places, lengths, strict=True)]
    by_day = pl.DataFrame(places, [MARKET, DATE], orient="row")
    frame = by_day[np.repeat(np.arange(len(places)), lengths)].with_columns(
        pl.Series(TIME, np.concatenate(times)),
        *(
            pl.Series(name, row, nan_to_null=True)
            for name, row in zip(setup.columns, np.hstack(values), strict=True)
            if name in reading.columns
        ),
    )
    if reading.arm_column:
        actions = [arms.get(p, np.full(n, NO_ARM)) for p, n in zip(places, lengths, strict=True)]
        names = pl.Series(reading.arm_column, [*setup.arms, None])
        frame = frame.with_columns(names.gather(np.concatenate(actions)))
    about_frame = {"steps", "markets", "notes"}
    return Steps(frame, reading.model_dump(exclude=about_frame), reading.notes)


def with_covariates(
    steps: Steps, setup: Setup, second: Source, columns: Mapping[str, str] | None
) -> Steps:
    labels = steps.frame[MARKET]
    markets = {market: np.flatnonzero(labels == market) for market in labels.unique().sort()}
    clocks = {m: setup.clocks.get(m) or next(iter(setup.clocks.values())) for m in markets}
    notes, column = list(steps.notes), steps.origin["market_column"]
    found = covariates_for(second, columns, steps.frame[TIME], markets, clocks, column, notes)
    if twice := [series.name for series in found if series.name in steps.frame]:
        raise InvalidError(f"Both tables give {twice[0]!r}; rename one.", "covariate_table")
    origin = steps.origin | {"columns": steps.origin["columns"] | dict(columns or {})}
    return steps._replace(frame=steps.frame.hstack(found), origin=origin, notes=notes)


def _zones(setup: Setup) -> list[str]:
    return sorted({clock.zone.key for clock in setup.clocks.values()})


def _events(source: Source, setup: Setup) -> Events | None:
    return read_events(source.layout.events) if source.layout.events else setup.events


def definitions(
    source: Source, setup: Setup, events: Events, renamed: Mapping[str, str]
) -> dict[str, Event]:
    """How each of the experiment's columns is made. State and covariates need no definition."""
    check_renamed(setup, renamed)
    levels = [*setup.state, *setup.covariates]
    own = {
        name: events[other]
        for name in setup.columns
        if (other := renamed.get(name, name)) in events
    }
    own |= {name: event for name, event in events.items() if name not in setup.columns}
    try:
        check_means(own, setup.ratios, levels)
    except ValueError:
        raise InvalidError(
            "A mean is stored as a total and a count, so the experiment's own `events` must define"
            " it, under the name of its reward or metric.",
            "events",
        ) from None
    made, found = totals_of(own, levels), {}
    for name in setup.columns:
        column = renamed.get(name, name)
        if column and name in made:
            found[name] = made[name]
        elif column and name in levels and column in source:
            found[name] = Event(mean=column)
        elif column or name == setup.reward:
            raise InvalidError(
                f"`events` defines {listed([*events], 40)}, but not {column or name!r}. Define it"
                " as a count, a sum or a mean"
                + (", or take it from `covariate_table`" if name in setup.covariates else "")
                + (f", or set `column` to '{name}=' to leave it missing" * (name != setup.reward))
                + ".",
                "events",
            )
    return found
