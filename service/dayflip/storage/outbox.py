"""Queries on alerts and their targets. An alert is pending for as long as it has a `due_at`."""

import secrets
from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from dayflip.storage.database import Database
from dayflip.storage.queries import Row, Values, limited_to, page_of
from dayflip.storage.tables import alert_targets, alerts

_STATUS = sa.case(
    (alerts.c.due_at.is_not(None), "pending"),
    (alerts.c.error.is_(None), "delivered"),
    else_="failed",
).label("status")


def targets(connection: sa.Connection) -> Sequence[Row]:
    return connection.execute(alert_targets.select().order_by(alert_targets.c.created_at)).all()


def target(connection: sa.Connection, target_id: str) -> Row | None:
    return connection.execute(alert_targets.select().filter_by(id=target_id)).first()


def remove_target(connection: sa.Connection, target_id: str) -> None:
    connection.execute(alert_targets.delete().filter_by(id=target_id))


def new_id() -> str:
    return f"msg_{secrets.token_hex(16)}"


def new_alert(target_id: str, payload: Values, now: datetime) -> Values:
    return {
        "id": new_id(),
        "target": target_id,
        "experiment": payload["data"]["experiment"],
        "payload": payload,
        "created_at": now,
        "due_at": now,
        "attempts": 0,
    }


def waiting_targets(connection: sa.Connection, now: datetime) -> list[str]:
    return list(
        connection.scalars(sa.select(alerts.c.target).where(alerts.c.due_at <= now).distinct())
    )


def take_next(database: Database, target_id: str, now: datetime, until: datetime) -> Row | None:
    """The target's alert that has been due longest, which others then leave alone `until` then."""
    due = alerts.select().filter_by(target=target_id).where(alerts.c.due_at <= now)
    while True:
        with database.connect() as connection:
            row = connection.execute(due.order_by(alerts.c.due_at).limit(1)).first()
        if row is None:
            return None
        claim = alerts.update().filter_by(id=row.id, due_at=row.due_at)
        with database.write() as connection:
            if connection.execute(claim.values(due_at=until, attempts=row.attempts + 1)).rowcount:
                return row


def forget_settled(connection: sa.Connection, before: datetime) -> None:
    old = alerts.c.created_at < before, _STATUS != "pending"
    connection.execute(alerts.delete().where(*old))


def page(
    connection: sa.Connection, experiments: Collection[str] | None, offset: int, limit: int
) -> tuple[Sequence[Row], int]:
    chosen = sa.select(alerts, _STATUS, alert_targets.c.name.label("target_name")).join(
        alert_targets
    )
    chosen = chosen.where(limited_to(alerts.c.experiment, experiments))
    return page_of(
        connection, chosen.order_by(alerts.c.created_at.desc(), alerts.c.id), offset, limit
    )


def counts(connection: sa.Connection, experiments: Collection[str] | None) -> Sequence[Row]:
    chosen = sa.select(_STATUS).where(limited_to(alerts.c.experiment, experiments)).subquery()
    return connection.execute(sa.select(chosen, sa.func.count()).group_by(chosen.c.status)).all()
