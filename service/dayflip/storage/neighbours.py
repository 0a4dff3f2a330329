"""Queries about the experiments that share a market with a given one."""

from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from dayflip.storage.queries import Row
from dayflip.storage.tables import experiments, markets

EXCLUSION_LOCK = int.from_bytes(b"overlap")

_ours, _theirs = markets.alias("ours"), markets.alias("theirs")
_SHARED = _ours.join(
    _theirs, (_theirs.c.market == _ours.c.market) & (_theirs.c.experiment != _ours.c.experiment)
).join(experiments, experiments.c.id == _theirs.c.experiment)
_IS_OURS = _ours.c.experiment == sa.bindparam("name")
_DATES_MEET = (_theirs.c.first_assigned <= _ours.c.last_assigned) & (
    _theirs.c.last_assigned >= _ours.c.first_assigned
)
_DRAWN_ALONGSIDE = (
    sa.select(
        experiments.c.id,
        experiments.c.created_at,
        experiments.c.epoch,
        sa.func.sum(_theirs.c.assigned).label("assigned"),
        sa.func.max(_theirs.c.changed_at).label("changed_at"),
    )
    .select_from(_SHARED)
    .where(_IS_OURS, _DATES_MEET)
    .group_by(experiments.c.id)
)


def names(connection: sa.Connection, name: str, *, running: bool, most: int) -> list[str]:
    """Those that have drawn over the same dates and, if this one is `running`, all that are."""
    together = _DATES_MEET | experiments.c.stopped_at.is_(None) if running else _DATES_MEET
    chosen = sa.select(experiments.c.id).select_from(_SHARED).where(_IS_OURS, together)
    newest = chosen.group_by(experiments.c.id).order_by(experiments.c.created_at.desc())
    return list(connection.scalars(newest.limit(most), {"name": name}))


def drawn_alongside(connection: sa.Connection, name: str) -> Sequence[Row]:
    return connection.execute(_DRAWN_ALONGSIDE, {"name": name}).all()


def last_change(connection: sa.Connection, name: str) -> datetime:
    """When any of the experiment's days last changed."""
    latest = sa.select(sa.func.max(markets.c.changed_at)).where(markets.c.experiment == name)
    found: datetime = connection.execute(latest).scalar_one()
    return found


def possible_rivals(
    connection: sa.Connection, name: str, excluded: Collection[str] | None
) -> Sequence[Row]:
    """Those that exclude any experiment, and those in `excluded`; with None, all of them.

    Two transactions that ask this take turns, so that each sees the other's experiment.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(EXCLUSION_LOCK)))
    sharing = sa.select(experiments.c.id).select_from(_SHARED).where(_IS_OURS)
    if excluded is not None:
        sharing = sharing.where(experiments.c.has_exclusions | experiments.c.id.in_(excluded))
    chosen = experiments.select().where(experiments.c.id.in_(sharing.correlate(None)))
    return connection.execute(chosen, {"name": name}).all()
