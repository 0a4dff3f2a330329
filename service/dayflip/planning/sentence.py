"""A plan in words."""

import math

from dayflip.fields import minutes_of
from dayflip.planning.goal import Alternative, Plan


def sentence(plan: Plan) -> str:
    task = f"a {100 * plan.lift:g}% lift with {100 * plan.power:g}% power"
    task += f" in one of {plan.arms} arms" * (plan.arms > 2)
    if plan.days_needed is None:
        parts = [f"Finding {task} would take over ten years: look for a larger effect."]
    else:
        switching = "by the day" if plan.period == "1d" else f"in periods of {plan.period}"
        parts = [
            f"Run {plan.days_needed} days, switching {switching}, to find {task}.",
            _plain(plan),
        ]
    parts += [_quicker_period(plan), _carryover(plan)]
    longest = plan.durations[-1].days
    others = (one.days_needed or 0 for one in (*plan.periods, *plan.carryovers))
    if max(plan.plain_days_needed or 0, *others) > longest:
        parts.append(f"Figures beyond {longest} days are extrapolated.")
    return " ".join(filter(None, parts))


def days_text(days: int | None) -> str:
    return "over ten years" if days is None else f"{days} days"


def _plain(plan: Plan) -> str:
    if (saved := plan.days_saved or 0) > 0:
        return f"A plain alternating test needs {plan.plain_days_needed}: {saved} days saved."
    text = f"A plain alternating test needs {days_text(plan.plain_days_needed)}"
    ignored = plan.carryover is None or minutes_of(plan.carryover) > 0
    return text + (
        ", but is misled by any carry-over." if ignored and plan.plain_days_needed else "."
    )


def _quicker_period(plan: Plan) -> str:
    """A period that was asked for need not be the best."""
    best = min(plan.periods, key=lambda one: one.days_needed or math.inf)
    if (best.days_needed or math.inf) >= (plan.days_needed or math.inf):
        return ""
    return f"It could take about {_cost(best)}: plan again with that period."


def _carryover(plan: Plan) -> str:
    """The next answer on the ladder."""
    place = [one.carryover for one in plan.carryovers].index(plan.carryover)
    following = plan.carryovers[place + 1 :]
    if plan.carryover is None:
        none = f" With none it would take {_cost(following[0])}." if following else ""
        return f"This allows for a day of carry-over, since none was stated.{none}"
    if not following:
        return ""
    return f"With a carry-over of {following[0].carryover} it would take {_cost(following[0])}."


def _cost(other: Alternative) -> str:
    return f"{days_text(other.days_needed)}, in periods of {other.period}"
