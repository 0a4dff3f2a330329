"""What an interval takes on trust, and the tests for which no honest one can be given."""

import math

import numpy as np

from dayflip.errors import InvalidError
from dayflip.fields import MINUTES_A_DAY, duration_of, minutes_of
from dayflip.standalone.arms import NO_ARM
from dayflip.standalone.grid import Grid
from dayflip.standalone.options import Options
from dayflip.standalone.periods import Schedule

RANDOMISED = (
    "The interval assumes that the arms were drawn at random, and that the test's length did not"
    " depend on its results."
)
ALTERNATED = (
    "Alternation is not random, so the interval assumes that nothing else in the market follows"
    " its rhythm, such as a shift pattern or people who learned the schedule."
)
FEWEST_HISTORY_DAYS = 2


def carryover_in_rows(schedule: Schedule, options: Options, notes: list[str]) -> str | None:
    """The stated carry-over in whole rows, since it shifts the total of any row that it touches."""
    row, period = schedule.row_minutes, duration_of(schedule.period_minutes)
    if options.carryover is None:
        if schedule.period_minutes == MINUTES_A_DAY:
            return None
        raise InvalidError(
            "Set `carryover` to the longest that an arm can affect the market after a switch, such"
            f" as 0 or 1h. With periods of {period}, the result depends on it.",
            "carryover",
        )
    stated = minutes_of(options.carryover)
    whole = math.ceil(stated / row) * row
    if options.design == "alternating" and 2 * whole > schedule.period_minutes:
        raise InvalidError(
            "Arms that take turns never run for two periods on end, so only the rows past the"
            f" carry-over can show their effect. A `carryover` of {options.carryover} touches"
            f" {duration_of(whole)} of rows, which is over half of a period of {period}. Give"
            " finer rows, or state a shorter one if you can stand by it.",
            "carryover",
        )
    if whole > stated:
        notes.append(f"The carry-over was rounded up to {duration_of(whole)}, or whole rows.")
    return duration_of(whole)


def check_separable(grid: Grid) -> None:
    """Refuse an alternation that ties each time of day to one arm, unless there is history."""
    if grid.period_steps >= grid.steps:
        return
    seen = ~np.isnan(grid.values[:, 0])
    for market in np.unique(grid.market):
        actions, known = (of[grid.market == market] for of in (grid.actions, seen))
        tested = known & (actions != NO_ARM)
        arms_at = sum((tested & (actions == arm)).any(0) for arm in range(actions.max() + 1))
        history = (known & ~tested).sum() / max(np.count_nonzero(arms_at), 1)
        if np.max(arms_at) == 1 and tested.any(1).sum() > 1 and history < FEWEST_HISTORY_DAYS:
            raise InvalidError(
                "Each time of day had the same arm on every day, so the arm's effect cannot be told"
                " from the day's usual shape. Add rows from the weeks before the test, with no arm,"
                " for every market: they show that shape.",
                "design",
            )
