"""Which observed days and history are accepted, and what is learned from them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal, NamedTuple

import numpy as np

from dayflip.design.days import PARTLY, Day
from dayflip.design.setup import Setup
from dayflip.design.trajectory import Columns, read_trajectory, undeclared
from dayflip.errors import ConflictError, InvalidError, TooLargeError
from dayflip.experiments.records import Receipt
from dayflip.experiments.rules.corrections import learn, relearned
from dayflip.experiments.rules.drawing import implied
from dayflip.experiments.state import Change, Entry, Experiment, MarketState, Store
from dayflip.stats.arrays import Floats

Kind = Literal["observed", "history", "either"]
"""With `either`, a day is observed if it was assigned, and history if not."""

MAX_VALUES = 16_000_000
"""Days × declared columns × steps in one batch."""
MAX_ENTRIES = 100
"""A batch that corrects more days than this goes in the audit trail market by market."""
LEAP = 60
"""Days by which history may jump into the future; a simulation's runs there day by day."""

ROUNDING = 1e-12
"""A smaller relative change is no revision: a warehouse adds in another order on every run."""


class Report(NamedTuple):
    """One day of one market, as it is sent."""

    day: date
    columns: Columns
    market: str | None = None
    arm: str | None = None
    strayed: bool | None = None
    """Of a day that ran several arms: whether any step ran another than was drawn."""


@dataclass
class Intake:
    """What one market's reports come to. No market's depends on another's."""

    market: MarketState
    change: Change = field(default_factory=Change)
    counts: Counter[str] = field(default_factory=Counter)
    """By the fields of a receipt."""
    ignored: dict[str, None] = field(default_factory=dict)
    new_history: int = 0
    drew: bool = False
    """Some of its days had no draw of their own until they were reported."""


class Batch:
    """Reports to store together or not at all. Sending the same values again changes nothing."""

    def __init__(self, reports: Sequence[Report], kind: Kind, revise: bool, now: datetime) -> None:
        self._reports, self._kind, self._revise, self._now = reports, kind, revise, now
        self._epoch: int | None = None
        self._sent: dict[str, dict[date, Report]] = {}
        self._intakes: dict[str, Intake] = {}

    def unchecked(self, store: Store) -> list[str]:
        """The markets that have not been checked, or whose days have changed since they were."""
        if self._epoch != store.experiment.epoch:
            self._sent = _by_market(store.experiment.config, self._reports)
            self._epoch, self._intakes = store.experiment.epoch, {}
        if not self._intakes:
            return list(self._sent)
        versions = store.versions()
        return [name for name, one in self._intakes.items() if one.market.version != versions[name]]

    def size(self, ids: Collection[str]) -> int:
        return sum(len(self._sent[market]) for market in ids)

    def check(self, store: Store) -> Change:
        """Check what has yet to be checked against `store`, and give the whole batch's change."""
        if ids := self.unchecked(store):
            dates = [day for market in ids for day in self._sent[market]]
            days, markets = store.days(ids, min(dates), max(dates)), store.markets(ids)
            for market in sorted(ids):
                undrawn = (day for day in self._sent[market] if (market, day) not in days)
                drawn = implied(store, markets[market], () if self._kind == "history" else undrawn)
                intake = Intake(drawn.markets.get(market, markets[market]), drew=bool(drawn))
                days |= drawn.days
                for day, report in sorted(self._sent[market].items()):
                    self._take(
                        store, intake, days.get((market, day)) or Day(market, day, None), report
                    )
                _learn(store, intake)
                self._intakes[market] = intake
        change = Change(values_only=not any(intake.drew for intake in self._intakes.values()))
        if added := sum(intake.new_history for intake in self._intakes.values()):
            change.entries.append(Entry("add_history", f"days added: {added}"))
        for intake in self._intakes.values():
            change.include(intake.change)
        if len(change.entries) > MAX_ENTRIES:
            change.entries = _by_market_and_action(change.entries)
        return change

    def receipt(self, experiment: Experiment) -> Receipt:
        intakes = self._intakes.values()
        counts = ("stored", "unchanged", "revised", "backfilled", "history", "future")
        return Receipt(
            experiment=experiment.id,
            version=experiment.version,
            ignored_columns=list({column: None for one in intakes for column in one.ignored}),
            **{count: sum(one.counts[count] for one in intakes) for count in counts},
        )

    def _take(self, store: Store, intake: Intake, before: Day, report: Report) -> None:
        config, change = store.experiment.config, intake.change
        later = store.experiment.later_columns
        try:
            trajectory = _read(config, before, report.columns, later)
        except InvalidError as error:
            if len(self._sent) == 1:
                raise
            raise InvalidError(f"In {before.market!r}: {error.detail}", error.field) from None
        ran = before.ran if report.arm is None else config.action_of(report.arm)
        if report.strayed is not None:
            ran = PARTLY if report.strayed else None
        after = before._replace(trajectory=trajectory, ran=ran)
        intake.ignored |= dict.fromkeys(undeclared(config, report.columns))
        if before.draw is None:
            early = before.day > config.clocks[before.market].day_at(self._now)
            after = after._replace(premature=early)
            self._check_history(intake.market, after, config.arms[0])
            intake.counts.update(history=1, future=early)
            intake.new_history += before.blank
            last = max(before.day, intake.market.last_history or date.min)
            intake.market = intake.market._replace(last_history=last)
        elif self._kind == "history":
            raise ConflictError(f"{_named(before)} was assigned, so it cannot be history.", "day")

        outcome = _outcome(config, before, after, later)
        intake.counts[outcome] += 1
        if outcome == "stored":
            after = after._replace(arrival=store.experiment.version + 1)
        elif outcome == "revised":
            # What was sent before its date only held the place of the real values.
            if not (self._revise or (before.premature and not after.premature)):
                raise ConflictError(
                    f"{_named(before)} is stored with other values. Send `revise` to replace them.",
                    "trajectory",
                )
            after = after._replace(revisions=before.revisions + 1)
            change.replaced.append(before)
        if outcome != "unchanged":
            change.put(after)
        if action := {"revised": "revise", "backfilled": "backfill"}.get(outcome):
            change.entries.append(Entry(action, None, before.market, before.day))

    def _check_history(self, market: MarketState, day: Day, baseline: str) -> None:
        never = "was withdrawn" if day.withdrawn_draw else "was never assigned"
        if self._kind == "observed":
            raise ConflictError(
                f"{_named(day)} {never}. Send days from before the experiment as history.", "day"
            )
        if market.first_assigned and day.day > market.first_assigned:
            raise ConflictError(
                f"{_named(day)} {never}, and history must precede the market's first assigned day,"
                f" {market.first_assigned}.",
                "day",
            )
        if day.premature and (day.day - (market.last_history or day.day)).days > LEAP:
            raise InvalidError(
                f"{_named(day)} is in the future, and far from the rest of the history. Check its"
                " year.",
                "day",
            )
        if day.ran:
            raise InvalidError(f"{_named(day)} is history, which is all under {baseline}.", "arm")


