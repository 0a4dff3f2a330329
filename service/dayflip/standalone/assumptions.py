"""What an interval takes on trust, and the tests for which no honest one can be given."""

import math

import numpy as np

from dayflip.errors import InvalidError
from dayflip.fields import MINUTES_A_DAY, duration_of, minutes_of
from dayflip.standalone.grid import Grid
from dayflip.standalone.options import Options
from dayflip.standalone.periods import Schedule
from dayflip.tables.arms import NO_ARM

RANDOMISED = (
    "The interval assumes that the arms were drawn at random, and that the test's length did not"
    " depend on its results."
)
ALTERNATED = (
    "Alternation is not random, so the interval assumes that nothing else in the market follows"
    " its rhythm, such as a shift pattern or people who learned the schedule."
)
FEWEST_HISTORY_DAYS = 2
HARMLESS_SWINGS = 12
"""An arm's share that swings this often a day, or more, is too fast to follow the day's shape."""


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


def check_separable(schedule: Schedule, grid: Grid, arms: int) -> None:
    """Refuse an alternation whose arms cannot be told from the day's usual shape."""
    # Periods come back to one time of day after this many. If the arms do too, they share out the
    # day unevenly, which the model can allow for only if each row keeps to one place in the day.
    cycle = MINUTES_A_DAY // math.gcd(schedule.period_minutes, MINUTES_A_DAY)
    shared = math.gcd(cycle, arms)
    if MINUTES_A_DAY % schedule.row_minutes and shared > 1 and cycle < shared * HARMLESS_SWINGS:
        raise InvalidError(
            f"Periods of {duration_of(schedule.period_minutes)} that take turns give each arm more"
            f" of some hours than of others, and rows of {duration_of(schedule.row_minutes)} cannot"
            " show how much that matters. Give rows that divide the day, such as hours.",
            "design",
        )
    if grid.period_steps < grid.steps:
        _check_history(grid)


def _check_history(grid: Grid) -> None:
    """Where each time of day always has one arm, only history shows what is usual then."""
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
