"""Taking stored alerts to be sent, and recording how each attempt went."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, get_args

from dayflip.alerts import targets
from dayflip.alerts.messages import Payload
from dayflip.alerts.records import Alert, AlertPage, Status
from dayflip.alerts.sending import TIMEOUT
from dayflip.alerts.targets import Destination
from dayflip.experiments.records import paging
from dayflip.storage import outbox, queries, tables
from dayflip.storage.database import Database

LEASE = timedelta(seconds=TIMEOUT + 5)
"""How long others leave an alert to the worker that is sending it, in case that worker has died."""
FIRST_WAIT, LONGEST_WAIT = 5, 3600
"""Seconds before a retry. The wait doubles each time."""
MAX_ATTEMPTS = 80
"""About three days' worth."""
KEPT = timedelta(days=30)


class Taken(NamedTuple):
    id: str
    payload: Payload
    attempt: int
    to: Destination


def waiting_targets(database: Database) -> list[str]:
    with database.connect() as connection:
        return outbox.waiting_targets(connection, datetime.now(UTC))


def take_next(database: Database, target: str) -> Taken | None:
    now = datetime.now(UTC)
    row = outbox.take_next(database, target, now, now + LEASE)
    if row is None:
        return None
    return Taken(row.id, row.payload, row.attempts + 1, targets.find(database, target)[1])


def record(database: Database, alert: Taken, error: str | None) -> None:
    now = datetime.now(UTC)
    wait = timedelta(seconds=min(FIRST_WAIT * 2 ** (alert.attempt - 1), LONGEST_WAIT))
    retry = error is not None and alert.attempt < MAX_ATTEMPTS
    row = {"id": alert.id, "error": error, "due_at": now + wait if retry else None}
    with database.write() as connection:
        queries.update(connection, tables.alerts, [row])
        outbox.forget_settled(connection, before=now - KEPT)


def page(
    database: Database, experiments: Collection[str] | None, offset: int, limit: int
) -> AlertPage:
    with database.read() as connection:
        rows, total = outbox.page(connection, experiments, offset, limit)
    alerts = [
        Alert(**row._asdict(), type=row.payload["type"], text=row.payload["data"]["text"])
        for row in rows
    ]
    return AlertPage(alerts=alerts, **paging(total, offset, limit))


def counts(database: Database, experiments: Collection[str] | None) -> dict[str, int]:
    with database.connect() as connection:
        found = outbox.counts(connection, experiments)
    return dict.fromkeys(get_args(Status), 0) | {row[0]: row[1] for row in found}
