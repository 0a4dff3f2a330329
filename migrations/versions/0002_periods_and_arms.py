"""Periods and several arms, amendments, rollouts, withdrawn days, limited keys and alerts."""

import json
import struct
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from typing import Any

import sqlalchemy as sa
from alembic import op

from dayflip.zones import zone_named

revision = "0002"
down_revision = "0001"

PLACE = "experiment", "market", "day"


def upgrade() -> None:
    for column in (
        sa.Column("layouts", sa.JSON, nullable=False, server_default="[]"),
        sa.Column("epoch", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("period_steps", sa.Integer),
        sa.Column("stay", sa.Double),
        sa.Column("amendments", sa.JSON, nullable=False, server_default="[]"),
        sa.Column("stopped_by", sa.Text),
        sa.Column("stop_reason", sa.Text),
        sa.Column("serve", sa.Text),
        sa.Column("archived_at", sa.DateTime),
        sa.Column("has_exclusions", sa.Boolean, nullable=False, server_default=sa.false()),
    ):
        op.add_column("experiments", column)
    op.add_column("markets", sa.Column("last_assigned", sa.Date))
    op.add_column("markets", sa.Column("waits_until", sa.Date))
    op.add_column(
        "markets", sa.Column("version", sa.BigInteger, nullable=False, server_default="0")
    )
    op.add_column("markets", sa.Column("changed_at", sa.DateTime))
    op.create_index("ix_markets_market", "markets", ["market", "changed_at"])
    op.create_table(
        "deleted",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("version", sa.BigInteger, nullable=False),
    )
    op.add_column("api_keys", sa.Column("experiments", sa.JSON(none_as_null=True)))
    _add_alerts()
    _rebuild_days()
    op.execute(
        "UPDATE markets SET changed_at ="
        " (SELECT created_at FROM experiments WHERE experiments.id = markets.experiment)"
    )
    op.execute(
        "UPDATE markets SET last_assigned = (SELECT max(day) FROM days WHERE actions IS NOT NULL"
        " AND days.experiment = markets.experiment AND days.market = markets.market)"
    )


def _add_alerts() -> None:
    op.create_table(
        "standings",
        sa.Column("experiment", sa.Text, sa.ForeignKey("experiments.id"), primary_key=True),
        sa.Column("standing", sa.Text),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("checks", sa.BigInteger, nullable=False),
        sa.Column("checked_at", sa.DateTime),
        sa.Column("not_before", sa.DateTime, nullable=False),
        sa.Column("stale_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "alert_targets",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("secret", sa.Text, nullable=False),
        sa.Column("format", sa.Text, nullable=False),
        sa.Column("experiments", sa.JSON(none_as_null=True)),
        sa.Column("events", sa.JSON(none_as_null=True)),
        sa.Column("created_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "alerts",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column(
            "target", sa.Text, sa.ForeignKey("alert_targets.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("experiment", sa.Text, nullable=False),
        sa.Column("payload", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False, index=True),
        sa.Column("due_at", sa.DateTime, index=True),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("error", sa.Text),
    )


def _rebuild_days() -> None:
    """By copying, since SQLite before 3.35 cannot drop a column."""
    connection, reflected = op.get_bind(), sa.MetaData()
    op.rename_table("revisions", "old_revisions")
    op.rename_table("days", "old_days")
    days = op.create_table(
        "days",
        sa.Column("experiment", sa.Text, primary_key=True),
        sa.Column("market", sa.Text, primary_key=True),
        sa.Column("day", sa.Date, primary_key=True),
        sa.Column("actions", sa.LargeBinary),
        sa.Column("probabilities", sa.LargeBinary),
        sa.Column("paired", sa.Boolean),
        sa.Column("sigmas", sa.LargeBinary),
        sa.Column("value_functions", sa.LargeBinary),
        sa.Column("first_state", sa.LargeBinary),
        sa.Column("withdrawn", sa.Boolean, nullable=False),
        sa.Column("ran", sa.SmallInteger),
        sa.Column("excluded", sa.Text),
        sa.Column("revisions", sa.Integer, nullable=False),
        sa.Column("cut_at", sa.Integer),
        sa.Column("dropped", sa.JSON(none_as_null=True)),
        sa.Column("arrival", sa.BigInteger),
        sa.Column("premature", sa.Boolean, nullable=False),
        sa.Column("layout", sa.Integer, nullable=False),
        sa.Column("trajectory", sa.LargeBinary),
        sa.ForeignKeyConstraint(["experiment", "market"], ["markets.experiment", "markets.market"]),
    )
    op.create_table(
        "revisions",
        sa.Column("experiment", sa.Text, primary_key=True),
        sa.Column("market", sa.Text, primary_key=True),
        sa.Column("day", sa.Date, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("replaced_at", sa.DateTime, nullable=False),
        sa.Column("replaced_by", sa.Text, nullable=False),
        sa.Column("ran", sa.SmallInteger),
        sa.Column("layout", sa.Integer, nullable=False),
        sa.Column("trajectory", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(PLACE, [f"days.{name}" for name in PLACE]),
    )
    reflected.reflect(connection, only=["experiments", "old_days", "audit"])
    experiments, old_days, audit = map(
        reflected.tables.__getitem__, ("experiments", "old_days", "audit")
    )
    for experiment in connection.execute(experiments.select()).all():
        config = json.loads(experiment.config)
        stops = audit.select().filter_by(experiment=experiment.id).order_by(audit.c.id)
        stop = connection.execute(stops.where(audit.c.action.like("stop%"))).first()
        connection.execute(
            experiments.update().filter_by(id=experiment.id),
            {
                # The release assumed that nothing carries over, but for what a washout removes.
                "config": json.dumps(config if config["washout"] else config | {"carryover": "0"}),
                "layouts": [_columns(config)],
                "period_steps": config["steps"] if experiment.anchor else None,
                "stay": 1.0 if experiment.anchor else None,
                "stopped_by": stop and stop.actor,
                "stop_reason": stop and stop.detail,
            },
        )
        for market in config["markets"]:
            own = old_days.select().filter_by(experiment=experiment.id, market=market["id"])
            clock = config | {name: value for name, value in market.items() if value}
            old = connection.execute(own).all()
            if rows := [_day(row, clock, experiment.interrupted_at) for row in old]:
                connection.execute(days.insert(), rows)
    kept = "experiment, market, day, number, replaced_at, replaced_by, ran, trajectory"
    op.execute(f"INSERT INTO revisions ({kept}, layout) SELECT {kept}, 0 FROM old_revisions")
    op.drop_table("old_revisions")
    op.drop_table("old_days")


def _columns(config: Mapping[str, Any]) -> list[str]:
    further = [
        name for one in config["metrics"] for name in (one["column"] or one["id"], one["per"])
    ]
    names = config["reward"], *config["state"], *config["covariates"], *filter(None, further)
    return list(dict.fromkeys(names))


def _day(row: Any, clock: Mapping[str, Any], interrupted_at: datetime) -> dict[str, Any]:
    kept = "paired", "value_functions", "first_state", "ran", "excluded", "revisions", "arrival"
    drawn, adapted = row.action is not None, row.sigma_control is not None
    return {name: getattr(row, name) for name in (*PLACE, *kept, "trajectory")} | {
        "actions": bytes([row.action]) if drawn else None,
        "probabilities": struct.pack("<2d", 1 - row.probability, row.probability)
        if drawn
        else None,
        "sigmas": struct.pack("<2d", row.sigma_control, row.sigma_treatment) if adapted else None,
        "cut_at": _step(row.day, clock, interrupted_at) if row.interrupted else None,
        "withdrawn": False,
        "premature": False,
        "layout": 0,
    }


def _step(day: date, clock: Mapping[str, Any], instant: datetime) -> int:
    """The step of `day` that holds `instant`, or 0 if none does."""
    wall = instant.replace(tzinfo=UTC).astimezone(zone_named(clock["timezone"]))
    opening = datetime.combine(day, time.fromisoformat(clock["day_starts_at"]), wall.tzinfo)
    minutes = (wall - opening).total_seconds() / 60
    step = minutes // (clock["step_minutes"] or 1440 / clock["steps"])
    return int(min(step, clock["steps"] - 1)) if 0 <= minutes < 1440 else 0
