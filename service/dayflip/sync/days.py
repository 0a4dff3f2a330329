"""One run of `dayflip sync`. The server's own record says what is due, so nothing is kept here."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

import polars as pl
from pydantic import Field

from dayflip.client import Client
from dayflip.client.calls import path_of
from dayflip.design.clock import Clock
from dayflip.errors import listed
from dayflip.experiments.records import Coverage, Imported, MarketCoverage
from dayflip.fields import Date, Record, Settings
from dayflip.tables.layout import ColumnOptions
from dayflip.tables.sources import DATE, MARKET, Source, read_steps

CONTEXT_DAYS = 14
"""Read before the first day that is due, to tell a quiet stretch from a gap in the data."""


class Window(Settings):
    history_days: int = Field(365, ge=0, le=3660, description="Days of history to load.")
    revise_days: int = Field(
        3, ge=0, le=3660, description="How many of the latest stored days late rows may change."
    )
    since: Date | None = Field(None, description="Leave out every day before this date.")
    dry_run: bool = Field(False, description="Check and count everything, and store nothing.")


class Synced(Record):
    imported: Imported | None
    """Null if no day was ready to send."""
    waiting: dict[str, list[date]]
    """By market, the assigned days that are over, but whose rows are absent or cut short."""
    notes: list[str]


class Due(NamedTuple):
    """What a market may be sent."""

    days: set[date]
    awaited: list[date]
    history_after: date
    history_before: date

    @classmethod
    def of(cls, stored: MarketCoverage, clock: Clock, window: Window, now: datetime) -> "Due":
        today, floor = clock.day_at(now), window.since or date.min
        awaited = [day for day in stored.awaited if floor <= day < today]
        last = stored.last_history
        history = [last - timedelta(back) for back in range(window.revise_days)] if last else []
        latest = sorted([*history, *stored.observed], reverse=True)[: window.revise_days]
        before = min([*stored.observed, *stored.awaited, today])
        # Once days are observed, a gap at the end of the history is there to stay.
        after = before if stored.observed and last else last
        days = {day for day in (*awaited, *latest) if floor <= day < today}
        return cls(days, awaited, after or date.min, before)

    def first(self, window: Window) -> date:
        start = max(self.history_before - timedelta(window.history_days + 1), self.history_after)
        wanted = [*self.days, *([start] if start + timedelta(1) < self.history_before else [])]
        return min(wanted, default=date.max)

    def among(self, days: list[date], window: Window) -> list[date]:
        floor = window.since or date.min
        history = [d for d in days if self.history_after < d < self.history_before and d >= floor]
        newest = sorted(history, reverse=True)[: window.history_days]
        return sorted({*newest, *self.days.intersection(days)})


def sync(
    client: Client,
    experiment: str,
    table: Any,
    layout: ColumnOptions,
    window: Window,
    covariate_table: Any = None,
) -> Synced:
    """Send an Ibis table's finished days that the experiment lacks, and its latest ones again."""
    setup, now = client.experiment(experiment), datetime.now(UTC)
    reply = client.request("GET", path_of(experiment, "coverage"))
    stored = Coverage.model_validate_json(reply.content).markets
    if layout.market:
        stored = [market for market in stored if market.id == setup.market_id(layout.market)]
    due = {one.id: Due.of(one, setup.clocks[one.id], window, now) for one in stored}
    first = min(market.first(window) for market in due.values())
    if first == date.max:
        return Synced(imported=None, waiting={}, notes=[])
    # The first time, the table's history may have ended long ago.
    has_days = any(one.last_history or one.observed for one in stored)
    start = max(first, window.since or first) if has_days else window.since
    since = datetime.combine(start - timedelta(CONTEXT_DAYS), time(), UTC) if start else None
    source, renamed = Source(table, layout), layout.renamed(setup.columns)
    steps = read_steps(source, setup, renamed, covariate_table, since=since, launch=setup.first_day)

    rewarded = steps.frame.drop_nulls(setup.reward).group_by(MARKET).agg(pl.col(DATE).unique())
    ready = {
        market: due[market].among([d for d in days if (market, d) not in steps.partial], window)
        for market, days in rewarded.iter_rows()
    }
    waiting = {m: sorted({*one.awaited} - {*ready.get(m, [])}) for m, one in due.items()}
    waiting = {market: days for market, days in waiting.items() if days}
    notes = [
        f"Still waiting for the rows of {listed([*map(str, days)])}"
        + ("." if market == "default" else f" in {market}.")
        for market, days in waiting.items()
    ]
    places = [(market, day) for market, days in ready.items() for day in days]
    if not places:
        return Synced(imported=None, waiting=waiting, notes=steps.notes + notes)
    chosen = pl.DataFrame(places, [MARKET, DATE], orient="row")
    frame = steps.frame.join(chosen, [MARKET, DATE], "semi", maintain_order="left")
    imported = client.import_steps(
        experiment, steps._replace(frame=frame), revise=True, dry_run=window.dry_run
    )
    return Synced(imported=imported, waiting=waiting, notes=notes)
