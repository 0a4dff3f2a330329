"""`dayflip.analyze`, on tables of finished tests whose effect is known."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dayflip
from dayflip.errors import InvalidError
from tests.standalone.switchbacks import switchback

NEW_YORK = "America/New_York"


def analyze(frame, design="independent", **options):
    return dayflip.analyze(frame, design=design, **{"carryover": 0} | options)


def assert_finds(effect, lift):
    """Sharply enough that a few rows under the wrong arm would show."""
    assert effect.relative.estimate == pytest.approx(lift, abs=0.004)
    assert np.ptp(effect.relative.ci) < 0.02


@pytest.mark.parametrize(
    ("period", "row", "start", "days"),
    [
        ("1h", "1h", "2026-01-05 00:00", 14),
        ("2h", "30min", "2026-01-05 13:30", 14),
        ("160min", "160min", "2026-01-05 07:00", 14),
        ("160min", "5min", "2026-01-05 07:00", 14),
        ("7h", "1h", "2026-01-05 09:00", 28),
        ("7h", "7h", "2026-01-05 09:00", 28),
        ("1D", "1D", "2026-01-05 00:00", 56),
        ("1D", "1h", "2026-01-05 04:00", 28),
        ("36h", "36h", "2026-01-05 00:00", 84),
        ("36h", "1h", "2026-01-05 06:00", 42),
        ("7D", "7D", "2026-01-05 00:00", 210),
        ("7D", "1h", "2026-01-07 10:00", 84),
    ],
)
def test_any_period_gives_the_effect_on_a_row(period, row, start, days):
    frame = switchback("stratified", period, row, days=days, history=42, start=start, noise=0.003)
    result = analyze(frame, "stratified", covariates="rain")
    assert pd.Timedelta(result.period.replace("d", "D")) == pd.Timedelta(period)
    assert result.row_minutes == pd.Timedelta(row).total_seconds() / 60
    assert result.baseline == pytest.approx(98, abs=1.5)
    assert result.ci[0] - 0.2 < 0.05 * 98 < result.ci[1] + 0.2
    assert result.verdict.interval == "fixed"


@pytest.mark.parametrize("start", ["2026-03-01", "2026-10-25"])
@pytest.mark.parametrize(("design", "period"), [("balanced", "2h"), ("alternating", "1h")])
def test_periods_may_follow_elapsed_time_through_a_clock_change(start, design, period):
    frame = switchback(design, period, zone=NEW_YORK, start=start)
    frame["reward"] = 100 + 5 * (frame.arm == "treatment") + frame.rain / 10
    result = analyze(frame, design, period=pd.Timedelta(period), metrics=None)
    assert_finds(result, 0.05)
    assert result.setup.timezone == NEW_YORK
    local = frame.assign(time=frame.time.dt.tz_localize(None))
    in_utc = frame.assign(time=frame.time.dt.tz_convert("UTC"))
    for same in (local, in_utc, pd.concat([local.assign(market=name) for name in "ab"])):
        found = analyze(same, design, period=period, timezone=NEW_YORK)
        assert found.markets[-1].estimate == pytest.approx(result.estimate)


@pytest.mark.parametrize("start", ["2026-03-01", "2026-10-25"])
def test_periods_may_follow_the_wall_clock(start):
    plan = switchback(period="3h", start=start, noise=0.003).set_index("time")
    hours = pd.date_range(plan.index[0], plan.index[-1], freq="h", tz=NEW_YORK)
    frame = plan.loc[hours.tz_localize(None)].set_axis(hours.tz_convert("UTC"))
    result = analyze(frame, period="3h", timezone=NEW_YORK, covariates="rain")
    assert_finds(result, 0.05)
    assert [day.actions for day in result.schedule] == (
        (plan.arm.dropna() == "treatment").to_numpy().reshape(-1, 24).tolist()
    )
    with pytest.raises(InvalidError, match=r"inside a period.*`timezone`"):
        analyze(frame, period="3h")


def test_every_form_of_one_table_gives_one_result(tmp_path):
    frame = switchback(period="1D", days=20)
    expected, treated = analyze(frame).estimate, (frame.arm == "treatment").where(frame.arm.notna())
    frame.assign(arm=treated.astype(float)).to_csv(tmp_path / "test.csv")
    for same in [
        pl.from_pandas(frame),
        pa.table(frame),
        frame.sample(frac=1, random_state=0).set_index("time"),
        frame.assign(arm=treated),
        frame.assign(arm=treated.astype("Int64")),
        frame.assign(arm=frame.arm.map({"control": "A", "treatment": "B"}).astype("category")),
        frame.assign(arm=frame.arm.map({"control": "Surge off (control)", "treatment": "On"})),
        frame.assign(arm=frame.arm.fillna("NA")),
        frame.assign(arm=frame.arm.fillna("None")),
        frame.assign(arm=frame.arm.map({"control": "none", "treatment": "10% off"})),
        tmp_path / "test.csv",
    ]:
        assert analyze(same, time="time").estimate == pytest.approx(expected)
    coded = frame.assign(arm=frame.arm.fillna("control"))
    assert analyze(coded, start="2026-01-05").estimate == pytest.approx(expected)
    renamed = frame.assign(arm=frame.arm.map({"control": "5 mins", "treatment": "2 mins"}))
    assert analyze(renamed, baseline="5 mins").estimate == pytest.approx(expected)


def test_markets_may_differ_in_zone_start_and_schedule():
    cities = {"Oslo": ("Europe/Oslo", "2026-01-05"), "NA": ("Asia/Kolkata", "2026-01-08 06:00")}
    frame = pd.concat(
        switchback(zone=zone, start=start, seed=seed, noise=0.005, lift=0.03 + 0.04 * seed)
        .assign(city=city, zone=zone)
        .assign(time=lambda own: own.time.dt.tz_convert("UTC"))
        for seed, (city, (zone, start)) in enumerate(cities.items())
    )
    untested = frame[frame.city == "Oslo"].assign(city="Bergen", arm=None)
    result = analyze(
        pd.concat([frame, untested]), market="city", timezone_column="zone", covariates=["rain"]
    )
    assert [market.id for market in result.markets] == ["NA", "Oslo"]
    assert_finds(result.markets[0], 0.07)
    assert_finds(result.markets[1], 0.03)
    assert "Bergen" in str(result)


def test_a_shop_that_closes_loses_no_days():
    frame = switchback(noise=0.005, days=21)
    frame = frame[frame.time.dt.hour.between(9, 17) & (frame.time.dt.day_of_week != 6)]
    result = analyze(frame, period="2h", covariates="rain")
    assert_finds(result, 0.05)
    assert result.days.treatment + result.days.control == 18
    assert result.verdict.action == "ship"


def test_a_first_period_cut_short_and_rows_after_the_end_do_no_harm():
    frame = switchback(period="6h", noise=0.005, days=28)
    plain = switchback(period="6h", noise=0.005, days=28, lift=0)
    early, late = frame.time < "2026-01-05 02:00", frame.time >= "2026-01-30 15:00"
    frame.loc[early, "reward"], frame.loc[late, "reward"] = plain.reward, 1e6
    result = analyze(frame.assign(arm=frame.arm.mask(early | late)), covariates="rain")
    assert result.period == "6h"
    assert_finds(result, 0.05)
    assert any("rows with no arm" in note for note in result.reading.notes)


def test_arms_ratios_and_guardrails():
    frame = switchback("balanced", arms=3, noise=0.005)
    frame["visits"] = 10 + frame.rain
    frame["orders"] = frame.visits * frame.reward / 1000
    frame["wait"] = 5 * np.where(frame.arm == "C", 1.2, 1) + frame.rain / 100
    guardrail = {"id": "wait", "direction": "lower", "margin": 0.05}
    result = analyze(frame, "balanced", reward="orders", per="visits", metrics=[guardrail, "rain"])
    table = result.to_pandas().set_index(["arm", "metric"])
    assert table.relative[:, "orders"].to_dict() == pytest.approx(
        {"treatment": 0.05, "C": 0.1}, abs=0.01
    )
    assert table.guardrail[:, "wait"].to_dict() == {"treatment": "passed", "C": "failed"}
    assert result.to_polars().columns == list(result.to_pandas())


@pytest.mark.parametrize("design", ["independent", "balanced", "stratified", "alternating"])
def test_the_interval_covers_for_each_design(design):
    """With 80 runs, a true 95% falls to 70 covered once in 150 sets of seeds."""
    covered = 0
    for seed in range(80):
        frame = switchback(design, "8h", "4h", days=16, lift=0, seed=seed)
        drift = np.random.default_rng([1, seed]).normal(size=len(frame)).cumsum()
        frame["reward"] += drift + 3 * (frame.arm == "treatment")
        low, high = analyze(frame, design, period="8h").ci
        covered += low < 3 < high
    assert covered > 70


def test_alternation_says_what_it_assumes_and_fills_in_idle_periods():
    frame = switchback("alternating", "160min", "160min", start="2026-01-05 07:00", history=0)
    assert "not random" in analyze(frame, "alternating").assumes
    frame.loc[[20, 21, 50], "reward"] = 0
    idle = frame.assign(arm=frame.arm.mask(frame.reward == 0))
    assert analyze(idle, "alternating").estimate == analyze(frame, "alternating").estimate


@pytest.mark.parametrize(("period", "days"), [("7h", 84), ("7D", 280)])
def test_a_carryover_shorter_than_a_row_is_allowed_for(period, days):
    """Half of the effect comes a seventh of a period late, inside the next period's one row."""
    frame, late = (
        switchback(period=period, days=days, lift=0, noise=0.01),
        int(period == "7h") or 24,
    )
    treated = (frame.arm == "treatment") * 5.0
    frame["reward"] += treated + treated.shift(late, fill_value=0)
    rows = frame.resample(f"{7 * late}h", on="time").agg({"arm": "first", "reward": "mean"})
    result = analyze(rows, period=period, carryover=f"{late}h")
    assert result.ci[0] < 10 < result.ci[1] < 11
    assert result.carryover == period.lower()


