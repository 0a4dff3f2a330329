"""Clients of the service: `Client`, and `AsyncClient` with the same methods to await.

Each call is written once, in `dayflip.calls`; a client only sends its requests and pauses.
"""

import asyncio
from collections.abc import Callable, Coroutine
from functools import wraps
from time import sleep
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx

from dayflip.client.calls import Calls, Session, TodaysArm
from dayflip.client.sending import Steps

__all__ = ["AsyncClient", "Client", "TodaysArm"]

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    call: Callable[Concatenate[Calls, P], Steps[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(call)
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        steps = call(self._calls, *args, **kwargs)
        outcome: Any = None
        while True:
            try:
                step = steps.send(outcome)
            except StopIteration as done:
                value: T = done.value
                return value
            try:
                if isinstance(step, float):
                    sleep(step)
                else:
                    outcome = self._http.request(**step)
            except httpx.RequestError as error:
                outcome = error

    return method


def _awaiting(
    call: Callable[Concatenate[Calls, P], Steps[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @wraps(call)
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        steps = call(self._calls, *args, **kwargs)
        outcome: Any = None
        while True:
            try:
                step = steps.send(outcome)
            except StopIteration as done:
                value: T = done.value
                return value
            try:
                if isinstance(step, float):
                    await asyncio.sleep(step)
                else:
                    outcome = await self._http.request(**step)
            except httpx.RequestError as error:
                outcome = error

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

    create = _blocking(Calls.create)
    experiment = _blocking(Calls.experiment)
    experiments = _blocking(Calls.experiments)
    stop = _blocking(Calls.stop)
    add_history = _blocking(Calls.add_history)
    assign = _blocking(Calls.assign)
    assign_all = _blocking(Calls.assign_all)
    observe = _blocking(Calls.observe)
    observe_all = _blocking(Calls.observe_all)
    ate = _blocking(Calls.ate)
    ledger = _blocking(Calls.ledger)
    timeline = _blocking(Calls.timeline)
    profiles = _blocking(Calls.profiles)
    stored_day = _blocking(Calls.stored_day)
    exclude = _blocking(Calls.exclude)
    include = _blocking(Calls.include)
    audit = _blocking(Calls.audit)
    request = _blocking(Calls.request)


class AsyncClient(Session):
    """The same for asyncio."""

    def _open(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    create = _awaiting(Calls.create)
    experiment = _awaiting(Calls.experiment)
    experiments = _awaiting(Calls.experiments)
    stop = _awaiting(Calls.stop)
    add_history = _awaiting(Calls.add_history)
    assign = _awaiting(Calls.assign)
    assign_all = _awaiting(Calls.assign_all)
    observe = _awaiting(Calls.observe)
    observe_all = _awaiting(Calls.observe_all)
    ate = _awaiting(Calls.ate)
    ledger = _awaiting(Calls.ledger)
    timeline = _awaiting(Calls.timeline)
    profiles = _awaiting(Calls.profiles)
    stored_day = _awaiting(Calls.stored_day)
    exclude = _awaiting(Calls.exclude)
    include = _awaiting(Calls.include)
    audit = _awaiting(Calls.audit)
    request = _awaiting(Calls.request)
