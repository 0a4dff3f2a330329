"""Scores of one market's whole days, from predictions that did not see the days they are for.

The model's variances are fitted without those days as well. Fitted on all days, they shrink the
residuals by more than they shrink the error, and the interval comes out too narrow.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dayflip.stats import gaussian
from dayflip.stats.arrays import Bools, Floats, Ints
from dayflip.stats.blocks import Blocks, Forecast
from dayflip.stats.gaussian import DayKernel, Variances
from dayflip.stats.scores import Draws
from dayflip.stats.terms import Terms

CONTEXT = 160
"""A run is topped up to this many days with earlier ones, history included."""
LONGEST, BEFORE, AFTER = 192, 56, 16
"""A longer experiment is cut into runs with this overlap, so its cost is linear in days."""
FIRST_EPOCH, LONGEST_EPOCH = 8, 96
"""Days between refits of the forward model, which wait until the past has doubled."""
FLAT_PENALTY, LAG_PENALTY = 1e-8, 0.25
"""Ridge penalties, in days' worth of information. The first only keeps an arm that has not run
from breaking the algebra. The second steadies carry-over that a few days must speak for."""


class Question(NamedTuple):
    """An outcome to score, with the carry-over to allow for."""

    outcome: Floats
    exposure: Floats
    """(days, lags, other arms): 1 for the arm that ran so many days before, from 0."""


class Answer(NamedTuple):
    """(lags, arms, days) scores, as `Blocks.scores` gives them; NaN where nothing predicted."""

    left_out: Floats
    """Predicted from all other blocks, earlier or later."""
    forward: Floats
    """Predicted from earlier blocks alone."""


class Predictions(NamedTuple):
    answers: list[Answer]
    residual: Floats
    """Of the first question's outcome, from its left-out prediction for the arms that ran."""
    weight: Floats
    """The predicted precision of the day's score, with mean 1 over the experiment."""
    variances: Variances


def predict(
    terms: Terms, questions: Sequence[Question], draws: Draws, borrowed: Variances | None = None
) -> Predictions:
    """Score a market's days, the last of which must belong to the experiment.

    The model is fitted to the first question, and answers them all. `borrowed` variances, fitted
    on other markets, save fitting this one's.
    """
    scorers = [_Scorer(question, terms.days, draws) for question in questions]
    outcome, first = questions[0].outcome, int(np.argmax(draws.live))
    weight, variances = np.ones(len(outcome)), borrowed
    for rows, targets in _runs(draws.block, first):
        kernel, part = DayKernel(terms.take(rows)), draws.take(rows)
        wanted = np.zeros(len(outcome), dtype=bool)
        wanted[targets] = True
        if borrowed is not None:
            noise = np.exp(np.log(borrowed.noise).mean()) * _noise(part)
            factor = kernel.factor(Variances(borrowed.terms, noise), part.action)
            precision = gaussian.precision_of(factor)
            for scorer in scorers:
                scorer.leave_out(precision, rows, wanted)
                scorer.look_forward(factor, rows, wanted)
            continue
        for parity in (0, 1):
            fold = wanted & (draws.block % 2 == parity)
            held = fold & draws.live
            variances = _tuned(kernel, outcome[rows], part, np.flatnonzero(~held[rows]))
            precision = gaussian.precision_of(kernel.factor(variances, part.action))
            spread = [scorer.leave_out(precision, rows, fold) for scorer in scorers]
            if held.any():
                weight[held] = scorers[0].weights(fold, spread[0], variances.noise)[held]
    if borrowed is None:
        for start, stop in _epochs(draws.block, first):
            rows = slice(max(start - CONTEXT, 0), stop + max(s.blocks.lag for s in scorers))
            kernel, part = DayKernel(terms.take(rows)), draws.take(rows)
            past = _tuned(kernel, outcome[rows], part, np.arange(start - rows.start))
            factor = kernel.factor(past, part.action)
            wanted = np.zeros(len(outcome), dtype=bool)
            wanted[start:stop] = True
            for scorer in scorers:
                scorer.look_forward(factor, rows, wanted)
    assert variances is not None
    residual = scorers[0].left_out.residuals[scorers[0].blocks.own]
    return Predictions([scorer.answer() for scorer in scorers], residual, weight, variances)


