"""Markets' days on a line of cells, with their periods and the arms that each cell felt."""

import math
from collections.abc import Iterator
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
    """Markets that have the same dates, history and calendar, and so can be fitted together.

    `rows` are their (markets, days) rows of the panel, from the history that is used onwards.
    """

    def __init__(self, panel: Panel, rows: Ints, calendar: Calendar, grid: Grid) -> None:
        self.panel, self.rows, self.calendar, self.grid = panel, rows, calendar, grid
        dates = panel.dates[rows[0]]
        gaps = np.diff(dates, prepend=dates[0])
        gaps -= WEEK * np.maximum((gaps - LONGEST_GAP) // WEEK, 0)
        # Room at the start lets every lag look back without running off the line.
        self.numbers = (dates[0] - 1) % WEEK + LONGEST_GAP + gaps.cumsum()
        self._shape = len(rows), int(self.numbers[-1]) + 1, grid.cells

    def line(self, numbers: Ints, values: Floats, elsewhere: float) -> Floats:
        """(markets, days, cells, ...) values at their (markets, positions, ...)."""
        spread = np.full((*self._shape, *values.shape[3:]), elsewhere)
        spread[:, numbers] = values
        return spread.reshape(len(spread), -1, *values.shape[3:])

    def days(self, kept: Ints, steps: Floats, size: Floats | None) -> Days:
        """The model's input, for the days that are `kept`, from the panel's arrays."""
        panel, rows = self.panel, self.rows[:, kept]
        overlaps = np.array([shares[rows] for shares in panel.overlaps.values()])
        return Days(
            self.numbers[kept],
            Calendar._make(field[kept] for field in self.calendar),
            int(panel.live[rows[0]].sum()),
            in_cells(steps[rows], self.grid),
            None if size is None else in_cells(size[rows], self.grid),
            in_cells(panel.covariates[rows].swapaxes(1, 2), self.grid),
            in_cells(overlaps.reshape(-1, *rows.shape, steps.shape[1]).swapaxes(0, 1), self.grid),
        )

    @cached_property
    def periods(self) -> tuple[Periods, Ints, Floats]:
        """With the index of the day on which each starts, and its (arms, periods) z."""
        design, draws = self.panel.randomisation, self.panel.draws
        numbers = design.periods[self.rows[..., None], self.grid.edges[:-1]]
        market, day, cell = np.nonzero(numbers >= 0)
        number = numbers[market, day, cell]
        first = np.flatnonzero(np.diff(number, prepend=-1) | np.diff(market, prepend=-1))
        last = np.append(first[1:], len(number)) - 1
        position = self.numbers[day] * self.grid.cells + cell
        rows = self.rows[market[first], day[first]]
        periods = Periods(
            market[first],
            position[first],
            position[last] + 1,
            chains(number[first], rows),
            draws.correlation[rows],
        )
        action = design.actions[rows, self.grid.edges[cell[first]]]
        return periods, day[first], surprise(action, draws.probability[rows])

    def exposure(self, numbers: Ints, ranges: list[range]) -> Exposure:
        """Of the days `numbers`, to the arms that ran in each range of cells before."""
        design = self.panel.randomisation
        cells = self.rows[..., None], self.grid.edges[:-1]
        ran = (design.actions[cells][..., None] == np.arange(1, design.draws.arms)) * 1.0
        drawn = design.periods[cells][..., None] >= 0
        centred = (ran - design.draws.probability[self.rows][:, :, None, 1:]) * drawn
        positions = (numbers[:, None] * self.grid.cells + np.arange(self.grid.cells))[..., None]
        starts, stops = np.array([(lags.start, lags.stop) for lags in ranges]).T
        return Exposure(
            *(
                (sums[:, positions - starts] - sums[:, positions - stops]).mT / (stops - starts)
                for sums in (self.line(self.numbers, of, 0.0).cumsum(1) for of in (ran, centred))
            )
        )


def layouts(panel: Panel, grid: Grid, steps: Floats) -> Iterator[tuple[Layout, Ints]]:
    """The markets that have begun, in stacks, each with its days that have a cell of `steps`."""
    counted = np.asarray(~np.isnan(in_cells(steps, grid)).all(1))
    begun = {m: _recent_rows(panel, m) for m in np.unique(panel.market[panel.live]).tolist()}
    calendars, weekend = {}, np.zeros_like(counted)
    for market, rows in begun.items():
        country = panel.setup.country_of(market)
        calendars[market] = Calendar.of(panel.dates[rows], panel.cleaned[rows, 0], country)
        weekend[rows] = calendars[market].weekend
    for rows in panel.alike(begun.values(), counted, weekend, panel.holiday):
        calendar = calendars[panel.market[rows[0, 0]]]
        yield Layout(panel, rows, calendar, grid), np.flatnonzero(counted[rows[0]])


def in_cells(steps: Floats, grid: Grid) -> Floats:
    """Means along the last axis. A cell with over half of its steps missing is missing."""
    if grid.cells == steps.shape[-1]:
        return steps
    starts = grid.edges[:-1]
    counts = np.add.reduceat(1.0 - np.isnan(steps), starts, -1)
    enough = 2 * counts >= np.diff(grid.edges)
    return divide(np.add.reduceat(np.nan_to_num(steps), starts, -1), counts * enough, np.nan)


def _recent_rows(panel: Panel, market: int) -> Ints:
    """A market's rows, less history too old to help."""
    span = panel.spans[market]
    history = int((~panel.live[span]).sum())
    return np.arange(span.start + max(history - HISTORY_DAYS, 0), span.stop)
