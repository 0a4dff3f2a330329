"""`POST /analyze`."""

from functools import partial
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import Field

from dayflip.api.files import within_limits
from dayflip.api.routing import Reader, Service, new_router, open_to_limited_keys
from dayflip.api.uploads import TABLES_BODY, Upload, uploaded
from dayflip.standalone.options import Options
from dayflip.standalone.result import FinishedTest
from dayflip.tables.layout import MAX_CELLS, MAX_UPLOAD

MEDIA_TYPES = {"json": "application/json", "html": "text/html"}

router = new_router("files")


class AnalyzeQuery(Options):
    format: Literal["json", "html"] = Field("json", description="The result, or the report.")


@router.post(
    "/analyze",
    max_body_size=MAX_UPLOAD,
    openapi_extra=TABLES_BODY,
    response_model=FinishedTest,
    responses={200: {"content": {"text/html": {"schema": {"type": "string"}}}}},
)
@open_to_limited_keys
async def analyze(
    query: Annotated[AnalyzeQuery, Query()], request: Request, service: Service, caller: Reader
) -> Response:
    """The result of a finished test whose arms were assigned elsewhere. Nothing is stored."""
    content = await within_limits(service, partial(_analyze, await uploaded(request), query))
    return Response(content, media_type=MEDIA_TYPES[query.format])


def _analyze(upload: Upload, query: AnalyzeQuery) -> str:
    from dayflip.standalone.analyze import analyze_table

    result = analyze_table(upload.file, query, upload.covariate_table, max_cells=MAX_CELLS)
    return result.to_html() if query.format == "html" else result.model_dump_json()
