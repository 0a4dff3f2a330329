"""One way of switching, tried on many stretches of a history."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from dayflip.analysis.estimates import NotReady
from dayflip.analysis.measures import Measures
from dayflip.design.periods import Rhythm, rhythm_of
from dayflip.planning.goal import Goal
from dayflip.planning.past import Past
from dayflip.planning.periods import MOST_DAYS, best_rhythm
from dayflip.stats.arrays import Floats, Ints

SHORTEST = 8
"""Days. A shorter test would not see every weekday."""
SEASONS = 4
"""The most stretches of the history on which periods are judged."""
FEWEST_BLOCKS = 4
"""With fewer, a t interval is too wide to be of use."""


@dataclass(frozen=True)
class Trial:
    """A history, with the period and the carry-over that a test on it would state."""

    past: Past
    goal: Goal
    history: int
    """Days before each replay."""

    @classmethod
    def of(
        cls, past: Past, goal: Goal, history: int, carryover: str | None, period: str | None
    ) -> Self:
        """Without a period, it takes the one that the rule of `auto` finds best on these days."""
        if period in (None, "auto"):
            period = "1d"
            if carryover is not None:
                stated = past.under(carryover=carryover, period="auto")
                period = best_rhythm(*stated.stretches(MOST_DAYS, SEASONS)).duration(stated.setup)
        return cls(past.under(carryover=carryover, period=period), goal, history)

    @property
    def rhythm(self) -> Rhythm:
        return rhythm_of(self.past.setup)

    @property
    def block(self) -> int:
        """The days in which every arm has its turn."""
        return self.rhythm.days * len(self.past.setup.arms) or 1

    def length(self, days: int) -> int:
        """The shortest test worth running that has at least `days` days, in whole blocks."""
        return self.block * max(-(-max(days, SHORTEST) // self.block), FEWEST_BLOCKS)

    def starts(self, days: int, runs: int) -> Ints:
        """Spread evenly over the history, so that every season has its share."""
        room = len(self.past) - self.history - days
        return self.history + np.linspace(0, room, runs).round().astype(np.int64)

    def replay(self, days: int, runs: int, tick: Callable[[int], None]) -> Floats:
        """Each run's error, margin and standard error, as shares of control; NaN if it has none.

        They are those of the interval that the verdict rests on. `tick` is told of the days played.
        """
        goal, found = self.goal, np.full((3, runs), np.nan)
        unstated = self.past.setup.carryover is None
        for run, start in enumerate(self.starts(days, runs).tolist()):
            rng = np.random.default_rng([goal.seed, days, run])
            panel = self.past.replay(
                self.rhythm, start, rng, days=days, history=self.history, lift=goal.lift
            )
            reward = Measures(panel, detail=unstated).reward
            estimate = (reward.lasting if unstated else reward).estimate()
            if not isinstance(estimate, NotReady) and (level := estimate.baseline.value):
                (low, high), (value, se, _) = estimate.interval(goal.level), estimate.mean
                margin = (high - low) / 2
                found[:, run] = value / level - goal.lift, margin / abs(level), se / abs(level)
            tick(self.history + days)
        return found
