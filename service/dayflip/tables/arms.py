"""The column of a file that says which arm ran, under whatever name and spelling.

History must all be under the baseline, so a column of arms that went unnoticed would store a past
test as history. The search therefore leans towards finding one; `arm_column` overrules it.
"""

import re

import numpy as np
import polars as pl

from dayflip.design.setup import MAX_ARMS
from dayflip.errors import InvalidError, listed
from dayflip.stats.arrays import Ints
from dayflip.tables.numbers import NO_NUMBER
from dayflip.tables.table import Table, name_words, plain_name

NO_ARM = -1
NO_COLUMN = "none"
SURE_WORDS = r"arms?|treat|treated|treatments?|trt|variants?|variation|assignment|ab"
POLICY_WORDS = r"policy|strategy|algo|algorithm|intervention|experiment|exp"
VAGUE_WORDS = (
    r"group|grp|condition|action|assigned|bucket|cohort|cell|test|version|exposed|exposure"
    r"|control|holdout|baseline"
)
FILLER_WORDS = (
    r"is|in|was|has|id|name|label|key|code|flag|ind|indicator|dummy|type|status|on|switchback|\d"
)
OPEN_LABELS = {"a", "b", "old", "new"}
"""They suggest arms, but do not say which of an experiment's."""
BASELINE_LABELS = {"control", "ctrl", "baseline", "holdout"}
TREATED_LABELS = {"treatment", "treat", "treated", "test", "variant", "experiment"}
FLAGS = dict.fromkeys(["false", "f", "no", "n", "off"], 0) | dict.fromkeys(
    ["true", "t", "yes", "y", "on"], 1
)
ELSEWHERE = (
    "To analyse a test that was assigned elsewhere, use `dayflip analyze` (POST /analyze). If the"
    f" column holds no arms, set `arm_column` to {NO_COLUMN}."
)


def find_arm_column(
    table: Table, free: list[str], arms: list[str], market_column: str | None, named: str | None
) -> str | None:
    """`free` are the columns that have no other use, and `named` is the option `arm_column`."""
    if named:
        return None if named.lower() == NO_COLUMN else table.find(named)
    if own := [name for name in free if plain_name(name) in ("arm", "dayfliparm")]:
        return own[-1]
    found = [name for name in free if holds_arms(table, name, arms, market_column)]
    if not found:
        # In the first rows of a large file, which may be all that `table` holds, no arm has run.
        return next((name for name in free if _is_unfilled(table, name)), None)
    # A table often has both a flag and a name for the same thing.
    if len({_pattern(table.text(name)) for name in found}) > 1:
        raise InvalidError(
            f"Each of {listed(found)} may say which arm ran. Set `arm_column` to the one that"
            f" does, or to {NO_COLUMN}. To analyse a test that was assigned elsewhere, use"
            " `dayflip analyze`.",
            "arm_column",
        )
    return max(found, key=lambda name: _known(table.text(name), arms))


def read_actions(table: Table, name: str, arms: list[str]) -> Ints:
    """Each row's index into `arms`, or `NO_ARM` where its cell is empty."""
    labels = table.text(name)
    meanings = _meanings(labels, arms)
    actions = labels.replace_strict(meanings, default=None, return_dtype=pl.Int64)
    if (strange := actions.is_null() & labels.is_not_null()).any():
        first = strange.arg_true()[0]
        raise InvalidError(
            f"Row {table.row(first)}, column {labels.name!r}: {labels[first][:60]!r} is not one of"
            f" this experiment's arms ({listed(arms)}). {ELSEWHERE}",
            "arm_column",
        )
    return np.asarray(actions.fill_null(NO_ARM).to_numpy())


def marks_baseline(column: str) -> bool:
    """Whether a true value in a column of this name means the baseline.

    >>> [marks_baseline(name) for name in ("is_control", "Holdout", "treated", "control_or_test")]
    [True, True, False, False]
    """
    named = r"(is|in|was)?(control|ctrl|holdout|baseline|untreated)(group|arm|period|day)?(flag)?"
    return bool(re.fullmatch(named, plain_name(column)))


