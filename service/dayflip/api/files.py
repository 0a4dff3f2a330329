"""Uploads and exports. They run in another process, so they hold up no other route."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, TypeVar
from urllib.parse import quote

from fastapi import Depends, Query, Request, Response
from fastapi.responses import FileResponse

from dayflip.api import jobs
from dayflip.api.pools import ProcessDiedError
from dayflip.api.problems import declares
from dayflip.api.routing import ExperimentId, Reader, Service, Writer, new_router
from dayflip.api.service import ExperimentService
from dayflip.api.uploads import BINARY, TABLES_BODY, uploaded
from dayflip.errors import ConflictError, NotFoundError, TooLargeError
from dayflip.experiments.records import Imported
from dayflip.storage.database import Database
from dayflip.tables.layout import MAX_UPLOAD, ExportOptions, ImportOptions

T = TypeVar("T")

MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}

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
    job = partial(jobs.import_days, _opener(service), name, file, options, caller.name, covariates)
    imported = await within_limits(service, job)
    # The write was another process's, so this worker has yet to see it.
    await service.experiment(name, imported.version)
    return imported


def _scratch_file() -> Iterator[Path]:
    """It lasts until the reply has been sent."""
    with TemporaryDirectory(prefix="dayflip-") as folder:
        yield Path(folder, "export")


@router.get(
    "/experiments/{id}/export",
    response_class=Response,
    responses={200: {"content": {kind: {"schema": BINARY} for kind in MEDIA_TYPES.values()}}},
)
async def export_days(
    name: ExperimentId,
    options: Annotated[ExportOptions, Query()],
    service: Service,
    caller: Reader,
    file: Annotated[Path, Depends(_scratch_file)],
) -> Response:
    """The ledger, its periods, or the trajectories in the form that an import reads."""
    await service.experiment(name)
    # Through a file, since copying a large export in memory would pause /assign.
    await within_limits(service, partial(jobs.export_days, _opener(service), name, options, file))
    filename = quote(f"{name}-{options.what}.{options.format}", safe="")
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{filename}"}
    return FileResponse(file, headers=headers, media_type=MEDIA_TYPES[options.format])


async def within_limits(service: ExperimentService, job: Callable[[], T]) -> T:
    """A file's own account of its size may be false, so the process that unpacks it is capped."""
    try:
        return await service.heavy.run(jobs.capped, job)
    except (MemoryError, ProcessDiedError) as error:
        raise TooLargeError(
            f"The file needs over {jobs.MAX_MEMORY_GIB} GiB of memory or {jobs.MAX_CPU_SECONDS} s"
            " of work. Take it in parts, by date or by market."
        ) from error


def _opener(service: ExperimentService) -> Callable[[], Database]:
    url = service.database.engine.url.render_as_string(hide_password=False)
    return partial(Database, url, service.database.timeout)
