"""What an orchestrator and a monitor ask."""

import asyncio
from contextlib import suppress

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from dayflip.alerts import gauges
from dayflip.api.problems import declares
from dayflip.api.routing import Reader, Service, new_router, open_to_limited_keys
from dayflip.errors import UnavailableError

checks = APIRouter(tags=["operations"])
router = new_router("operations")


@checks.get("/healthz")
async def alive() -> dict[str, str]:
    """Liveness: the process answers. It needs neither a key nor the database."""
    return {"status": "ok"}


@checks.get("/readyz", responses=declares(UnavailableError))
async def ready(service: Service) -> dict[str, str]:
    """Readiness: the database answers too, and is not read-only. It needs no key."""
    await service.lookups.run(service.database.ping)
    return {"status": "ok"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
@open_to_limited_keys
async def metrics(service: Service, caller: Reader) -> Response:
    """Prometheus metrics: the server's requests, and where each experiment stands."""
    text = service.metrics.text()
    # The requests' metrics are most wanted when the database is down.
    with suppress(UnavailableError, TimeoutError):
        async with asyncio.timeout(service.settings.database_timeout):
            text += await service.read(gauges.text, caller.experiments)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
