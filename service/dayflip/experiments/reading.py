"""Reading back what is stored."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from datetime import date

import numpy as np

from dayflip.design.days import arm_that_ran
from dayflip.experiments import overlaps, stored
from dayflip.experiments.assignments import DayAssignment
from dayflip.experiments.lifecycle import copy_note
from dayflip.experiments.overlaps import Visible
from dayflip.experiments.records import (
    AuditEntry,
    AuditPage,
    Coverage,
    ExperimentInfo,
    MarketCoverage,
    Revision,
    StoredDay,
    paging,
)
from dayflip.experiments.rules.corrections import find_day
from dayflip.experiments.snapshot import Snapshot
from dayflip.experiments.state import Experiment
from dayflip.experiments.stored import Stored
from dayflip.stats.arrays import Floats
from dayflip.storage import queries
from dayflip.storage.database import Database


def snapshot(database: Database, name: str) -> Snapshot:
    with stored.reading(database, name) as store:
        found = Snapshot.of(store)
        return found._replace(overlaps=overlaps.shares(store, found.days))


def experiment(database: Database, name: str) -> Experiment:
    with database.connect() as connection:
        return stored.find(connection, name)


def overlap_stamp(database: Database, name: str) -> Hashable:
    with stored.reading(database, name) as store:
        return overlaps.stamp(store)


def info(database: Database, experiment: Experiment, visible: Visible = None) -> ExperimentInfo:
    with database.connect() as connection:
        return _info(Stored(connection, experiment), visible)


def versions(database: Database) -> dict[str, int]:
    with database.connect() as connection:
        return queries.experiment_versions(connection)


def experiments(
    database: Database,
    offset: int,
    limit: int,
    among: Collection[str] | None = None,
    *,
    archived: bool = False,
    search: str | None = None,
) -> tuple[list[ExperimentInfo], int]:
    """A page of experiments, newest first, and how many there are."""
    with database.read() as connection:
        rows, total = queries.experiment_page(
            connection, offset, limit, among, archived=archived, search=search
        )
        found = (Stored(connection, stored.experiment_from(row)) for row in rows)
        return [_info(store, among) for store in found], total


def _info(store: Stored, visible: Visible) -> ExperimentInfo:
    return store.experiment.info(overlaps.names(store, visible))


def stored_day(database: Database, name: str, market: str | None, day: date) -> StoredDay:
    with stored.reading(database, name) as store:
        found = find_day(store, market, day, withdrawn=True)
        earlier = queries.revisions_of(store.connection, name, found.market, day)
    owner = store.experiment
    config, layouts = owner.config, owner.layouts
    return StoredDay(
        experiment=name,
        market=found.market,
        day=day,
        version=owner.version,
        assignment=DayAssignment.of(config, owner.expected_rhythm, found) if found.draw else None,
        withdrawn=found.blank,
        trajectory=None if found.trajectory is None else _columns(layouts[-1], found.trajectory),
        ran=arm_that_ran(config.arms, found.ran),
        excluded=found.excluded,
        revisions=[
            Revision(
                replaced_at=row.replaced_at,
                replaced_by=row.replaced_by,
                trajectory=_columns(
                    layouts[row.layout], stored.unpack(row.trajectory, layouts[row.layout])
                ),
                ran=arm_that_ran(config.arms, row.ran),
            )
            for row in earlier
        ],
    )


def coverage(database: Database, name: str) -> Coverage:
    with database.read() as connection:
        ids = list(stored.find(connection, name).config.clocks)
        history = {
            row.market: row.last_history for row in queries.markets_of(connection, name, ids)
        }
        assigned = queries.assigned_days(connection, name)
    days: dict[tuple[str, bool], list[date]] = defaultdict(list)
    for market, day, observed in assigned:
        days[market, bool(observed)].append(day)
    return Coverage(
        markets=[
            MarketCoverage(
                id=m, last_history=history.get(m), observed=days[m, True], awaited=days[m, False]
            )
            for m in ids
        ]
    )


def audit_trail(
    database: Database,
    name: str | None,
    offset: int,
    limit: int,
    among: Collection[str] | None = None,
) -> AuditPage:
    with database.read() as connection:
        rows, total = queries.audit_page(connection, [name] if name else among, offset, limit)
        # A deleted experiment keeps its trail.
        if name is not None and not total:
            stored.find(connection, name)
    entries = [_audit_entry(row, among) for row in rows]
    return AuditPage(entries=entries, **paging(total, offset, limit))


def _audit_entry(row: queries.Row, visible: Visible) -> AuditEntry:
    hidden = (
        visible is not None and row.action == "create" and row.detail not in map(copy_note, visible)
    )
    return AuditEntry(**row._asdict() | ({"detail": None} if hidden else {}))


def _columns(names: Sequence[str], trajectory: Floats) -> dict[str, list[float | None]]:
    values = trajectory.astype(object)
    values[np.isnan(trajectory)] = None
    return dict(zip(names, values.tolist(), strict=True))
