import io
from datetime import UTC, date, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dayflip.errors import InvalidError
from dayflip.tables.dialect import Dialect
from dayflip.tables.table import read_table
from dayflip.tables.timestamps import read_timestamps

WHEN = datetime.fromisoformat("2024-01-31T14:30")


def times(*lines, time=None, hour=None, zones=(), **dialect):
    table = read_table("\n".join(lines).encode(), Dialect(**dialect))
    return read_timestamps(table, time, hour, zones).times.to_list()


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
        '"Wednesday, January 31st, 2024 at 2:30\u202fp.m."',
        "Wed Jan 31 14:30:00 2024",
        "31JAN2024:14:30:00",
        "31.01.2024 14.30 Uhr",
        "31/01/2024 14h30",
        "2:30 PM 31 Jan 2024",
        "2024年1月31日 14:30",
        "20240131T143000",
        "202401311430",
        "20240131143000",
        "2024-01-31 14:30-15:00",
        "2024-01-31 14:30:00 - 14:59:59",
        "31.01.2024 14:30 - 31.01.2024 15:00",
        '"[2024-01-31 14:30:00, 2024-01-31 15:00:00)"',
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
        "1706711400000000",
        "1706711400000000000",
        "2024-01-31T04:30-10:00",
        "2024-01-31 04:30:00-10:00",
        "2024-01-31 09:30:00.000 -0500",
        "2024-01-31 09:30:00 -0500 EST",
        "2024-01-31 20:00 UTC+05:30",
        "2024-01-31 09:30:00.000 America/New_York",
        "2024-01-31T15:30+01:00[Europe/Oslo]",
        '"Wed, 31 Jan 2024 14:30:00 GMT"',
        "Wed Jan 31 2024 09:30:00 GMT-0500 (Eastern Standard Time)",
    ],
)
def test_spellings_of_an_instant(spelling):
    assert times("timestamp,x", f"{spelling},1") == [WHEN.replace(tzinfo=UTC)]


