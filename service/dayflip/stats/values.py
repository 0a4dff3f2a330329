"""The value and variance models of the three designs of Li et al. (2023), for one arm.

Each is linear in the state, so its squared errors are a quadratic form in running cross-products
and no old trajectory is read. Rewards and σ are per step.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from dayflip.stats.arrays import Floats, divide
from dayflip.stats.moments import Moments

PARTS = 24
"""A day is summed into at most this many parts, to see how far its steps move together."""


class Value(NamedTuple):
    """A day's mean reward as a line in its first state; a missing state counts as typical."""

    level: Floats
    centre: Floats
    slope: Floats

    def at(self, state: Floats) -> Floats:
        return np.asarray(self.level + np.nansum(self.slope * (state - self.centre), -1))

    def flat(self) -> Floats:
        return np.hstack(self)

    @classmethod
    def from_flat(cls, flat: Floats) -> Self:
        """Any number of lines at once, each along the last axis."""
        centre, slope = np.split(flat[..., 1:], 2, -1)
        return cls(flat[..., 0], centre, slope)


class Fit(NamedTuple):
    """`variance` is σ², and `freedom` the degrees of freedom that it is known with."""

    value: Value
    variance: float
    freedom: float


@dataclass(frozen=True)
class ArmModel:
    """What one arm's days have shown so far.

    >>> model = ArmModel.empty("tmdp", steps=2, states=0)
    >>> for reward in ([1.0, 5.0], [3.0, 7.0]):
    ...     model = model.add(np.array(reward), np.empty((2, 0)))
    >>> fit = model.fit()
    >>> float(fit.value.level), fit.variance
    (4.0, 2.0)
    """

    design: str
    steps: int
    states: int
    washout: int
    parts: Moments
    tails: Moments
    """Of each part alone, to the third order."""
    rows: Moments
    """Of (first state, total) for `nmdp`; else of (state, reward, next state) at each step."""

    @classmethod
    def empty(cls, design: str, steps: int, states: int, washout: int = 0) -> Self:
        width = min(steps - washout, PARTS)
        parts, tails = Moments.empty((), width), Moments.empty((width,), 1, third=True)
        rows = (
            Moments.empty((1,), states + 1, third=True)
            if design == "nmdp"
            else Moments.empty((steps,), 2 * states + 1)
        )
        return cls(design, steps, states, washout, parts, tails, rows)

    @property
    def days(self) -> int:
        return int(self.parts.count)

    def add(self, reward: Floats, state: Floats, filled: Floats | None = None) -> Self:
        """Learn from a day's (steps,) rewards and (steps, states) states.

        `filled` is `reward` without gaps, if it has any; it is used only for sums over the day.
        """
        kept = (reward if filled is None else filled)[self.washout :]
        width = len(self.parts.mean)
        parts = np.add.reduceat(kept, np.arange(width) * len(kept) // width)
        if self.design == "nmdp":
            rows = np.append(state[0], kept.sum())[None]
        else:
            rows = np.zeros(self.rows.mean.shape)
            rows[:, : self.states] = state
            rows[self.washout :, self.states] = reward[self.washout :]
            rows[:-1, self.states + 1 :] = state[1:]
        tails = self.tails.add(parts[:, None])
        return replace(self, parts=self.parts.add(parts), tails=tails, rows=self.rows.add(rows))

    def fit(self, state: Floats | None = None) -> Fit:
        """The value function, and σ², which for `nmdp` is that at the first state `state`."""
        centre = self.rows.mean[0, : self.states]
        if self.design == "nmdp":
            offset = np.zeros(self.states) if state is None else np.nan_to_num(state - centre)
            slope, variance, freedom = self._whole_day(offset)
        else:
            slope, variance = self._by_step() if self.design == "tmdp" else self._stationary()
            freedom = (self.days - 1) * self._independent_parts()
        if not (np.isfinite(variance) and np.isfinite(slope).all() and self.rows.count.max() > 1):
            slope, variance, freedom = np.zeros(self.states), 0.0, 0.0
        kept = self.steps - self.washout
        value = Value(np.asarray(self.parts.mean.sum() / kept), centre, slope / kept)
        return Fit(value, variance / kept, freedom * self._tail_discount())

    def _whole_day(self, offset: Floats) -> tuple[Floats, float, float]:
        """`nmdp`: regress the total, and then its squared residual, on the first state."""
        inverse, freedom = _ridge(self.rows, self.states)
        slope = inverse[0] @ self.rows.second[0, :-1, -1]
        error = np.append(-slope, 1.0)
        variance = max(float(divide(error @ self.rows.second[0] @ error, freedom[0])), 0.0)
        tilted = divide(error @ self.rows.third[0, :-1] @ error, variance)
        tilt = inverse[0] @ tilted
        # A squared Gaussian error has variance 2σ⁴, so noise alone explains 2 for each state.
        trust = max(0.0, 1 - float(divide(4 * self.states, tilt @ tilted, np.inf)))
        factor = float(np.clip(1 + trust * tilt @ offset, 0.25, 4.0))
        return slope, variance * factor, float(freedom[0])

    def _by_step(self) -> tuple[Floats, float]:
        """`tmdp`: regress the reward still to come on the state, from the last step back."""
        slopes, freedom = _backward(self.rows, self.states, self.steps)
        known = freedom > 0
        squares = _squared_errors(self.rows, slopes[:-1], slopes[1:])
        return slopes[0], float(divide(divide(squares, freedom).sum(), known.mean()))

    def _stationary(self) -> tuple[Floats, float]:
        """`mdp`: the same with one model for all steps, whose limit is the LSTD solution.

        Stopping at the length of a day keeps it finite for a state that never forgets its start.
        """
        kept = self.steps - self.washout
        # The day's last step has no successor to take the value of.
        pooled = self.rows.merged(slice(self.washout, -1 if self.states and kept > 1 else None))
        slopes, freedom = _backward(pooled, self.states, kept)
        squares = _squared_errors(pooled, slopes[:1], slopes[:1])
        return slopes[0], kept * float(divide(squares[0], freedom[0]))

    def _tail_discount(self) -> float:
        """What a day tells of the variance, against a Gaussian one: 2 / (kurtosis − 1), at most 1.

        Kurtosis − 1 is at least the squared skewness, and equals it for a rare event.
        """
        second, third = self.tails.second.ravel(), self.tails.third.ravel()
        skew = divide(self.days * (divide(third, second) @ third), second @ second)
        return 2 / max(float(skew), 2)

    def _independent_parts(self) -> float:
        """How many independent numbers a day is worth: tr(Σ)² / tr(Σ²), less its Wishart bias."""
        second, freedom = self.parts.second, self.days - 1
        if freedom < 2 or not second.trace():
            return 1.0
        seen = float(np.square(second / second.trace()).sum())
        share = (seen - 1 / freedom) / (1 + (1 - 2 * seen) / freedom)
        return 1 / float(np.clip(share, 1 / len(second), 1))


def _ridge(rows: Moments, states: int) -> tuple[Floats, Floats]:
    """The penalised inverse of the states' cross-products, and the residual degrees of freedom.

    The penalty is worth three observations for each state, in units of the state's own spread.
    With less, the noise in a slope from four days inflates the errors of the step before it.
    """
    square = rows.second[:, :states, :states]
    spread = np.sqrt(np.einsum("tii->ti", square))
    units = spread[:, :, None] * spread[:, None, :]
    penalty = (3 * states / np.maximum(rows.count, 1))[:, None, None] * np.eye(states)
    inverse = divide(np.linalg.inv(divide(square, units) + penalty), units)
    hat = inverse @ square
    used = 2 * np.einsum("tii->t", hat) - np.einsum("tij,tji->t", hat, hat)
    return inverse, np.maximum(rows.count - 1 - used, 0)


def _backward(rows: Moments, states: int, steps: int) -> tuple[Floats, Floats]:
    """Slopes of Vₜ = E[Rₜ + Vₜ₊₁ | Oₜ] for t = 0 … steps, and each step's degrees of freedom."""
    inverse, freedom = _ridge(rows, states)
    moves = inverse @ rows.second[:, :states, states:]
    moves = np.broadcast_to(moves, (steps, states, states + 1))
    slopes = np.zeros((steps + 1, states))
    with np.errstate(over="ignore", invalid="ignore"):
        for step in reversed(range(steps if states else 0)):
            slopes[step] = moves[step, :, 0] + moves[step, :, 1:] @ slopes[step + 1]
    return slopes, freedom


def _squared_errors(rows: Moments, now: Floats, following: Floats) -> Floats:
    """Each step's sum of squared temporal-difference errors R + V(O′) − V(O), less their mean."""
    error = np.column_stack([-now, np.ones(len(now)), following])
    squares: Floats = np.maximum(np.einsum("ti,tij,tj->t", error, rows.second, error), 0)
    return squares
