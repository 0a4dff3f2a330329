"""Where a finished test's periods begin and end, worked out from the rows' times and arms.

Times are whole minutes since 1970 on the market's own clock.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from dayflip.design.periods import MAX_PERIOD_DAYS
from dayflip.errors import InvalidError
from dayflip.fields import MINUTES_A_DAY, duration_of
from dayflip.stats.arrays import Floats, Ints
from dayflip.tables.arms import NO_ARM

EPOCH = datetime.fromisoformat("1970-01-01")
ROWS_TO_TELL_SPACING = 8
"""Among fewer, wide gaps may be no more than missing rows."""
MAX_PERIODS = 5_000_000


class MarketRows(NamedTuple):
    """One market's rows, in order of time and with no time twice."""

    name: str
    minutes: Ints
    values: Floats
    """(columns, rows)."""
    actions: Ints

    def where(self, kept: Ints) -> "MarketRows":
        return MarketRows(self.name, self.minutes[kept], self.values[:, kept], self.actions[kept])

    @property
    def tested(self) -> "MarketRows":
        return self.where(np.flatnonzero(self.actions != NO_ARM))

    def when(self, minute: int) -> str:
        """A moment, for a message."""
        place = "" if self.name == "default" else f" in {self.name!r}"
        return f"{EPOCH + timedelta(minutes=int(minute)):%Y-%m-%d %H:%M}{place}"


class Schedule(NamedTuple):
    """Every market's periods, from its first with an arm to its last."""

    markets: list[MarketRows]
    row_minutes: int
    period_minutes: int
    starts: list[int]
    """When each market's first period begins."""
    actions: list[Ints]
    """Each market's arm in each period; `NO_ARM` where no row says."""

    def unarmed_rows(self) -> int:
        """Those from after the test began that lie in no period with an arm."""
        count = 0
        for rows, start, actions in zip(self.markets, self.starts, self.actions, strict=True):
            index = (rows.minutes[rows.minutes >= start] - start) // self.period_minutes
            count += int((np.append(actions, NO_ARM).take(index, mode="clip") == NO_ARM).sum())
        return count

    def with_idle_periods(self, arms: int) -> "Schedule":
        """Where arms take turns, a period with only zeros, and so no order to carry its arm, had
        the arm that ran a round before it."""
        filled = []
        for rows, start, actions in zip(self.markets, self.starts, self.actions, strict=True):
            index = (rows.minutes - start) // self.period_minutes
            inside = (index >= 0) & (index < len(actions))
            seen, busy = (
                np.bincount(index[inside], weights[inside], len(actions))
                for weights in (rows.values[0] == 0, rows.values[0] != 0)
            )
            own = actions.copy()
            idle = np.flatnonzero((own == NO_ARM) & (seen > 0) & (busy == 0))
            for period in idle[idle >= arms]:
                own[period] = own[period - arms]
            filled.append(own)
        return self._replace(actions=filled)


def find_schedule(markets: list[MarketRows], period: int | None, names: list[str]) -> Schedule:
    """Without `period`, it is the longest that the switches allow."""
    tested = [market.tested for market in markets]
    row = _row_minutes(markets, tested, period)
    period = period or _longest_period(tested, row)
    if period % row:
        raise InvalidError(
            f"The rows are {duration_of(row)} apart, so a period cannot be {duration_of(period)}."
            f" The arms suggest `period` {duration_of(_longest_period(tested, row))}.",
            "period",
        )
    if period > MAX_PERIOD_DAYS * MINUTES_A_DAY:
        raise InvalidError(f"A period must be at most {MAX_PERIOD_DAYS}d.", "period")
    if sum(np.ptp(rows.minutes) for rows in tested) > MAX_PERIODS * period:
        raise InvalidError(f"The test spans over {MAX_PERIODS:,} periods; check its dates.", "time")
    starts, actions = [], []
    for rows in tested:
        starts.append(_first_boundary(rows, row, period))
        index = (rows.minutes - starts[-1]) // period
        if len(mixed := np.flatnonzero((np.diff(index) == 0) & (np.diff(rows.actions) != 0))):
            before, after = rows.actions[mixed[0] : mixed[0] + 2]
            raise InvalidError(
                f"The arm changes from {names[before]!r} to {names[after]!r} at"
                f" {rows.when(rows.minutes[mixed[0] + 1])}, inside a period of"
                f" {duration_of(period)}, which happens at {len(mixed):,} of its"
                f" {len(rows.minutes):,} rows. If those rows are right, the arms suggest `period`"
                f" {duration_of(_longest_period(tested, row))}. If the clocks changed during the"
                " test, check `timezone`.",
                "period",
            )
        actions.append(np.full(index[-1] + 1, NO_ARM))
        actions[-1][index] = rows.actions
    return Schedule(markets, row, period, starts, actions)


