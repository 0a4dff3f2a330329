"""Steps that were made on this machine, cut to the size of an upload, and the replies joined."""

from io import BytesIO

import polars as pl

from dayflip.experiments.records import Imported
from dayflip.tables.layout import MarketReading, Reading
from dayflip.tables.sources import DATE, MARKET, Steps

PART = "dayflip_part"
CELLS_A_REQUEST = 6_000_000
"""At eight bytes each, they fit the limit of an upload even if nothing compresses."""


def uploads_of(steps: Steps) -> list[bytes]:
    """Parquet files of whole days. The frame is in order of market and time."""
    day_starts = pl.int_range(pl.len(), dtype=pl.Int64).min().over(MARKET, DATE)
    numbered = steps.frame.with_columns(
        (day_starts * steps.frame.width // CELLS_A_REQUEST).alias(PART)
    )
    files = []
    for part in numbered.drop(DATE).partition_by(PART, include_key=False):
        part.write_parquet(file := BytesIO())
        files.append(file.getvalue())
    return files


def as_one(replies: list[Imported], steps: Steps) -> Imported:
    counts = ("stored", "unchanged", "revised", "backfilled", "history", "future")
    sums = {name: sum(getattr(reply, name) for reply in replies) for name in counts}
    reading = steps.account(_joined([reply.reading for reply in replies]))
    return replies[-1].model_copy(
        update=sums | {"reading": reading, "ignored_columns": reading.unused_columns}
    )


def _joined(readings: list[Reading]) -> Reading:
    markets: dict[str, MarketReading] = {}
    for market in (market for reading in readings for market in reading.markets):
        markets[market.id] = _both(markets[market.id], market) if market.id in markets else market
    empty = {name for reading in readings for name in reading.empty_cells}
    return readings[0].model_copy(
        update={
            "markets": list(markets.values()),
            "empty_cells": {
                n: sum(r.empty_cells.get(n, 0) for r in readings) for n in sorted(empty)
            },
            # What one part lacks, another may have.
            "notes": [n for n in readings[0].notes if all(n in r.notes for r in readings)],
        }
    )


def _both(early: MarketReading, late: MarketReading) -> MarketReading:
    days = early.days + late.days
    return early.model_copy(
        update={
            "last": late.last,
            "days": days,
            "missing_days": (late.last - early.first).days + 1 - days,
            "missing_steps": early.missing_steps + late.missing_steps,
            "mostly_missing_days": early.mostly_missing_days + late.mostly_missing_days,
            "mean_reward": (early.mean_reward * early.days + late.mean_reward * late.days) / days,
        }
    )
