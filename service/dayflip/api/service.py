"""One worker's way to the experiments: its lanes, and what it remembers between requests."""

import asyncio
from collections.abc import Callable, Hashable, Mapping
from datetime import UTC, date, datetime
from functools import partial
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

from cachetools import LRUCache
from pydantic import BaseModel

from dayflip.analysis.engine import Analysis
from dayflip.analysis.results import Assignment
from dayflip.api.bodies import DAYS_BODY
from dayflip.api.lanes import Budget, Gathering, Processes, Threads
from dayflip.api.recent import Recent
from dayflip.api.telemetry import Metrics
from dayflip.errors import ConflictError
from dayflip.experiments import assigning, lifecycle, reading
from dayflip.experiments.assigning import State
from dayflip.experiments.config import Config
from dayflip.experiments.observing import Observation, record_each
from dayflip.experiments.records import Receipt
from dayflip.experiments.stored import CONFIG_BUDGET, Experiment, Place, config_weight
from dayflip.settings import ServerSettings
from dayflip.storage.database import Database

P = ParamSpec("P")
T = TypeVar("T")

FRESH = 0.5
"""Seconds for which a worker may miss another's write: a stop, a revoked key or a new day."""
ANALYSIS_LIFE, REPLY_LIFE = 240, 60
"""Seconds. Days fall overdue with no write, so even one version's result grows stale."""
MIB = 2**20


class Answer(NamedTuple):
    body: bytes
    """The assignment, as JSON."""
    day_ends: str
    """In seconds since 1970."""


class _Study(NamedTuple):
    analysis: Analysis
    version: int
    size: int
    turn: asyncio.Lock
    """An analysis fits its models on first use, so its readers go one at a time."""


class ExperimentService:
    def __init__(self, settings: ServerSettings) -> None:
        patience = settings.database_timeout
        self.database = Database(settings.database_url, patience)
        self.metrics = Metrics()
        self.heavy = Processes()
        # Parsed, a body takes some thirty times its bytes, and parsing pauses the event loop.
        self.parsed = Budget(DAYS_BODY, 6 * patience)
        self.lookups = Threads("lookup", 3, 2 * patience, brief=True)
        self._draws = Threads("draw", 3, patience)
        self._writes = Threads("write", 3, patience)
        self._observations = Gathering[Observation, Receipt](
            "observe", patience, partial(record_each, self.database)
        )
        self._reads = Threads("read", 2, 12 * patience)
        self._analyses = Threads("analysis", 2, 12 * patience)
        self._experiments = Recent[Experiment](CONFIG_BUDGET, lambda one: config_weight(one.config))
        self._answers: LRUCache[Hashable, Answer] = LRUCache(20_000)
        self._studies = Recent[_Study](64 * MIB, lambda study: study.size)
        self._replies = Recent[bytes](24 * MIB, lambda reply: 2000 + len(reply))

    async def read(
        self, work: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._reads.run(work, self.database, *args, **kwargs)

    async def change(
        self,
        work: Callable[Concatenate[Database, str, P], T],
        name: str,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run a write to the experiment `name`, which this worker's next answer will reflect."""
        try:
            return await self._writes.run(work, self.database, name, *args, **kwargs)
        finally:
            self._experiments.forget(name)

    async def observe(self, call: Observation) -> Receipt:
        try:
            return await self._observations.add(call)
        finally:
            self._experiments.forget(call.experiment)

    async def create(self, config: Config, actor: str) -> Experiment:
        return await self._writes.run(lifecycle.create, self.database, config, actor)

    async def experiment(self, name: str, min_version: int = 0) -> Experiment:
        async def load() -> Experiment:
            return await self.lookups.run(reading.experiment, self.database, name)

        found = await self._experiments.get(
            name, FRESH, load, lambda one: one.version >= min_version
        )
        if found.version < min_version:
            raise ConflictError(
                f"{name!r} is at version {found.version}; ask for one that a write has returned.",
                "min_version",
            )
        return found

    async def assign(self, name: str, market: str | None, day: date | None, state: State) -> Answer:
        experiment = await self.experiment(name)
        market, day = place_of(experiment.config, market, day)
        # Nothing but an immediate stop changes a day's answer.
        key = name, market, day, experiment.interrupted_at
        answer = self._answers.get(key)
        if answer is None:
            [assignment] = await self.assign_all(name, {(market, day): state})
            ends = experiment.config.clocks[market].end(day).timestamp()
            answer = self._answers[key] = Answer(_json(assignment), f"{ends:.0f}")
        return answer

    async def assign_all(self, name: str, wanted: Mapping[Place, State]) -> list[Assignment]:
        try:
            return await self._draws.run(assigning.assign, self.database, name, wanted)
        finally:
            self._experiments.forget(name)

    async def analysed(
        self,
        name: str,
        min_version: int,
        view: Callable[Concatenate[Analysis, P], BaseModel],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> bytes:
        """`view` of the current analysis, as JSON. It is remembered by `view` and its arguments."""
        version = (await self.experiment(name, min_version)).version

        async def load() -> bytes:
            study = await self._study(name, version)
            async with study.turn:
                return await self._analyses.run(
                    lambda: _json(view(study.analysis, *args, **kwargs))
                )

        key = name, version, view, args, *kwargs.items()
        return await self._replies.get(key, REPLY_LIFE, load)

    async def _study(self, name: str, version: int) -> _Study:
        async def load() -> _Study:
            return await self._analyses.run(_load_study, self.database, name)

        return await self._studies.get(
            name, ANALYSIS_LIFE, load, lambda study: study.version >= version
        )

    def close(self) -> None:
        writing = self._draws, self._observations, self._writes
        for lane in (self.lookups, *writing, self._reads, self._analyses):
            lane.close()
        self.database.close()


def place_of(config: Config, market: str | None, day: date | None) -> Place:
    market = config.market_id(market)
    return market, day or config.clocks[market].day_at(datetime.now(UTC))


def _load_study(database: Database, name: str) -> _Study:
    snapshot = reading.snapshot(database, name)
    config = snapshot.experiment.config
    # The days, and the copies that fitting makes of them.
    day = 1500 + 4 * 8 * config.steps * len(config.columns)
    models = sum(20_000 + model.flat().nbytes for model in snapshot.learned.values())
    size = 30_000 + models + day * len(snapshot.days)
    return _Study(snapshot.analysis(), snapshot.experiment.version, size, asyncio.Lock())


def _json(record: BaseModel) -> bytes:
    return record.model_dump_json().encode()