def _usual_gap(minutes: list[Ints]) -> int | None:
    gaps = np.concatenate([np.diff(own) for own in minutes])
    sizes, counts = np.unique(gaps, return_counts=True)
    return int(sizes[counts.argmax()]) if len(gaps) else None


def _row_minutes(markets: list[MarketRows], tested: list[MarketRows], period: int | None) -> int:
    """The time that one row stands for. History must use the same, or its totals would differ."""
    gaps = np.concatenate([np.diff(rows.minutes) for rows in tested])
    row = int(gaps.min()) if len(gaps) else period or MINUTES_A_DAY
    usual = _usual_gap([rows.minutes for rows in tested]) or row
    # Many missing rows make wide gaps usual, but one stray time must not pass for the spacing.
    row = row if (gaps == row).mean(dtype=float) > 0.1 * (gaps == usual).mean() else usual
    for market, rows in zip(markets, tested, strict=True):
        for part, own in (("history", market.minutes < rows.minutes[0]), ("test", None)):
            minutes = rows.minutes if own is None else market.minutes[own]
            spacing = int(np.gcd.reduce(np.diff(minutes)))
            if len(minutes) >= ROWS_TO_TELL_SPACING and (
                spacing > row or (spacing < row and _usual_gap([minutes]) == spacing)
            ):
                raise InvalidError(
                    f"The rows of the {part} from {market.when(minutes[0])} are"
                    f" {duration_of(spacing)} apart, but others are {duration_of(row)} apart."
                    " Total them all over the same length of time.",
                    "time",
                )
        if len(off := np.flatnonzero((rows.minutes - rows.minutes[0]) % row)):
            raise InvalidError(
                f"The rows are {duration_of(row)} apart, but the one at"
                f" {rows.when(rows.minutes[off[0]])} is out of step. If each row is an order, say"
                " how to total them with `events`. If the clocks changed, check `timezone`.",
                "time",
            )
    return row


def _switches(rows: MarketRows) -> tuple[Ints, Ints]:
    """The times of the rows on either side of each change of arm."""
    after = np.flatnonzero(np.diff(rows.actions)) + 1
    return rows.minutes[after - 1], rows.minutes[after]


def _strays(rows: MarketRows, row: int, period: int) -> Ints:
    """How many switches miss a boundary, if the first period began 0, 1, 2… rows early."""
    phases = period // row
    before, after = ((times - rows.minutes[0]) // row for times in _switches(rows))
    # A switch allows a run of phases, which may wrap round; count the runs over each phase.
    low, width = -after % phases, np.minimum(after - before, phases)
    edges = np.bincount(low, minlength=2 * phases) - np.bincount(low + width, minlength=2 * phases)
    return np.asarray(len(after) - edges.cumsum().reshape(2, phases).sum(0))


def _first_boundary(rows: MarketRows, row: int, period: int) -> int:
    return int(rows.minutes[0] - row * _strays(rows, row, period).argmin())


def _longest_period(tested: list[MarketRows], row: int) -> int:
    """The longest period on whose boundaries every switch can lie."""
    switches = [_switches(rows) for rows in tested]
    # An arm's shortest run, with the gaps on both sides of it, bounds the period.
    runs = np.concatenate([after[1:] - before[:-1] - row for before, after in switches])
    longest = int(runs.min(initial=MAX_PERIOD_DAYS * MINUTES_A_DAY))
    for period in range(longest // row * row, row, -row):
        if all(_strays(rows, row, period).min() == 0 for rows in tested):
            return period
    return row
