"""A table with one row a step, in any order, as a log for off-policy evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from dayflip.errors import InvalidError
from dayflip.ope.bins import Bins, binned, combined
from dayflip.ope.log import Columns, Log, rank
from dayflip.stats.arrays import Floats, Ints
from dayflip.tables.table import Table
from dayflip.tables.timestamps import read_timestamps

# A state column of fractions with more distinct values than this is taken to be continuous.
MOST_FRACTIONS = 100
# Among more labels than this, two that differ only in case are taken to be generated codes.
MOST_WORDS = 1000


@dataclass(frozen=True)
class LogColumns:
    """No `episode` makes each row an episode, and no `step` takes rows in the file's order."""

    episode: str | None = "episode"
    step: str | None = "step"
    states: Sequence[str] = ("state",)
    action: str = "action"
    reward: str = "reward"
    propensity: str = "propensity"
    bins: Mapping[str, Bins] = field(default_factory=dict)


class Labels(NamedTuple):
    """A column as its distinct names, and each row's place among them."""

    names: list[str]
    codes: Ints


def labels(table: Table, name: str, *, identifiers: bool = False) -> Labels:
    """The same labels whether a file stores 7 as a number, as 7.0 or as text."""
    column = table.column(name)
    if not column.dtype.is_integer():
        column = table.text(name)
    table.refuse(column, column.is_null(), "needs a value")
    distinct = column.unique()
    names = distinct.cast(pl.String).str.normalize("NFKC").str.replace(r"^(-?\d+)[.,]0+$", "$1")
    names = names.replace(["TRUE", "True", "FALSE", "False"], ["true", "true", "false", "false"])
    # Shorter names first, so that numbers come in their own order.
    ordered = names.unique().to_frame().sort(pl.first().str.len_chars(), pl.first()).to_series()
    if not identifiers and len(ordered) <= MOST_WORDS:
        spellings = ordered.str.to_lowercase().str.strip_chars_end(".")
        if len(repeated := spellings.filter(spellings.is_duplicated())):
            twins = ordered.filter(spellings == repeated[0])
            raise InvalidError(
                f"Column {name!r} has both {twins[0]!r} and {twins[1]!r}. Spell them alike if "
                "they are one thing, or more differently if they are two.",
                name,
            )
    places = names.replace_strict(ordered, pl.int_range(len(ordered), eager=True))
    return Labels(ordered.to_list(), column.replace_strict(distinct, places).to_numpy())


def numbers(table: Table, name: str) -> Floats:
    values = table.numbers(name)
    if (absent := np.isnan(values)).any():
        table.refuse(table.column(name), absent, "is not a number")
    return values


class LogFile:
    """`keys` holds the labels of each state column, with a code for each of the log's states."""

    def __init__(self, table: Table, columns: LogColumns) -> None:
        self.table, self.action_column = table, columns.action
        lengths, self.order = _episodes(table, columns)
        self.actions, actions = labels(table, columns.action)
        actions = actions.take(self.order)
        self.keys, states = _states(table, columns)
        states = states.take(self.order)
        given = Columns(
            states,
            actions,
            numbers(table, columns.reward).take(self.order),
            table.numbers(columns.propensity).take(self.order),
        )
        self.log = Log(lengths, given, self.where)

    def counts(self) -> dict[str, dict[str, int]]:
        """The rows that have each label, for the action's column and each of the state's."""
        given = self.log.given
        visits = np.bincount(given.states)
        rows = {
            name: (key.names, np.bincount(key.codes, visits)) for name, key in self.keys.items()
        }
        rows[self.action_column] = self.actions, np.bincount(given.actions)
        return {
            name: {label: int(count) for label, count in zip(*pair, strict=True) if count}
            for name, pair in rows.items()
        }

    def where(self, position: int) -> str:
        return f"row {self.table.row(self.order[position])}"


def _states(table: Table, columns: LogColumns) -> tuple[dict[str, Labels], Ints]:
    bins = {table.find(name): each for name, each in columns.bins.items()}
    parts = {}
    for name in dict.fromkeys([*map(table.find, columns.states), *bins]):
        if name in bins:
            codes = binned(numbers(table, name), bins[name])
            parts[name] = Labels([str(code) for code in range(codes.max() + 1)], codes)
        else:
            parts[name] = labels(table, name)
            _refuse_continuous(name, parts[name].names)
    if not parts:
        return {}, np.zeros(len(table), dtype=np.int64)
    states = combined(part.codes for part in parts.values())
    states = rank(states, int(states.max()) + 1)[1]
    example = np.empty(states.max() + 1, dtype=np.int64)
    example[states] = np.arange(len(states))
    return {name: Labels(part.names, part.codes[example]) for name, part in parts.items()}, states


def _refuse_continuous(name: str, names: list[str]) -> None:
    if pl.Series(names).str.contains(r"^-?\d*[.,]\d+([eE][+-]?\d+)?$").sum() > MOST_FRACTIONS:
        raise InvalidError(
            f"The state column {name!r} is continuous. Bin it, as in --bin {name}=10.", name
        )


def _episodes(table: Table, columns: LogColumns) -> tuple[Ints, Ints]:
    """Each episode's length, and the order of rows that runs through them one after another."""
    if columns.episode is None:
        return np.ones(len(table), dtype=np.int64), np.arange(len(table))
    episodes = labels(table, columns.episode, identifiers=True).codes
    lengths = np.bincount(episodes)
    if columns.step is None:
        return lengths, np.argsort(episodes, kind="stable")
    steps, counts_up = _steps(table, columns.step)
    keys = episodes * (int(steps.max()) + 1) + steps
    order = np.argsort(keys)
    gaps, firsts = np.diff(keys.take(order), prepend=0), np.cumsum(lengths) - lengths
    gaps[firsts] = 1

    def refuse(positions: Ints, problem: str) -> None:
        if len(positions):
            bad = np.zeros(len(table), dtype=bool)
            bad[order[positions]] = True
            table.refuse(table.column(str(columns.step)), bad, problem)

    refuse(np.flatnonzero(gaps == 0), "is a step that its episode already has")
    # Where steps plainly count up from one start, an exception means that a row was lost.
    skips, late = np.flatnonzero(gaps > 1), firsts[steps[order[firsts]] > 0]
    if counts_up and 2 * len(skips) <= len(table) - len(lengths):
        if 2 * len(late) < len(lengths):
            skips = np.append(skips, late)
        refuse(skips, "follows a step that is missing from its episode")
    return lengths, order


def _steps(table: Table, name: str) -> tuple[Ints, bool]:
    """Whole numbers from 0 in the order of the steps, and whether they are the file's own count."""
    column = table.column(name)
    table.refuse(column, column.is_null(), "needs a value")
    if column.dtype.is_temporal() or column.dtype.is_integer():
        values = column.to_physical().to_numpy()
    elif table.holds_text(name) and table.text(name).head(1).str.contains(r"\d[-/: ]\w").any():
        times = read_timestamps(table, name, None).times
        # Timestamps are read to the second, so the text settles ties.
        values = pl.select(pl.struct(a=times, b=column).rank("dense")).to_series().to_numpy()
        return values.astype(np.int64) - 1, False
    else:
        values = numbers(table, name)
    if 0 <= values.min() <= 1 and values.max() < 2**31 and (values % 1 == 0).all():
        return (values - values.min()).astype(np.int64), True
    return np.unique(values, return_inverse=True)[1], False
