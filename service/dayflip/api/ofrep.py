"""The day's arm as a feature flag, by OpenFeature's remote evaluation protocol (OFREP)."""

from typing import Annotated, Literal

from fastapi import Path, Response
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from dayflip.api.bodies import AssignBody
from dayflip.api.routing import Service, Writer, decoded, json_reply, new_router
from dayflip.errors import ConflictError, InvalidError, NotFoundError
from dayflip.experiments.assignments import Assignment
from dayflip.fields import Name

router = new_router("OpenFeature")


class _Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class EvaluationBody(BaseModel):
    """The context's `market`, `day` and `state` are those of /assign; the rest is ignored."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"context": {"day": "2027-01-04"}}]})

    context: dict[str, object] = {}


class Evaluation(_Message):
    key: str
    value: str
    variant: str
    reason: Literal["SPLIT", "DISABLED"]
    metadata: dict[str, str | float | bool]


class EvaluationFailure(_Message):
    key: str
    error_code: Literal["FLAG_NOT_FOUND", "INVALID_CONTEXT"]
    error_details: str


@router.post(
    "/ofrep/v1/evaluate/flags/{key:path}",
    response_model=Evaluation,
    responses={400: {"model": EvaluationFailure}, 404: {"model": EvaluationFailure}},
)
async def evaluate_flag(
    key: Annotated[Name, BeforeValidator(decoded), Path(examples=["pricing"])],
    service: Service,
    caller: Writer,
    body: EvaluationBody | None = None,
) -> Evaluation | Response:
    """A string flag named after the experiment, whose value is `control` or `treatment`."""
    context = body.context if body else {}
    chosen = {name: context.get(name) for name in ("market", "day", "state")}
    try:
        asked = AssignBody.model_validate({"experiment": key, **chosen})
        answer = await service.assign(key, asked.market, asked.day, asked.state)
    except ValidationError as error:
        return _failure(key, InvalidError.of(error.errors()))
    except (NotFoundError, InvalidError, ConflictError) as error:
        return _failure(key, error)
    day = Assignment.model_validate_json(answer.body)
    return Evaluation(
        key=key,
        value=day.arm,
        variant=day.arm,
        reason="SPLIT" if day.enrolled else "DISABLED",
        metadata={"market": day.market, "day": str(day.day), "probability": day.probability},
    )


def _failure(key: str, error: NotFoundError | InvalidError | ConflictError) -> Response:
    unknown = isinstance(error, NotFoundError) and error.field == "experiment"
    failure = EvaluationFailure(
        key=key,
        error_code="FLAG_NOT_FOUND" if unknown else "INVALID_CONTEXT",
        error_details=error.detail,
    )
    reply = json_reply(failure.model_dump_json(by_alias=True))
    reply.status_code = 404 if unknown else 400
    return reply
