"""Steps sent to a server's import route, in as many requests as its limits call for."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from dayflip.client import Client
from dayflip.client.calls import path_of
from dayflip.errors import TooLargeError
from dayflip.experiments.records import Imported
from dayflip.tables.events.totals import Progress
from dayflip.tables.layout import MAX_UPLOAD, ImportOptions, MarketReading, Reading
from dayflip.tables.sources import DATE, MARKET, Source, Steps, read_steps

PART = "dayflip_part"
CELLS_A_REQUEST = 6_000_000
"""At eight bytes each, they fit the limit of an upload even if nothing compresses."""


def import_source(
    client: Client,
    experiment: str,
    given: Any,
    options: ImportOptions,
    covariate_table: Any = None,
    progress: Progress = lambda share: None,
) -> Imported:
    """A small file of steps goes as it is. Anything else is made into steps here first."""
    setup, source = client.experiment(experiment), Source(given, options, progress=progress)
    small = isinstance(given, Path) and given.stat().st_size <= MAX_UPLOAD
    if small and not (setup.events or options.events or covariate_table):
        query, path = options.model_dump(exclude_defaults=True), path_of(experiment, "import")
        # It may still unpack to more than the server takes.
        with suppress(TooLargeError):
            reply = client.request("POST", path, params=query, content=given.read_bytes())
            return Imported.model_validate_json(reply.content)
    steps = read_steps(source, setup, options.renamed(setup.columns), covariate_table)
    storing = options.model_dump(include={"kind", "revise", "dry_run"})
    return send_steps(client, experiment, steps, **storing)


def send_steps(client: Client, experiment: str, steps: Steps, **options: Any) -> Imported:
    """`options` are the import's `kind`, `revise` and `dry_run`."""

    def send(part: pl.DataFrame, **changed: Any) -> Imported:
        file = io.BytesIO()
        part.drop(DATE).write_parquet(file)
        query = {
            name: value for name, value in (steps.options | options | changed).items() if value
        }
        path = path_of(experiment, "import")
        reply = client.request("POST", path, params=query, content=file.getvalue())
        return Imported.model_validate_json(reply.content)

    parts = _parts(steps.frame)
    if len(parts) > 1 and not options.get("dry_run"):
        # Each request is a commit of its own, so find any refusal before the first.
        for part in parts:
            send(part, dry_run=True)
    replies = [send(part) for part in parts]
    counts = ("stored", "unchanged", "revised", "history")
    sums = {name: sum(getattr(reply, name) for reply in replies) for name in counts}
    reading = steps.account(_joined([reply.reading for reply in replies]))
    return replies[-1].model_copy(
        update=sums | {"reading": reading, "ignored_columns": reading.unused_columns}
    )


def _parts(frame: pl.DataFrame) -> list[pl.DataFrame]:
    """Runs of whole days. `frame` is in order of market and time."""
    day_starts = pl.int_range(pl.len()).min().over(MARKET, DATE)
    part = day_starts * frame.width // CELLS_A_REQUEST
    return frame.with_columns(part.alias(PART)).partition_by(PART, include_key=False)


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
