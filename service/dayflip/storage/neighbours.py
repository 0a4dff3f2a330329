"""Queries about the experiments that share a market with a given one."""

from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from dayflip.storage.queries import Row
from dayflip.storage.tables import Instant, days, experiments, markets

EXCLUSION_LOCK = int.from_bytes(b"overlap")

_ours, _theirs = markets.alias("ours"), markets.alias("theirs")
_NAME, _BORN = sa.bindparam("name", type_=sa.Text), sa.bindparam("born", type_=Instant)
_SHARED = (
    (_ours.c.experiment == _NAME)
    & (_theirs.c.market == _ours.c.market)
    & (_theirs.c.experiment != _ours.c.experiment)
    & (_theirs.c.experiment == experiments.c.id)
)
_DATES_MEET = (_theirs.c.first_assigned <= _ours.c.last_assigned) & (
    _theirs.c.last_assigned >= _ours.c.first_assigned
)


def _shares_a_market(*conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """Tried on one experiment at a time, so that a walk by age can stop after a few."""
    return sa.exists().where(_SHARED, *conditions).correlate(experiments)


_DRAWN = sa.select(sa.func.sum(markets.c.assigned)).where(markets.c.experiment == experiments.c.id)
_OTHERS = sa.select(experiments.c.id, experiments.c.epoch, _DRAWN.scalar_subquery().label("drawn"))
_LAST_CHANGE = sa.select(sa.func.max(markets.c.changed_at)).where(markets.c.experiment == _NAME)
_CHANGED_SINCE = sa.select(_theirs.c.experiment).where(
    _ours.c.experiment == _NAME,
    _theirs.c.market == _ours.c.market,
    _theirs.c.changed_at >= _BORN,
    _DATES_MEET,
)
_ALONGSIDE = _OTHERS.add_columns(experiments.c.created_at).where(
    experiments.c.id.in_(_CHANGED_SINCE),
    experiments.c.id != _NAME,
    experiments.c.created_at <= _LAST_CHANGE.scalar_subquery(),
)
_REPORTED = _shares_a_market(
    days.c.experiment == _theirs.c.experiment,
    days.c.market == _theirs.c.market,
    days.c.day.between(_ours.c.first_assigned, _ours.c.last_assigned),
    days.c.actions.is_not(None),
    days.c.arrival.is_not(None),
)
_JUST_BEFORE = (
    _OTHERS.add_columns(experiments.c.created_at, _REPORTED.label("reported"))
    .where(experiments.c.created_at < _BORN, _shares_a_market(_DATES_MEET))
    .order_by(experiments.c.created_at.desc())
    .limit(sa.bindparam("most"))
)


def names(connection: sa.Connection, name: str, *, running: bool, most: int) -> list[str]:
    """Those that have drawn over the same dates and, if this one is `running`, all that are."""
    together = _DATES_MEET | experiments.c.stopped_at.is_(None) if running else _DATES_MEET
    chosen = sa.select(experiments.c.created_at, experiments.c.id).limit(most)
    found = connection.execute(chosen.where(_SHARED, together).distinct(), {"name": name}).all()
    if len(found) == most:
        # The market is crowded, so the newest are soon found, and the rest need not be read.
        newest = chosen.where(_shares_a_market(together)).order_by(experiments.c.created_at.desc())
        found = connection.execute(newest, {"name": name}).all()
    return [row.id for row in sorted(found, reverse=True)]


def alongside(connection: sa.Connection, name: str, born: datetime) -> Sequence[Row]:
    """Those that drew over the same dates, and were written to in the same stretch of time."""
    return connection.execute(_ALONGSIDE, {"name": name, "born": born}).all()


def just_before(connection: sa.Connection, name: str, born: datetime, most: int) -> Sequence[Row]:
    """Older ones that drew over the same dates, newest first, and whether they `reported` any."""
    return connection.execute(_JUST_BEFORE, {"name": name, "born": born, "most": most}).all()


def possible_rivals(
    connection: sa.Connection, name: str, excluded: Collection[str] | None
) -> Sequence[Row]:
    """Those that exclude any experiment, and those in `excluded`; with None, all of them.

    Two transactions that ask this take turns, so that each sees the other's experiment.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(EXCLUSION_LOCK)))
    chosen = experiments.select().where(_shares_a_market())
    if excluded is not None:
        chosen = chosen.where(experiments.c.has_exclusions | experiments.c.id.in_(excluded))
    return connection.execute(chosen, {"name": name}).all()
