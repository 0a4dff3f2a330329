"""Everything that can be said about an experiment from its panel. Each fit is made once."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from dayflip.analysis import breakdowns, health, wording
from dayflip.analysis.estimates import SIGN, Estimate, NotReady
from dayflip.analysis.findings import Judge
from dayflip.analysis.measures import Measures
from dayflip.analysis.panel import Panel
from dayflip.analysis.planned_end import Progress
from dayflip.analysis.readings import Reading
from dayflip.analysis.results import (
    ArmEffect,
    DayCounts,
    Lasting,
    MarketEffect,
    MetricEffect,
    Profiles,
    Result,
    TimelinePoint,
    WithoutExclusions,
)
from dayflip.analysis.verdict import verdict
from dayflip.errors import listed
from dayflip.fields import MINUTES_A_DAY, duration_of
from dayflip.stats.arrays import divide, present_mean
from dayflip.stats.intervals import holm

WEIGHTING = (
    "Every observed day of every market counts once, so the pooled effect is that on an average"
    " market, and the relative effect is that on the markets' total."
)


class Analysis:
    def __init__(self, panel: Panel) -> None:
        self.panel, self.setup, self.measures = panel, panel.setup, Measures(panel)

    def result(self, level: float = 0.95, market: str | None = None) -> Result:
        setup, panel, index = self.setup, self.panel, self._index(market)
        within, arm = panel.within(market), self._leading_arm(index)
        judges = self._judges(level, index)
        reward, arms = judges[arm - 1].whole.estimate(), [self._arm_effect(one) for one in judges]
        judged, restored = verdict(judges, panel, self._progress, market), None
        if (panel.excluded & within).any():
            restored = self._with_exclusions_back._summary(level, market, arm)
            if restored.verdict.action != judged.action:
                note = wording.with_exclusions_back(restored.verdict.action)
                judged = judged.model_copy(update={"sentence": f"{judged.sentence} {note}"})
        markets = self._markets(level, index, arm, reward)
        days, steps = divmod(panel.randomisation.period_steps, setup.steps)
        stated, ready = setup.carryover_minutes, isinstance(reward, Estimate) and reward
        return Result(
            **dict(reward.effect(level)),
            experiment=setup.id,
            market=market,
            level=level,
            period=duration_of(days * MINUTES_A_DAY + steps * setup.step_length),
            carryover=None if stated is None else duration_of(stated),
            verdict=judged,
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
            without_exclusions=restored,
            warnings=health.warnings(self.measures, within, reward, aa_failed=judged.aa_failed),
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
            running = self.setup.arms[arm] not in self.setup.dropped
            ready = running and isinstance(reward, Estimate) and reward
            return SIGN[self.setup.direction] * ready.mean.value if ready else -np.inf

        return max(self.setup.live_actions[1:], key=gain)

    def _judges(self, level: float, index: int | None) -> list[Judge]:
        """One for each arm but the baseline."""
        # An end that was chosen after seeing results is one more reading, not a planned one.
        fixed = self._progress.reached and not self.setup.earlier_planned_days
        return [
            Judge(
                Reading(self._planned_days, index, arm, level, fixed),
                Reading(self.measures, index, arm, level, fixed=False),
                self._progress.end,
            )
            for arm in range(1, len(self.setup.arms))
        ]

    def _arm_effect(self, judge: Judge) -> ArmEffect:
        whole = judge.whole
        lasting = replace(whole, lasting=True).estimate().effect(whole.level)
        return ArmEffect(
            **dict(whole.estimate().effect(whole.level)),
            id=self.setup.arms[whole.arm],
            lasting=Lasting(
                **dict(lasting), carryover=duration_of(self.measures.scorer.lasting_minutes)
            ),
            metrics=_metric_effects(judge),
        )

    def _summary(self, level: float, market: str | None, arm: int) -> WithoutExclusions:
        judges = self._judges(level, self._index(market))
        return WithoutExclusions(
            **dict(judges[arm - 1].whole.estimate().effect(level)),
            verdict=verdict(judges, self.panel, self._progress, market),
            metrics=_metric_effects(judges[arm - 1]),
        )

    @cached_property
    def _with_exclusions_back(self) -> "Analysis":
        return Analysis(replace(self.panel, excluded=np.zeros_like(self.panel.excluded)))

    @cached_property
    def _progress(self) -> Progress:
        return Progress.of(self.panel)

    @cached_property
    def _planned_days(self) -> Measures:
        """The planned days alone, once all are in, so that running on is no second look."""
        panel, progress = self.panel, self._progress
        inside = panel.dates <= (progress.end or np.inf)
        if not progress.reached or not (panel.observed & ~inside).any():
            return self.measures
        return Measures(replace(panel.take(inside), stopped=True))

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


def _metric_effects(judge: Judge) -> list[MetricEffect]:
    metrics, whole = judge.setup.metrics, judge.whole
    effects = [whole.estimate(index).effect(whole.level) for index in range(len(metrics))]
    adjusted = holm(np.array([1.0 if one.p_value is None else one.p_value for one in effects]))
    return [
        MetricEffect(
            **dict(effect),
            id=metric.id,
            direction=metric.direction,
            margin=metric.margin,
            adjusted_p_value=None if effect.p_value is None else p_value,
            guardrail=judge.rails[metric.id].state if metric.margin else None,
        )
        for metric, effect, p_value in zip(metrics, effects, adjusted.tolist(), strict=True)
    ]
