"""A market's days and steps, by its local clock."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from dayflip.stats.arrays import Ints


@dataclass(frozen=True)
class Clock:
    """A day bears the date on which it starts.

    >>> from dayflip.zones import zone_named
    >>> new_york = Clock(zone_named("America/New_York"), time(0), steps=24, step_minutes=60)
    >>> len(new_york.slots(date(2026, 3, 8))), new_york.slots(date(2026, 11, 1))[:4].tolist()
    (23, [0, 1, 1, 2])
    """

    zone: ZoneInfo
    starts_at: time
    steps: int
    step_minutes: float

    def start(self, day: date) -> datetime:
        """The instant at which `day` starts, in UTC."""
        return datetime.combine(day, self.starts_at, self.zone).astimezone(UTC)

    def end(self, day: date) -> datetime:
        """The instant at which the day turns, in UTC."""
        return self.start(day + timedelta(1))

    def day_at(self, instant: datetime) -> date:
        day = instant.astimezone(self.zone).date()
        return day if instant >= self.start(day) else day - timedelta(1)

    def slots(self, day: date) -> Ints:
        """For each step that `day` really has, its place among the steps of an ordinary day.

        A clock change skips or repeats places. One that is no whole number of steps is ignored.
        """
        step = timedelta(minutes=self.step_minutes)
        opening, start = datetime.combine(day, self.starts_at, self.zone), self.start(day)
        count = ((opening + self.steps * step).astimezone(UTC) - start) / step
        if abs(count - round(count)) > 1e-6 or round(count) in (0, self.steps):
            return np.arange(self.steps)
        # Two times in one zone subtract by the wall clock.
        wall = [(start + i * step).astimezone(self.zone) - opening for i in range(round(count))]
        return np.clip([round(offset / step) for offset in wall], 0, self.steps - 1)