def test_alternation_is_refused_where_it_cannot_show_the_effect():
    with pytest.raises(InvalidError, match="over half of a period of 160m"):
        analyze(switchback("alternating", "160min", "160min"), "alternating", carryover="30m")
    with pytest.raises(InvalidError, match="more of some hours"):
        analyze(switchback("alternating", "36h", "36h", days=42), "alternating")
    with pytest.raises(InvalidError, match="same arm on every day"):
        analyze(switchback("alternating", "2h", history=0), "alternating")
    result = analyze(switchback("alternating", "2h"), "alternating", carryover="1h")
    assert result.relative.ci[0] < 0.05 < result.relative.ci[1]


def changed(column, row, value):
    return lambda frame: frame.assign(**{column: frame[column].mask(frame.index == row, value)})


@pytest.mark.parametrize(
    ("spoil", "options", "field", "says"),
    [
        (None, {"design": None}, "design", "independent"),
        (None, {"carryover": None}, "carryover", "periods of 2h"),
        (None, {"period": "4h"}, "period", "suggest `period` 2h"),
        (None, {"period": "90m"}, "period", "suggest `period` 2h"),
        (None, {"period": "1h"}, "period", "likely `period` is 2h"),
        (None, {"reward": "sales"}, "reward", "no column named 'sales'"),
        (None, {"arm": "rain"}, "arm", "from 2 to 6 arms"),
        (None, {"covariates": "reward"}, "reward", "appears twice"),
        (None, {"washout": 1}, "washout", "not permitted"),
        (lambda frame: frame.assign(arm="B"), {}, "arm", "holds B"),
        (lambda frame: frame.replace("control", "old"), {}, "baseline", "old, treatment"),
        (lambda frame: frame.assign(reward=np.nan), {}, "reward", "No row"),
        (lambda frame: pd.concat([frame, frame]), {}, "market", "same minute"),
        (lambda frame: frame[(frame.index % 2 == 0) | frame.arm.notna()], {}, "time", "2h apart"),
        (changed("time", 400, pd.Timestamp("2026-01-07 16:20")), {}, "time", "out of step"),
        (changed("reward", 400, 1e30), {}, "reward", "too large"),
    ],
)
def test_a_fault_is_refused_with_its_cause(spoil, options, field, says):
    frame = switchback()
    with pytest.raises(InvalidError, match=says) as caught:
        analyze(spoil(frame) if spoil else frame, **options)
    assert caught.value.field == field