def _meanings(labels: pl.Series, arms: list[str]) -> dict[str, int]:
    """The arms' own names come first, then their indices, then the usual words for two arms."""
    words = dict.fromkeys(map(plain_name, NO_NUMBER), NO_ARM) | dict.fromkeys(BASELINE_LABELS, 0)
    if not any(arm.isdigit() for arm in arms):
        words |= {f"{index}{point}": index for index in range(len(arms)) for point in ("", ".0")}
    if len(arms) == 2:
        words |= dict.fromkeys(TREATED_LABELS, 1) | FLAGS
        if marks_baseline(labels.name):
            words |= {
                flag: 1 - words[flag] for flag in (*FLAGS, "0", "1", "0.0", "1.0") if flag in words
            }
    words |= {plain_name(arm): index for index, arm in enumerate(arms)}
    return {
        label: arms.index(label) if label in arms else words[plain_name(label)]
        for label in labels.drop_nulls().unique().head(100 * MAX_ARMS)
        if plain_name(label) in words
    }


def _known(labels: pl.Series, arms: list[str]) -> bool:
    return len(_meanings(labels, arms)) == labels.drop_nulls().n_unique()


def holds_arms(table: Table, name: str, arms: list[str], market_column: str | None) -> bool:
    """The vaguer a column's name, the more its values must look like arms."""
    top = table.sample(name)
    if top.is_empty() or top.dtype.is_nested():
        return False
    if _is_named(name, SURE_WORDS, whole=True):
        return True
    named = _is_named(name, f"{SURE_WORDS}|{POLICY_WORDS}|{VAGUE_WORDS}")
    if not (named or table.holds_text(name)) or top.n_unique() > 2 * MAX_ARMS:
        return False
    labels = table.text(name)
    spelled = set(map(plain_name, labels.drop_nulls().unique().head(100)))
    spelled -= set(map(plain_name, NO_NUMBER))
    if not 0 < len(spelled) <= MAX_ARMS:
        return False
    own = {plain_name(arm) for arm in arms if not arm.isdigit()} - FLAGS.keys()
    if _is_named(name, SURE_WORDS) or spelled <= own or spelled & {"control", "treatment"}:
        return True
    familiar = spelled <= OPEN_LABELS or _known(labels, arms or ["control", "treatment"])
    if familiar and _is_named(name, "group|grp", whole=True):
        return True
    # Unlike a market's region or kind, an arm changes with time.
    markets = table.text(market_column) if market_column else np.zeros(len(table))
    if not pl.DataFrame({"m": markets, "label": labels}).unique()["m"].is_duplicated().any():
        return False
    if not named:
        return spelled == {"a", "b"}
    return familiar or _is_named(name, POLICY_WORDS) or _is_named(name, VAGUE_WORDS, whole=True)


def _is_unfilled(table: Table, name: str) -> bool:
    return _is_named(name, SURE_WORDS) and not len(table.sample(name))


def _is_named(name: str, words: str, *, whole: bool = False) -> bool:
    """`is_treated` and `testgroup` are wholly such names, and `pricing_variant` ends in one.

    `treatment_cost` is neither.
    """
    others = rf"(?:{FILLER_WORDS}|{SURE_WORDS}|{POLICY_WORDS}|{VAGUE_WORDS}){{0,3}}"
    parts = name_words(name)
    ends = ["".join(parts[first:]) for first in range(1 if whole else len(parts))]
    return any(re.fullmatch(rf"{others}(?:{words}){others}", end) for end in ends)


def _pattern(labels: pl.Series) -> bytes:
    """The same for two columns that group the rows alike."""
    distinct = labels.unique(maintain_order=True)
    return labels.replace_strict(distinct, range(len(distinct))).to_numpy().tobytes()
