"""What the outcome model may explain a day by: the calendar, drift, covariates and first state."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dayflip.stats.arrays import Bools, Floats, Ints, divide, outliers, present_mean
from dayflip.stats.calendar import WEEK, WEEKS_FOR_MEDIAN, Calendar

FIXED, SLOW, FAST, FLEETING = np.inf, 30.0, 2.5, 0.0
"""How many days a coefficient keeps its value for: for ever, a season's month, a spell of weather,
or a single day."""

PRIORS = {
    "weekday": 0.5,
    "time of day": 30.0,
    "time of the week": 1.0,
    "slow drift": 2.0,
    "fast drift": 1.0,
    "fast drift by kind of day": 1.5,
    "noise by kind of day": 0.4,
    "holiday": 6.0,
    "holiday noise": 4.0,
    "year-end drift": 2.5,
    "covariate": 1.2,
    "yesterday's covariate": 0.2,
    "slope after history": 0.3,
    "drifting slope": 0.3,
    "covariate noise": 0.3,
    "first state": 1.0,
    "other markets": 10.0,
    "other experiment": 0.12,
}
"""Each term's variance before any data, in units of the noise; covariates and first states share
theirs. These are round figures near what real series fit, and the fit soon overrides them: all
may be tripled for about 1% of error. benchmarks/ablation.py measures what each term is worth."""

BUMPS = 0.7
"""The size of a covariate's curvature beside its straight line, which starts with twice the
variance."""
KNOTS = np.arange(-2, 4, dtype=np.float32)
"""Where the bumps lie, in standard deviations. They reach further up, as the tail of rain does."""
SOFT_LIMIT = 3
"""Readings beyond this many standard deviations are drawn in, to stay within reach of the bumps."""
TRIMMED = 1 / 500
"""The share of readings clipped at each end: about four hours in twelve weeks."""
MAX_PARTS = 48
"""Shorter steps are averaged to half hours before the bumps, which bounds the cost."""
ABSURD = 10
"""A reading this many times its column's usual range outside it is taken for a missing one."""
CLEARLY = 3
"""A weekday has a size of its own once it is this many standard errors from the middle one."""
MEDIAN_ERROR = 1.253 / 0.6745
"""The standard error of a median of n normal values, times √n, over their median deviation."""
ROUNDING, SINGLE_ROUNDING = 1e-13, 1e-4
"""Relative errors that sums of double and of single precision can make."""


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

    def with_covariate(self, name: str, column: Floats) -> Self:
        """With one more term, which `name` finds in `PRIORS`."""
        fixed, *drifting = self.groups
        columns = np.hstack([fixed.columns, _standard(column[:, None])])
        fixed = Group(FIXED, columns, np.append(fixed.owner, len(self.prior)))
        return type(self)(self.days, (fixed, *drifting), np.append(self.prior, PRIORS[name]))


class Term(NamedTuple):
    name: str
    memory: float
    columns: Floats
    share: float = 1.0
    """Of the prior that goes by its name."""


def day_terms(
    days: Ints,
    reward: Floats,
    covariates: Floats,
    states: Floats,
    live: Bools | None = None,
    country: str | None = None,
) -> Terms:
    """Terms from (days, steps) rewards, (days, columns, steps) covariates and first states.

    `live` is false for history. The experiment's own rewards give only the weekend and the shape
    of a day, over both arms: rain matters in the hours that hold the volume. A missing covariate
    counts as typical.
    """
    live = np.ones(len(days), dtype=bool) if live is None else live
    calendar = Calendar.of(days, reward, country)
    share = 1 / max(covariates.shape[1] + states.shape[1], 1)
    terms = _calendar_terms(calendar)
    after = (live & ~live.all())[:, None].astype(float)
    terms += _covariate_terms(days, covariates, _volume(reward, calendar.weekend), after, share)
    # Whatever moves a market moves it in proportion, and a closed day not at all.
    size = _usual_size(calendar.weekday, np.where(live, np.nan, present_mean(reward, 1)))[:, None]
    terms = [term._replace(columns=size * term.columns) for term in terms]
    terms.append(Term("weekday", FIXED, np.eye(WEEK)[calendar.weekday]))
    terms += [
        Term("first state", FIXED, _standard(plausible(state)[:, None]), share)
        for state in states.T
    ]
    return _grouped(days, terms)


