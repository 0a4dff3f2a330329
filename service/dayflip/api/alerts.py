"""Where alerts go, and what has been sent."""

from typing import Annotated

import httpx
from fastapi import Path

from dayflip.alerts import delivery, messages, targets
from dayflip.alerts.addresses import checked_addresses
from dayflip.alerts.records import AlertPage, Attempt, NewTarget, Targets, TargetSettings
from dayflip.api.problems import declares
from dayflip.api.routing import (
    Admin,
    Limit,
    Offset,
    Reader,
    Service,
    new_router,
    open_to_limited_keys,
)
from dayflip.errors import ConflictError, NotFoundError
from dayflip.fields import Name
from dayflip.storage import outbox

router = new_router("alerts")

TargetId = Annotated[Name, Path(examples=["1a2b3c4d"])]


@router.post("/alerts/targets", status_code=201, responses=declares(ConflictError))
@open_to_limited_keys
async def add_target(body: TargetSettings, service: Service, caller: Admin) -> NewTarget:
    """Send alerts to a URL from now on. The reply has the secret; no reply ever has the URL."""
    if body.experiments is None and caller.experiments is not None:
        body = body.model_copy(update={"experiments": sorted(caller.experiments)})
    caller.must_cover(body.experiments)
    await checked_addresses(httpx.URL(body.url), service.settings.alert_networks)
    return await service.write(targets.add, body, caller.name)


@router.get("/alerts/targets")
@open_to_limited_keys
async def list_targets(service: Service, caller: Admin) -> Targets:
    found = await service.read(targets.all_targets)
    return Targets(targets=[one for one in found if caller.covers(one.experiments)])


@router.delete("/alerts/targets/{target}", status_code=204, responses=declares(NotFoundError))
@open_to_limited_keys
async def remove_target(target: TargetId, service: Service, caller: Admin) -> None:
    """Alerts that are still to be sent to it are dropped."""
    found, _ = await service.read(targets.find, target)
    caller.must_cover(found.experiments)
    await service.write(targets.remove, found, caller.name)


@router.post("/alerts/targets/{target}/test", responses=declares(NotFoundError))
@open_to_limited_keys
async def try_target(target: TargetId, service: Service, caller: Admin) -> Attempt:
    """Send one signed message now, and say how it went. It is not stored or retried."""
    found, destination = await service.read(targets.find, target)
    caller.must_cover(found.experiments)
    error = await service.sender.send(destination, outbox.new_id(), messages.trial())
    return Attempt(delivered=error is None, error=error)


@router.get("/alerts")
@open_to_limited_keys
async def list_alerts(
    service: Service,
    caller: Reader,
    experiment: Name | None = None,
    offset: Offset = 0,
    limit: Limit = 100,
) -> AlertPage:
    """The last 30 days' alerts, newest first, with how their delivery stands."""
    if experiment:
        caller.must_cover([experiment])
    chosen = [experiment] if experiment else caller.experiments
    return await service.read(delivery.page, chosen, offset, limit)
