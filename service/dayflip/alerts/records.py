"""What an admin states about a target, and what dayflip answers about targets and alerts."""

from datetime import datetime
from typing import Annotated, Literal

import httpx
from pydantic import AfterValidator, ConfigDict, Field

from dayflip.experiments.records import Page
from dayflip.fields import Name, Record, Settings

EventType = Literal[
    "verdict.changed", "guardrail.failed", "data.overdue", "warning.raised", "experiment.stopped"
]
Format = Literal["standard", "slack"]
Status = Literal["pending", "delivered", "failed"]
LAST_PORT = 65535


def _web_address(text: str) -> str:
    # No message quotes it: for Slack and its like, the URL is the credential.
    try:
        url = httpx.URL(text.strip())
        usable = url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) <= LAST_PORT
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise ValueError("give a URL that starts with https://")
    return str(url)


class TargetSettings(Settings):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "On call", "url": "https://hooks.example/abc"}]}
    )

    name: Name
    """How lists and the audit trail refer to it, since they never show its URL."""
    url: Annotated[str, Field(max_length=2000, repr=False), AfterValidator(_web_address)]
    format: Format = "standard"
    experiments: Annotated[list[Name], Field(min_length=1, max_length=1000)] | None = None
    """All that the key covers, unless given."""
    events: Annotated[list[EventType], Field(min_length=1, max_length=20)] | None = None
    """All, unless given."""


class Target(Record):
    id: str
    name: str
    format: Format
    experiments: list[str] | None
    events: list[EventType] | None
    created_at: datetime

    def wants(self, experiment: str, event: str) -> bool:
        return (self.experiments is None or experiment in self.experiments) and (
            self.events is None or event in self.events
        )


class NewTarget(Target):
    secret: str = Field(repr=False)
    """For verifying the signatures. It is shown only this once."""


class Targets(Record):
    targets: list[Target]


class Attempt(Record):
    delivered: bool
    error: str | None


class Alert(Record):
    """One event, for one target."""

    id: str
    """The `webhook-id` of every attempt to send it."""
    target: str
    target_name: str
    type: EventType
    experiment: str
    text: str
    created_at: datetime
    status: Status
    attempts: int
    error: str | None
    """Why the latest attempt failed."""


class AlertPage(Page):
    alerts: list[Alert]
    """Newest first."""
