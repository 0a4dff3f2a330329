"""The estimator for a table with one row a period, whose rows do not divide the day.

Such rows say nothing of a day's shape, so each period stands in for a day of the daily model.
"""

import math

import numpy as np

from dayflip.analysis.day_scores import DayScorer
from dayflip.analysis.panel import Panel
from dayflip.analysis.scores import Detail, Scored, Scores, day_parts
from dayflip.design.setup import Setup
from dayflip.fields import MINUTES_A_DAY
from dayflip.stats.arrays import Floats, Ints, divide, present_mean
from dayflip.stats.terms import Terms, period_terms

SHORTEST_MINUTES = 240
"""Shorter rows show enough of the day's shape for the step model, which then has less error."""


class PeriodScorer:
    def __init__(self, panel: Panel) -> None:
        self.panel, setup, design = panel, panel.setup, panel.randomisation
        position = panel.dates[:, None] * setup.steps + np.arange(setup.steps)
        drawn = design.periods >= 0
        phase = np.array([position[span][drawn[span]][0] for span in panel.spans])
        phase = (phase % design.period_steps)[panel.market, None]
        number = (position - phase) // design.period_steps
        key = panel.market[:, None] * (number.max() + 1) + number
        _, first, self._period = np.unique(key, return_index=True, return_inverse=True)
        self._market = panel.market[first // setup.steps]
        actions = np.full(len(first), -1)
        actions[self._period[drawn]] = design.actions[drawn]
        days = design.period_steps / setup.steps
        lag = math.ceil((setup.carryover_minutes or 0) / (days * MINUTES_A_DAY))
        columns = [0, *range(len(setup.columns))[setup.covariate_rows]]
        periods = Panel.of_schedule(
            Setup(
                id=setup.id,
                steps=1,
                arms=setup.arms,
                markets=[{"id": market.id} for market in setup.markets],
                reward=setup.reward,
                covariates=setup.covariates,
                carryover=f"{lag}d",
            ),
            self._market,
            number.ravel()[first],
            np.stack([self._by_period(panel.cleaned[:, column]) for column in columns], 1),
            actions[:, None],
            1,
            "alternating" if design.alternating else "independent",
        )
        holidays = self._by_period(panel.holiday[:, None] * np.ones(setup.steps))[:, 0]
        self._scorer = _PeriodsAsDays(periods, days, holidays)
        self.lasting_minutes = self._scorer.lasting_minutes * days
        self.since_minutes = self._scorer.since_minutes * days
        self.beyond_minutes = self._scorer.beyond_minutes * days

    def score(self, steps: Floats, size: Floats | None, *, detail: bool) -> Scored:
        scored = self._scorer.score(self._by_period(steps), None, detail=detail)
        shares = self._shares(steps)

        def by_day(scores: Floats) -> Floats:
            return self._by_day(scores, *shares)

        more = None
        if scored.detail:
            lasting, beyond, since_switch, _ = scored.detail
            no_parts = np.full((len(day_parts(steps.shape[1])), *by_day(beyond).shape[1:]), np.nan)
            more = Detail(
                Scores(*map(by_day, lasting)), by_day(beyond), by_day(since_switch), no_parts
            )
        residual = np.where(np.isnan(steps), np.nan, scored.residual[self._period])
        return Scored(
            Scores(*map(by_day, scored.stated)),
            more,
            present_mean(residual, 1),
            np.ones(len(steps)),
        )

    def _by_period(self, steps: Floats) -> Floats:
        """(periods, 1) means of (days, steps) values."""
        period, steps = self._period.ravel(), steps.ravel()
        totals, counts = (
            np.bincount(period, of) for of in (np.nan_to_num(steps), ~np.isnan(steps))
        )
        return divide(totals, counts, np.nan)[:, None]

    def _shares(self, steps: Floats) -> tuple[Ints, Ints, Floats]:
        """Days, the periods that they answer for, and the share of a day that each is worth there.

        A period counts only in the block in which it begins, so that blocks stay independent.
        """
        design = self.panel.randomisation
        day, step = np.nonzero((design.periods >= 0) & ~np.isnan(steps))
        period, block = self._period[day, step], design.draws.block[day]
        early = block == block[np.searchsorted(period, period)]
        day, period = day[early], period[early]
        return day, period, design.period_steps / steps.shape[1] / np.bincount(period)[period]

    def _by_day(self, scores: Floats, day: Ints, period: Ints, share: Floats) -> Floats:
        """The periods' scores, along the last axis, as days' scores with the same mean."""
        scores, counted = scores.T, np.unique(period)
        usual = np.array(
            [
                present_mean(scores[counted[self._market[counted] == market]], 0)
                for market in range(len(self.panel.spans))
            ]
        )
        by_day = usual[self.panel.market]
        np.add.at(by_day, day, ((scores - usual[self._market])[period].T * share).T)
        return np.asarray(by_day.T)


class _PeriodsAsDays(DayScorer):
    def __init__(self, periods: Panel, days: float, holidays: Floats) -> None:
        """`days` is a period's length, and `holidays` the share of each that is a holiday."""
        super().__init__(periods)
        self._days, self._holidays = days, holidays

    def _terms_of(self, market: int, rows: Ints) -> Terms:
        panel = self.panel
        covariates = panel.values[rows, panel.setup.covariate_rows]
        past = np.where(panel.live[rows], np.nan, panel.values[rows, 0, 0])
        return period_terms(panel.dates[rows], self._days, past, self._holidays[rows], covariates)
