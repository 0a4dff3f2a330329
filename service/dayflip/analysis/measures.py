"""The scores of one measure, a mean or a ratio, and its estimates for any market and arm."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from dayflip.analysis.day_scores import DayScorer
from dayflip.analysis.estimates import ROUNDING, Estimate, NotReady
from dayflip.analysis.panel import Panel
from dayflip.analysis.period_scores import PeriodScorer, by_periods
from dayflip.analysis.scores import Scored, Scorer, Scores
from dayflip.analysis.step_scores import StepScorer
from dayflip.design.setup import Direction
from dayflip.fields import MINUTES_A_DAY
from dayflip.stats.arrays import Bools, Floats, Ints, divide


class Measures:
    """Makes a panel's measures, and scores each column once however many use it."""

    def __init__(self, panel: Panel, *, detail: bool = True) -> None:
        """Without `detail` the reward has no `lasting` and no breakdowns, which saves time."""
        self.panel, self._detail = panel, detail
        self.scorer: Scorer = _scorer(panel)
        self._columns: dict[tuple[str, bool], Scored] = {}

    @cached_property
    def reward(self) -> "Measure":
        setup = self.panel.setup
        return self.of(setup.reward, setup.per, setup.direction, detail=self._detail)

    @cached_property
    def metrics(self) -> list["Measure"]:
        return [self.of(one.top, one.per, one.direction) for one in self.panel.setup.metrics]

    def of(
        self, column: str, per: str | None, direction: Direction, *, detail: bool = False
    ) -> "Measure":
        """A column's mean, or its ratio to the column `per`."""
        panel = self.panel
        if per is None:
            scored = self._column(column, detail)
            return Measure(panel, self.scorer, direction, panel.means(column), scored)
        bottom = self.of(per, None, direction, detail=detail)
        steps, size, rate = excess(panel, column, per)
        own, shared = self.scorer.score(steps, size, detail=detail), bottom.scored
        top = own._replace(stated=own.stated.plus(shared.stated, rate))
        if own.detail and shared.detail:
            # The rest stay those of the excess, which is the ratio's effect times the bottom.
            lasting = own.detail.lasting.plus(shared.detail.lasting, rate)
            top = top._replace(detail=own.detail._replace(lasting=lasting))
        ran = panel.randomisation.actions[:, panel.washout :, None] == np.arange(panel.draws.arms)
        has_bottom = (ran & (np.abs(size) > 0)[..., None]).any(1)
        outcome = panel.filled(steps).mean(1)
        return Measure(panel, self.scorer, direction, outcome, top, bottom, has_bottom)

    def _column(self, column: str, detail: bool) -> Scored:
        setup = self.panel.setup
        detail |= self._detail and column in (setup.reward, setup.per)
        if (column, detail) not in self._columns:
            steps = self.panel.reported(column)
            self._columns[column, detail] = self.scorer.score(steps, None, detail=detail)
        return self._columns[column, detail]


