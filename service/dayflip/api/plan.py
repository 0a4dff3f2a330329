"""`POST /plan`."""

from functools import partial
from typing import Annotated

from fastapi import Query, Request

from dayflip.api.files import within_limits
from dayflip.api.routing import Reader, Service, new_router, open_to_limited_keys
from dayflip.api.uploads import TABLES_BODY, Upload, uploaded
from dayflip.planning.plan import Goal, Plan, make_plan
from dayflip.tables.layout import MAX_CELLS, MAX_UPLOAD, HistoryOptions, Reading

MAX_WORK = 300_000
"""Market-days replayed: about a minute."""

router = new_router("files")


class PlanQuery(HistoryOptions, Goal):
    pass


class PlanReply(Plan):
    reading: Reading


@router.post("/plan", max_body_size=MAX_UPLOAD, openapi_extra=TABLES_BODY)
@open_to_limited_keys
async def plan(
    query: Annotated[PlanQuery, Query()], request: Request, service: Service, caller: Reader
) -> PlanReply:
    """How many days a test needs, by replaying a history file. Nothing is stored.

    A year of one market takes about ten seconds. In a URL, a lift of 3% is `0.03` or `3%25`.
    """
    return await within_limits(service, partial(_plan, await uploaded(request), query))


def _plan(upload: Upload, query: PlanQuery) -> PlanReply:
    from dayflip.tables.events.history import read_any_history
    from dayflip.tables.sources import Source

    source = Source(upload.file, query, max_cells=MAX_CELLS)
    config, series, reading = read_any_history(source, query, upload.covariate_table)
    return PlanReply(**dict(make_plan(config, series, query, max_work=MAX_WORK)), reading=reading)
