"""Queries on each experiment's standing, which workers take in turn to bring up to date."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from dayflip.storage.database import Database
from dayflip.storage.queries import Row, Values
from dayflip.storage.tables import experiments, standings

_NOW = sa.bindparam("now", type_=standings.c.not_before.type)
_NEW, _CHANGED = standings.c.experiment.is_(None), standings.c.version != experiments.c.version
_NEXT = (
    sa.select(experiments.c.id, standings.c.checks, standings.c.standing)
    .outerjoin(standings)
    .where(experiments.c.archived_at.is_(None))
    .where(_NEW | ((standings.c.not_before <= _NOW) & (_CHANGED | (standings.c.stale_at <= _NOW))))
    # New data goes first, since it may show harm.
    .order_by((_NEW | _CHANGED).desc(), standings.c.not_before.nulls_first())
    .limit(1)
)


class Taken(NamedTuple):
    experiment: str
    checks: int
    standing: str | None


def take_next(database: Database, now: datetime, until: datetime) -> Taken | None:
    """An experiment that is due a check, which other workers then leave alone `until` then."""
    while True:
        with database.connect() as connection:
            row = connection.execute(_NEXT, {"now": now}).first()
        if row is None:
            return None
        taken = Taken(row.id, row.checks or 0, row.standing)
        if row.checks is None:
            first = {"experiment": row.id, "version": -1, "checks": 0, "stale_at": now}
            claim: sa.Executable = standings.insert().values(**first, not_before=until)
        else:
            claim = _as_taken(taken).where(standings.c.not_before <= now).values(not_before=until)
        try:
            with database.write() as connection:
                if connection.execute(
                    claim, execution_options={"preserve_rowcount": True}
                ).rowcount:
                    return taken
        except IntegrityError:
            continue


def replace(connection: sa.Connection, taken: Taken, values: Values) -> bool:
    """False if another worker has stored a check since, and with it the alerts."""
    stored = _as_taken(taken).values(**values, checks=taken.checks + 1)
    return bool(connection.execute(stored).rowcount)


def of_unarchived(connection: sa.Connection) -> Sequence[Row]:
    chosen = sa.select(standings.c.experiment, standings.c.standing, standings.c.checked_at)
    live = experiments.c.archived_at.is_(None), standings.c.standing.is_not(None)
    return connection.execute(chosen.join(experiments).where(*live)).all()


def _as_taken(taken: Taken) -> sa.Update:
    return standings.update().filter_by(experiment=taken.experiment, checks=taken.checks)
