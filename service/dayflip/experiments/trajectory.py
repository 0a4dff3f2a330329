"""A day's columns, checked and laid out as an array.

A trajectory is a (columns, steps) array in the order of `Config.columns`, with NaN for a missing
step. It is stored with the steps that were sent, and aligned to an ordinary day for analysis.
"""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np

from dayflip.errors import InvalidError
from dayflip.experiments.config import Config
from dayflip.stats.arrays import Bools, Floats, divide

MAX_MAGNITUDE, MIN_MAGNITUDE = 1e18, 1e-30
"""Larger values are refused and smaller ones count as 0, so that cubes and ratios stay finite."""

Columns = Mapping[str, Sequence[float | None] | Floats]


def read_trajectory(config: Config, market: str, day: date, columns: Columns) -> Floats:
    """Lay out the declared columns. Any but the reward may be left out, and counts as missing."""
    absent = [name for name in config.columns if name not in columns]
    if config.reward in absent:
        raise InvalidError(f"{day} lacks the reward column {config.reward!r}.", "trajectory")
    if absent and (strange := undeclared(config, columns)):
        raise InvalidError(
            f"{day} has {strange[0]!r}, which the experiment does not declare, and lacks"
            f" {absent[0]!r}. Correct the name, or send {absent[0]!r} as nulls.",
            f"trajectory.{strange[0]}",
        )
    count = len(columns[config.reward])
    if count != config.steps and count != (real := len(config.clocks[market].slots(day))):
        raise InvalidError(
            f"{config.reward!r} has {count} values, but {day} has {real} steps."
            " Send one value a step, with null for a missing one.",
            f"trajectory.{config.reward}",
        )
    values = np.full((len(config.columns), count), np.nan)
    for name, row in config.columns.items():
        if name in columns:
            if len(columns[name]) != count:
                raise InvalidError(
                    f"{name!r} has {len(columns[name])} values on {day}, but {config.reward!r}"
                    f" has {count}. Send one value a step, with null for a missing one.",
                    f"trajectory.{name}",
                )
            values[row] = columns[name]
    if (huge := np.abs(values) > MAX_MAGNITUDE).any():
        row, step = np.argwhere(huge)[0]
        name = list(config.columns)[row]
        raise _too_large(f"{name!r} at step {step} of {day}", f"trajectory.{name}")
    return np.where(np.abs(values) < MIN_MAGNITUDE, 0.0, values)


def read_state(config: Config, state: Mapping[str, float | None] | None) -> Floats:
    """A day's first state, in the order of `Config.state`. Only `nmdp` needs it whole."""
    values = np.array([(state or {}).get(name) for name in config.state], dtype=float)
    for name, value in zip(config.state, values, strict=True):
        if abs(value) > MAX_MAGNITUDE:
            raise _too_large(f"The state {name!r}", f"state.{name}")
        if np.isnan(value) and config.design == "nmdp":
            raise InvalidError(
                f"The nmdp design draws by the day's first state: send a number for {name!r}.",
                f"state.{name}",
            )
    return np.where(np.abs(values) < MIN_MAGNITUDE, 0.0, values)


def undeclared(config: Config, columns: Columns) -> list[str]:
    """The columns that the experiment has no use for, which are not stored."""
    return [name for name in columns if name not in config.columns]


def aligned(config: Config, market: str, day: date, trajectory: Floats) -> Floats:
    """On the steps of an ordinary day: a skipped hour is missing, and a repeated one averaged."""
    if trajectory.shape[1] == config.steps:
        return trajectory
    places = config.clocks[market].slots(day)[:, None] == np.arange(config.steps)
    present = 1.0 - np.isnan(trajectory)
    return divide(np.nan_to_num(trajectory) @ places, present @ places, np.nan)


def mostly_missing(config: Config, column: Floats) -> Bools:
    """Whether over half of the steps after the washout are missing, along the last axis."""
    gaps = np.isnan(column[..., config.washout :])
    return np.asarray(2 * gaps.sum(-1) > gaps.shape[-1])


def _too_large(what: str, field: str) -> InvalidError:
    return InvalidError(f"{what} is beyond ±{MAX_MAGNITUDE:g}; check it, or rescale it.", field)
