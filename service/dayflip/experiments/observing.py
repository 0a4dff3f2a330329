"""Storing observed days and history, with the running statistics that follow from them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any, Literal, NamedTuple

import numpy as np
from sqlalchemy import Connection

from dayflip.design.days import Day
from dayflip.design.running import RunningStatistics
from dayflip.design.setup import ARMS, Arm
from dayflip.design.trajectory import Columns, read_trajectory, undeclared
from dayflip.errors import (
    ConflictError,
    DayflipError,
    InvalidError,
    NotFoundError,
    TooLargeError,
    UnavailableError,
)
from dayflip.experiments import stored
from dayflip.experiments.config import Config
from dayflip.experiments.records import Receipt
from dayflip.experiments.stored import Experiment, MarketState, Place
from dayflip.storage import queries, tables
from dayflip.storage.database import Database

Kind = Literal["observed", "history", "either"]
"""With `either`, a day is observed if it was assigned, and history if not."""

MAX_VALUES = 16_000_000
"""Days × declared columns × steps in one batch."""
SMALL_BATCH = 20
LEAP = 60
"""Days by which history may jump into the future; a simulation's runs there day by day."""


class Report(NamedTuple):
    """One day of one market, as it is sent."""

    day: date
    columns: Columns
    market: str | None = None
    arm: Arm | None = None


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
    batch = None
    if dry_run or len(reports) > SMALL_BATCH:
        # Worked out before taking the lock, which a day's first /assign may be waiting for.
        with database.read() as connection:
            batch = _Batch(connection, stored.find(connection, name), reports, kind, revise)
        if dry_run or not batch.changed:
            return batch.receipt(batch.seen)
    with stored.changing(database, name) as (connection, experiment):
        if batch is None or batch.seen != experiment.version - 1:
            batch = _Batch(connection, experiment, reports, kind, revise)
        if not batch.changed:
            connection.rollback()
            return batch.receipt(experiment.version - 1)
        batch.save(connection, experiment.version, actor)
        return batch.receipt(experiment.version)


class Observation(NamedTuple):
    """One call to /observe that does not ask to revise."""

    experiment: str
    report: Report
    actor: str


def record_each(database: Database, calls: Sequence[Observation]) -> list[Receipt | Exception]:
    """Store unrelated observations in one commit, or one by one if any is refused or a repeat."""
    if len(calls) > 1 and (receipts := _record_together(database, calls)):
        return [receipts[index] for index in range(len(calls))]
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


def _record_together(database: Database, calls: Sequence[Observation]) -> dict[int, Receipt]:
    """Empty, with nothing stored, unless every call is a change."""
    receipts = {}
    with database.write() as connection:
        # In order of name, so that two workers cannot each hold a lock that the other needs.
        for index, call in sorted(enumerate(calls), key=lambda pair: pair[1].experiment):
            batch = None
            with suppress(DayflipError):
                experiment = stored.lock(connection, call.experiment)
                batch = _Batch(connection, experiment, [call.report], "observed", revise=False)
            if batch is None or not batch.changed:
                connection.rollback()
                return {}
            batch.save(connection, experiment.version, call.actor)
            receipts[index] = batch.receipt(experiment.version)
    return receipts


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
    """Leave a day out of the result, or put it back. The reason goes on record either way."""
    with stored.changing(database, name) as (connection, experiment):
        config = experiment.config
        before = find_day(connection, config, market, day)
        after = before._replace(excluded=reason if excluded else None)
        if after.excluded == before.excluded:
            connection.rollback()
            return
        key = stored.place_key(name, after.market, day)
        learned = stored.pack(rebuild(connection, config, after.market, [after]).flat())
        queries.update(connection, tables.days, [key | {"excluded": after.excluded}])
        row = {"experiment": name, "market": after.market, "learned": learned}
        queries.update(connection, tables.markets, [row])
        action = "exclude" if excluded else "include"
        queries.put_on_record(connection, actor, action, key | {"detail": reason})


def find_day(connection: Connection, config: Config, market: str | None, day: date) -> Day:
    market = config.market_id(market)
    found = stored.load_days(connection, config, [(market, day)])
    if not found:
        raise NotFoundError(f"{day} of {market!r} is neither assigned nor history.", "day")
    return found[market, day]


def rebuild(
    connection: Connection, config: Config, market: str, corrected: Iterable[Day] = ()
) -> RunningStatistics:
    """A market's running statistics from its raw days, in the order of their first arrival."""
    rows = [row for row in queries.days_of(connection, config.id, [market]) if row.arrival]
    rows.sort(key=lambda row: (row.arrival, row.day))
    replacements = {day.day: day for day in corrected}
    learned = RunningStatistics.empty(config)
    for day in stored.days_from(config, rows):
        learned = learned.add(config, replacements.get(day.day, day))
    return learned


