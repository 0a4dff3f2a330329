"""Predictions of one market's daily means that did not see the days they are for.

The model's variances are fitted without those days as well. Fitted on all days, they shrink the
residuals by more than they shrink the error, and the interval comes out too narrow.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dayflip.stats.arrays import Floats, Ints
from dayflip.stats.gaussian import Forecast, Variances, Window, forward, left_out
from dayflip.stats.scores import Draws, pair_partner
from dayflip.stats.terms import Terms

CONTEXT = 160
"""A window is topped up to this many days with earlier ones, history included."""
LONGEST, BEFORE, AFTER = 192, 56, 14
"""A longer experiment is cut into runs with this overlap, so its cost is linear in days."""


class Predictions(NamedTuple):
    """For every day; NaN for history too old to be used."""

    left_out: Forecast
    """From all other pairs of dates, earlier or later."""
    forward: Forecast
    """From earlier pairs alone."""
    weight: Floats
    """The predicted precision of the day's score, with mean 1 over the experiment."""
    variances: Variances


def predict(
    terms: Terms, outcome: Floats, draws: Draws, borrowed: Variances | None = None
) -> Predictions:
    """Predict a market's days, the last of which must belong to the experiment.

    `borrowed` variances, fitted on other markets, save fitting this one's.
    """
    count, first = len(outcome), int(np.argmax(draws.live))
    crossed, ahead = np.full((2, 3, count), np.nan)
    weight = np.ones(count)
    variances = borrowed
    for rows, targets in _runs(draws.pair, first):
        window, values, part = Window(terms.take(rows)), outcome[rows], draws.take(rows)
        partner, wanted = (
            pair_partner(part.pair),
            np.arange(targets.start, targets.stop) - rows.start,
        )
        if borrowed is not None:
            noise = np.sqrt(borrowed.noise.prod()) * _noise(part)
            factor = window.factor(Variances(borrowed.terms, noise), part.action)
            crossed[:, targets] = np.array(left_out(factor, values, part.action, partner)[0])[
                :, wanted
            ]
            ahead[:, targets] = np.array(forward(factor, values, part.action, partner))[:, wanted]
            continue
        for parity in (0, 1):
            fold = wanted[part.pair[wanted] % 2 == parity]
            held = fold[part.live[fold]]
            variances = _tuned(window, values, part, np.setdiff1d(np.arange(len(partner)), held))
            factor = window.factor(variances, part.action)
            forecast, variance, covariance = left_out(factor, values, part.action, partner)
            crossed[:, rows.start + fold] = np.array(forecast)[:, fold]
            if len(held):
                precision = (
                    1 / _score_variance(part, partner, variances, variance, covariance)[held]
                )
                weight[rows.start + held] = precision / precision.mean()
    if borrowed is None:
        for start, stop in _epochs(draws.pair, first):
            rows = slice(max(start - CONTEXT, 0), stop)
            window, values, part = Window(terms.take(rows)), outcome[rows], draws.take(rows)
            past = _tuned(window, values, part, np.arange(start - rows.start))
            forecast = forward(
                window.factor(past, part.action), values, part.action, pair_partner(part.pair)
            )
            start = rows.start if start == first else start
            ahead[:, start:stop] = np.array(forecast)[:, start - rows.start :]
    assert variances is not None
    return Predictions(Forecast(*crossed), Forecast(*ahead), weight, variances)


def _epochs(pair: Ints, first: int) -> Iterator[tuple[int, int]]:
    """Runs of rows from `first` on, between refits: the past doubles in each, up to a limit."""
    start = first
    while start < len(pair):
        stop = _pair_end(pair, start + int(np.clip(start, 8, 96)))
        yield start, stop
        start = stop


def _runs(pair: Ints, first: int) -> Iterator[tuple[slice, slice]]:
    """The rows of each window, and the rows that it predicts."""
    pieces = -((first - len(pair)) // LONGEST)
    ends = [
        _pair_end(pair, end) for end in np.linspace(first, len(pair), pieces + 1, dtype=int)[1:]
    ]
    for start, stop in zip([first, *ends], ends, strict=False):
        opening = max(min(start - BEFORE, stop - CONTEXT), 0)
        yield slice(opening, stop + AFTER), slice(opening if start == first else start, stop)


def _pair_end(pair: Ints, row: int) -> int:
    """The first boundary between pairs at or after `row`."""
    return int(np.searchsorted(pair, pair[min(row, len(pair)) - 1], "right"))


def _tuned(window: Window, outcome: Floats, draws: Draws, rows: Ints) -> Variances:
    if not len(rows):
        return Variances(window.terms.prior, np.ones(2))
    part = draws.take(rows)
    return window.take(rows).tune(outcome[rows], part.action, _noise(part))


def _noise(draws: Draws) -> Floats:
    """The arms' noise as the latest probability implies it: the allocation saw every step."""
    odds = float(draws.probability[-1] / (1 - draws.probability[-1]))
    return np.array([1.0, odds**2] if odds > 1 else [odds**-2, 1.0])


def _score_variance(
    draws: Draws, partner: Ints, variances: Variances, variance: Floats, covariance: Floats
) -> Floats:
    """The variance that each day adds to its pair's score, averaged over the arms it could get."""
    p, (control, treatment) = draws.probability, variances.noise
    shared = np.maximum(variance - variances.noise[draws.action], 0)
    own = (shared + treatment) / p + (shared + control) / (1 - p)
    own -= draws.paired * covariance / np.maximum(p, 1 - p) ** 2
    return np.asarray((own + own[partner]) / 2)
