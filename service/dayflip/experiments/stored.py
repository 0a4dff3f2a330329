"""An experiment as the database holds it: its rows as the rules see them, and saving a change."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache, cached
from sqlalchemy import Connection

from dayflip.analysis.results import Amendment
from dayflip.design.days import Day, Draw
from dayflip.design.periods import Rhythm
from dayflip.design.running import RunningStatistics
from dayflip.design.trajectory import rearranged
from dayflip.errors import NotFoundError
from dayflip.experiments.config import Config
from dayflip.experiments.state import Change, Experiment, MarketState, Place, Store
from dayflip.stats.arrays import Floats
from dayflip.storage import queries, tables
from dayflip.storage.database import Database
from dayflip.storage.queries import Row

T = TypeVar("T")

FLOAT = np.dtype("<f8")
CONFIG_BUDGET = 30_000
"""How much `config_weight` a cache of configurations holds: about 25 MB."""
AS_STORED = (
    "id",
    "draw_key",
    "created_at",
    "version",
    "epoch",
    "anchor",
    "stopped_at",
    "interrupted_at",
    "stopped_by",
    "stop_reason",
    "serve",
    "archived_at",
)
"""The fields of an `Experiment` that are columns as they stand."""


def config_weight(config: Config) -> int:
    return 8 + len(config.markets) + len(config.metrics)


@cached(LRUCache(CONFIG_BUDGET, config_weight), key=str, lock=threading.Lock())
def _config(text: str) -> Config:
    return Config.model_validate_json(text)


def experiment_from(row: Row) -> Experiment:
    config, columns = _config(row.config), row._mapping
    return Experiment(
        config=config,
        layouts=tuple(map(tuple, row.layouts)),
        rhythm=Rhythm(row.period_steps, config.steps, row.stay) if row.period_steps else None,
        amendments=tuple(map(Amendment.model_validate, row.amendments)),
        **{name: columns[name] for name in AS_STORED},
    )


def experiment_row(experiment: Experiment) -> dict[str, Any]:
    config, rhythm = experiment.config, experiment.rhythm
    return {name: getattr(experiment, name) for name in AS_STORED} | {
        "config": config.model_dump_json(),
        "layouts": experiment.layouts,
        "period_steps": rhythm and rhythm.steps,
        "stay": rhythm and rhythm.stay,
        "amendments": [one.model_dump(mode="json") for one in experiment.amendments],
        "has_exclusions": config.exclusive or bool(config.excludes),
    }


def find(connection: Connection, name: str) -> Experiment:
    return _found(name, queries.experiment(connection, name))


def _found(name: str, row: Row | None) -> Experiment:
    if row is None:
        raise NotFoundError(
            f"There is no experiment {name!r}; GET /experiments lists them.", "experiment"
        )
    return experiment_from(row)


@dataclass(frozen=True)
class Stored:
    """The `Store` of an experiment within one transaction."""

    connection: Connection
    experiment: Experiment

    def markets(self, ids: Collection[str]) -> dict[str, MarketState]:
        return self.markets_from(queries.markets_of(self.connection, self.experiment.id, ids))

    def markets_from(self, rows: Iterable[Sequence[Any]]) -> dict[str, MarketState]:
        config, found = self.experiment.config, {}
        for _, market, flat, *rest in rows:
            if flat is None:
                learned = RunningStatistics.empty(config)
            else:
                learned = RunningStatistics.from_flat(config, np.frombuffer(flat, FLOAT))
            found[market] = MarketState(market, learned, *rest)
        return found

    def versions(self) -> dict[str, int]:
        return queries.market_versions(self.connection, self.experiment.id)

    def days(
        self, ids: Collection[str], first: date = date.min, last: date = date.max
    ) -> dict[Place, Day]:
        return self.days_from(
            queries.days_of(self.connection, self.experiment.id, ids, first, last)
        )

    def unobserved(self) -> list[Day]:
        return [*self.days_from(queries.unobserved(self.connection, self.experiment.id)).values()]

    def days_from(self, rows: Iterable[Sequence[Any]]) -> dict[Place, Day]:
        layouts, found = self.experiment.layouts, {}
        for row in rows:
            market, day, actions, probabilities, paired, sigmas, values, state, withdrawn = row[:9]
            ran, excluded, revisions, cut_at, dropped, arrival, premature, layout, sent = row[9:]
            draw = trajectory = None
            if actions is not None:
                arrays = np.frombuffer(values, FLOAT), np.frombuffer(state, FLOAT)
                sigma = sigmas and _numbers(sigmas)
                draw = Draw(tuple(actions), _numbers(probabilities), paired, sigma, *arrays)
            if sent is not None:
                trajectory = rearranged(unpack(sent, layouts[layout]), layouts[layout], layouts[-1])
            found[market, day] = Day(
                market,
                day,
                None if withdrawn else draw,
                trajectory,
                ran,
                excluded,
                revisions,
                cut_at,
                tuple(map(tuple, dropped or ())),
                arrival,
                premature,
                draw if withdrawn else None,
            )
        return found

    def save(self, change: Change, actor: str) -> Experiment:
        """Write a change to a locked experiment, and give the experiment as it leaves it."""
        connection, before = self.connection, self.experiment
        after = change.applied_to(before)
        if change.experiment or change.alters_answers:
            queries.update(connection, tables.experiments, [experiment_row(after)])
            for removed in before.config.clocks.keys() - after.config.clocks:
                queries.erase(connection, before.id, removed)
        queries.write(connection, self.writes(change, actor))
        return after

    def writes(self, change: Change, actor: str) -> queries.Writes:
        """All of a change but the experiment's own row. Rows are made as they are written."""
        after, now = change.applied_to(self.experiment), datetime.now(UTC)
        # A correction is no sign that the experiment is still running beside newer ones.
        active = {
            d.market
            for d in change.days.values()
            if d.arrival in (None, after.version) and not d.blank
        }
        markets = [
            market_row(after, state._replace(changed_at=now) if market in active else state)
            for market, state in change.markets.items()
        ]
        whole: list[Day] = []
        reported: list[Day] = []
        for day in change.days.values():
            # A narrow update holds the lock for a third as long.
            narrow = change.values_only and (day.draw or day.revisions)
            (reported if narrow else whole).append(day)
        stamp = {"replaced_at": now, "replaced_by": actor}
        old = (self._values(day) | stamp | {"number": day.revisions} for day in change.replaced)
        common = {"at": now, "actor": actor, "experiment": after.id}
        return {
            (queries.upsert, tables.markets): markets,
            (queries.upsert, tables.days): map(self._row, whole),
            (queries.update, tables.days): map(self._reported, reported),
            (queries.insert, tables.revisions): old,
            (queries.insert, tables.audit): [common | one._asdict() for one in change.entries],
        }

    def _values(self, day: Day) -> dict[str, Any]:
        return {
            "experiment": self.experiment.id,
            "market": day.market,
            "day": day.day,
            "ran": day.ran,
            "layout": len(self.experiment.layouts) - 1,
            "trajectory": None if day.trajectory is None else pack(day.trajectory),
        }

    def _reported(self, day: Day) -> dict[str, Any]:
        about = {"revisions": day.revisions, "arrival": day.arrival, "premature": day.premature}
        return self._values(day) | about

    def _row(self, day: Day) -> dict[str, Any]:
        draw = day.draw or day.withdrawn_draw
        return self._reported(day) | {
            "actions": draw and bytes(draw.actions),
            "probabilities": draw and pack(draw.probabilities),
            "paired": draw and draw.paired,
            "sigmas": draw and draw.sigma and pack(draw.sigma),
            "value_functions": draw and pack(draw.values),
            "first_state": draw and pack(draw.state),
            "withdrawn": day.withdrawn_draw is not None,
            "excluded": day.excluded,
            "cut_at": day.cut_at,
            "dropped": day.dropped or None,
        }


