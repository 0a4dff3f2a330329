"""One market's days on a line of cells, with its periods and the arms that each cell felt."""

import math
from functools import cached_property

import numpy as np

from dayflip.analysis.panel import Panel
from dayflip.analysis.randomisation import chains
from dayflip.stats.arrays import Floats, Ints, divide
from dayflip.stats.calendar import WEEK, Calendar
from dayflip.stats.scores import surprise
from dayflip.stats.step_model import Days, Exposure
from dayflip.stats.switches import Grid, Periods

CELLS = 48
"""Finer steps are gathered into about this many cells a day, which never straddle a switch."""
HISTORY_DAYS = 84
LONGEST_GAP = 6 * WEEK
"""A longer gap between days is shortened by whole weeks, so that a stray date costs no memory."""


def grid_for(switches: Ints, steps: int, step_minutes: float) -> Grid:
    """`switches` are the steps of the day at which a period can start."""
    bounds = np.union1d(switches, [0, steps])
    pieces = np.maximum(np.diff(bounds) // math.ceil(steps / CELLS), 1)
    edges = [
        start + np.arange(count) * (stop - start) // count
        for start, stop, count in zip(bounds[:-1], bounds[1:], pieces, strict=True)
    ]
    return Grid(np.append(np.concatenate(edges), steps), step_minutes / 60)


class Layout:
    """`rows` are the market's rows of the panel, from the history that is used to its last day."""

    def __init__(self, panel: Panel, market: int, rows: Ints, grid: Grid) -> None:
        self.panel, self.market, self.rows, self.grid = panel, market, rows, grid
        dates = panel.dates[rows]
        gaps = np.diff(dates, prepend=dates[0])
        gaps -= WEEK * np.maximum((gaps - LONGEST_GAP) // WEEK, 0)
        # Room at the start lets every lag look back without running off the line.
        self.numbers = (dates[0] - 1) % WEEK + LONGEST_GAP + gaps.cumsum()
        self._shape = int(self.numbers[-1]) + 1, grid.cells

    def line(self, numbers: Ints, values: Floats, elsewhere: float) -> Floats:
        """(days, cells, ...) values at their positions."""
        spread = np.full((*self._shape, *values.shape[2:]), elsewhere)
        spread[numbers] = values
        return spread.reshape(-1, *values.shape[2:])

    def in_cells(self, steps: Floats) -> Floats:
        """Means along the last axis. A cell with over half of its steps missing is missing."""
        if self.grid.cells == steps.shape[-1]:
            return steps
        starts = self.grid.edges[:-1]
        counts = np.add.reduceat(1.0 - np.isnan(steps), starts, -1)
        enough = 2 * counts >= np.diff(self.grid.edges)
        return divide(np.add.reduceat(np.nan_to_num(steps), starts, -1), counts * enough, np.nan)

    def counted(self, steps: Floats) -> Ints:
        """Which of `rows` have any cell of the panel's (days, steps) values."""
        return np.flatnonzero(~np.isnan(self.in_cells(steps[self.rows])).all(1))

    def days(self, kept: Ints, steps: Floats, size: Floats | None, live: int) -> Days:
        """The model's input, for those of `rows` that are `kept`, from the panel's arrays."""
        panel, rows = self.panel, self.rows[kept]
        covariates = panel.cleaned[rows, panel.setup.covariate_rows].transpose(1, 0, 2)
        overlaps = np.array([shares[rows] for shares in panel.overlaps.values()])
        return Days(
            self.numbers[kept],
            Calendar._make(field[kept] for field in self._calendar),
            live,
            self.in_cells(steps[rows]),
            None if size is None else self.in_cells(size[rows]),
            self.in_cells(covariates),
            self.in_cells(overlaps.reshape(-1, *steps[rows].shape)),
        )

    @cached_property
    def _calendar(self) -> Calendar:
        panel = self.panel
        reward = panel.cleaned[self.rows, 0]
        return Calendar.of(panel.dates[self.rows], reward, panel.setup.country_of(self.market))

    @cached_property
    def periods(self) -> tuple[Periods, Ints, Floats]:
        """With the index in `rows` of the day on which each starts, and its (arms, periods) z."""
        design, draws = self.panel.randomisation, self.panel.draws
        numbers = design.periods[self.rows][:, self.grid.edges[:-1]]
        drawn = np.flatnonzero(numbers.ravel() >= 0)
        number, first = np.unique(numbers.ravel()[drawn], return_index=True)
        last = np.append(first[1:], len(drawn)) - 1
        (day, cell), (last_day, last_cell) = (
            np.divmod(drawn[at], self.grid.cells) for at in (first, last)
        )
        rows = self.rows[day]
        periods = Periods(
            self.numbers[day] * self.grid.cells + cell,
            self.numbers[last_day] * self.grid.cells + last_cell + 1,
            chains(number, self.panel.dates[rows]),
            draws.correlation[rows],
        )
        action = design.actions[rows, self.grid.edges[cell]]
        return periods, day, surprise(action, draws.probability[rows])

    def exposure(self, numbers: Ints, ranges: list[range]) -> Exposure:
        """Of the days `numbers`, to the arms that ran in each range of cells before."""
        positions = numbers[:, None] * self.grid.cells + np.arange(self.grid.cells)
        return Exposure(
            *(
                np.stack(
                    [
                        (sums[positions - lags.start + 1] - sums[positions - lags.stop + 1])
                        / len(lags)
                        for lags in ranges
                    ],
                    -1,
                )
                for sums in self._running_arms
            )
        )

    @cached_property
    def _running_arms(self) -> list[Floats]:
        """Running sums, from 0, of each other arm's indicator and of that less its probability."""
        design, cells = self.panel.randomisation, np.ix_(self.rows, self.grid.edges[:-1])
        ran = np.eye(design.draws.arms)[design.actions[cells], 1:]
        drawn = design.periods[cells][..., None] >= 0
        centred = (ran - design.draws.probability[self.rows, None, 1:]) * drawn
        lines = (self.line(self.numbers, of, 0.0) for of in (ran, centred))
        return [np.pad(line.cumsum(0), [(1, 0), (0, 0)]) for line in lines]


def recent_rows(panel: Panel, market: int) -> Ints:
    """A market's rows, less history too old to help."""
    span = panel.spans[market]
    history = int((~panel.live[span]).sum())
    return np.arange(span.start + max(history - HISTORY_DAYS, 0), span.stop)
