"""The calls that store days, correct them and read them back."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pydantic import ValidationError

from dayflip.client.calls import BaseCalls, given, path_of
from dayflip.client.frames import Frame, as_polars, is_frame, query_of, upload_of
from dayflip.client.sending import Steps
from dayflip.design.instants import When
from dayflip.design.trajectory import Columns
from dayflip.errors import InvalidError, TooLargeError
from dayflip.experiments.records import Imported, Receipt, StoredDay
from dayflip.tables.layout import ImportOptions

if TYPE_CHECKING:
    import polars as pl

    from dayflip.tables.sources import Steps as StepTable

Stored = TypeVar("Stored", bound=Receipt)

FILE_SECONDS = 600
"""How long to wait for a route that takes or makes a file. The server handles one at a time."""


class DayCalls(BaseCalls):
    def observe(
        self,
        experiment: str,
        day: When,
        trajectory: Columns | Frame,
        market: str | None = None,
        *,
        arm: str | None = None,
        revise: bool = False,
    ) -> Steps[Receipt]:
        """Report a day, as a frame or as columns by name. None or NaN is a missing step."""
        day = yield from self._day(experiment, day, market)
        if is_frame(trajectory):
            import polars as pl

            from dayflip.client.one_day import has_timestamps

            if has_timestamps(trajectory := as_polars(trajectory)):
                frame = trajectory.with_columns(arm=pl.lit(arm)) if arm else trajectory
                return (yield from self._import_day(experiment, day, frame, market, revise))
        [report] = yield from self._reports(experiment, [(day, trajectory, market)])
        body = report | given(experiment=experiment, arm=arm, revise=revise)
        return (yield from self._store(Receipt, "/observe", json=body))

    def observe_all(
        self,
        experiment: str,
        day: When,
        trajectories: Mapping[str, Columns | Frame] | Frame,
        *,
        arms: Mapping[str, str] | None = None,
        revise: bool = False,
    ) -> Steps[Receipt]:
        """Report a day of several markets, all or nothing. Both mappings are by market.

        One frame with a column of markets, and perhaps one of arms, can stand in for both.
        """
        if is_frame(trajectories):
            if arms:
                raise InvalidError("With one frame, give the arms in its column `arm`.", "arms")
            day = yield from self._day(experiment, day, None)
            return (yield from self._import_day(experiment, day, trajectories, None, revise))
        sent = [(day, trajectory, market) for market, trajectory in trajectories.items()]
        reports = yield from self._reports(experiment, sent)
        days = [one | given(arm=(arms or {}).get(one["market"])) for one in reports]
        body = {"days": days, "revise": revise}
        return (yield from self._store(Receipt, path_of(experiment, "observe"), json=body))

    def add_history(
        self,
        experiment: str,
        days: Iterable[tuple[When, Columns | Frame]] | Mapping[When, Columns | Frame] | Frame,
        market: str | None = None,
        *,
        revise: bool = False,
    ) -> Steps[Receipt]:
        """Store days from before the test: a frame of timestamped rows, or (day, data) pairs."""
        if is_frame(days) or isinstance(days, str | Path):
            options: dict[str, Any] = {"kind": "history", "market": market, "revise": revise}
            return (yield from self.import_days(experiment, days, **options))
        pairs = days.items() if isinstance(days, Mapping) else days
        sent = [(when, trajectory, market) for when, trajectory in pairs]
        rows = yield from self._reports(experiment, sent, history=True)
        body = {"days": rows, "revise": revise}
        return (yield from self._store(Receipt, path_of(experiment, "history"), json=body))

    def import_days(
        self,
        /,
        experiment: str,
        source: Frame | str | Path | bytes,
        *,
        covariate_table: Frame | str | Path | bytes = None,
        progress: Callable[[float], object] = lambda share: None,
        **options: Any,
    ) -> Steps[Imported]:
        """Store the days of a frame, a file or an Ibis table. `options` are `dayflip import`'s.

        Orders, and whatever is too large to upload, are made into steps here, and only those go.
        """
        query, info = query_of(options), (yield from self.experiment(experiment))
        if not (info.events or "events" in query or covariate_table is not None):
            # A file that fits may still unpack to more than the server takes.
            with suppress(TooLargeError):
                return (yield from self._import(experiment, upload_of(source), query))
        from dayflip.tables.sources import Source, read_steps

        try:
            stated = ImportOptions(**query)
        except ValidationError as error:
            raise InvalidError.of(error.errors()) from None
        rows = Source(source, stated, progress=progress)
        steps = read_steps(
            rows, info, stated.renamed(info.columns), covariate_table, launch=info.first_day
        )
        storing = stated.model_dump(include={"kind", "revise", "dry_run"}, exclude_defaults=True)
        return (yield from self.import_steps(experiment, steps, **storing))

    def import_steps(
        self, /, experiment: str, steps: "StepTable", **options: Any
    ) -> Steps[Imported]:
        """Store what `dayflip.tables.sources.read_steps` made, in as many uploads as it needs."""
        from dayflip.client.steps import as_one, uploads_of

        files, query, replies = uploads_of(steps), steps.options | options, []
        # Each upload is a commit of its own, so find any refusal before the first.
        for file in files if len(files) > 1 and not options.get("dry_run") else ():
            yield from self._import(experiment, file, query | {"dry_run": True})
        for file in files:
            reply = yield from self._import(experiment, file, query)
            replies.append(reply)
        return as_one(replies, steps)

    def export_days(
        self,
        experiment: str,
        what: Literal["ledger", "periods", "trajectories"] = "ledger",
        market: str | None = None,
    ) -> Steps["pl.DataFrame"]:
        """The ledger, its periods, or every stored step in the form that `import_days` reads."""
        import polars as pl

        query = given(what=what, market=market, format="parquet")
        path = path_of(experiment, "export")
        reply = yield from self.request("GET", path, params=query, timeout=FILE_SECONDS)
        return pl.read_parquet(reply.content)

    def stored_day(self, experiment: str, day: When, market: str | None = None) -> Steps[StoredDay]:
        """A day's values, and those that corrections replaced."""
        path = path_of(experiment, "days", (yield from self._day(experiment, day, market)))
        stored = yield from self._call(StoredDay, "GET", path, params=given(market=market))
        return self._noted(experiment, stored)

    def exclude(
        self, experiment: str, day: When, reason: str, market: str | None = None
    ) -> Steps[StoredDay]:
        """Leave a day out of the result, on record."""
        return self._correct("exclude", experiment, day, reason, market)

    def include(
        self, experiment: str, day: When, reason: str, market: str | None = None
    ) -> Steps[StoredDay]:
        """Put an excluded day back."""
        return self._correct("include", experiment, day, reason, market)

    def withdraw(
        self, experiment: str, day: When, reason: str, market: str | None = None
    ) -> Steps[StoredDay]:
        """Take back a day that was stored or assigned by mistake, on record."""
        return self._correct("withdraw", experiment, day, reason, market)

    def _correct(
        self, how: str, experiment: str, day: When, reason: str, market: str | None
    ) -> Steps[StoredDay]:
        path = path_of(experiment, "days", (yield from self._day(experiment, day, market)), how)
        body = {"reason": reason, "market": market}
        return self._noted(experiment, (yield from self._call(StoredDay, "POST", path, json=body)))

    def _reports(
        self,
        experiment: str,
        sent: list[tuple[When, Columns | Frame, str | None]],
        *,
        history: bool = False,
    ) -> Steps[list[dict[str, Any]]]:
        """Each day, its data and its market, as the routes take them."""
        reports, info = [], None
        for when, trajectory, market in sent:
            day, arm = (yield from self._day(experiment, when, market)), None
            if is_frame(trajectory):
                from dayflip.client.one_day import read_day

                info = info or (yield from self.experiment(experiment))
                trajectory, arms = read_day(as_polars(trajectory), info, day, market)
                # A report names one arm. In history, any but the baseline gets it refused.
                arm = arms[-1] if len(arms) == 1 or (arms and history) else None
            reports.append({"market": market, "day": day, "trajectory": trajectory, "arm": arm})
        return reports

    def _store(self, model: type[Stored], path: str, **options: Any) -> Steps[Stored]:
        receipt = yield from self._call(model, "POST", path, **options)
        return self._noted(receipt.experiment, receipt)

    def _import(self, experiment: str, content: bytes, query: dict[str, Any]) -> Steps[Imported]:
        sent = {"params": query, "content": content, "timeout": FILE_SECONDS}
        return self._store(Imported, path_of(experiment, "import"), **sent)

    def _import_day(
        self, experiment: str, day: date, frame: Frame, market: str | None, revise: bool
    ) -> Steps[Imported]:
        """The server places the rows by the market's clock, and a dry run shows where they fall."""
        from dayflip.client.one_day import check_one_day

        content = upload_of(frame)
        options: dict[str, Any] = {
            "kind": "observed",
            "market": market,
            "revise": revise,
            "whole_days": True,
        }
        trial = yield from self.import_days(experiment, content, dry_run=True, **options)
        for found in trial.reading.markets:
            check_one_day(found.id, found.first, found.last, day)
        return (yield from self.import_days(experiment, content, **options))
