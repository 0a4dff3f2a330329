"""One worker's way to the experiments: its pools, and what it remembers between requests."""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import partial
from time import monotonic
from typing import Concatenate, ParamSpec, TypeVar

from cachetools import LRUCache
from pydantic import BaseModel

from dayflip.alerts.sending import Sender
from dayflip.analysis.results import Result
from dayflip.api.answers import ANSWERS_BUDGET, Answer, DayAnswers
from dayflip.api.bodies import DAYS_BODY
from dayflip.api.cache import Cache
from dayflip.api.pools import Batches, Budget, Processes, Threads
from dayflip.api.telemetry import Metrics
from dayflip.errors import ConflictError
from dayflip.experiments import assigning, reading
from dayflip.experiments.observing import Observation, record_each
from dayflip.experiments.overlaps import Visible, as_seen
from dayflip.experiments.readout import Readout
from dayflip.experiments.records import ExperimentInfo, Receipt
from dayflip.experiments.rules.drawing import State, instant
from dayflip.experiments.state import Experiment
from dayflip.experiments.stored import CONFIG_BUDGET, config_weight
from dayflip.settings import ServerSettings
from dayflip.storage.database import Database

P = ParamSpec("P")
T = TypeVar("T")

FRESH = 0.5
"""Seconds for which a worker may miss another's write: a stop, a revoked key or a new day."""
ANALYSIS_LIFE = 240
"""Seconds. Days fall overdue with no write, so even one version's result grows stale."""
REPLIES_KEPT = 8
"""For each analysis: enough for the views on a page of the dashboard."""
MIB = 2**20


@dataclass
class _Analysed:
    analysis: Readout
    size: int
    overlaps: Hashable
    """Where the experiments that it allows for stood. It held at `checked_at`, after `changes`."""
    checked_at: float
    changes: int
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    """An analysis fits its models on first use, so its readers go one at a time."""
    replies: LRUCache[Hashable, bytes] = field(default_factory=lambda: LRUCache(REPLIES_KEPT))


