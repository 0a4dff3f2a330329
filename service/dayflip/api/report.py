"""An experiment's report."""

from typing import Annotated
from urllib.parse import quote

from fastapi import Query, Response

from dayflip.api.bodies import LevelQuery
from dayflip.api.problems import declares
from dayflip.api.routing import ExperimentId, Reader, Service, new_router
from dayflip.errors import ConflictError, NotFoundError
from dayflip.report.experiment import contents_of, report_of

router = new_router("days")
router.responses |= declares(NotFoundError, ConflictError)


@router.get(
    "/experiments/{id}/report",
    response_class=Response,
    responses={200: {"content": {"text/html": {"schema": {"type": "string"}}}}},
)
async def report(
    name: ExperimentId, query: Annotated[LevelQuery, Query()], service: Service, caller: Reader
) -> Response:
    """The result as one HTML file with no scripts, to keep or to send on."""
    info = (await service.experiment(name, query.min_version)).info()
    contents = await service.analysed(name, info.version, contents_of, query.level, query.market)
    html = await service.heavy.run(report_of, info, contents)
    filename = quote("-".join(filter(None, (name, query.market, "report.html"))), safe="")
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{filename}"}
    return Response(html, headers=headers, media_type="text/html")
