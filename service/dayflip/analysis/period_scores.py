"""The estimator for a table with one row a period, whose rows do not divide the day.

Such rows say nothing of a day's shape, so each period stands in for a day of the daily model.
"""

import math
from typing import NamedTuple

import numpy as np

from dayflip.analysis.day_scores import DayScorer
from dayflip.analysis.panel import Panel
from dayflip.analysis.scores import Detail, Scored, Scores, day_parts
from dayflip.design.setup import MAX_CARRYOVER_DAYS, Setup
from dayflip.stats.arrays import Floats, Ints, divide, present_mean
from dayflip.stats.terms import Terms, period_terms

SHORTEST_MINUTES = 240
"""Shorter rows show enough of the day's shape for the step model, which then has less error."""


def by_periods(panel: Panel) -> bool:
    """Whether this estimator suits a table that has one row a period.

    Periods pass for days here, so the limit on days of carry-over is one on periods.
    """
    design = panel.randomisation
    # With no random draws to correct them, the waves of the week would take up part of the effect.
    if design.alternating and not design.whole_days:
        return False
    minutes = design.period_steps * panel.setup.step_length
    return minutes >= SHORTEST_MINUTES and _carried_periods(panel) <= MAX_CARRYOVER_DAYS


class Shares(NamedTuple):
    """An entry for each step that brings part of a period's score to its day."""

    day: Ints
    period: Ints
    share: Floats
    """Of a day."""


class PeriodScorer:
    def __init__(self, panel: Panel, row_ages: Floats) -> None:
        self.panel, setup, design = panel, panel.setup, panel.randomisation
        position = panel.dates[:, None] * setup.steps + np.arange(setup.steps)
        drawn = design.periods >= 0
        first, last = np.array([position[span][drawn[span]][[0, -1]] for span in panel.spans]).T
        first, last = first[panel.market, None], last[panel.market, None]
        self._during = (first <= position) & (position <= last)
        # History's rows may be out of phase with the test's, so a step goes with its own row.
        self._in_one_row = ~np.isnan(row_ages)
        start = position - np.nan_to_num(row_ages) - first % design.period_steps
        number = (start // design.period_steps).astype(np.int64)
        key = panel.market[:, None] * (number.max() + 1) + number
        _, opening, self._period = np.unique(key, return_index=True, return_inverse=True)
        self._market = panel.market[opening // setup.steps]
        days, numbers = design.period_steps / setup.steps, number.ravel()[opening]
        late = np.nan_to_num(self._by_period(start % design.period_steps)[:, 0])
        self._scorer = _PeriodsAsDays(
            self._as_days(numbers),
            numbers * days + late / setup.steps,
            days,
            self._by_period(panel.holiday[:, None] * np.ones(setup.steps))[:, 0],
        )
        self.lasting_minutes = self._scorer.lasting_minutes * days
        self.since_minutes = self._scorer.since_minutes * days
        self.beyond_minutes = self._scorer.beyond_minutes * days

    def score(self, steps: Floats, size: Floats | None, *, detail: bool) -> Scored:
        scored = self._scorer.score(self._by_period(steps), None, detail=detail)
        shares = self._shares(steps)

        def by_day(scores: Floats) -> Floats:
            return self._by_day(scores, shares)

        more = None
        if scored.detail:
            lasting, beyond, since_switch, _ = scored.detail
            shape = len(day_parts(steps.shape[1])), self.panel.draws.arms, len(steps)
            more = Detail(
                Scores(*map(by_day, lasting)),
                by_day(beyond),
                by_day(since_switch),
                by_part=np.full(shape, np.nan),
            )
        residual = np.where(np.isnan(steps), np.nan, scored.residual[self._period])
        return Scored(
            Scores(*map(by_day, scored.stated)),
            more,
            present_mean(residual, 1),
            np.ones(len(steps)),
        )

    def _as_days(self, numbers: Ints) -> Panel:
        """A panel with a day of one step for each period, and `numbers` for dates."""
        panel, setup, design = self.panel, self.panel.setup, self.panel.randomisation
        drawn, actions = design.periods >= 0, np.full(len(numbers), -1)
        actions[self._period[drawn]] = design.actions[drawn]
        columns = [0, *range(len(setup.columns))[setup.covariate_rows]]
        return Panel.of_schedule(
            Setup(
                id=setup.id,
                steps=1,
                arms=setup.arms,
                markets=[{"id": market.id} for market in setup.markets],
                reward=setup.reward,
                covariates=setup.covariates,
                carryover=f"{_carried_periods(panel)}d",
            ),
            self._market,
            numbers,
            np.stack([self._by_period(panel.cleaned[:, column]) for column in columns], 1),
            actions[:, None],
            1,
            "alternating" if design.alternating else "independent",
        )

    def _by_period(self, steps: Floats) -> Floats:
        """(periods, 1) means of (days, steps) values."""
        seen = self._in_one_row & ~np.isnan(steps)
        return _means(self._period[seen], steps[seen][:, None], len(self._market))

    def _shares(self, steps: Floats) -> Shares:
        """A period counts only in the block in which it begins, so blocks stay independent."""
        panel, design, seen = self.panel, self.panel.randomisation, ~np.isnan(steps)
        day, step = np.nonzero((design.periods >= 0) & seen)
        period, block = self._period[day, step], design.draws.block[day]
        early = block == block[np.searchsorted(period, period)]
        day, period = day[early], period[early]
        share = design.period_steps / steps.shape[1] / np.bincount(period)[period]
        # A day with a missing row still counts as a day, so the other rows must stand for that one.
        counted = np.bincount(panel.market, self._during.mean(1) * seen.any(1))
        held = np.bincount(panel.market[day], share, len(counted))
        return Shares(day, period, share * divide(counted, held).clip(1)[panel.market[day]])

    def _by_day(self, scores: Floats, shares: Shares) -> Floats:
        """The periods' scores, along the last axis, as days' scores with the same mean."""
        flat, counted = scores.reshape(-1, scores.shape[-1]).T, np.unique(shares.period)
        usual = _means(self._market[counted], flat[counted], len(self.panel.spans))
        gaps = (flat - usual[self._market])[shares.period]
        by_day = usual[self.panel.market]
        np.add.at(by_day, shares.day, gaps * shares.share[:, None])
        return by_day.T.reshape(*scores.shape[:-1], len(by_day))


class _PeriodsAsDays(DayScorer):
    def __init__(self, periods: Panel, starts: Floats, length: float, holidays: Floats) -> None:
        """`starts` and `length` are in days. `holidays` is the share of each period that is one."""
        super().__init__(periods)
        self._starts, self._length, self._holidays = starts, length, holidays

    def _terms_of(self, market: int, rows: Ints) -> Terms:
        panel = self.panel
        return period_terms(
            panel.dates[rows],
            self._starts[rows],
            self._length,
            np.where(panel.live[rows], np.nan, panel.values[rows, 0, 0]),
            self._holidays[rows],
            panel.values[rows, panel.setup.covariate_rows],
        )


def _carried_periods(panel: Panel) -> int:
    return math.ceil(panel.setup.carryover_steps / panel.randomisation.period_steps)


def _means(group: Ints, values: Floats, groups: int) -> Floats:
    """(groups, columns) means of those (rows, columns) values that are not NaN."""
    totals, counts = (
        np.column_stack([np.bincount(group, column, groups) for column in of.T])
        for of in (np.nan_to_num(values), ~np.isnan(values))
    )
    return divide(totals, counts, np.nan)
