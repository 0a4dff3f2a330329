"""The daily loop: assign, observe, and read the effect."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import Query, Response

from dayflip.analysis.results import Result
from dayflip.api.bodies import (
    DAYS_BODY,
    AssignAllBody,
    AssignBody,
    AteQuery,
    DaysBody,
    ObserveBody,
    ScheduleBody,
)
from dayflip.api.problems import declares
from dayflip.api.routing import ExperimentId, Reader, Service, Writer, json_reply, new_router
from dayflip.api.service import ExperimentService
from dayflip.errors import ConflictError, NotFoundError
from dayflip.experiments import assigning, observing
from dayflip.experiments.assignments import Assignment, Schedule
from dayflip.experiments.records import DAY_ENDS, Assignments, Receipt
from dayflip.experiments.rules.drawing import instant

router = new_router("daily loop")
router.responses |= declares(NotFoundError, ConflictError)


@router.post("/assign", response_model=Assignment)
async def assign(body: AssignBody, service: Service, caller: Writer) -> Response:
    """The arm to run now, at an instant, or on a day. A period always gets the same answer."""
    answer = await service.assign(body.experiment, body.market, body.day, body.state, body.at)
    return json_reply(answer.body, {DAY_ENDS: answer.day_ends})


@router.post("/observe", response_model=Receipt, max_body_size=DAYS_BODY)
async def observe(body: ObserveBody, service: Service, caller: Writer) -> Response:
    """Report an assigned day. Sending the same values again changes nothing."""
    name, report = body.experiment, body.report()
    if body.revise:
        # It rebuilds the market's statistics, which is too slow to share a commit with others.
        receipt = await service.change(observing.record, name, [report], caller.name, revise=True)
    else:
        receipt = await service.observe(observing.Observation(name, report, caller.name))
    return json_reply(receipt.model_dump_json())


@router.get("/ate", response_model=Result)
async def ate(query: Annotated[AteQuery, Query()], service: Service, caller: Reader) -> Response:
    """The effect of treatment, with its intervals, the verdict and any warnings."""
    return json_reply(
        await service.result(
            query.experiment, query.min_version, query.level, query.market, caller.experiments
        )
    )


@router.post("/experiments/{id}/assign")
async def assign_all(
    name: ExperimentId, service: Service, caller: Writer, body: AssignAllBody | None = None
) -> Assignments:
    """Assign in every market at once."""
    body, experiment = body or AssignAllBody(), await service.experiment(name)
    config, at = experiment.config, instant(body.day, body.at, datetime.now(UTC))
    states = {config.market_id(market): state for market, state in body.states.items()}
    wanted = {experiment.place(one, body.day, at): states.get(one) for one in config.clocks}
    return Assignments(assignments=await service.draw(assigning.assign, name, wanted, at))


@router.post("/experiments/{id}/schedule", response_model=Schedule)
async def schedule(
    name: ExperimentId, body: ScheduleBody, service: Service, caller: Writer
) -> Response:
    """Draw these days for good, and give their periods. /assign will agree with them."""
    drawn = await service.draw(assigning.schedule, name, body.first, body.last, body.market)
    return json_reply(drawn.model_dump_json())


@router.post("/experiments/{id}/observe", max_body_size=DAYS_BODY)
async def observe_all(
    name: ExperimentId, body: DaysBody, service: Service, caller: Writer
) -> Receipt:
    """Report many assigned days, of any markets."""
    return await _record(service, name, body, caller.name, "observed")


@router.post("/experiments/{id}/history", max_body_size=DAYS_BODY)
async def add_history(
    name: ExperimentId, body: DaysBody, service: Service, caller: Writer
) -> Receipt:
    """Add days from before the experiment, all under control, to sharpen its result."""
    return await _record(service, name, body, caller.name, "history")


async def _record(
    service: ExperimentService, name: str, body: DaysBody, actor: str, kind: observing.Kind
) -> Receipt:
    reports = [day.report(body.market) for day in body.days]
    return await service.change(
        observing.record, name, reports, actor, kind=kind, revise=body.revise, dry_run=body.dry_run
    )
