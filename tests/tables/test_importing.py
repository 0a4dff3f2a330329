import csv
import io
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from dayflip.errors import ConflictError, InvalidError
from dayflip.experiments import assigning, lifecycle, observing, reading
from dayflip.experiments.config import Config
from dayflip.experiments.exporting import export_file
from dayflip.experiments.importing import import_file
from dayflip.experiments.observing import Report
from dayflip.storage.database import Database
from dayflip.storage.schema import migrate
from dayflip.tables.layout import ExportOptions, ImportOptions

HISTORY = "date,reward\n2026-01-03,1\n2026-01-04,2\n"
FIRST = date(2026, 1, 5)


@pytest.fixture
def store(sqlite_url):
    with closing(Database(sqlite_url)) as database:
        migrate(database)
        lifecycle.create(database, Config(id="x", steps=1, seed=1), "test")
        yield database


def load(store, content, name="x", **options):
    content = content if isinstance(content, bytes) else content.encode()
    return import_file(store, name, content, ImportOptions(**options), "test")


def assign(store, day, name="x", market="default"):
    return assigning.assign(store, name, {(market, day): None})[0]


def stored(store, name="x"):
    return {(day.market, day.day): day.trajectory for day in reading.snapshot(store, name).days}


def test_a_dry_run_counts_and_a_repeat_changes_nothing(store):
    assert load(store, HISTORY, dry_run=True).stored == 2
    assert not stored(store)
    first, again = load(store, HISTORY), load(store, HISTORY)
    assert (first.stored, first.history, again.stored, again.unchanged) == (2, 2, 0, 2)
    assert again.version == first.version


def test_one_conflict_stores_nothing_until_it_is_revised(store):
    load(store, HISTORY)
    changed = "date,reward\n2026-01-02,5\n2026-01-04,9\n"
    with pytest.raises(ConflictError, match="2026-01-04"):
        load(store, changed)
    assert len(stored(store)) == 2
    receipt = load(store, changed, revise=True)
    assert (receipt.stored, receipt.revised) == (1, 1)
    assert stored(store)["default", date(2026, 1, 4)] == 9


def test_assigned_days_are_observed_and_earlier_ones_history(store):
    other = ("treatment", "control")[assign(store, FIRST).action]
    content = f"date,reward,arm\n2026-01-04,2,\n{FIRST},3,{other}\n"
    for kind in ("history", "observed"):
        with pytest.raises(ConflictError, match="assigned"):
            load(store, content, kind=kind)
    assert load(store, content).history == 1
    (row,) = reading.snapshot(store, "x").analysis().ledger()
    assert (row.mean_reward, row.flags) == (3, ["wrong_arm"])


def with_column(name, values):
    return f"date,reward,{name}\n" + "".join(
        f"2026-01-0{day},2,{value}\n" for day, value in enumerate(values.split(), 1)
    )


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("arm", "treatment"),
        ("treat", "0 1"),
        ("Treatment", "FALSE TRUE"),
        ("is_treated", "no yes"),
        ("treatmentFlag", "0.0 1.0"),
        ("variant", "A B"),
        ("pricing_variant", "surge"),
        ("group", "1"),
        ("testgroup", "blue green"),
        ("exp_group", "C T"),
        ("pricing_policy", "flat surge"),
        ("is_control", "1 0"),
        ("gruppe", "Control Test"),
        ("x", "A B"),
        ("arm,treat", "0,1 0,0 1,1"),
        ("variant,treat", "A,0 B,0 B,1"),
    ],
)
def test_a_past_test_cannot_pass_for_history(store, name, values):
    with pytest.raises(InvalidError, match="dayflip analyze"):
        load(store, with_column(name, values))
    assert not stored(store)
    assert load(store, with_column(name, values), arm_column="none").history


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("treat", "0 NA"),
        ("variant", "Control control"),
        ("is_control", "1 1"),
        ("group", "north north"),
        ("version", "1 1"),
        ("treatment_cost", "0 1"),
        ("weather_condition", "rain sun"),
        ("warm", "0 1"),
    ],
)
def test_history_under_the_baseline_is_stored(store, name, values):
    assert load(store, with_column(name, values)).history == 2


def run(store, period, arms, days=12):
    """An experiment of a ratio across a clock change, with every day assigned and observed."""
    shape = {"steps": 24, "timezone": "Europe/Oslo", "reward": "trips", "per": "requests"}
    config = Config(id="p", period=period, carryover="0", arms=arms, seed=3, **shape)
    lifecycle.create(store, config, "test")
    first = date(2025, 10, 22)
    schedule = assigning.schedule(store, "p", first, first + timedelta(days - 1))
    rng = np.random.default_rng(0)
    reports = [
        Report(day.day, dict(zip(config.columns, rng.random((2, len(day.actions))), strict=True)))
        for day in schedule.days
    ]
    observing.record(store, "p", reports, "test")
    return schedule


@pytest.mark.parametrize("period", ["1h", "5h", "1d", "3d"])
@pytest.mark.parametrize("arms", [["off", "on"], ["=old", "2", "1", "NA", "e", "f"]])
def test_exports_follow_the_schedule_at_every_period(store, period, arms):
    schedule = run(store, period, arms)

    def exported(what):
        return pl.read_parquet(export_file(store, "p", ExportOptions(what=what, format="parquet")))

    by_step = [arms[action] for day in schedule.days for action in day.actions]
    assert exported("trajectories")["arm"].to_list() == by_step
    assert exported("periods").to_dicts() == [dict(span) for span in schedule.periods]
    ledger = exported("ledger")
    assert ledger["actions"].to_list() == [" ".join(map(str, d.actions)) for d in schedule.days]
    assert (ledger["period"][0], ledger["arm"].has_nulls()) == (period, period.endswith("h"))
    assert ledger[f"probability_{arms[-1]}"][0] == pytest.approx(1 / len(arms))
    for format_ in ("csv", "parquet"):
        content = export_file(store, "p", ExportOptions(what="trajectories", format=format_))
        assert load(store, content, "p").unchanged == 12


