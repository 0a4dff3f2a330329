"""Errors as RFC 9457 problem documents, and their place in the OpenAPI spec."""

import json
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY
from starlette.types import Scope

from dayflip.api.telemetry import log
from dayflip.errors import DayflipError, InvalidError, TooLargeError
from dayflip.storage.database import cause_of

MEDIA_TYPE = "application/problem+json"
MAX_DETAIL = 1000
HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause, and the fix.")
    field: str | None = Field(None, description="The input at fault, where there is one.")


def declares(*errors: type[DayflipError]) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {error.status: {"description": error.title, "content": content} for error in errors}


def problem(error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        # The first part of a location is "body", "query" or "path".
        faults = error.errors()[:5]
        error = InvalidError.of([one | {"loc": one["loc"][1:]} for one in faults])
    elif isinstance(error, HTTPException) and error.status_code == HTTPStatus.BAD_REQUEST:
        # Starlette's refusal of a malformed form.
        error = InvalidError(error.detail)
    if isinstance(error, DayflipError):
        if error.status == 503:
            log.warning("unavailable", detail=error.detail, cause=cause_of(error))
        return _document(error.status, error.title, error.detail, error.field)
    if isinstance(error, HTTPException):
        detail = "There is no such route." if error.status_code == 404 else error.detail
        title = HTTPStatus(error.status_code).phrase
        return _document(error.status_code, title, detail, headers=error.headers)
    return _document(500, "Internal error", "This is a fault in dayflip; the server's log has it.")


def too_long(scope: Scope) -> TooLargeError:
    limit = scope[MAX_BODY_SIZE_SCOPE_KEY]
    return TooLargeError(
        f"This route takes a body of at most {limit / 2**20:g} MiB."
        " Send it in parts, or use the command line, which reads large files itself."
    )


def install(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        overran = isinstance(error, HTTPException) and error.status_code == 413
        return problem(too_long(request.scope) if overran else error)

    kinds: Sequence[type[Exception]] = (
        DayflipError,
        RequestValidationError,
        HTTPException,
        Exception,
    )
    for kind in kinds:
        app.add_exception_handler(kind, handle)
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        spec = generate()
        spec["components"]["schemas"]["Problem"] = Problem.model_json_schema()
        return spec

    app.openapi = openapi  # type: ignore[method-assign]


def _document(
    status: int,
    title: str,
    detail: str,
    field: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    body = Problem.model_construct(
        title=title, status=status, detail=detail[:MAX_DETAIL], field=field and field[:MAX_DETAIL]
    )
    # Escaped to ASCII, so that no name quoted in it can fail to encode.
    return Response(json.dumps(dict(body)), status, headers or HEADERS.get(status), MEDIA_TYPE)
