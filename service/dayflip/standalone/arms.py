"""The column that says which arm ran: booleans, numbers or names."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from dayflip.design.setup import MAX_ARMS
from dayflip.errors import InvalidError, listed
from dayflip.stats.arrays import Ints
from dayflip.tables.arms import NO_ARM, marks_baseline
from dayflip.tables.numbers import NO_NUMBER

EMPTY = set(NO_NUMBER) - {"none"}
"""How programs write an empty cell. `None` is one too, unless it is used as an arm's name."""
FLAGS = [{"0", "1"}, {"false", "true"}, {"no", "yes"}, {"f", "t"}, {"n", "y"}]
BASELINES = [
    r"control|ctrl|baseline|holdout",
    r"0|false|no|off|none|f|n",
    r"(.*[\W_])?(control|ctrl|baseline)([\W_].*)?",
    r"a",
]
"""The names that leave no doubt about which arm is the baseline, the clearest first."""


class Arms(NamedTuple):
    names: list[str]
    """The baseline first."""
    actions: Ints
    """For each row, an index into `names`, or `NO_ARM`."""


def read_arms(labels: pl.Series, minutes: Ints, baseline: str | None) -> Arms:
    """`labels` is text, and `minutes` says when each row was.

    >>> arms = read_arms(pl.Series("arm", [None, "fast", "Control"]), np.arange(3), None)
    >>> arms.names, arms.actions.tolist()
    (['Control', 'fast'], [-1, 1, 0])
    """
    spellings = labels.drop_nulls().unique(maintain_order=True).head(100 * MAX_ARMS).to_list()
    keys = {label: _key(label) for label in spellings if _key(label) not in EMPTY}
    nones = [label for label, key in keys.items() if key == "none"]
    if nones and not _interleaved(labels, minutes, nones, [*keys.keys() - nones]):
        keys = {label: key for label, key in keys.items() if key != "none"}
    names = {key: key if _is_number(key) else label for label, key in reversed(keys.items())}
    if not 2 <= len(names) <= MAX_ARMS:
        raise InvalidError(
            f"Column {labels.name!r} must hold from 2 to {MAX_ARMS} arms, but it holds"
            f" {listed(sorted(names.values())) or 'none'}. Set `arm` to the column that says which"
            " policy ran.",
            "arm",
        )
    first = _baseline(names, baseline, labels.name)
    order, flags = [first, *sorted(names.keys() - {first})], set(names) in FLAGS
    if flags and baseline is None and marks_baseline(labels.name):
        order.reverse()
    actions = labels.replace_strict(
        {label: order.index(key) for label, key in keys.items()}, default=None
    )
    return Arms(
        ["control", "treatment"] if flags else [names[key] for key in order],
        actions.fill_null(NO_ARM).to_numpy().astype(np.int64),
    )


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"-?\d+([.,]\d+)?", text))


def _key(label: str) -> str:
    """`Control` and `control` are one arm, and so are `1` and the `1.0` that pandas writes."""
    return re.sub(r"[.,]0+$", "", label) if _is_number(label) else label.casefold()


def _interleaved(labels: pl.Series, minutes: Ints, these: list[str], others: list[str]) -> bool:
    """Whether any row of `these` lies among the rows of `others`, as an arm's rows would."""
    own, rest = (minutes[labels.is_in(names).fill_null(False)] for names in (these, others))
    return bool(len(rest) and ((rest.min() < own) & (own < rest.max())).any())


def _baseline(names: dict[str, str], stated: str | None, column: str) -> str:
    """A wrong guess would turn the verdict round, so only a clear name is taken."""
    for pattern in BASELINES if stated is None else [re.escape(_key(stated))]:
        if len(found := [key for key in names if re.fullmatch(pattern, key)]) == 1:
            return found[0]
    raise InvalidError(
        f"Set `baseline` to the arm that the others are compared with. Column {column!r} holds"
        f" {listed(sorted(names.values()))}.",
        "baseline",
    )
