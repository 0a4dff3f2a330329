"""An experiment day by day: the ledger, the timeline, the profiles, and single days."""

from typing import Annotated

from fastapi import Query, Response

from dayflip.analysis.results import Profiles
from dayflip.api.bodies import DayName, ExclusionBody, LedgerQuery, LevelQuery, ViewQuery
from dayflip.api.problems import declares
from dayflip.api.routing import Admin, ExperimentId, Reader, Service, json_reply, new_router
from dayflip.api.service import ExperimentService
from dayflip.errors import ConflictError, NotFoundError
from dayflip.experiments import observing, reading
from dayflip.experiments.readout import Readout
from dayflip.experiments.records import Coverage, LedgerPage, StoredDay, Timeline, paging
from dayflip.fields import Name

router = new_router("days")
router.responses |= declares(NotFoundError, ConflictError)


@router.get("/experiments/{id}/days", response_model=LedgerPage)
async def ledger(
    name: ExperimentId, query: Annotated[LedgerQuery, Query()], service: Service, caller: Reader
) -> Response:
    """Every assigned day, in day order."""
    page = query.market, query.offset, query.limit
    return json_reply(await service.analysed(name, query.min_version, _ledger, *page))


@router.get("/experiments/{id}/coverage")
async def coverage(name: ExperimentId, service: Service, caller: Reader) -> Coverage:
    """Which days each market has values for, and which it awaits: what a pipeline must send."""
    return await service.read(reading.coverage, name)


@router.get("/experiments/{id}/timeline", response_model=Timeline)
async def timeline(
    name: ExperimentId, query: Annotated[LevelQuery, Query()], service: Service, caller: Reader
) -> Response:
    """The estimate and both intervals after each day."""
    chosen = query.level, query.market
    return json_reply(await service.analysed(name, query.min_version, _timeline, *chosen))


@router.get("/experiments/{id}/profiles", response_model=Profiles)
async def profiles(
    name: ExperimentId, query: Annotated[ViewQuery, Query()], service: Service, caller: Reader
) -> Response:
    """Each arm's mean reward through the day."""
    return json_reply(
        await service.analysed(name, query.min_version, Readout.profiles, query.market)
    )


@router.get("/experiments/{id}/days/{day}")
async def stored_day(
    name: ExperimentId, day: DayName, service: Service, caller: Reader, market: Name | None = None
) -> StoredDay:
    """One day's values, and those that corrections replaced."""
    return await service.read(reading.stored_day, name, market, day)


@router.post("/experiments/{id}/days/{day}/exclude")
async def exclude(
    name: ExperimentId, day: DayName, body: ExclusionBody, service: Service, caller: Admin
) -> StoredDay:
    """Leave a day out. /ate then also gives the result with it, as `without_exclusions`."""
    return await _set_excluded(service, name, day, body, caller.name, excluded=True)


@router.post("/experiments/{id}/days/{day}/include")
async def include(
    name: ExperimentId, day: DayName, body: ExclusionBody, service: Service, caller: Admin
) -> StoredDay:
    """Put an excluded day back."""
    return await _set_excluded(service, name, day, body, caller.name, excluded=False)


@router.post("/experiments/{id}/days/{day}/withdraw")
async def withdraw(
    name: ExperimentId, day: DayName, body: ExclusionBody, service: Service, caller: Admin
) -> StoredDay:
    """Take back a mistaken day, of history or assigned. Its values and its draw stay on record."""
    await service.change(
        observing.withdraw, name, body.market, day, caller.name, reason=body.reason
    )
    return await service.read(reading.stored_day, name, body.market, day)


async def _set_excluded(
    service: ExperimentService,
    name: str,
    day: DayName,
    body: ExclusionBody,
    actor: str,
    *,
    excluded: bool,
) -> StoredDay:
    await service.change(
        observing.set_excluded, name, body.market, day, actor, excluded=excluded, reason=body.reason
    )
    return await service.read(reading.stored_day, name, body.market, day)


def _ledger(analysis: Readout, market: str | None, offset: int, limit: int) -> LedgerPage:
    rows = analysis.ledger(market)
    return LedgerPage(days=list(rows[offset : offset + limit]), **paging(len(rows), offset, limit))


def _timeline(analysis: Readout, level: float, market: str | None) -> Timeline:
    return Timeline(points=analysis.timeline(level, market))
