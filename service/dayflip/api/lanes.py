"""Where blocking work runs. Each kind has its own lane, so that none waits behind another."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Generic, ParamSpec, TypeVar

import anyio.to_process
from threadpoolctl import threadpool_limits

from dayflip.errors import UnavailableError

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")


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
        self._pool = ThreadPoolExecutor(count, name)
        self._backlog = Backlog(1000)
        self._patience, self._brief = patience, brief

    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self._backlog.place():
            return await self._outcome(self._pool.submit(work, *args, **kwargs))

    async def _outcome(self, job: Future[T]) -> T:
        outcome = asyncio.wrap_future(job)
        await asyncio.wait([outcome], timeout=self._patience)
        if job.cancel() or (self._brief and not job.done()):
            outcome.cancel()
            raise busy()
        return await outcome

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class Gathering(Threads, Generic[Item, T]):
    """Items that queue up go to `work` together, which gives each a result or an error."""

    MOST = 32

    def __init__(
        self, name: str, patience: float, work: Callable[[list[Item]], list[T | Exception]]
    ) -> None:
        super().__init__(name, 2, patience)
        self._work = work
        self._waiting: deque[tuple[Item, Future[T]]] = deque()

    async def add(self, item: Item) -> T:
        with self._backlog.place():
            job = Future[T]()
            self._waiting.append((item, job))
            self._pool.submit(self._take)
            return await self._outcome(job)

    def _take(self) -> None:
        taken: dict[Future[T], Item] = {}
        with suppress(IndexError):
            while len(taken) < self.MOST:
                item, job = self._waiting.popleft()
                if job.set_running_or_notify_cancel():
                    taken[job] = item
        try:
            outcomes = self._work(list(taken.values())) if taken else []
        except Exception as error:
            outcomes = [error for _ in taken]
        for job, outcome in zip(taken, outcomes, strict=True):
            if isinstance(outcome, Exception):
                job.set_exception(outcome)
            else:
                job.set_result(outcome)


class Processes:
    """For seconds of computing, or parsing that holds the GIL. One job runs at a time.

    `work` must be a module-level function; it, its arguments and its result are pickled. The
    process starts on first use.
    """

    def __init__(self) -> None:
        self._limiter = anyio.CapacityLimiter(1)
        self._backlog = Backlog(4)

    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        job = partial(work, *args, **kwargs)
        with self._backlog.place():
            try:
                return await anyio.to_process.run_sync(
                    _politely, job, cancellable=True, limiter=self._limiter
                )
            except anyio.BrokenWorkerProcess as error:
                raise UnavailableError(
                    "The process doing this work died, perhaps for lack of memory."
                ) from error


def _politely(job: Callable[[], T]) -> T:
    if hasattr(os, "nice"):
        os.nice(max(0, 5 - os.nice(0)))
    with threadpool_limits(1):
        return job()
