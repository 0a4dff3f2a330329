"""Every query. Those of the daily loop are built once, since building costs more than running."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import cache
from itertools import chain, count, islice
from typing import Any

import sqlalchemy as sa
from sqlalchemy import bindparam
from sqlalchemy.dialects import postgresql, sqlite

from dayflip.storage.tables import (
    api_keys,
    audit,
    days,
    deleted,
    experiments,
    markets,
    metadata,
    revisions,
)

Row = sa.Row[*tuple[Any, ...]]
Select = sa.Select[*tuple[Any, ...]]
Values = Mapping[str, Any]
Write = Callable[[sa.Connection, sa.Table, Iterable[Values]], None]
Writes = Mapping[tuple[Write, sa.Table], Iterable[Values]]
DayKey = tuple[str, str, date]
"""An experiment, a market and a date."""

MARKET_COLUMNS = len(markets.c)
ROWS_AT_ONCE = 200
"""Many more would outlive young garbage collections and bring on full ones, under the lock."""

_DAY_COLUMNS = list(days.c)[1:]
_DAYS_WITH_MARKETS = sa.select(markets, *_DAY_COLUMNS).join(days).execution_options(binary=True)
_EXPERIMENTS = experiments.select()
_IS_EXPERIMENT = experiments.c.id == bindparam("experiment")
_EXPERIMENT = _EXPERIMENTS.where(_IS_EXPERIMENT)
_NEXT_VERSION = experiments.update().where(_IS_EXPERIMENT).values(version=experiments.c.version + 1)


def insert(connection: sa.Connection, table: sa.Table, rows: Iterable[Values]) -> None:
    _execute(connection, table.insert(), rows)


def update(connection: sa.Connection, table: sa.Table, rows: Iterable[Values]) -> None:
    """Each of `rows` holds its primary key, and the same columns to set."""
    key = table.primary_key.columns.keys()
    bound = ({f"_{k}" if k in key else k: value for k, value in row.items()} for row in rows)
    _execute(connection, _by_key(table), bound)


def upsert(connection: sa.Connection, table: sa.Table, rows: Iterable[Values]) -> None:
    """Each of `rows` is whole, and replaces any that has its primary key."""
    _execute(connection, _replacing(table, connection.dialect.name), rows)


def write(connection: sa.Connection, *changes: Writes) -> None:
    """`changes` have the same keys, and the rows under each key share a statement."""
    for how, table in changes[0]:
        how(connection, table, chain.from_iterable(one[how, table] for one in changes))


def _execute(connection: sa.Connection, statement: sa.Executable, rows: Iterable[Values]) -> None:
    waiting = iter(rows)
    while part := list(islice(waiting, ROWS_AT_ONCE)):
        connection.execute(statement, part)


@cache
def _replacing(table: sa.Table, dialect: str) -> sa.Insert:
    new = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    rest = {one.name: new.excluded[one.name] for one in table.c if not one.primary_key}
    return new.on_conflict_do_update(index_elements=list(table.primary_key), set_=rest)


@cache
def _by_key(table: sa.Table) -> sa.Update:
    return table.update().where(*(one == bindparam(f"_{one.name}") for one in table.primary_key))


def experiment(connection: sa.Connection, name: str) -> Row | None:
    return connection.execute(_EXPERIMENT, {"experiment": name}).first()


def experiment_versions(connection: sa.Connection) -> dict[str, int]:
    rows = connection.execute(sa.select(experiments.c.id, experiments.c.version)).all()
    return dict(rows)


def next_versions(connection: sa.Connection, names: Sequence[str]) -> dict[str, Row]:
    """Bump a version for each of `names`, which also locks them against every other writer."""
    # In order of name, so that two workers cannot each hold a lock that the other needs.
    connection.execute(_NEXT_VERSION, [{"experiment": name} for name in sorted(names)])
    # A second statement, since SQLite has RETURNING only from 3.35.
    keys = [(name,) for name in set(names)]
    return {row.id: row for row in _rows_by_key(connection, _EXPERIMENTS, experiments, keys)}


def days_with_markets(connection: sa.Connection, keys: Sequence[DayKey]) -> dict[DayKey, Row]:
    """Each row has the columns of `markets_of`, and then those of `days_of`."""
    rows = _rows_by_key(connection, _DAYS_WITH_MARKETS, days, keys)
    return {(row.experiment, row.market, row.day): row for row in rows}


def _rows_by_key(
    connection: sa.Connection, query: Select, table: sa.Table, keys: Sequence[tuple[Any, ...]]
) -> Sequence[Row]:
    bound = {f"_{index}": value for index, value in enumerate(chain.from_iterable(keys))}
    return connection.execute(_any_of(query, table, len(keys)), bound).all()


@cache
def _any_of(query: Select, table: sa.Table, keys: int) -> Select:
    # Not a tuple IN a list, for which SQLite reads the whole table.
    names = (f"_{index}" for index in count())
    each = [
        sa.and_(*(one == bindparam(next(names)) for one in table.primary_key)) for _ in range(keys)
    ]
    return query.where(sa.or_(*each))


def experiment_page(
    connection: sa.Connection,
    offset: int,
    limit: int,
    among: Collection[str] | None,
    *,
    archived: bool,
    search: str | None,
) -> tuple[Sequence[Row], int]:
    newest = experiments.select().order_by(experiments.c.created_at.desc(), experiments.c.id)
    shelved = experiments.c.archived_at.is_not(None)
    chosen = newest.where(shelved if archived else ~shelved, limited_to(experiments.c.id, among))
    if search:
        chosen = chosen.where(experiments.c.id.icontains(search, autoescape=True))
    return page_of(connection, chosen, offset, limit)


def markets_of(connection: sa.Connection, name: str, ids: Collection[str]) -> Sequence[Row]:
    return connection.execute(_markets(len(ids) == 1), _among(name, ids)).all()


def days_of(
    connection: sa.Connection,
    name: str,
    ids: Collection[str],
    first: date = date.min,
    last: date = date.max,
) -> Sequence[Row]:
    bound = _among(name, ids) | {"first": first, "last": last}
    return connection.execute(_days(len(ids) == 1), bound).all()


def assigned_days(connection: sa.Connection, name: str) -> Sequence[Row]:
    """The market and date of each, and whether it was observed."""
    chosen = sa.select(days.c.market, days.c.day, days.c.trajectory.is_not(None)).where(
        days.c.experiment == name, days.c.actions.is_not(None), ~days.c.withdrawn
    )
    return connection.execute(chosen.order_by(days.c.market, days.c.day)).all()


def _among(name: str, ids: Collection[str]) -> dict[str, Any]:
    return {"experiment": name, "markets": next(iter(ids)) if len(ids) == 1 else list(ids)}


def _in_markets(table: sa.Table, one: bool) -> sa.ColumnElement[bool]:
    # IN is rendered anew on every call, which the usual call, for one market, need not pay for.
    ids = bindparam("markets", type_=sa.Text, expanding=not one)
    chosen = table.c.market == ids if one else table.c.market.in_(ids)
    return (table.c.experiment == bindparam("experiment")) & chosen


@cache
def _markets(one: bool) -> Select:
    return markets.select().where(_in_markets(markets, one)).execution_options(binary=True)


@cache
def _days(one: bool) -> Select:
    span = days.c.day.between(bindparam("first"), bindparam("last"))
    chosen = sa.select(*_DAY_COLUMNS).where(_in_markets(days, one), span)
    return chosen.execution_options(binary=True)


def market_versions(connection: sa.Connection, name: str) -> dict[str, int]:
    chosen = sa.select(markets.c.market, markets.c.version).filter_by(experiment=name)
    return {row.market: row.version for row in connection.execute(chosen)}


def unobserved(connection: sa.Connection, name: str) -> Sequence[Row]:
    """The assigned days that have no observation, with the columns of `days_of`."""
    chosen = sa.select(*_DAY_COLUMNS).filter_by(experiment=name, withdrawn=False, arrival=None)
    return connection.execute(chosen.where(days.c.actions.is_not(None))).all()


def count_days(connection: sa.Connection, name: str) -> int:
    return connection.execute(
        sa.select(sa.func.count()).where(days.c.experiment == name)
    ).scalar_one()


def version_after_deletion(connection: sa.Connection, name: str) -> int:
    """The version at which a new experiment starts: past any that this name has had."""
    return connection.scalar(sa.select(deleted.c.version + 1).where(deleted.c.id == name)) or 0


def erase(connection: sa.Connection, name: str, market: str | None = None) -> None:
    """Delete all that is stored of an experiment, or of one of its markets, but the audit trail."""
    chosen = {"experiment": name} if market is None else {"experiment": name, "market": market}
    for table in reversed(metadata.sorted_tables):
        if table is not audit and all(column in table.c for column in chosen):
            connection.execute(table.delete().filter_by(**chosen))
    if market is None:
        connection.execute(experiments.delete().filter_by(id=name))


def revisions_of(connection: sa.Connection, name: str, market: str, day: date) -> Sequence[Row]:
    chosen = revisions.select().filter_by(experiment=name, market=market, day=day)
    return connection.execute(chosen.order_by(revisions.c.number)).all()


def all_keys(connection: sa.Connection) -> Sequence[Row]:
    return connection.execute(api_keys.select().order_by(api_keys.c.created_at)).all()


def revoke_key(connection: sa.Connection, key_id: str) -> Row | None:
    live = api_keys.update().filter_by(id=key_id, revoked_at=None)
    if not connection.execute(live.values(revoked_at=datetime.now(UTC))).rowcount:
        return None
    return connection.execute(api_keys.select().filter_by(id=key_id)).one()


def put_on_record(connection: sa.Connection, actor: str, action: str, *entries: Values) -> None:
    """Add to the audit trail. An entry may have an experiment, market, day and detail."""
    common = {"at": datetime.now(UTC), "actor": actor, "action": action}
    insert(connection, audit, [{**common, **entry} for entry in entries])


def audit_page(
    connection: sa.Connection, among: Collection[str] | None, offset: int, limit: int
) -> tuple[Sequence[Row], int]:
    newest = audit.select().order_by(audit.c.id.desc())
    return page_of(connection, newest.where(limited_to(audit.c.experiment, among)), offset, limit)


def limited_to(column: sa.Column[str], among: Collection[str] | None) -> sa.ColumnElement[bool]:
    return sa.true() if among is None else column.in_(list(among))


def page_of(
    connection: sa.Connection, query: Select, offset: int, limit: int
) -> tuple[Sequence[Row], int]:
    total = sa.select(sa.func.count()).select_from(query.order_by(None).subquery())
    rows = connection.execute(query.offset(offset).limit(limit)).all()
    return rows, connection.execute(total).scalar_one()
