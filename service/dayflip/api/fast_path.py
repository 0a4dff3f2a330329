"""What every request passes first, in bare ASGI: access, limits, metrics and the log.

Small calls to the three routes of the daily loop go from here straight to their handlers, since
FastAPI's routing and injection take several times as long as a remembered answer.
"""

from collections.abc import Awaitable, Callable
from functools import lru_cache, partial
from time import perf_counter
from typing import Any, NamedTuple

from fastapi import FastAPI, Response
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from dayflip.api import loop
from dayflip.api.access import Authenticator, Caller
from dayflip.api.bodies import SMALL_BODY, AssignBody, AteQuery, ObserveBody
from dayflip.api.parsing import parse_body, validated
from dayflip.api.pools import busy
from dayflip.api.problems import problem, too_long
from dayflip.api.service import MIB, ExperimentService
from dayflip.api.telemetry import log
from dayflip.errors import DayflipError
from dayflip.storage.keys import Scope as KeyScope

PLAIN_TEXT = b"content-type", b"text/plain; charset=utf-8"
READING = "GET", "HEAD"
BODIES_IN_HAND = 128 * MIB
"""Bytes of larger bodies that one worker holds at once."""
OPEN_PATHS, OPEN_FOLDER = ("/healthz", "/readyz", "/"), "/static/"
"""Served without a key: the health checks, and the dashboard's page and assets, with no data."""


class Shortcut(NamedTuple):
    scope: KeyScope
    parse: Callable[[bytes, bytes], Any]
    """Takes the body and the query."""
    handle: Callable[[Any, ExperimentService, Caller], Awaitable[Response]]


def _parse_ate(body: bytes, query: bytes) -> Any:
    return validated(AteQuery, dict(QueryParams(query)))


SHORTCUTS = {
    ("POST", "/assign"): Shortcut("write", partial(parse_body, AssignBody), loop.assign),
    ("POST", "/observe"): Shortcut("write", partial(parse_body, ObserveBody), loop.observe),
    # Parsing a query would add a third to a repeated answer.
    ("GET", "/ate"): Shortcut("read", lru_cache(128)(_parse_ate), loop.ate),
}


class FastPath:
    def __init__(self, app: FastAPI, service: ExperimentService, keys: Authenticator) -> None:
        self.app, self._service, self._keys = app, service, keys
        self._in_hand = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = perf_counter(), 0
        method, path = scope["method"], scope["raw_path"].decode("latin-1")
        scope["path"], shortcut = path, SHORTCUTS.get((method, path))

        async def reply(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._serve(scope, receive, reply, shortcut)
        except ClientDisconnect:
            return None
        except Exception as error:
            if not isinstance(error, DayflipError):
                log.error("failed", method=method, path=path, exc_info=error)
            if not status:
                await problem(error)(scope, receive, reply)
        seconds = perf_counter() - started
        route = path if shortcut else getattr(scope.get("route"), "path", "other")
        self._service.metrics.observe(method, route, status, seconds)
        # Successful reads and assignments are too many to log, and so is a flood.
        if status != 429 and (
            status >= 400 or (method not in READING and not _is_assignment(route))
        ):
            caller = scope.get("dayflip.caller")
            log.info(
                "request",
                method=method,
                path=path[:300],
                status=status,
                ms=round(1000 * seconds, 1),
                caller=caller and caller.name,
            )
        return None

    async def _serve(
        self, scope: Scope, receive: Receive, send: Send, shortcut: Shortcut | None
    ) -> None:
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        if method in READING and (path in OPEN_PATHS or path.startswith(OPEN_FOLDER)):
            return await self._route(scope, receive, send)
        address = (scope.get("client") or ("",))[0]
        caller = await self._keys.admit(headers, address, for_an_arm=_is_assignment(path))
        scope["dayflip.caller"] = caller
        small = int(headers.get(b"content-length", 0)) <= SMALL_BODY
        if b"transfer-encoding" in headers or not (shortcut and small):
            return await self._route(scope, receive, send)
        caller.needs(shortcut.scope)
        asked = shortcut.parse(await _body(receive), scope["query_string"])
        caller.must_cover([asked.experiment])
        response = await shortcut.handle(asked, self._service, caller)
        return await response(scope, receive, send)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        held = 0

        async def metered() -> Message:
            nonlocal held
            message = await receive()
            size = len(message.get("body", b""))
            held += size
            self._in_hand += size
            if held > SMALL_BODY and self._in_hand > BODIES_IN_HAND:
                raise busy()
            return message

        replaced = False

        async def as_problem(message: Message) -> None:
            # Starlette refuses a long body in plain text, and does not say what the limit is.
            nonlocal replaced
            if message.get("status") == 413 and PLAIN_TEXT in message["headers"]:
                replaced = True
                await problem(too_long(scope))(scope, receive, send)
            elif not replaced:
                await send(message)

        try:
            await self.app(scope, metered, as_problem)
        finally:
            self._in_hand -= held


def _is_assignment(route: str) -> bool:
    return route == "/assign" or route.startswith("/ofrep/")


async def _body(receive: Receive) -> bytes:
    body: bytes = b""
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += bytes(message.get("body", b""))
        if not message.get("more_body"):
            return body
