"""An experiment's days as arrays, in order of market and then date."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property

import numpy as np

from dayflip.design.days import Day, first_state
from dayflip.design.setup import Setup
from dayflip.design.trajectory import aligned, mostly_missing
from dayflip.stats.arrays import Bools, Floats, present_mean
from dayflip.stats.profile import fill_steps
from dayflip.stats.scores import Draws


class Panel:
    """Every array has one entry a day of `days`; dates are ordinals."""

    def __init__(
        self, setup: Setup, days: Sequence[Day], anchor: date | None, today: date, stopped: bool
    ) -> None:
        self.setup, self.stopped = setup, stopped
        number = {market: index for index, market in enumerate(setup.clocks)}
        market = np.array([number[day.market] for day in days], dtype=np.int64)
        dates = np.array([day.day.toordinal() for day in days], dtype=np.int64)
        order = np.lexsort((dates, market))
        self.days = days = [days[row] for row in order.tolist()]
        self.market, self.dates = market[order], dates[order]
        edges = np.searchsorted(self.market, np.arange(len(number) + 1)).tolist()
        self.spans = [slice(edges[index], edges[index + 1]) for index in number.values()]

        drawn = [
            (day.draw.action, day.draw.probability, day.draw.paired)
            if day.draw
            else (0, np.nan, False)
            for day in days
        ]
        action, probability, paired = np.array(drawn, dtype=float).reshape(-1, 3).T
        self.live = live = ~np.isnan(probability)
        self.origin = anchor.toordinal() if anchor else 0
        self.draws = Draws(
            action=action.astype(np.int64),
            probability=np.where(live, probability, 0.5),
            paired=paired > 0,
            pair=(self.dates - self.origin) // 2,
            live=live,
        )
        self.adaptive = np.array([bool(day.draw and day.draw.sigma) for day in days], dtype=bool)
        self.observed = np.array([day.trajectory is not None for day in days], dtype=bool)
        self.excluded = np.array([day.excluded is not None for day in days], dtype=bool)
        interrupted = np.array([day.interrupted for day in days], dtype=bool)
        self.pending = live & ~self.observed & ~self.excluded & ~interrupted

        # A running experiment's present is its own latest day, so that a replay of old dates
        # behaves as a live run does; days assigned ahead of time do not move it.
        latest = self.dates[live].max(initial=0)
        self.present = int(
            max(
                self.dates[live & self.observed].max(initial=0),
                today.toordinal() if stopped else min(latest, today.toordinal()),
            )
        )
        self.overdue = self.pending & (self.dates < self.present - setup.deadline_days)
        self._means: dict[str, Floats] = {}

    @cached_property
    def values(self) -> Floats:
        """(days, columns, steps), all NaN for a day not observed."""
        shape = len(self.setup.columns), self.setup.steps
        blank = np.full(shape, np.nan)
        rows = [
            blank
            if day.trajectory is None
            else aligned(self.setup, day.market, day.day, day.trajectory)
            for day in self.days
        ]
        return np.concatenate(rows or [blank[:0]]).reshape(-1, *shape)

    @cached_property
    def first_states(self) -> Floats:
        """(days, states)."""
        observed = self.values[:, self.setup.state_rows, 0]
        if not observed.size:
            return observed
        blank = np.full(observed.shape[1], np.nan)
        sent = np.array([day.draw.state if day.draw else blank for day in self.days])
        return first_state(sent, observed)

    @cached_property
    def missing_steps(self) -> Floats:
        """How many of the reward's steps were sent as null; a skipped hour is not one."""
        counts: Floats = np.isnan(self.values[:, 0]).sum(1).astype(float)
        for row in np.flatnonzero(self.observed & (counts > 0)):
            sent = self.days[row].trajectory
            counts[row] = 0 if sent is None else np.isnan(sent[0]).sum()
        return counts

    @cached_property
    def sparse(self) -> Bools:
        """Observed, but with too few of the reward's steps to count."""
        return np.asarray(self.observed & mostly_missing(self.setup, self.values[:, 0]))

    def steps(self, column: str) -> Floats:
        """(days, steps after the washout) with gaps filled; NaN for a day that does not count."""
        values = self.values[:, self.setup.columns[column]]
        usable = ~mostly_missing(self.setup, values) & ~self.excluded
        values = np.where(usable[:, None], values[:, self.setup.washout :], np.nan)
        gaps = usable & np.isnan(values).any(1)
        for market in np.unique(self.market[gaps]):
            own = values[self.spans[market]]
            own[:] = fill_steps(own, present_mean(own, 0))
        return values

    def means(self, column: str) -> Floats:
        """Each day's mean per step."""
        if column not in self._means:
            self._means[column] = self.steps(column).mean(1)
        return self._means[column]

    def within(self, market: str | None) -> Bools:
        """The days of one market, or with None of all."""
        if market is None:
            return np.ones(len(self.days), dtype=bool)
        return np.asarray(self.market == self.setup.market_index(market))