def test_arms_are_checked_step_by_step(store):
    run(store, "2h", ["old", "new", "newer"], days=1)
    steps = pl.read_csv(export_file(store, "p", ExportOptions(what="trajectories")))
    with pytest.raises(InvalidError, match=r"ran at 2025-10-22 \d\d:00, but '\w+' was assigned"):
        load(store, steps.with_columns(pl.col("arm").shift(1)).write_csv(), "p")
    indices = pl.col("arm").replace_strict({"old": 0, "new": 1, "newer": 2})
    assert load(store, steps.with_columns(indices).write_csv(), "p").unchanged == 1
    # A platform that fell back to one arm for the whole day is put on record.
    load(store, steps.with_columns(arm=pl.lit("old")).write_csv(), "p", revise=True)
    assert reading.snapshot(store, "p").days[0].ran == 0


@pytest.mark.parametrize("period", ["2h", "1d"])
def test_a_day_that_strayed_in_part_is_stored_and_flagged(store, period):
    def exported():
        return export_file(store, "p", ExportOptions(what="trajectories"))

    def flagged():
        ledger = reading.snapshot(store, "p").analysis().ledger()
        return [(row.day.day, row.ran) for row in ledger if "wrong_arm" in row.flags]

    run(store, period, ["old", "new"])
    steps, arm = pl.read_csv(exported()), pl.col("arm")
    with pytest.raises(InvalidError, match="time zone"):
        load(store, steps.with_columns(arm.shift(1)).write_csv(), "p", revise=True)
    slip = (pl.col("day") == "2025-10-24") & pl.col("step").is_between(8, 13)
    strayed = pl.when(slip).then(arm.replace({"old": "new", "new": "old"})).otherwise(arm)
    assert load(store, steps.with_columns(strayed).write_csv(), "p", revise=True).revised == 1
    assert flagged() == [(24, None)]
    assert load(store, exported(), "p").unchanged == 12
    assert load(store, steps.write_csv(), "p", revise=True).revised == 1
    assert flagged() == []


def test_steps_after_a_stop_have_no_arm(store):
    config = Config(id="s", steps=24, period="1h", carryover="0")
    lifecycle.create(store, config, "test")
    today = datetime.now(UTC).date()
    assigning.schedule(store, "s", today - timedelta(1), today + timedelta(1))
    lifecycle.stop(store, "s", "test", immediate=True, serve="treatment")
    periods = pl.read_csv(export_file(store, "s", ExportOptions(what="periods")))
    assert periods["arm"].is_not_null().equals(periods["enrolled"])
    assert (periods["enrolled"][0], periods["enrolled"][-1]) == (True, False)
    assert periods["starts_at"][0].endswith("T00:00:00Z")


@pytest.mark.parametrize("format_", ["csv", "parquet"])
def test_an_export_imports_again_exactly(store, format_):
    markets = [{"id": "=1+1", "day_starts_at": "01:30"}, {"id": "NA", "timezone": "Europe/Oslo"}]
    shape = {"steps": 48, "timezone": "America/New_York", "markets": markets, "reward": "@sales"}
    config = Config(id="a", covariates=["day", "timestamp"], **shape)
    for name in "ab":
        lifecycle.create(store, config.model_copy(update={"id": name}), "test")
    rng, reports = np.random.default_rng(0), []
    changes = [date(2025, 3, 9), date(2025, 3, 30), date(2025, 10, 26), date(2025, 11, 2)]
    for market, clock in config.clocks.items():
        # Clock changes as they really were, and one sent as an ordinary day.
        lengths = {d: len(clock.slots(d)) for c in changes for d in (c - timedelta(1), c)}
        for day, length in (lengths | {date(2024, 3, 31): 48}).items():
            values = rng.normal(size=(3, length))
            values[:, 5] = np.nan
            reports.append(Report(day, dict(zip(config.columns, values, strict=True)), market))
    observing.record(store, "a", reports, "test", kind="history")

    content = export_file(store, "a", ExportOptions(what="trajectories", format=format_))
    assert load(store, content, "a").unchanged == len(reports)
    load(store, content, "b")
    np.testing.assert_equal(stored(store, "b"), stored(store, "a"))
    if format_ == "csv":
        header, row, *_ = csv.reader(io.StringIO(content.decode()))
        assert "'@sales" in header
        assert "'=1+1" in row


def test_the_ledger_matches_the_served_one_and_observed_days_import_again(store):
    for number in range(12):
        day = FIRST + timedelta(number)
        reward = -number - assign(store, day).action
        observing.record(store, "x", [Report(day, {"reward": [reward]})], "test")
    observing.set_excluded(store, "x", None, FIRST, "test", excluded=True, reason="=1+1")
    served = reading.snapshot(store, "x").analysis().ledger()
    frame = pl.read_csv(export_file(store, "x", ExportOptions()))
    assert frame["mean_reward"].to_list() == [row.mean_reward for row in served]
    assert frame["predicted_control"][-1] == served[-1].predicted.control
    assert (frame["excluded"][0], frame["flags"][0]) == ("'=1+1", "excluded")
    assert load(store, export_file(store, "x", ExportOptions(what="trajectories"))).unchanged == 12


@pytest.mark.parametrize("what", ["ledger", "periods", "trajectories"])
def test_an_experiment_without_days_exports_its_header(store, what):
    frame = pl.read_csv(export_file(store, "x", ExportOptions(what=what)))
    assert frame.is_empty()
    assert "market" in frame.columns
