"""What the analysis must know of how arms were drawn, whether by dayflip or elsewhere."""

import math
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple, Self

import numpy as np

from dayflip.design.days import Day
from dayflip.design.periods import CHAIN, Rhythm
from dayflip.design.setup import Setup
from dayflip.stats.arrays import Bools, Floats, Ints, divide
from dayflip.stats.scores import Draws


class Randomisation(NamedTuple):
    """Its arrays have one entry for each day of the panel."""

    draws: Draws
    actions: Ints
    """(days, steps); 0 in history."""
    periods: Ints
    """(days, steps): numbers that rise through a market's periods; -1 where nothing was drawn."""
    block_ends: Ints
    """The last date of the day's block."""
    period_steps: int
    block_days: int
    whole_days: bool
    """Each day runs one arm."""
    alternating: bool = False
    """The arms took turns, so no arm was ever seen after itself."""
    markets_independent: bool = True
    """One market's arms say nothing of another's."""
    dropped: Bools | None = None
    """(days, arms): the arm was dropped before the day ended. None if no arm ever was."""

    def offers(self, arm: int, rows: slice) -> Bools:
        """Whether the arm could be drawn on each day, and would then have run as drawn."""
        offered = self.draws.probability[rows, arm] > 0
        return offered if self.dropped is None else offered & ~self.dropped[rows, arm]

    def take(self, rows: Ints | Bools) -> Self:
        return self._replace(
            draws=self.draws.take(rows),
            actions=self.actions[rows],
            periods=self.periods[rows],
            block_ends=self.block_ends[rows],
            dropped=None if self.dropped is None else self.dropped[rows],
        )


def drawn_here(
    setup: Setup, days: Sequence[Day], dates: Ints, rhythm: Rhythm, anchor: date | None
) -> Randomisation:
    arms = len(setup.arms)
    history = (0,) * rhythm.periods_a_day, (1 / arms,) * arms, False, None
    drawn = [day.draw[:4] if day.draw else history for day in days]
    design = of_rhythm(
        rhythm,
        dates,
        anchor.toordinal() if anchor else 0,
        np.array([draw[0] for draw in drawn], dtype=np.int64).reshape(-1, rhythm.periods_a_day),
        np.array([draw[1] for draw in drawn], dtype=float).reshape(-1, arms),
        paired=np.array([draw[2] for draw in drawn], dtype=bool),
        adaptive=np.array([draw[3] is not None for draw in drawn], dtype=bool),
        live=np.array([day.draw is not None for day in days], dtype=bool),
    )
    return _as_served(design, days) if any(day.dropped for day in days) else design


def _as_served(design: Randomisation, days: Sequence[Day]) -> Randomisation:
    """Where the baseline stood in for a dropped arm throughout, it had that arm's chance too."""
    draws, rows = design.draws, np.arange(len(days))
    dropped, from_start = np.zeros((2, *draws.probability.shape), dtype=bool)
    for row, day in enumerate(days):
        for action, step in day.dropped:
            dropped[row, action], from_start[row, action] = True, not step
    # A period of several days that began before the drop stays the dropped arm's.
    began: dict[tuple[str, int, bool], int] = {}
    periods = zip((day.market for day in days), draws.period, draws.live, strict=True)
    gone = from_start[[began.setdefault(period, row) for row, period in enumerate(periods)]]
    actions = np.where(gone[rows[:, None], design.actions], 0, design.actions)
    probability = np.where(gone, 0, draws.probability)
    probability[:, 0] += (draws.probability * gone).sum(1)
    draws = draws._replace(action=actions[:, 0], probability=probability)
    return design._replace(draws=draws, actions=actions, dropped=dropped)


