"""The current arm as a feature flag, by OpenFeature's remote evaluation protocol (OFREP)."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Literal

from fastapi import Path, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, BeforeValidator, ConfigDict
from pydantic.alias_generators import to_camel

from dayflip.api.flag_context import assignment_asked
from dayflip.api.routing import (
    Route,
    Service,
    Writer,
    decoded,
    json_reply,
    new_router,
    open_to_limited_keys,
)
from dayflip.errors import ConflictError, InvalidError, NotFoundError
from dayflip.experiments.assignments import Assignment
from dayflip.fields import Name

ErrorCode = Literal["FLAG_NOT_FOUND", "INVALID_CONTEXT", "PARSE_ERROR"]
METADATA = {"market", "day", "probability", "starts_at", "ends_at"}


class _Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class EvaluationBody(BaseModel):
    """The context may give the `market`, `at`, `day` and `state` of /assign."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"context": {"day": "2027-01-04"}}]})

    context: dict[str, object] | None = None


class Evaluation(_Message):
    key: str
    value: str
    variant: str
    reason: Literal["SPLIT", "STATIC", "DISABLED"]
    metadata: dict[str, str | float | bool]


class EvaluationFailure(_Message):
    key: str
    error_code: ErrorCode
    error_details: str


class _FlagRoute(Route):
    """Refuses input in the protocol's own form, which is what providers understand."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError:
                # The body has been validated before FastAPI sees it, which leaves only the path.
                return _failure(request, "FLAG_NOT_FOUND", "No experiment can have that name.")
            except (NotFoundError, InvalidError, ConflictError) as error:
                return _failure(request, _code_of(error), error.detail)

        return handler


router = new_router("OpenFeature", _FlagRoute)


@router.post(
    "/ofrep/v1/evaluate/flags/{key:path}",
    responses={400: {"model": EvaluationFailure}, 404: {"model": EvaluationFailure}},
)
@open_to_limited_keys
async def evaluate_flag(
    key: Annotated[Name, BeforeValidator(decoded), Path(examples=["pricing"])],
    service: Service,
    caller: Writer,
    body: EvaluationBody | None = None,
) -> Evaluation:
    """A string flag named after the experiment, whose value is the name of the arm to run."""
    caller.must_cover([key])
    experiment = await service.experiment(key, through_outage=True)
    asked = assignment_asked(experiment, (body and body.context) or {})
    answer = await service.assign(key, asked.market, asked.day, asked.state, asked.at)
    period = Assignment.model_validate_json(answer.body)
    return Evaluation(
        key=key,
        value=period.arm,
        variant=period.arm,
        # A provider may answer DISABLED with the application's default, which would undo a rollout.
        reason="SPLIT" if period.enrolled else "STATIC" if period.action else "DISABLED",
        metadata=period.model_dump(mode="json", include=METADATA),
    )


def _code_of(error: NotFoundError | InvalidError | ConflictError) -> ErrorCode:
    if isinstance(error, NotFoundError) and error.field == "experiment":
        return "FLAG_NOT_FOUND"
    return (
        "INVALID_CONTEXT" if error.field or not isinstance(error, InvalidError) else "PARSE_ERROR"
    )


def _failure(request: Request, code: ErrorCode, details: str) -> Response:
    key = decoded(request.path_params["key"])
    failure = EvaluationFailure(key=key, error_code=code, error_details=details)
    reply = json_reply(failure.model_dump_json(by_alias=True))
    reply.status_code = 404 if code == "FLAG_NOT_FOUND" else 400
    return reply
