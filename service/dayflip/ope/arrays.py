"""Reads the arrays and nested lists that Python and HTTP callers give."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dayflip.errors import InvalidError
from dayflip.ope.log import Columns, Log, Where, check_numbers
from dayflip.ope.tables import ActionTable, Policy, checked_policy
from dayflip.stats.arrays import Bools, Floats, Ints

# An array, or a list of episodes whose lengths may differ.
Nested = ArrayLike | Sequence[Any]
# Larger numbers are taken as labels, unless the log has as many steps.
MOST_STATES = 2**22


class Arrays:
    """A log given episode by episode, which also reads the policies and Q models to go with it."""

    def __init__(
        self,
        states: Nested,
        actions: Nested,
        rewards: Nested,
        propensities: Nested,
        lengths: ArrayLike | None = None,
    ) -> None:
        states, actions, rewards, propensities = map(
            _by_position, (states, actions, rewards, propensities)
        )
        self._padded = _lengths(rewards, "rewards")
        if not len(self._padded) or not self._padded.min():
            raise InvalidError("The log needs an episode, and every episode a step.", "rewards")
        self._lengths = self._padded
        self._kept: Bools | None = None
        if lengths is not None:
            self._cut(lengths)
        self._states = self._steps(states, "states")
        self._actions = _indexes(self._steps(actions, "actions"), "actions", self.where)
        self._numbered = self._states.dtype.kind in "iub" and self._states.min() >= 0
        columns = Columns(
            self._state_codes(),
            self._actions,
            _floats(self._steps(rewards, "rewards"), "rewards"),
            _floats(self._steps(propensities, "propensities"), "propensities"),
        )
        self.log = Log(self._lengths, columns, self.where)

    def where(self, position: int) -> str:
        ends = np.cumsum(self._lengths)
        episode = int(np.searchsorted(ends, position, side="right"))
        return f"episode {episode}, step {position - ends[episode] + self._lengths[episode]}"

    def policy(
        self, given: Nested, q: Nested | None, fields: tuple[str, str] = ("target", "q")
    ) -> Policy:
        values, by_state, where = self._table(given, fields[0])
        table = ActionTable(self.log, checked_policy(values, fields[0], where), by_state)
        if q is None:
            return Policy(table)
        values, by_state, where = self._table(q, fields[1])
        if values.shape[1] != table.width:
            raise InvalidError(
                f"`{fields[1]}` has {values.shape[1]} actions and `{fields[0]}` {table.width}.",
                fields[1],
            )
        check_numbers(values, fields[1], where)
        return Policy(table, ActionTable(self.log, values, by_state))

    def _cut(self, lengths: ArrayLike) -> None:
        given = _array(lengths, "lengths")
        if given.shape != self._padded.shape:
            raise InvalidError(f"`lengths` needs {len(self._padded)} numbers.", "lengths")
        self._lengths = _indexes(given, "lengths", "episode {}".format)
        if (wrong := (self._lengths < 1) | (self._lengths > self._padded)).any():
            episode = int(np.argmax(wrong))
            raise InvalidError(
                f"The length of episode {episode} must be from 1 to {self._padded[episode]}.",
                "lengths",
            )
        limits = np.cumsum(self._padded) - self._padded + self._lengths
        self._kept = np.arange(self._padded.sum()) < np.repeat(limits, self._padded)

    def _steps(self, given: Any, field: str, ndim: int = 1) -> NDArray[Any]:
        """One entry a step, episode after episode, without the padding."""
        lengths = _lengths(given, field)
        if len(lengths) != len(self._padded):
            raise InvalidError(
                f"`{field}` has {len(lengths)} episodes and `rewards` {len(self._padded)}.", field
            )
        if (differs := lengths != self._padded).any():
            episode = int(np.argmax(differs))
            raise InvalidError(
                f"Episode {episode} has {lengths[episode]} steps in `{field}` "
                f"and {self._padded[episode]} in `rewards`.",
                field,
            )
        if _is_grid(given):
            flat = np.asarray(given).reshape(int(lengths.sum()), *np.shape(given)[2:])
        elif isinstance(given[0], np.ndarray) and all(np.ndim(each) == ndim for each in given):
            flat = np.concatenate(list(given)) if ndim == 1 else _array([*chain(*given)], field)
        else:
            flat = _array(list(chain.from_iterable(given)), field)
        if flat.ndim != ndim:
            shape = "(episodes, steps)" if ndim == 1 else "(episodes, steps, actions)"
            hint = " `ope.discretize` makes one state of several columns." * (field == "states")
            raise InvalidError(f"`{field}` must have the shape {shape}.{hint}", field)
        if self._kept is None:
            return flat
        # Padding may be None, which leaves the kept values without a type.
        kept: NDArray[Any] = flat[self._kept]
        return _array(kept.tolist(), field) if kept.dtype == object else kept

    def _state_codes(self) -> Ints:
        """States stay as they are if they can index a table; other labels are numbered."""
        states = self._states
        if states.dtype.kind == "f":
            _whole(states, "states", self.where, " Bin continuous states with `ope.discretize`.")
            self._numbered = states.min() >= 0
        if self._numbered and states.max() < max(MOST_STATES, len(states)):
            return states.astype(np.int64, copy=False)
        self._numbered = False
        try:
            return np.unique(states, return_inverse=True)[1]
        except TypeError:
            raise InvalidError(
                "`states` must be all whole numbers or all text, with none absent.", "states"
            ) from None

    def _table(self, given: Any, field: str) -> tuple[Floats, bool, Where]:
        if not len(_lengths(given := _by_position(given), field)):
            raise InvalidError(f"`{field}` is empty.", field)
        first = np.asarray(given)[0] if _is_grid(given) else given[0]
        by_state = _array(first, field).ndim == 1
        values = _floats(_array(given, field) if by_state else self._steps(given, field, 2), field)
        self._within(self._actions, values.shape[1], "action", field)
        if not by_state:
            return values, False, self.where
        if not self._numbered:
            raise InvalidError(
                f"A (states, actions) `{field}` needs states numbered from 0 to a few million. "
                "For other labels, give it with the shape (episodes, steps, actions).",
                field,
            )
        self._within(self._states, len(values), "state", field)
        return values, True, "state {}".format

    def _within(self, indexes: NDArray[Any], size: int, noun: str, field: str) -> None:
        if indexes.max() >= size:
            row = int(np.argmax(indexes >= size))
            raise InvalidError(
                f"The {noun} at {self.where(row)} is {int(indexes[row])}, but `{field}` has "
                f"{size} {noun}s, numbered from 0.",
                field,
            )


def _by_position(given: Any) -> Any:
    """Episodes as a list. A pandas series, as a groupby gives, would look them up by label."""
    if hasattr(given, "to_pylist"):
        return given.to_pylist()
    other = isinstance(given, Sequence | dict | np.ndarray) or _is_grid(given)
    return list(given) if isinstance(given, Iterable) and not other else given


def _is_grid(given: Any) -> bool:
    return len(getattr(given, "shape", ())) >= 2


def _lengths(given: Any, field: str) -> Ints:
    if _is_grid(given):
        return np.full(given.shape[0], given.shape[1])
    try:
        if isinstance(given, dict) or any(isinstance(each, str | dict) for each in given):
            raise TypeError
        return np.fromiter(map(len, given), np.int64)
    except TypeError:
        raise InvalidError(
            f"`{field}` must be a list of lists or an array of two or more dimensions. "
            "One-step episodes have the shape (episodes, 1).",
            field,
        ) from None


def _array(given: Any, field: str) -> NDArray[Any]:
    try:
        return np.asarray(given)
    except ValueError:
        raise InvalidError(f"The entries of `{field}` differ in shape.", field) from None


def _floats(values: NDArray[Any], field: str) -> Floats:
    try:
        return values.astype(np.float64, casting="unsafe", copy=False)
    except (ValueError, TypeError, OverflowError):
        raise InvalidError(f"`{field}` must hold only numbers.", field) from None


def _whole(values: Floats, field: str, where: Where, hint: str = "") -> None:
    if not (whole := np.isfinite(values) & (values == np.floor(values))).all():
        row = int(np.argmin(whole))
        raise InvalidError(
            f"`{field}` has {values[row]:g} at {where(row)}, not a whole number.{hint}", field
        )


def _indexes(values: NDArray[Any], field: str, where: Where) -> Ints:
    if values.dtype.kind not in "iub":
        values = _floats(values, field)
        _whole(values, field, where)
    if values.min() < 0 or values.max() >= 2**31:
        row = int(np.argmax((values < 0) | (values >= 2**31)))
        raise InvalidError(
            f"`{field}` has {values[row]:g} at {where(row)}, which is out of range.", field
        )
    return values.astype(np.int64, copy=False)
