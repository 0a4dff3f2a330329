"""Figures and settings as a reader would say them.

>>> lift(-0.034), lift(0.00003), signed(4012.3), length(90), length(2880)
('−3.4%', '+0.003%', '+4,012', '90 minutes', '2 days')
"""

from datetime import UTC, date, datetime
from math import floor, log10

from dayflip.analysis.results import Interval, Verdict
from dayflip.design.setup import Setup
from dayflip.experiments.assignments import LedgerRow
from dayflip.fields import MINUTES_A_DAY, minutes_of

UNITS = {"day": MINUTES_A_DAY, "hour": 60, "minute": 1}
NOTHING = "–"


def number(value: float | None, sign: str = "") -> str:
    """Three significant digits, or every digit before the point."""
    if value is None:
        return NOTHING
    return format(value, f"{sign},.0f" if abs(value) >= 100 else f"{sign}.3g").replace("-", "−")


def signed(value: float | None) -> str:
    return number(value, "+")


def lift(share: float | None) -> str:
    if share is None:
        return NOTHING
    # A tiny share keeps its first digit, so that it is never shown as a signed zero.
    decimals = max(1, -floor(log10(100 * abs(share)))) if share else 1
    return f"{share:+.{decimals}%}".replace("-", "−")


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def span(shares: Interval | None, amounts: Interval | None) -> str:
    """An interval as shares of the baseline, or in its own units where that is near zero."""
    ends = map(lift, shares) if shares else map(signed, amounts or ())
    return " to ".join(ends) or NOTHING


def count(amount: float, noun: str) -> str:
    return f"{amount:,g} {noun}{'s' * (amount != 1)}"


def day(when: date) -> str:
    return f"{when:%b} {when.day}, {when.year}"


def moment(when: datetime) -> str:
    when = when.astimezone(UTC)
    return f"{day(when)}, {when:%H:%M} UTC"


def length(minutes: float) -> str:
    unit = next((unit for unit, size in UNITS.items() if minutes % size == 0), "minute")
    return count(round(minutes / UNITS[unit], 1), unit)


def duration(text: str) -> str:
    return length(minutes_of(text))


def every(minutes: float) -> str:
    """What follows "every" or "per": "hour", or "2 hours"."""
    return length(minutes).removeprefix("1 ")


def unit(setup: Setup) -> str:
    return f"{setup.reward} per {setup.per or every(setup.step_length)}"


def of_arm(setup: Setup, arm: str | None) -> str:
    """What follows "effect", where there are several arms to tell apart."""
    return f" of {arm}" if len(setup.arms) > 2 else ""


def finding(verdict: Verdict) -> str:
    """Its sentence without the dependencies, which the report lists under the figures."""
    sentence = verdict.sentence
    for one in verdict.depends_on:
        sentence = sentence.replace(f" {one.message} {one.action}", "")
    return sentence


def notes(row: LedgerRow) -> str:
    if row.cut_at == 0:
        return "Void: it came after the stop"
    said = {
        "pending": "" if "overdue" in row.flags else "Awaited",
        "filled": f"{count(row.missing_steps or 0, 'value')} missing",
        "wrong_arm": f"Ran {row.ran or 'another arm in part'}",
        "excluded": f"Excluded: {row.excluded}",
        "dropped": "Its arm was dropped",
        "stopped": "Cut short by the stop",
    }
    texts = (said.get(flag, flag.replace("_", " ").capitalize()) for flag in row.flags)
    return " · ".join(filter(None, texts))


def settings(setup: Setup, period: str) -> dict[str, str]:
    lingers = setup.carryover_minutes
    clocks = {
        market.id: f"{market.day_starts_at or setup.day_starts_at} "
        + (market.timezone or setup.timezone)
        for market in setup.markets
    }
    turns = set(clocks.values())
    found = {
        "Reward": f"{unit(setup)}; {setup.direction} is better",
        "Arms": f"{setup.arms[0]} (the baseline), {', '.join(setup.arms[1:])}",
        "Period": "Not chosen yet" if period == "auto" else duration(period),
        "Carry-over": "Not stated"
        if lingers is None
        else (f"At most {length(lingers)}" if lingers else "None"),
        "Washout": setup.washout and length(setup.washout * setup.step_length),
        "The day turns": turns.pop()
        if len(turns) == 1
        else "; ".join(f"{name} {clock}" for name, clock in clocks.items()),
        "Covariates": ", ".join(setup.covariates),
        "State": ", ".join(setup.state),
        "Planned length": setup.planned_days and count(setup.planned_days, "day"),
        "Smallest effect of interest": setup.min_effect and percent(setup.min_effect),
    }
    return {name: str(text or "") for name, text in found.items()}
