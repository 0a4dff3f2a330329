"""A day's columns, checked and laid out as an array.

A trajectory is a (columns, steps) array in the order of `Setup.columns`, with NaN for a missing
step. It is stored with the steps that were sent, and aligned to an ordinary day for analysis.
"""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np

from dayflip.design.setup import Setup
from dayflip.errors import InvalidError
from dayflip.stats.arrays import Bools, Floats, divide

MAX_MAGNITUDE, MIN_MAGNITUDE = 1e18, 1e-30
"""Larger values are refused and smaller ones count as 0, so that cubes and ratios stay finite."""

Columns = Mapping[str, Sequence[float | None] | Floats]
Series = dict[str, dict[date, Floats]]
"""Each market's days, as (columns, steps) trajectories in the order of `Setup.columns`."""


def read_trajectory(setup: Setup, market: str, day: date, columns: Columns) -> Floats:
    """Lay out the declared columns. Any but the reward may be left out, and counts as missing."""
    absent = [name for name in setup.columns if name not in columns]
    if setup.reward in absent:
        raise InvalidError(f"{day} lacks the reward column {setup.reward!r}.", "trajectory")
    if absent and (strange := undeclared(setup, columns)):
        raise InvalidError(
            f"{day} has {strange[0]!r}, which the experiment does not declare, and lacks"
            f" {absent[0]!r}. Correct the name, or send {absent[0]!r} as nulls.",
            f"trajectory.{strange[0]}",
        )
    count = len(columns[setup.reward])
    if count != setup.steps and count != (real := len(setup.clocks[market].slots(day))):
        raise InvalidError(
            f"{setup.reward!r} has {count} values, but {day} has {real} steps."
            " Send one value a step, with null for a missing one.",
            f"trajectory.{setup.reward}",
        )
    values = np.full((len(setup.columns), count), np.nan)
    for name, row in setup.columns.items():
        if name in columns:
            if len(columns[name]) != count:
                raise InvalidError(
                    f"{name!r} has {len(columns[name])} values on {day}, but {setup.reward!r}"
                    f" has {count}. Send one value a step, with null for a missing one.",
                    f"trajectory.{name}",
                )
            values[row] = columns[name]
    if (huge := np.abs(values) > MAX_MAGNITUDE).any():
        row, step = np.argwhere(huge)[0]
        name = list(setup.columns)[row]
        raise _too_large(f"{name!r} at step {step} of {day}", f"trajectory.{name}")
    return np.where(np.abs(values) < MIN_MAGNITUDE, 0.0, values)


def read_state(
    setup: Setup, state: Mapping[str, float | None] | None, *, adaptive: bool = True
) -> Floats:
    """A day's first state, in the order of `Setup.state`. Only an adaptive `nmdp` needs it."""
    values = np.array([(state or {}).get(name) for name in setup.state], dtype=float)
    for name, value in zip(setup.state, values, strict=True):
        if abs(value) > MAX_MAGNITUDE:
            raise _too_large(f"The state {name!r}", f"state.{name}")
        if np.isnan(value) and adaptive and setup.design == "nmdp":
            raise InvalidError(
                f"The nmdp design draws by the day's first state: send /assign a number for"
                f" {name!r}. Its days cannot be scheduled ahead.",
                f"state.{name}",
            )
    return np.where(np.abs(values) < MIN_MAGNITUDE, 0.0, values)


def named(setup: Setup, trajectory: Floats) -> Columns:
    """A trajectory's columns by name."""
    return dict(zip(setup.columns, trajectory, strict=True))


def rearranged(trajectory: Floats, old: Sequence[str], new: Sequence[str]) -> Floats:
    """A trajectory of the columns `old` as one of `new`, in which an added column is missing."""
    if old == new:
        return trajectory
    rows, blank = dict(zip(old, trajectory, strict=True)), np.full(trajectory.shape[1], np.nan)
    return np.array([rows.get(name, blank) for name in new])


def undeclared(setup: Setup, columns: Columns) -> list[str]:
    """The columns that the experiment has no use for, which are not stored."""
    return [name for name in columns if name not in setup.columns]


def aligned(setup: Setup, market: str, day: date, trajectory: Floats) -> Floats:
    """On the steps of an ordinary day: a skipped hour is missing, and a repeated one averaged."""
    if trajectory.shape[1] == setup.steps:
        return trajectory
    places = setup.clocks[market].slots(day)[:, None] == np.arange(setup.steps)
    present = 1.0 - np.isnan(trajectory)
    return divide(np.nan_to_num(trajectory) @ places, present @ places, np.nan)


def mostly_missing(setup: Setup, column: Floats) -> Bools:
    """Whether over half of the steps after the washout are missing, along the last axis."""
    gaps = np.isnan(column[..., setup.washout :])
    return np.asarray(2 * gaps.sum(-1) > gaps.shape[-1])


def _too_large(what: str, field: str) -> InvalidError:
    return InvalidError(f"{what} is beyond ±{MAX_MAGNITUDE:g}; check it, or rescale it.", field)
