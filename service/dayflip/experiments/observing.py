"""Storing observed days and history, and correcting them."""

from collections.abc import Sequence
from datetime import UTC, date, datetime

from dayflip.errors import UnavailableError
from dayflip.experiments import stored, together
from dayflip.experiments.records import Receipt
from dayflip.experiments.rules import corrections
from dayflip.experiments.rules.observing import MAX_VALUES, Batch, Kind, Report
from dayflip.experiments.together import Observation
from dayflip.storage.database import Database

__all__ = ["MAX_VALUES", "Kind", "Observation", "Report", "record", "record_each"]

SMALL_BATCH = 20
"""Days that are quick enough to check under the lock, which a first /assign may be waiting for."""
TRIES = 5
"""How often a large batch gives the lock back, to check again what other writes have changed."""


def record(
    database: Database,
    name: str,
    reports: Sequence[Report],
    actor: str,
    *,
    kind: Kind = "observed",
    revise: bool = False,
    dry_run: bool = False,
) -> Receipt:
    """Store all of `reports` or none. Sending the same values again changes nothing."""
    batch, tries = Batch(reports, kind, revise, datetime.now(UTC)), 0
    while True:
        tries += 1
        if dry_run or len(reports) > SMALL_BATCH:
            with stored.reading(database, name) as store:
                change = batch.check(store)
            if dry_run or not change:
                return batch.receipt(store.experiment)
        with stored.changing(database, name) as store:
            if batch.size(batch.unchecked(store)) <= SMALL_BATCH or tries == TRIES:
                return batch.receipt(stored.conclude(store, batch.check(store), actor))
            store.connection.rollback()


def record_each(database: Database, calls: Sequence[Observation]) -> list[Receipt | Exception]:
    """Store unrelated observations in one commit, or one by one if any is refused or a repeat."""
    if len(calls) > 1 and (receipts := together.record(database, calls)):
        return [*receipts]
    outcomes: list[Receipt | Exception] = []
    for name, report, actor in calls:
        try:
            outcomes.append(record(database, name, [report], actor))
        except UnavailableError as error:
            # The rest would each wait as long again.
            return outcomes + [error] * (len(calls) - len(outcomes))
        except Exception as error:
            outcomes.append(error)
    return outcomes


def set_excluded(
    database: Database,
    name: str,
    market: str | None,
    day: date,
    actor: str,
    *,
    excluded: bool,
    reason: str,
) -> None:
    stored.change(
        database,
        name,
        actor,
        lambda store: corrections.set_excluded(
            store, market, day, excluded=excluded, reason=reason
        ),
    )


def withdraw(
    database: Database, name: str, market: str | None, day: date, actor: str, *, reason: str
) -> None:
    now = datetime.now(UTC)
    stored.change(
        database,
        name,
        actor,
        lambda store: corrections.withdraw(store, market, day, reason=reason, actor=actor, now=now),
    )
