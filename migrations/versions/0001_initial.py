"""Experiments, markets, days, revisions, keys and the audit trail."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "experiments",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("config", sa.Text, nullable=False),
        sa.Column("draw_key", sa.LargeBinary, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("anchor", sa.Date),
        sa.Column("created_at", sa.DateTime, nullable=False, index=True),
        sa.Column("stopped_at", sa.DateTime),
        sa.Column("interrupted_at", sa.DateTime),
    )
    op.create_table(
        "markets",
        sa.Column("experiment", sa.Text, sa.ForeignKey("experiments.id"), primary_key=True),
        sa.Column("market", sa.Text, primary_key=True),
        sa.Column("assigned", sa.Integer, nullable=False),
        sa.Column("first_assigned", sa.Date),
        sa.Column("last_history", sa.Date),
        sa.Column("learned", sa.LargeBinary),
    )
    op.create_table(
        "days",
        sa.Column("experiment", sa.Text, primary_key=True),
        sa.Column("market", sa.Text, primary_key=True),
        sa.Column("day", sa.Date, primary_key=True),
        sa.Column("action", sa.SmallInteger),
        sa.Column("probability", sa.Double),
        sa.Column("paired", sa.Boolean),
        sa.Column("sigma_control", sa.Double),
        sa.Column("sigma_treatment", sa.Double),
        sa.Column("value_functions", sa.LargeBinary),
        sa.Column("first_state", sa.LargeBinary),
        sa.Column("ran", sa.SmallInteger),
        sa.Column("excluded", sa.Text),
        sa.Column("revisions", sa.Integer, nullable=False),
        sa.Column("interrupted", sa.Boolean, nullable=False),
        sa.Column("arrival", sa.BigInteger),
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
        sa.Column("trajectory", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["experiment", "market", "day"], ["days.experiment", "days.market", "days.day"]
        ),
    )
    op.create_table(
        "api_keys",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("scope", sa.Text, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("revoked_at", sa.DateTime),
    )
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("at", sa.DateTime, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("experiment", sa.Text, index=True),
        sa.Column("market", sa.Text),
        sa.Column("day", sa.Date),
        sa.Column("detail", sa.Text),
    )
