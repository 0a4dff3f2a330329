"""An experiment's days as plain arrays, with the way in which their arms were drawn."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import date, datetime
from functools import cached_property
from itertools import pairwise, product
from typing import Any, Self

import numpy as np

from dayflip.analysis.randomisation import Randomisation, declared, drawn_here
from dayflip.analysis.strays import LONGEST_PAUSE, regular
from dayflip.design.days import PARTLY, Day, first_state
from dayflip.design.periods import Rhythm
from dayflip.design.setup import Setup
from dayflip.design.trajectory import aligned, mostly_missing
from dayflip.stats.arrays import Bools, Floats, Ints, present_mean
from dayflip.stats.calendar import is_holiday
from dayflip.stats.history import clean_history
from dayflip.stats.profile import fill_steps
from dayflip.stats.scores import Draws
from dayflip.stats.terms import plausible

STACKED_STEPS = 2**16
"""Bounds the memory that working on a stack of markets takes."""
Overlaps = Mapping[str, Mapping[tuple[str, date], Floats]]
"""For other experiments: by market and day, the share of each step that ran off their baseline."""


@dataclass(frozen=True, eq=False)
class Panel:
    """Every array has one entry a day, in order of market and then date. Dates are ordinals."""

    setup: Setup
    market: Ints
    dates: Ints
    values: Floats
    """(days, columns, steps), NaN where nothing was observed."""
    first_states: Floats
    """(days, states)."""
    randomisation: Randomisation
    observed: Bools
    excluded: Bools
    pending: Bools
    """Assigned, and still to be reported."""
    cut: Bools
    """A stop overrode the draw. The steps that it overrode are NaN in `values`."""
    wrong_arm: Bools
    """The platform says that it ran another arm."""
    missing_steps: Floats
    """How many of the reward's steps were sent as null; a skipped hour is not one."""
    present: int
    """The date against which a day counts as overdue."""
    stopped: bool
    overlaps: Mapping[str, Floats] = field(default_factory=dict)
    """(days, steps) for each other experiment: the share that it ran off its baseline."""
    read_once: bool = False
    """All of its days count as planned, as they do in a finished test from elsewhere."""
    row_ages: Floats | None = None
    """Only for a table with one row a period, whose rows were spread over steps since they fit no
    day. (days, steps): how many steps before each its row began; NaN if no one row covers it."""

    @classmethod
    def of_days(
        cls,
        setup: Setup,
        days: Sequence[Day],
        *,
        rhythm: Rhythm,
        anchor: date | None,
        now: datetime,
        stopped: bool = False,
        overlaps: Overlaps | None = None,
    ) -> Self:
        """From days that dayflip drew, and history. `anchor` is the first date ever assigned."""
        days = in_order(setup, days)
        number = {market: index for index, market in enumerate(setup.clocks)}
        dates = np.array([day.day.toordinal() for day in days], dtype=np.int64)
        randomisation = drawn_here(setup, days, dates, rhythm, anchor)
        live = randomisation.draws.live
        observed = np.array([day.trajectory is not None for day in days], dtype=bool)
        excluded = np.array([day.excluded is not None for day in days], dtype=bool)
        values = _values(setup, days)
        missing = np.isnan(values[:, 0]).sum(1).astype(float)
        for row in np.flatnonzero(observed & (missing > 0)).tolist():
            sent = days[row].trajectory
            missing[row] = 0 if sent is None else np.isnan(sent[0]).sum()
        states = values[:, setup.state_rows, 0]
        if states.size:
            unsent = np.full(len(setup.state), np.nan)
            states = first_state(
                np.array([d.draw.state if d.draw else unsent for d in days]), states
            )
        cut = np.array([day.cut_at is not None for day in days], dtype=bool)
        for row in np.flatnonzero(cut).tolist():
            # A day that runs one arm counts whole or not at all.
            values[row, :, 0 if rhythm.days else days[row].cut_at or 0 :] = np.nan
        # A day that ran as drawn for half of its steps still counts, so it is still awaited.
        awaited = [not rhythm.days and 2 * (day.cut_at or 0) >= setup.steps for day in days]
        idle = np.zeros(setup.steps)
        return cls(
            setup,
            market=np.array([number[day.market] for day in days], dtype=np.int64),
            dates=dates,
            values=values,
            first_states=states,
            randomisation=randomisation,
            observed=observed,
            excluded=excluded,
            pending=live & ~observed & ~excluded & (~cut | np.array(awaited, dtype=bool)),
            cut=cut,
            wrong_arm=np.array([_ran_other_arm(setup, day) for day in days], dtype=bool),
            missing_steps=missing,
            present=_present(dates[live], dates[live & observed], now.toordinal(), stopped=stopped),
            stopped=stopped,
            overlaps={
                name: np.array([shares.get(day[:2], idle) for day in days]).reshape(-1, setup.steps)
                for name, shares in (overlaps or {}).items()
            },
        )

    @classmethod
    def of_schedule(
        cls,
        setup: Setup,
        market: Ints,
        dates: Ints,
        values: Floats,
        actions: Ints,
        period_steps: int,
        design: str,
    ) -> Self:
        """From a finished test that was assigned elsewhere. `actions` is -1 where there is no arm.

        `design` is `independent`, `balanced`, `stratified` or `alternating`.
        """
        order = np.lexsort((dates, market))
        market, dates, values, actions = market[order], dates[order], values[order], actions[order]
        randomisation = declared(setup, market, dates, actions, period_steps, design)
        return replace(cls.of_finished(setup, market, dates, values, randomisation), read_once=True)

    @classmethod
    def of_finished(
        cls, setup: Setup, market: Ints, dates: Ints, values: Floats, randomisation: Randomisation
    ) -> Self:
        """From days that are all over and reported, and already in order."""
        none = np.zeros(len(dates), dtype=bool)
        return cls(
            setup,
            market,
            dates,
            values,
            values[:, setup.state_rows, 0],
            randomisation,
            observed=~none,
            excluded=none,
            pending=none,
            cut=none,
            wrong_arm=none,
            missing_steps=np.isnan(values[:, 0]).sum(1).astype(float),
            present=int(dates.max(initial=0)) + setup.deadline_days + 1,
            stopped=True,
        )

    def take(self, rows: Ints | Bools) -> Self:
        """The same experiment with only some of its days."""
        arrays: dict[str, Any] = {
            one.name: value[rows]
            for one in fields(self)
            if isinstance(value := getattr(self, one.name), np.ndarray)
        }
        overlaps = {name: shares[rows] for name, shares in self.overlaps.items()}
        randomisation = self.randomisation.take(rows)
        return replace(self, **arrays, overlaps=overlaps, randomisation=randomisation)

    @property
    def draws(self) -> Draws:
        return self.randomisation.draws

    @property
    def live(self) -> Bools:
        """False for history."""
        return self.draws.live

    @property
    def washout(self) -> int:
        """Leading steps left out of each day. Shorter periods allow for carry-over instead."""
        return self.setup.washout if self.randomisation.whole_days else 0

    @cached_property
    def spans(self) -> list[slice]:
        """Each market's rows."""
        edges = np.searchsorted(self.market, np.arange(len(self.setup.markets) + 1)).tolist()
        return [slice(start, stop) for start, stop in pairwise(edges)]

    def alike(self, markets: Iterable[Ints], *marks: Bools) -> Iterator[Ints]:
        """Markets' rows, stacked into (markets, days) where their dates, history and marks agree.

        Working on a stack costs little more than working on one of its markets.
        """
        groups: dict[bytes, list[Ints]] = defaultdict(list)
        key = np.column_stack([self.dates, self.live, *marks])
        for rows in filter(len, markets):
            groups[key[rows].tobytes()].append(rows)
        for members in groups.values():
            # However few its days, a market's noise takes (steps, steps) matrices.
            size = max(len(members[0]), self.setup.steps) * self.setup.steps
            together = max(STACKED_STEPS // size, 1)
            yield from np.array_split(np.array(members), math.ceil(len(members) / together))

    @cached_property
    def holiday(self) -> Bools:
        """A public holiday in the market's country."""
        days = (
            is_holiday(self.dates[s], self.setup.country_of(m)) for m, s in enumerate(self.spans)
        )
        return np.concatenate(list(days))

    @cached_property
    def overdue(self) -> Bools:
        return self.pending & (self.dates < self.present - self.setup.deadline_days)

    @cached_property
    def sparse(self) -> Bools:
        """Observed, but with too few of the reward's steps to count."""
        return self.observed & ~self.cut & mostly_missing(self.setup, self.values[:, 0])

    @cached_property
    def cleaned(self) -> Floats:
        """`values` for a model to learn from: history in today's units, less its broken days."""
        if self.live.all() and not self.excluded.any():
            return self.values
        setup, values = self.setup, np.where(self.excluded[:, None, None], np.nan, self.values)
        is_input = np.zeros(len(setup.columns), dtype=bool)
        is_input[setup.state_rows.start : setup.covariate_rows.stop] = True
        holiday = self.holiday
        for rows in self.alike([np.arange(s.start, s.stop) for s in self.spans], holiday):
            own, first = values[rows].swapaxes(1, 2), rows[0]
            columns = own.reshape(-1, *own.shape[2:])
            inputs = np.tile(is_input, len(rows))
            clean_history(columns, self.dates[first], self.live[first], inputs, holiday[first])
            values[rows] = columns.reshape(own.shape).swapaxes(1, 2)
        return values

    @cached_property
    def covariates(self) -> Floats:
        """(days, covariates, steps) from `cleaned`, with an absurd reading taken for missing."""
        values = self.cleaned[:, self.setup.covariate_rows].copy()
        for span, column in product(self.spans, range(values.shape[1])):
            values[span, column] = plausible(values[span, column])
        return values

    def reported(self, column: str) -> Floats:
        """(days, steps after the washout) with their gaps; NaN for a day that does not count."""
        values = self.cleaned[:, self.setup.columns[column]]
        usable = ~mostly_missing(self.setup, values)
        return np.where(usable[:, None], values[:, self.washout :], np.nan)

    def steps(self, column: str) -> Floats:
        return self.filled(self.reported(column))

    def filled(self, values: Floats) -> Floats:
        """(days, steps) values with their gaps filled from each market's daily profile."""
        gaps, values = np.isnan(values), values.copy()
        for market in np.unique(self.market[gaps.any(1) & ~gaps.all(1)]):
            own = values[self.spans[market]]
            own[:] = fill_steps(own, present_mean(own, 0))
        return values

    def means(self, column: str) -> Floats:
        """Each day's mean per step."""
        if column not in self._means:
            self._means[column] = self.steps(column).mean(1)
        return self._means[column]

    @cached_property
    def _means(self) -> dict[str, Floats]:
        return {}

    def earlier(self, days: int) -> Ints:
        """For each row, that of its market so many days before; -1 if there is none."""
        key = self.market * date.max.toordinal() + self.dates
        rows = np.searchsorted(key, key - days)
        return np.where(key[rows] == key - days, rows, -1)

    def within(self, market: str | None) -> Bools:
        """The days of one market, or with None of all."""
        if market is None:
            return np.ones(len(self.dates), dtype=bool)
        return np.asarray(self.market == self.setup.market_index(market))

    def place(self, row: int) -> tuple[str, date]:
        """A row's market and day."""
        return self.setup.markets[self.market[row]].id, date.fromordinal(self.dates[row])


def in_order(setup: Setup, days: Sequence[Day]) -> list[Day]:
    """As the rows of their panel."""
    number = {market: index for index, market in enumerate(setup.clocks)}
    return sorted(days, key=lambda day: (number[day.market], day.day))


def _present(assigned: Ints, observed: Ints, today: int, *, stopped: bool) -> int:
    """A running experiment's present is its own latest day, so that a replay of old dates behaves
    as a live run does. Days assigned ahead of time do not move it, and nor does a stray date."""
    latest = int(regular(assigned).max(initial=0))
    # Soon after the rest, a lone date is more likely the end of a pause than a slip.
    latest = int(assigned[assigned <= latest + LONGEST_PAUSE].max(initial=0))
    return max(int(regular(observed).max(initial=0)), today if stopped else min(latest, today))


def _values(setup: Setup, days: Sequence[Day]) -> Floats:
    shape = len(setup.columns), setup.steps
    blank = np.full(shape, np.nan)
    rows = [
        blank if day.trajectory is None else aligned(setup, day.market, day.day, day.trajectory)
        for day in days
    ]
    return np.concatenate(rows or [blank[:0]]).reshape(-1, *shape)


def _ran_other_arm(setup: Setup, day: Day) -> bool:
    if day.ran == PARTLY:
        return True
    if day.draw is None or day.ran is None or day.cut_at is not None or day.dropped:
        return False
    return {day.ran} != ({0} if setup.aa else set(day.draw.actions))
