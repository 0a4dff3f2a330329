"""`POST /ope`. The body is parsed and scored in another process, so it holds up no other route."""

from typing import Annotated, Literal, TypeVar

from fastapi import Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json

from dayflip.api.routing import Reader, Service, json_reply, new_router, open_to_limited_keys
from dayflip.api.service import MIB
from dayflip.errors import InvalidError, TooLargeError

MAX_BODY = 32 * MIB
MAX_ARRAYS = 2_500_000
MAX_STEPS = 1_000_000
MAX_EPISODE = 10_000
MAX_CELLS = 20_000_000
"""The Q model has an entry for each action at each distinct step and state."""

T = TypeVar("T")
Many = Annotated[list[T], Field(fail_fast=True)]
Label = Annotated[str, Field(max_length=64)]
ByAction = Many[Many[float]] | Many[Many[Many[float]]]

router = new_router("off-policy evaluation")


class OpeBody(BaseModel):
    """The arguments of `dayflip.ope.evaluate`. Each episode is a list, of its own length."""

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        json_schema_extra={
            "examples": [
                {
                    "states": [[0, 1], [0, 1], [0]],
                    "actions": [[0, 1], [1, 0], [1]],
                    "rewards": [[0, 2], [1, 0.5], [1]],
                    "propensities": [[0.5, 0.5], [0.5, 0.5], [0.5]],
                    "target": [[0.2, 0.8], [0.5, 0.5]],
                }
            ]
        },
    )

    # Whole numbers are read as floats because dataframe libraries often write 1 as 1.0.
    states: Many[Many[float]] | Many[Many[Label]] = Field(
        description="Whole numbers from 0, or names if the policies are given by step.",
        union_mode="left_to_right",
    )
    actions: Many[Many[float]] = Field(description="Whole numbers from 0.")
    rewards: Many[Many[float | None]]
    propensities: Many[Many[float | None]] = Field(
        description="The logging policy's probability of each logged action."
    )
    target: ByAction = Field(
        description="Probabilities: [state][action] or [episode][step][action]."
    )
    baseline: ByAction | Literal["logged"] | None = Field(
        None, description="A second policy, to get the difference with its interval."
    )
    q: ByAction | None = Field(None, description="The target's Q model; cross-fitted if absent.")
    baseline_q: ByAction | None = None
    lengths: Many[int] | None = Field(None, description="Each episode's steps, if it is padded.")
    gamma: float = 1.0
    estimators: Many[Label] | None = Field(None, description="All nine if absent.")
    level: float = 0.95
    average_rewards: bool = False


class OpeEstimate(BaseModel):
    value: float | None
    se: float | None
    ci: tuple[float, float] | None
    ess: float | None = Field(description="The effective number of episodes.")
    unsupported: float | None = Field(description="The target's share of actions never logged.")
    warnings: list[str]


class OpeReply(BaseModel):
    """`baseline` and `difference` are present if the request has a baseline."""

    estimates: dict[str, OpeEstimate]
    recommended: str
    logged: float = Field(description="The logging policy's own mean return.")
    level: float
    episodes: int
    steps: int
    baseline: dict[str, OpeEstimate] | None = None
    difference: dict[str, OpeEstimate] | None = None


@router.post(
    "/ope",
    response_model=OpeReply,
    max_body_size=MAX_BODY,
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": OpeBody.model_json_schema()}},
        }
    },
)
@open_to_limited_keys
async def evaluate_policy(request: Request, service: Service, caller: Reader) -> Response:
    """Estimate a policy's mean return from logs. Nothing is stored.

    For a log past the limits of size, use `dayflip ope`.
    """
    return json_reply(await service.heavy.run(answer, await request.body()))


def answer(content: bytes) -> bytes:
    from dayflip import ope

    given = dict(_parsed(content))
    if given["baseline"] is not None:
        return to_json(ope.compare(**given).to_dict())
    del given["baseline"], given["baseline_q"]
    return to_json(ope.evaluate(**given).to_dict())


def _parsed(content: bytes) -> OpeBody:
    _within(sum(map(content.count, b"[{:")), MAX_ARRAYS, "arrays")
    try:
        body = OpeBody.model_validate_json(content)
    except ValidationError as error:
        # Each member of a union reports its own fault. The deepest is from the shape intended.
        fault = max(error.errors(include_input=False)[:20], key=lambda each: len(each["loc"]))
        place = [*fault["loc"][:1], *(part for part in fault["loc"][1:] if isinstance(part, int))]
        raise InvalidError.of([{**fault, "loc": place}]) from None
    if body.baseline_q is not None and not isinstance(body.baseline, list):
        raise InvalidError("`baseline_q` needs a `baseline` policy.", "baseline_q")
    steps, longest = sum(map(len, body.rewards)), max(map(len, body.rewards), default=0)
    _within(steps, MAX_STEPS, "steps")
    _within(longest, MAX_EPISODE, "steps in one episode")
    for policy in (body.target, body.baseline):
        if isinstance(policy, list) and policy and policy[0] and isinstance(policy[0][0], float):
            cells = min(steps, longest * len(policy)) * len(policy[0])
            _within(cells, MAX_CELLS, "combinations of step, state and action")
    return body


def _within(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLargeError(
            f"The request has {count:,} {what}; the limit is {limit:,}. "
            "Save the log to a file and run `dayflip ope` on it."
        )
