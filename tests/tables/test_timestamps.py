import io
from datetime import UTC, date, datetime

import polars as pl
import pytest

from dayflip.errors import InvalidError
from dayflip.tables.dialect import Dialect
from dayflip.tables.table import read_table
from dayflip.tables.timestamps import read_timestamps

WHEN = datetime.fromisoformat("2024-01-31T14:30")


def times(*lines, time=None, hour=None, **dialect):
    table = read_table("\n".join(lines).encode(), Dialect(**dialect))
    return read_timestamps(table, time, hour).times.to_list()


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-01-31 14:30",
        "2024-01-31T14:30:00.000",
        "2024/1/31 14:30:00",
        "31/01/2024 14:30",
        "31.01.24 14:30",
        "1/31/2024 2:30 PM",
        "31 Jan 2024 14:30",
        "31-Jan-24 14:30",
        '"January 31, 2024 2:30 pm"',
        "45322.60416667",
    ],
)
def test_spellings_of_a_local_time(spelling):
    assert times("timestamp,x", f"{spelling},1") == [WHEN]


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-01-31T14:30:00Z",
        "2024-01-31 14:30:00 UTC",
        "2024-01-31 09:30:00-05",
        "2024-01-31 11:00:00-03:30",
        "2024-01-31T20:15+0545",
        "1706711400",
        "1706711400000",
    ],
)
def test_spellings_of_an_instant(spelling):
    assert times("timestamp,x", f"{spelling},1") == [WHEN.replace(tzinfo=UTC)]


@pytest.mark.parametrize(
    "lines",
    [
        ("when,hr", "2024-01-31,14.5"),
        ("when,small", "2024-01-31 14:30,2.6E-01"),
        ("Date,Time", "31/01/2024,14:30"),
        ("day,hour", "20240131,2:30 PM"),
        ("day,hour,timestamp", "2024-01-30,1,2024-01-31 14:30"),
        ("date,time", "2024-01-30,2024-01-31 14:30"),
        ("day,hour", "2024-01-30,2024-01-31 14:30"),
    ],
)
def test_the_time_columns_are_found(lines):
    assert times(*lines) == [WHEN]


@pytest.mark.parametrize("clock", ["14:30:00Z", "09:30-05:00"])
def test_an_offset_in_the_hour_column_counts(clock):
    assert times("date,time", f"2024-01-31,{clock}") == [WHEN.replace(tzinfo=UTC)]


@pytest.mark.parametrize("write", [pl.DataFrame.write_parquet, pl.DataFrame.write_excel])
def test_typed_dates_and_times(write):
    write(pl.DataFrame({"d": [date(2024, 1, 31)], "time": [WHEN.time()]}), buffer := io.BytesIO())
    assert read_timestamps(read_table(buffer.getvalue()), None, None).times.to_list() == [WHEN]


def test_the_order_of_day_and_month_is_proven_or_asked_for():
    lines = ("date,x", "01/02/2024,1", "02/02/2024,1")
    with pytest.raises(InvalidError, match=r"Row 2.*01/02/2024.*date-order"):
        times(*lines)
    assert times(*lines, date_order="day-first")[0].month == 2
    assert times(*lines, date_order="month-first")[0].month == 1
    assert times(*lines, "13/02/2024,1")[0].month == 2


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (("date,x", "2024-01-31,1", "Total,1"), "Row 3.*'Total' is not a date"),
        (("date,x", "2024-01-31,1", ",1"), "Row 3.*empty cell"),
        (("date,x", "2024-02-30,1"), "not a date"),
        (("date,x", "2024-01-31 24:00,1"), "not a date"),
        (("date,x", "2024-01-31 10:00 EST,1"), "not a date"),
        (("date,x", "13/01/2024,1", "01/14/2024,1"), "not a date"),
        (("time,x", "3,1"), "not a date"),
        (("time,x", f"{10**30},1"), "not a date"),
        (("date,x", ",1"), "empty cell"),
        (("date,hour", "2024-01-31,24"), "hour from 0 to 23"),
        (("date,x", "2024-01-31 10:00Z,1", "2024-01-31 11:00,1"), "Row 3.*no UTC offset"),
        (("start,end", "2024-01-31,2024-02-01"), "Several columns.*start, end"),
        (("a,b", "1,2"), "No column"),
    ],
)
def test_a_bad_time_gets_its_cause(lines, cause):
    with pytest.raises(InvalidError, match=cause):
        times(*lines)
