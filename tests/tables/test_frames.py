from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from dayflip.errors import InvalidError
from dayflip.tables.table import read_table
from dayflip.tables.timestamps import read_timestamps

FRAME = pd.DataFrame(
    {
        "start": pd.date_range("2026-11-01 00:00", periods=3, freq="h", tz="America/New_York"),
        "city": pd.Categorical(["b", "a", None]),
        "store": pd.Categorical([30, 10, 30]),
        "treat": pd.array([True, None, False], "boolean"),
        "fare": [Decimal("1.125"), None, Decimal("2.500")],
    }
)


def times_of(frame):
    return read_timestamps(read_table(frame), None, None).times.to_list()


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.set_index("start"),
        lambda frame: frame.set_index(["city", "start"]),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        pa.Table.from_pandas,
        lambda frame: pa.Table.from_pandas(frame).to_reader(),
    ],
)
def test_every_kind_of_frame_keeps_its_meaning(convert):
    table = read_table(convert(FRAME))
    times = read_timestamps(table, None, None).times
    assert times.to_list() == [datetime(2026, 11, 1, hour, tzinfo=UTC) for hour in (4, 5, 6)]
    assert table.zone("start") == "America/New_York"
    assert table.text("city").to_list() == ["b", "a", None]
    np.testing.assert_equal(table.numbers("store"), [30, 10, 30])
    np.testing.assert_equal(table.numbers("treat"), [1, np.nan, 0])
    np.testing.assert_equal(table.numbers("fare"), [1.125, np.nan, 2.5])


def test_an_unnamed_index_is_a_column_only_if_it_holds_times():
    assert read_table(FRAME.iloc[[2, 0]]).columns == list(FRAME)
    sales = pd.Series([1, 2], pd.period_range("2026-05-13", periods=2, freq="D"), name="sales")
    assert read_table(sales).columns == ["timestamp", "sales"]
    assert [time.day for time in times_of(sales)] == [13, 14]


def test_a_fixed_offset_keeps_the_instant():
    instant = datetime(2026, 5, 13, 9, tzinfo=timezone(timedelta(hours=5.5)))
    assert times_of(pd.DataFrame({"t": [instant]})) == [instant]


def test_a_column_of_mixed_objects_is_read_as_text_and_an_unused_one_does_no_harm():
    table = read_table(pd.DataFrame({"n": [1.5, "-", None, 2], 7: [object()] * 4}))
    np.testing.assert_equal(table.numbers("n"), [1.5, np.nan, np.nan, 2])
    with pytest.raises(InvalidError, match="Row 0, column '7'"):
        table.numbers("7")


def test_what_is_no_frame_is_refused():
    with pytest.raises(InvalidError, match="not a ndarray"):
        read_table(np.zeros((3, 2)))


def test_times_with_and_without_a_zone_are_not_mixed():
    times = [pd.Timestamp("2026-05-13 09:00"), pd.Timestamp("2026-05-13 09:00", tz="Japan")]
    with pytest.raises(InvalidError, match=r"Row 0.*no UTC offset"):
        times_of(pd.DataFrame({"t": times}))


def test_a_lazy_frame_keeps_its_rows_together_whatever_their_order():
    numbers = pl.LazyFrame({"key": range(500), "copy": range(500)})
    table = read_table(numbers.group_by("key").agg(pl.sum("copy")))
    np.testing.assert_equal(table.numbers("key"), table.numbers("copy"))


def test_spaces_round_a_frames_names_are_dropped_as_a_files_are():
    assert read_table(pd.DataFrame({" sales ": [1]})).columns == ["sales"]
