"""The day and step of each row, by a market's clock."""

from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dayflip.design.clock import Clock
from dayflip.stats.arrays import Ints
from dayflip.tables.zones import in_zone, is_local, wall_clock

DAY = 86_400
EPOCH = date(1970, 1, 1)
# Spreadsheets store 14:00 as a fraction of a day, which can come back as 13:59:59.
SLACK_SECONDS = 1


class Placed(NamedTuple):
    """For each row its day, counted from 1970, and its step, which may be past the day's last."""

    days: Ints
    steps: Ints
    lengths: dict[int, int]
    """The days that a clock change makes longer or shorter."""
    notes: list[str]


def place(times: pl.Series, clock: Clock) -> Placed:
    """`times` without a zone are the market's own, with a repeated hour in the file's order."""
    zone = clock.zone.key
    local = is_local(times)
    wall = times if local else wall_clock(times, zone)
    seconds = wall.dt.epoch("s").to_numpy()
    if local and clock.steps == 1 and not (seconds % DAY).any():
        return Placed(seconds // DAY, np.zeros_like(seconds), {}, [])
    turn = clock.starts_at.hour * 3600 + clock.starts_at.minute * 60
    days, offsets = np.divmod(seconds - turn + SLACK_SECONDS, DAY)
    step_seconds = clock.step_minutes * 60
    placed = Placed(days, (offsets // step_seconds).astype(np.int64), {}, [])

    instants = in_zone(times, zone) if local else times
    earliest = in_zone(wall, zone, in_order=False)
    repeats = instants.dt.epoch().ne_missing(earliest.dt.epoch()).to_numpy()
    for row in np.flatnonzero(repeats):
        # The day may turn within the repeated hour.
        days[row] = (clock.day_at(instants[int(row)]) - EPOCH).days
    for number in np.unique(days).tolist():
        day = EPOCH + timedelta(number)
        if (length := len(clock.slots(day))) == clock.steps:
            continue
        rows = days == number
        own = instants.filter(rows)
        if own.has_nulls():
            placed.notes.append(f"{day} has a row for a time that {zone} skips; it was kept.")
        elif local and length > clock.steps and not repeats[rows].any():
            placed.notes.append(f"{day} lists the hour that {zone} repeats only once.")
        else:
            elapsed = own.dt.epoch("s").to_numpy() - clock.start(day).timestamp()
            placed.steps[rows] = (elapsed + SLACK_SECONDS) // step_seconds
            placed.lengths[number] = length
    return placed


def wall_times(clock: Clock, day: date, length: int) -> NDArray[np.datetime64]:
    """The local time of each step of a stored day, such that `place` gives the day back."""
    offsets = np.round(60 * clock.step_minutes * np.arange(length)).astype("timedelta64[s]")
    if length == clock.steps:
        return np.asarray(np.datetime64(datetime.combine(day, clock.starts_at), "us") + offsets)
    instants = (clock.start(day) + offset for offset in offsets.tolist())
    return np.array([t.astimezone(clock.zone).replace(tzinfo=None) for t in instants], "M8[us]")
