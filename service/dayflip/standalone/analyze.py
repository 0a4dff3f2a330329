"""`dayflip.analyze`: from a table of a finished test to its result."""

import math
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
from pydantic import ValidationError

from dayflip.analysis.engine import Analysis
from dayflip.analysis.panel import Panel
from dayflip.design.setup import Setup
from dayflip.errors import InvalidError
from dayflip.fields import duration_of, minutes_of
from dayflip.standalone.assumptions import (
    ALTERNATED,
    RANDOMISED,
    carryover_in_rows,
    check_separable,
)
from dayflip.standalone.designs import check_design
from dayflip.standalone.grid import Grid, cut_into_days, row_ages
from dayflip.standalone.options import Design, Options
from dayflip.standalone.orders import check_idle_periods, layout_of, regular_rows
from dayflip.standalone.periods import Schedule, find_schedule
from dayflip.standalone.result import ArmsOfDay, FinishedTest
from dayflip.standalone.rows import Rows, read_rows
from dayflip.tables.arms import NO_ARM
from dayflip.tables.days import summarise
from dayflip.tables.events.totals import Progress
from dayflip.tables.layout import Reading
from dayflip.tables.sources import Source
from dayflip.tables.table import Table


def analyze(
    data: Any, *, design: Design | None = None, covariate_table: Any = None, **options: Any
) -> FinishedTest:
    """The effect in a switchback test that is over, wherever its arms were assigned.

    `data` is a pandas, Polars, Arrow or Ibis table, or the path of a file. It has a row for each
    period and market, for each hour or other even step, or, with `events`, for each order. Rows
    before the test have no arm, and are history, which narrows the interval.

        result = dayflip.analyze(frame, time="hour", arm="treated", reward="revenue",
                                 design="independent", period="2h", carryover="0")

    design      Required: `independent`, `balanced`, `stratified` or `alternating`.
    time, arm, reward, per, market, covariates
                Names of columns. `per` makes the reward a ratio of totals.
    period      How long an arm was kept, such as `160m`; by default, as the arms show.
    carryover   The longest that an arm can affect the market after a switch, such as `0` or `1h`.
    metrics     Further columns. `{"id": "trips", "margin": 0.02}` is a guardrail.
    events      How orders become columns, such as `{"revenue": {"sum": "fare"}}`.
    covariate_table
                A second table to take `covariates` from, such as hourly weather.

    `dayflip.standalone.options.Options` describes these and the rest, such as `timezone`.
    """
    try:
        given = {name: value for name, value in options.items() if value is not None}
        stated = Options(design=design, **given)
    except ValidationError as error:
        raise InvalidError.of(error.errors()) from None
    return analyze_table(data, stated, covariate_table)


def analyze_table(
    data: Any,
    options: Options,
    covariate_table: Any = None,
    *,
    max_cells: float = math.inf,
    progress: Progress = lambda share: None,
) -> FinishedTest:
    source = Source(data, layout_of(options), max_cells=max_cells, progress=progress)
    table, options, orders = regular_rows(source, options, covariate_table)
    measures = _measures(table, options)
    columns = list(_setup(measures, steps=1).columns)
    rows = read_rows(table, options, columns)
    schedule = _checked_schedule(rows, options)
    if not options.period:
        period = duration_of(schedule.period_minutes)
        rows.notes.append(f"The period was taken to be {period}, the longest that the arms allow.")
    if options.design == "alternating":
        schedule = schedule.with_idle_periods(len(rows.arms))
    if orders:
        check_idle_periods(orders.frame, schedule)
    if unarmed := schedule.unarmed_rows():
        rows.notes.append(f"Left out: {unarmed:,} rows with no arm, from after the test began.")
    grid = cut_into_days(schedule, max_cells)
    carryover = carryover_in_rows(schedule, options, rows.notes)
    setup = _setup(measures | _clocks(rows, schedule, grid), arms=rows.arms, carryover=carryover)
    if np.isnan(grid.values[:, 0][grid.actions != NO_ARM]).all():
        raise InvalidError(f"No row with an arm has a value of {setup.reward!r}.", "reward")
    if options.design == "alternating":
        check_separable(schedule, grid, len(rows.arms))
    panel = Panel.of_schedule(
        setup, grid.market, grid.dates, grid.values, grid.actions, grid.period_steps, options.design
    )
    if grid.step_minutes < schedule.row_minutes == schedule.period_minutes:
        panel = replace(panel, row_ages=row_ages(schedule, grid))
    analysis, reading = Analysis(panel), _reading(table, options, rows, setup, grid)
    return FinishedTest(
        **dict(analysis.result(options.level)),
        design=options.design,
        assumes=ALTERNATED if options.design == "alternating" else RANDOMISED,
        row_minutes=schedule.row_minutes,
        setup=setup,
        reading=orders.account(reading) if orders else reading,
        timeline=analysis.timeline(options.level),
        schedule=_arms_by_day(setup, grid),
    )


