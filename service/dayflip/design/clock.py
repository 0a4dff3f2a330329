"""A market's days and steps, by its local clock."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from dayflip.stats.arrays import Floats, Ints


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

    def edges(self, day: date) -> Floats:
        """When each of `slots(day)` starts, and the last ends, in seconds since 1970."""
        count, start = len(self.slots(day)), self.start(day)
        if count != self.steps or self.end(day) - start == timedelta(1):
            return start.timestamp() + np.round(60 * self.step_minutes * np.arange(count + 1))
        # The clock changes, but the day keeps its steps, so one of them is longer or shorter.
        opening = datetime.combine(day, self.starts_at, self.zone)
        step = timedelta(minutes=self.step_minutes)
        wall = np.round([(opening + i * step).timestamp() for i in range(count + 1)])
        return np.minimum.accumulate(wall[::-1])[::-1]

    def step_starts(self, day: date, step: int) -> float:
        """When `day` first reaches that step of an ordinary day, in seconds since 1970."""
        return float(self.edges(day)[np.searchsorted(np.maximum.accumulate(self.slots(day)), step)])

    def step_at(self, day: date, instant: datetime) -> int:
        """The place of the step that holds `instant`: 0 before `day`, and `steps` after it."""
        slots = np.append(self.slots(day), self.steps)
        return int(slots[np.searchsorted(self.edges(day)[1:], instant.timestamp(), "right")])


def run_of(day: date, anchor: date, length: int) -> tuple[date, date]:
    """The first and last of the `length` dates that hold `day`, in runs counted from `anchor`."""
    first = day - timedelta((day - anchor).days % length)
    return first, first + timedelta(length - 1)
