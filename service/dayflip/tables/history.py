"""A history file on its own, with the experiment that its columns and spacing imply."""

import math
import re
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import ValidationError

from dayflip.design.setup import MAX_COVARIATES, MAX_MARKETS, Setup
from dayflip.design.trajectory import rearranged
from dayflip.errors import InvalidError, listed
from dayflip.fields import MINUTES_A_DAY
from dayflip.stats.arrays import Floats, Ints
from dayflip.tables.arms import NO_COLUMN, holds_arms
from dayflip.tables.days import cut_days
from dayflip.tables.giveaways import giveaways
from dayflip.tables.layout import HistoryOptions, Reading
from dayflip.tables.markets import find_market_column, rows_by_label
from dayflip.tables.rewards import find_reward
from dayflip.tables.table import Table, plain_name
from dayflip.tables.timestamps import find_time, read_timestamps
from dayflip.tables.zones import in_zone, is_local, wall_clock

UNNAMED = re.compile(r"column \d+|Unnamed: \d+|__index_level_\d+__|index|\.\.\.1")
"""What a frame's row numbers are called once they have been saved."""
MOSTLY_DISTINCT, NEARLY_DISTINCT = 0.9, 0.99
"""Shares of the rows. One market's times are mostly distinct, whatever duplicates it has; a column
of markets makes nearly all of them so."""
OPEN_SHARE = 0.1
"""A time of day with under this share of the busiest time's rows lies outside the opening hours."""


class History(NamedTuple):
    setup: Setup
    series: dict[str, dict[date, Floats]]
    reading: Reading


def read_history(table: Table, options: HistoryOptions, *, max_cells: float = math.inf) -> History:
    """A file of `timestamp, reward, covariates...`, with or without markets, needs no options."""
    time = options.time or find_time(table)
    zone = options.timezone or table.zone(time) or "UTC"
    timestamps = read_timestamps(table, time, options.hour, [zone], options.file_timezone)
    free = [name for name in table.columns if name not in timestamps.columns]
    free = [name for name in free if not _numbers_rows(table, name)] or free
    market_column = _market_column(table, options, free, timestamps.times)
    groups = rows_by_label(table, market_column) if market_column else {}
    if options.market and groups:
        groups = _one_market(groups, options.market)
    groups = groups or {options.market or "default": np.arange(len(table))}
    per = options.per and table.find(options.per)
    named = [*_named(table, options.covariates), *_named(table, options.safe_covariates)]
    free = [name for name in free if name not in (market_column, per, *named)]

    notes: list[str] = []
    unclaimed = [name for name in free if plain_name(name) != plain_name(options.reward or "")]
    arms = [name for name in unclaimed if holds_arms(table, name, [], market_column)]
    if options.arm_column:
        arms = _named(table, options.arm_column)
    if arms:
        free = [name for name in free if name not in arms]
        notes.append(
            f"{listed(arms)} may hold the arms of a test, whose effect counts as noise here. To"
            " analyse that test, use `dayflip analyze`."
        )
    reward = table.find(
        options.reward
        or find_reward(table, free, table.find(time), timestamps.times, market_column)
    )
    covariates = list(dict.fromkeys(named))
    if options.covariates is None and (plain_name(reward) == "reward" or free[:1] == [reward]):
        covariates += _covariates(table, [name for name in free if name != reward], notes)
    elif options.covariates is None and not covariates:
        notes.append("No covariates were used. Name some, such as weather, to shorten the test.")
    try:
        setup = Setup(
            id="history",
            reward=reward,
            per=per,
            covariates=covariates,
            markets=[{"id": market} for market in groups],
            timezone=zone,
            **_steps(timestamps.times, zone, options),
        )
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InvalidError(
            f"The file's markets and columns make no experiment: {problem}."
        ) from None
    found = {"time": time, "market_column": market_column, "arm_column": NO_COLUMN}
    series, _, reading = cut_days(
        table, setup, options.model_copy(update=found), max_cells=max_cells
    )
    setup = Setup(**{**setup.model_dump(), "markets": [{"id": market} for market in series]})
    reading = reading.model_copy(update={"notes": reading.notes + notes})
    return without_giveaways(
        History(setup, series, reading), _named(table, options.safe_covariates)
    )


