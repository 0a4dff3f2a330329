"""What an orchestrator and a monitor ask."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from dayflip.api.problems import declares
from dayflip.api.routing import Reader, Service, new_router
from dayflip.errors import UnavailableError

checks = APIRouter(tags=["operations"])
router = new_router("operations")


@checks.get("/healthz")
async def alive() -> dict[str, str]:
    """Liveness: the process answers. It needs neither a key nor the database."""
    return {"status": "ok"}


@checks.get("/readyz", responses=declares(UnavailableError))
async def ready(service: Service) -> dict[str, str]:
    """Readiness: the database answers too. It needs no key."""
    await service.lookups.run(service.database.ping)
    return {"status": "ok"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(service: Service, caller: Reader) -> Response:
    """Prometheus metrics."""
    return Response(service.metrics.text(), media_type=CONTENT_TYPE_LATEST)
