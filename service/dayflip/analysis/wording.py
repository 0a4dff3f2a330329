"""The words of a verdict. A clause follows a lead such as "Ship:"; the rest are whole sentences."""

import math
from datetime import date

import numpy as np

from dayflip.analysis.estimates import Estimate, NotReady
from dayflip.analysis.harm import Harm
from dayflip.analysis.panel import Panel
from dayflip.analysis.readings import Claim, Reading
from dayflip.analysis.results import Action, Dependency, MarketDay
from dayflip.design.events import count_of
from dayflip.design.setup import Setup
from dayflip.errors import listed
from dayflip.fields import duration_of
from dayflip.stats.arrays import Bools

LEADS: dict[Action, str] = {
    "ship": "Ship",
    "do_not_ship": "Do not ship",
    "no_effect": "No effect of that size",
    "keep_going": "Keep going",
    "inconclusive": "Inconclusive",
}
NAMES_TOLD, DAYS_LISTED = 5, 100
MOST_DECIMALS = 12
LARGEST_SHARE = 100
"""Beyond this the baseline is all but zero, and a percentage says nothing."""


def number(value: float) -> str:
    """With three significant digits or more, and never an exponent.

    >>> [number(value) for value in (4012.3, -0.000314159, 12.0, 0)]
    ['4,012', '-0.000314', '12.0', '0']
    """
    return f"{value:,.{_decimals(value, 3)}f}"


def percent(share: float) -> str:
    """With one decimal, or as many as it takes to show a digit.

    >>> [percent(share) for share in (0.0412, 0.0003, 1.5, 0)]
    ['4.1%', '0.03%', '150.0%', '0.0%']
    """
    return f"{100 * share:,.{max(_decimals(100 * share, 1), 1)}f}%"


def _decimals(value: float, digits: int) -> int:
    leading = math.floor(math.log10(abs(value))) if value else digits
    return min(max(digits - 1 - leading, 0), MOST_DECIMALS)


def places(panel: Panel, days: Bools) -> list[MarketDay]:
    """The earliest of some days."""
    rows = np.flatnonzero(days)
    earliest = rows[np.argsort(panel.dates[rows], kind="stable")[:DAYS_LISTED]]
    return [MarketDay(market=market, day=day) for market, day in map(panel.place, earliest)]


def named(panel: Panel, days: Bools) -> str:
    """The first few of some days, for a message."""
    several = len(panel.spans) > 1
    names = [
        f"{one.day} in {one.market}" if several else str(one.day) for one in places(panel, days)
    ]
    return listed(names + [""] * (int(days.sum()) - len(names)), NAMES_TOLD)


def lead(action: Action, *, aa: bool, decided: bool) -> str:
    if not aa:
        return LEADS[action]
    return "A/A test " + ("failed" if decided else "running" if action == "keep_going" else "over")


def _subject(setup: Setup, arm: int) -> str:
    return "the treatment" if setup.arms[arm] == "treatment" else f"arm {setup.arms[arm]}"


def _change(estimate: Estimate, name: str | None = None) -> str:
    """Such as "raises trips by about 4.1%". `name` is the reward's unless given."""
    setup, value = estimate.measure.panel.setup, estimate.mean.value
    # A mean of events is held as a ratio to their count, which the user never named.
    named_per = setup.per and setup.per != count_of(setup.events, setup.reward)
    name = name or (f"{setup.reward} per {setup.per}" if named_per else setup.reward)
    share = estimate.share
    size = (
        number(abs(value)) if share is None or abs(share) > LARGEST_SHARE else percent(abs(share))
    )
    if not size.strip("0.%"):
        return f"leaves {name} as it is"
    return f"{'raises' if value > 0 else 'lowers'} {name} by about {size}"


def _does(estimate: Estimate, name: str | None = None) -> str:
    return f"{_subject(estimate.measure.panel.setup, estimate.arm)} {_change(estimate, name)}"


def _where(harm: Harm) -> str:
    since = f" since {date.fromordinal(harm.window.since)}" if harm.window.since else ""
    return (f" in {harm.market}" if harm.market else "") + since


def on_reward(action: Action, reading: Reading) -> str:
    reward, setup = reading.estimate(), reading.setup
    if isinstance(reward, NotReady):
        if isinstance(reading.measures.reward.estimate(reading.market, reading.arm), Estimate):
            return "the lasting effect cannot be estimated from these days"
        return "there are too few observed days for an estimate"
    clause = _does(reward) + (" once carry-over is counted" if reading.lasting else "")
    if action == "no_effect":
        least = f"{100 * (setup.min_effect or 0):g}%"
        return f"{clause}, and an improvement as large as {least} is ruled out"
    return f"{clause}, which could be chance" if action == "keep_going" else clause


def seeming(clause: str) -> str:
    return f"it seems that {clause}"


def labels(reading: Reading, differ: bool) -> str:
    """Of an A/A test."""
    reward = reading.estimate()
    if isinstance(reward, NotReady):
        return on_reward("keep_going", reading)
    if not differ:
        return "the labels do not differ, as expected"
    return (
        f"the {reading.setup.arms[reading.arm]} label {_change(reward)} though every day ran the"
        " baseline, so check how days are assigned and reported"
    )


def failed_guardrails(reading: Reading, harms: dict[str, Harm]) -> str:
    each = [f"{name}{_where(harm)}" for name, harm in harms.items()]
    subject = _subject(reading.setup, reading.arm)
    return f"{subject} harms {listed(each, NAMES_TOLD)} beyond the margin"


def soured(harm: Harm) -> str:
    return f"{_does(harm.estimate)}{_where(harm)}"


