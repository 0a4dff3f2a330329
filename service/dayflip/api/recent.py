"""A bounded cache of values that go stale, loaded once however many callers want them."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from functools import partial
from time import monotonic
from typing import Any, Generic, NamedTuple, TypeVar

from cachetools import LRUCache

V = TypeVar("V")


class _Entry(NamedTuple):
    started: float
    task: asyncio.Task[Any]
    weight: int


class Recent(Generic[V]):
    """For use on the event loop. A value's age counts from when its loading began."""

    def __init__(self, budget: int, weigh: Callable[[V], int]) -> None:
        self._entries: LRUCache[Hashable, _Entry] = LRUCache(budget, lambda entry: entry.weight)
        self._weigh = weigh

    async def get(
        self,
        key: Hashable,
        max_age: float,
        load: Callable[[], Coroutine[Any, Any, V]],
        will_do: Callable[[V], bool] | None = None,
    ) -> V:
        """A value younger than `max_age` seconds that `will_do`, or else one loaded from now on."""
        asked = monotonic()
        task = self._since(key, asked - max_age, load)
        value = task.result() if task.done() else await asyncio.shield(task)
        if will_do is None or will_do(value):
            return value
        return await asyncio.shield(self._since(key, asked, load, task))

    def forget(self, key: Hashable) -> None:
        self._entries.pop(key, None)

    def _since(
        self,
        key: Hashable,
        moment: float,
        load: Callable[[], Coroutine[Any, Any, V]],
        rejected: asyncio.Task[V] | None = None,
    ) -> asyncio.Task[V]:
        entry = self._entries.get(key)
        if entry is None or entry.started < moment or entry.task is rejected:
            entry = self._entries[key] = _Entry(monotonic(), asyncio.create_task(load()), 1)
            entry.task.add_done_callback(partial(self._loaded, key, entry))
        return entry.task

    def _loaded(self, key: Hashable, entry: _Entry, task: asyncio.Task[V]) -> None:
        failed = task.cancelled() or task.exception() is not None
        if self._entries.get(key) is not entry:
            return
        if failed:
            self.forget(key)
        else:
            # One outsize value is kept too, and leaves room for the rest.
            weight = min(self._weigh(task.result()), int(self._entries.maxsize) // 2)
            self._entries[key] = entry._replace(weight=weight)
