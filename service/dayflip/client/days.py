"""The calls that store days, correct them and read them back."""

from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from dayflip.client.calls import BaseCalls, given, path_of
from dayflip.client.frames import (
    Frame,
    as_polars,
    columns_of,
    has_times,
    is_frame,
    query_of,
    upload_of,
)
from dayflip.client.moments import When
from dayflip.client.sending import Steps
from dayflip.design.trajectory import Columns
from dayflip.errors import InvalidError
from dayflip.experiments.records import Imported, Receipt, StoredDay

if TYPE_CHECKING:
    import polars as pl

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
        if is_frame(trajectory) and has_times(trajectory):
            frame = as_polars(trajectory, **given(arm=arm))
            return (yield from self._import_day(experiment, day, frame, market, revise))
        body = {"experiment": experiment, "market": market, "day": day, "arm": arm}
        sent = {"trajectory": columns_of(trajectory), "revise": revise}
        return (yield from self._store(Receipt, "/observe", json=body | sent))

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
        days = []
        for market, trajectory in trajectories.items():
            own = yield from self._day(experiment, day, market)
            row = {"market": market, "day": own, "arm": (arms or {}).get(market)}
            days.append(row | {"trajectory": columns_of(trajectory)})
        body = {"days": days, "revise": revise}
        return (yield from self._store(Receipt, path_of(experiment, "observe"), json=body))

    def add_history(
        self,
        experiment: str,
        days: Iterable[tuple[When, Columns | Frame]] | Frame,
        market: str | None = None,
        *,
        revise: bool = False,
    ) -> Steps[Receipt]:
        """Store days from before the test: a frame of timestamped rows, or (day, data) pairs."""
        if is_frame(days):
            options = {"kind": "history", "market": market, "revise": revise}
            return (yield from self.import_days(experiment, days, **options))
        rows = []
        for when, trajectory in days:
            day = yield from self._day(experiment, when, market)
            rows.append({"day": day, "trajectory": columns_of(trajectory)})
        body = {"days": rows, "market": market, "revise": revise}
        return (yield from self._store(Receipt, path_of(experiment, "history"), json=body))

    def import_days(
        self, /, experiment: str, source: Frame | str | Path | bytes, **options: Any
    ) -> Steps[Imported]:
        """Store the days of a frame or file, all or none. `options` are `dayflip import`'s."""
        sent = {"params": query_of(options), "content": upload_of(source), "timeout": FILE_SECONDS}
        return self._store(Imported, path_of(experiment, "import"), **sent)

    def export_days(
        self,
        experiment: str,
        what: Literal["ledger", "trajectories"] = "ledger",
        market: str | None = None,
    ) -> Steps["pl.DataFrame"]:
        """The ledger, or every stored step in the form that `import_days` reads."""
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

    def _store(self, model: type[Stored], path: str, **options: Any) -> Steps[Stored]:
        receipt = yield from self._call(model, "POST", path, **options)
        return self._noted(receipt.experiment, receipt)

    def _import_day(
        self, experiment: str, day: date, frame: Frame, market: str | None, revise: bool
    ) -> Steps[Imported]:
        """The server places the rows by the market's clock, and a dry run shows where they fall."""
        content, options = (
            upload_of(frame),
            {"kind": "observed", "market": market, "revise": revise},
        )
        trial = yield from self.import_days(experiment, content, dry_run=True, **options)
        for found in trial.reading.markets:
            if not found.first == found.last == day:
                raise InvalidError(
                    f"The rows of {found.id!r} fall from {found.first} to {found.last}, not on"
                    f" {day} alone. To store several days at once, call import_days.",
                    "day",
                )
        return (yield from self.import_days(experiment, content, **options))
