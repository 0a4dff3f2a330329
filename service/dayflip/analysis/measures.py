"""The effect on one measure, a mean or a ratio, over any choice of markets."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from dayflip.analysis.forecasts import Forecaster, Forecasts
from dayflip.analysis.panel import Panel
from dayflip.analysis.results import Decision, Effect, Interval, Relative, Sequential, TimelinePoint
from dayflip.design.setup import Direction
from dayflip.stats.arrays import Floats, Ints, divide
from dayflip.stats.intervals import Clusters, Mean, running_intervals
from dayflip.stats.scores import arm_scores

ROUNDING = 1e-13
"""No error is reported below this share of the level, where floating point would make one up."""
SIGN: dict[Direction, int] = {"higher": 1, "lower": -1}
"""Turns an effect so that more is better."""


class Scores(NamedTuple):
    """(2, days) scores for control and treatment, NaN for a day that has none."""

    headline: Floats
    forward: Floats

    @classmethod
    def of(cls, panel: Panel, outcome: Floats, forecasts: Forecasts) -> Self:
        return cls(
            *(
                arm_scores(outcome, panel.draws, *predicted)
                for predicted in (forecasts.left_out, forecasts.forward)
            )
        )


@dataclass(frozen=True)
class Measure:
    """A column's daily scores, with those of a second column if it is a ratio."""

    panel: Panel
    direction: Direction
    outcome: Floats
    """The daily means that `forecasts` predict."""
    forecasts: Forecasts
    top: Scores
    bottom: "Measure | None" = None

    @classmethod
    def of_mean(cls, forecaster: Forecaster, column: str, direction: Direction) -> Self:
        panel, forecasts = forecaster.panel, forecaster.column(column)
        outcome = panel.means(column)
        return cls(panel, direction, outcome, forecasts, Scores.of(panel, outcome, forecasts))

    @classmethod
    def of_ratio(cls, forecaster: Forecaster, top: str, per: str, direction: Direction) -> Self:
        """Predicts top − rate × bottom: errors in two separate models would not cancel."""
        panel, bottom = forecaster.panel, cls.of_mean(forecaster, per, direction)
        both = ~np.isnan(panel.means(top) + bottom.outcome)
        above, below = (
            np.bincount(panel.market[both], values[both], len(panel.spans))
            for values in (panel.means(top), bottom.outcome)
        )
        rate = divide(above, below)[panel.market]
        excess = panel.means(top) - rate * bottom.outcome
        forecasts = forecaster.forecast(excess)
        parts = zip(Scores.of(panel, excess, forecasts), bottom.top, strict=True)
        scores = Scores(*(own + rate * shared for own, shared in parts))
        return cls(panel, direction, excess, forecasts, scores, bottom)

    @cached_property
    def counts(self) -> Ints:
        """(markets, 2) days that count, by arm."""
        panel, markets = self.panel, len(self.panel.spans)
        rows = panel.live & ~np.isnan(self.outcome)
        cells = np.bincount(2 * panel.market[rows] + panel.draws.action[rows], None, 2 * markets)
        return cells.reshape(markets, 2)

    def estimate(self, market: int | None = None) -> "Estimate | str":
        """Over one market or all; or the reason why there is nothing to say yet.

        A market joins the pool once each of its arms has two days.
        """
        panel = self.panel
        span = slice(0, len(self.outcome)) if market is None else panel.spans[market]
        ready = self.counts.min(1) >= 2
        counted = panel.live[span] & ~np.isnan(self.outcome[span]) & ready[panel.market[span]]
        rows = span.start + np.flatnonzero(counted)
        if not len(rows):
            if market is None and len(panel.spans) > 1:
                return "No market has two observed days in each arm yet."
            control, treatment = self.counts[market or 0]
            return (
                f"Each arm needs two observed days; treatment has {treatment} and control has"
                f" {control}."
            )
        headline, forward = (scores[:, rows] for scores in self.top)
        if self.bottom is not None:
            # A ratio of means is, to first order, a mean of these.
            below, below_forward = (scores[:, rows] for scores in self.bottom.top)
            size = below.mean(1, keepdims=True)
            seen = np.bincount(panel.draws.action[rows], self.bottom.outcome[rows] != 0)
            if not seen.all() or (np.abs(size) <= ROUNDING * np.abs(below).max()).any():
                return "The bottom of the ratio is zero so far in one arm."
            ratio = headline.mean(1, keepdims=True) / size
            headline = ratio + (headline - ratio * below) / size
            forward = ratio + (forward - ratio * below_forward) / size
        return Estimate(self, span, rows, headline, forward)


