"""Running the application in one worker or several."""

import gc
import os
import sys
from contextlib import closing
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits
from uvicorn.supervisors import Multiprocess

from dayflip.api.protocol import HttpProtocol
from dayflip.api.telemetry import SHARED_METRICS, configure_logs, log
from dayflip.errors import ForbiddenError
from dayflip.settings import ServerSettings, is_loopback
from dayflip.storage.database import Database
from dayflip.storage.keys import list_keys
from dayflip.storage.schema import migrate

GRACE = 20
"""Seconds that requests in hand get to finish after SIGTERM."""


@dataclass(frozen=True)
class Worker:
    """Builds the application inside a worker's process."""

    settings: ServerSettings

    def __call__(self) -> ASGIApp:
        from dayflip.api.app import create_app

        configure_logs()
        app = create_app(self.settings)
        # The matrices are small, and more threads would only take cores from /assign.
        threadpool_limits(1)
        # How long the event loop may wait for the GIL while a thread is fitting a model.
        sys.setswitchinterval(0.0005)
        # A full collection pauses every request, so spare it the libraries' objects.
        gc.freeze()
        # At the default of 700, the requests in hand alone set off one collection after another.
        # Full collections stay as frequent as by default, since only they free an old analysis.
        gc.set_threshold(10_000, 2, 2)
        return app


def http_config(app: Any, settings: ServerSettings, **options: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=HttpProtocol,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=settings.keep_alive,
        timeout_graceful_shutdown=GRACE,
        timeout_worker_healthcheck=30,
        **options,
    )


def serve(settings: ServerSettings, host: str, port: int, workers: int) -> None:
    """Bring the schema up to date, then serve until SIGTERM or SIGINT."""
    configure_logs()
    with closing(Database(settings.database_url, settings.database_timeout)) as database:
        before, after = migrate(database)
        keyed = bool(list_keys(database))
    if before != after:
        log.info("migrated", before=before, after=after)
    if not keyed and not is_loopback(host):
        raise ForbiddenError(
            f"Listening on {host!r} with no key would let anyone change your experiments."
            " Run `dayflip keys create` first."
        )
    config = http_config(
        Worker(settings), settings, factory=True, host=host, port=port, workers=workers
    )
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    log.info("serving", url=url, host=host, port=port, workers=workers, keys=keyed)
    if workers == 1:
        uvicorn.Server(config).run()
        return
    with TemporaryDirectory(prefix="dayflip-metrics-") as folder:
        os.environ[SHARED_METRICS] = folder
        Multiprocess(config, sockets=[config.bind_socket()]).run()
