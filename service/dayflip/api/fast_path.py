"""What every request passes first, in bare ASGI: access, limits, metrics and the log.

Small calls to the three routes of the daily loop go from here straight to their handlers, since
FastAPI's routing and injection take several times as long as a remembered answer.
"""

from collections.abc import Awaitable, Callable
from functools import lru_cache
from time import perf_counter
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from fastapi import FastAPI, Response
from pydantic import ValidationError
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from dayflip.api import loop
from dayflip.api.access import Caller, Gate
from dayflip.api.bodies import SMALL_BODY, AssignBody, AteQuery, ObserveBody
from dayflip.api.lanes import busy
from dayflip.api.problems import problem, too_long
from dayflip.api.routing import parse_json
from dayflip.api.service import MIB, ExperimentService
from dayflip.api.telemetry import log
from dayflip.errors import DayflipError, InvalidError
from dayflip.storage import keys

PLAIN_TEXT = b"content-type", b"text/plain; charset=utf-8"
BODIES_IN_HAND = 128 * MIB
"""Bytes of larger bodies that one worker holds at once."""
OPEN_PATHS, OPEN_FOLDER = ("/healthz", "/readyz", "/"), "/static/"
"""Served without a key: the health checks, and the dashboard's page and assets, with no data."""


class Shortcut(NamedTuple):
    scope: keys.Scope
    parse: Callable[[bytes], Any]
    handle: Callable[[Any, ExperimentService, Caller], Awaitable[Response]]


@lru_cache(128)
def _assign_body(body: bytes) -> AssignBody:
    return AssignBody.model_validate(parse_json(body))


def _observe_body(body: bytes) -> ObserveBody:
    return ObserveBody.model_validate(parse_json(body))


@lru_cache(128)
def _ate_query(query: bytes) -> AteQuery:
    return AteQuery.model_validate(dict(parse_qsl(query.decode("latin-1"), True)))


SHORTCUTS = {
    ("POST", "/assign"): Shortcut("write", _assign_body, loop.assign),
    ("POST", "/observe"): Shortcut("write", _observe_body, loop.observe),
    ("GET", "/ate"): Shortcut("read", _ate_query, loop.ate),
}


class FastPath:
    def __init__(self, app: FastAPI, service: ExperimentService, gate: Gate) -> None:
        self.app, self._service, self._gate = app, service, gate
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
        if status != 429 and (status >= 400 or (method == "POST" and not _is_assignment(route))):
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
        if method in ("GET", "HEAD") and (path in OPEN_PATHS or path.startswith(OPEN_FOLDER)):
            return await self._route(scope, receive, send)
        address = (scope.get("client") or ("",))[0]
        caller = scope["dayflip.caller"] = await self._gate.admit(headers, address)
        small = int(headers.get(b"content-length", 0)) <= SMALL_BODY
        query = scope["query_string"]
        unusual = b"transfer-encoding" in headers or (query and method == "POST")
        if unusual or not (shortcut and small):
            return await self._route(scope, receive, send)
        caller.needs(shortcut.scope)
        try:
            asked = shortcut.parse(query if method == "GET" else await _body(receive))
        except ValidationError as error:
            raise InvalidError.of(error.errors()) from None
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
