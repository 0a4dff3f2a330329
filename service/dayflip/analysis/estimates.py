"""One arm's effect on one measure, with its intervals."""

from collections.abc import Callable
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

import numpy as np

from dayflip.analysis.results import Decision, Effect, Interval, Relative, Sequential, TimelinePoint
from dayflip.analysis.scores import Scores
from dayflip.design.setup import Direction
from dayflip.stats.arrays import Floats, Ints, divide
from dayflip.stats.intervals import (
    PULL,
    Clusters,
    Mean,
    running_intervals,
    shared_level,
    shared_p_value,
)
from dayflip.stats.tails import Tails, belief

if TYPE_CHECKING:
    from dayflip.analysis.measures import Measure

T = TypeVar("T")

ROUNDING = 1e-13
"""No error is reported below this share of the level, where floating point would make one up."""
LEAST_ERROR = 0.8
"""Weights move an estimate by at most 0.3 standard errors, which leaves at least this share of its
error, however quiet the days that they favour."""
FREAK_PULL = 0.6
"""The bound in place of `PULL` in a market that had freak days before any arm ran, where another
one is more likely the market's doing than the policy's."""
SIGN: dict[Direction, int] = {"higher": 1, "lower": -1}
"""Turns an effect so that more is better."""


class NotReady(NamedTuple):
    """Why there is no estimate yet."""

    reason: str

    def effect(self, level: float) -> Effect:
        return Effect(status="collecting", reason=self.reason)