@pytest.mark.parametrize("column", ["is_control", "Holdout"])
def test_a_flag_that_marks_the_baseline_does_not_turn_the_effect_round(column):
    frame = switchback(noise=0.003)
    frame[column] = frame.pop("arm").map({"control": True, "treatment": False})
    assert_finds(analyze(frame, arm=column, covariates="rain"), 0.05)


def test_a_market_that_never_switched_is_left_out():
    tested, held = switchback().assign(market="paris"), switchback(lift=0).assign(market="lyon")
    both = pd.concat([tested, held.assign(arm=held.arm.mask(held.arm.notna(), "control"))])
    result = analyze(both)
    assert result.estimate == analyze(tested).estimate
    assert "never switched arms: lyon" in result.reading.notes[0]
    with pytest.raises(InvalidError, match="not a switchback"):
        analyze(both.assign(arm=both.market.map({"paris": "treatment", "lyon": "control"})))


def test_start_and_end_find_a_test_among_rows_that_are_labelled_control():
    frame = switchback(days=21)
    after = frame.time >= "2026-01-19"
    labelled = frame.assign(arm=frame.arm.mask(after | frame.arm.isna(), "control"))
    result = analyze(labelled, start=np.datetime64("2026-01-05"), end="2026-01-19")
    assert result.ci == analyze(frame[~after]).ci
    with pytest.raises(InvalidError, match="No row lies from `start` to `end`"):
        analyze(labelled, start="2027-01-05")


