"""What a day should look like from step to step, going by a market's other days."""

import numpy as np
from scipy import fft

from dayflip.stats.arrays import Floats, Ints, divide
from dayflip.stats.calendar import WEEK, Calendar

RESTING, WEEKDAY, CONSTANT = 4.0, 2.0, 100.0
"""Prior variances of a day's shape: shared by rest days or working days, by a weekday, by all."""
DRIFT, RESTING_DRIFT, WEEKDAY_DRIFT, DRIFT_DAYS = 1.0, 0.5, 0.3, 60.0
"""The same for shapes that drift, and the days over which they do. Tripling any of these changed
the error on six real series by under 5%, since the penalty is chosen from the data."""
PENALTIES = 0.5 * 4.0 ** np.arange(-2, 5)
BAND = 0.5
"""Frequencies about this near, on a log scale, choose their penalty together."""
RUN, OVERLAP = 112, 28
"""A long series is smoothed in overlapping runs of days, so the cost is linear in days."""
LEVEL_DAYS = 14.0
"""The memory of the mean level."""
IDLE = 0.02
"""Added to a day's level, as a share of the usual one, so that a closed day has a shape."""
BORROWED_DAYS = 2.0
"""A weekday's mean is shrunk toward that of days of its kind by this many days' weight."""


def usual(values: Floats, calendar: Calendar) -> Floats:
    """For (markets, days, steps) values of two days or more, the mean of the weekday's other days.

    A weekday with few days leans on those of its kind, resting or working, and they on all days.
    """
    mean = (values.sum(1, keepdims=True) - values) / (values.shape[1] - 1)
    for group, borrowed in (
        (calendar.rest * 1, 0.01),
        (calendar.weekday + WEEK * calendar.rest, BORROWED_DAYS),
    ):
        member = np.eye(group.max() + 1)[group]
        others = (member.T @ values)[:, group] - values
        mean = (others + borrowed * mean) / (member.sum(0)[group, None] - 1 + borrowed)
    return np.asarray(mean)


class Expected:
    """Predicts each of a market's days from its others: a level times a shape, plus departures.

    The departures are smoothed across days by a Gaussian process, one frequency of the day at a
    time, each with the penalty that predicts best. A busy market keeps every bump of its Fridays,
    and sparse counts fall back to one profile.
    """

    def __init__(self, dates: Ints, calendar: Calendar) -> None:
        self._calendar, self._runs, count = calendar, [], len(dates)
        for start in range(0, count, RUN) if count > RUN + 2 * OVERLAP else [0]:
            stop = start + RUN if count > RUN + 2 * OVERLAP else count
            rows = slice(max(start - OVERLAP, 0), stop + OVERLAP)
            self._runs.append((rows, slice(start, stop), _Run(dates, calendar, rows)))

    def of(self, values: Floats, level: Floats, *more: Floats, tune: bool) -> list[Floats]:
        """Predictions for (markets, days, steps) `values`, and for `more` by the same smoother.

        `level` is the (markets, days, 1) volume. With `tune`, the penalties are chosen on `values`.
        Otherwise the last ones stand, or the middle one if none has been chosen yet.
        """
        level = level + IDLE * level.mean(1, keepdims=True)
        typical, size = usual(level, self._calendar), np.abs(values).sum(1, keepdims=True)
        unit = np.sqrt(divide(size, size.mean(2, keepdims=True), 1.0) + IDLE)
        waves = fft.dct(np.array([values, *more]) / unit, norm="ortho")
        smooth = np.empty_like(waves)
        for rows, targets, run in self._runs:
            inner = slice(targets.start - rows.start, targets.stop - rows.start)
            found = run.predict(waves[:, :, rows], level[:, rows], typical[:, rows], tune=tune)
            smooth[:, :, targets] = found[:, :, inner]
        return list(fft.idct(smooth, norm="ortho") * unit)


class _Run:
    def __init__(self, dates: Ints, calendar: Calendar, rows: slice) -> None:
        apart = np.abs(dates[rows, None] - dates[rows])
        resting, weekday = (of[rows, None] == of[rows] for of in (calendar.rest, calendar.weekday))
        drift = np.exp(-apart / DRIFT_DAYS)
        kernel = CONSTANT + RESTING * resting + WEEKDAY * weekday
        kernel = kernel + drift * (DRIFT + RESTING_DRIFT * resting + WEEKDAY_DRIFT * weekday)
        spectrum, self._basis = np.linalg.eigh(kernel)
        self._inverse = 1 / (spectrum.clip(0)[:, None] + PENALTIES)
        self._diagonal = np.square(self._basis) @ self._inverse
        self._best = np.eye(len(PENALTIES))[:, len(PENALTIES) // 2, None]
        self._near = (1 - np.eye(len(apart))) * (np.exp(-apart / LEVEL_DAYS) + 1e-9)

    def predict(self, waves: Floats, level: Floats, typical: Floats, *, tune: bool) -> Floats:
        """Leave-one-out predictions of (series, markets, days, frequencies), tuned on the first."""
        # How the days nearby stand to their typical levels.
        trend = divide(self._near @ level, self._near @ typical)
        shape = level.mT @ waves / (level.mT @ level)
        gaps = (waves - level * shape) / trend
        turned = self._basis.T @ gaps
        best = self._best = self._best_penalties(turned[0]) if tune else self._best
        errors = self._basis @ (self._inverse @ best * turned) / (self._diagonal @ best)
        return np.asarray(trend * (typical * shape + gaps - errors))

    def _best_penalties(self, turned: Floats) -> Floats:
        """(markets, penalties, frequencies), with 1 for the penalty that each frequency takes."""
        tried = self._basis @ (self._inverse.T[..., None] * turned[:, None])
        # Absolute errors, so that one storm does not choose the penalty.
        losses = np.log((1 / self._diagonal.T[:, None] @ np.abs(tried))[:, :, 0] + 1e-300)
        pitch = np.log1p(np.arange(turned.shape[2]))
        best = (losses @ np.exp(-0.5 * np.square((pitch[:, None] - pitch) / BAND))).argmin(1)
        return np.asarray(np.eye(len(PENALTIES))[best].mT)
