"""Columns of arms that neither their names nor their first rows give away."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from dayflip.design.setup import Setup
from dayflip.errors import InvalidError
from dayflip.tables.layout import Layout
from dayflip.tables.parts import SAMPLE_ROWS
from dayflip.tables.sources import Source, read_days, read_steps

SETUP = Setup(id="x", steps=24)
HOURS = np.arange(56 * 24)


def coin(hours, chance=0.5):
    return (np.random.default_rng(0).random(len(HOURS)) < chance)[HOURS // hours].astype(int)


def lingering(hours):
    """Like weather, it changes after that many hours on average."""
    return (np.random.default_rng(0).random(len(HOURS)) < 1 / hours).cumsum() % 2


def hourly(**columns):
    count = len(next(iter(columns.values())))
    times = np.datetime64("2024-01-01", "us") + np.arange(count) * np.timedelta64(1, "h")
    return pl.DataFrame({"time": times, "reward": np.ones(count), **columns}, nan_to_null=True)


def read(frame, **options):
    return read_days(Source(frame.write_csv().encode(), Layout(**options)), SETUP).reading


@pytest.mark.parametrize(
    "values",
    [
        coin(2),
        coin(24),
        HOURS // 24 % 2,
        HOURS // 2 % 2,
        np.where(HOURS < 42 * 24, 0, coin(6)),
        np.where(HOURS < 42 * 24, np.nan, coin(6)),
        np.array(["blue", "green"])[coin(3)],
    ],
)
def test_a_column_that_switches_like_arms_is_asked_about(values):
    with pytest.raises(InvalidError, match="'z' switches between two values"):
        read(hourly(z=values))
    assert read(hourly(z=values), arm_column="none").unused_columns == ["z"]


def test_a_flag_never_holds_up_days_that_were_assigned():
    source = Source(hourly(z=coin(2)), Layout())
    assert read_days(source, SETUP, launch=date(2024, 1, 1)).reading.unused_columns == ["z"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("z", coin(24, 0.05)),
        ("z", coin(1, 0.1)),
        ("z", lingering(8)),
        ("z", HOURS // 24 % 7 > 4),
        ("z", HOURS % 24 < 12),
        ("is_raining", coin(24)),
    ],
)
def test_an_ordinary_flag_is_not_taken_for_arms(name, values):
    assert read(hourly(**{name: values})).unused_columns == [name]


@pytest.mark.parametrize("rows", ["steps", "events"])
def test_arms_are_found_below_a_long_history(tmp_path, rows):
    hourly(treated=np.r_[np.full(SAMPLE_ROWS, np.nan), coin(2)]).write_parquet(tmp_path / "a")
    layout = Layout(events='{"reward": {"count": true}}') if rows == "events" else Layout()
    steps = read_steps(Source(tmp_path / "a", layout), SETUP)
    assert steps.frame["treated"].drop_nulls().n_unique() == 2
