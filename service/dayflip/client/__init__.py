"""Clients of the service: `Client`, and `AsyncClient` with the same methods to await.

Each call is written once, as steps; a client only sends its requests and pauses.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from functools import wraps
from time import sleep
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx

from dayflip.client.known import TodaysArm
from dayflip.client.sending import NETWORK_ERRORS, Aside, Steps
from dayflip.client.session import Calls, Session

__all__ = ["AsyncClient", "Client", "TodaysArm"]

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    call: Callable[Concatenate[Calls, P], Steps[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(call)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(call(self._calls, *args, **kwargs))

    return method


def _awaiting(
    call: Callable[Concatenate[Calls, P], Steps[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(call)
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(call(self._calls, *args, **kwargs))

    return method


class Client(Session):
    """Safe to share between threads. Errors are those of `dayflip.errors`."""

    def _open(self, **options: Any) -> None:
        self._http = httpx.Client(**options)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _run(self, steps: Steps[T]) -> T:
        outcome: Any = None
        while True:
            try:
                step = steps.send(outcome)
            except StopIteration as done:
                value: T = done.value
                return value
            if isinstance(step, Aside):
                thread = threading.Thread(target=self._run_aside, args=[step.steps], daemon=True)
                thread.start()
                thread.join(step.wait)
                outcome = not thread.is_alive()
            elif isinstance(step, float):
                sleep(step)
            else:
                try:
                    outcome = self._http.request(**step)
                except NETWORK_ERRORS as error:
                    outcome = error

    def _run_aside(self, steps: Steps[None]) -> None:
        try:
            self._run(steps)
        except Exception:
            # Closing the client breaks off whatever it was doing in the background.
            if not self._http.is_closed:
                raise
        finally:
            steps.close()

    create = _blocking(Calls.create)
    experiment = _blocking(Calls.experiment)
    experiments = _blocking(Calls.experiments)
    amend = _blocking(Calls.amend)
    copy = _blocking(Calls.copy)
    stop = _blocking(Calls.stop)
    archive = _blocking(Calls.archive)
    unarchive = _blocking(Calls.unarchive)
    delete = _blocking(Calls.delete)
    assign = _blocking(Calls.assign)
    assign_all = _blocking(Calls.assign_all)
    schedule = _blocking(Calls.schedule)
    add_history = _blocking(Calls.add_history)
    observe = _blocking(Calls.observe)
    observe_all = _blocking(Calls.observe_all)
    import_days = _blocking(Calls.import_days)
    import_steps = _blocking(Calls.import_steps)
    export_days = _blocking(Calls.export_days)
    stored_day = _blocking(Calls.stored_day)
    exclude = _blocking(Calls.exclude)
    include = _blocking(Calls.include)
    withdraw = _blocking(Calls.withdraw)
    ate = _blocking(Calls.ate)
    ledger = _blocking(Calls.ledger)
    timeline = _blocking(Calls.timeline)
    profiles = _blocking(Calls.profiles)
    plan = _blocking(Calls.plan)
    alerts = _blocking(Calls.alerts)
    alert_targets = _blocking(Calls.alert_targets)
    add_alert_target = _blocking(Calls.add_alert_target)
    try_alert_target = _blocking(Calls.try_alert_target)
    remove_alert_target = _blocking(Calls.remove_alert_target)
    audit = _blocking(Calls.audit)
    key_info = _blocking(Calls.key_info)
    request = _blocking(Calls.request)


class AsyncClient(Session):
    """The same for asyncio."""

    def _open(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)
        self._asides: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        for task in self._asides:
            task.cancel()
        await asyncio.gather(*self._asides, return_exceptions=True)
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def _run(self, steps: Steps[T]) -> T:
        outcome: Any = None
        while True:
            try:
                step = steps.send(outcome)
            except StopIteration as done:
                value: T = done.value
                return value
            if isinstance(step, Aside):
                self._asides.add(task := asyncio.create_task(self._run(step.steps)))
                task.add_done_callback(self._asides.discard)
                await asyncio.wait([task], timeout=step.wait)
                outcome = task.done()
            elif isinstance(step, float):
                await asyncio.sleep(step)
            else:
                try:
                    outcome = await self._http.request(**step)
                except NETWORK_ERRORS as error:
                    outcome = error

    create = _awaiting(Calls.create)
    experiment = _awaiting(Calls.experiment)
    experiments = _awaiting(Calls.experiments)
    amend = _awaiting(Calls.amend)
    copy = _awaiting(Calls.copy)
    stop = _awaiting(Calls.stop)
    archive = _awaiting(Calls.archive)
    unarchive = _awaiting(Calls.unarchive)
    delete = _awaiting(Calls.delete)
    assign = _awaiting(Calls.assign)
    assign_all = _awaiting(Calls.assign_all)
    schedule = _awaiting(Calls.schedule)
    add_history = _awaiting(Calls.add_history)
    observe = _awaiting(Calls.observe)
    observe_all = _awaiting(Calls.observe_all)
    import_days = _awaiting(Calls.import_days)
    import_steps = _awaiting(Calls.import_steps)
    export_days = _awaiting(Calls.export_days)
    stored_day = _awaiting(Calls.stored_day)
    exclude = _awaiting(Calls.exclude)
    include = _awaiting(Calls.include)
    withdraw = _awaiting(Calls.withdraw)
    ate = _awaiting(Calls.ate)
    ledger = _awaiting(Calls.ledger)
    timeline = _awaiting(Calls.timeline)
    profiles = _awaiting(Calls.profiles)
    plan = _awaiting(Calls.plan)
    alerts = _awaiting(Calls.alerts)
    alert_targets = _awaiting(Calls.alert_targets)
    add_alert_target = _awaiting(Calls.add_alert_target)
    try_alert_target = _awaiting(Calls.try_alert_target)
    remove_alert_target = _awaiting(Calls.remove_alert_target)
    audit = _awaiting(Calls.audit)
    key_info = _awaiting(Calls.key_info)
    request = _awaiting(Calls.request)