def _by_market(config: Setup, reports: Sequence[Report]) -> dict[str, dict[date, Report]]:
    if not reports:
        raise InvalidError("There are no days to store.", "days")
    if len(reports) > (most := MAX_VALUES // (len(config.columns) * config.steps)):
        raise TooLargeError(f"Send at most {most} of this experiment's days at once.", "days")
    sent: dict[str, dict[date, Report]] = defaultdict(dict)
    for report in reports:
        market = config.market_id(report.market)
        if report.day in sent[market]:
            raise InvalidError(f"{report.day} of {market!r} appears twice; keep one.", "days")
        sent[market][report.day] = report
    return sent


def _by_market_and_action(entries: list[Entry]) -> list[Entry]:
    dates: dict[Entry, list[date]] = defaultdict(list)
    for entry in entries:
        dates[entry._replace(day=None)] += [entry.day] if entry.day else []
    return [
        entry._replace(detail=f"days: {len(days)}, from {days[0]} to {days[-1]}") if days else entry
        for entry, days in dates.items()
    ]


def _read(config: Setup, day: Day, columns: Columns, later: Collection[str]) -> Floats:
    """`later` are the columns that amendments added. A report may lack them, or have no others."""
    if not later:
        return read_trajectory(config, day.market, day.day, columns)
    stored, declared = day.trajectory, [name for name in columns if name in config.columns]
    if stored is not None and declared and set(declared) <= set(later):
        columns = {**dict(zip(config.columns, stored, strict=True)), **columns}
    blank = np.full(len(columns.get(config.reward, ())), np.nan)
    values = read_trajectory(
        config, day.market, day.day, {**dict.fromkeys(later, blank), **columns}
    )
    if stored is not None and stored.shape == values.shape:
        for row in (config.columns[name] for name in later):
            if np.isnan(values[row]).all():
                values[row] = stored[row]
    return values


def _outcome(config: Setup, before: Day, after: Day, later: Iterable[str]) -> str:
    old, new = before.trajectory, after.trajectory
    if old is None or new is None:
        return "stored"
    if before.ran != after.ran or old.shape != new.shape:
        return "revised"
    if old.tobytes() == new.tobytes():
        return "unchanged"
    slack = ROUNDING * np.nan_to_num(abs(old)).max(1, keepdims=True)
    differs = ~((abs(old - new) <= slack) | (np.isnan(old) & np.isnan(new))).all(1)
    if not differs.any():
        return "unchanged"
    rows = [config.columns[name] for name in later]
    differs[rows] &= ~np.isnan(old[rows]).all(1)
    return "revised" if differs.any() else "backfilled"


def _learn(store: Store, intake: Intake) -> None:
    experiment, market, change = store.experiment, intake.market, intake.change
    learned = market.learned
    # Of the columns that can be backfilled, only state has a bearing on what was learned.
    backfilled = intake.counts["backfilled"] and set(experiment.later_columns) & set(
        experiment.config.state
    )
    if experiment.expected_rhythm.days == 1 and (
        backfilled or any(day.draw for day in change.replaced)
    ):
        learned = relearned(experiment, (store.days([market.market]) | change.days).values())
    else:
        for day in change.days.values():
            if day.arrival == experiment.version + 1:
                learned = learn(experiment, learned, day)
    if change:
        change.markets[market.market] = market._replace(learned=learned)


def _named(day: Day) -> str:
    return f"{day.day} of {day.market!r}"
