"""What to do about an experiment: the findings on its arms, put together in a sentence."""

from datetime import date

import numpy as np

from dayflip.analysis import wording
from dayflip.analysis.estimates import SIGN, Estimate
from dayflip.analysis.findings import Finding, Judge
from dayflip.analysis.panel import Panel
from dayflip.analysis.planned_end import Progress
from dayflip.analysis.readings import Claim, intervals, lies
from dayflip.analysis.results import Action, Dependency, Verdict
from dayflip.stats.intervals import blocks_to_decide, shared_level

PREFERENCE: tuple[Action, ...] = ("ship", "keep_going", "no_effect", "do_not_ship")
"""Of several arms, the verdict speaks of the best one with the first of these findings."""
DEPENDENCIES_TOLD = 2
"""How many the sentence spells out. `depends_on` has them all."""


def verdict(judges: list[Judge], panel: Panel, progress: Progress, market: str | None) -> Verdict:
    """`judges` has one for each arm but the baseline, and `panel` all days."""
    setup = panel.setup
    kept = [one for one in judges if one.planned.arm in setup.live_actions]
    judge = min(kept, key=lambda one: _rank(one.finding))
    found, running = judge.finding, _in_the_running(judge.finding, [one.finding for one in kept])
    decided, over = found.action != "keep_going", panel.stopped or progress.reached
    within, planned = panel.within(market), panel.dates <= (progress.end or np.inf)
    awaited = (progress.closing | (progress.halting & within)) & (not decided)
    missing = awaited | (panel.overdue & within & planned & (over and not decided))
    depends_on = [wording.unreported(panel, missing)] if missing.any() else []
    depends_on += found.depends_on

    unsettled = setup.aa if decided else over and not awaited.any()
    action = "inconclusive" if unsettled else found.action
    remaining, tail = (0, "") if decided or over else _remaining(found, progress)
    notes = [
        wording.ranking(found.action, running) if len(setup.arms) > 2 and not setup.aa else "",
        *map(_told, depends_on[:DEPENDENCIES_TOLD]),
        wording.harmed_markets(setup, judge.harmed_markets),
        wording.left_out(setup, sorted(judge.left_out)) if decided else "",
    ]
    holds = wording.guardrails_hold(setup) if action == "ship" and judge.rails else ""
    lead = wording.lead(action, aa=setup.aa, decided=decided)
    return Verdict(
        action=action,
        sentence=" ".join(filter(None, [f"{lead}: {found.clause}{holds}{tail}.", *notes])),
        days_remaining=remaining,
        depends_on=depends_on,
        rests_on="lasting" if found.reading.lasting else "estimate",
        interval="fixed" if found.reading.fixed else "sequential",
        **_figures(found),
        planned_end=date.fromordinal(min(progress.end, date.max.toordinal()))
        if progress.end
        else None,
        final=progress.reached,
        awaits=wording.places(panel, awaited),
        arm=setup.arms[found.reading.arm],
        in_the_running=running,
        harmed_markets=judge.harmed_markets,
        aa_failed=setup.aa and decided,
    )


def _rank(found: Finding) -> tuple[int, float]:
    setup, reward = found.reading.setup, found.reward
    gain = SIGN[setup.direction] * reward.mean.value if isinstance(reward, Estimate) else -np.inf
    # In an A/A test, any label that differs is the news.
    return PREFERENCE.index(found.action) * (-1 if setup.aa else 1), -gain


def _in_the_running(best: Finding, findings: list[Finding]) -> list[str]:
    """The arms that are not ruled out, and that the best one does not clearly beat."""

    def beaten(found: Finding) -> bool:
        if found is best or not isinstance(best.reward, Estimate):
            return False
        reading = best.reading
        rival = reading.measure().estimate(reading.market, found.reading.arm)
        lead = best.reward.against(rival) if isinstance(rival, Estimate) else rival
        return isinstance(lead, Estimate) and lies(
            lead, Claim("better"), reading.level, fixed=reading.fixed
        )

    return [
        found.reading.setup.arms[found.reading.arm]
        for found in sorted(findings, key=_rank)
        if found.action in ("ship", "keep_going") and not beaten(found)
    ]


def _told(dependency: Dependency) -> str:
    return f"{dependency.message} {dependency.action}"


def _figures(found: Finding) -> dict[str, object]:
    reward, reading = found.reward, found.reading
    if not isinstance(reward, Estimate):
        return {}
    ci, relative = intervals(reward, reading.level, fixed=reading.fixed)
    dates = reward.measure.panel.dates[reward.rows]
    first, last = date.fromordinal(dates.min()), date.fromordinal(dates.max())
    figures = {"estimate": reward.mean.value, "ci": ci, "relative": relative}
    return figures | {"first_day": first, "last_day": last}


def _remaining(found: Finding, progress: Progress) -> tuple[int | None, str]:
    """The days left, and a clause on them."""
    if planned := found.reading.setup.planned_days:
        days = max(planned - progress.days_run, 0)
        return days, f"; {days} of {planned} planned days remain" if days else ""
    guess = _days_to_decide(found)
    return guess, f"; at this rate a decision is about {guess} days away" if guess else ""


def _days_to_decide(found: Finding) -> int | None:
    """Until the sequential interval would settle it, if effect and noise stay as they look."""
    reward, setup = found.reward, found.reading.setup
    if not isinstance(reward, Estimate) or setup.aa or len(reward.settled[1]) < 3:
        return None
    _, totals, sizes = reward.settled
    gain = reward.mean.value * SIGN[setup.direction]
    smallest = (setup.min_effect or 0) * abs(reward.baseline.value)
    level = shared_level(found.reading.level, len(setup.arms) - 1)
    blocks = blocks_to_decide(totals / sizes, max(abs(gain), smallest - gain), level)
    return None if blocks is None else blocks * reward.measure.panel.randomisation.block_days
