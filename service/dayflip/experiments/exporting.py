"""An experiment's ledger or trajectories, as a file."""

import io
import re
from typing import Any

import numpy as np
import polars as pl

from dayflip.experiments import reading
from dayflip.experiments.importing import told
from dayflip.experiments.snapshot import Snapshot
from dayflip.storage.database import Database
from dayflip.tables.layout import ExportOptions
from dayflip.tables.steps import wall_times
from dayflip.tables.table import FORMULA, plain_name

BY_ARM = pl.Struct({"treatment": pl.Float64, "control": pl.Float64})
LEDGER: dict[str, Any] = {
    "market": pl.String,
    "day": pl.Date,
    "arm": pl.String,
    "action": pl.Int64,
    "probability": pl.Float64,
    "phase": pl.String,
    "sigma": BY_ARM,
    "label": pl.String,
    "mean_reward": pl.Float64,
    "predicted": BY_ARM,
    "missing_steps": pl.Int64,
    "ran": pl.String,
    "excluded": pl.String,
    "flags": pl.List(pl.String),
}


def export_file(database: Database, name: str, options: ExportOptions) -> bytes:
    snapshot = reading.snapshot(database, name)
    market = options.market and snapshot.experiment.config.market_id(options.market)
    frame = (_ledger if options.what == "ledger" else _trajectories)(snapshot, market)
    file = io.BytesIO()
    if options.format == "parquet":
        frame.write_parquet(file)
    else:
        # An apostrophe keeps a spreadsheet from running a name such as =1+1. The reader drops it.
        frame = frame.with_columns(pl.col(pl.String).str.replace(f"^{FORMULA}", "'$1"))
        frame = frame.rename(lambda column: re.sub(f"^{FORMULA}", r"'\1", column))
        frame.write_csv(file, datetime_format="%Y-%m-%d %H:%M:%S", quote_style="non_numeric")
    return file.getvalue()


def _ledger(snapshot: Snapshot, market: str | None) -> pl.DataFrame:
    rows = [row.model_dump(include=set(LEDGER)) for row in snapshot.analysis().ledger(market)]
    frame = pl.DataFrame(rows, schema=LEDGER).unnest("sigma", "predicted", separator="_")
    return frame.with_columns(pl.col("flags").list.join(" "))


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
    frame = pl.DataFrame(
        [
            pl.Series("market", [day.market for day in days], pl.String),
            pl.Series("day", [day.day for day in days], pl.Date),
            pl.Series("kind", ["observed" if day.draw else "history" for day in days], pl.String),
            pl.Series(
                "arm",
                [config.arms[told(config, d) if d.ran is None else d.ran] for d in days],
                pl.String,
            ),
            pl.Series("step", [np.arange(length) for length in lengths], pl.List(pl.Int64)),
        ]
    ).explode("step")
    frame = frame.insert_column(
        0, pl.Series("timestamp", np.concatenate([np.empty(0, "M8[us]"), *times]))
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