def period_terms(
    numbers: Ints, starts: Floats, length: float, past: Floats, holiday: Floats, covariates: Floats
) -> Terms:
    """Terms for periods whose `numbers` take the place of dates. `starts` and `length` are in days.

    The week is a sum of waves, each as it looks when averaged over a period. `past` holds the
    rewards of history and NaN elsewhere, `holiday` the share of each period that is one, and
    `covariates` are (periods, columns, 1).
    """
    # Waves shorter than a period are all but averaged away.
    cycles = np.arange(1, WEEK * math.ceil(1 / length) + 1)
    angle = 2 * np.pi * (starts[:, None] / WEEK * cycles % 1)
    height = np.sinc(cycles * length / WEEK) / np.sqrt(np.maximum(cycles / WEEK, 1))
    daily, weekly = (
        np.hstack([(wave(angle) * height)[:, kind] for wave in (np.sin, np.cos)])
        for kind in (cycles % WEEK == 0, cycles % WEEK > 0)
    )
    level, share = np.ones((len(numbers), 1)), 1 / max(covariates.shape[1], 1)
    terms = [
        Term("slow drift", SLOW, level),
        Term("fast drift", FAST, level),
        Term("noise by kind of day", FLEETING, level),
        Term("holiday", FIXED, holiday[:, None]),
        Term("holiday noise", FLEETING, holiday[:, None]),
        *_covariate_terms(numbers, covariates, level, 0 * level, share),
    ]
    size = _size_by_hour(daily, past)[:, None]
    terms = [term._replace(columns=size * term.columns) for term in terms]
    terms += [Term("time of day", FIXED, daily), Term("time of the week", FIXED, weekly)]
    return _grouped(numbers, terms)


def _size_by_hour(waves: Floats, past: Floats) -> Floats:
    """As `_usual_size`, from a ridge regression on the waves of a day."""
    seen = ~np.isnan(past)
    if not seen.any() or past[seen].min() < 0:
        return np.ones(len(past))
    known, mean = waves[seen], past[seen].mean()
    slopes = np.linalg.solve(known.T @ known + np.eye(known.shape[1]), (past[seen] - mean) @ known)
    size = (mean + waves @ slopes).clip(0)
    return divide(size, np.sqrt(np.square(size).mean()), 1.0)


def _grouped(days: Ints, terms: list[Term]) -> Terms:
    groups = []
    for memory in (FIXED, SLOW, FAST, FLEETING):
        members = [index for index, term in enumerate(terms) if term.memory == memory]
        columns = [terms[index].columns for index in members]
        owner = np.repeat(members, [column.shape[1] for column in columns])
        groups.append(Group(memory, np.hstack(columns), owner))
    return Terms(days, tuple(groups), np.array([PRIORS[term.name] * term.share for term in terms]))


def _calendar_terms(calendar: Calendar) -> list[Term]:
    weekend = calendar.weekend[:, None].astype(float)
    year_end = calendar.year_end[:, None].astype(float)
    holiday = calendar.holiday[:, None] * (1 - weekend)
    level = np.ones_like(weekend)
    return [
        Term("slow drift", SLOW, level),
        Term("fast drift", FAST, level),
        Term("fast drift by kind of day", FAST, np.hstack([weekend, 1 - weekend])),
        Term("noise by kind of day", FLEETING, weekend),
        Term("noise by kind of day", FLEETING, 1 - weekend),
        Term("holiday", FIXED, holiday),
        Term("holiday noise", FLEETING, np.maximum(holiday, year_end)),
        Term("year-end drift", FAST, year_end),
    ]