def ranking(action: Action, running: list[str]) -> str:
    if not running:
        return "No other arm is worth shipping."
    if action != "ship":
        return f"Still in the running: {', '.join(running)}."
    if len(running) == 1:
        return f"The winner is {running[0]}."
    return f"There is no clear winner yet; still in the running: {', '.join(running)}."


def harmed_markets(setup: Setup, names: list[str]) -> str:
    return f"It clearly harms {setup.reward} in {listed(names, NAMES_TOLD)}." if names else ""


def left_out(setup: Setup, markets: list[int]) -> str:
    names = listed([setup.markets[market].id for market in markets], NAMES_TOLD)
    return f"Left out, with too few days: {names}." if markets else ""


def guardrails_hold(setup: Setup) -> str:
    """A margin of 2 is easily meant as 2%, so one of 100% or more is spelt out."""
    wide = [f"{one.margin:.0%} for {one.id}" for one in setup.metrics if (one.margin or 0) >= 1]
    margins = f" (by a margin of {listed(wide, NAMES_TOLD)})" if wide else ""
    return f", and every guardrail holds{margins}"


def with_exclusions_back(action: Action) -> str:
    return f'With the excluded days put back, the verdict is "{LEADS[action]}".'


def unreported(panel: Panel, days: Bools) -> Dependency:
    return Dependency(
        code="missing_days",
        message=f"There is no report yet for {named(panel, days)}.",
        action="Send what is missing, since it may change the answer.",
    )


def unstated_carryover(action: Action, reading: Reading) -> Dependency:
    """`reading` assumes no carry-over, and calls for `action`."""
    reward = reading.estimate()
    assert isinstance(reward, Estimate)
    then = "it has no effect of that size" if action == "no_effect" else LEADS[action].lower()
    return Dependency(
        code="carryover",
        message=f"It {_change(reward)} on the days that it runs, so {then} if it cannot affect the"
        " next day.",
        action="If it cannot, state carryover as 0; if it can, the test needs more days.",
    )


def more_carryover(setup: Setup, minutes: float) -> Dependency:
    stated = duration_of(setup.carryover_minutes or 0)
    return Dependency(
        code="carryover",
        message=f"The data show more carry-over than the stated {stated}.",
        action=f"State carryover as {duration_of(minutes)} or more; a test with longer periods"
        " allows for that at less cost.",
    )


def if_carried_over() -> Dependency:
    return Dependency(
        code="carryover",
        message="If it carries over for longer than stated, as the first days hint",
        action="A few more days will tell.",
    )


def if_carried_longer(allowed: str, longer: str) -> Dependency:
    return Dependency(
        code="carryover",
        message=f"The data show carry-over beyond {allowed}. Allowing for {longer}",
        action=f"State carryover as {longer} or more, and run more days.",
    )


def if_moved(names: list[str]) -> Dependency:
    columns = listed(names, NAMES_TOLD)
    return Dependency(
        code="covariate",
        message=f"The result is adjusted for {columns}, which the policy seems to move. If it does",
        action=f"Go by that figure if the policy can change {columns}; if it cannot, the arms"
        " differ by chance and the first figure stands.",
    )


def if_lost(panel: Panel, column: str, days: Bools, *, whole_days: bool) -> Dependency:
    return Dependency(
        code="missing_days" if whole_days else "missing_steps",
        message=f"The gaps in {column} fall mostly to one arm ({named(panel, days)}). If they were"
        " outages and not lost reports",
        action="Send the true values with revise, as zeros if nothing was served, or exclude those"
        " days if the policy had no part in them.",
    )


def if_mistaken(panel: Panel, days: Bools) -> Dependency:
    return Dependency(
        code="outlying_day",
        message=f"Without {named(panel, days)}, far from what was predicted",
        action="Check that data, and revise or exclude it if it is wrong.",
    )


def if_not_followed(panel: Panel, days: Bools) -> Dependency:
    return Dependency(
        code="wrong_arm",
        message=f"Without {named(panel, days)}, when the platform ran another arm",
        action="Find out why the assignment was not followed, and run more days.",
    )


def second_reading(condition: Dependency, second: Reading, claims: list[Claim]) -> Dependency:
    """Completes a cross-check's condition with the figure that follows from it."""
    metric = next((claim.metric for claim in claims if not second.leans(claim)), None)
    estimate = second.estimate(metric)
    name = None if metric is None else second.setup.metrics[metric].id
    then = "too few days are left"
    if isinstance(estimate, Estimate):
        certain = any(second.shows(Claim(side, 0, metric)) for side in ("better", "worse"))
        then = _does(estimate, name) + ("" if certain else ", which could be chance")
    return condition.model_copy(update={"message": f"{condition.message}, {then}."})


def recent_harm(harm: Harm) -> Dependency:
    return Dependency(
        code="recent_harm",
        message=f"It {_change(harm.estimate)}{_where(harm)}.",
        action="More days will show whether that lasts.",
    )


def open_guardrail(name: str, harm: Harm | None, *, gaps: bool, zero: bool) -> Dependency:
    if harm:
        message = f"It seems to harm {name}{_where(harm)} beyond the margin."
        action = "More days will show whether that lasts."
    elif gaps:
        message = f"Harm to {name} is not ruled out, because too much of it is missing."
        action = "Send its values with revise."
    elif zero:
        message = f"{name} was 0 throughout, so no share of it can be a margin."
        action = "Check that it is being sent. If the zeros are real, take its margin away."
    else:
        message = f"Harm to {name} is not ruled out."
        action = "That takes more days, or a wider margin."
    return Dependency(code="guardrail", message=message, action=action)


def short_markets(names: list[str], share: float) -> Dependency:
    return Dependency(
        code="market",
        message=f"{share:.0%} of the volume is in {listed(names, NAMES_TOLD)}, with too few"
        " days to share in that result.",
        action="Run more days there, or read each of the other markets alone.",
    )
