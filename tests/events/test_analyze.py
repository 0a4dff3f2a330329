"""`dayflip.analyze` and plans, from a row an order."""

from datetime import datetime

import ibis
import numpy as np
import polars as pl
import pytest

import dayflip
from dayflip.errors import InvalidError
from dayflip.tables.events.history import read_any_history
from dayflip.tables.layout import HistoryOptions
from dayflip.tables.sources import Source
from tests.orders import RAIN, STATED, switchback
from tests.orders import SWITCHBACK_EVENTS as EVENTS


def test_orders_give_the_result_of_their_hourly_totals():
    orders = switchback()
    hourly = orders.group_by(pl.col("at").dt.truncate("1h")).agg(
        pl.first("treated"), pl.sum("wait"), orders=pl.len()
    )
    by_hand = dayflip.analyze(
        hourly.join(RAIN.rename({"hour": "at"}), "at"),
        metrics=[{"id": "wait", "per": "orders"}],
        covariates=["rain"],
        **STATED,
    )
    more = {"covariates": ["rain"], "covariate_table": RAIN, **STATED}
    results = [
        dayflip.analyze(data, events=EVENTS, metrics=["wait"], **more)
        for data in (orders, ibis.memtable(orders.to_arrow()))
    ]
    results.append(dayflip.analyze(hourly, metrics=[{"id": "wait", "per": "orders"}], **more))
    for result in results:
        assert result.ci == pytest.approx(by_hand.ci)
        assert result.metrics[0].ci == pytest.approx(by_hand.metrics[0].ci)
    assert results[0].reading.rows == len(orders)
    assert by_hand.relative.ci[0] < 0.2 < by_hand.relative.ci[1]
    assert -0.05 < by_hand.metrics[0].relative.ci[0] < by_hand.metrics[0].relative.ci[1] < 0.05


@pytest.mark.parametrize(
    ("period", "offset", "stated", "row"),
    [(160, 70, "160m", 20), (160, 70, None, 20), (60, 7, "1h", 60), (1440, 240, None, 60)],
)
def test_the_arms_show_where_periods_begin(period, offset, stated, row):
    result = dayflip.analyze(switchback(period, offset), events=EVENTS, period=stated, **STATED)
    assert result.row_minutes == row
    assert result.setup.period == {60: "1h", 160: "160m", 1440: "1d"}[period]
    turn = datetime.strptime(result.setup.day_starts_at + "Z", "%H:%M%z")
    assert (60 * turn.hour + turn.minute - offset) % row == 0
    assert not any("differs" in note for note in result.reading.notes)


def test_closed_hours_are_no_gaps():
    result = dayflip.analyze(switchback(hours=range(9, 17)), events=EVENTS, **STATED)
    assert (result.setup.steps, result.setup.day_starts_at) == (8, "09:00")
    assert result.status == "ready"


def test_each_market_keeps_its_own_clock():
    cities = {"Oslo": "Europe/Oslo", "Delhi": "Asia/Kolkata"}
    orders = pl.concat(
        switchback().with_columns(city=pl.lit(c), zone=pl.lit(z)) for c, z in cities.items()
    )
    result = dayflip.analyze(orders, events=EVENTS, market="city", timezone_column="zone", **STATED)
    assert {m: clock.zone.key for m, clock in result.setup.clocks.items()} == cities
    assert result.row_minutes == 60


def test_the_wrong_timestamp_is_refused():
    late = pl.col("at") + pl.duration(seconds=5 * pl.col("wait").cast(int))
    with pytest.raises(InvalidError, match="the moment at which each order met the policy"):
        dayflip.analyze(switchback().with_columns(late), events=EVENTS, period="1h", **STATED)


def test_periods_without_orders_are_not_dropped_in_silence():
    with pytest.raises(InvalidError, match="Many periods have no order"):
        dayflip.analyze(switchback(a_minute=0.025), events=EVENTS, period="1h", **STATED)


@pytest.mark.parametrize("reward", ["revenue", "wait"])
def test_a_plan_reads_orders_and_a_second_table(reward):
    orders, options = switchback(), HistoryOptions(events=EVENTS, reward=reward)
    setup, series, reading = read_any_history(Source(orders, options), options, RAIN)
    per = {"revenue": None, "wait": "wait_count"}[reward]
    assert (setup.steps, setup.per, setup.covariates) == (24, per, ["rain"])
    values = np.hstack([*series["default"].values()])
    assert values[0].sum() == pytest.approx(orders[{"revenue": "fare"}.get(reward, reward)].sum())
    assert values[1].tolist() == RAIN["rain"][: 21 * 24].to_list()
    assert reading.rows == len(orders)
