"""One request of the clients: its body, its retries, and the error in its reply."""

import random
from collections.abc import Generator, Mapping
from datetime import date, timedelta, tzinfo
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

import httpx
import numpy as np
import orjson
from pydantic import BaseModel, ValidationError
from socksio import SOCKSError

from dayflip.errors import DayflipError, InvalidError, RateLimitedError, UnavailableError
from dayflip.fields import duration_of

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)
Steps = Generator["dict[str, Any] | float | Aside", Any, T]
"""Yields requests to send, which are answered with their outcome, seconds to pause, and asides."""

ERRORS = {error.status: error for error in DayflipError.__subclasses__()}
OUTAGES = UnavailableError, RateLimitedError
WAITING_SHARE = 0.02
"""A caller waits for an aside for this share of the time since it last did, so that one which
asks seldom gets fresh news."""
NETWORK_ERRORS = httpx.RequestError, SOCKSError
"""httpx lets through what a SOCKS proxy's garbled or broken-off reply raises."""
NEVER_SENT = httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout


class Aside(NamedTuple):
    """Steps that go on in the background. The answer is whether they ended within `wait`."""

    steps: Steps[None]
    wait: float


class Patience(NamedTuple):
    timeout: float
    retries: int
    max_pause: float = 5.0
    repeatable: bool = True
    """Whether the request is safe to send again when it may have taken effect."""


def send(
    url: str, method: str, path: str, patience: Patience, options: dict[str, Any]
) -> Steps[httpx.Response]:
    request = {"method": method, "url": path, "timeout": patience.timeout} | options
    if "json" in request:
        request["content"] = _encoded(request.pop("json"))
        request["headers"] = {"Content-Type": "application/json", **options.get("headers", {})}
    attempt = 0
    while True:
        reply: httpx.Response | Exception = yield request
        pause = random.uniform(0.05, 0.15) * 3**attempt
        if isinstance(reply, Exception):
            error: DayflipError = UnavailableError(
                f"Cannot reach dayflip at {url}: {str(reply) or type(reply).__name__}."
            )
            again = patience.repeatable or isinstance(reply, NEVER_SENT)
        elif reply.is_success:
            return reply
        else:
            error = _error_in(reply)
            again = reply.status_code == 429 or (patience.repeatable and reply.status_code > 500)
            if (asked := reply.headers.get("Retry-After", "")).isdecimal():
                pause += int(asked)
        if not again or attempt >= patience.retries:
            raise error
        attempt += 1
        yield min(pause, patience.max_pause)


def _encoded(body: Any) -> bytes:
    try:
        return orjson.dumps(plain(body))
    except TypeError as error:
        raise InvalidError(f"This cannot be sent as JSON: {error}.") from None


def plain(value: Any) -> Any:
    """In JSON's types. orjson writes NaN as null, a missing step, but an infinity too."""
    if isinstance(value, Decimal):
        value = float(value)
    if isinstance(value, timedelta):
        return duration_of(value / timedelta(minutes=1))
    if isinstance(value, tzinfo):
        return str(value)
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, date):
        # orjson refuses subclasses, such as pandas' Timestamp.
        return value.isoformat()
    if hasattr(value, "__array__"):
        # Not asarray, which would send the numbers under a mask.
        value = np.asanyarray(value).tolist()
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [x if type(x) is float and abs(x) != np.inf else plain(x) for x in value]
    if isinstance(value, float) and abs(value) == np.inf:
        raise InvalidError("A value is infinite; send a number, or None for a missing step.")
    return value


def _error_in(reply: httpx.Response) -> DayflipError:
    kind = (
        UnavailableError if reply.is_server_error else ERRORS.get(reply.status_code, DayflipError)
    )
    # A gateway may answer in the service's place, with any body at all.
    try:
        problem = _Problem.model_validate_json(reply.content)
    except ValidationError:
        return kind(f"The server answered {reply.status_code} {reply.reason_phrase}.")
    return kind(problem.detail, problem.field)


class _Problem(BaseModel):
    detail: str
    field: str | None = None


def parsed(model: type[Model], reply: httpx.Response) -> Model:
    """A success that is not dayflip's, such as a proxy's sign-in page, counts as an outage."""
    try:
        # A newer server may add fields, even to settings, which otherwise refuse unknown ones.
        return model.model_validate_json(reply.content, extra="ignore")
    except ValidationError:
        raise UnavailableError(
            f"The reply from {reply.url.host} is not one of dayflip's. Check the URL, any proxy,"
            " and that the server and the client are of the same version."
        ) from None
