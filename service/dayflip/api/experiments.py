"""An experiment's life, from its creation to its deletion, and the audit trail."""

from typing import Annotated

from fastapi import Query

from dayflip.analysis.results import Result
from dayflip.api.bodies import AmendBody, CopyBody, StopBody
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
from dayflip.experiments.records import AuditPage, ExperimentInfo, ExperimentPage, paging
from dayflip.fields import Name

router = new_router("experiments")


@router.post("/experiments", status_code=201, responses=declares(ConflictError))
async def create_experiment(config: Config, service: Service, caller: Admin) -> ExperimentInfo:
    made = await service.write(lifecycle.create, config, caller.name, visible=caller.experiments)
    return await service.info(made, caller.experiments)


@router.get("/experiments")
@open_to_limited_keys
async def list_experiments(
    service: Service,
    caller: Reader,
    offset: Offset = 0,
    limit: Limit = 50,
    results: Annotated[bool, Query(description="Add each one's /ate, as `result`.")] = False,
    archived: Annotated[bool, Query(description="List the archived ones instead.")] = False,
    search: Annotated[
        str | None, Query(max_length=100, pattern=r"^[^\x00]*$", description="Part of the id.")
    ] = None,
) -> ExperimentPage:
    """Newest first."""
    found, total = await service.read(
        reading.experiments, offset, limit, caller.experiments, archived=archived, search=search
    )
    infos = []
    for one in found:
        result = None
        if results:
            reply = await service.result(one.id, one.version, 0.95, None, caller.experiments)
            result = Result.model_validate_json(reply)
        infos.append(one.model_copy(update={"result": result}))
    return ExperimentPage(experiments=infos, **paging(total, offset, limit))


@router.get("/experiments/{id}", responses=declares(NotFoundError))
async def get_experiment(name: ExperimentId, service: Service, caller: Reader) -> ExperimentInfo:
    return await service.info(await service.experiment(name), caller.experiments)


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
    return await service.info(stopped, caller.experiments)


@router.patch("/experiments/{id}", responses=declares(NotFoundError, ConflictError))
async def amend_experiment(
    name: ExperimentId, body: AmendBody, service: Service, caller: Admin
) -> ExperimentInfo:
    """Change settings, on record. After the first draw, only those that leave the draws alone."""
    amended = await service.change(
        lifecycle.amend,
        name,
        caller.name,
        body.changes(),
        reason=body.reason,
        visible=caller.experiments,
    )
    return await service.info(amended, caller.experiments)


@router.post(
    "/experiments/{id}/copy", status_code=201, responses=declares(NotFoundError, ConflictError)
)
async def copy_experiment(
    name: ExperimentId, body: CopyBody, service: Service, caller: Admin
) -> ExperimentInfo:
    """Create an experiment with this one's settings and history, and draws of its own."""
    made = await service.write(
        lifecycle.copy,
        name,
        caller.name,
        body.changes(),
        history=body.history,
        visible=caller.experiments,
    )
    return await service.info(made, caller.experiments)


@router.post("/experiments/{id}/archive", responses=declares(NotFoundError, ConflictError))
async def archive_experiment(name: ExperimentId, service: Service, caller: Admin) -> ExperimentInfo:
    """Leave a stopped experiment out of the list. It still answers every call."""
    archived = await service.change(lifecycle.set_archived, name, caller.name, archived=True)
    return await service.info(archived, caller.experiments)


@router.post("/experiments/{id}/unarchive", responses=declares(NotFoundError))
async def unarchive_experiment(
    name: ExperimentId, service: Service, caller: Admin
) -> ExperimentInfo:
    restored = await service.change(lifecycle.set_archived, name, caller.name, archived=False)
    return await service.info(restored, caller.experiments)


@router.delete(
    "/experiments/{id}", status_code=204, responses=declares(NotFoundError, ConflictError)
)
async def delete_experiment(
    name: ExperimentId,
    service: Service,
    caller: Admin,
    confirm: Annotated[Name | None, Query(description="The id, if it holds any days.")] = None,
) -> None:
    """Erase an experiment for good. Its audit trail remains."""
    await service.change(lifecycle.delete, name, caller.name, confirm=confirm)


@router.get("/audit", responses=declares(NotFoundError))
@open_to_limited_keys
async def audit_trail(
    service: Service,
    caller: Admin,
    experiment: Name | None = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> AuditPage:
    """Who created, amended, stopped, revised or deleted what, and who made or revoked keys."""
    if experiment:
        caller.must_cover([experiment])
    return await service.read(reading.audit_trail, experiment, offset, limit, caller.experiments)
