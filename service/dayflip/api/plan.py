"""`POST /plan`."""

from functools import partial
from typing import Annotated

from fastapi import Query, Request

from dayflip.api import jobs
from dayflip.api.files import within_limits
from dayflip.api.routing import Reader, Service, new_router, open_to_limited_keys
from dayflip.api.uploads import TABLES_BODY, uploaded
from dayflip.planning.goal import PlanOptions, PlanReply
from dayflip.tables.layout import MAX_UPLOAD

router = new_router("files")


@router.post("/plan", max_body_size=MAX_UPLOAD, openapi_extra=TABLES_BODY)
@open_to_limited_keys
async def plan(
    query: Annotated[PlanOptions, Query()], request: Request, service: Service, caller: Reader
) -> PlanReply:
    """How many days a test needs, and at which period, from a history file. Nothing is stored.

    A year of one market takes some seconds. In a URL, a lift of 3% is `0.03` or `3%25`.
    """
    return await within_limits(service, partial(jobs.plan, *await uploaded(request), query))