@dataclass(frozen=True)
class Measure:
    panel: Panel
    scorer: Scorer
    direction: Direction
    outcome: Floats
    """The daily means that the model predicts; NaN on a day that does not count."""
    scored: Scored
    bottom: "Measure | None" = None
    """Of a ratio."""
    has_bottom: Bools | None = None
    """(days, arms): the ratio's bottom was not zero throughout the arm's steps."""
    is_lasting: bool = False
    _estimates: dict[tuple[int | None, int], Estimate | NotReady] = field(
        default_factory=dict, init=False
    )

    @cached_property
    def lasting(self) -> Self:
        """The reward again, allowing for more carry-over than was stated."""
        assert self.scored.detail
        scored = self.scored._replace(stated=self.scored.detail.lasting)
        bottom = self.bottom and self.bottom.lasting
        return replace(self, scored=scored, bottom=bottom, is_lasting=True)

    @property
    def carryover_days(self) -> int:
        """How many later days a day's score draws on. Part of a day does not count."""
        stated = self.panel.setup.carryover_minutes or 0
        return int((self.scorer.lasting_minutes if self.is_lasting else stated) // MINUTES_A_DAY)

    @cached_property
    def shares(self) -> Floats:
        """(days, arms): the share of each day that counts, by the arm that ran."""
        panel = self.panel
        ran = [(panel.randomisation.actions == arm).mean(1) for arm in range(panel.draws.arms)]
        return np.asarray(np.column_stack(ran) * (panel.live & ~np.isnan(self.outcome))[:, None])

    @cached_property
    def counts(self) -> Ints:
        """(markets, arms) days that count on which the arm ran."""
        market, markets = self.panel.market, len(self.panel.spans)
        return np.column_stack(
            [np.bincount(market[ran], None, markets) for ran in self.shares.T > 0]
        )

    def estimate(self, market: int | None = None, arm: int = 1) -> Estimate | NotReady:
        """An arm against the baseline, over one market or all, on the days that offered the arm.

        A market joins the pool once both arms have two days, in two blocks or more.
        """
        if (market, arm) not in self._estimates:
            self._estimates[market, arm] = self._estimate(market, arm)
        return self._estimates[market, arm]

    def _estimate(self, market: int | None, arm: int) -> Estimate | NotReady:
        panel = self.panel
        if self.is_lasting and not self.scorer.lasting_minutes:
            return NotReady("Arms that strictly alternate cannot show a longer carry-over.")
        span = slice(0, len(self.outcome)) if market is None else panel.spans[market]
        rows = self._rows(span, arm)
        if not len(rows):
            return NotReady(self._shortfall(market, arm))
        both = _contrast(self.scored.stated, arm, rows)
        if self.bottom is not None and self.has_bottom is not None:
            # A ratio of means is, to first order, a mean of these.
            below = _contrast(self.bottom.scored.stated, arm, rows)
            size = below.headline.mean(1, keepdims=True)
            seen = self.has_bottom[rows][:, [0, arm]].any(0)
            if not seen.all() or (np.abs(size) <= ROUNDING * np.abs(below.headline).max()).any():
                return NotReady("The bottom of the ratio is zero so far in one arm.")
            ratio = both.headline.mean(1, keepdims=True) / size
            both = Scores(*(ratio + of / size for of in both.plus(below, -ratio)))
        return Estimate(self, arm, span, rows, both)

    def _rows(self, span: slice, arm: int) -> Ints:
        panel, markets = self.panel, len(self.panel.spans)
        scored = self.scored.stated.headline[0, span] + self.outcome[span]
        offered = panel.randomisation.offers(arm, span)
        rows = span.start + np.flatnonzero(panel.live[span] & offered & ~np.isnan(scored))
        market, block = panel.market[rows], panel.draws.block[rows]
        opens = (np.diff(block, prepend=0) != 0) | (np.diff(market, prepend=-1) != 0)
        ready = (self.counts[:, [0, arm]].min(1) >= 2) & (np.bincount(market, opens, markets) >= 2)
        return np.asarray(rows[ready[market]])

    def _shortfall(self, market: int | None, arm: int) -> str:
        if market is None and len(self.panel.spans) > 1:
            return "No market has enough observed days in each arm yet."
        counts, names = self.counts[market or 0], self.panel.setup.arms
        if counts[[0, arm]].min() >= 2:
            days = 2 * self.panel.randomisation.block_days + self.carryover_days
            return f"This period and carry-over need about {days} observed days."
        return (
            f"Each arm needs two observed days; {names[arm]} has {counts[arm]} and {names[0]} has"
            f" {counts[0]}."
        )


def _scorer(panel: Panel) -> Scorer:
    if panel.row_ages is not None and by_periods(panel):
        return PeriodScorer(panel, panel.row_ages)
    return DayScorer(panel) if panel.randomisation.whole_days else StepScorer(panel)


def excess(panel: Panel, top: str, per: str) -> tuple[Floats, Floats, Floats]:
    """The steps of top − rate × bottom and of the bottom, and each day's rate: its market's ratio.

    The model predicts this excess, because errors in separate models of the two would not cancel.
    """
    both = ~np.isnan(panel.means(top) + panel.means(per))
    above, below = (
        np.bincount(panel.market[both], panel.means(column)[both], len(panel.spans))
        for column in (top, per)
    )
    rate, bottom = divide(above, below)[panel.market], panel.reported(per)
    return panel.reported(top) - rate[:, None] * bottom, bottom, rate


def _contrast(scores: Scores, arm: int, rows: Ints) -> Scores:
    """The baseline's scores and then the arm's, on some days."""
    return Scores(*(of[[[0], [arm]], rows] for of in scores))
