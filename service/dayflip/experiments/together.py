"""Observations of any experiments in one transaction, with a few statements for all of them.

A statement costs more than checking a day and learning from it, and a day stored alone takes six.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import NamedTuple

from sqlalchemy import Connection

from dayflip.design.days import Day
from dayflip.errors import DayflipError, UnavailableError
from dayflip.experiments import stored
from dayflip.experiments.records import Receipt
from dayflip.experiments.rules.observing import Batch, Report
from dayflip.experiments.state import Experiment, MarketState, Place
from dayflip.storage import queries
from dayflip.storage.database import Database
from dayflip.storage.queries import Row


class Observation(NamedTuple):
    """One call to /observe that does not ask to revise."""

    experiment: str
    report: Report
    actor: str


class _RepeatError(Exception):
    """A call would change nothing, though its version has been counted."""


@dataclass(frozen=True)
class _ReadAhead(stored.Stored):
    """For one day of one market, whose rows are in hand."""

    row: Row

    def markets(self, ids: Collection[str]) -> dict[str, MarketState]:
        return self.markets_from([self.row[: queries.MARKET_COLUMNS]])

    def days(
        self, ids: Collection[str], first: date = date.min, last: date = date.max
    ) -> dict[Place, Day]:
        if first == last == self.row.day:
            return self.days_from([self.row[queries.MARKET_COLUMNS :]])
        return super().days(ids, first, last)


def record(database: Database, calls: Sequence[Observation]) -> list[Receipt] | None:
    """None, with nothing stored, unless every call is a change."""
    receipts: dict[int, Receipt] = {}
    try:
        with database.write() as connection:
            experiments = stored.lock_all(connection, [call.experiment for call in calls])
            for turn in _turns(experiments, calls):
                receipts |= _store(connection, experiments, turn)
    except UnavailableError:
        raise
    except (DayflipError, _RepeatError):
        return None
    return [receipts[index] for index in range(len(calls))]


Turn = dict[queries.DayKey, tuple[int, Observation]]
"""Calls, with their places in line. Each has its own market, so none reads what another writes."""


def _turns(experiments: dict[str, Experiment], calls: Sequence[Observation]) -> list[Turn]:
    turns: dict[int, Turn] = defaultdict(dict)
    earlier = Counter[tuple[str, str]]()
    for index, call in enumerate(calls):
        name = call.experiment
        market = experiments[name].config.market_id(call.report.market)
        turns[earlier[name, market]][name, market, call.report.day] = index, call
        earlier[name, market] += 1
    return list(turns.values())


def _store(
    connection: Connection, experiments: dict[str, Experiment], turn: Turn
) -> dict[int, Receipt]:
    """Brings `experiments` up to date."""
    rows, now = queries.days_with_markets(connection, list(turn)), datetime.now(UTC)
    receipts, writes = {}, []
    for key, (index, (name, report, actor)) in turn.items():
        own = connection, experiments[name]
        store = _ReadAhead(*own, rows[key]) if key in rows else stored.Stored(*own)
        batch = Batch([report], "observed", False, now)
        if not (change := batch.check(store)):
            raise _RepeatError
        writes.append(store.writes(change, actor))
        experiments[name] = change.applied_to(store.experiment)
        receipts[index] = batch.receipt(experiments[name])
    queries.write(connection, *writes)
    return receipts
