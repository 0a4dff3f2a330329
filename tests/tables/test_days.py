from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dayflip.errors import InvalidError, TooLargeError
from dayflip.experiments.config import Config
from dayflip.tables.days import cut_days
from dayflip.tables.layout import Layout
from dayflip.tables.table import read_table

NAN = np.nan
MARCH_1 = date(2024, 3, 1)
NEW_YORK = {"steps": 24, "timezone": "America/New_York"}


def cut(lines, renamed=None, layout=None, **config):
    table = read_table("\n".join(lines).encode())
    return cut_days(table, Config(id="x", **config), Layout(**layout or {}), renamed)


def hourly(day, hours):
    return ["timestamp,reward", *(f"{day} {hour:02}:00,{n}" for n, hour in enumerate(hours))]


def rewards(days, market="default"):
    return {str(day): values[0].tolist() for day, values in days.series[market].items()}


def test_gaps_stay_missing_and_are_reported():
    lines = ["dteday,hr,cnt,Rain,note", "2024-03-01,0,1,Y,a", "2024-03-01,16,3,,b"]
    days = cut(
        [*lines, "2024-03-03,8,5,N,c"], layout={"reward": "cnt"}, steps=3, covariates=["rain"]
    )
    np.testing.assert_array_equal(days.series["default"][MARCH_1], [[1, NAN, 3], [1, NAN, NAN]])
    reading, (market,) = days.reading, days.reading.markets
    assert reading.columns == {"reward": "cnt", "rain": "Rain"}
    assert (reading.unused_columns, reading.empty_cells) == (["note"], {"Rain": 1})
    assert (market.days, market.missing_days, market.missing_steps) == (2, 1, 3)
    assert (market.mostly_missing_days, market.mean_reward) == (1, 3)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    zone=st.sampled_from(["America/New_York", "Australia/Lord_Howe", "America/Santiago"]),
    turn=st.sampled_from(["00:00", "01:30", "04:00", "23:00"]),
    near=st.sampled_from(["03-08", "04-05", "09-06", "10-04", "11-01"]),
    spelling=st.sampled_from(["utc", "local", "newest first"]),
)
def test_every_half_hour_lands_where_the_clock_puts_it(zone, turn, near, spelling):
    settings_ = {"steps": 48, "timezone": zone, "day_starts_at": turn}
    clock = Config(id="x", **settings_).clocks["default"]
    middle = date.fromisoformat(f"2026-{near}")
    instant, expected, lines = clock.start(middle - timedelta(2)), {}, []
    while instant < clock.end(middle + timedelta(1)):
        expected.setdefault(str(clock.day_at(instant)), []).append(len(lines))
        shown = (
            instant if spelling == "utc" else instant.astimezone(clock.zone).replace(tzinfo=None)
        )
        lines.append(f"{shown},{len(lines)}")
        instant += timedelta(minutes=30)
    lines = lines[::-1] if spelling == "newest first" else lines
    assert rewards(cut(["timestamp,reward", *lines], **settings_)) == expected


@pytest.mark.parametrize(("day", "note"), [("2026-03-08", "skips"), ("2026-11-01", "only once")])
def test_a_file_that_ignores_a_clock_change_loses_no_row(day, note):
    days = cut(hourly(day, range(24)), **NEW_YORK)
    assert rewards(days) == {day: list(range(24))}
    assert note in days.reading.notes[0]


def test_each_market_is_cut_in_its_own_zone():
    markets = [{"id": "NA", "timezone": "America/Chicago"}, {"id": "Tokyo", "timezone": "Japan"}]
    lines = ["t,city,reward", *(f"2024-03-01 20:00,{city},1" for city in ("NA", "tokyo", "Mars"))]
    days = cut(lines, layout={"file_timezone": "UTC"}, steps=24, markets=markets)
    assert rewards(days, "NA")["2024-03-01"][14] == rewards(days, "Tokyo")["2024-03-02"][5] == 1
    assert days.reading.market_column == "city"
    assert "'Mars' (1 rows)" in days.reading.notes[0]


def test_one_market_of_many_can_be_picked():
    lines = ["date,city,reward", "2024-03-01,a,1", "2024-03-01,b,2"]
    assert rewards(cut(lines, layout={"market": "b"}, steps=1)) == {"2024-03-01": [2]}


def test_a_date_names_its_day_whenever_the_day_turns():
    days = cut(["date,reward", "2024-03-01,7"], steps=1, day_starts_at="04:00")
    assert rewards(days) == {"2024-03-01": [7]}


@pytest.mark.parametrize(
    ("when", "layout"),
    [("2024-03-01T00:00:00Z", {}), ("1709251200", {}), ("2024-03-01", {"file_timezone": "UTC"})],
)
def test_a_date_saved_as_midnight_utc_does_not_move_to_the_day_before(when, layout):
    lines = ["date,reward", f"{when},7"]
    with pytest.raises(InvalidError, match=r"Row 2 is midnight of 2024-03-01.*2024-02-29"):
        cut(lines, layout=layout, steps=1, timezone="America/New_York")
    assert rewards(cut(lines, layout=layout, steps=1, timezone="Japan")) == {"2024-03-01": [7]}


