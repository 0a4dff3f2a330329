"""A history file on its own, with the experiment that its columns and spacing imply."""

import math
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import ValidationError

from dayflip.design.setup import MAX_COVARIATES, MAX_MARKETS, Setup
from dayflip.design.trajectory import MAX_MAGNITUDE
from dayflip.errors import InvalidError, listed
from dayflip.fields import MINUTES_A_DAY
from dayflip.stats.arrays import Floats, Ints, present_mean
from dayflip.tables.days import cut_days
from dayflip.tables.layout import HistoryOptions, Reading
from dayflip.tables.markets import find_market_column, rows_by_label
from dayflip.tables.table import Table, plain_name
from dayflip.tables.timestamps import read_timestamps
from dayflip.tables.zones import in_zone, is_local, wall_clock

# Weather and calendars leave far more of a market's unusual movement unexplained than this.
OUTCOME_SHARE = 0.9


class History(NamedTuple):
    setup: Setup
    series: dict[str, dict[date, Floats]]
    reading: Reading


def read_history(table: Table, options: HistoryOptions, *, max_cells: float = math.inf) -> History:
    """A file of `timestamp, reward, covariates...`, with or without markets, needs no options."""
    timestamps = read_timestamps(table, options.time, options.hour)
    free = [name for name in table.columns if name not in timestamps.columns]
    market_column = _market_column(table, options, free, timestamps.times)
    groups = rows_by_label(table, market_column) if market_column else {}
    if options.market:
        groups = {
            m: rows for m, rows in groups.items() if plain_name(m) == plain_name(options.market)
        }
    groups = groups or {options.market or "default": np.arange(len(table))}
    free = [name for name in free if name != market_column]

    reward = table.find(options.reward or _reward(table, free, timestamps.columns[0]))
    others = [name for name in free if name != reward]

    notes: list[str] = []
    if options.covariates is not None:
        names = [name.strip() for name in options.covariates.split(",")]
        covariates = [table.find(name) for name in names if name.lower() not in ("", "none")]
    elif plain_name(reward) == "reward" or free[:1] == [reward]:
        covariates = _covariates(table, reward, others, timestamps.times, [*groups.values()], notes)
    else:
        covariates = []
        notes.append("No covariates were used. Name some, such as weather, to shorten the test.")
    try:
        setup = Setup(
            id="history",
            reward=reward,
            covariates=covariates,
            markets=[{"id": market} for market in groups],
            timezone=options.timezone,
            **_steps(timestamps.times, options),
        )
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InvalidError(
            f"The file's markets and columns make no experiment: {problem}."
        ) from None
    layout = options.model_copy(update={"market_column": market_column})
    series, _, reading = cut_days(table, setup, layout, max_cells=max_cells)
    setup = Setup(**{**setup.model_dump(), "markets": [{"id": market} for market in series]})
    return History(setup, series, reading.model_copy(update={"notes": reading.notes + notes}))


def _reward(table: Table, free: list[str], time: str) -> str:
    """The column called reward, the only one, or the first after the time if it is no label."""
    if "reward" in table:
        return "reward"
    if len(free) == 1:
        return free[0]
    if (
        free
        and table.columns.index(time) < table.columns.index(free[0])
        and table.holds_numbers(free[0])
        and table.column(free[0]).drop_nulls().n_unique() > 2
    ):
        return free[0]
    raise InvalidError(f"Set the option reward to one of: {listed(free, 40)}.", "reward")


def _market_column(
    table: Table, options: HistoryOptions, free: list[str], times: pl.Series
) -> str | None:
    """Unless it is named, the only column of words that tells repeated timestamps apart."""
    if options.market_column:
        return table.find(options.market_column)
    named = find_market_column(table, free, [options.market] if options.market else [])
    if named or times.n_unique() > 0.9 * len(times):
        return named
    candidates = [
        name
        for name in free
        if table.holds_text(name)
        and (labels := table.text(name)).n_unique() <= MAX_MARKETS
        and labels.str.contains(r"^\p{L}").all()
        and pl.DataFrame({"t": times, "m": labels}).n_unique() > 0.99 * len(times)
    ]
    return candidates[0] if len(candidates) == 1 else None


def _steps(times: pl.Series, options: HistoryOptions) -> dict[str, Any]:
    """The usual gap between rows is a step, and a market that closes turns its day as it opens."""
    if options.file_timezone and is_local(times):
        times = in_zone(times, options.file_timezone, in_order=False)
    if not is_local(times):
        times = wall_clock(times, options.timezone)
    minutes = np.unique((times.drop_nulls().dt.epoch("s").to_numpy() + 1) // 60)
    gaps, counts = np.unique(np.diff(minutes), return_counts=True)
    step = min(int(gaps[counts.argmax()]), MINUTES_A_DAY) if len(gaps) else MINUTES_A_DAY
    if options.steps or step == MINUTES_A_DAY:
        return {"steps": options.steps or 1, "day_starts_at": options.day_starts_at or "00:00"}
    used, counts = np.unique(minutes % MINUTES_A_DAY, return_counts=True)
    used = used[counts > 0.1 * counts.max()]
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


def _covariates(
    table: Table,
    reward: str,
    names: list[str],
    times: pl.Series,
    markets: list[Ints],
    notes: list[str],
) -> list[str]:
    """The columns of numbers, but for those that give the reward away.

    A replay lifts only the reward. Orders beside revenue would predict it almost exactly, and
    promise a short test, though in a real one the policy moves them too.
    """
    columns = {}
    for name in names:
        try:
            columns[name] = table.numbers(name)
        except InvalidError as error:
            notes.append(f"Not used as a covariate. {error.detail}")
    if len(columns) > MAX_COVARIATES:
        raise InvalidError(
            f"Set the option covariates to at most {MAX_COVARIATES} of the columns.", "covariates"
        )
    # Larger values are refused later, with their row.
    values = np.clip([table.numbers(reward), *columns.values()], -MAX_MAGNITUDE, MAX_MAGNITUDE)
    time_of_day = times.dt.time().to_physical().to_numpy()
    unusual = np.hstack([_unusual(values[:, rows], time_of_day[rows]) for rows in markets])
    products = unusual @ unusual.T
    kept = dict(enumerate(columns, 1))
    while kept and (outcome := _gives_away(products, list(kept), unusual.shape[1])):
        notes.append(
            f"{kept.pop(outcome)!r} follows the reward too closely to be safe from the policy, and"
            " was not used. If it is safe, name it in the option covariates."
        )
    if kept:
        notes.append(f"The policy must have no effect on {listed([*kept.values()], 40)}.")
    return list(kept.values())


def _unusual(values: Floats, time_of_day: Ints) -> Floats:
    """Departures from the mean at the same time of day; zero where missing."""
    order = np.argsort(time_of_day, kind="stable")
    parts = np.split(values[:, order], np.flatnonzero(np.diff(time_of_day[order])) + 1, axis=1)
    return np.nan_to_num(np.hstack([part - present_mean(part, 1)[:, None] for part in parts]))


def _gives_away(products: Floats, columns: list[int], rows: int) -> int | None:
    """The weightiest of `columns`, if together they explain nearly all of column 0."""
    scale = np.sqrt(np.diag(products)).clip(1e-300)
    correlation = products / scale / scale[:, None]
    slopes = np.linalg.lstsq(correlation[np.ix_(columns, columns)], correlation[columns, 0])[0]
    parts = slopes * correlation[columns, 0]
    unexplained = (1 - parts.sum()) * rows / max(rows - len(columns), 1)
    return columns[parts.argmax()] if unexplained < 1 - OUTCOME_SHARE else None
