"""Patterns in a schedule's arms, and how surprising each would be if they were drawn at random."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy import special

from dayflip.fields import MINUTES_A_DAY
from dayflip.standalone.periods import Schedule
from dayflip.stats.arrays import Floats, Ints
from dayflip.tables.arms import NO_ARM

WEEK = 7 * MINUTES_A_DAY
MONDAY = 4 * MINUTES_A_DAY
"""The first Monday of 1970."""
MOST_BREAKS = 0.05
"""The share of boundaries at which alternation may fail, as it does after an outage."""
PERIODS_COMPARED = 64
"""Two markets that match in this many periods, or in all that they have, share one draw."""


class Patterns:
    """The arrays have an entry for every period of each of `markets`, in order."""

    def __init__(self, schedule: Schedule, markets: Sequence[int], arms: int) -> None:
        self.arms, self.period, self.markets = arms, schedule.period_minutes, len(markets)
        lengths = [len(schedule.actions[market]) for market in markets]
        self.market = np.repeat(np.arange(len(markets)), lengths)
        self.index = np.concatenate([np.arange(length) for length in lengths])
        self.action = np.concatenate([schedule.actions[market] for market in markets])
        starts = np.array([schedule.starts[market] for market in markets])
        self.minute = starts[self.market] + self.index * self.period
        known = self.action != NO_ARM
        self.after = np.flatnonzero(known[1:] & known[:-1] & (self.index[1:] > 0)) + 1
        """The periods after a boundary with a known arm on both sides."""
        self.kept = self.action[self.after] == self.action[self.after - 1]

    @cached_property
    def alternates(self) -> bool:
        """Whether the arms take turns in one order, which may restart at one time of day."""
        before, after = self.action[self.after - 1], self.action[self.after]
        moves = np.bincount(before * self.arms + after, minlength=self.arms**2)
        successor = (moves.reshape(self.arms, -1) * (1 - np.eye(self.arms))).argmax(1)
        broken = after != successor[before]
        if 3 * self.period <= MINUTES_A_DAY and broken.any():
            market, time_of_day = self.market[self.after], self.minute[self.after] % MINUTES_A_DAY
            breaks = np.zeros((self.markets, MINUTES_A_DAY), dtype=np.int64)
            np.add.at(breaks, (market[broken], time_of_day[broken]), 1)
            broken = broken[time_of_day != breaks.argmax(1)[market]]
        return bool(broken.sum() <= MOST_BREAKS * len(broken))

    @cached_property
    def chance_of_repeat(self) -> float:
        """That a boundary keeps the arm, were each market's periods in random order."""
        counts = self._table(self.market)[0]
        total = counts.sum(1)
        same = (counts * (counts - 1)).sum(1) / np.maximum(total * (total - 1), 1)
        return float(same[self.market[self.after]].mean()) if len(self.after) else 1 / self.arms

    def common_multiple(self) -> tuple[int, float]:
        """The number of periods that divides every run of one arm, and the chance of that."""
        switches = self.after[~self.kept]
        runs = np.diff(self.index[switches])[np.diff(self.market[switches]) == 0]
        multiple = max(int(np.gcd.reduce(runs)), 1)
        # If periods go missing in a rhythm, there are fewer places where a switch can be seen.
        places = max(len(np.unique(self.index[self.after] % multiple)), 1)
        return multiple, (1 / places) ** len(runs)

    def chance_of_such_runs(self, *, at_end: bool) -> float:
        """That the markets open, or close, with such long runs of one arm (Fisher's method)."""
        known = self.action != NO_ARM
        surprise = 0.0
        for own in np.split(self.action[known], np.flatnonzero(np.diff(self.market[known])) + 1):
            own = own[::-1] if at_end else own
            run, counts = np.argmax(own != own[0]), np.bincount(own)[:, None]
            # Each arm's chance of filling the run, when periods are drawn without replacement.
            taken = np.arange(run)
            chance = ((counts - taken).clip(0) / (len(own) - taken)).prod(1).sum()
            surprise -= np.log(np.clip(chance, np.finfo(float).tiny, 1))
        return float(special.chdtrc(2 * self.markets, 2 * surprise))

    def calendar(self) -> dict[str, Ints]:
        """What a schedule that was not drawn at random tends to follow."""
        return {
            "the time of day": self.minute % MINUTES_A_DAY,
            "the day of the week": (self.minute - MONDAY) % WEEK // MINUTES_A_DAY,
            "how far the test has come": 4 * self.index // np.bincount(self.market)[self.market],
        }

    @cached_property
    def strata(self) -> list[tuple[str, Ints]]:
        """The usual ways to stratify, over all markets and within each, with their names."""
        # A single stratum is the balanced design, and strata of one period say nothing.
        return [
            (name, strata)
            for name, key in self._ways_to_stratify()
            if np.ptp(key)
            for strata in map(_dense, [key, key * self.markets + self.market][: self.markets])
            if 1.5 * (strata.max() + 1) <= len(strata)
        ]

    @cached_property
    def evenest(self) -> tuple[float, str]:
        """The least of `chance_so_even` over `strata`, and the name of those that give it."""
        chances = ((self.chance_so_even(strata), name) for name, strata in self.strata)
        return min(chances, default=(1.0, ""))

    def even(self, strata: Ints, allowed: int) -> bool:
        """Whether the arms' counts can be within `allowed` of each other in every stratum."""
        counts, unknown = self._table(strata)
        return bool((np.ptp(counts, axis=1) <= allowed + unknown).all())

    def balanced(self, allowed: int) -> bool:
        """In each market, or over all of them."""
        return self.even(self.market, allowed) or self.even(np.zeros_like(self.market), allowed)

    def chance_so_even(self, strata: Ints) -> float:
        """The lower tail of Pearson's test of equal shares in every stratum."""
        counts = self._table(strata)[0]
        if not len(counts := counts[counts.sum(1) > 1]):
            return 1.0
        expected = counts.mean(1, keepdims=True)
        # Counts are whole numbers, so exact balance is no miracle: blur each by its rounding.
        blur = (self.arms - 1) / (6 * self.arms)
        statistic = (((counts - expected) ** 2 + blur) / expected).sum()
        return float(special.chdtr(len(counts) * (self.arms - 1), statistic))

    def chance_so_uneven(self, strata: Ints) -> float:
        """The upper tail of Pearson's test that the shares are the same in every stratum."""
        counts = self._table(_dense(strata))[0]
        counts = counts[counts.any(1)][:, counts.any(0)]
        expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
        freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
        # With few periods in a cell, the statistic's tail is heavier than the chi-squared's.
        if not freedom or np.median(expected.min(1)) < 2:
            return 1.0
        return float(special.chdtrc(freedom, ((counts - expected) ** 2 / expected).sum()))

    def _ways_to_stratify(self) -> Iterator[tuple[str, Ints]]:
        time_of_day, weekday, _ = self.calendar().values()
        yield "date", self.minute // MINUTES_A_DAY
        yield "24 hours", self.index * self.period // MINUTES_A_DAY
        yield "week", (self.minute - MONDAY) // WEEK
        yield "time of day", time_of_day
        yield "day of the week", weekday
        yield "time of the week", self.minute % WEEK
        yield "time of day on weekdays and at weekends", 2 * time_of_day + (weekday > 4)
        yield "period, across markets", self.minute
        for size in range(self.arms, 5 * self.arms, self.arms):
            yield f"block of {size} periods", self.index // size

    def _table(self, strata: Ints) -> tuple[Floats, Ints]:
        """(strata, arms) counts of periods, and each stratum's periods of unknown arm."""
        size = self.arms + 1
        cells = np.bincount(strata * size + self.action + 1, minlength=(strata.max() + 1) * size)
        cells = cells.reshape(-1, size)
        return cells[:, 1:].astype(float), cells[:, 0]


