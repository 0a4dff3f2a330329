"""A checked log, stored step by step so that episodes of unequal length need no padding."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dayflip.errors import InvalidError
from dayflip.stats.arrays import Bools, Floats, Ints, divide

# Names a position in the user's input, such as "episode 3, step 0" or "row 17".
Where = Callable[[int], str]

Kind = TypeVar("Kind", bound=np.generic)

# Squares of sums of rewards must stay finite.
LARGEST_REWARD = 1e100


def rank(keys: Ints, size: int) -> tuple[Ints, Ints]:
    """The distinct keys (all below `size`) in order, and each key's place among them."""
    if size > 2 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.zeros(size, dtype=bool)
    present[keys] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]


def total(groups: Ints, values: Floats, size: int = 0) -> Floats:
    """The sum of `values` in each group."""
    return np.bincount(groups, values, size).astype(np.float64, copy=False)


class Nodes(NamedTuple):
    """The log's distinct (step, state) pairs. Step t has those from `starts[t]` on."""

    of_row: Ints
    state: Ints
    size: Ints
    starts: list[int]

    def span(self, step: int) -> slice:
        return slice(self.starts[step], self.starts[step + 1])


class Cells(NamedTuple):
    """The log's distinct (step, state, action) triples."""

    of_row: Ints
    node: Ints
    action: Ints
    size: Ints

    def mean(self, values: Floats, weights: Floats | None = None) -> Floats:
        if weights is None:
            return total(self.of_row, values) / self.size
        return divide(total(self.of_row, values * weights), total(self.of_row, weights))


class Layout:
    """Rows hold every episode's first step, then every second step, and so on.

    Episodes are taken longest first, so the k-th row of any step belongs to the same episode.
    """

    def __init__(self, lengths: Ints) -> None:
        self.episodes, self.size = len(lengths), int(lengths.sum())
        self.order: Ints = np.argsort(-lengths, kind="stable")
        self.lengths = lengths[self.order]
        self.steps = int(self.lengths[0])
        self.even = self.size == self.episodes * self.steps
        self.running: Ints = self.episodes - np.cumsum(np.bincount(lengths))[:-1]
        self.starts: Ints = np.cumsum(self.running) - self.running
        self.spans = [slice(*ends) for ends in pairwise([*self.starts.tolist(), self.size])]
        self.firsts: Ints = (np.cumsum(lengths) - lengths)[self.order]

    def _slots(self) -> Ints:
        """Each row's place within its step."""
        return np.arange(self.size) - self.spread(self.starts)

    @cached_property
    def _sources(self) -> Ints:
        return self.firsts[self._slots()] + self.spread(np.arange(self.steps))

    def pack(self, values: NDArray[Kind]) -> NDArray[Kind]:
        """A reordered copy of values given episode after episode."""
        if not self.even:
            return values.take(self._sources)
        grid = values.reshape(self.episodes, self.steps)
        packed = np.empty((self.steps, self.episodes), values.dtype)
        # Transposing in blocks that fit the cache is several times faster.
        block = max(32, 8192 // self.steps)
        for start in range(0, self.episodes, block):
            packed[:, start : start + block] = grid[start : start + block].T
        return packed.ravel()

    def spread(self, by_step: NDArray[Kind]) -> NDArray[Kind]:
        return np.repeat(by_step, self.running)

    def apply(self, operation: np.ufunc, values: Floats, by_step: Floats) -> Floats:
        """Combine each row with its step's number, in place."""
        if self.even:
            grid = values.reshape(self.steps, self.episodes)
            operation(grid, by_step[:, None], out=grid)
        else:
            operation(values, self.spread(by_step), out=values)
        return values

    def by_step(self, values: Floats, times: Floats | None = None) -> Floats:
        """Each step's sum of `values`, or of their product with `times`."""
        if times is not None and self.even:
            grids = (each.reshape(self.steps, self.episodes) for each in (values, times))
            sums: Floats = np.einsum("ti,ti->t", *grids)
            return sums
        return np.add.reduceat(values if times is None else values * times, self.starts)

    def by_episode(self, values: Floats) -> Floats:
        sums = np.zeros(self.episodes)
        for span in self.spans:
            sums[: span.stop - span.start] += values[span]
        return sums

    def continued(self) -> Bools:
        """Selects the rows that have a next step, in the order of those next steps."""
        return self._slots() < self.spread(np.append(self.running[1:], 0))


class Columns(NamedTuple):
    """One entry a step, episode after episode."""

    states: Ints
    actions: Ints
    rewards: Floats
    propensities: Floats


class Log:
    """`given` stays in the caller's order. Rows are put in the layout's only where needed, because
    on a small log, fresh memory costs more than the arithmetic.
    """

    def __init__(self, lengths: Ints, given: Columns, where: Where) -> None:
        propensities = given.propensities
        if not (propensities.min() > 0 and propensities.max() <= 1):
            row = int(np.argmin((propensities > 0) & (propensities <= 1)))
            raise InvalidError(
                f"The propensity at {where(row)} {_propensity_fault(propensities[row])}",
                "propensities",
            )
        check_numbers(given.rewards, "rewards", where)
        self.given, self.layout = given, Layout(lengths)

    @property
    def states(self) -> Ints:
        return self.layout.pack(self.given.states)

    @property
    def actions(self) -> Ints:
        return self.layout.pack(self.given.actions)

    @property
    def rewards(self) -> Floats:
        return self.layout.pack(self.given.rewards)

    @cached_property
    def nodes(self) -> Nodes:
        steps, width = self.layout.steps, int(self.given.states.max()) + 1
        edges = np.arange(steps + 1) * width
        keys, of_row = rank(self.layout.spread(edges[:-1]) + self.states, steps * width)
        starts = np.searchsorted(keys, edges).tolist()
        return Nodes(of_row, keys % width, np.bincount(of_row), starts)

    @cached_property
    def cells(self) -> Cells:
        width = int(self.given.actions.max()) + 1
        keys, of_row = rank(self.nodes.of_row * width + self.actions, len(self.nodes.size) * width)
        return Cells(of_row, keys // width, keys % width, np.bincount(of_row))


def check_numbers(values: Floats, field: str, where: Where) -> None:
    if not (values.min() >= -LARGEST_REWARD and values.max() <= LARGEST_REWARD):
        index = np.unravel_index(np.argmin(abs(values) <= LARGEST_REWARD), values.shape)
        found = "no number" if np.isnan(values[index]) else f"{values[index]:g}"
        raise InvalidError(
            f"`{field}` has {found} at {where(int(index[0]))}. "
            f"Give a number within ±{LARGEST_REWARD:g}.",
            field,
        )


def _propensity_fault(value: float) -> str:
    if np.isnan(value):
        return (
            "is absent. Every step needs the logging policy's probability of its action. "
            "If this step is padding, leave it out or give the episodes' lengths."
        )
    if value < 0:
        return f"is {value:g}, which looks like a log-probability. Give its exponential."
    if value == 0:
        return (
            "is 0, yet the action was taken. It may have been rounded, or be a log-probability, "
            "padding, or the probability of another action."
        )
    return (
        f"is {value:.10g}, above 1. It may be a percentage, a density or an inverse weight; "
        "give the probability of the logged action."
    )
