"""Where blocking work runs, and how much of it may wait."""

import asyncio
import os
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import cached_property, partial
from types import ModuleType
from typing import Generic, ParamSpec, TypeVar

import anyio.to_process
from anyio.from_thread import BlockingPortal, start_blocking_portal
from threadpoolctl import threadpool_limits

from dayflip.errors import UnavailableError

# The worker process imports this first. AnyIO leaves it without a main module where the server has
# no script, as in a notebook, and DuckDB and pydantic both expect one.
sys.modules.setdefault("__main__", ModuleType("__main__"))

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")

MAX_WAITING = 2000
"""Jobs in hand in one pool of threads."""


class ProcessDiedError(UnavailableError):
    """In the middle of a job."""


def busy() -> UnavailableError:
    return UnavailableError(
        "The server or its database is behind with its work. Send the request again."
    )


class Backlog:
    """Counts the jobs in hand, and refuses one too many."""

    def __init__(self, limit: int) -> None:
        self._room = limit

    @contextmanager
    def place(self) -> Iterator[None]:
        if not self._room:
            raise busy()
        self._room -= 1
        try:
            yield
        finally:
            self._room += 1


class Budget:
    """Jobs go ahead while their sizes fit. The others wait, for `patience` seconds at most."""

    def __init__(self, size: int, patience: float) -> None:
        self._room, self._patience = size, patience
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def share(self, size: int) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._patience):
                while size > self._room:
                    self._freed.clear()
                    await self._freed.wait()
        except TimeoutError:
            raise busy() from None
        self._room -= size
        try:
            yield
        finally:
            self._room += size
            self._freed.set()


class Threads:
    """A job not started in `patience` seconds is refused, so a stalled database builds no queue.

    With `brief`, so is one not finished by then.
    """

    def __init__(self, name: str, count: int, patience: float, *, brief: bool = False) -> None:
        self.executor = ThreadPoolExecutor(count, name)
        self._backlog = Backlog(MAX_WAITING)
        self._patience, self._brief = patience, brief

    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.outcome(partial(self.executor.submit, work, *args, **kwargs))

    async def outcome(self, submit: Callable[[], Future[T]]) -> T:
        with self._backlog.place():
            job = submit()
            outcome = asyncio.wrap_future(job)
            await asyncio.wait([outcome], timeout=self._patience)
            if job.cancel() or (self._brief and not job.done()):
                outcome.cancel()
                raise busy()
            return await outcome

    def close(self) -> None:
        self.executor.shutdown(cancel_futures=True)


class Batches(Generic[Item, T]):
    """Items that queue up go to `work` together, which gives each a result or an error."""

    MOST_ITEMS, MOST_THREADS = 32, 2

    def __init__(self, threads: Threads, work: Callable[[list[Item]], list[T | Exception]]) -> None:
        self._threads, self._work = threads, work
        self._waiting: deque[tuple[Item, Future[T]]] = deque()
        self._lock, self._draining = threading.Lock(), 0

    async def add(self, item: Item) -> T:
        return await self._threads.outcome(partial(self._submit, item))

    def _submit(self, item: Item) -> Future[T]:
        job = Future[T]()
        with self._lock:
            self._waiting.append((item, job))
            if self._draining < self.MOST_THREADS:
                self._draining += 1
                self._threads.executor.submit(self._drain)
        return job

    def _drain(self) -> None:
        while taken := self._take():
            try:
                outcomes = self._work(list(taken.values()))
            except Exception as error:
                outcomes = [error for _ in taken]
            for job, outcome in zip(taken, outcomes, strict=True):
                if isinstance(outcome, Exception):
                    job.set_exception(outcome)
                else:
                    job.set_result(outcome)

    def _take(self) -> dict[Future[T], Item]:
        taken: dict[Future[T], Item] = {}
        with self._lock:
            while self._waiting and len(taken) < self.MOST_ITEMS:
                item, job = self._waiting.popleft()
                if job.set_running_or_notify_cancel():
                    taken[job] = item
            if not taken:
                self._draining -= 1
        return taken


class Processes:
    """For seconds of computing, or parsing that holds the GIL. One job runs at a time.

    `work` must be a module-level function; it, its arguments and its result are pickled. The
    process starts on first use.
    """

    def __init__(self) -> None:
        self._limiter = anyio.CapacityLimiter(1)
        self._backlog = Backlog(4)
        self._opened = ExitStack()

    @cached_property
    def _portal(self) -> BlockingPortal:
        # A loop of its own: with several workers on Windows, the server's cannot start processes.
        return self._opened.enter_context(start_blocking_portal())

    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        job = partial(_politely, partial(work, *args, **kwargs))
        in_process = partial(anyio.to_process.run_sync, cancellable=True, limiter=self._limiter)
        with self._backlog.place():
            try:
                outcome: T = await asyncio.wrap_future(
                    self._portal.start_task_soon(in_process, job)
                )
            except anyio.BrokenWorkerProcess as error:
                # AnyIO gives words only to a failure to start.
                if error.args:
                    raise UnavailableError("The process for this work could not start.") from (
                        error.__cause__ or error
                    )
                raise ProcessDiedError(
                    "The process doing this work died, perhaps for lack of memory."
                ) from error
        return outcome

    def close(self) -> None:
        self._opened.close()


def _politely(job: Callable[[], T]) -> T:
    if hasattr(os, "nice"):
        os.nice(max(0, 5 - os.nice(0)))
    with threadpool_limits(1):
        return job()
