"""What the service answers about what it has stored. The server and the client share these."""

from datetime import date, datetime
from typing import Literal

from pydantic import ConfigDict

from dayflip.analysis.results import Assignment, LedgerRow, Result, TimelinePoint
from dayflip.design.setup import Arm
from dayflip.experiments.config import Config
from dayflip.fields import Record
from dayflip.tables.layout import Reading

DAY_ENDS = "dayflip-day-ends"
"""The header in which /assign says when the day turns, in seconds since 1970."""


class ExperimentInfo(Config):
    """An experiment's settings, without its seed, and where it stands."""

    model_config = ConfigDict(extra="ignore", json_schema_extra=None)

    status: Literal["running", "stopped"]
    version: int
    """Goes up by one with every write."""
    created_at: datetime
    stopped_at: datetime | None
    interrupted_at: datetime | None
    """When it was stopped with `immediate`."""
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
    history: int
    """How many of the days sent are history."""
    ignored_columns: list[str]
    """Sent, but not declared by the experiment, and so not stored."""


class Imported(Receipt):
    dry_run: bool
    reading: Reading


class Revision(Record):
    """Values that a correction replaced."""

    replaced_at: datetime
    replaced_by: str
    trajectory: dict[str, list[float | None]]
    ran: Arm | None


class StoredDay(Record):
    experiment: str
    market: str
    day: date
    version: int
    """The experiment's."""
    assignment: Assignment | None
    """Null for a day of history."""
    trajectory: dict[str, list[float | None]] | None
    ran: Arm | None
    excluded: str | None
    revisions: list[Revision]
    """Oldest first."""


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
