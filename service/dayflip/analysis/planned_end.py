"""Where an experiment stands in its planned days, and which reports it is waiting for."""

from typing import NamedTuple, Self

import numpy as np

from dayflip.analysis.panel import Panel
from dayflip.analysis.strays import regular
from dayflip.stats.arrays import Bools, Ints
from dayflip.stats.calendar import WEEK


class Progress(NamedTuple):
    """Dates are ordinals. A stray date neither starts the planned days nor ends them."""

    days_run: int
    """From the first date to the last that is over."""
    end: int | None
    """The last planned date, once there is a plan and a first date."""
    reached: bool
    """Every planned day has been reported, or is past its deadline."""
    halting: Bools
    """Unreported days that halt their market's sequential interval."""
    closing: Bools
    """Unreported days that are all that is left of the plan."""

    @classmethod
    def of(cls, panel: Panel) -> Self:
        dates, planned = panel.dates, panel.setup.planned_days
        due = panel.pending & ~panel.overdue & (dates <= panel.present)
        none = np.zeros(len(dates), dtype=bool)
        if not panel.live.any():
            return cls(0, None, False, none, none)
        assigned = regular(dates[panel.live])
        # A date that was only assigned ahead of time says nothing of how far the days have come.
        latest = int(regular(dates[panel.live & (~panel.pending | panel.overdue)]).max(initial=0))
        first = _first_date(panel, assigned)
        days_run = max(latest - first + 1, 0)
        # The latest day's report is not late, but an earlier one halts the sequential interval.
        halting = due & (panel.stopped | (dates < latest))
        if not planned:
            return cls(days_run, None, panel.read_once, halting, none)
        end = first + planned - 1
        # An experiment that rests on some weekdays ends on the last day that it runs.
        if planned >= 2 * WEEK and assigned.max() > end - WEEK:
            end -= int(((end - assigned) % WEEK).min())
        inside = dates <= end
        closing = due & inside & (assigned[assigned <= panel.present].max(initial=0) >= end)
        # A market whose clock runs behind has yet to be assigned its last day.
        lasts = dates[[span.stop - 1 for span in panel.spans if span.stop]]
        behind = (lasts == end - 1).any() and not panel.stopped
        reached = latest >= end + behind and not (panel.pending & ~panel.overdue & inside).any()
        return cls(days_run, end, bool(reached), halting & inside, closing)


def _first_date(panel: Panel, assigned: Ints) -> int:
    """The start of the first unbroken run of assigned dates that has a result."""
    starts = assigned[np.diff(assigned, prepend=0) > 1]
    counted = panel.dates[panel.live & panel.observed & ~panel.excluded]
    return int(starts[starts <= counted[np.isin(counted, assigned)].min(initial=assigned[-1])][-1])
