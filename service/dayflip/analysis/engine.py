"""Everything that can be said about an experiment from its panel. Each fit is made once."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from dayflip.analysis import breakdowns, health
from dayflip.analysis.estimates import SIGN, Estimate, NotReady
from dayflip.analysis.measures import Measures
from dayflip.analysis.panel import Panel
from dayflip.analysis.results import (
    ArmEffect,
    DayCounts,
    Lasting,
    MarketEffect,
    MetricEffect,
    Profiles,
    Result,
    TimelinePoint,
)
from dayflip.analysis.verdict import Evidence, Guardrail, guardrails, verdict
from dayflip.design.setup import Metric
from dayflip.errors import listed
from dayflip.fields import MINUTES_A_DAY, duration_of
from dayflip.stats.arrays import divide, present_mean
from dayflip.stats.intervals import holm

WEIGHTING = (
    "Every observed day of every market counts once, so the pooled effect is per step and per"
    " market, and the relative effect is that on the markets' total."
)


class Analysis:
    def __init__(self, panel: Panel) -> None:
        self.panel, self.setup, self.measures = panel, panel.setup, Measures(panel)

    def result(self, level: float = 0.95, market: str | None = None) -> Result:
        setup, panel, index = self.setup, self.panel, self._index(market)
        within, arm = panel.within(market), self._leading_arm(index)
        reward, metrics, _ = self._evidence(index, arm)
        arms = [self._arm_effect(level, index, one) for one in range(1, len(setup.arms))]
        evidence = (self._at_planned_end or self)._evidence(index, arm)
        evidence = evidence._replace(final=self._at_planned_end is not None)
        rails = guardrails(setup, evidence, level)
        markets = self._markets(level, index, arm, reward)
        restored = self._without_exclusions if (panel.excluded & within).any() else None
        days, steps = divmod(panel.randomisation.period_steps, setup.steps)
        stated, ready = setup.carryover_minutes, isinstance(reward, Estimate) and reward
        return Result(
            **dict(reward.effect(level)),
            experiment=setup.id,
            market=market,
            level=level,
            period=duration_of(days * MINUTES_A_DAY + steps * setup.step_length),
            carryover=None if stated is None else duration_of(stated),
            verdict=verdict(
                setup, evidence, rails, level, days_run=self._days_run, stopped=panel.stopped
            ),
            lasting=arms[arm - 1].lasting,
            arms=arms,
            arm=setup.arms[arm],
            by_hour=breakdowns.by_hour(ready, level) if ready else [],
            since_switch=breakdowns.since_switch(ready, level) if ready else [],
            overlaps=breakdowns.interactions(reward, level),
            days=self._counts(index),
            weighting=_weighting(markets),
            metrics=arms[arm - 1].metrics,
            markets=markets,
            without_exclusions=restored
            and restored.measures.reward.estimate(index, arm).effect(level),
            warnings=health.warnings(panel, within, reward, metrics),
        )

    def timeline(self, level: float = 0.95, market: str | None = None) -> list[TimelinePoint]:
        index = self._index(market)
        reward = self.measures.reward.estimate(index, self._leading_arm(index))
        return [] if isinstance(reward, NotReady) else reward.timeline(level)

    def profiles(self, market: str | None = None) -> Profiles:
        """Markets are averaged arm by arm, so that a large one's luck in the draw does not show."""
        panel, setup = self.panel, self.setup
        counted = panel.within(market) & panel.live & ~np.isnan(panel.means(setup.reward))
        columns = [setup.columns[name] for name in (setup.reward, setup.per) if name]
        by_arm = {}
        for arm, name in enumerate(setup.arms):
            ran = counted[:, None] & (panel.randomisation.actions == arm)
            values = np.where(ran[:, None], panel.values[:, columns], np.nan)
            means = present_mean(np.array([present_mean(values[s], 0) for s in panel.spans]), 0)
            steps = divide(means[0], means[1], np.nan) if setup.per else means[0]
            by_arm[name] = [None if np.isnan(value) else value for value in steps.tolist()]
        control, treatment, *_ = by_arm.values()
        return Profiles(control=control, treatment=treatment, by_arm=by_arm)

    def _index(self, market: str | None) -> int | None:
        return None if market is None else self.setup.market_index(market)

    def _leading_arm(self, index: int | None) -> int:
        def gain(arm: int) -> float:
            reward = self.measures.reward.estimate(index, arm)
            ready = isinstance(reward, Estimate) and reward
            return SIGN[self.setup.direction] * ready.mean.value if ready else -np.inf

        return max(range(1, len(self.setup.arms)), key=gain)

    def _evidence(self, index: int | None, arm: int) -> Evidence:
        metrics = [measure.estimate(index, arm) for measure in self.measures.metrics]
        return Evidence(self.measures.reward.estimate(index, arm), metrics, final=False)

    def _arm_effect(self, level: float, index: int | None, arm: int) -> ArmEffect:
        reward, metrics, _ = self._evidence(index, arm)
        evidence = (self._at_planned_end or self)._evidence(index, arm)
        rails = guardrails(self.setup, evidence._replace(final=bool(self._at_planned_end)), level)
        lasting = self.measures.reward.lasting.estimate(index, arm).effect(level)
        return ArmEffect(
            **dict(reward.effect(level)),
            id=self.setup.arms[arm],
            lasting=Lasting(
                **dict(lasting), carryover=duration_of(self.measures.scorer.lasting_minutes)
            ),
            metrics=_metric_effects(self.setup.metrics, metrics, rails, level),
        )

    @cached_property
    def _without_exclusions(self) -> "Analysis":
        return Analysis(replace(self.panel, excluded=np.zeros_like(self.panel.excluded)))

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
        return Analysis(replace(panel.take(inside), stopped=True))

    def _counts(self, index: int | None) -> DayCounts:
        panel = self.panel
        span = slice(None) if index is None else panel.spans[index]
        # Rounding the running total keeps the arms' days adding up to the days that count.
        totals = self.measures.reward.shares[span].sum(0).cumsum().round()
        counts = np.diff(totals, prepend=0).astype(int).tolist()
        observed, live = panel.observed[span], panel.live[span]
        return DayCounts(
            treatment=sum(counts[1:]),
            control=counts[0],
            by_arm=dict(zip(self.setup.arms, counts, strict=True)),
            pending=int(panel.pending[span].sum()),
            left_out=int((observed & live).sum()) - sum(counts),
            history=int((~live).sum()),
        )

    def _markets(
        self, level: float, only: int | None, arm: int, pooled: Estimate | NotReady
    ) -> list[MarketEffect]:
        panel = self.panel
        rows = np.empty(0, dtype=np.int64) if isinstance(pooled, NotReady) else pooled.rows
        shares = np.bincount(panel.market[rows], None, len(panel.spans)) / max(len(rows), 1)
        indices = range(len(panel.spans)) if only is None else [only]
        return [
            MarketEffect(
                **dict(estimate.effect(level)),
                id=self.setup.markets[index].id,
                weight=float(shares[index]),
                days=self._counts(index),
            )
            for index in indices
            for estimate in [
                pooled if len(indices) == 1 else self.measures.reward.estimate(index, arm)
            ]
        ]


def _weighting(markets: list[MarketEffect]) -> str:
    waiting = [market.id for market in markets if not market.weight]
    if len(waiting) in (0, len(markets)):
        return WEIGHTING
    return f"{WEIGHTING} Left out until each arm has two observed days: {listed(waiting, 5)}."


def _metric_effects(
    metrics: list[Metric],
    estimates: list[Estimate | NotReady],
    rails: dict[str, Guardrail],
    level: float,
) -> list[MetricEffect]:
    effects = [estimate.effect(level) for estimate in estimates]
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
