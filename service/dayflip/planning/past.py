"""A market's history laid out by date, and stretches of it played as tests with a known effect."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any, Self

import numpy as np
from pydantic import ValidationError

from dayflip.analysis.panel import Panel
from dayflip.analysis.randomisation import of_rhythm
from dayflip.design.periods import Rhythm, rhythm_of, trial_actions
from dayflip.design.setup import Setup
from dayflip.design.trajectory import Series, aligned, mostly_missing
from dayflip.errors import InvalidError
from dayflip.stats.arrays import Bools, Floats, Ints

MIN_DAYS = 28
LONGEST_GAP = 14
"""Days. Replays in a longer gap, such as a mistyped year opens, would find nothing."""


@dataclass(frozen=True)
class Past:
    """The longest stretch of a history that has no long gap."""

    setup: Setup
    first: date
    values: Floats
    """(markets, dates, columns, steps), NaN where nothing was recorded."""
    usable: Bools
    """(markets, dates): has enough of the reward's steps to count."""

    @classmethod
    def of(cls, setup: Setup, series: Series) -> Self:
        usable = {
            (market, day.toordinal()): values
            for market, name in enumerate(setup.clocks)
            for day, sent in series.get(name, {}).items()
            if not mostly_missing(setup, (values := aligned(setup, name, day, sent))[0])
        }
        dates = np.unique([day for _, day in usable]).astype(np.int64)
        kept = max(np.split(dates, np.flatnonzero(np.diff(dates) > LONGEST_GAP + 1) + 1), key=len)
        if len(kept) < MIN_DAYS:
            raise _too_short(setup, series, len(dates), len(kept))
        shape = len(setup.markets), kept[-1] - kept[0] + 1
        values = np.full((*shape, len(setup.columns), setup.steps), np.nan)
        present = np.zeros(shape, dtype=bool)
        for (market, day), own in usable.items():
            if kept[0] <= day <= kept[-1]:
                values[market, day - kept[0]], present[market, day - kept[0]] = own, True
        return cls(setup, date.fromordinal(kept[0]), values, present)

    def __len__(self) -> int:
        """Dates from the first to the last, gaps included."""
        return int(self.usable.shape[1])

    def date(self, offset: int) -> date:
        return self.first + timedelta(offset)

    def under(self, **settings: Any) -> Self:
        """The same days with other settings, which must keep the columns."""
        try:
            return replace(
                self,
                setup=Setup(**self.setup.model_dump(include=set(Setup.model_fields)) | settings),
            )
        except ValidationError as error:
            raise InvalidError.of(error.errors()) from None

    def replay(
        self,
        rhythm: Rhythm,
        start: int,
        rng: np.random.Generator,
        *,
        days: int,
        history: int,
        lift: float,
    ) -> Panel:
        """A test of `days` dates from the offset `start`, after `history` dates of history.

        The second arm multiplies the reward by 1 + `lift`, and any others do nothing. Arms have
        equal shares, which is what the allocation gives arms that are equally noisy.
        """
        drawn = trial_actions(rhythm, len(self.setup.arms), len(self.usable), days, rng)
        return self._panel(rhythm, start, history, drawn, lift)

    def stretches(self, days: int, most: int) -> list[Panel]:
        """Spread from the last days to the first, each the history of a test yet to start."""
        undrawn = np.zeros((len(self.usable), 0, 1), dtype=np.int64)
        daily, days = rhythm_of(self.setup, "1d"), min(days, len(self))
        ends = np.linspace(len(self), days, min(len(self) // days, most), dtype=int).tolist()
        return [self._panel(daily, end, days, undrawn, 0.0) for end in ends]

    def _panel(self, rhythm: Rhythm, start: int, history: int, drawn: Ints, lift: float) -> Panel:
        arms, drawn = len(self.setup.arms), np.pad(drawn, [(0, 0), (history, 0), (0, 0)])
        market, offset = np.nonzero(self.usable[:, start - history :][:, : drawn.shape[1]])
        live, anchor = offset >= history, self.first.toordinal() + start
        dates = anchor + offset - history
        randomisation = of_rhythm(
            rhythm,
            dates,
            anchor,
            drawn[market, offset],
            np.full((len(dates), arms), 1 / arms),
            paired=live & bool(rhythm.days),
            adaptive=np.zeros_like(live),
            live=live,
        )
        values = self.values[market, offset + start - history]
        values[:, 0] *= 1 + lift * (randomisation.actions == 1)
        return Panel.of_finished(self.setup, market, dates, values, randomisation)


def dates_in(series: Series) -> int:
    return len({day for own in series.values() for day in own})


def _too_short(setup: Setup, series: Series, usable: int, kept: int) -> InvalidError:
    problem = (
        f"A plan needs at least {MIN_DAYS} days of history with no gap of over {LONGEST_GAP} days;"
        f" there are {kept}."
    )
    if discarded := dates_in(series) - usable:
        problem += (
            f" {discarded} of the file's {discarded + usable} days were discarded, because they"
            f" lack over half of their {setup.steps} steps. If a step without a row had no sales,"
            " send it as 0. Otherwise set `steps` lower, with `combine`."
        )
    return InvalidError(problem)
