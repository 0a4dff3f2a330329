"""Fitted Q evaluation, for the designs that change arm within a day."""

import numpy as np

from dayflip.stats.arrays import Floats, Ints, divide


def fitted_values(rewards: Floats, states: Floats, arms: Ints, weights: Floats) -> Floats:
    """Each arm's reward still to come, as a line in each step's state.

    From the last step back, Rₜ + Vₜ₊₁(Oₜ₊₁) is regressed on Oₜ over the days that ran the arm at
    step t, or over all days if none did. The ridge is worth one observation for each state.

    `rewards` and `arms` are (days, steps) and `states` is (days, steps, states). `weights` is
    (fits, days), and gives one fit a row. The result is (fits, arm, steps, intercept and slopes).
    """
    steps, width = states.shape[1:]
    following = np.append(states[:, 1:], np.zeros_like(states[:, :1]), axis=1)
    rows = np.dstack([states, rewards, following]).swapaxes(0, 1)
    taken = weights[:, None, None] * np.array([arms.T == 0, arms.T == 1])
    taken = np.where(taken.any(-1, keepdims=True), taken, weights[:, None, None])
    count = taken.sum(-1)[..., None]
    mean = np.einsum("fatd,tdi->fati", taken, rows, optimize=True) / count
    products = rows[..., :width, None] * rows[..., None, :]
    second = np.einsum("fatd,tdij->fatij", taken, products, optimize=True) / count[..., None]
    second -= mean[..., :width, None] * mean[..., None, :]
    spread = np.einsum("...ii->...i", second[..., :width])
    # The constant gives a state that never varies a slope of zero.
    penalty = (divide(width * spread, count) + 1e-6)[..., None] * np.eye(width)
    moves = np.linalg.solve(second[..., :width] + penalty, second[..., width:])

    lines = np.zeros((len(weights), 2, steps + 1, 1 + width))
    for step in reversed(range(steps)):
        later, at = lines[:, :, step + 1].copy(), mean[:, :, step]
        level, later[..., 0] = later[..., 0].copy(), 1.0
        slope = np.einsum("faij,faj->fai", moves[:, :, step], later)
        level += (at[..., width:] * later).sum(-1) - (at[..., :width] * slope).sum(-1)
        lines[:, :, step, 0], lines[:, :, step, 1:] = level, slope
    return lines[:, :, :-1]


def fitted_effects(rewards: Floats, states: Floats, arms: Ints, weights: Floats) -> Floats:
    """For each row of `weights`, the gap between the arms' values at the mean first state."""
    lines = fitted_values(rewards, states, arms, weights)[:, :, 0]
    gap, first = lines[:, 1] - lines[:, 0], weights @ states[:, 0] / weights.sum(1)[:, None]
    effects: Floats = (gap[:, 0] + (gap[:, 1:] * first).sum(1)) / rewards.shape[1]
    return effects