def _measures(table: Table, options: Options) -> dict[str, Any]:
    """The settings that say what is measured, with each column as the table spells it."""

    def find(name: str | None, option: str) -> str | None:
        try:
            return name and table.find(name)
        except InvalidError as error:
            raise InvalidError(f"{error.detail} Set `{option}` to one of them.", option) from None

    for option in ("time", "arm", "market", "timezone_column"):
        find(getattr(options, option), option)
    return options.model_dump(include={"direction", "country", "min_effect"}) | {
        "id": options.name,
        "reward": find(options.reward, "reward"),
        "per": find(options.per, "per"),
        "covariates": [find(name, "covariates") for name in options.covariate_names(table.columns)],
        "metrics": [
            dict(metric)
            | {"column": find(metric.top, "metrics"), "per": find(metric.per, "metrics")}
            for metric in options.metrics
        ],
    }


def _setup(settings: dict[str, Any], **more: Any) -> Setup:
    try:
        return Setup(**settings, **more)
    except ValidationError as error:
        raise InvalidError.of(error.errors()) from None


def _checked_schedule(rows: Rows, options: Options) -> Schedule:
    """The schedule by the first clock on which the arms fit both the period and the design."""
    period = int(minutes_of(options.period)) if options.period else None
    misfits: list[InvalidError] = []
    mismatches: list[InvalidError] = []
    for markets in rows.readings:
        schedule = None
        try:
            schedule = find_schedule(markets, period, rows.arms)
            check_design(schedule, options.design, rows.arms)
        except InvalidError as error:
            (mismatches if schedule else misfits).append(error)
        else:
            return schedule
    raise [*mismatches, *misfits][0]


def _clocks(rows: Rows, schedule: Schedule, grid: Grid) -> dict[str, Any]:
    clocks = [
        {"timezone": rows.zones[market.name], "day_starts_at": f"{turn // 60:02}:{turn % 60:02}"}
        for market, turn in zip(schedule.markets, grid.turns, strict=True)
    ]
    return clocks[0] | {
        "steps": grid.steps,
        "step_minutes": grid.step_minutes,
        "period": duration_of(schedule.period_minutes),
        "markets": [
            {"id": market.name} | ({} if clock == clocks[0] else clock)
            for market, clock in zip(schedule.markets, clocks, strict=True)
        ],
    }


def _arms_by_day(setup: Setup, grid: Grid) -> list[ArmsOfDay]:
    return [
        ArmsOfDay(
            market=setup.markets[grid.market[day]].id,
            day=date.fromordinal(grid.dates[day]),
            actions=grid.actions[day].tolist(),
        )
        for day in np.flatnonzero((grid.actions != NO_ARM).any(1))
    ]


def _reading(table: Table, options: Options, rows: Rows, setup: Setup, grid: Grid) -> Reading:
    used = {*setup.columns, *rows.time_columns, rows.market_column, table.find(options.arm)}
    gaps = np.sum([np.isnan(market.values).sum(1) for market in rows.readings[0]], axis=0)
    dates = np.array([date.fromordinal(day) for day in grid.dates.tolist()])
    return Reading(
        format=table.format,
        rows=len(table),
        steps=setup.steps,
        time_columns=rows.time_columns,
        market_column=rows.market_column,
        arm_column=table.find(options.arm),
        columns={name: name for name in setup.columns},
        unused_columns=[name for name in table.columns if name not in used],
        empty_cells={name: gaps[row] for name, row in setup.columns.items() if gaps[row]},
        markets=[
            summarise(setup, market.id, dict(zip(dates[own], grid.values[own], strict=True)))
            for index, market in enumerate(setup.markets)
            if (own := (grid.market == index) & ~np.isnan(grid.values[:, 0]).all(1)).any()
        ],
        notes=[*table.notes, *rows.notes],
    )
