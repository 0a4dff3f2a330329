"""What the service answers about what it has stored. The server and the client share these."""

from datetime import date, datetime
from typing import Literal

from pydantic import ConfigDict

from dayflip.analysis.results import Amendment, Result, TimelinePoint
from dayflip.experiments.assignments import Assignment, DayAssignment, LedgerRow
from dayflip.experiments.config import Config
from dayflip.fields import Record
from dayflip.tables.layout import Reading

StopKind = Literal["at_boundary", "immediate"]

DAY_ENDS = "dayflip-day-ends"
"""The header in which /assign says when the day turns, in seconds since 1970."""


class ExperimentInfo(Config):
    """An experiment's settings, without its seed, and where it stands."""

    model_config = ConfigDict(extra="ignore", json_schema_extra=None)

    status: Literal["running", "stopped"]
    version: int
    """Goes up by one with every write."""
    created_at: datetime
    first_day: date | None = None
    """The first date ever assigned; null until the first draw."""
    period_in_force: str | None = None
    """The period as the first draw fixed it, which is how to see what `auto` chose."""
    amendments: list[Amendment] = []
    """Oldest first."""
    overlaps: list[str] = []
    """Other experiments that run, or ran, in one of its markets at the same time."""
    stopped_at: datetime | None
    interrupted_at: datetime | None
    """When it was stopped with `immediate`."""
    stop_kind: StopKind | None = None
    stop_reason: str | None = None
    stopped_by: str | None = None
    serve: str | None = None
    """The arm that is answered since the stop, unless that is the baseline."""
    archived_at: datetime | None = None
    result: Result | None = None
    """Only in a list asked for with `results=true`."""


class Page(Record):
    total: int
    next_offset: int | None
    """The `offset` of the next page; null on the last."""


class ExperimentPage(Page):
    experiments: list[ExperimentInfo]


class LedgerPage(Page):
    days: list[LedgerRow]


class Assignments(Record):
    assignments: list[Assignment]


class Timeline(Record):
    points: list[TimelinePoint]


class Receipt(Record):
    """What became of the days sent. After a dry run, what would."""

    experiment: str
    version: int
    """Give it to /ate as `min_version` to be sure of an answer that includes these days."""
    stored: int
    unchanged: int
    revised: int
    backfilled: int = 0
    """Stored days that gained a column which was declared after them."""
    history: int
    """How many of the days sent are history."""
    future: int = 0
    """How many of those are dated after today. They count only if the experiment's days are too."""
    ignored_columns: list[str]
    """Sent, but not declared by the experiment, and so not stored."""


class Imported(Receipt):
    dry_run: bool
    reading: Reading


class MarketCoverage(Record):
    id: str
    last_history: date | None
    observed: list[date]
    """The assigned days that have values."""
    awaited: list[date]
    """The assigned days that have none yet."""


class Coverage(Record):
    markets: list[MarketCoverage]


class Revision(Record):
    """Values that a correction replaced."""

    replaced_at: datetime
    replaced_by: str
    trajectory: dict[str, list[float | None]]
    ran: str | None


class StoredDay(Record):
    experiment: str
    market: str
    day: date
    version: int
    """The experiment's."""
    assignment: DayAssignment | None
    """Null for a day of history, and for one that was withdrawn."""
    withdrawn: bool = False
    trajectory: dict[str, list[float | None]] | None
    ran: str | None
    excluded: str | None
    revisions: list[Revision]
    """Oldest first."""


class KeyInfo(Record):
    name: str
    """As the audit trail gives it."""
    scope: Literal["read", "write", "admin"]
    experiments: list[str] | None
    """Those that the key is limited to; null if it covers all."""
    keyless: bool
    """The server has no keys yet, so any caller on its own machine may do anything."""


class AuditEntry(Record):
    at: datetime
    actor: str
    action: str
    experiment: str | None
    market: str | None
    day: date | None
    detail: str | None


class AuditPage(Page):
    entries: list[AuditEntry]
    """Newest first."""


def paging(total: int, offset: int, limit: int) -> dict[str, int | None]:
    return {"total": total, "next_offset": offset + limit if offset + limit < total else None}
