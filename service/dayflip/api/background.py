"""What a worker does unasked: check the experiments that have changed, and send their alerts."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from time import monotonic

from dayflip.alerts import delivery, watching
from dayflip.api.service import ExperimentService
from dayflip.api.telemetry import log
from dayflip.errors import NotFoundError, UnavailableError
from dayflip.storage.database import cause_of

POLL = 1.0
"""Seconds between looks for work."""
GIVE_WAY = 19
"""A busy worker rests for this many times the length of each job, so requests keep 95% of it."""
SENDING = 0.005
"""About the seconds of work in sending one alert. The rest of its time is spent waiting."""
BUSY = 50
"""Requests a second above which a worker is busy."""


@asynccontextmanager
async def running(service: ExperimentService) -> AsyncIterator[None]:
    background = _Background(service)
    tasks = [asyncio.create_task(background.watch()), asyncio.create_task(background.deliver())]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


class _Background:
    def __init__(self, service: ExperimentService) -> None:
        self._service = service
        self._sending: set[str] = set()
        self._counted, self._was_busy = (monotonic(), 0), False

    async def watch(self) -> None:
        while True:
            with _surviving("check"):
                started = monotonic()
                if await self._service.read(watching.check_next):
                    await self._give_way(monotonic() - started)
                    continue
            await asyncio.sleep(POLL)

    async def deliver(self) -> None:
        """Each target has its own task, so a slow one holds up no other."""
        service = self._service
        async with asyncio.TaskGroup() as tasks:
            while True:
                with _surviving("delivery"):
                    waiting = await service.lookups.run(delivery.waiting_targets, service.database)
                    for target in set(waiting) - self._sending:
                        self._sending.add(target)
                        tasks.create_task(self._send_to(target))
                await asyncio.sleep(POLL)
                # So that a burst after a quiet hour is not averaged over that hour.
                self._is_busy()

    async def _send_to(self, target: str) -> None:
        """Until none is due, or one fails and the target is better left for a moment."""
        service = self._service
        with _surviving("delivery"):
            while alert := await service.write(delivery.take_next, target):
                error = await service.sender.send(alert.to, alert.id, alert.payload)
                await service.write(delivery.record, alert, error)
                if error:
                    log.warning("undelivered", alert=alert.id, target=target, error=error)
                    break
                await self._give_way(SENDING)
        self._sending.remove(target)

    async def _give_way(self, worked: float) -> None:
        """Background work shares the GIL with the event loop, and so with /assign."""
        until = monotonic() + GIVE_WAY * worked
        while self._is_busy() and (left := until - monotonic()) > 0:
            await asyncio.sleep(min(left, POLL))

    def _is_busy(self) -> bool:
        """Over the last full `POLL`, or already in this one."""
        now, answered = monotonic(), self._service.metrics.answered
        since, before = self._counted
        if now - since >= POLL:
            self._was_busy = answered - before > BUSY * (now - since)
            self._counted = now, answered
            return self._was_busy
        return self._was_busy or answered - before > BUSY * POLL


@contextmanager
def _surviving(job: str) -> Iterator[None]:
    """Whatever failed is still due, and is taken up again when its lease ends."""
    try:
        yield
    except NotFoundError:
        pass  # It was deleted meanwhile.
    except UnavailableError as error:
        log.warning("unavailable", job=job, cause=cause_of(error))
    except Exception as error:
        log.error("failed", job=job, exc_info=error)
