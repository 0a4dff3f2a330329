"""Experiments, markets and days as the database holds them, and the engine's view of those rows."""

import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, Self

import numpy as np
from cachetools import LRUCache, cached
from sqlalchemy import Connection

from dayflip.design.days import Day, Draw
from dayflip.design.running import RunningStatistics
from dayflip.errors import NotFoundError
from dayflip.experiments.config import Config
from dayflip.experiments.records import ExperimentInfo
from dayflip.stats.arrays import Floats
from dayflip.storage import queries
from dayflip.storage.database import Database
from dayflip.storage.queries import Row

FLOAT = np.dtype("<f8")
CONFIG_BUDGET = 30_000
"""How much `config_weight` a cache of configurations holds: about 25 MB."""

Place = tuple[str, date]
"""A market and a day."""


def config_weight(config: Config) -> int:
    return 8 + len(config.markets) + len(config.metrics)


@cached(LRUCache(CONFIG_BUDGET, config_weight), key=str, lock=threading.Lock())
def _config(text: str) -> Config:
    return Config.model_validate_json(text)


@dataclass(frozen=True)
class Experiment:
    """An experiment at one version."""

    id: str
    config: Config
    draw_key: bytes = field(repr=False)
    version: int
    anchor: date | None
    created_at: datetime
    stopped_at: datetime | None
    interrupted_at: datetime | None

    @classmethod
    def of(cls, name: str, row: Row | None) -> Self:
        if row is None:
            raise NotFoundError(
                f"There is no experiment {name!r}; GET /experiments lists them.", "experiment"
            )
        return cls(name, _config(row.config), *row[2:])

    def info(self) -> ExperimentInfo:
        return ExperimentInfo.model_construct(
            **{name: getattr(self.config, name) for name in Config.model_fields},
            status="stopped" if self.stopped_at else "running",
            version=self.version,
            created_at=self.created_at,
            stopped_at=self.stopped_at,
            interrupted_at=self.interrupted_at,
        )


@dataclass
class MarketState:
    """A market's row, in the order of its columns."""

    experiment: str
    market: str
    assigned: int = 0
    first_assigned: date | None = None
    last_history: date | None = None
    learned: bytes | None = None

    def model(self, config: Config) -> RunningStatistics:
        if self.learned is None:
            return RunningStatistics.empty(config)
        return RunningStatistics.from_flat(config, np.frombuffer(self.learned, FLOAT))


def find(connection: Connection, name: str) -> Experiment:
    return Experiment.of(name, queries.experiment(connection, name))


def lock(connection: Connection, name: str) -> Experiment:
    """The experiment at its next version, held against other writers until the transaction ends."""
    return Experiment.of(name, queries.next_version(connection, name))


@contextmanager
def changing(database: Database, name: str) -> Iterator[tuple[Connection, Experiment]]:
    """A transaction with the experiment locked. A change that proves to be none rolls back."""
    with database.write() as connection:
        yield connection, lock(connection, name)


def load_markets(connection: Connection, name: str, ids: Collection[str]) -> dict[str, MarketState]:
    return {row.market: MarketState(*row) for row in queries.markets_of(connection, name, ids)}


def load_days(
    connection: Connection, config: Config, places: Collection[Place]
) -> dict[Place, Day]:
    """Those of `places` that are on record, and any other days of their markets in between."""
    ids, dates = {market for market, _ in places}, [day for _, day in places]
    rows = queries.days_of(connection, config.id, ids, min(dates), max(dates))
    return {(day.market, day.day): day for day in days_from(config, rows)}


def days_from(config: Config, rows: Iterable[Row]) -> Iterator[Day]:
    width = len(config.columns)
    for row in rows:
        market, day, action, probability, paired, control, treatment, values, state = row[:9]
        ran, excluded, revisions, interrupted, _, trajectory = row[9:]
        draw = None
        if action is not None:
            sigma = None if control is None else (control, treatment)
            arrays = np.frombuffer(values, FLOAT), np.frombuffer(state, FLOAT)
            draw = Draw((action,), (1 - probability, probability), paired, sigma, *arrays)
        columns = None if trajectory is None else unpack(trajectory, width)
        yield Day(market, day, draw, columns, ran, excluded, revisions, interrupted)


def new_row(name: str, market: str, day: date, draw: Draw | None = None) -> dict[str, Any]:
    row = place_key(name, market, day) | {"revisions": 0, "interrupted": False}
    if draw is None:
        return row
    control, treatment = draw.sigma or (None, None)
    return row | {
        "action": draw.action,
        "probability": draw.probability,
        "paired": draw.paired,
        "sigma_control": control,
        "sigma_treatment": treatment,
        "value_functions": pack(draw.values),
        "first_state": pack(draw.state),
    }


def place_key(name: str, market: str, day: date) -> dict[str, Any]:
    return {"experiment": name, "market": market, "day": day}


def pack(values: Floats) -> bytes:
    return values.astype(FLOAT, copy=False).tobytes()


def unpack(trajectory: bytes, columns: int) -> Floats:
    return np.ndarray((columns, len(trajectory) // (8 * columns)), FLOAT, trajectory)
