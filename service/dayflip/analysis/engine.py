"""Everything that can be said about an experiment from its days. Each fit is made once."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from functools import cached_property

import numpy as np

from dayflip.analysis import health
from dayflip.analysis.forecasts import Forecaster
from dayflip.analysis.ledger import Ledger, online
from dayflip.analysis.measures import Estimate, Measure, effect_of
from dayflip.analysis.panel import Panel
from dayflip.analysis.results import (
    ByArm,
    CurrentAllocation,
    DayCounts,
    MarketEffect,
    MetricEffect,
    Profiles,
    Result,
    TimelinePoint,
)
from dayflip.analysis.verdict import Evidence, Guardrail, guardrails, verdict
from dayflip.design.days import Day
from dayflip.design.running import RunningStatistics
from dayflip.design.setup import Metric, Setup
from dayflip.errors import listed
from dayflip.stats.arrays import present_mean
from dayflip.stats.intervals import holm

WEIGHTING = (
    "Every observed day of every market counts once, so the pooled effect is per step and per"
    " market, and the relative effect is that on the markets' total."
)


class Analysis:
    """`days` come in any order, history included; `anchor` is the first date ever assigned."""

    def __init__(
        self,
        setup: Setup,
        days: Sequence[Day],
        learned: Mapping[str, RunningStatistics],
        *,
        anchor: date | None,
        version: int = 0,
        now: datetime | None = None,
        stopped: bool = False,
    ) -> None:
        self.setup, self.version = setup, version
        self._learned, self._anchor, self._now = learned, anchor, now or datetime.now(UTC)
        self.panel = Panel(setup, days, anchor, self._now.date(), stopped)
        self._forecaster = Forecaster(self.panel)

    def result(self, level: float = 0.95, market: str | None = None) -> Result:
        setup, panel, index = self.setup, self.panel, self._index(market)
        within, reward = panel.within(market), self._reward.estimate(index)
        metrics = [measure.estimate(index) for measure in self._metrics]
        evidence = Evidence(reward, metrics, final=self._at_planned_end is self)
        if (ended := self._at_planned_end) not in (None, self):
            assert ended is not None
            at_end = [measure.estimate(index) for measure in ended._metrics]
            evidence = Evidence(ended._reward.estimate(index), at_end, final=True)
        rails = guardrails(setup, evidence, level)
        markets = self._markets(level, index, reward)
        restored = self._without_exclusions if (panel.excluded & within).any() else None
        return Result(
            **dict(effect_of(reward, level)),
            experiment=setup.id,
            market=market,
            version=self.version,
            level=level,
            verdict=verdict(
                setup, evidence, rails, level, days_run=self._days_run, stopped=panel.stopped
            ),
            online=online(panel, within),
            days=self._counts(index),
            allocation=markets[0].allocation if len(markets) == 1 else None,
            weighting=_weighting(markets),
            metrics=_metric_effects(setup.metrics, metrics, rails, level),
            markets=markets,
            without_exclusions=restored and effect_of(restored._reward.estimate(index), level),
            warnings=health.warnings(panel, within, reward, metrics),
        )

    def ledger(self, market: str | None = None) -> Ledger:
        return Ledger(self.panel, self.panel.within(market))

    def timeline(self, level: float = 0.95, market: str | None = None) -> list[TimelinePoint]:
        reward = self._reward.estimate(self._index(market))
        return [] if isinstance(reward, str) else reward.timeline(level)

    def profiles(self, market: str | None = None) -> Profiles:
        """Markets are averaged arm by arm, so that a large one's luck in the draw does not show."""
        panel = self.panel
        counted = panel.within(market) & panel.live & ~np.isnan(panel.means(self.setup.reward))
        means = np.full((len(panel.spans), 2, self.setup.steps), np.nan)
        for span, arms in zip(panel.spans, means, strict=True):
            for arm in (0, 1):
                days = counted[span] & (panel.draws.action[span] == arm)
                arms[arm] = present_mean(panel.values[span, 0][days], 0)
        control, treatment = (
            [None if np.isnan(value) else value for value in steps]
            for steps in present_mean(means, 0).tolist()
        )
        return Profiles(control=control, treatment=treatment)

    def _index(self, market: str | None) -> int | None:
        return None if market is None else self.setup.market_index(market)

    @cached_property
    def _reward(self) -> Measure:
        return Measure.of_mean(self._forecaster, self.setup.reward, self.setup.direction)

    @cached_property
    def _metrics(self) -> list[Measure]:
        return [
            Measure.of_ratio(self._forecaster, metric.top, metric.per, metric.direction)
            if metric.per
            else Measure.of_mean(self._forecaster, metric.top, metric.direction)
            for metric in self.setup.metrics
        ]

    def _with_days(self, days: list[Day], *, stopped: bool) -> "Analysis":
        return Analysis(self.setup, days, {}, anchor=self._anchor, now=self._now, stopped=stopped)

    @cached_property
    def _without_exclusions(self) -> "Analysis":
        days = [day._replace(excluded=None) for day in self.panel.days]
        return self._with_days(days, stopped=self.panel.stopped)

    @cached_property
    def _first_date(self) -> int:
        """The start of the first run of assigned dates with a result: a trial call is not one."""
        panel = self.panel
        assigned = np.unique(panel.dates[panel.live])
        starts = assigned[np.diff(assigned, prepend=0) > 1]
        counted = panel.dates[panel.live & panel.observed & ~panel.excluded]
        return int(starts[starts <= counted.min(initial=assigned[-1])][-1])

    @cached_property
    def _days_run(self) -> int:
        """From the first date to the last observed."""
        panel = self.panel
        seen = panel.dates[panel.live & panel.observed]
        return max(int(seen.max()) - self._first_date + 1, 0) if len(seen) else 0

    @cached_property
    def _at_planned_end(self) -> "Analysis | None":
        """The planned days alone, once all are in, so that running on is no second look."""
        panel, planned = self.panel, self.setup.planned_days
        if not planned or not panel.live.any():
            return None
        last = self._first_date + planned - 1
        # An experiment that rests on some weekdays ends on the last day that it runs.
        if planned >= 14 and (assigned := panel.dates[panel.live]).max() > last - 7:
            last -= int(((last - assigned) % 7).min())
        inside = panel.dates <= last
        # A market whose clock runs behind has yet to be assigned its last day.
        behind = (
            panel.dates[[span.stop - 1 for span in panel.spans if span.stop]] == last - 1
        ).any()
        # A date that was only assigned ahead of time says nothing of how far the days have come.
        over = panel.live & (panel.observed | panel.overdue | (panel.excluded & inside))
        if (
            panel.dates[over].max(initial=0) < last + (behind and not panel.stopped)
            or (panel.pending & ~panel.overdue & inside).any()
        ):
            return None
        if not (panel.observed & ~inside).any():
            return self
        return self._with_days([panel.days[row] for row in np.flatnonzero(inside)], stopped=True)

    def _counts(self, index: int | None) -> DayCounts:
        panel = self.panel
        span = slice(None) if index is None else panel.spans[index]
        counts = self._reward.counts
        control, treatment = (counts.sum(0) if index is None else counts[index]).tolist()
        observed, live = panel.observed[span], panel.live[span]
        return DayCounts(
            treatment=treatment,
            control=control,
            pending=int(panel.pending[span].sum()),
            left_out=int((observed & live).sum()) - control - treatment,
            history=int((~live).sum()),
        )

    def _markets(
        self, level: float, only: int | None, pooled: Estimate | str
    ) -> list[MarketEffect]:
        setup, panel = self.setup, self.panel
        rows = np.empty(0, dtype=np.int64) if isinstance(pooled, str) else pooled.rows
        shares = np.bincount(panel.market[rows], None, len(panel.spans)) / max(len(rows), 1)
        indices = range(len(panel.spans)) if only is None else [only]
        markets = []
        for index in indices:
            name, assigned = setup.markets[index].id, int(panel.live[panel.spans[index]].sum())
            adaptive = self._learned[name].allocation(setup, assigned) if assigned else None
            probability, sigma = adaptive[0] if adaptive else (0.5, None)
            estimate = pooled if len(indices) == 1 else self._reward.estimate(index)
            markets.append(
                MarketEffect(
                    **dict(effect_of(estimate, level)),
                    id=name,
                    weight=float(shares[index]),
                    days=self._counts(index),
                    allocation=CurrentAllocation(probability=probability, sigma=ByArm.of(sigma)),
                )
            )
        return markets


def _weighting(markets: list[MarketEffect]) -> str:
    waiting = [market.id for market in markets if not market.weight]
    if len(waiting) in (0, len(markets)):
        return WEIGHTING
    return f"{WEIGHTING} Left out until each arm has two observed days: {listed(waiting, 5)}."


def _metric_effects(
    metrics: list[Metric],
    estimates: list[Estimate | str],
    rails: dict[str, Guardrail],
    level: float,
) -> list[MetricEffect]:
    effects = [effect_of(estimate, level) for estimate in estimates]
    adjusted = holm(np.array([1.0 if one.p_value is None else one.p_value for one in effects]))
    return [
        MetricEffect(
            **dict(effect),
            id=metric.id,
            direction=metric.direction,
            margin=metric.margin,
            adjusted_p_value=None if effect.p_value is None else p_value,
            guardrail=rails.get(metric.id),
        )
        for metric, effect, p_value in zip(metrics, effects, adjusted.tolist(), strict=True)
    ]
