"""`POST /analyze`."""

from functools import partial
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import Field

from dayflip.api import jobs
from dayflip.api.files import within_limits
from dayflip.api.routing import Reader, Service, new_router, open_to_limited_keys
from dayflip.api.uploads import TABLES_BODY, uploaded
from dayflip.standalone.options import Options
from dayflip.standalone.result import FinishedTest
from dayflip.tables.layout import MAX_UPLOAD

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
    options = Options.model_construct(query.model_fields_set - {"format"}, **dict(query))
    job = partial(jobs.analyze, *await uploaded(request), options, html=query.format == "html")
    content = await within_limits(service, job)
    return Response(content, media_type=MEDIA_TYPES[query.format])