class Estimate:
    """`rows` are the days of the panel that it rests on, and `scores` their effects.

    Every `level` is that of all the experiment's arms together, so with more than two arms each
    interval is wider than one for a single comparison.
    """

    def __init__(self, measure: "Measure", arm: int, span: slice, rows: Ints, both: Scores) -> None:
        """`both` holds the baseline's scores and the arm's."""
        self.measure, self.arm, self.rows, self._span, self._both = measure, arm, rows, span, both
        panel = measure.panel
        self._comparisons = panel.draws.arms - 1
        self.scores, self._control = both.headline[1] - both.headline[0], both.headline[0]
        self.clusters = Clusters.of(panel.market[rows], panel.draws.block[rows])
        self.weight = measure.scored.weight[rows]
        if np.ptp(self.weight):
            self.weight = self.clusters.bounded(self.scores, self.weight)
        self.baseline = self.clusters.mean(self._control)
        self._least = ROUNDING * abs(self.baseline.value)
        plain = self.clusters.mean(self.scores)
        mean = self._weighted(self.scores) if np.ptp(self.weight) else plain
        self._share_se = mean.se
        if self._size:
            ratio = mean.value / self.baseline.value
            self._share_se = self._weighted(self.scores - ratio * self._control).se
        if not panel.randomisation.whole_days:
            # Each day shows both arms, so an effect that goes with the day's level, or one that
            # does not, is known for these days and is no part of the error.
            self._share_se = min(mean.se, self._share_se)
            mean = mean._replace(se=self._share_se)
        self.mean = Mean(self._sharpened(plain), max(mean.se, self._least), mean.freedom)

    def _weighted(self, scores: Floats) -> Mean:
        mean = self.clusters.mean(scores, self.weight)
        if not np.ptp(self.weight):
            return mean
        return mean._replace(se=max(mean.se, LEAST_ERROR * self.clusters.mean(scores).se))

    def _sharpened(self, plain: Mean) -> float:
        """The mean score, moved a bounded way toward an estimate with less noise.

        That one takes the model's form of the effect on trust, weighs days by their precision and
        discounts freak days. Any of these can bias it, so the interval takes credit only for the
        precisions.
        """
        panel = self.measure.panel
        # With whole days, the pooled effect stays exactly the weighted mean of the markets'.
        if panel.randomisation.whole_days and len(panel.spans) > 1:
            return plain.value
        trusting = self._both.trusting[1] - self._both.trusting[0]
        usual, weight = self.clusters.market_means(trusting), self.measure.scored.weight[self.rows]
        gaps, day = trusting - usual, np.unique(panel.dates[self.rows], return_inverse=True)[1]
        tails = Tails.of(
            np.bincount(day, gaps) / np.bincount(day), np.bincount(day, weight).astype(float)
        )
        earlier = self.measure.scored.freak_evidence
        weight = weight * tails.weights(earlier)[day]
        shift = weight @ gaps / weight.sum()
        changes = usual + shift + weight / weight.mean() * (gaps - shift) - self.scores
        most = max(PULL, FREAK_PULL * belief(earlier))
        return plain.value + self.clusters.pull(plain, changes, most) * float(changes.mean())

    def beyond(self, share: float) -> "Estimate":
        """The effect less `share` of the size of control's mean, which may be near zero."""
        factor = np.array([[1 + share * np.sign(self.baseline.value)], [1]])
        both = Scores(*(factor * scores for scores in self._both))
        return Estimate(self.measure, self.arm, self._span, self.rows, both)

    def once(self, check: "Callable[[Estimate], T]") -> T:
        """`check(self)`, worked out once though both the verdict and the warnings ask for it."""
        if check not in self._checked:
            self._checked[check] = check(self)
        return cast("T", self._checked[check])

    @cached_property
    def _checked(self) -> dict[object, object]:
        return {}

    def against(self, other: "Estimate") -> "Estimate | NotReady":
        """This arm's effect over that of `other`, on the days that both have."""
        rows, own, theirs = np.intersect1d(self.rows, other.rows, return_indices=True)
        if len(np.unique(self.measure.panel.draws.block[rows])) < 2:
            return NotReady("The two arms have too few days in common.")
        pairs = zip(self._both, other._both, strict=True)
        both = Scores(*(np.array([rival[1, theirs], mine[1, own]]) for mine, rival in pairs))
        return Estimate(self.measure, self.arm, self._span, rows, both)

    def contrast(self, scores: Floats) -> Mean:
        """The mean of other (arms, days) scores of the panel, for this arm and these days."""
        bottom = self.measure.bottom
        size = bottom.outcome[self.rows].mean() if bottom else 1.0
        effects = np.nan_to_num(scores[self.arm, self.rows] - scores[0, self.rows])
        mean = self.clusters.mean(divide(effects, size))
        return mean._replace(se=max(mean.se, self._least))

    def interval(self, level: float) -> Interval:
        """For one reading, at a planned time."""
        return self.mean.interval(shared_level(level, self._comparisons))

    def effect(self, level: float) -> Effect:
        return Effect(
            status="ready",
            estimate=self.mean.value,
            se=self.mean.se,
            ci=self.interval(level),
            p_value=shared_p_value(self.mean.p_value, self._comparisons),
            baseline=self.baseline.value,
            relative=self.relative(level),
            sequential=self.sequential(level),
        )

    @cached_property
    def _size(self) -> float | None:
        """The baseline's size, if it is far enough from zero to divide by."""
        size = abs(self.baseline.value)
        return size if size > 2 * self.baseline.se and size > 1e-100 else None

    @property
    def share(self) -> float | None:
        """The effect as a share of the baseline, if there is one to speak of."""
        return self.mean.value / self._size if self._size else None

    def relative(self, level: float) -> Relative:
        """By the delta method."""
        if self._size is None:
            return Relative()
        se = max(self._share_se, self._least)
        share = Mean(self.mean.value / self._size, se / self._size, self.mean.freedom)
        interval = share.interval(shared_level(level, self._comparisons))
        return Relative(estimate=share.value, ci=interval)

    @cached_property
    def settled(self) -> tuple[Ints, Floats, Floats]:
        """The blocks that are over, in order, with their forward scores' sums and counts.

        The sequence halts at a day that is still due, so a slow report cannot pick the order.
        """
        panel, span = self.measure.panel, self._span
        due = panel.dates[span][panel.pending[span] & ~panel.overdue[span]]
        latest = (
            date.max.toordinal() if panel.stopped else panel.dates[span][panel.live[span]].max()
        )
        ends = panel.randomisation.block_ends[self.rows] + self.measure.carryover_days
        scores = self._both.forward[1] - self._both.forward[0]
        known = (ends < due.min(initial=latest + 1)) & ~np.isnan(scores)
        blocks, index = np.unique(panel.draws.block[self.rows][known], return_inverse=True)
        totals, sizes = np.bincount(index, scores[known]), np.bincount(index)
        return blocks, totals.astype(float), sizes.astype(float)

    def _running(self, level: float) -> list[Interval | None]:
        _, totals, sizes = self.settled
        if not len(sizes):
            return []
        centre, radius = running_intervals(totals, sizes, shared_level(level, self._comparisons))
        radius = np.maximum(radius, 10 * self._least)
        ends = zip((centre - radius).tolist(), (centre + radius).tolist(), strict=True)
        return [(low, high) if high < np.inf else None for low, high in ends]

    def sequential(self, level: float) -> Sequential:
        interval = next(reversed(self._running(level)), None)
        if interval is None:
            return Sequential()
        relative = (interval[0] / self._size, interval[1] / self._size) if self._size else None
        decision = decide(interval, self.measure.direction)
        return Sequential(ci=interval, decision=decision, relative_ci=relative)

    def timeline(self, level: float) -> list[TimelinePoint]:
        panel = self.measure.panel
        block, dates = panel.draws.block[self.rows], panel.dates[self.rows]
        running = dict(zip(self.settled[0].tolist(), self._running(level), strict=True))
        mass, totals = (self.clusters.sums(self.weight * of) for of in (1.0, self.scores))
        points, sequential = [], None
        for count, number in enumerate(np.unique(block).tolist(), 1):
            whole = count == mass.shape[1]
            so_far = self.mean if whole else Mean.of_cells(totals[:, :count], mass[:, :count])
            sequential = running.get(number, sequential)
            interval = so_far.interval(shared_level(level, self._comparisons))
            points.append(
                TimelinePoint(
                    day=date.fromordinal(dates[block == number].max()),
                    estimate=so_far.value,
                    ci=interval if count > 1 else None,
                    sequential_ci=sequential,
                )
            )
        return points


def decide(interval: Interval, direction: Direction) -> Decision:
    low, high = sorted(SIGN[direction] * end for end in interval)
    return "better" if low > 0 else "worse" if high < 0 else "continue"