@pytest.mark.parametrize(
    "lines",
    [
        ("when,hr", "2024-01-31,14.5"),
        ("when,small", "2024-01-31 14:30,2.6E-01"),
        ("date,hour,minute", "2024-01-31,14,30"),
        ("year,month,day,hour,minute", "2024,1,31,14,30"),
        ("date,time", "2024-01-31,1430"),
        ("date,time", "2024-01-31,14.30"),
        ("date,time", "2024-01-31,0.604166667"),
        ("date,hour", "2024-01-31T00:00:00Z,14:30"),
        (",reward", "2024-01-31 14:30:00,7"),
        (",0", "2024-01-31 14:30:00,7"),
        ("when;reward", "Jan 31, 2024, 2:30 PM;$1,200.50"),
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
        (("date,x", "2024-01-31 24:30,1"), "not a date"),
        (("date,x", "2024-01-31 10:00 EST,1"), "file.timezone"),
        (("date,x", "13/01/2024,1", "01/14/2024,1"), "not a date"),
        (("date,x", "May 13 09:00,1"), "not a date"),
        (("date,x", "260513,1"), "not a date"),
        (("date,x", "2026051309,1", "2026051310,1", "2026053209,1"), "Row 4.*not a date"),
        (("date,hour", "2024-01-31,morning"), "not a time of day"),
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


NINE = datetime.fromisoformat("2026-05-13T09:00")
NEW_YORK = ["America/New_York"]


@pytest.mark.parametrize(
    "spelling", ['"May 13, 2026, 9 AM"', "2026051309", "2026-05-13T09", "2026-05-13-09"]
)
def test_a_whole_hour_needs_no_minutes(spelling):
    assert times("datetime,x", f"{spelling},1") == [NINE]


@pytest.mark.parametrize(
    "lines",
    [
        ("t,x", "2026-05-12 24:00,1"),
        ("t,x", "2026-05-12T24:00:00,1"),
        ("ts,x", "2026051224,1"),
        ("date,time", "2026-05-12,24:00"),
    ],
)
def test_24_00_is_the_next_midnight(lines):
    assert times(*lines) == [NINE.replace(hour=0)]


@pytest.mark.parametrize(
    ("ranges", "hours"),
    [
        (["09:00-10:00"], [9]),
        (["21:00:00 - 21:59:59"], [21]),
        (["07:00-08:00", "08:00-09:00", "09:00-10:00"], [7, 8, 9]),
        ([f"{h:02}:00-{(h + 1) % 24:02}:00" for h in range(24)], list(range(24))),
        ([f"{h}-{h + 1}" for h in range(24)], list(range(24))),
        (["00:00-08:00", "08:00-24:00"], [0, 8]),
        (["9am–10am", "11-12 PM", "12-1 PM", "1 to 2 pm", "11-12 AM"], [9, 11, 12, 13, 23]),
    ],
)
def test_a_range_of_hours_is_known_by_its_start(ranges, hours):
    read = times("date,hour", *(f"2026-05-13,{text}" for text in ranges))
    assert read == [NINE.replace(hour=hour) for hour in hours]


@pytest.mark.parametrize("joint", [",", " "])
@pytest.mark.parametrize("hours", [range(24), range(6, 10), range(22, 24)])
def test_an_offset_that_stays_put_is_no_range(joint, hours):
    header = "date,hour,x" if joint == "," else "t,x"
    read = times(header, *(f"2026-05-13{joint}{hour:02}:00-10:00,1" for hour in hours))
    assert read == [datetime.fromisoformat(f"2026-05-13T{hour:02}:00-10:00") for hour in hours]


def test_the_markets_zone_settles_an_abbreviation():
    lines = ("date,time", "2026-11-01,01:00:00 EST", "2026-11-01,01:00:00 EDT")
    assert [time.hour for time in times(*lines, zones=["Japan", *NEW_YORK])] == [6, 5]
    assert times("t,x", "2026-07-13 09:00 ET,1", zones=NEW_YORK)[0].hour == 13
    lines = ("t,x", "2026-01-13 09:00 CST,1")
    assert times(*lines, zones=["America/Chicago"])[0].hour == 15
    assert times(*lines, zones=["Asia/Shanghai"])[0].hour == 1
    with pytest.raises(InvalidError, match="different markets"):
        times(*lines, zones=["America/Chicago", "Asia/Shanghai"])
    with pytest.raises(InvalidError, match=r"Row 2.*clocks showed in America/New_York"):
        times("t,x", "2026-07-13 09:00 EST,1", zones=NEW_YORK)


def int96(metadata=None):
    table = pa.table({"t": [NINE], "x": [1]}, metadata=metadata)
    pq.write_table(table, buffer := io.BytesIO(), flavor="spark")
    return buffer.getvalue()


def test_sparks_int96_is_utc():
    table = read_table(int96({"org.apache.spark.version": "3.5.1"}))
    assert read_timestamps(table, None, None, NEW_YORK).times[0] == NINE.replace(tzinfo=UTC)


LOCAL = pd.DataFrame({"timestamp": [NINE, NINE.replace(hour=10)], "x": [1, 2]})


@pytest.mark.filterwarnings("ignore:.*epoch")
@pytest.mark.parametrize(
    "write",
    [
        int96,
        lambda: LOCAL.to_json().encode(),
        lambda: LOCAL.to_json(orient="records").encode(),
        lambda: LOCAL.to_json(orient="records", lines=True, date_unit="s").encode(),
        lambda: LOCAL.set_index("timestamp").to_json().encode(),
        lambda: LOCAL.set_index("timestamp").to_json(orient="index").encode(),
        lambda: LOCAL.set_index("timestamp").to_json(orient="split").encode(),
    ],
)
def test_a_time_that_may_be_utc_or_local_is_asked_about(write):
    table = read_table(write())
    assert table.numbers("x")[0] == 1
    with pytest.raises(InvalidError, match="which clock") as raised:
        read_timestamps(table, None, None, NEW_YORK)
    assert raised.value.field == "file_timezone"
    assert read_timestamps(table, None, None, NEW_YORK, "UTC").times[0] == NINE
    assert read_timestamps(table, None, None, ["UTC"]).times[0] == NINE.replace(tzinfo=UTC)


def test_json_that_leaves_no_doubt_is_not_asked_about():
    assert times(LOCAL.to_json(orient="table", index=False), zones=NEW_YORK)[0] == NINE
    assert times('{"ts": 1706711400}', zones=NEW_YORK) == [WHEN.replace(tzinfo=UTC)]


def test_parquet_with_a_fixed_offset_and_unused_exotic_columns():
    columns = {
        "t": pa.array([NINE.replace(tzinfo=UTC)], pa.timestamp("ms", "+05:30")),
        "bignumeric": pa.array([5], pa.decimal256(76, 38)),
        "tags": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
    }
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    table = read_table(buffer.getvalue())
    assert read_timestamps(table, None, None).times[0] == NINE.replace(tzinfo=UTC)
    assert table.numbers("bignumeric") == pytest.approx([5], rel=1e-15)