@pytest.mark.parametrize(("period", "days"), [("5h", 14), ("36h", 36)])
def test_one_row_for_a_period_that_fits_no_day_is_sharp_and_covers(period, days):
    errors, covered = [], []
    for seed in range(40):
        hours = switchback(period=period, days=days, history=30, noise=0.05, seed=seed)
        rows = hours.groupby(np.arange(len(hours)) // int(period[:-1])).agg(
            {"time": "first", "arm": "first", "reward": "mean"}
        )
        relative = analyze(rows, period=period).relative
        errors.append(relative.estimate - 0.05)
        covered.append(relative.ci[0] < 0.05 < relative.ci[1])
    # With the day's shape known, the noise of 5.4% an hour alone would leave this error.
    least = 2 * 0.054 / np.sqrt(24 * days)
    assert np.sqrt(np.mean(np.square(errors))) < 1.4 * least
    assert sum(covered) >= 35


def test_periods_that_fit_no_day_take_markets_gaps_ratios_and_carryover():
    parts = []
    for seed, start in enumerate(["2026-01-05 00:00", "2026-01-08 02:00"]):
        rows = switchback(
            period="7h", row="7h", days=42, start=start, lift=0, noise=0.002, seed=seed
        )
        treated = rows.arm == "treatment"
        rows["reward"] *= 1 + 0.03 * treated + 0.02 * treated.shift(fill_value=False)
        parts.append(rows.assign(market=f"m{seed}", trips=10.0).drop(rows.index[[9, 70, 71, 120]]))
    result = analyze(pd.concat(parts), carryover="7h", per="trips", covariates="rain")
    assert_finds(result, 0.05)
    assert result.lasting.carryover == "14h"
    assert [point.minutes for point in result.since_switch] == [0, 420, 840]
    assert result.by_hour == []
    assert result.to_html()


def test_a_ratio_needs_a_bottom_in_each_arm_within_the_day():
    frame = switchback()
    result = analyze(frame.assign(offers=(frame.arm == "treatment") * 1.0), per="offers")
    assert "bottom of the ratio is zero" in result.reason


@pytest.mark.parametrize("design", ["balanced", "alternating"])
def test_a_markets_effect_does_not_depend_on_the_markets_beside_it(design):
    parts = [switchback(design, seed=seed).assign(market=f"m{seed}") for seed in range(4)]
    parts[1] = parts[1].assign(reward=parts[1].reward * 1000, rain=0.0)
    parts[2] = parts[2].drop(index=[5, 400, 403])
    parts[3] = parts[3].assign(reward=parts[3].reward - 100)
    together = analyze(pd.concat(parts), design, covariates="rain")
    for part, market in zip(parts, together.markets, strict=True):
        assert market.ci == pytest.approx(analyze(part, design, covariates="rain").ci, rel=1e-5)
