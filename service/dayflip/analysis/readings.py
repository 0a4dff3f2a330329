"""One arm's figures under one set of assumptions, and the claims that they support."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from dayflip.analysis.estimates import SIGN, Estimate, NotReady, decide
from dayflip.analysis.measures import Measure, Measures
from dayflip.analysis.results import Action, Interval, Relative
from dayflip.design.setup import Setup


class Claim(NamedTuple):
    """That an effect is better or worse than some gain, as a share of the baseline."""

    side: Literal["better", "worse"]
    than: float = 0.0
    metric: int | None = None
    """None for the reward."""

    def slack(self, estimate: Estimate) -> Estimate:
        """The effect less that gain."""
        share = SIGN[estimate.measure.direction] * self.than
        return estimate.beyond(share) if share else estimate

    def favours(self, slack: float, measure: Measure) -> bool:
        return decide((slack, slack), measure.direction) == self.side


@dataclass(frozen=True)
class Reading:
    measures: Measures
    market: int | None
    arm: int
    level: float
    fixed: bool
    """Read once, at an end that was planned blind. If not, intervals are sequential."""
    lasting: bool = False
    """The reward allows for more carry-over than was stated."""

    @property
    def setup(self) -> Setup:
        return self.measures.panel.setup

    def measure(self, metric: int | None = None) -> Measure:
        if metric is not None:
            return self.measures.metrics[metric]
        return self.measures.reward.lasting if self.lasting else self.measures.reward

    def estimate(self, metric: int | None = None) -> Estimate | NotReady:
        return self.measure(metric).estimate(self.market, self.arm)

    def shows(self, claim: Claim, level: float | None = None) -> bool:
        """Whether the whole interval lies on the claim's side."""
        estimate = self.estimate(claim.metric)
        return isinstance(estimate, Estimate) and lies(
            claim.slack(estimate), claim, level or self.level, fixed=self.fixed
        )

    def leans(self, claim: Claim) -> bool:
        """Whether the mean score does. The estimate would tame the very days that are in doubt."""
        estimate = self.estimate(claim.metric)
        return isinstance(estimate, Estimate) and claim.favours(
            claim.slack(estimate).scores.mean(), estimate.measure
        )

    @cached_property
    def on_reward(self) -> tuple[Action, Claim | None]:
        """What the reward alone calls for, and the claim behind that."""
        if self.shows(worse := Claim("worse")):
            return "do_not_ship", worse
        reward, least = self.estimate(), self.setup.min_effect
        if least and isinstance(reward, Estimate):
            # Each test errs with few events: the relative interval if the baseline had lucky days,
            # and the claim's own if the arm had unlucky ones.
            share = intervals(reward, self.level, fixed=self.fixed)[1].ci
            gains = [SIGN[self.setup.direction] * end for end in share or ()]
            if gains and max(gains) < least and self.shows(small := Claim("worse", least)):
                return "no_effect", small
        if self.shows(better := Claim("better")):
            return "ship", better
        return "keep_going", None


def intervals(of: Estimate, level: float, *, fixed: bool) -> tuple[Interval | None, Relative]:
    """Absolute and relative."""
    relative = of.relative(level)
    if fixed:
        return of.interval(level), relative
    sequential = of.sequential(level)
    return sequential.ci, Relative(estimate=relative.estimate, ci=sequential.relative_ci)


def lies(slack: Estimate, claim: Claim, level: float, *, fixed: bool) -> bool:
    """Never against the estimate, which has days that the sequence has yet to reach."""
    if not claim.favours(slack.mean.value, slack.measure):
        return False
    if fixed and claim.than and not slack.measure.panel.randomisation.whole_days:
        # Short periods have a narrower interval than their scores, too narrow if events are rare.
        plain = slack.clusters.mean(slack.scores).interval(level)
        if decide(plain, slack.measure.direction) != claim.side:
            return False
    interval = slack.interval(level) if fixed else slack.sequential(level).ci
    return interval is not None and decide(interval, slack.measure.direction) == claim.side


def shared(level: float, tests: float) -> float:
    """The level for each of several tests that share one error rate, by Bonferroni's rule."""
    return 1 - (1 - level) / tests
