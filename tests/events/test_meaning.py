"""What a step holds: nulls, zeros, gaps, edges, filters and a second table."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from dayflip.design.setup import Setup
from dayflip.errors import InvalidError
from dayflip.tables.layout import Layout
from dayflip.tables.sources import Source, read_days

START = datetime(2026, 5, 1, tzinfo=UTC).replace(tzinfo=None)
COUNT = {"reward": {"count": True}}


def read(source, events=COUNT, second=None, renamed=None, layout=None, **settings):
    setup = Setup(**{"id": "x", "steps": 24, "events": events} | settings)
    return read_days(Source(source, Layout(**layout or {})), setup, renamed, second)


def steady(days, minutes=10, start=START):
    end = start + timedelta(days)
    times = pl.datetime_range(start, end, f"{minutes}m", closed="left", eager=True)
    return pl.DataFrame({"at": times + timedelta(minutes=1), "fare": 2.0})


def day(days, number, market="default"):
    return days.series[market][date(2026, 5, number)]


def said(days):
    return " ".join(days.reading.notes)


def test_nulls_and_filters_follow_sql():
    lines = ["at,fare,kind,tip", "09:01,10,a,yes", "09:02,,b,no", "09:03,20,,", "10:30,NULL,a,no"]
    content = "\n".join([lines[0], *(f"2026-05-01 {line}" for line in lines[1:])]).encode()
    expected = [
        ({"sum": "fare"}, [30, 0]),
        ({"count": True}, [3, 1]),
        ({"count": "fare"}, [2, 0]),
        ({"count": True, "where": {"kind": {"!=": "a"}}}, [1, 0]),
        ({"count": True, "where": {"kind": None}}, [1, 0]),
        ({"count": True, "where": {"kind": {"!=": None}, "tip": False}}, [1, 1]),
        ({"sum": "fare", "where": {"fare": {">": 10, "<=": 20}}}, [20, 0]),
        ({"count": True, "where": {"fare": [10, 20.0]}}, [2, 0]),
    ]
    events = {f"e{index}": event for index, (event, _) in enumerate(expected)}
    days = read(content, events, reward="e0", metrics=[{"id": name} for name in events])
    assert day(days, 1)[:, 9:11].tolist() == [values for _, values in expected]


def test_a_mean_is_a_ratio_of_totals_for_the_reward_and_a_metric():
    events = {"wait": {"mean": "seconds"}, "price": {"mean": "fare"}, "heat": {"mean": "fare"}}
    settings = {"reward": "wait", "metrics": [{"id": "price"}], "covariates": ["heat"]}
    setup = Setup(id="x", steps=24, events=events, **settings)
    assert setup.ratios == [("wait", "wait_count"), ("price", "price_count")]
    assert Setup(**setup.model_dump()) == setup
    orders = steady(1, 20).with_columns(seconds=pl.Series([60, None, 120] * 24))
    values = day(read(orders, events, **settings), 1)[:, 5]
    assert dict(zip(setup.columns, values, strict=True)) == {
        "wait": 180, "heat": 2, "wait_count": 2, "price": 6, "price_count": 3
    }  # fmt: skip


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"events": {"reward": {}}}, "one of count, sum and mean"),
        ({"events": {"reward": {"sum": "a", "mean": "a"}}}, "one of count, sum and mean"),
        ({"events": {"reward": {"count": True, "where": {"a": {">": "b"}}}}}, "takes one number"),
        ({"events": {"reward": {"count": True, "where": {"a": [1, "b"]}}}}, "mix text and numbers"),
        ({"events": {"reward": {"mean": "a"}}, "per": "orders"}, "a ratio already"),
        ({"events": {"reward": {"mean": "a"}, "reward_count": {"count": True}}}, "rename it"),
    ],
)
def test_unclear_definitions_are_refused(settings, problem):
    with pytest.raises(ValidationError, match=problem):
        Setup(id="x", steps=24, **settings)


def test_a_column_that_is_not_defined_is_asked_about():
    orders = steady(2).with_columns(rain=1.5)
    with pytest.raises(
        InvalidError, match=r"but not 'fare'. Define it as a count, a sum or a mean"
    ):
        read(orders, metrics=[{"id": "fare"}])
    assert day(read(orders, covariates=["rain"]), 1)[:, 3].tolist() == [6, 1.5]


def test_an_empty_step_is_zero_and_an_empty_day_of_a_busy_market_is_missing():
    at = pl.col("at").dt
    busy = steady(8).filter(at.day() != 3, at.hour() != 4).with_columns(market=pl.lit("busy"))
    quiet = steady(8, 720).filter(at.day() != 3).with_columns(market=pl.lit("quiet"))
    days = read(pl.concat([busy, quiet]), markets=[{"id": "busy"}, {"id": "quiet"}])
    assert day(days, 2, "busy")[0].tolist() == [6] * 4 + [0] + [6] * 19
    assert date(2026, 5, 3) not in days.series["busy"]
    assert not day(days, 3, "quiet").any()
    assert (
        "busy: There are usually many rows a day, so days with none are missing: 2026-05-03."
        in said(days)
    )
    assert "quiet:" not in said(days)


def test_a_market_is_not_zero_before_it_opened():
    old = steady(30).with_columns(market=pl.lit("old"))
    new = steady(10, 720, START + timedelta(20)).with_columns(market=pl.lit("new"))
    days = read(pl.concat([old, new]), markets=[{"id": "old"}, {"id": "new"}])
    assert min(days.series["new"]) == date(2026, 5, 21)


def test_values_that_were_lost_are_missing_not_zero():
    lost = pl.when(pl.col("at").dt.hour() != 7).then("fare")
    revenue = day(read(steady(1, 2).with_columns(lost), {"reward": {"sum": "fare"}}), 1)[0]
    np.testing.assert_array_equal(revenue[6:9], [60, np.nan, 60])


def test_a_day_whose_values_were_lost_is_missing_in_a_quiet_market_too():
    lost = pl.when(pl.col("at").dt.day() != 2).then("fare")
    days = read(steady(3, 60).with_columns(lost), {"reward": {"sum": "fare"}})
    assert [when.day for when in days.series["default"]] == [1, 3]


def test_an_export_that_stops_at_noon_leaves_the_afternoon_missing():
    orders = steady(5, 2).filter(pl.col("at") < datetime.fromisoformat("2026-05-05 12:10"))
    days = read(orders)
    np.testing.assert_array_equal(day(days, 5)[0], [30] * 12 + [np.nan] * 12)
    assert "stop partway through 2026-05-05" in said(days)
    assert max(read(orders, steps=1).series["default"]) == date(2026, 5, 4)


def test_closed_hours_at_the_ends_are_zero():
    days = read(steady(5).filter(pl.col("at").dt.hour().is_between(9, 16)))
    assert day(days, 1).tolist() == day(days, 5).tolist() == [[0] * 9 + [6] * 8 + [0] * 7]


def test_a_file_of_one_day_can_be_said_to_be_whole():
    orders = steady(1).filter(pl.col("at").dt.hour().is_between(9, 16))
    assert np.isnan(day(days := read(orders), 1)).sum() == 16
    assert "set `whole_days`" in said(days)
    whole = read(orders, layout={"whole_days": True})
    assert day(whole, 1).tolist() == [[0] * 9 + [6] * 8 + [0] * 7]


def test_today_is_left_out():
    now = datetime.now(UTC).replace(tzinfo=None)
    days = read(pl.DataFrame({"at": [now - timedelta(back) for back in range(4)]}))
    assert max(days.series["default"]) == now.date() - timedelta(1)


def test_odd_steps_and_a_day_that_turns_at_half_past_four():
    days = read(steady(3), steps=9, day_starts_at="04:30")
    assert day(days, 2)[0].tolist() == [16] * 9


def test_dates_alone_make_daily_totals_but_not_hours():
    orders = steady(4).with_columns(pl.col("at").dt.date())
    days = read(orders, steps=1, day_starts_at="04:00", timezone="America/Lima")
    assert [values.item() for values in days.series["default"].values()] == [144] * 4
    assert min(days.series["default"]) == START.date()
    with pytest.raises(InvalidError, match="1440 minutes apart"):
        read(orders)
    with pytest.raises(InvalidError, match="60 minutes apart"):
        read(steady(4).with_columns(pl.col("at").dt.truncate("1h")), steps=96)


def test_the_timestamp_is_the_users_to_choose():
    late = pl.when(pl.col("at").dt.minute() != 1).then(pl.col("at") + timedelta(minutes=30))
    orders = steady(3).with_columns(completed=late)
    with pytest.raises(InvalidError, match=r"at, completed. Choose the moment at which the policy"):
        read(orders)
    days = read(orders, layout={"time": "completed"})
    assert day(days, 2)[0].tolist() == [5] * 24
    assert "'completed' is empty: 72 rows" in said(days)


def test_steps_are_told_from_events():
    events = {"reward": {"sum": "fare"}, "orders": {"count": True}}
    steps = steady(1, 60).rename({"fare": "reward"}).with_columns(orders=7)
    assert day(read(steps, events, per="orders"), 1)[:, 0].tolist() == [2, 7]
    with pytest.raises(InvalidError, match="Set `rows`"):
        read(steps.with_columns(fare=1), events, per="orders")


@pytest.mark.parametrize("of_events", [True, False])
def test_hourly_weather_in_utc_serves_shorter_local_steps(of_events):
    hours = pl.datetime_range(START, START + timedelta(3), "1h", time_zone="UTC", eager=True)
    weather = pl.concat(
        pl.DataFrame({"hour": hours, "place": place, "mm": np.arange(len(hours)) + more})
        for place, more in {"Oslo": 0, "Lima": 100}.items()
    ).filter(pl.col("mm") != 24)
    main = steady(3, 30).with_columns(city=pl.lit("oslo"), reward=1)
    days = read(
        main,
        COUNT if of_events else None,
        weather,
        {"rain": "mm"},
        {"rows": "events" if of_events else None},
        steps=48,
        covariates=["rain"],
        markets=[{"id": "oslo", "timezone": "Europe/Oslo"}],
    )
    np.testing.assert_array_equal(day(days, 2, "oslo")[1, 2:8], [23, 23, np.nan, np.nan, 25, 25])


def test_a_daily_covariate_holds_for_the_markets_own_day():
    second = b"date,holiday\n2026-05-01,no\n2026-05-02,yes\n2026-05-03,no"
    days = read(steady(4), second=second, covariates=["holiday"], day_starts_at="04:00")
    assert [set(day(days, number)[1]) for number in (1, 2, 3)] == [{0}, {1}, {0}]
    with pytest.raises(InvalidError, match="no value for any of the steps"):
        read(steady(4), second=second.replace(b"2026", b"2025"), covariates=["holiday"])


def combined(combine, **settings):
    rows = b"t,reward,wait\n2026-05-01 10:00,10,3\n2026-05-01 10:00,,6\n2026-05-01 10:00,20,"
    return day(read(rows, None, layout={"combine": combine}, **settings), 1)[:, 10].tolist()


def test_a_sum_skips_empty_cells_and_asks_what_a_metric_is():
    assert combined("sum") == [30]
    with pytest.raises(InvalidError, match="'sum,wait=sum' or 'sum,wait=mean'"):
        combined("sum", metrics=[{"id": "wait"}])
    assert combined("sum,wait=mean", metrics=[{"id": "wait"}]) == [30, 4.5]
    assert combined("sum", per="wait") == [30, 9]