def of_rhythm(
    rhythm: Rhythm,
    dates: Ints,
    anchor: int,
    actions: Ints,
    probability: Floats,
    *,
    paired: Bools,
    adaptive: Bools,
    live: Bools,
) -> Randomisation:
    """dayflip's own design. `actions` has a column for each of a day's periods."""
    elapsed, arms = dates - anchor, probability.shape[1]
    if rhythm.days:
        block_days, correlation = rhythm.days * arms, paired * _balanced_correlation(probability)
    else:
        block_days = math.ceil(rhythm.steps / rhythm.day_steps)
        correlation = (rhythm.stay - 1) / np.maximum((probability > 0).sum(1) - 1, 1)
    block, periods = elapsed // block_days, rhythm.numbers(elapsed)
    # A day before the anchor may be assigned later, and -1 is kept for steps without a draw.
    periods -= periods.min(initial=0)
    return Randomisation(
        Draws(actions[:, 0], probability, periods[:, 0], block, correlation * live, adaptive, live),
        actions[:, np.arange(rhythm.day_steps) // rhythm.part],
        np.where(live[:, None], periods, -1),
        anchor + (block + 1) * block_days - 1,
        rhythm.steps,
        block_days,
        whole_days=bool(rhythm.days),
    )


def declared(
    setup: Setup, market: Ints, dates: Ints, actions: Ints, period_steps: int, design: str
) -> Randomisation:
    """A test assigned elsewhere, whose periods count as independent unless they alternate.

    Balance and strata only remove noise that the outcome model has mostly removed already, so
    ignoring them makes an interval slightly wider than it need be.
    """
    armed, arms, steps = actions >= 0, len(setup.arms), setup.steps
    live, alternating = np.asarray(armed.any(1)), design == "alternating"
    opens = _period_starts(market, dates, actions, period_steps)
    periods = np.where(armed, opens.cumsum().reshape(armed.shape) - 1, -1)
    shares = np.bincount(actions[opens], minlength=arms) / max(opens.sum(), 1)
    whole_days = period_steps % steps == 0 and not opens[:, 1:].any()
    # Alternating days never show an arm's first hours after itself, so those hours are left out.
    whole_days &= not (alternating and setup.carryover_steps)
    # Arms that take turns cancel drift only over a whole round, so a block holds one.
    block_days = math.ceil(period_steps * (arms if alternating else 1) / steps)
    # A period's days stay in the block in which it began, wherever a market's periods fall.
    began = dates[np.nonzero(opens)[0]][periods.max(1)] if whole_days else dates
    anchor = int(dates[live].min())
    block = (np.where(live, began, dates) - anchor) // block_days
    draws = Draws(
        action=actions.max(1).clip(0) if whole_days else actions[:, 0].clip(0),
        probability=np.tile(shares, (len(dates), 1)),
        period=periods.max(1),
        block=_rising(block, market),
        correlation=live * alternating / (1 - arms),
        adaptive=np.zeros(len(dates), dtype=bool),
        live=live,
    )
    return Randomisation(
        draws,
        actions.clip(0),
        periods,
        anchor + (draws.block + 1) * block_days - 1,
        period_steps,
        block_days,
        whole_days,
        alternating,
        markets_independent=False,
    )


def chains(periods: Ints, day: Ints) -> Ints:
    """For periods in order, the number of the independent run that each is in.

    `day` is the row of the day on which each period starts.
    """
    first = periods[np.searchsorted(day, day)]
    part = (periods - first) // CHAIN
    opens = (np.diff(day, prepend=day[0]) != 0) | (np.diff(part, prepend=0) != 0)
    return np.asarray(opens.cumsum())


def _rising(block: Ints, market: Ints) -> Ints:
    """Block numbers that never fall within a market, as a gap inside a period could make them."""
    offset = market * (np.ptp(block) + 1)
    return np.asarray(np.maximum.accumulate(block + offset) - offset)


def _period_starts(market: Ints, dates: Ints, actions: Ints, period_steps: int) -> Bools:
    """Where an arm changes, and every `period_steps` on from there.

    Counting from each change keeps in step through gaps and clock changes. A remainder of under
    half a period, such as a repeated hour leaves, stays with the period before it.
    """
    apart = np.zeros(actions.shape, dtype=bool)
    apart[:, 0] = (np.diff(dates, prepend=0) != 1) | (np.diff(market, prepend=-1) != 0)
    flat = actions.ravel()
    changes = apart.ravel() | (np.diff(flat, prepend=-2) != 0)
    starts, run = np.flatnonzero(changes), changes.cumsum() - 1
    position = np.arange(len(flat))
    left = np.append(starts[1:], len(flat))[run] - position
    due = ((position - starts[run]) % period_steps == 0) & (2 * left > period_steps)
    return np.asarray(((changes | due) & (flat >= 0)).reshape(actions.shape))


def _balanced_correlation(probability: Floats) -> Floats:
    """Between two periods of a balanced block: exact for two arms, and for equal shares."""
    if probability.shape[1] == 2:
        return -divide(probability.min(1), probability.max(1))
    return np.full(len(probability), 1 / (1 - probability.shape[1]))
