"""The calls that read an experiment's results, and plan a new one."""

from pathlib import Path
from typing import Any

from dayflip.analysis.results import Profiles, Result, TimelinePoint
from dayflip.client.calls import BaseCalls, path_of
from dayflip.client.days import FILE_SECONDS
from dayflip.client.frames import Frame, query_of, upload_of
from dayflip.client.sending import Steps
from dayflip.experiments.assignments import LedgerRow
from dayflip.experiments.records import Timeline
from dayflip.planning.goal import PlanReply


class ResultCalls(BaseCalls):
    def ate(
        self,
        experiment: str,
        level: float = 0.95,
        market: str | None = None,
        *,
        min_version: int = 0,
    ) -> Steps[Result]:
        """The result. It includes all that this client has stored, whichever replica answers."""
        query = self._view(experiment, market, min_version, level=level)
        return self._call(Result, "GET", "/ate", params={"experiment": experiment, **query})

    def ledger(self, experiment: str, market: str | None = None) -> Steps[list[LedgerRow]]:
        query = self._view(experiment, market)
        return self._pages(LedgerRow, path_of(experiment, "days"), "days", **query)

    def timeline(
        self, experiment: str, level: float = 0.95, market: str | None = None
    ) -> Steps[list[TimelinePoint]]:
        path, query = path_of(experiment, "timeline"), self._view(experiment, market, level=level)
        return (yield from self._call(Timeline, "GET", path, params=query)).points

    def profiles(self, experiment: str, market: str | None = None) -> Steps[Profiles]:
        query = self._view(experiment, market)
        return self._call(Profiles, "GET", path_of(experiment, "profiles"), params=query)

    def plan(self, /, source: Frame | str | Path | bytes, **options: Any) -> Steps[PlanReply]:
        """How long a test needs, from a frame or file of history, with the route's options."""
        sent = {"params": query_of(options), "content": upload_of(source), "timeout": FILE_SECONDS}
        return self._call(PlanReply, "POST", "/plan", **sent)