def test_a_days_total_may_carry_the_markets_own_offset():
    days = cut(["date,reward", "2024-03-01T00:00+09:00,7"], steps=1, timezone="Japan")
    assert rewards(days) == {"2024-03-01": [7]}


@pytest.mark.parametrize(
    ("combine", "expected"), [("sum", [4, 15]), ("mean", [2, 15]), ("last", [3, 20])]
)
def test_rows_in_one_step_are_combined_only_on_request(combine, expected):
    lines = ["t,reward,temp", "2024-03-01 10:00,1,10", "2024-03-01 10:00,3,20"]
    with pytest.raises(InvalidError, match="Rows 2 and 3 fall in the same step"):
        cut(lines, steps=24, covariates=["temp"])
    days = cut(lines, layout={"combine": combine}, steps=24, covariates=["temp"])
    assert days.series["default"][MARCH_1][:, 10].tolist() == expected


def test_rows_outside_opening_hours_are_reported():
    days = cut(hourly(MARCH_1, range(8, 13)), steps=3, step_minutes=60, day_starts_at="09:00")
    assert rewards(days) == {"2024-03-01": [1, 2, 3]}
    assert "2 rows lie outside" in days.reading.notes[0]


def test_a_day_still_running_is_left_for_later():
    # The day turned twelve hours ago, so it cannot turn again during the test.
    turned = datetime.now(UTC).replace(tzinfo=None) - timedelta(hours=12)
    lines = ["t,reward", f"{turned - timedelta(hours=1)},1", f"{turned},1"]
    days = cut(lines, steps=24, day_starts_at=f"{turned:%H:%M}")
    assert list(days.series["default"]) == [turned.date() - timedelta(1)]
    assert "not over" in days.reading.notes[0]


def test_a_declared_column_is_named_or_given_up():
    lines, config = ["date,reward,mm", "2024-03-01,1,2"], {"steps": 1, "covariates": ["rain"]}
    with pytest.raises(InvalidError, match=r"'rain=COLUMN' with one of mm"):
        cut(lines, **config)
    assert cut(lines, {"rain": "mm"}, **config).series["default"][MARCH_1][1] == 2
    assert np.isnan(cut(lines, {"rain": ""}, **config).series["default"][MARCH_1][1])


@pytest.mark.parametrize(
    ("lines", "config", "cause"),
    [
        (["date,sales", "2024-03-01,1"], {}, "option reward"),
        (["date,reward", "2024-03-01,"], {"steps": 1}, "No day has a value"),
        (["date,reward", "2024-03-01,1e19"], {"steps": 1}, "Row 2.*too large"),
        (["date,reward", "1960-03-01,1"], {"steps": 1}, "between 1970"),
        (["date,reward", "2024-03-01,1"], {"steps": 24}, "1440 minutes apart"),
        (hourly(MARCH_1, range(24)), {"steps": 48}, "60 minutes apart"),
        (["date,market,reward", "2024-03-01,a,1", "2024-03-02,b,1"], {}, "holds a, b"),
        (["date,market,reward", "2024-03-01,,1"], {}, "Row 2.*not a market"),
        (["date,reward", "2024-03-01,1"], {"markets": [{"id": "a"}, {"id": "b"}]}, "market-column"),
        (["date,reward,arm", "2024-03-01,1,B"], {}, "not one of this experiment's arms"),
    ],
)
def test_a_file_that_does_not_fit_gets_its_cause(lines, config, cause):
    with pytest.raises(InvalidError, match=cause):
        cut(lines, **{"steps": 1} | config)


def test_a_few_rows_cannot_grow_into_a_great_many_steps():
    table = read_table(b"t,reward\n2024-03-01 1:00,1\n2024-03-02 1:00,1\n")
    with pytest.raises(TooLargeError):
        cut_days(table, Config(id="x", steps=1440), Layout(), max_cells=2000)


def test_rows_of_two_arms_are_not_combined_into_one_step():
    lines = ["t,reward,arm", "2024-03-01 1:00,1,0", "2024-03-01 1:30,1,1"]
    with pytest.raises(InvalidError, match=r"Row 2.*another arm"):
        cut(lines, layout={"combine": "sum"}, steps=24)


def test_vancouver_rows_follow_the_current_rules():
    lines = ["t,reward", *(f"2026-12-20T{hour:02}:00-07:00,{hour}" for hour in range(24))]
    days = cut(lines, steps=24, timezone="America/Vancouver")
    assert rewards(days) == {"2026-12-20": list(range(24))}


def test_an_abbreviation_is_read_by_the_markets_zone():
    days = cut(["date,time,reward", "2026-05-13,09:00:00 EDT,7"], **NEW_YORK)
    assert rewards(days)["2026-05-13"][9] == 7
