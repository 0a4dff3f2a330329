"""What to do about an experiment, in a sentence."""

from typing import Literal, NamedTuple

from dayflip.analysis.estimates import SIGN, Estimate, NotReady, decide
from dayflip.analysis.health import has_gaps
from dayflip.analysis.results import Action, Decision, Interval, Verdict
from dayflip.design.setup import Setup
from dayflip.stats.intervals import blocks_to_decide

Guardrail = Literal["passed", "failed", "undecided"]


class Evidence(NamedTuple):
    """What a verdict rests on: the days up to the planned end if it is `final`, else all."""

    reward: Estimate | NotReady
    metrics: list[Estimate | NotReady]
    final: bool

    def intervals(self, of: Estimate, level: float) -> tuple[Interval | None, Interval | None]:
        """Absolute and relative: for one reading at the planned end, and sequential before it."""
        if self.final:
            return of.interval(level), of.relative(level).ci
        sequential = of.sequential(level)
        return sequential.ci, sequential.relative_ci

    def decision(self, of: Estimate, level: float) -> Decision:
        """None is made against the estimate, which has days that the sequence has yet to reach."""
        interval = self.intervals(of, level)[0]
        if interval is None or interval[0] * of.mean.value < 0:
            return "continue"
        return decide(interval, of.measure.direction)


def guardrails(setup: Setup, evidence: Evidence, level: float) -> dict[str, Guardrail]:
    """Shipping needs every guardrail to pass, so passes need no correction for their number.

    Any one failure stops it, so failures share the error rate by Bonferroni's rule.
    """
    count = sum(bool(metric.margin) for metric in setup.metrics)
    states: dict[str, Guardrail] = {}
    for metric, estimate in zip(setup.metrics, evidence.metrics, strict=True):
        if metric.margin:
            states[metric.id] = "undecided"
        if not metric.margin or isinstance(estimate, NotReady):
            continue
        slack = estimate.beyond(-SIGN[metric.direction] * metric.margin)
        if evidence.decision(slack, 1 - (1 - level) / count) == "worse":
            states[metric.id] = "failed"
        elif evidence.decision(slack, level) == "better" and not has_gaps(
            estimate, evidence.reward
        ):
            states[metric.id] = "passed"
    return states


def verdict(
    setup: Setup,
    evidence: Evidence,
    rails: dict[str, Guardrail],
    level: float,
    *,
    days_run: int,
    stopped: bool,
) -> Verdict:
    over = stopped or evidence.final
    action, finding = _finding(setup, evidence, rails, level)
    if action != "keep_going":
        return Verdict(action=action, sentence=finding, days_remaining=0)
    if over:
        lead = "A/A test over" if setup.aa else "Inconclusive"
        return Verdict(action="inconclusive", sentence=f"{lead}: {finding}.", days_remaining=0)
    if setup.planned_days:
        remaining: int | None = max(setup.planned_days - days_run, 0)
        tail = f"; {remaining} of {setup.planned_days} planned days remain"
    else:
        remaining = _days_to_decide(setup, evidence.reward, level)
        tail = f"; at this rate a decision is about {remaining} days away" if remaining else ""
    lead = "A/A test running" if setup.aa else "Keep going"
    return Verdict(action=action, sentence=f"{lead}: {finding}{tail}.", days_remaining=remaining)


def _finding(
    setup: Setup, evidence: Evidence, rails: dict[str, Guardrail], level: float
) -> tuple[Action, str]:
    """A whole sentence if it settles the matter, or else a clause on why it does not."""
    reward = evidence.reward
    if isinstance(reward, NotReady):
        return "keep_going", "there are too few observed days for an estimate"
    decision, share = evidence.decision(reward, level), evidence.intervals(reward, level)[1]
    lift = reward.relative(level).estimate
    size = f"{abs(reward.mean.value):.3g}" if lift is None else f"{abs(lift):.1%}"
    change = f"{'raises' if reward.mean.value > 0 else 'lowers'} {setup.reward} by about {size}"
    failed, waiting = (
        ", ".join(name for name, state in rails.items() if state == wanted)
        for wanted in ("failed", "undecided")
    )
    if setup.aa and decision == "continue":
        return "keep_going", "the two labels do not differ, as expected"
    if setup.aa:
        return "inconclusive", (
            f"A/A test failed: the treatment label {change} though both ran control, so check"
            " how days are assigned and reported."
        )
    if failed:
        return "do_not_ship", f"Do not ship: the treatment harms {failed} beyond the margin."
    if decision == "worse":
        return "do_not_ship", f"Do not ship: the treatment {change}."
    gains = [SIGN[setup.direction] * gain for gain in (*share, lift or 0)] if share else []
    if gains and setup.min_effect and max(gains) < setup.min_effect:
        return "no_effect", (
            f"No effect of that size: the treatment improves {setup.reward} by less than"
            f" {100 * setup.min_effect:g}%, if at all."
        )
    if decision == "continue":
        return "keep_going", f"so far the treatment {change}, which could be chance"
    if waiting:
        return "keep_going", f"the treatment {change}, but harm to {waiting} is not ruled out"
    return "ship", f"Ship: the treatment {change}{', and every guardrail holds' * bool(rails)}."


def _days_to_decide(setup: Setup, reward: Estimate | NotReady, level: float) -> int | None:
    """Until the sequential interval would settle it, if effect and noise stay as they look."""
    if isinstance(reward, NotReady) or setup.aa or len(reward.settled[1]) < 3:
        return None
    _, totals, sizes = reward.settled
    gain = reward.mean.value * SIGN[setup.direction]
    smallest = (setup.min_effect or 0) * abs(reward.baseline.value)
    blocks = blocks_to_decide(totals / sizes, max(abs(gain), smallest - gain), level)
    return blocks and blocks * reward.measure.panel.randomisation.block_days