def drawn_apart(schedule: Schedule, arms: int) -> list[int]:
    """The markets whose arms are not a copy of an earlier market's, under any renaming."""
    first = np.array(schedule.starts) // schedule.period_minutes
    lengths = np.array([len(actions) for actions in schedule.actions])
    everyone, offsets = np.concatenate(schedule.actions), lengths.cumsum() - lengths
    kept = np.zeros(1, dtype=np.int64)
    for market, actions in enumerate(schedule.actions[1:], 1):
        sample = np.flatnonzero(actions != NO_ARM)[:PERIODS_COMPARED]
        index = first[market] + sample - first[kept, None]
        others = everyone.take(offsets[kept, None] + index, mode="clip")
        shared = (index >= 0) & (index < lengths[kept, None]) & (others != NO_ARM)
        # One bit for each pair of arms that is seen together: a copy has no more pairs than arms.
        pairs = shared << (others.clip(0) * arms + actions[sample])
        copies = np.bitwise_count(np.bitwise_or.reduce(pairs, axis=1)) <= arms
        if not (copies & (2 * shared.sum(1) > len(sample))).any():
            kept = np.append(kept, market)
    return [int(market) for market in kept]


def _dense(labels: Ints) -> Ints:
    return np.unique(labels, return_inverse=True)[1]