class _Scorer:
    """Gathers the forecasts for one question's blocks, as run after run of days is fitted."""

    def __init__(self, question: Question, dates: Ints, draws: Draws) -> None:
        self._question = question
        outcome, exposure = question
        self.blocks = Blocks(dates, draws, exposure.shape[1] - 1)
        effects = exposure.reshape(len(outcome), -1)
        self._data = np.column_stack([np.ones(len(outcome)), effects, outcome - outcome[0]])
        self._penalty = np.full(1 + effects.shape[1], LAG_PENALTY)
        self._penalty[: 1 + exposure.shape[2]] = FLAT_PENALTY
        self._penalty[0] *= FLAT_PENALTY
        count, width = self.blocks.windows.shape
        self.left_out, self._forward = (
            Forecast(np.full((count, effects.shape[1]), np.nan), np.full((count, width), np.nan))
            for _ in range(2)
        )

    def leave_out(self, precision: Floats, rows: slice, wanted: Bools) -> Floats:
        """Forecast the blocks of the `wanted` days, and give their residuals' covariance."""
        blocks, windows = self._windows(rows, wanted)
        seen, covariance = gaussian.left_out(precision, self._data[rows], windows)
        informed = (windows >= 0).sum(1) < len(precision)
        self._keep(self.left_out, blocks, informed, seen, precision.diagonal().mean())
        return covariance

    def look_forward(self, factor: Floats, rows: slice, wanted: Bools) -> None:
        blocks, windows = self._windows(rows, wanted)
        seen = gaussian.forward(factor, self._data[rows], windows)
        information = float(np.mean(factor.diagonal() ** -2))
        self._keep(self._forward, blocks, windows[:, 0] > 0, seen, information)

    def weights(self, fold: Bools, covariance: Floats, noise: Floats) -> Floats:
        """For the days of the experiment in a fold, precisions with mean 1."""
        blocks = self._blocks_of(fold)
        precision = np.full(len(self.blocks.starts), np.nan)
        precision[blocks] = 1 / self.blocks.score_variance(blocks, covariance, noise)
        by_day = precision[self.blocks.of_day]
        return np.asarray(by_day / by_day[fold & self.blocks.draws.live].mean())

    def answer(self) -> Answer:
        return Answer(
            *(self.blocks.scores(*self._question, of) for of in (self.left_out, self._forward))
        )

    def _blocks_of(self, wanted: Bools) -> Ints:
        return np.unique(self.blocks.of_day[wanted])

    def _windows(self, rows: slice, wanted: Bools) -> tuple[Ints, Ints]:
        """The blocks of the `wanted` days, and their windows as rows of the run."""
        blocks = self._blocks_of(wanted)
        windows = self.blocks.windows[blocks]
        return blocks, np.where((windows < 0) | (windows >= rows.stop), -1, windows - rows.start)

    def _keep(
        self, into: Forecast, blocks: Ints, informed: Bools, seen: gaussian.Errors, unit: float
    ) -> None:
        usable = gaussian.Errors(*(part[informed] for part in seen))
        coefficients, residuals = gaussian.regress(usable, unit * self._penalty)
        into.effects[blocks[informed]] = coefficients[:, 1:]
        into.residuals[blocks[informed]] = residuals


def _epochs(block: Ints, first: int) -> Iterator[tuple[int, int]]:
    """Runs of rows from `first` on, between refits: the past doubles in each, up to a limit."""
    start = _block_start(block, first)
    while start < len(block):
        stop = _block_end(block, start + int(np.clip(start, FIRST_EPOCH, LONGEST_EPOCH)))
        yield start, stop
        start = stop


def _runs(block: Ints, first: int) -> Iterator[tuple[slice, slice]]:
    """The rows of each run, and the rows that it predicts."""
    pieces = -((first - len(block)) // LONGEST)
    cuts = np.linspace(first, len(block), pieces + 1, dtype=int)[1:]
    ends = sorted({_block_end(block, end) for end in cuts})
    for start, stop in zip([first, *ends], ends, strict=False):
        opening = _block_start(block, max(min(start - BEFORE, stop - CONTEXT), 0))
        yield slice(opening, stop + AFTER), slice(opening if start == first else start, stop)


def _block_start(block: Ints, row: int) -> int:
    return int(np.searchsorted(block, block[row]))


def _block_end(block: Ints, row: int) -> int:
    """The first boundary between blocks at or after `row`."""
    return int(np.searchsorted(block, block[min(row, len(block)) - 1], "right"))


def _tuned(kernel: DayKernel, outcome: Floats, draws: Draws, rows: Ints) -> Variances:
    if not len(rows):
        return Variances(kernel.terms.prior, np.ones(draws.arms))
    part = draws.take(rows)
    return kernel.take(rows).tune(outcome[rows], part.action, _noise(part))


def _noise(draws: Draws) -> Floats:
    """The arms' noise as the latest probabilities imply it: the allocation saw every step."""
    shares = draws.probability[-1]
    if not draws.adaptive[-1]:
        return np.ones(len(shares))
    return np.asarray(np.maximum(shares / shares[shares > 0].min(), 1) ** 2)
