"""A bounded cache of values that go stale, loaded once however many callers want them."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass
from functools import partial
from math import inf
from time import monotonic
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from dayflip.errors import UnavailableError

V = TypeVar("V")
Load = Callable[[], Coroutine[Any, Any, V]]

OUTAGE_AFTER = 1.0
"""Seconds without an answer after which the database counts as out of reach."""


@dataclass
class _Entry(Generic[V]):
    task: asyncio.Task[V]
    """The latest load, which may still be running."""
    started: float
    weight: int = 1
    known: tuple[float, V] | None = None
    """The latest load that succeeded: when it began, and its value."""
    failing: bool = False


class Cache(Generic[V]):
    """For use on the event loop. A value's age counts from when its loading began."""

    def __init__(self, budget: int, weigh: Callable[[V], int]) -> None:
        self._entries: LRUCache[Hashable, _Entry[V]] = LRUCache(budget, lambda entry: entry.weight)
        self._weigh = weigh

    async def get(
        self,
        key: Hashable,
        max_age: float,
        load: Load[V],
        will_do: Callable[[V], bool] | None = None,
    ) -> V:
        """A value younger than `max_age` seconds that `will_do`, or else one loaded from now on."""
        asked = monotonic()
        task = self._since(key, asked - max_age, load).task
        value = task.result() if task.done() else await asyncio.shield(task)
        if will_do is None or will_do(value):
            return value
        return await asyncio.shield(self._since(key, asked, load, task).task)

    async def get_through_outage(
        self, key: Hashable, max_age: float, load: Load[V], outage_age: float
    ) -> V:
        """As `get`, but while loads fail or hang, a value younger than `outage_age` will do."""
        asked = monotonic()
        entry = self._since(key, asked - max_age, load)
        task, known = entry.task, entry.known
        if known and known[0] == entry.started:
            return known[1]
        if known and asked - known[0] < outage_age:
            if not entry.failing:
                await asyncio.wait([task], timeout=OUTAGE_AFTER)
            if entry.known and (not task.done() or isinstance(task.exception(), UnavailableError)):
                entry.failing = True
                return entry.known[1]
        return await asyncio.shield(task)

    def renew(self, still_holds: Callable[[V], bool], as_of: float) -> None:
        """Count each value that is known to have held at the moment `as_of` as loaded then."""
        for entry in list(self._entries.values()):
            known = entry.known
            if known and known[0] == entry.started < as_of and still_holds(known[1]):
                entry.started, entry.known = as_of, (as_of, known[1])

    def expire(self, key: Hashable) -> None:
        """Load it again for the next caller, but keep the value in case of an outage."""
        if entry := self._entries.get(key):
            entry.started = -inf

    def forget(self, key: Hashable) -> None:
        self._entries.pop(key, None)

    def _since(
        self, key: Hashable, moment: float, load: Load[V], rejected: asyncio.Task[V] | None = None
    ) -> _Entry[V]:
        try:
            entry = self._entries[key]
        except KeyError:
            entry = None
        if entry and entry.started >= moment and entry.task is not rejected:
            return entry
        task, started = asyncio.create_task(load()), monotonic()
        if entry:
            entry.task, entry.started = task, started
        else:
            entry = self._entries[key] = _Entry(task, started)
        task.add_done_callback(partial(self._loaded, key, entry, started))
        return entry

    def _loaded(
        self, key: Hashable, entry: _Entry[V], started: float, task: asyncio.Task[V]
    ) -> None:
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        if self._entries.get(key) is not entry or (entry.known and entry.known[0] > started):
            return
        if error is None:
            entry.known, entry.failing = (started, task.result()), False
            # One outsize value is kept too, and leaves room for the rest.
            entry.weight = min(self._weigh(task.result()), int(self._entries.maxsize) // 2)
            del self._entries[key]
            self._entries[key] = entry
        elif not (entry.known and isinstance(error, UnavailableError)):
            entry.known = None
            self.forget(key)
        elif task is entry.task:
            self.expire(key)
