"""Whether the arms in the data could have come from the design that was declared.

Each objection is a pattern that the design gives in under one schedule in a thousand, and most in
far fewer, so a genuine schedule is almost never refused. A short test may fit several designs.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import special

from dayflip.errors import InvalidError, listed
from dayflip.fields import MINUTES_A_DAY, duration_of
from dayflip.standalone.arms import NO_ARM
from dayflip.standalone.options import Design
from dayflip.standalone.periods import Schedule
from dayflip.stats.arrays import Floats, Ints

IMPLAUSIBLE = 1e-6
"""For patterns that are looked for in many places, or whose chance is only approximated."""
UNLIKELY = 1e-3
"""For one pattern whose chance is known exactly, and for evidence in favour of a design."""
MOST_BREAKS = 0.05
"""The share of boundaries at which alternation may fail, as it does after an outage."""
ODD_STRATA = 4
"""Strata that we cannot see, such as rush hours, may leave the arms this many periods apart."""
SHARED_PERIODS = 8
"""Markets whose arms match, or mirror each other, in this many periods and in no case fail to,
are taken to share one draw."""
MONDAY = 4 * MINUTES_A_DAY
"""The first Monday of 1970."""
WEEK = 7 * MINUTES_A_DAY


def check_design(schedule: Schedule, design: Design, names: list[str]) -> None:
    """Refuse a design that the arms contradict, and name the one that they fit."""
    draws = _Draws(schedule, names)
    if design != "alternating" and (longer := draws.longer_period(design)):
        raise InvalidError(
            f"The arm changes only every {duration_of(longer)}, which periods of"
            f" {duration_of(schedule.period_minutes)} would hardly give. The likely `period` is"
            f" {duration_of(longer)}.",
            "period",
        )
    if not (objection := draws.objection(design)):
        return
    advice = (
        f"The likely design is {likely}: if that is how the test was run, set `design` to it."
        if (likely := draws.likely())
        else "They fit none of the designs, so check `period`. If the rows from before the test"
        " carry an arm, set `start` to the test's first moment."
    )
    raise InvalidError(f"The arms do not fit the design {design}: {objection}. {advice}", "design")


class _Draws:
    """Every period of every market, in order. A market that repeats another's draw is left out."""

    def __init__(self, schedule: Schedule, names: list[str]) -> None:
        self.names, self.arms, self.period = names, len(names), schedule.period_minutes
        self.all_markets = schedule.actions
        own = _own_draws(schedule, self.arms)
        lengths = [len(schedule.actions[market]) for market in own]
        self.market = np.repeat(np.arange(len(own)), lengths)
        self.index = np.concatenate([np.arange(length) for length in lengths])
        self.action = np.concatenate([schedule.actions[market] for market in own])
        self.minute = np.array(schedule.starts)[own][self.market] + self.index * self.period
        known = self.action != NO_ARM
        self.after = np.flatnonzero(known[1:] & known[:-1] & (self.index[1:] > 0)) + 1
        """The periods whose predecessor's arm is known as well."""
        self.kept = self.action[self.after] == self.action[self.after - 1]

    def objection(self, design: Design) -> str | None:
        if design == "alternating":
            if self.alternates:
                return None
            return (
                f"the arm stays the same at {self._kept()}"
                if self.kept.any()
                else ("the arms do not take turns in one order")
            )
        return next(self._objections(design), None)

    def likely(self) -> Design | None:
        designs: list[Design] = ["alternating", "stratified", "balanced", "independent"]
        if self.evenest[0] > UNLIKELY:
            designs.remove("stratified")
        return next((design for design in designs if not self.objection(design)), None)

    def _objections(self, design: Design) -> Iterator[str]:
        # Strata of neighbouring periods switch more often than chance: pairs always do within.
        free = len(self.after) // (self.arms if design == "stratified" else 1)
        repeats = int(self.kept.sum())
        if self.alternates and special.bdtr(repeats, max(free, repeats), 1 / self.arms) < UNLIKELY:
            yield f"the arms take turns, and one stays on at only {self._kept()}"
        chance = self._chance_of_repeat()
        if repeats and special.bdtrc(repeats - 1, len(self.kept), chance) < IMPLAUSIBLE:
            yield f"the arm stays the same at {self._kept()}, where chance gives {chance:.0%}"
        for name, strata in self._calendar().items():
            if self._dependence(strata) < IMPLAUSIBLE:
                yield f"which arm runs depends on {name}, so it was not drawn at random"
        surprise, where = self.evenest
        if design == "independent" and surprise < IMPLAUSIBLE:
            yield f"the arms are more even within each {where} than chance allows"
        if design == "independent" and self._evenness(self.market) < IMPLAUSIBLE:
            yield "every market has equal numbers of each arm, which chance would not give"
        if design == "balanced" and not self._balanced(1):
            yield f"the arms have unequal numbers of periods ({self._counts()})"
        if design == "stratified" and not (
            surprise < 10 * UNLIKELY
            or self._balanced(ODD_STRATA)
            or any(self._even(strata, 1) for _, strata in self._strata())
        ):
            yield (
                "the arms are not even within dates, weekdays, times of day or blocks of periods,"
                f" nor over the whole test ({self._counts()})"
            )
        if surprise > UNLIKELY and special.bdtr(repeats, len(self.kept), chance) < IMPLAUSIBLE:
            yield f"the arm stays the same at only {self._kept()}, where chance gives {chance:.0%}"

    def longer_period(self, design: Design) -> int | None:
        """The period that the switches show, if too many of them agree on it to be chance."""
        switches = self.after[~self.kept]
        gaps = np.diff(self.index[switches])[np.diff(self.market[switches]) == 0]
        multiple = int(np.gcd.reduce(gaps)) if len(gaps) else 1
        # With open hours alone, or pairs, the switches could line up for another reason.
        spare = np.unique(self.index[self.after] % multiple).size
        if multiple > 1 and len(gaps) * np.log(max(spare, 1)) > -np.log(UNLIKELY / 10):
            return multiple * self.period
        return None

    @cached_property
    def alternates(self) -> bool:
        """Whether the arms take turns in one order, which may restart at one time of day."""
        before, after = self.action[self.after - 1], self.action[self.after]
        moves = np.bincount(before * self.arms + after, minlength=self.arms**2)
        successor = (moves.reshape(self.arms, -1) * (1 - np.eye(self.arms))).argmax(1)
        broken = after != successor[before]
        if 3 * self.period <= MINUTES_A_DAY and broken.any():
            time_of_day = self.minute[self.after] % MINUTES_A_DAY
            place = self.market[self.after] * MINUTES_A_DAY + time_of_day
            breaks = np.bincount(place[broken], minlength=(self.market[-1] + 1) * MINUTES_A_DAY)
            restart = breaks.reshape(-1, MINUTES_A_DAY).argmax(1)
            broken = broken[time_of_day != restart[self.market[self.after]]]
        return bool(broken.sum() <= MOST_BREAKS * len(broken))

    @cached_property
    def evenest(self) -> tuple[float, str]:
        """The chance of arms as even as they are in the strata that fit best, and their name."""
        chances = ((self._evenness(strata), name) for name, strata in self._strata())
        return min(chances, default=(1.0, ""))

    def _calendar(self) -> dict[str, Ints]:
        quarter = 4 * self.index // np.bincount(self.market)[self.market]
        return {
            "the time of day": self.minute % MINUTES_A_DAY,
            "the day of the week": (self.minute - MONDAY) % WEEK // MINUTES_A_DAY,
            "how far the test has come": quarter,
        }

    def _strata(self) -> Iterator[tuple[str, Ints]]:
        """The usual ways to stratify, within each market and over all of them."""
        time_of_day, weekday, _ = self._calendar().values()
        ways = {
            "date": self.minute // MINUTES_A_DAY,
            "24 hours": self.index * self.period // MINUTES_A_DAY,
            "week": (self.minute - MONDAY) // WEEK,
            "time of day": time_of_day,
            "weekday": weekday,
            "time of the week": self.minute % WEEK,
            "time of day on weekdays and weekends": 2 * time_of_day + (weekday > 4),
            "period": self.minute,
        } | {
            f"block of {n * self.arms} periods": self.index // (n * self.arms) for n in (1, 2, 3, 4)
        }
        for name, key in ways.items():
            for strata in {
                0: key,
                self.market[-1]: key * (self.market[-1] + 1) + self.market,
            }.values():
                labels, dense = np.unique(strata, return_inverse=True)
                # A single stratum is the balanced design, and strata of one period say nothing.
                if self.market[-1] + 1 < len(labels) <= len(strata) / 1.5 or (
                    1 < len(labels) <= len(strata) / 1.5 and strata is key
                ):
                    yield name, dense

    def _table(self, strata: Ints) -> tuple[Floats, Ints]:
        """(strata, arms) counts of periods, and each stratum's periods of unknown arm."""
        size = self.arms + 1
        cells = np.bincount(strata * size + self.action + 1, minlength=(strata.max() + 1) * size)
        cells = cells.reshape(-1, size)
        return cells[:, 1:].astype(float), cells[:, 0]

    def _even(self, strata: Ints, allowed: int) -> bool:
        counts, unknown = self._table(strata)
        return bool((np.ptp(counts, axis=1) <= allowed + unknown).all())

    def _balanced(self, allowed: int) -> bool:
        """In each market, or over all of them."""
        everywhere = np.bincount(np.concatenate(self.all_markets) + 1, minlength=self.arms + 1)
        return bool(np.ptp(everywhere[1:]) <= allowed + everywhere[0]) or any(
            self._even(strata, allowed) for strata in (self.market, 0 * self.market)
        )

    def _evenness(self, strata: Ints) -> float:
        """The lower tail of Pearson's test of equal shares in every stratum."""
        counts = self._table(strata)[0]
        counts = counts[counts.sum(1) > 1]
        expected = counts.mean(1, keepdims=True)
        # Counts are whole numbers, so exact balance is no miracle: blur each by its rounding.
        blur = (self.arms - 1) / (6 * self.arms)
        statistic = (((counts - expected) ** 2 + blur) / expected).sum()
        return float(special.chdtr(len(counts) * (self.arms - 1), statistic)) if len(counts) else 1

    def _dependence(self, strata: Ints) -> float:
        """The upper tail of Pearson's test that the shares are the same in every stratum."""
        counts = self._table(np.unique(strata, return_inverse=True)[1])[0]
        counts = counts[counts.any(1)][:, counts.any(0)]
        expected = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
        freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
        # With few periods in a cell, the statistic's tail is heavier than the chi-squared's.
        if not freedom or np.median(expected.min(1)) < 2:
            return 1.0
        return float(special.chdtrc(freedom, ((counts - expected) ** 2 / expected).sum()))

    def _chance_of_repeat(self) -> float:
        """That two periods of one market have the same arm, were their order random."""
        counts = self._table(self.market)[0]
        total = counts.sum(1)
        same = (counts * (counts - 1)).sum(1) / np.maximum(total * (total - 1), 1)
        return float(same[self.market[self.after]].mean()) if len(self.after) else 0.5

    def _kept(self) -> str:
        return f"{self.kept.sum():,} of {len(self.kept):,} boundaries"

    def _counts(self) -> str:
        counts = np.bincount(np.concatenate(self.all_markets) + 1, minlength=self.arms + 1)[1:]
        return listed([f"{name} {count:,}" for name, count in zip(self.names, counts, strict=True)])


def _own_draws(schedule: Schedule, arms: int) -> list[int]:
    """The markets whose arms are not a copy of an earlier market's, under any renaming."""
    offsets = (np.array(schedule.starts) - min(schedule.starts)) // schedule.period_minutes
    length = max(offset + len(own) for offset, own in zip(offsets, schedule.actions, strict=True))
    grid = np.full((len(offsets), length), NO_ARM, dtype=np.int8)
    for row, offset, own in zip(grid, offsets, schedule.actions, strict=True):
        row[offset : offset + len(own)] = own
    kept: list[int] = []
    for market, row in enumerate(grid):
        sample = np.flatnonzero(row != NO_ARM)[: 8 * SHARED_PERIODS]
        others = grid[np.ix_(kept, sample)]
        pairs = np.where(others == NO_ARM, 0, np.int64(1) << (others * arms + row[sample]).clip(0))
        kinds = np.bitwise_count(np.bitwise_or.reduce(pairs, axis=1))
        if not ((kinds <= arms) & ((others != NO_ARM).sum(1) >= SHARED_PERIODS)).any():
            kept.append(market)
    return kept
