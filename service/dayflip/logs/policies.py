"""The ways to name a policy, or its Q model, for a log that was read from a file."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from dayflip.errors import InvalidError
from dayflip.logs.reading import LogFile, labels, numbers
from dayflip.ope.log import Where, check_numbers
from dayflip.ope.tables import ActionTable, Policy, checked_policy
from dayflip.stats.arrays import Floats
from dayflip.tables.table import Table, read_table

# A table of states by actions past this size means that the actions are not a small set.
MOST_ENTRIES = 200_000_000


class Source(NamedTuple):
    """A column of `values` for each of `actions`: the log's first, then any that it lacks."""

    actions: list[str]
    values: Floats
    by_state: bool
    where: Where


def read_policy(file: LogFile, spec: str, q: str | None, field: str) -> Policy:
    """`spec` and `q` are a table's path, `columns:PREFIX`, `choice:COLUMN` or `always:ACTION`."""
    policy = _source(file, spec, file.actions, "probability")
    values = checked_policy(policy.values, field, policy.where)
    if not any(column.any() for column in values.T[: len(file.actions)]):
        raise InvalidError(
            f"The {field} takes none of the log's actions, which are: "
            f"{', '.join(file.actions[:20])}.",
            field,
        )
    table = ActionTable(file.log, values, policy.by_state)
    if q is None:
        return Policy(table)
    model = _source(file, q, policy.actions, "q")
    if len(model.actions) > table.width:
        raise InvalidError(
            f"The Q model has the action {model.actions[table.width]!r}, which neither the log "
            f"nor the {field} has.",
            "q",
        )
    check_numbers(model.values, "q", model.where)
    return Policy(table, ActionTable(file.log, model.values, model.by_state))


def _source(file: LogFile, spec: str, known: list[str], value: str) -> Source:
    """`value` names the column of a table that has a row for each state and action."""
    kind, _, name = spec.partition(":")
    if kind == "always":
        actions, places = _matched(known, [name])
        values = _zeros(int(file.log.given.states.max()) + 1, actions)
        values[:, places[0]] = 1
        return Source(actions, values, True, "state {}".format)
    if kind == "choice":
        chosen = labels(file.table, name)
        actions, places = _matched(known, chosen.names)
        values = _zeros(len(file.table), actions)
        values[np.arange(len(values)), np.take(places, chosen.codes[file.order])] = 1
        return Source(actions, values, False, file.where)
    if kind == "columns":
        return _from_columns(file, name, known)
    try:
        return _from_table(file, read_table(Path(spec), file.table.dialect), known, value)
    except InvalidError as error:
        raise InvalidError(f"{spec}: {error.detail}", error.field) from error


def _spelled(name: str) -> str:
    return name.casefold().replace(" ", "_")


def _matched(known: list[str], names: list[str]) -> tuple[list[str], list[int]]:
    """The actions with any new ones added, and each name's place among them."""
    exact = {action: place for place, action in enumerate(known)}
    named = set(names)
    loose = {_spelled(action): place for action, place in exact.items() if action not in named}
    actions, places = list(known), []
    for name in names:
        places.append(exact[name] if name in exact else loose.pop(_spelled(name), len(actions)))
        if places[-1] == len(actions):
            actions.append(name)
    return actions, places


def _zeros(rows: int, actions: list[str]) -> Floats:
    if rows * len(actions) > MOST_ENTRIES:
        raise InvalidError(
            f"There are {len(actions):,} distinct actions for {rows:,} states or rows, past the "
            f"limit of {MOST_ENTRIES:,} pairs. Group the actions, or use coarser states."
        )
    return np.zeros((rows, len(actions)))


def _from_columns(file: LogFile, prefix: str, known: list[str]) -> Source:
    size, table = len(prefix), file.table
    found = [name for name in table.columns if _spelled(name[:size]) == _spelled(prefix)]
    if not found:
        raise InvalidError(
            f"No column's name starts with {prefix!r}. The columns are: "
            f"{', '.join(table.columns[:40])}."
        )
    actions, places = _matched(known, [name[size:].lstrip("_ ") for name in found])
    values = _zeros(len(table), actions)
    for name, place in zip(found, places, strict=True):
        values[:, place] = numbers(table, name).take(file.order)
    return Source(actions, values, False, file.where)


def _from_table(file: LogFile, table: Table, known: list[str], value: str) -> Source:
    """A row for each state and action, or for each state with a column for each action."""
    keys = [name for name in file.keys if name in table]
    rows = pl.DataFrame({"row": np.arange(len(table))})
    states = pl.DataFrame({"state": np.arange(file.log.given.states.max() + 1)})
    on = [f"key {index}" for index in range(len(keys))]
    for alias, key in zip(on, keys, strict=True):
        theirs, ours = labels(table, key), file.keys[key]
        rows = rows.with_columns(pl.Series(alias, theirs.names).gather(theirs.codes))
        states = states.with_columns(pl.Series(alias, ours.names).gather(ours.codes))

    if column := next((name for name in (file.action_column, "action") if name in table), None):
        chosen = labels(table, column)
        actions, places = _matched(known, chosen.names)
        rows = rows.with_columns(action=np.take(places, chosen.codes))
        others = set(table.columns) - set(map(table.find, [*keys, column]))
        # A further column of numbers may be the probabilities, under another name.
        rule = value == "probability" and not any(map(table.holds_numbers, others))
    else:
        names = [name for name in table.columns if name not in map(table.find, keys)]
        actions, places = _matched(known, names)
        rows = rows.with_columns(action=0)
    repeated = rows.select(~pl.struct(*on, "action").is_first_distinct()).to_series()
    table.refuse(
        table.column(table.columns[0]),
        repeated,
        "repeats an earlier row's state. Name every state column with --state",
    )

    def describe(state: int) -> str:
        pairs = zip(keys, states.row(state)[1:], strict=True)
        return ", ".join(f"{key} {label!r}" for key, label in pairs) or "every state"

    joined = states.join(rows, on=on) if on else states.join(rows, how="cross")
    state, row = joined["state"].to_numpy(), joined["row"].to_numpy()
    if len(lacking := np.setdiff1d(states["state"], state)):
        raise InvalidError(f"There is no row for {describe(int(lacking[0]))}, which the log has.")
    values = _zeros(len(states), actions)
    if column:
        values[state, joined["action"].to_numpy()] = 1 if rule else numbers(table, value)[row]
    else:
        for name, place in zip(names, places, strict=True):
            values[state, place] = numbers(table, name)[row]
    return Source(actions, values, True, describe)