class _Batch:
    """Reports checked against what is stored, and the changes that they call for."""

    def __init__(
        self,
        connection: Connection,
        experiment: Experiment,
        reports: Sequence[Report],
        kind: Kind,
        revise: bool,
    ) -> None:
        self.config, self.seen = experiment.config, experiment.version
        self.kind, self.revise, self.today = kind, revise, datetime.now(UTC).date()
        self.new: list[Day] = []
        self.revised: list[tuple[Day, Day]] = []
        self.ignored: dict[str, None] = {}
        self.sent, self.history = len(reports), 0
        places = self._places(reports)
        days = stored.load_days(connection, self.config, places)
        ids = {market for market, _ in places}
        self.markets = stored.load_markets(connection, experiment.id, ids)
        for place, report in sorted(places.items()):
            self._take(self.markets[place[0]], days.get(place) or Day(*place, None), report)
        self.changed = bool(self.new or self.revised)
        self._learn(connection)

    def _places(self, reports: Sequence[Report]) -> dict[Place, Report]:
        if not reports:
            raise InvalidError("There are no days to store.", "days")
        if len(reports) > (most := MAX_VALUES // (len(self.config.columns) * self.config.steps)):
            raise TooLargeError(f"Send at most {most} of this experiment's days at once.", "days")
        places: dict[Place, Report] = {}
        for report in reports:
            place = self.config.market_id(report.market), report.day
            if place in places:
                raise InvalidError(f"{report.day} of {place[0]!r} appears twice; keep one.", "days")
            places[place] = report
        return places

    def _take(self, market: MarketState, before: Day, report: Report) -> None:
        try:
            trajectory = read_trajectory(self.config, before.market, before.day, report.columns)
        except InvalidError as error:
            if len(self.markets) == 1:
                raise
            raise InvalidError(f"In {before.market!r}: {error.detail}", error.field) from None
        self._check_kind(market, before, report)
        self.ignored |= dict.fromkeys(undeclared(self.config, report.columns))
        if before.draw is None:
            self.history += 1
            market.last_history = max(before.day, market.last_history or date.min)
        ran = before.ran if report.arm is None else ARMS.index(report.arm)
        after = before._replace(trajectory=trajectory, ran=ran)
        if before.trajectory is None:
            self.new.append(after)
        elif ran != before.ran or not np.array_equal(trajectory, before.trajectory, equal_nan=True):
            if not self.revise:
                raise ConflictError(
                    f"{_named(before)} is stored with other values. Send `revise` to replace them.",
                    "trajectory",
                )
            self.revised.append((before, after._replace(revisions=before.revisions + 1)))

    def _check_kind(self, market: MarketState, day: Day, report: Report) -> None:
        if day.draw is not None:
            if self.kind == "history":
                raise ConflictError(f"{_named(day)} was assigned, so it cannot be history.", "day")
        elif self.kind == "observed":
            raise ConflictError(
                f"{_named(day)} was never assigned. Send days from before the experiment as"
                " history.",
                "day",
            )
        elif market.first_assigned and day.day > market.first_assigned:
            raise ConflictError(
                f"{_named(day)} was never assigned, and history must precede the market's first"
                f" assigned day, {market.first_assigned}.",
                "day",
            )
        elif (day.day - (market.last_history or day.day)).days > LEAP and day.day > self.today:
            # It would bar every earlier day from being assigned.
            raise InvalidError(
                f"{_named(day)} is in the future, and far from the rest of the history. Check its"
                " year.",
                "day",
            )
        elif report.arm == "treatment":
            raise InvalidError(f"{_named(day)} is history, which is all under control.", "arm")

    def _learn(self, connection: Connection) -> None:
        corrected: dict[str, list[Day]] = defaultdict(list)
        for _, day in self.revised:
            if day.draw:
                corrected[day.market].append(day)
        models = {
            market: rebuild(connection, self.config, market, days)
            for market, days in corrected.items()
        }
        for day in self.new:
            if day.draw:
                model = models.get(day.market) or self.markets[day.market].model(self.config)
                models[day.market] = model.add(self.config, day)
        for market, model in models.items():
            self.markets[market].learned = stored.pack(model.flat())

    def save(self, connection: Connection, version: int, actor: str) -> None:
        name, arrival = self.config.id, {"arrival": version}
        history = [
            stored.new_row(name, day.market, day.day) | self._values(day) | arrival
            for day in self.new
            if day.draw is None
        ]
        observed = [self._values(day) | arrival for day in self.new if day.draw]
        queries.insert(connection, tables.days, history)
        queries.update(connection, tables.days, observed)
        queries.update(connection, tables.markets, [vars(one) for one in self.markets.values()])
        if history:
            entry = {"experiment": name, "detail": f"days added: {len(history)}"}
            queries.put_on_record(connection, actor, "add_history", entry)
        if self.revised:
            stamp = {"replaced_at": datetime.now(UTC), "replaced_by": actor}
            old = [self._values(day) | stamp | {"number": day.revisions} for day, _ in self.revised]
            new = [self._values(day) | {"revisions": day.revisions} for _, day in self.revised]
            queries.insert(connection, tables.revisions, old)
            queries.update(connection, tables.days, new)
            keys = (stored.place_key(name, day.market, day.day) for day, _ in self.revised)
            queries.put_on_record(connection, actor, "revise", *keys)

    def _values(self, day: Day) -> dict[str, Any]:
        assert day.trajectory is not None
        key = stored.place_key(self.config.id, day.market, day.day)
        return key | {"trajectory": stored.pack(day.trajectory), "ran": day.ran}

    def receipt(self, version: int) -> Receipt:
        return Receipt(
            experiment=self.config.id,
            version=version,
            stored=len(self.new),
            unchanged=self.sent - len(self.new) - len(self.revised),
            revised=len(self.revised),
            history=self.history,
            ignored_columns=list(self.ignored),
        )


def _named(day: Day) -> str:
    return f"{day.day} of {day.market!r}"