def _covariate_terms(
    days: Ints, covariates: Floats, volume: Floats, after: Floats, share: float
) -> list[Term]:
    if not covariates.shape[1]:
        return []
    follows = np.diff(days, prepend=days[0]) == 1
    terms = []
    for mean, bumps in _step_features(covariates, volume):
        yesterday = np.where(follows[:, None], np.roll(mean, 1, 0), 0.0)
        terms += [
            Term("covariate", FIXED, np.hstack([mean, BUMPS * bumps]), share),
            Term("yesterday's covariate", FIXED, yesterday, share),
            Term("slope after history", FIXED, after * np.hstack([mean, BUMPS * bumps]), share),
            Term("drifting slope", SLOW, mean, share),
            Term("covariate noise", FLEETING, mean, share),
        ]
    return terms


def _usual_size(weekday: Ints, means: Floats) -> Floats:
    """For each day, its weekday's median of `means`, scaled so that the squares average 1.

    It is 1 throughout where `means` are too few or can be negative.

    >>> _usual_size(np.arange(21) % 7, np.tile([8.0, 8, 8, 8, 4, 0, 8], 3))[:7].round(2).tolist()
    [1.15, 1.15, 1.15, 1.15, 0.58, 0.0, 1.15]
    """
    seen = ~np.isnan(means)
    counts = np.bincount(weekday[seen], minlength=WEEK)
    known = np.flatnonzero(counts >= WEEKS_FOR_MEDIAN)
    if not len(known) or (means < 0).any():
        return np.ones(len(means))
    medians = np.full(WEEK, np.nan)
    medians[known] = [np.median(means[seen & (weekday == day)]) for day in known]
    middle = np.median(medians[known])
    error = (
        MEDIAN_ERROR * np.nanmedian(np.abs(means - medians[weekday])) / counts[known].mean() ** 0.5
    )
    gap = np.nan_to_num(medians - middle)
    size = middle + gap * (1 - divide(CLEARLY * error, gap) ** 2).clip(0)
    return divide(size, np.sqrt(np.square(size).mean()), 1.0)[weekday]


def plausible(column: Floats) -> Floats:
    """With NaN for an absurd reading."""
    return np.where(outliers(column, ABSURD), np.nan, column)


def _volume(reward: Floats, weekend: Bools) -> Floats:
    """Each step's share of its day's volume, going by the other days of its kind."""
    shapes = np.abs([present_mean(reward[weekend == kind], 0, 0.0) for kind in (False, True)])
    shapes = divide(shapes, shapes.sum(1, keepdims=True), 1 / reward.shape[1])
    volume: Floats = shapes[weekend.astype(int)]
    return volume


def _step_features(covariates: Floats, volume: Floats) -> list[tuple[Floats, Floats]]:
    """For each covariate, its day averages and those of Gaussian bumps along its range."""
    values = np.array([plausible(column) for column in covariates.transpose(1, 0, 2)])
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
    trim = int(flat.shape[1] * TRIMMED)
    values = values.clip(flat[:, trim, None, None], flat[:, -1 - trim, None, None])
    scaled = divide(values - values.mean((1, 2), keepdims=True), values.std((1, 2), keepdims=True))
    weights = volume.astype(np.float32)[:, None]
    bumps = (weights @ bump(softened(scaled)[..., None], KNOTS))[:, :, 0]
    return [(mean, _standard(own, SINGLE_ROUNDING)) for mean, own in zip(means, bumps, strict=True)]


def softened(scaled: Floats) -> NDArray[np.float32]:
    """Standardised readings, drawn in beyond `SOFT_LIMIT`. Single precision is twice as fast."""
    return np.asarray(SOFT_LIMIT * np.arcsinh(scaled.astype(np.float32) / SOFT_LIMIT))


def bump(soft: NDArray[np.float32], knots: NDArray[np.float32] | float) -> NDArray[np.float32]:
    return np.asarray(np.exp(-0.5 * np.square(soft - knots)))


def _standard(columns: NDArray[np.floating], least: float = 0.0) -> Floats:
    """Centred, with variances that sum to 1; all zero if they vary by no more than rounding."""
    wide = columns.astype(float)
    centred = np.nan_to_num(wide - present_mean(wide, 0, 0.0))
    spread = float(np.sqrt(np.square(centred).sum() / len(centred)))
    rounding = max(least, ROUNDING * float(np.fmax.reduce(np.abs(wide), None, initial=0.0)))
    return centred / spread if spread > rounding else np.zeros(centred.shape)
