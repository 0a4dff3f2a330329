"""What a module of routes needs: a router, the scopes, the service and the usual parameters.

router = new_router("plans")

@router.post("/experiments/{id}/plan", max_body_size=8 * MIB, responses=declares(NotFoundError))
async def plan(name: ExperimentId, request: Request, service: Service, caller: Reader) -> Plan:
    return await service.heavy.run(make_plan, await request.body())
"""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BeforeValidator
from pydantic_core import from_json

from dayflip import errors
from dayflip.api.access import Caller
from dayflip.api.bodies import SMALL_BODY
from dayflip.api.problems import declares
from dayflip.api.service import ExperimentService
from dayflip.fields import Name
from dayflip.storage.keys import Scope

MAX_CONTAINERS = 250_000
"""Arrays, objects and keys in a JSON body. Each costs a hundred times its bytes once parsed."""


class _Needs(HTTPBearer):
    """The front has already checked the key; as an HTTPBearer, this puts it in the spec."""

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
    """The front routes on the path as it was sent, so that an encoded slash stays in a name."""
    return unquote(segment)


Reader = Annotated[Caller, Depends(_Needs("read"))]
Writer = Annotated[Caller, Depends(_Needs("write"))]
Admin = Annotated[Caller, Depends(_Needs("admin"))]
Service = Annotated[ExperimentService, Depends(_service)]

ExperimentId = Annotated[Name, BeforeValidator(decoded), Path(alias="id", examples=["pricing"])]
Offset = Annotated[int, Query(ge=0, le=10**9, description="How many rows to skip.")]
Limit = Annotated[int, Query(ge=1, le=500, description="The most rows to return.")]


def parse_json(body: bytes) -> Any:
    """NaN gets through, so that validation can name the field that holds it."""
    if sum(map(body.count, b"[{:")) > MAX_CONTAINERS:
        raise errors.TooLargeError(
            f"The body has over {MAX_CONTAINERS} arrays, objects and keys; send it in parts."
        )
    try:
        return from_json(body)
    except ValueError as error:
        raise errors.InvalidError(f"The body is not valid JSON: {error}.") from None


class _JsonRoute(APIRoute):
    """Reads a declared body as JSON within limits, whatever `curl -d` has labelled it."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            # Ignoring `?dry_run=true` or `?immediate=true` would do what the caller did not mean.
            if request.scope["query_string"]:
                raise errors.InvalidError("This route takes no query; put it in the JSON body.")
            headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
            request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
            parsed = Request(request.scope, request.receive)
            body, service = await parsed.body(), await _service(request)
            async with service.parsed.share(len(body) if len(body) > SMALL_BODY else 0):
                if body:
                    parsed._json = parse_json(body)
                return await handle(parsed)

        body = self.body_field and self.body_field.field_info
        return handler if getattr(body, "media_type", "") == "application/json" else handle


def new_router(tag: str) -> APIRouter:
    """A router whose routes declare the errors that any request can meet."""
    usual = declares(
        errors.UnauthorizedError,
        errors.ForbiddenError,
        errors.TooLargeError,
        errors.InvalidError,
        errors.RateLimitedError,
        errors.UnavailableError,
    )
    return APIRouter(tags=[tag], responses=usual, route_class=_JsonRoute)


def json_reply(body: bytes | str, headers: dict[str, str] | None = None) -> Response:
    return Response(body, headers=headers, media_type="application/json")