class Estimate:
    """`rows` are the days of the panel that it rests on, and `scores` their effects."""

    def __init__(
        self, measure: Measure, span: slice, rows: Ints, arms: Floats, forward: Floats
    ) -> None:
        self.measure, self.rows, self._span = measure, rows, span
        self._arms, self._forward = arms, forward
        panel = measure.panel
        self.scores, self._control = arms[1] - arms[0], arms[0]
        self.clusters = Clusters.of(panel.market[rows], panel.draws.pair[rows])
        self.weight = measure.forecasts.weight[rows]
        if np.ptp(self.weight):
            self.weight = self.clusters.bounded(self.scores, self.weight)
        self.baseline = self.clusters.mean(self._control)
        self._least = ROUNDING * abs(self.baseline.value)
        mean = self.clusters.mean(self.scores, self.weight)
        self.mean = mean._replace(se=max(mean.se, self._least))

    def beyond(self, share: float) -> "Estimate":
        """The effect less `share` of the size of control's mean, which may be near zero."""
        factor = np.array([[1 + share * np.sign(self.baseline.value)], [1]])
        return Estimate(
            self.measure, self._span, self.rows, factor * self._arms, factor * self._forward
        )

    def effect(self, level: float) -> Effect:
        return Effect(
            status="ready",
            estimate=self.mean.value,
            se=self.mean.se,
            ci=self.mean.interval(level),
            p_value=self.mean.p_value,
            baseline=self.baseline.value,
            relative=self.relative(level),
            sequential=self.sequential(level),
        )

    @cached_property
    def _size(self) -> float | None:
        """The baseline's size, if it is far enough from zero to divide by."""
        size = abs(self.baseline.value)
        return size if size > 2 * self.baseline.se and size > 1e-100 else None

    def relative(self, level: float) -> Relative:
        """By the delta method."""
        if self._size is None:
            return Relative()
        ratio = self.mean.value / self.baseline.value
        spread = self.clusters.mean(self.scores - ratio * self._control, self.weight)
        share = Mean(
            self.mean.value / self._size, max(spread.se, self._least) / self._size, spread.freedom
        )
        return Relative(estimate=share.value, ci=share.interval(level))

    @cached_property
    def settled(self) -> tuple[Ints, Floats, Floats]:
        """The pairs of dates that are over, in order, with their forward scores' sums and counts.

        The sequence halts at a day that is still due, so a slow report cannot pick the order.
        """
        panel, span = self.measure.panel, self._span
        pair = panel.draws.pair[self.rows]
        due = panel.draws.pair[span][panel.pending[span] & ~panel.overdue[span]]
        latest = panel.dates[span][panel.live[span]].max()
        end = pair.max() + 1 if panel.stopped else (latest + 1 - panel.origin) // 2
        scores = self._forward[1] - self._forward[0]
        known = (pair < due.min(initial=end)) & ~np.isnan(scores)
        pairs, index = np.unique(pair[known], return_inverse=True)
        totals, sizes = np.bincount(index, scores[known]), np.bincount(index)
        return pairs, totals.astype(float), sizes.astype(float)

    def _running(self, level: float) -> list[Interval | None]:
        _, totals, sizes = self.settled
        if not len(sizes):
            return []
        centre, radius = running_intervals(totals, sizes, level)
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
        pair, dates = panel.draws.pair[self.rows], panel.dates[self.rows]
        running = dict(zip(self.settled[0].tolist(), self._running(level), strict=True))
        mass, totals = (self.clusters.sums(self.weight * of) for of in (1.0, self.scores))
        points, sequential = [], None
        for count, number in enumerate(np.unique(pair).tolist(), 1):
            so_far = Mean.of_cells(totals[:, :count], mass[:, :count])
            sequential = running.get(number, sequential)
            points.append(
                TimelinePoint(
                    day=date.fromordinal(dates[pair == number].max()),
                    estimate=so_far.value,
                    ci=so_far.interval(level) if count > 1 else None,
                    sequential_ci=sequential,
                )
            )
        return points


def decide(interval: Interval, direction: Direction) -> Decision:
    low, high = sorted(SIGN[direction] * end for end in interval)
    return "better" if low > 0 else "worse" if high < 0 else "continue"


def effect_of(estimate: Estimate | str, level: float) -> Effect:
    if isinstance(estimate, str):
        return Effect(status="collecting", reason=estimate)
    return estimate.effect(level)
