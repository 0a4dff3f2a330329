"""What to ask of a table of events, and the totals that come back."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Literal, NamedTuple

import polars as pl

from dayflip.design.events import Comparison, Event

Kind = Literal["number", "text", "any"]
Progress = Callable[[float], object]
"""Takes the share of the work that is done."""


class Need(NamedTuple):
    """A column of the source, and how it is read. Of `any`, only the empty cells matter."""

    column: str
    kind: Kind

    @classmethod
    def of(cls, comparison: Comparison) -> "Need":
        column, _, values = comparison
        return cls(
            column, ("text" if isinstance(values[0], str) else "number") if values else "any"
        )


class Request(NamedTuple):
    events: Mapping[str, Event]
    tick: int
    """The length of time, in seconds, over which rows are totalled."""
    markets: list[str]
    """Names by which to recognise the column of markets, if no option names it."""
    zones: list[str]
    arm: str | None = None
    """A column to keep apart, as markets are."""
    since: datetime | None = None
    """Earlier rows need not be read."""

    @property
    def needs(self) -> list[Need]:
        events = self.events.values()
        needs = [self.value(event) for event in events if event.source]
        needs += [Need.of(test) for event in events for test in event.comparisons]
        return list(dict.fromkeys(needs))

    def value(self, event: Event) -> Need:
        """A column that is added up is counted as numbers too, so that `NA` is empty to both."""
        assert event.source
        added = {other.source for other in self.events.values() if not other.count}
        return Need(event.source, "number" if event.source in added else "any")


class Totals(NamedTuple):
    frame: pl.DataFrame
    """A row for each `market`, `arm` and `tick` that has events, with the number of `rows`.

    For the event at index i, `matched_i` counts the rows that pass its filters, `filled_i` those of
    them that have a value, and `sum_i` adds those values. Ticks are counted from 1970.
    """
    instants: bool
    """Whether ticks are in UTC. Otherwise they are by the clock that the table does not name."""
    format: str
    columns: list[str]
    time_columns: list[str]
    market_column: str | None
    notes: list[str]


KEYS = ["market", "arm", "tick"]