def without_giveaways(history: History, safe: list[str]) -> History:
    """Named or not, a covariate that gives the reward away is dropped unless it is `safe`."""
    before, series, reading = history
    dropped = giveaways(before, series, safe)
    kept = [name for name in before.covariates if name not in dropped]
    notes = [
        f"{name!r} follows the reward too closely to be safe from the policy, and was not used."
        " If the policy cannot change it, name it in `safe_covariates`."
        for name in dropped
    ]
    if kept:
        notes.append(f"The policy must have no effect on {listed(kept, 40)}.")
    setup = Setup(**{**before.model_dump(), "covariates": kept})
    old, new = list(before.columns), list(setup.columns)
    series = {
        market: {day: rearranged(values, old, new) for day, values in days.items()}
        for market, days in series.items()
    }
    account = {
        "columns": {name: column for name, column in reading.columns.items() if name in new},
        "unused_columns": [*reading.unused_columns, *dropped],
        "notes": reading.notes + notes,
    }
    return History(setup, series, reading.model_copy(update=account))


def _one_market(groups: dict[str, Ints], market: str) -> dict[str, Ints]:
    if found := {m: rows for m, rows in groups.items() if plain_name(m) == plain_name(market)}:
        return found
    raise InvalidError(
        f"There is no market {market!r}, only {listed([*groups])}. `market` reads one of them, and"
        " `market_column` names their column.",
        "market",
    )


def _named(table: Table, option: str | None) -> list[str]:
    names = [name.strip() for name in (option or "").split(",")]
    return [table.find(name) for name in names if name.lower() not in ("", "none")]


def _numbers_rows(table: Table, name: str) -> bool:
    if not UNNAMED.fullmatch(name):
        return False
    return table.sample(name).cast(pl.String).str.contains(r"^\d+(\.0)?$").all()


def _market_column(
    table: Table, options: HistoryOptions, free: list[str], times: pl.Series
) -> str | None:
    """Unless it is named, the only column of words that tells repeated timestamps apart."""
    if options.market_column:
        return table.find(options.market_column)
    named = find_market_column(table, free, [options.market] if options.market else [])
    if named or times.n_unique() > MOSTLY_DISTINCT * len(times):
        return named
    candidates = [
        name
        for name in free
        if table.holds_text(name)
        and (labels := table.text(name)).n_unique() <= MAX_MARKETS
        and labels.str.contains(r"^\p{L}").all()
        and pl.DataFrame({"t": times, "m": labels}).n_unique() > NEARLY_DISTINCT * len(times)
    ]
    return candidates[0] if len(candidates) == 1 else None


def _steps(times: pl.Series, zone: str, options: HistoryOptions) -> dict[str, Any]:
    """The usual gap between rows is a step, and a market that closes turns its day as it opens."""
    if options.file_timezone and is_local(times):
        times = in_zone(times, options.file_timezone, in_order=False)
    if not is_local(times):
        times = wall_clock(times, zone)
    minutes = np.unique((times.drop_nulls().dt.epoch("s").to_numpy() + 1) // 60)
    gaps, counts = np.unique(np.diff(minutes), return_counts=True)
    step = min(int(gaps[counts.argmax()]), MINUTES_A_DAY) if len(gaps) else MINUTES_A_DAY
    if options.steps or step == MINUTES_A_DAY:
        return {"steps": options.steps or 1, "day_starts_at": options.day_starts_at or "00:00"}
    used, counts = np.unique(minutes % MINUTES_A_DAY, return_counts=True)
    used = used[counts > OPEN_SHARE * counts.max()]
    if options.day_starts_at:
        opening = 60 * int(options.day_starts_at[:2]) + int(options.day_starts_at[3:])
    else:
        opening = int(used[np.diff(used, prepend=used[-1] - MINUTES_A_DAY).argmax()])
    steps = int(((used - opening) % MINUTES_A_DAY).max()) // step + 1
    return {
        "steps": min(steps, MINUTES_A_DAY // step),
        "step_minutes": step,
        "day_starts_at": f"{opening // 60:02}:{opening % 60:02}",
    }


def _covariates(table: Table, names: list[str], notes: list[str]) -> list[str]:
    """The columns that hold only numbers."""
    numeric = []
    for name in names:
        try:
            table.numbers(name)
        except InvalidError as error:
            notes.append(f"Not used as a covariate. {error.detail}")
        else:
            numeric.append(name)
    if len(numeric) > MAX_COVARIATES:
        raise InvalidError(
            f"Set the option covariates to at most {MAX_COVARIATES} of the columns.", "covariates"
        )
    return numeric
