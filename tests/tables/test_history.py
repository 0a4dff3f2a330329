import numpy as np
import polars as pl
import pytest

from dayflip.errors import InvalidError
from dayflip.tables.history import read_history
from dayflip.tables.layout import HistoryOptions
from dayflip.tables.table import read_table


@pytest.fixture
def frame():
    rain, noise = np.random.default_rng(1).normal(size=(2, 240))
    times = np.datetime64("2024-03-01T00:00", "us") + np.arange(240) * np.timedelta64(1, "h")
    return pl.DataFrame({"when": times, "sales": 100 - 5 * rain + 5 * noise, "rain": rain})


def read(frame, **options):
    return read_history(read_table(frame.write_csv().encode()), HistoryOptions(**options))


def test_a_plain_file_needs_no_options(frame):
    config, series, reading = read(frame.with_columns(note=pl.lit("fine")))
    assert (config.steps, config.reward, config.covariates) == (24, "sales", ["rain"])
    assert len(series["default"]) == 10
    assert reading.unused_columns == ["note"]


def test_markets_are_found_where_timestamps_repeat(frame):
    cities = pl.concat(frame.select("when", pl.lit(c).alias("city"), "sales") for c in ("NA", "EU"))
    assert list(read(cities).series) == ["NA", "EU"]
    recased = cities.with_columns(cities["city"].scatter(5, "na"))
    assert list(read(recased).series) == ["NA", "EU"]
    assert list(read(cities, market="eu").series) == ["EU"]
    with pytest.raises(InvalidError, match=r"only NA, EU.*`market_column` names"):
        read(cities, market="Mars", market_column="city")
    with pytest.raises(InvalidError, match="same step"):
        read(cities.drop("city"))


def test_a_market_that_closes_has_only_its_opening_hours(frame):
    config, _, reading = read(frame.filter(~pl.col("when").dt.hour().is_between(2, 17)))
    assert (config.steps, config.step_minutes, config.day_starts_at) == (8, 60, "18:00")
    assert reading.markets[0].mostly_missing_days == 1


def test_finer_rows_can_be_summed_into_days(frame):
    _, series, _ = read(frame, steps=1, combine="sum")
    assert next(iter(series["default"].values()))[0] == pytest.approx(frame["sales"][:24].sum())


def test_a_second_outcome_is_not_taken_for_a_covariate(frame):
    frame = frame.with_columns(orders=(pl.col("sales") / 3).round())
    config, _, reading = read(frame)
    assert config.covariates == ["rain"]
    assert "'orders' follows the reward" in reading.notes[0]
    assert read(frame, covariates="orders").setup.covariates == []
    assert read(frame, safe_covariates="orders").setup.covariates == ["orders", "rain"]
    assert read(frame, covariates="none").setup.covariates == []


def test_an_absurd_covariate_is_named(frame):
    with pytest.raises(InvalidError, match=r"Row 2, column 'rain'.*too large"):
        read(frame.with_columns(pl.col("rain") * 1e300))


@pytest.mark.parametrize(
    "label",
    [
        pl.lit(17),
        pl.lit("Oslo"),
        pl.int_range(240),
        pl.col("when").dt.hour(),
        pl.col("when").dt.weekday(),
        pl.col("when").dt.strftime("%A"),
        (pl.col("rain") > 0).cast(int),
    ],
)
def test_a_label_or_flag_after_the_time_is_not_taken_for_the_reward(frame, label):
    with pytest.raises(InvalidError, match="option reward to one of: label, sales, rain"):
        read(frame.select("when", label.alias("label"), "sales", "rain"))


def test_another_order_of_columns_is_not_guessed_at(frame):
    frame = frame.select("rain", "when", "sales")
    with pytest.raises(InvalidError, match="option reward"):
        read(frame)
    assert read(frame, reward="sales").setup.covariates == []
    with pytest.raises(InvalidError, match="appears twice"):
        read(frame, reward="sales", covariates="sales")


@pytest.mark.parametrize("named", [None, "members,guests,rain"])
def test_covariates_that_sum_to_the_reward_are_all_dropped(frame, named):
    guests = pl.Series(np.random.default_rng(2).normal(20, 3, 240))
    frame = frame.with_columns(members="sales", guests=guests, sales=pl.col("sales") + guests)
    setup, series, reading = read(frame, covariates=named)
    assert setup.covariates == ["rain"]
    assert sorted(reading.unused_columns) == ["guests", "members"]
    first = next(iter(series["default"].values()))
    np.testing.assert_allclose(first, frame["sales", "rain"][:24].to_numpy().T)


@pytest.mark.parametrize("name", ["store", "lokal"])
def test_numbered_stores_are_not_taken_for_the_reward(frame, name):
    stores = pl.concat(frame.select("when", pl.lit(n).alias(name), "sales") for n in (1, 2, 3))
    with pytest.raises(InvalidError, match=f"reward.* to one of: {name}, sales"):
        read(stores, combine="sum")
    series = read(stores, combine="sum", reward="sales").series["default"]
    assert next(iter(series.values()))[0, 0] == pytest.approx(3 * frame["sales"][0])


def test_whole_counts_are_still_taken_for_the_reward(frame):
    assert read(frame.with_columns(pl.col("sales").round())).setup.reward == "sales"


def test_row_numbers_arms_and_the_bottom_of_a_ratio_are_no_covariates(frame):
    frame = frame.with_columns(treat=pl.int_range(240) % 2, visits=200).with_row_index("")
    setup, _, reading = read(frame, per="visits")
    assert (setup.reward, setup.per, setup.covariates) == ("sales", "visits", ["rain"])
    assert "dayflip analyze" in reading.notes[0]


def test_the_day_turns_in_the_zone_that_a_frame_carries(frame):
    zoned = read_table(frame.with_columns(pl.col("when").dt.replace_time_zone("Asia/Tokyo")))
    (market,) = read_history(zoned, HistoryOptions()).reading.markets
    assert (market.timezone, market.days, market.missing_steps) == ("Asia/Tokyo", 10, 0)
