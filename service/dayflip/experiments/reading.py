"""Reading back what is stored."""

from datetime import UTC, date, datetime
from typing import NamedTuple

import numpy as np

from dayflip.analysis.results import Assignment
from dayflip.design.days import Day
from dayflip.design.running import RunningStatistics
from dayflip.design.setup import ARMS
from dayflip.experiments import stored
from dayflip.experiments.config import Config
from dayflip.experiments.observing import find_day
from dayflip.experiments.readout import Readout
from dayflip.experiments.records import AuditEntry, AuditPage, Revision, StoredDay, paging
from dayflip.experiments.stored import Experiment
from dayflip.stats.arrays import Floats
from dayflip.storage import queries
from dayflip.storage.database import Database


class Snapshot(NamedTuple):
    """All of an experiment at one version."""

    experiment: Experiment
    days: list[Day]
    learned: dict[str, RunningStatistics]

    def analysis(self) -> Readout:
        return Readout(
            self.experiment.config,
            self.days,
            self.learned,
            anchor=self.experiment.anchor,
            version=self.experiment.version,
            now=datetime.now(UTC),
            stopped=self.experiment.stopped_at is not None,
        )


def snapshot(database: Database, name: str) -> Snapshot:
    with database.read() as connection:
        found = stored.find(connection, name)
        config = found.config
        markets = stored.load_markets(connection, name, config.clocks)
        rows = queries.days_of(connection, name, config.clocks)
    learned = {market: markets[market].model(config) for market in config.clocks}
    return Snapshot(found, list(stored.days_from(config, rows)), learned)


def experiment(database: Database, name: str) -> Experiment:
    with database.connect() as connection:
        return stored.find(connection, name)


def experiments(database: Database, offset: int, limit: int) -> tuple[list[Experiment], int]:
    """A page of experiments, newest first, and how many there are."""
    with database.read() as connection:
        rows, total = queries.experiment_page(connection, offset, limit)
    return [Experiment.of(row.id, row) for row in rows], total


def stored_day(database: Database, name: str, market: str | None, day: date) -> StoredDay:
    with database.read() as connection:
        owner = stored.find(connection, name)
        config = owner.config
        found = find_day(connection, config, market, day)
        earlier = queries.revisions_of(connection, name, found.market, day)
    return StoredDay(
        experiment=name,
        market=found.market,
        day=day,
        version=owner.version,
        assignment=Assignment.of(config, found.market, day, found.draw) if found.draw else None,
        trajectory=None if found.trajectory is None else _columns(config, found.trajectory),
        ran=None if found.ran is None else ARMS[found.ran],
        excluded=found.excluded,
        revisions=[
            Revision(
                replaced_at=row.replaced_at,
                replaced_by=row.replaced_by,
                trajectory=_columns(config, stored.unpack(row.trajectory, len(config.columns))),
                ran=None if row.ran is None else ARMS[row.ran],
            )
            for row in earlier
        ],
    )


def audit_trail(database: Database, name: str | None, offset: int, limit: int) -> AuditPage:
    with database.read() as connection:
        if name is not None:
            stored.find(connection, name)
        rows, total = queries.audit_page(connection, name, offset, limit)
    entries = [AuditEntry(**row._asdict()) for row in rows]
    return AuditPage(entries=entries, **paging(total, offset, limit))


def _columns(config: Config, trajectory: Floats) -> dict[str, list[float | None]]:
    values = trajectory.astype(object)
    values[np.isnan(trajectory)] = None
    return dict(zip(config.columns, values.tolist(), strict=True))
