"""What a client knows of one market's arms, and so what it runs while the service is away."""

import math
from bisect import bisect_right
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Literal

from dayflip.experiments.assignments import Assignment, ScheduledPeriod
from dayflip.zones import DAY_SECONDS


class TodaysArm(Assignment):
    source: Literal["server", "cache", "fallback"] = "server"
    """`fallback`: the service was out of reach and the arm unknown, so this is the baseline."""


@dataclass
class Known:
    """An arm, and the seconds since 1970 between which it holds."""

    arm: TodaysArm
    starts: float = -math.inf
    ends: float = math.inf
    recheck_at: float = -math.inf
    """By the monotonic clock."""
    refused: bool = False
    """The last check met a mistake, such as a revoked key, which the next caller must hear of."""


@dataclass
class Outlook:
    """The service's last word on a market, and the periods that were to follow."""

    last: TodaysArm
    day_ends: float
    """When the day of `last` turns."""
    coming: list[ScheduledPeriod] = field(default_factory=list)
    refresh_at: float = -math.inf

    def period_at(self, instant: float) -> ScheduledPeriod | None:
        index = bisect_right(self.coming, instant, key=lambda period: period.ends_at.timestamp())
        found = self.coming[index : index + 1]
        return found[0] if found and found[0].starts_at.timestamp() <= instant else None

    def expect(self, periods: list[ScheduledPeriod]) -> None:
        """Keep `periods`, unless the last answer is at odds with them, as it is after a stop."""
        self.coming, last = periods, self.last
        drawn = last.starts_at and self.period_at(last.starts_at.timestamp())
        if drawn and (drawn.action, drawn.enrolled) != (last.action, last.enrolled):
            self.coming, self.refresh_at = [], -math.inf

    def day_at(self, instant: float) -> tuple[date, float]:
        """The day that holds `instant`, and when it turns. Days are counted from the last one."""
        turns = 1 + (instant - self.day_ends) // DAY_SECONDS
        return self.last.day + timedelta(turns), self.day_ends + turns * DAY_SECONDS

    def known_at(self, instant: float) -> Known | None:
        """A period that was drawn ahead, or the arm that a stopped experiment goes on serving."""
        day, day_ends = self.day_at(instant)
        starts, ends = day_ends - DAY_SECONDS, day_ends
        changes = {"day": day, "source": "cache", "label": None}
        if period := self.period_at(instant):
            changes |= period.model_dump(exclude={"day"})
            own = period.starts_at.timestamp(), period.ends_at.timestamp()
            if own[1] - own[0] < DAY_SECONDS:
                (starts, ends), changes["day"] = own, period.day
            else:
                starts, ends = max(starts, own[0]), min(ends, own[1])
        elif self.last.enrolled or not self.last.action:
            return None
        return Known(self.last.model_copy(update=changes), starts, ends)


def fallback(
    experiment: str,
    market: str | None,
    baseline: str,
    when: date | float,
    outlook: Outlook | None,
) -> Known:
    """The baseline, for a day or an instant. With no answer to count from, days are UTC's."""
    starts, ends = -math.inf, math.inf
    if isinstance(when, date):
        day = when
    else:
        turn = (when // DAY_SECONDS + 1) * DAY_SECONDS
        day, ends = (
            outlook.day_at(when) if outlook else (datetime.fromtimestamp(when, UTC).date(), turn)
        )
        starts = ends - DAY_SECONDS
    arm = TodaysArm(
        experiment=experiment,
        market=outlook.last.market if outlook else market or "default",
        day=day,
        enrolled=False,
        arm=baseline,
        action=0,
        probability=0.0,
        phase=None,
        sigma=None,
        source="fallback",
    )
    return Known(arm, starts, ends)
