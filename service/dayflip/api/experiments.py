"""Creating, listing and stopping experiments, and the audit trail."""

from typing import Annotated

from fastapi import Query

from dayflip.analysis.results import Result
from dayflip.api.bodies import StopBody
from dayflip.api.problems import declares
from dayflip.api.routing import (
    Admin,
    ExperimentId,
    Limit,
    Offset,
    Reader,
    Service,
    new_router,
    open_to_limited_keys,
)
from dayflip.errors import ConflictError, NotFoundError
from dayflip.experiments import lifecycle, reading
from dayflip.experiments.config import Config
from dayflip.experiments.readout import Readout
from dayflip.experiments.records import AuditPage, ExperimentInfo, ExperimentPage, paging
from dayflip.fields import Name

router = new_router("experiments")


@router.post("/experiments", status_code=201, responses=declares(ConflictError))
async def create_experiment(config: Config, service: Service, caller: Admin) -> ExperimentInfo:
    return (await service.create(config, caller.name)).info()


@router.get("/experiments")
@open_to_limited_keys
async def list_experiments(
    service: Service,
    caller: Reader,
    offset: Offset = 0,
    limit: Limit = 50,
    results: Annotated[bool, Query(description="Add each one's /ate, as `result`.")] = False,
) -> ExperimentPage:
    """Newest first."""
    found, total = await service.read(reading.experiments, offset, limit, caller.experiments)
    infos = []
    for one in found:
        result = None
        if results:
            reply = await service.analysed(one.id, one.version, Readout.result, 0.95, None)
            result = Result.model_validate_json(reply)
        infos.append(one.info().model_copy(update={"result": result}))
    return ExperimentPage(experiments=infos, **paging(total, offset, limit))


@router.get("/experiments/{id}", responses=declares(NotFoundError))
async def get_experiment(name: ExperimentId, service: Service, caller: Reader) -> ExperimentInfo:
    return (await service.experiment(name)).info()


@router.post("/experiments/{id}/stop", responses=declares(NotFoundError))
async def stop_experiment(
    name: ExperimentId, service: Service, caller: Admin, body: StopBody | None = None
) -> ExperimentInfo:
    """End at each market's next boundary, or at once. Late observations still count."""
    body = body or StopBody()
    stopped = await service.change(
        lifecycle.stop,
        name,
        caller.name,
        immediate=body.immediate,
        reason=body.reason,
        serve=body.serve,
    )
    return stopped.info()


@router.get("/audit", responses=declares(NotFoundError))
@open_to_limited_keys
async def audit_trail(
    service: Service,
    caller: Admin,
    experiment: Name | None = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> AuditPage:
    """Who created, stopped, revised or excluded what, and who made or revoked keys."""
    if experiment:
        caller.must_cover([experiment])
    return await service.read(reading.audit_trail, experiment, offset, limit, caller.experiments)
