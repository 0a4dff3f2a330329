"""Seeded orders: two cities' with their steps by a GROUP BY, and those of a finished test."""

from datetime import UTC, datetime, timedelta

import duckdb
import numpy as np
import polars as pl

from dayflip.design.setup import Setup
from dayflip.tables.layout import Layout
from dayflip.tables.sources import MARKET, TIME, Source, read_steps

ZONES = {"paris": "Europe/Paris", "delhi": "Asia/Kolkata"}
EVENTS = {
    "revenue": {"sum": "fare", "where": {"status": "completed"}},
    "orders": {"count": True},
    "done": {"count": True, "where": {"status": ["completed", "it's \\ paid%"]}},
    "wait": {"mean": "wait_seconds", "where": {"fare": {">": 5}}},
}
SETTINGS = {
    "id": "fees",
    "steps": 24,
    "reward": "revenue",
    "events": EVENTS,
    "markets": [{"id": city, "timezone": zone} for city, zone in ZONES.items()],
    "metrics": [
        {"id": "completion", "column": "done", "per": "orders"},
        {"id": "wait", "direction": "lower"},
    ],
}
COLUMNS = ["revenue", "done", "orders", "wait", "wait_count"]
SPRING, AUTUMN = datetime(2026, 3, 26, tzinfo=UTC), datetime(2026, 10, 22, tzinfo=UTC)
"""Paris changes its clocks three days after each."""


def make_orders(start=AUTUMN, days=7, a_day=150, seed=0):
    """Few enough that some hours have none."""
    rng, count = np.random.default_rng(seed), days * a_day
    micros = int(start.timestamp() * 1e6) + np.sort(rng.integers(0, days * 86_400 * 10**6, count))
    # The last instant of an hour must not be rounded into the next.
    micros[::10] += 3600 * 10**6 - 1 - micros[::10] % (3600 * 10**6)
    fares = np.where(rng.random(count) < 0.1, np.nan, rng.gamma(2, 8, count).round(2))
    statuses = ["completed", "completed", "cancelled", "it's \\ paid%", None]
    return pl.DataFrame(
        {
            "requested_at": pl.Series(micros).cast(pl.Datetime("us", "UTC")),
            "city": rng.choice(list(ZONES), count),
            "status": [statuses[index] for index in rng.integers(0, len(statuses), count)],
            "fare": pl.Series(fares, nan_to_null=True),
            "wait_seconds": rng.integers(30, 900, count),
        }
    )


def by_hand(orders):
    """Each city's hours that have orders, by DuckDB's own zone rules."""
    connection = duckdb.connect()
    connection.register("orders", orders.to_arrow())
    return connection.sql(
        """
        WITH local AS (
            SELECT *, if(city = 'paris', 'Europe/Paris', 'Asia/Kolkata') AS zone,
                timezone(zone, requested_at) AS wall
            FROM orders
        )
        SELECT city, date_trunc('hour', wall) AS hour,
            coalesce(sum(fare) FILTER (status = 'completed'), 0) AS revenue,
            count(*) FILTER (status IN ('completed', 'it''s \\ paid%')) AS done,
            count(*) AS orders,
            coalesce(sum(wait_seconds) FILTER (fare > 5), 0)::DOUBLE AS wait,
            count(wait_seconds) FILTER (fare > 5) AS wait_count
        FROM local
        GROUP BY city, hour, round(epoch(wall) - epoch(requested_at))
        ORDER BY city, min(requested_at)
        """
    ).pl()


def steps_of(source, covariate_table=None, settings=None, **layout):
    setup = Setup(**SETTINGS | (settings or {}))
    return read_steps(Source(source, Layout(**layout)), setup, covariate_table=covariate_table)


def assert_as_by_hand(steps, orders):
    """The hours at the two ends are left aside: the data cover them only in part."""
    found = steps.frame.sort(MARKET, maintain_order=True).filter(pl.col("orders") > 0)
    edges = orders["requested_at"].min(), orders["requested_at"].max()
    expected = by_hand(orders)
    inner = pl.col("hour").is_between(*(edge.replace(tzinfo=None) for edge in edges)) & (
        pl.col("hour") > edges[0].replace(tzinfo=None) + pl.duration(hours=7)
    )
    found, expected = found.rename({TIME: "hour"}).filter(inner), expected.filter(inner)
    assert len(expected) > 200
    assert found.select(MARKET, "hour").rows() == expected.select("city", "hour").rows()
    np.testing.assert_allclose(found[COLUMNS].to_numpy(), expected[COLUMNS].to_numpy(), rtol=1e-12)


START = datetime(2026, 5, 4, tzinfo=UTC)
SWITCHBACK_EVENTS = {
    "orders": {"count": True},
    "revenue": {"sum": "fare"},
    "wait": {"mean": "wait"},
}
STATED = {"design": "independent", "carryover": "0", "reward": "orders", "arm": "treated"}
RAIN = pl.DataFrame(
    {
        "hour": pl.datetime_range(START, START + timedelta(23), "1h", eager=True),
        "rain": np.random.default_rng(1).random(23 * 24 + 1),
    }
)


def switchback(period=60, offset=0, a_minute=2.0, hours=range(24)):
    """A week of history, then two weeks in which treatment brings 20% more orders."""
    rng, minute = np.random.default_rng(0), np.arange(21 * 1440)
    arm = (rng.random(len(minute)) < 0.5)[(minute - offset) // period]
    live = minute >= 7 * 1440 + (offset - 7 * 1440) % period
    rate = a_minute * (1 + 0.2 * arm * live) * (0.5 + RAIN["rain"].to_numpy()[minute // 60])
    of = np.repeat(minute, rng.poisson(rate * np.isin(minute // 60 % 24, hours)))
    micros = ((START.timestamp() + 60 * (of + rng.random(len(of)))) * 1e6).astype(np.int64)
    return pl.DataFrame(
        {
            "at": pl.Series(micros).cast(pl.Datetime("us", "UTC")),
            "treated": pl.Series(arm[of]).set(pl.Series(~live[of]), None),
            "fare": rng.gamma(4, 3, len(of)),
            "wait": rng.gamma(3, 100, len(of)),
        }
    )
