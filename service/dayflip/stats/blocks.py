"""Scores for whole days, whose arms may still be felt on the days that follow.

A block's draws can reach its own days and `lag` more: its window. A model that saw nothing of the
window predicts it, and the window's residuals, weighted by the block's draws, correct the model:

    score(day j, arm a) = prediction under a + zⱼₐ Σₗ λₗ residual(j + l)

with zⱼₐ = 1{Aⱼ = a}/pₐ − 1. The λ make the correction's mean equal to whatever the model missed at
each lag. With no carry-over λ is 1, and this is the doubly robust score of Li et al. (2023).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dayflip.stats.arrays import Floats, Ints, divide
from dayflip.stats.scores import Draws


class Forecast(NamedTuple):
    """What a model made of each block without seeing its window; NaN if it had nothing to go by."""

    effects: Floats
    """(blocks, lags × other arms), against the baseline."""
    residuals: Floats
    """(blocks, width), 0 past the end of a window."""


class Blocks:
    """One market's days in date order, grouped into blocks. Past a window's end, its row is -1."""

    def __init__(self, dates: Ints, draws: Draws, lag: int) -> None:
        self.dates, self.draws, self.lag = dates, draws, lag
        opens = np.diff(draws.block, prepend=draws.block[0] - 1) != 0
        self.starts, self.of_day = np.flatnonzero(opens), opens.cumsum() - 1
        stops = np.append(self.starts[1:], len(dates))
        ends = np.searchsorted(dates, dates[stops - 1] + lag, "right")
        rows = self.starts[:, None] + np.arange((ends - self.starts).max())
        self.windows = np.where(rows < ends[:, None], rows, -1)
        self.own = rows < stops[:, None]

    @cached_property
    def correlation(self) -> Floats:
        """(blocks, width, width), between the draws of a block's own days."""
        period, drawn = self.draws.period[self.windows], self.own & self.draws.live[self.windows]
        between = self.draws.correlation[self.windows]
        both = np.where(period[:, :, None] == period[:, None], 1.0, between[:, None])
        return np.asarray(both * drawn[:, :, None] * drawn[:, None])

    @cached_property
    def _reach(self) -> Floats:
        """(blocks, lags, width, width): 1 where a day comes that many days after an own day."""
        dates = self.dates[self.windows]
        apart = np.where(self.windows[:, :, None] < 0, -1, dates[:, :, None] - dates[:, None])
        drawn = self.own & self.draws.live[self.windows]
        reached = apart[:, None] == np.arange(self.lag + 1)[:, None, None]
        return np.asarray(reached & drawn[:, None, None], dtype=float)

    @cached_property
    def _weights(self) -> Floats:
        """(blocks, lags, lags): the λ that estimate the effect up to each lag."""
        reach = self._reach.reshape(len(self.starts), self.lag + 1, -1)
        moved = (self._reach @ self.correlation[:, None]).reshape(reach.shape)
        wanted = np.tri(self.lag + 1) * reach.sum(2)[:, None]
        return np.asarray(wanted @ np.linalg.pinv(reach @ moved.mT, 1e-9, hermitian=True))

    def scores(self, outcome: Floats, exposure: Floats, forecast: Forecast) -> Floats:
        """(lags, arms, days): each day's outcome had the arm run on it and on that many before.

        `exposure` is (days, lags, other arms), with 1 for the arm that ran so many days before.
        """
        effects = forecast.effects[self.of_day].reshape(exposure.shape)
        baseline = outcome - (effects * exposure).sum((1, 2))
        gains = np.concatenate([np.zeros((*effects.shape[:2], 1)), effects.cumsum(1)], 2)
        if self.lag:
            pulled = (forecast.residuals[:, None, None] @ self._reach)[:, :, 0]
            corrections = (self._weights @ pulled).transpose(1, 0, 2)[:, self.own]
        else:
            corrections = forecast.residuals[self.own][None]
        surprise = self.draws.surprise * self.draws.live
        return np.asarray(baseline + gains.transpose(1, 2, 0) + corrections[:, None] * surprise)

    def score_variance(self, blocks: Ints, covariance: Floats, noise: Floats) -> Floats:
        """The variance that a day adds to each of `blocks`, averaged over the arms it could get.

        `covariance` is that of the windows' residuals, and `noise` each arm's part in it.
        """
        rows, correlation = self.windows[blocks], self.correlation[blocks]
        odds = divide(1, self.draws.probability[rows])
        drawn = np.einsum("bii->bi", correlation)
        variance = np.einsum("bii->bi", covariance)
        shared = np.maximum(variance - noise[self.draws.action[rows]], 0)
        together = (correlation * covariance).sum(2) - drawn * variance + drawn * shared
        total = together * odds.sum(2) + drawn * (odds @ noise)
        return divide(total.sum(1), drawn.sum(1), np.nan)
