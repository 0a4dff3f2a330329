"""What the outcome model may explain a day by: the calendar, drift, covariates and first state."""

from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dayflip.stats.arrays import Floats, Ints, divide, outliers, present_mean

FIXED, SLOW, FAST, FLEETING = np.inf, 30.0, 2.5, 0.0
"""How many days a coefficient keeps its value for: for ever, down to a single day."""

MAX_PARTS = 48
KNOTS = np.arange(-2, 4, dtype=np.float32)
WAVES = 32
ABSURD = 10
"""A reading this many times its column's usual range outside it is taken for a missing one."""


class Group(NamedTuple):
    """Columns whose coefficients drift at one pace; `owner` is the term of each column."""

    memory: float
    columns: Floats
    owner: Ints


@dataclass(frozen=True)
class Terms:
    """A market's regressors. A term is a set of columns that share one fitted variance."""

    days: Ints
    """Ordinal dates, ascending."""
    groups: tuple[Group, ...]
    prior: Floats
    """Each term's variance before any data, in units of the noise."""

    def take(self, rows: slice | Ints) -> Self:
        groups = tuple(group._replace(columns=group.columns[rows]) for group in self.groups)
        return type(self)(self.days[rows], groups, self.prior)

    def with_shock(self, other_markets_shock: Floats) -> Self:
        """With one more term: how the other markets fared on each day."""
        fixed, *drifting = self.groups
        columns = np.hstack([fixed.columns, _standard(other_markets_shock[:, None])])
        fixed = Group(FIXED, columns, np.append(fixed.owner, len(self.prior)))
        return type(self)(self.days, (fixed, *drifting), np.append(self.prior, 10.0))


def day_terms(days: Ints, reward: Floats, covariates: Floats, states: Floats) -> Terms:
    """Terms from (days, steps) rewards, (days, columns, steps) covariates and first states.

    The rewards give only the shape of a weekday and of a weekend day, over both arms: rain
    matters in the hours that hold the volume. A missing covariate counts as typical.
    """
    weekday = (days - 1) % 7
    weekend = (weekday >= 5)[:, None] * 1.0
    year_end = _year_end(days)[:, None]
    level = np.ones((len(days), 1))
    terms = [
        (FIXED, np.eye(7)[weekday], 1.0),
        (FIXED, 2 * weekend, 0.5),
        (SLOW, level, 2.0),
        (FAST, level, 1.0),
        (FAST, np.hstack([weekend, 1 - weekend]), 1.5),
        (FAST, year_end, 2.5),
        (FLEETING, year_end, 2.5),
        (FLEETING, weekend, 0.4),
        (FLEETING, 1 - weekend, 0.4),
    ]
    share = 1 / max(covariates.shape[1] + states.shape[1], 1)
    if covariates.shape[1]:
        volume = _volume(reward, weekend[:, 0] > 0)
        means, bumps, waves = _step_features(covariates, volume)
        follows = np.diff(days, prepend=days[0] - 2) == 1
        for mean, bump in zip(means, bumps, strict=True):
            yesterday = np.where(follows[:, None], np.roll(mean, 1, 0), 0.0)
            terms += [
                (FIXED, np.hstack([mean, 0.7 * bump]), 1.2 * share),
                (FIXED, yesterday, 0.2 * share),
                (SLOW, mean, 0.3 * share),
                (FLEETING, mean, 0.3 * share),
            ]
        terms.append((FIXED, waves, 0.7))
    terms += [(FIXED, _standard(_plausible(state)[:, None]), share) for state in states.T]
    groups = []
    for memory in (FIXED, SLOW, FAST, FLEETING):
        members = [index for index, term in enumerate(terms) if term[0] == memory]
        columns = [terms[index][1] for index in members]
        owner = np.repeat(members, [column.shape[1] for column in columns])
        groups.append(Group(memory, np.hstack(columns), owner))
    return Terms(days, tuple(groups), np.array([term[2] for term in terms]))


def _plausible(column: Floats) -> Floats:
    return np.where(outliers(column, ABSURD), np.nan, column)


def _year_end(days: Ints) -> Floats:
    """December 23 to January 2, when most markets leave their habits."""
    shifted = (days - date(1970, 1, 1).toordinal() + 9).astype("datetime64[D]")
    return np.asarray((shifted - shifted.astype("datetime64[Y]")).astype(int) <= 10, dtype=float)


def _volume(reward: Floats, weekend: NDArray[np.bool_]) -> Floats:
    """Each step's share of its day's volume, going by the other days of its kind."""
    shapes = np.abs([present_mean(reward[weekend == kind], 0, 0.0) for kind in (False, True)])
    shapes = divide(shapes, shapes.sum(1, keepdims=True), 1 / reward.shape[1])
    volume: Floats = shapes[weekend.astype(int)]
    return volume


def _step_features(covariates: Floats, volume: Floats) -> tuple[list[Floats], list[Floats], Floats]:
    """Day averages of each covariate, of bumps along its range, and of waves through them all.

    The waves are random Fourier features (Rahimi and Recht, 2007), and let covariates interact.
    """
    values = np.array([_plausible(column) for column in covariates.transpose(1, 0, 2)])
    if np.isnan(values).any():
        daily = present_mean(values, 2)
        daily = np.where(np.isnan(daily), present_mean(daily, 1, 0.0)[:, None], daily)
        values = np.where(np.isnan(values), daily[:, :, None], values)
    values = values - values[:, :1, :1]
    means = [_standard((column * volume).sum(1, keepdims=True)) for column in values]
    steps = volume.shape[1]
    if steps > MAX_PARTS:
        starts = np.arange(MAX_PARTS) * steps // MAX_PARTS
        values = np.add.reduceat(values, starts, 2) / np.diff(starts, append=steps)
        volume = np.add.reduceat(volume, starts, 1)
    # One extreme reading must not squeeze all the others into a single bump.
    flat = np.sort(values.reshape(len(values), -1))
    trim = flat.shape[1] // 500
    values = values.clip(flat[:, trim, None, None], flat[:, -1 - trim, None, None])
    scaled = divide(values - values.mean((1, 2), keepdims=True), values.std((1, 2), keepdims=True))
    soft = 3 * np.arcsinh(scaled.astype(np.float32) / 3)
    weights = volume.astype(np.float32)[:, None]
    bumps = (weights @ np.exp(-0.5 * np.square(soft[..., None] - KNOTS)))[:, :, 0]
    phase = soft.transpose(1, 2, 0) @ _frequencies(len(soft))
    waves = np.hstack([(weights @ wave(phase))[:, 0] for wave in (np.cos, np.sin)])
    return means, [_standard(bump, 1e-4) for bump in bumps], _standard(waves, 1e-4)


@cache
def _frequencies(columns: int) -> NDArray[np.float32]:
    # RandomState's stream is frozen, so a result does not move with NumPy's version.
    draws = np.random.RandomState(0).standard_normal((columns, WAVES))
    return np.asarray(draws / np.sqrt(3 * columns), dtype=np.float32)


def _standard(columns: NDArray[np.floating], least: float = 0.0) -> Floats:
    """Centred, with variances that sum to 1; all zero if they vary by no more than rounding."""
    wide = columns.astype(float)
    centred = np.nan_to_num(wide - present_mean(wide, 0, 0.0))
    spread = float(np.sqrt(np.square(centred).sum() / len(centred)))
    rounding = max(least, 1e-13 * float(np.fmax.reduce(np.abs(wide), None, initial=0.0)))
    return centred / spread if spread > rounding else np.zeros(centred.shape)