def market_row(experiment: Experiment, state: MarketState) -> dict[str, Any]:
    learned = pack(state.learned.flat()) if any(arm.days for arm in state.learned.arms) else None
    own = {"experiment": experiment.id, "learned": learned, "version": experiment.version}
    return state._asdict() | own


@contextmanager
def reading(database: Database, name: str) -> Iterator[Stored]:
    with database.read() as connection:
        yield Stored(connection, find(connection, name))


def lock_all(connection: Connection, names: Sequence[str]) -> dict[str, Experiment]:
    """Hold these against other writers. Save a change for each of `names`, or else roll back."""
    rows = queries.next_versions(connection, names)
    raised = {name: _found(name, rows.get(name)) for name in set(names)}
    return {
        name: replace(one, version=one.version - names.count(name)) for name, one in raised.items()
    }


@contextmanager
def changing(database: Database, name: str) -> Iterator[Stored]:
    with database.write() as connection:
        yield Stored(connection, lock_all(connection, [name])[name])


def conclude(store: Stored, change: Change, actor: str) -> Experiment:
    """Save a change to a locked experiment, or roll back if it proves to be none."""
    if change:
        return store.save(change, actor)
    store.connection.rollback()
    return store.experiment


def apply(
    database: Database, name: str, actor: str, rule: Callable[[Store], tuple[Change, T]]
) -> tuple[Experiment, T]:
    """Run a rule and commit its change. Gives the experiment after it, and the rule's answer.

    The rule runs before the lock is taken, and again under it only if another write came between.
    """
    with reading(database, name) as seen:
        change, answer = rule(seen)
    if not change:
        return seen.experiment, answer
    with changing(database, name) as store:
        if store.experiment.version != seen.experiment.version:
            change, answer = rule(store)
        return conclude(store, change, actor), answer


def change(
    database: Database, name: str, actor: str, rule: Callable[[Store], Change]
) -> Experiment:
    """`apply`, for a rule that has no answer."""
    return apply(database, name, actor, lambda store: (rule(store), None))[0]


def pack(values: Floats | Sequence[float]) -> bytes:
    return np.asarray(values, FLOAT).tobytes()


def unpack(trajectory: bytes, columns: Sequence[str]) -> Floats:
    return np.ndarray((len(columns), len(trajectory) // (8 * len(columns))), FLOAT, trajectory)


def _numbers(packed: bytes) -> tuple[float, ...]:
    return tuple(np.frombuffer(packed, FLOAT).tolist())
