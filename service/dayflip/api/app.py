"""The application that a worker serves."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from importlib.metadata import version

from fastapi import FastAPI

from dayflip.api import (
    alerts,
    analyze,
    background,
    days,
    experiments,
    files,
    health,
    key,
    loop,
    ofrep,
    ope,
    plan,
    problems,
    report,
)
from dayflip.api.access import Authenticator
from dayflip.api.fast_path import FastPath
from dayflip.api.service import MIB, ExperimentService
from dayflip.dashboard import routes as dashboard
from dayflip.settings import ServerSettings


def create_app(settings: ServerSettings) -> FastPath:
    """The database's schema must be up to date."""
    service = ExperimentService(settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with background.running(service) if settings.watch else nullcontext():
            yield
        service.close()

    app = FastAPI(
        title="dayflip",
        summary="Switchback experiments for markets that cannot split their users.",
        version=version("dayflip"),
        lifespan=lifespan,
        max_body_size=MIB,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        # These pages would run a CDN's scripts in the origin that holds the dashboard's key.
        docs_url=None,
        redoc_url=None,
        # Its records of failed validation would hold the input, and so a seed.
        telemetry={"logs": False},
    )
    app.state.service = service
    problems.install(app)
    app.include_router(loop.router)
    app.include_router(experiments.router)
    app.include_router(days.router)
    app.include_router(report.router)
    app.include_router(ofrep.router)
    app.include_router(files.router)
    app.include_router(plan.router)
    app.include_router(analyze.router)
    app.include_router(ope.router)
    app.include_router(alerts.router)
    app.include_router(key.router)
    app.include_router(health.checks)
    app.include_router(health.router)
    app.include_router(dashboard.router)
    return FastPath(app, service, Authenticator(service, settings.rate_limit))
