"""Uploads and exports. They run in another process, so they hold up no other route."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

from anyio import BrokenWorkerProcess
from fastapi import Query, Request, Response

from dayflip.api.problems import declares
from dayflip.api.routing import ExperimentId, Reader, Service, Writer, new_router
from dayflip.api.service import ExperimentService
from dayflip.api.uploads import TABLES_BODY, uploaded
from dayflip.errors import ConflictError, NotFoundError, TooLargeError, UnavailableError
from dayflip.experiments.records import Imported
from dayflip.storage.database import Database
from dayflip.tables.layout import MAX_UPLOAD, ExportOptions, ImportOptions

T = TypeVar("T")

MAX_MEMORY_GIB = 3
MAX_CPU_SECONDS = 180
MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
BINARY = {"schema": {"type": "string", "format": "binary"}}

router = new_router("files")
router.responses |= declares(NotFoundError, ConflictError)


@router.post("/experiments/{id}/import", max_body_size=MAX_UPLOAD, openapi_extra=TABLES_BODY)
async def import_days(
    name: ExperimentId,
    options: Annotated[ImportOptions, Query()],
    request: Request,
    service: Service,
    caller: Writer,
) -> Imported:
    """Store the days in a long-form file, all or none. Sending it again changes nothing.

    Days that were assigned become observations, and days before the experiment history.
    """
    await service.experiment(name)
    file, covariates = await uploaded(request)
    job = partial(_import, _opener(service), name, file, options, caller.name, covariates)
    imported = await within_limits(service, job)
    # The write was another process's, so this worker has yet to see it.
    await service.experiment(name, imported.version)
    return imported


@router.get(
    "/experiments/{id}/export",
    response_class=Response,
    responses={200: {"content": dict.fromkeys(MEDIA_TYPES.values(), BINARY)}},
)
async def export_days(
    name: ExperimentId, options: Annotated[ExportOptions, Query()], service: Service, caller: Reader
) -> Response:
    """The ledger, its periods, or the trajectories in the form that an import reads."""
    await service.experiment(name)
    content = await within_limits(service, partial(_export, _opener(service), name, options))
    filename = quote(f"{name}-{options.what}.{options.format}", safe="")
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{filename}"}
    return Response(content, headers=headers, media_type=MEDIA_TYPES[options.format])


async def within_limits(service: ExperimentService, job: Callable[[], T]) -> T:
    """A file's own account of its size may be false, so the process that unpacks it is capped."""
    try:
        return await service.heavy.run(_capped, job)
    except (MemoryError, UnavailableError) as error:
        if not isinstance(error.__cause__, BrokenWorkerProcess) and type(error) is UnavailableError:
            raise
        raise TooLargeError(
            f"The file needs over {MAX_MEMORY_GIB} GiB of memory or {MAX_CPU_SECONDS} s of work."
            " Take it in parts, by date or by market."
        ) from error


def _capped(job: Callable[[], T]) -> T:
    os.environ.setdefault("POLARS_MAX_THREADS", "2")
    with _limits():
        return job()


@contextmanager
def _limits() -> Iterator[None]:
    if sys.platform != "linux":
        yield
        return
    import resource

    data = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    caps = {
        resource.RLIMIT_DATA: data + MAX_MEMORY_GIB * 2**30,
        resource.RLIMIT_CPU: int(sum(os.times()[:2])) + MAX_CPU_SECONDS,
        resource.RLIMIT_CORE: 0,
    }
    before = {kind: resource.getrlimit(kind) for kind in caps}
    for kind, (soft, hard) in before.items():
        if soft == resource.RLIM_INFINITY or soft > caps[kind]:
            resource.setrlimit(kind, (caps[kind], hard))
    try:
        yield
    finally:
        for kind, limits in before.items():
            resource.setrlimit(kind, limits)


def _opener(service: ExperimentService) -> Callable[[], Database]:
    url = service.database.engine.url.render_as_string(hide_password=False)
    return partial(Database, url, service.database.timeout)


def _import(open_database: Callable[[], Database], *arguments: Any) -> Imported:
    from dayflip.experiments.importing import import_file

    with closing(open_database()) as database:
        return import_file(database, *arguments)


def _export(open_database: Callable[[], Database], name: str, options: ExportOptions) -> bytes:
    from dayflip.experiments.exporting import export_file

    with closing(open_database()) as database:
        return export_file(database, name, options)
