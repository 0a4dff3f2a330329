"""A number for each action, such as a policy or a Q model, given by state or by logged step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dayflip.errors import InvalidError
from dayflip.ope.log import Log, Where, total
from dayflip.stats.arrays import Floats, Ints

# Lets through probabilities written to two decimals, such as 0.33 three times.
SUM_TOLERANCE = 0.0101


class ActionTable:
    """`values` has a row for each state, or for each logged step, episode after episode."""

    def __init__(self, log: Log, values: Floats, by_state: bool) -> None:
        self.log, self.values, self.by_state = log, np.ascontiguousarray(values), by_state
        self.width = int(values.shape[1])

    def logged(self) -> Floats:
        """The entry for each logged action, in the order given."""
        given = self.log.given
        if self.by_state:
            index = given.states * self.width
        else:
            index = np.arange(0, self.values.size, self.width)
        index += given.actions
        return self.values.take(index)

    def dot(self, other: "ActionTable") -> Floats:
        """The sum over actions of two tables' product at each logged step, in the order given."""
        if self.by_state != other.by_state:
            pairs = zip(self._columns(), other._columns(), strict=True)
            return sum((mine * theirs for mine, theirs in pairs), np.zeros(self.log.layout.size))
        shared = min(len(self.values), len(other.values))
        sums: Floats = np.einsum("ij,ij->i", self.values[:shared], other.values[:shared])
        return sums.take(self.log.given.states) if self.by_state else sums

    def columns(self) -> Iterator[Floats]:
        """Each action's entries, in the layout's order."""
        return map(self.log.layout.pack, self._columns())

    def _columns(self) -> Iterator[Floats]:
        for column in self.values.T:
            yield column.take(self.log.given.states) if self.by_state else column

    def averaged(self, groups: Ints, states: Ints) -> "Averaged":
        """The mean row in each group of the log's rows. Group g lies within state `states[g]`."""
        if self.by_state:
            return Averaged(self.values, states)
        sums = np.column_stack([total(groups, column) for column in self.columns()])
        return Averaged(sums / np.bincount(groups)[:, None], np.arange(len(states)))


class Averaged(NamedTuple):
    """Group g has the row `values[rows[g]]`. A table by state is shared, not copied."""

    values: Floats
    rows: Ints


@dataclass(frozen=True)
class Policy:
    """A policy to score, with its Q model if the user supplies one."""

    probabilities: ActionTable
    q: ActionTable | None = None


def checked_policy(values: Floats, field: str, where: Where) -> Floats:
    """Refuse rows that are no probabilities, and take the rounding out of those that are."""
    sums = values @ np.ones(values.shape[1])
    error = max(sums.max() - 1, 1 - sums.min())
    if not (values.min() >= 0 and error <= SUM_TOLERANCE):
        row = int(np.argmin((values >= 0).all(axis=1) & (abs(sums - 1) <= SUM_TOLERANCE)))
        shown = ", ".join(f"{value:g}" for value in values[row, :8])
        raise InvalidError(
            f"`{field}` at {where(row)} is [{shown}{', …' * (values.shape[1] > 8)}]. "
            "Give each action's probability: none negative or absent, and summing to 1.",
            field,
        )
    return values / sums[:, None] if error > 1e-12 else values
