"""An experiment's ledger, periods or trajectories, as a file."""

import io
import re
from typing import Any

import numpy as np
import polars as pl

from dayflip.design.timetable import timetable
from dayflip.experiments import reading
from dayflip.experiments.assignments import Schedule
from dayflip.experiments.importing import told
from dayflip.experiments.snapshot import Snapshot
from dayflip.storage.database import Database
from dayflip.tables.layout import ExportOptions
from dayflip.tables.steps import wall_times
from dayflip.tables.table import FORMULA, plain_name
from dayflip.tables.zones import INSTANT

PERIODS: dict[str, Any] = {
    "market": pl.String,
    "day": pl.Date,
    "starts_at": INSTANT,
    "ends_at": INSTANT,
    "arm": pl.String,
    "action": pl.Int64,
    "enrolled": pl.Boolean,
}


def export_file(database: Database, name: str, options: ExportOptions) -> bytes:
    snapshot = reading.snapshot(database, name)
    market = options.market and snapshot.experiment.config.market_id(options.market)
    tables = {"ledger": _ledger, "periods": _periods, "trajectories": _trajectories}
    frame = tables[options.what](snapshot, market)
    file = io.BytesIO()
    if options.format == "parquet":
        frame.write_parquet(file)
    else:
        # An apostrophe keeps a spreadsheet from running a name such as =1+1. The reader drops it.
        frame = frame.with_columns(pl.col(pl.String).str.replace(f"^{FORMULA}", "'$1"))
        frame = frame.rename(lambda column: re.sub(f"^{FORMULA}", r"'\1", column))
        frame = frame.with_columns(pl.col(INSTANT).dt.to_string("%Y-%m-%dT%H:%M:%SZ"))
        frame.write_csv(file, datetime_format="%Y-%m-%d %H:%M:%S", quote_style="non_numeric")
    return file.getvalue()


def _ledger(snapshot: Snapshot, market: str | None) -> pl.DataFrame:
    config = snapshot.experiment.config
    baseline, *others = config.arms
    by_arm = pl.Struct(dict.fromkeys([*others, baseline], pl.Float64))
    schema: dict[str, Any] = {
        "market": pl.String,
        "day": pl.Date,
        "arm": pl.String,
        "action": pl.Int64,
        "probability": pl.Float64,
        "phase": pl.String,
        "sigmas": by_arm,
        "label": pl.String,
        "mean_reward": pl.Float64,
        "predicted": pl.Struct(dict.fromkeys(["treatment", "control"], pl.Float64)),
        "missing_steps": pl.Int64,
        "ran": pl.String,
        "excluded": pl.String,
        "flags": pl.List(pl.String),
        "probabilities": by_arm,
        "actions": pl.List(pl.Int64),
        "cut_at": pl.Int64,
    }
    rows = [row.model_dump(include=set(schema)) for row in snapshot.analysis().ledger(market)]
    # A day that switches has no one arm.
    whole = pl.col("actions").list.n_unique() == 1
    return (
        pl.DataFrame(rows, schema=schema)
        .with_columns(
            pl.when(whole).then(pl.col("arm", "action")),
            pl.when(snapshot.experiment.expected_rhythm.days > 0).then("label"),
            pl.col("predicted").struct.rename_fields([others[0], baseline]),
            pl.col("flags", "actions").cast(pl.List(pl.String)).list.join(" "),
            period=pl.lit(snapshot.experiment.expected_rhythm.duration(config)),
        )
        .rename({"sigmas": "sigma"})
        .unnest("sigma", "predicted", "probabilities", separator="_")
        .rename({f"probabilities_{arm}": f"probability_{arm}" for arm in config.arms})
    )


def _periods(snapshot: Snapshot, market: str | None) -> pl.DataFrame:
    experiment = snapshot.experiment
    days = [day for day in snapshot.days if day.draw and market in (None, day.market)]
    timetables = [
        timetable(experiment.config, experiment.expected_rhythm, day, experiment.anchor)
        for day in sorted(days, key=lambda day: (day.day, day.market))
    ]
    periods = Schedule.of(experiment.config, timetables).periods
    frame = pl.DataFrame([dict(period) for period in periods], schema=PERIODS)
    # What ran outside the experiment is not on record.
    return frame.with_columns(pl.when("enrolled").then(pl.col("arm", "action")))


def _trajectories(snapshot: Snapshot, market: str | None) -> pl.DataFrame:
    """Long form in each market's local time, which is what an import reads."""
    config = snapshot.experiment.config
    stored = sorted(
        (
            (day, day.trajectory)
            for day in snapshot.days
            if day.trajectory is not None and market in (None, day.market)
        ),
        key=lambda pair: (pair[0].market, pair[0].day),
    )
    days = [day for day, _ in stored]
    lengths = [values.shape[1] for _, values in stored]
    times = [
        wall_times(config.clocks[d.market], d.day, n) for d, n in zip(days, lengths, strict=True)
    ]
    actions = [
        told(snapshot.experiment, day, length) if day.ran is None else np.full(length, day.ran)
        for day, length in zip(days, lengths, strict=True)
    ]
    by_day = pl.DataFrame(
        [(day.market, day.day, "observed" if day.draw else "history") for day in days],
        {"market": pl.String, "day": pl.Date, "kind": pl.String},
        orient="row",
    )
    none = np.empty(0, np.int64)
    frame = pl.DataFrame(
        [
            pl.Series("timestamp", np.concatenate([none.astype("M8[us]"), *times])),
            *by_day[np.repeat(np.arange(len(days)), lengths)],
            # NO_ARM and PARTLY are -1, which takes the last.
            pl.Series("arm", [*config.arms, None]).gather(np.concatenate([none, *actions])),
            pl.Series("step", np.concatenate([none, *map(np.arange, lengths)])),
        ]
    )
    taken = set(map(plain_name, config.columns))
    frame = frame.rename(lambda name: f"dayflip_{name}" if name in taken else name)
    values = np.hstack([np.empty((len(config.columns), 0)), *(values for _, values in stored)])
    return frame.hstack(
        [
            pl.Series(name, row, nan_to_null=True)
            for name, row in zip(config.columns, values, strict=True)
        ]
    )
