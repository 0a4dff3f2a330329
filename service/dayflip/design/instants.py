"""Dates and timestamps, in each form that Python, NumPy and pandas hold them."""

from datetime import UTC, date, datetime, time
from typing import overload

import numpy as np

from dayflip.design.clock import Clock
from dayflip.errors import InvalidError

When = date | np.datetime64 | str
"""A date or a timestamp. pandas' Timestamp is a `datetime`, and text is ISO 8601."""


def read_moment(when: When) -> date:
    """A plain `date`, or a plain `datetime`.

    >>> read_moment(np.datetime64("2026-01-05T13:00:00.000000000"))
    datetime.datetime(2026, 1, 5, 13, 0)
    """
    text = when.isoformat() if isinstance(when, date) else str(when)
    try:
        return (datetime if len(text) > len("2026-01-05") else date).fromisoformat(text)
    except ValueError:
        raise InvalidError(
            f"{text[:60]!r} is no date or timestamp such as 2026-01-05 or 2026-01-05T13:00Z.", "day"
        ) from None


@overload
def day_of(moment: date) -> date | None: ...
@overload
def day_of(moment: date, clock: Clock) -> date: ...
def day_of(moment: date, clock: Clock | None = None) -> date | None:
    """The day that a moment names; None if it takes a clock to tell.

    Midnight stands for its date, since that is how pandas holds dates.
    """
    if not isinstance(moment, datetime):
        return moment
    if moment.time() == time():
        return moment.date()
    return clock.day_at(instant_of(moment, clock)) if clock else None


def instant_of(moment: datetime, clock: Clock) -> datetime:
    """A timestamp without a zone is in the market's own."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=clock.zone)).astimezone(UTC)


def timestamp_of(when: When) -> datetime:
    """A date stands for its midnight."""
    moment = read_moment(when)
    return moment if isinstance(moment, datetime) else datetime.combine(moment, time())
