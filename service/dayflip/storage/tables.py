"""The schema as the code sees it. The migrations build it, and a test keeps the two equal."""

from datetime import UTC, datetime

import sqlalchemy as sa


class Instant(sa.TypeDecorator[datetime]):
    """UTC on both databases; SQLite keeps no zone."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


metadata = sa.MetaData()

experiments = sa.Table(
    "experiments",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("config", sa.Text, nullable=False),
    sa.Column("draw_key", sa.LargeBinary, nullable=False),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("anchor", sa.Date),
    sa.Column("created_at", Instant, nullable=False, index=True),
    sa.Column("stopped_at", Instant),
    sa.Column("interrupted_at", Instant),
    sa.Column("layouts", sa.JSON, nullable=False),
    sa.Column("epoch", sa.BigInteger, nullable=False),
    # The rhythm, from the first draw on.
    sa.Column("period_steps", sa.Integer),
    sa.Column("stay", sa.Double),
    sa.Column("amendments", sa.JSON, nullable=False),
    sa.Column("stopped_by", sa.Text),
    sa.Column("stop_reason", sa.Text),
    sa.Column("serve", sa.Text),
    sa.Column("archived_at", Instant),
    # Spares reading every experiment's settings to look for a clash.
    sa.Column("has_exclusions", sa.Boolean, nullable=False),
)

# A name that is used again goes on from this version, so that no cache takes the new for the old.
deleted = sa.Table(
    "deleted",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),
)

markets = sa.Table(
    "markets",
    metadata,
    sa.Column("experiment", sa.Text, sa.ForeignKey(experiments.c.id), primary_key=True),
    sa.Column("market", sa.Text, primary_key=True),
    sa.Column("learned", sa.LargeBinary),
    sa.Column("assigned", sa.Integer, nullable=False),
    sa.Column("first_assigned", sa.Date),
    sa.Column("last_assigned", sa.Date),
    sa.Column("last_history", sa.Date),
    sa.Column("waits_until", sa.Date),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("changed_at", Instant),
    sa.Index("ix_markets_market", "market", "changed_at"),
)

days = sa.Table(
    "days",
    metadata,
    sa.Column("experiment", sa.Text, primary_key=True),
    sa.Column("market", sa.Text, primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),
    # The draw: null for a day of history.
    sa.Column("actions", sa.LargeBinary),
    sa.Column("probabilities", sa.LargeBinary),
    sa.Column("paired", sa.Boolean),
    sa.Column("sigmas", sa.LargeBinary),
    sa.Column("value_functions", sa.LargeBinary),
    sa.Column("first_state", sa.LargeBinary),
    # The draw was withdrawn, and is kept only in case the day is assigned again.
    sa.Column("withdrawn", sa.Boolean, nullable=False),
    sa.Column("ran", sa.SmallInteger),
    sa.Column("excluded", sa.Text),
    sa.Column("revisions", sa.Integer, nullable=False),
    sa.Column("cut_at", sa.Integer),
    sa.Column("dropped", sa.JSON(none_as_null=True)),
    sa.Column("arrival", sa.BigInteger),
    sa.Column("premature", sa.Boolean, nullable=False),
    # Which of the experiment's layouts names the trajectory's columns.
    sa.Column("layout", sa.Integer, nullable=False),
    sa.Column("trajectory", sa.LargeBinary),
    sa.ForeignKeyConstraint(["experiment", "market"], [markets.c.experiment, markets.c.market]),
)

revisions = sa.Table(
    "revisions",
    metadata,
    sa.Column("experiment", sa.Text, primary_key=True),
    sa.Column("market", sa.Text, primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("replaced_at", Instant, nullable=False),
    sa.Column("replaced_by", sa.Text, nullable=False),
    sa.Column("ran", sa.SmallInteger),
    sa.Column("layout", sa.Integer, nullable=False),
    sa.Column("trajectory", sa.LargeBinary, nullable=False),
    sa.ForeignKeyConstraint(
        ["experiment", "market", "day"], [days.c.experiment, days.c.market, days.c.day]
    ),
)

api_keys = sa.Table(
    "api_keys",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("scope", sa.Text, nullable=False),
    sa.Column("digest", sa.LargeBinary, nullable=False),
    sa.Column("created_at", Instant, nullable=False),
    sa.Column("revoked_at", Instant),
    # Null for a key that covers all experiments.
    sa.Column("experiments", sa.JSON(none_as_null=True)),
)

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("at", Instant, nullable=False),
    sa.Column("actor", sa.Text, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("experiment", sa.Text, index=True),
    sa.Column("market", sa.Text),
    sa.Column("day", sa.Date),
    sa.Column("detail", sa.Text),
)

standings = sa.Table(
    "standings",
    metadata,
    sa.Column("experiment", sa.Text, sa.ForeignKey(experiments.c.id), primary_key=True),
    sa.Column("standing", sa.Text),
    # The experiment's version that the standing was made from.
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("checks", sa.BigInteger, nullable=False),
    sa.Column("checked_at", Instant),
    sa.Column("not_before", Instant, nullable=False),
    sa.Column("stale_at", Instant, nullable=False),
)

alert_targets = sa.Table(
    "alert_targets",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("secret", sa.Text, nullable=False),
    sa.Column("format", sa.Text, nullable=False),
    sa.Column("experiments", sa.JSON(none_as_null=True)),
    sa.Column("events", sa.JSON(none_as_null=True)),
    sa.Column("created_at", Instant, nullable=False),
)

alerts = sa.Table(
    "alerts",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column(
        "target", sa.Text, sa.ForeignKey(alert_targets.c.id, ondelete="CASCADE"), nullable=False
    ),
    sa.Column("experiment", sa.Text, nullable=False),
    sa.Column("payload", sa.JSON, nullable=False),
    sa.Column("created_at", Instant, nullable=False, index=True),
    # Of the next attempt; null once it is delivered or given up.
    sa.Column("due_at", Instant, index=True),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("error", sa.Text),
)
