"""The correction that makes a model's effect unbiased when arms switch within the day.

Take a chain of periods that was drawn independently of all others. Let z hold its periods' centred
arms, C their correlation, e the residuals of the steps around it and Q their precision. The
correction is z′Λ′Qe, where Λ is nonzero only where a period can affect a step, and there solves

    (QΛC)[step, period] = the step's weight in the effect.

Its mean is then whatever the model missed, however the effect varies from step to step and lag to
lag. Among such corrections it has the least variance if Q is right, and a wrong Q adds no bias.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dayflip.stats.arrays import Bools, Floats, Ints
from dayflip.stats.noise import BATCH_CELLS, Noise

MARGIN_HOURS = 6
"""Steps this near to a chain help to predict its noise. More gained nothing on real series."""


class Grid(NamedTuple):
    """A day's steps, gathered into cells. A position counts cells from some Monday's first."""

    edges: Ints
    """The first step of each cell, and then the number of steps."""
    step_hours: float

    @property
    def cells(self) -> int:
        return len(self.edges) - 1

    @property
    def shares(self) -> Floats:
        """Of the day, for each cell."""
        return np.asarray(np.diff(self.edges) / self.edges[-1])

    @property
    def hours(self) -> Floats:
        return np.asarray((self.edges[:-1] + self.edges[1:]) / 2 * self.step_hours)

    def after(self, positions: Ints, steps: int) -> Ints:
        """The first positions that start at least so many steps after these."""
        day, cell = np.divmod(positions, self.cells)
        later, step = np.divmod(self.edges[cell] + steps, self.edges[-1])
        return np.asarray((day + later) * self.cells + np.searchsorted(self.edges, step))


class Periods(NamedTuple):
    """The periods of several markets, in order of market and then time."""

    market: Ints
    starts: Ints
    stops: Ints
    chain: Ints
    correlation: Floats
    """With the next period of the chain."""


def period_totals(
    periods: Periods,
    grid: Grid,
    noise: Noise,
    residuals: Floats,
    weights: Floats,
    carryover: int,
) -> Floats:
    """(targets, periods): Λ′Qe, which each period's centred arm multiplies.

    `residuals` is (markets, positions), NaN where there is none. `weights` is (targets,
    cells): each cell's weight in each effect that is wanted. `carryover` is in steps.
    """
    totals = np.zeros((len(weights), len(periods.starts)))
    margin = int(grid.after(np.array(0), round(MARGIN_HOURS / grid.step_hours)))
    reach = grid.after(periods.stops, carryover)
    for members in _alike(periods, grid, reach):
        opening = periods.starts[members[:, 0]] - margin
        starts, ends = periods.starts[members[0]] - opening[0], reach[members[0]] - opening[0]
        inside = np.arange(ends[-1] + margin)
        positions = opening[:, None] + inside
        market, within = periods.market[members[:, 0]], positions.clip(0, residuals.shape[1] - 1)
        errors = residuals[market[:, None], within]
        present = ~np.isnan(errors) & (positions == within)
        cell, period = np.nonzero((inside[:, None] >= starts) & (inside[:, None] < ends))
        links = periods.correlation[members[0, 0]] ** np.abs(period[:, None] - period)
        wanted = weights.T[positions[0, cell] % grid.cells]
        belongs = (period == np.arange(len(starts))[:, None]) * 1.0
        for batch in _batches(present, len(cell)):
            precision, which = noise.precisions(market[batch], opening[batch], present[batch])
            seen = np.zeros((len(precision), len(inside)), dtype=bool)
            seen[which] = present[batch]
            system = precision[:, cell[:, None], cell] * links
            solved = np.linalg.solve(system, wanted * seen[:, cell, None])
            known = np.where(present[batch], errors[batch], 0)
            pulled = (known[:, None] @ precision[which])[..., cell]
            totals[:, members[batch]] = ((pulled * belongs) @ solved[which]).transpose(2, 0, 1)
    return totals


def settled(periods: Periods, grid: Grid, carryover: int, positions: int) -> Bools:
    """Which (markets, positions) lie in a period, and past the carry-over of the one before."""
    edges = np.zeros((periods.market[-1] + 1, positions + 1), dtype=np.int64)
    clear = np.minimum(grid.after(periods.starts, carryover), periods.stops)
    np.add.at(edges, (periods.market, clear), 1)
    np.add.at(edges, (periods.market, periods.stops), -1)
    return np.asarray(edges.cumsum(1)[:, :-1] > 0)


def variance_over_draws(periods: Periods, totals: Floats) -> float:
    """Of the sum of `totals` times arms of ±1, were the periods drawn again."""
    variance, carried = 0.0, 0.0
    joined = np.append(np.diff(periods.chain) == 0, False) * periods.correlation
    for total, link in zip(totals.tolist(), joined.tolist(), strict=True):
        variance += total * (total + 2 * carried)
        carried = (carried + total) * link
    return variance


def _alike(periods: Periods, grid: Grid, reach: Ints) -> Iterator[Ints]:
    """(chains, periods) indices, for each set of chains that lie alike within their days."""
    bounds = np.flatnonzero(np.diff(periods.chain, prepend=-1, append=-1))
    midnight = (periods.starts[bounds[:-1]] // grid.cells * grid.cells).repeat(np.diff(bounds))
    layout = np.column_stack([periods.starts - midnight, reach - midnight, periods.correlation])
    groups: dict[bytes, list[range]] = defaultdict(list)
    for first, stop in pairwise(bounds.tolist()):
        groups[layout[first:stop].tobytes()].append(range(first, stop))
    return (np.array(members) for members in groups.values())


def _batches(present: Bools, unknowns: int) -> list[Ints]:
    """Windows with a gap each need a matrix of their own, so they are taken a few at a time."""
    gaps = np.flatnonzero(~present.all(1))
    pieces = np.array_split(gaps, 1 + len(gaps) * unknowns**2 // BATCH_CELLS)
    pieces[0] = np.append(pieces[0], np.flatnonzero(present.all(1)))
    return [piece for piece in pieces if len(piece)]