class ExperimentService:
    def __init__(self, settings: ServerSettings) -> None:
        self.settings, patience = settings, settings.database_timeout
        self.database = Database(settings.database_url, patience)
        self.metrics = Metrics()
        self.sender = Sender(settings.alert_networks)
        self.heavy = Processes()
        # Parsed, a body takes some thirty times its bytes, and parsing pauses the event loop.
        self.parsed = Budget(DAYS_BODY, 6 * patience)
        # Three pools, so that a repeated /assign never waits for a lock, nor a draw for a fit.
        self.lookups = Threads("lookup", 3, 2 * patience, brief=True)
        self._writes = Threads("write", 8, patience)
        self._reads = Threads("read", 3, 12 * patience)
        self._observations = Batches[Observation, Receipt](
            self._writes, partial(record_each, self.database)
        )
        self._experiments = Cache[Experiment](CONFIG_BUDGET, lambda one: config_weight(one.config))
        self._renewed_at = 0.0
        self._answers: LRUCache[Hashable, DayAnswers] = LRUCache(ANSWERS_BUDGET, DayAnswers.weight)
        self._changes = 0
        """Counts this worker's draws and changes, any of which may overlap any experiment."""
        self._analyses = Cache[_Analysed](48 * MIB, lambda one: one.size)

    async def read(
        self, work: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._reads.run(work, self.database, *args, **kwargs)

    async def write(
        self, work: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a write that changes no existing experiment."""
        return await self._writes.run(work, self.database, *args, **kwargs)

    async def change(
        self,
        work: Callable[Concatenate[Database, str, P], T],
        name: str,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run a write to the experiment `name`, which this worker's next answer will reflect."""
        try:
            outcome = await self._writes.run(work, self.database, name, *args, **kwargs)
        finally:
            self._changes += 1
            self._experiments.expire(name)
        # It may have been a stop, so not even an outage may bring the old state back.
        self._experiments.forget(name)
        return outcome

    async def observe(self, call: Observation) -> Receipt:
        try:
            return await self._observations.add(call)
        finally:
            self._experiments.expire(call.experiment)

    async def info(self, experiment: Experiment, visible: Visible) -> ExperimentInfo:
        return await self.lookups.run(reading.info, self.database, experiment, visible)

    async def result(
        self, name: str, min_version: int, level: float, market: str | None, visible: Visible
    ) -> bytes:
        """The answer of /ate."""
        return await self.analysed(name, min_version, _result, level, market, visible)

    async def experiment(
        self, name: str, min_version: int = 0, *, through_outage: bool = False
    ) -> Experiment:
        async def load() -> Experiment:
            await self._renew_unchanged()
            return await self.lookups.run(reading.experiment, self.database, name)

        if through_outage:
            grace = self.settings.outage_grace
            return await self._experiments.get_through_outage(name, FRESH, load, grace)
        found = await self._experiments.get(
            name, FRESH, load, lambda one: one.version >= min_version
        )
        if found.version < min_version:
            raise ConflictError(
                f"{name!r} is at version {found.version}; ask for one that a write has returned.",
                "min_version",
            )
        return found

    async def _renew_unchanged(self) -> None:
        """One query for all, where a thousand experiments would each ask twice a second."""
        now = monotonic()
        if now - self._renewed_at > FRESH / 2:
            self._renewed_at = now
            versions = await self.lookups.run(reading.versions, self.database)
            self._experiments.renew(lambda one: versions.get(one.id) == one.version, now)

    async def assign(
        self,
        name: str,
        market: str | None,
        day: date | None,
        state: State,
        at: datetime | None = None,
    ) -> Answer:
        """The arm for a whole `day`, or at the instant `at`; with neither, the arm now."""
        experiment = await self.experiment(name, through_outage=True)
        at = instant(day, at, datetime.now(UTC))
        place = experiment.place(market, day, at)
        answers = self._answers.get((name, experiment.epoch, place))
        if answers is None:
            experiment, [table] = await self.draw(
                assigning.timetables, name, {place: state}, whole_days=at is None
            )
            answers = self._answers[name, experiment.epoch, place] = DayAnswers(experiment, table)
        return answers.answer(at)

    async def draw(
        self,
        work: Callable[Concatenate[Database, str, P], T],
        name: str,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run a write that may add draws, but changes no answer already given."""
        try:
            return await self._writes.run(work, self.database, name, *args, **kwargs)
        finally:
            self._changes += 1
            self._experiments.expire(name)

    async def analysed(
        self,
        name: str,
        min_version: int,
        view: Callable[Concatenate[Readout, P], BaseModel],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> bytes:
        """`view` of the current analysis, as JSON. It is remembered by `view` and its arguments."""
        found, key = await self._analysis(name, min_version), (view, args, *kwargs.items())
        with suppress(KeyError):
            return found.replies[key]
        async with found.turn:
            if key not in found.replies:
                found.replies[key] = await self._reads.run(
                    lambda: _json(view(found.analysis, *args, **kwargs))
                )
            return found.replies[key]

    async def _analysis(self, name: str, min_version: int) -> _Analysed:
        version, changes = (await self.experiment(name, min_version)).version, self._changes
        load = partial(self.read, _load_analysis, name, changes)
        found = await self._analyses.get(
            name, ANALYSIS_LIFE, load, lambda one: one.analysis.version >= version
        )
        if found.changes < changes or monotonic() - found.checked_at > FRESH:
            # Set first, so that the callers who come meanwhile do not each ask.
            found.checked_at = monotonic()
            if found.overlaps != await self.lookups.run(reading.overlap_stamp, self.database, name):
                return await self._analyses.get(
                    name, ANALYSIS_LIFE, load, lambda one: one is not found
                )
            found.changes = changes
        return found

    def close(self) -> None:
        for pool in (self.lookups, self._writes, self._reads, self.heavy):
            pool.close()
        self.database.close()


def _load_analysis(database: Database, name: str, changes: int) -> _Analysed:
    now, overlaps = monotonic(), reading.overlap_stamp(database, name)
    snapshot = reading.snapshot(database, name)
    config = snapshot.experiment.config
    # The days, and the copies that fitting makes of them.
    day = 1500 + 4 * 8 * config.steps * len(config.columns)
    models = sum(20_000 + model.flat().nbytes for model in snapshot.learned.values())
    size = 30_000 + models + day * len(snapshot.days)
    return _Analysed(snapshot.analysis(), size, overlaps, now, changes)


def _result(analysis: Readout, level: float, market: str | None, visible: Visible) -> Result:
    return as_seen(analysis.result(level, market), visible)


def _json(record: BaseModel) -> bytes:
    return record.model_dump_json().encode()
