"""A file, a frame or an Ibis table, behind one interface. Ibis is loaded only when it is used."""

import math
import sys
from contextlib import suppress
from datetime import datetime
from typing import Any

from dayflip.design.events import Events
from dayflip.errors import InvalidError, TooLargeError
from dayflip.tables.arms import NO_COLUMN, find_arm_column
from dayflip.tables.compacting import compacted
from dayflip.tables.events.totals import Progress, Request, Totals
from dayflip.tables.layout import Layout
from dayflip.tables.markets import find_market_column
from dayflip.tables.parts import Parts
from dayflip.tables.table import Table, plain_name, read_table
from dayflip.tables.timestamps import find_time
from dayflip.zones import zone_names

MAX_FETCHED_ROWS = 10_000_000
"""From a warehouse table that holds steps already."""
EXPORTED = {"kind", "step"}
"""Columns that mark a file as dayflip's own export."""


class Source:
    def __init__(
        self,
        given: Any,
        layout: Layout,
        *,
        max_cells: float = math.inf,
        progress: Progress = lambda share: None,
    ) -> None:
        self.given, self.layout, self.max_cells, self.progress = given, layout, max_cells, progress
        # Whoever holds an Ibis table has imported Ibis.
        remote = isinstance(given, getattr(sys.modules.get("ibis"), "Table", ()))
        self.parts = None if remote else Parts(given, layout, max_cells)

    @property
    def columns(self) -> list[str]:
        return self.parts.sample.columns if self.parts else list(self.given.columns)

    def __contains__(self, name: str) -> bool:
        return plain_name(name) in map(plain_name, self.columns)

    def number_columns(self) -> list[str]:
        if self.parts is None:
            kinds = self.given.schema().items()
            return [name for name, kind in kinds if kind.is_numeric() or kind.is_boolean()]
        return [name for name in self.columns if _holds_numbers(self.parts.sample, name)]

    def zone(self) -> str | None:
        """The time zone that the column of times carries, if any."""
        if self.parts is None:
            from dayflip.tables.events.warehouse import time_column

            kind = self.given[time_column(self.given, self.layout.time)].type()
            zone = getattr(kind, "timezone", None)
            return zone if zone in zone_names() else None
        # A choice of columns is asked about later, with advice on which to take.
        with suppress(InvalidError):
            return self.parts.sample.zone(self.layout.time or find_time(self.parts.sample))
        return None

    def arm_column(self, request: Request, arms: list[str]) -> str | None:
        """The column that says which arm ran. A warehouse's is called arm, unless it is named."""
        named, used = self.layout.arm_column, [need.column for need in request.needs]
        if self.parts is None:
            return None if named == NO_COLUMN else named or ("arm" if "arm" in self else None)
        sample, markets = self.parts.sample, request.markets
        free = [name for name in self.columns if plain_name(name) not in map(plain_name, used)]
        market = self.layout.market_column or find_market_column(sample, free, markets)
        free = [name for name in free if name != (market and sample.find(market))]
        return find_arm_column(sample, free, arms, market, named)

    def holds_events(self, events: Events | None) -> bool:
        """An experiment that defines events can still be sent steps, as its own export is."""
        if self.layout.rows == "events" and not events:
            raise InvalidError("Say how the rows become columns, with `events`.", "events")
        if not events or self.layout.rows:
            return self.layout.rows == "events"
        if self.layout.events or not all(name in self for name in events):
            return True
        sources = {event.source for event in events.values() if event.source}
        sources |= {column for event in events.values() for column in event.where}
        if not all(name in self for name in sources) or all(name in self for name in EXPORTED):
            return False
        if all(name in sources for name in events):
            return True
        raise InvalidError(
            "The table has the columns that `events` reads, and those that it makes. Set `rows` to"
            " events if a row is an order, or to steps if it holds a step's totals.",
            "rows",
        )

    def total(self, request: Request) -> Totals:
        if self.parts is None:
            from dayflip.tables.events.warehouse import total_warehouse

            return total_warehouse(self.given, request, self.layout)
        from dayflip.tables.events.local import total_local

        return total_local(self.parts, request, self.layout, self.progress)

    def only(
        self, numbers: list[str], zones: list[str], since: datetime | None
    ) -> tuple[Table, Layout]:
        """A source of steps, without the columns and rows that it costs much to bring along."""
        if self.parts and self.parts.streamed:
            return compacted(self.parts, self.layout, numbers, zones, self.progress)
        return self.whole(since), self.layout

    def whole(self, since: datetime | None = None) -> Table:
        """Every row of a source that holds steps; a warehouse leaves out those before `since`."""
        if self.parts:
            return self.parts.whole()
        from dayflip.tables.events.warehouse import fetch_rows

        rows = fetch_rows(self.given, self.layout, since, MAX_FETCHED_ROWS + 1)
        if len(rows) > MAX_FETCHED_ROWS:
            raise TooLargeError(
                f"The table has over {MAX_FETCHED_ROWS:,} rows. If they are orders, define"
                " `events`, and the warehouse will total them.",
                "events",
            )
        return read_table(rows, self.layout)


def _holds_numbers(table: Table, name: str) -> bool:
    try:
        table.numbers(name)
    except InvalidError:
        return False
    return True
