"""What a module of routes needs: a router, the scopes, the service and the usual parameters.

router = new_router("plans")

@router.post("/experiments/{id}/plan", max_body_size=8 * MIB, responses=declares(NotFoundError))
async def plan(name: ExperimentId, request: Request, service: Service, caller: Reader) -> Plan:
    return await service.heavy.run(make_plan, await request.body())
"""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Annotated, Any, TypeVar, get_type_hints
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel, BeforeValidator

from dayflip import errors
from dayflip.api.access import Caller
from dayflip.api.bodies import SMALL_BODY
from dayflip.api.parsing import parse_body
from dayflip.api.problems import declares
from dayflip.api.service import ExperimentService
from dayflip.fields import Name
from dayflip.storage.keys import Scope

Endpoint = Callable[..., Coroutine[Any, Any, Any]]
E = TypeVar("E", bound=Endpoint)

JSON_TYPE = b"content-type", b"application/json"
_OPEN_TO_LIMITED_KEYS: set[Endpoint] = set()


class _Needs(HTTPBearer):
    """The fast path has already checked the key; as an HTTPBearer, this puts it in the spec."""

    def __init__(self, scope: Scope) -> None:
        super().__init__(scheme_name="key", description="From `dayflip keys create`.")
        self.scope = scope

    async def __call__(self, request: Request) -> Caller:  # type: ignore[override]
        caller: Caller = request.scope["dayflip.caller"]
        caller.needs(self.scope)
        return caller


async def _service(request: Request) -> ExperimentService:
    service: ExperimentService = request.app.state.service
    return service


def decoded(segment: str) -> str:
    """Routing is on the path as it was sent, so that an encoded slash stays in a name."""
    return unquote(segment)


Reader = Annotated[Caller, Depends(_Needs("read"))]
Writer = Annotated[Caller, Depends(_Needs("write"))]
Admin = Annotated[Caller, Depends(_Needs("admin"))]
Service = Annotated[ExperimentService, Depends(_service)]

ExperimentId = Annotated[Name, BeforeValidator(decoded), Path(alias="id", examples=["pricing"])]
Offset = Annotated[int, Query(ge=0, le=10**9, description="How many rows to skip.")]
Limit = Annotated[int, Query(ge=1, le=500, description="The most rows to return.")]


def open_to_limited_keys(endpoint: E) -> E:
    """Marks a route that reads no stored experiment, or that heeds `caller.experiments` itself."""
    _OPEN_TO_LIMITED_KEYS.add(endpoint)
    return endpoint


def _checking_experiments(endpoint: Endpoint) -> Endpoint:
    """Refuse a limited key unless the request names experiments, and only those of the key.

    A route is thus closed to such keys until its author says otherwise, and cannot forget them.
    """
    kinds = get_type_hints(endpoint, include_extras=True)
    if "caller" not in kinds:
        raise TypeError(f"{endpoint.__name__} must take a `caller`: a Reader, Writer or Admin.")
    if endpoint in _OPEN_TO_LIMITED_KEYS:
        return endpoint
    in_path = [name for name, kind in kinds.items() if kind == ExperimentId]

    @wraps(endpoint)
    async def checked(**given: Any) -> Any:
        caller: Caller = given["caller"]
        if caller.experiments is not None:
            models = [value for value in given.values() if isinstance(value, BaseModel)]
            named = [getattr(one, field, None) for one in models for field in ("experiment", "id")]
            named += [given[name] for name in in_path]
            caller.must_cover([name for name in named if name is not None] or None)
        return await endpoint(**given)

    return checked


class _ParsedRequest(Request):
    """Hands FastAPI the body that `parse_body` has read."""

    parsed: Any

    async def json(self) -> Any:
        return self.parsed


class Route(APIRoute):
    """Checks a limited key's experiments, and reads a JSON body within the limits."""

    def __init__(self, path: str, endpoint: Endpoint, **options: Any) -> None:
        super().__init__(path, _checking_experiments(endpoint), **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, declared = super().get_route_handler(), self.body_field
        if not declared or getattr(declared.field_info, "media_type", "") != "application/json":
            return handle
        [needs] = [one.call for one in self.dependant.dependencies if isinstance(one.call, _Needs)]

        async def handler(request: Request) -> Response:
            await needs(request)
            scope = request.scope
            headers = [pair for pair in scope["headers"] if pair[0] != b"content-type"]
            scope["headers"] = [*headers, JSON_TYPE]
            request = _ParsedRequest(scope, request.receive)
            body, service = await request.body(), await _service(request)
            async with service.parsed.share(len(body) if len(body) > SMALL_BODY else 0):
                kind = declared.field_info.annotation
                request.parsed = parse_body(kind, body, scope["query_string"])
                return await handle(request)

        return handler


def new_router(tag: str, route_class: type[Route] = Route) -> APIRouter:
    """A router whose routes declare the errors that any request can meet."""
    usual = declares(
        errors.UnauthorizedError,
        errors.ForbiddenError,
        errors.TooLargeError,
        errors.InvalidError,
        errors.RateLimitedError,
        errors.UnavailableError,
    )
    return APIRouter(tags=[tag], responses=usual, route_class=route_class)


class _JsonReply(Response):
    """Starlette's own way to the same headers takes a twentieth of a repeated /assign."""

    def __init__(self, body: bytes, headers: dict[str, str]) -> None:
        self.status_code, self.background, self.body = 200, None, body
        self.raw_headers = [JSON_TYPE, (b"content-length", b"%d" % len(body))]
        for name, value in headers.items():
            self.raw_headers.append((name.encode(), value.encode()))


def json_reply(body: bytes | str, headers: dict[str, str] | None = None) -> Response:
    return _JsonReply(body if isinstance(body, bytes) else body.encode(), headers or {})
