"""The `events` setting: how rows of orders, or of other events, become an experiment's columns."""

import json
from contextlib import suppress
from operator import not_
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from dayflip.fields import Name, Settings

MAX_EVENTS = 64
MAX_FILTERS = 16
MAX_CHOICES = 200
COUNT_SUFFIX = "_count"

Operator = Literal["=", "!=", "<", "<=", ">", ">="]


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("a value cannot hold the character NUL")
    return text


Text = Annotated[str, Field(max_length=500), AfterValidator(_without_nul)]
Whole = Annotated[StrictInt, Field(ge=-(2**63), lt=2**63)]
Value = StrictBool | Whole | StrictFloat | Text
Choices = Value | Annotated[list[Value], Field(min_length=1, max_length=MAX_CHOICES)] | None
Filter = Choices | Annotated[dict[Operator, Choices], Field(min_length=1)]
"""A value, a list of values, null for an empty cell, or comparisons such as {">": 0}."""
Comparison = tuple[str, Operator, list[Value]]
"""A column, an operator and the values to compare with. No value at all stands for null."""


class Event(Settings):
    """A count of rows, or the sum or mean of a column, over the rows that pass `where`.

    >>> Event(count=True, where={"status": ["done", "paid"], "fare": {">": 0}}).comparisons
    [('status', '=', ['done', 'paid']), ('fare', '>', [0])]
    """

    count: Literal[True] | Name | None = Field(None, exclude_if=not_)
    """`true` counts rows. A column's name counts the rows in which it is not empty."""
    sum: Name | None = Field(None, exclude_if=not_)
    """The column to add up."""
    mean: Name | None = Field(None, exclude_if=not_)
    """The column to average. As a reward or a metric, it is a ratio of totals."""
    where: dict[Name, Filter] = Field({}, max_length=MAX_FILTERS, exclude_if=not_)
    """By column: a value, a list of values, null, or comparisons such as `{">": 0}`."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if [self.count, self.sum, self.mean].count(None) != 2:
            raise ValueError('give one of count, sum and mean, as in {"sum": "fare"}')
        for column, operator, values in self.comparisons:
            if len({isinstance(value, str) for value in values}) > 1:
                raise ValueError(f"the values for {column!r} mix text and numbers")
            if operator not in ("=", "!=") and (len(values) != 1 or isinstance(values[0], str)):
                raise ValueError(f"{operator} on {column!r} takes one number")
        return self

    @property
    def source(self) -> str | None:
        """The column that is counted, added up or averaged. None for a count of rows."""
        return self.sum or self.mean or (self.count if isinstance(self.count, str) else None)

    @property
    def comparisons(self) -> list[Comparison]:
        """All of them must hold."""
        found: list[Comparison] = []
        for column, test in self.where.items():
            tests: dict[Operator, Choices] = test if isinstance(test, dict) else {"=": test}
            for operator, value in tests.items():
                values = value if isinstance(value, list) else [] if value is None else [value]
                found.append((column, operator, values))
        return found


def _from_json(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    try:
        return json.loads(given)
    except (ValueError, RecursionError):
        raise ValueError('write events as JSON, such as {"orders": {"count": true}}') from None


Events = Annotated[
    dict[Name, Event], Field(min_length=1, max_length=MAX_EVENTS), BeforeValidator(_from_json)
]
"""By the column that each makes. JSON text is accepted too."""
_EVENTS = TypeAdapter[Events](Events)
read_events = _EVENTS.validate_python


def _as_json(given: Any) -> str:
    try:
        return _EVENTS.dump_json(read_events(given)).decode()
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"][:3]))
        problem = fault["msg"].removeprefix("Value error, ")
        raise ValueError(f"{place}: {problem}" if place else problem) from None


EventsText = Annotated[str, BeforeValidator(_as_json)]
"""The same as JSON text, for a query string or a command line."""


def count_of(events: Events | None, column: str) -> str | None:
    """If `column` is a mean, the name of the column that counts what it is the mean of."""
    return column + COUNT_SUFFIX if events and column in events and events[column].mean else None


def totals_of(events: Events, levels: list[str]) -> dict[str, Event]:
    """What each column holds for a step. A mean is two totals, unless it is one of `levels`.

    >>> totals_of({"wait": Event(mean="seconds")}, levels=[])["wait_count"].count
    'seconds'
    """
    columns = {}
    for name, event in events.items():
        if name not in levels and (count := count_of(events, name)):
            if count in events:
                raise ValueError(f"{count!r} is the count behind the mean {name!r}; rename it")
            columns[name] = Event(sum=event.mean, where=event.where)
            columns[count] = Event(count=event.mean, where=event.where)
        else:
            columns[name] = event
    return columns


def with_counts(settings: dict[str, Any]) -> dict[str, Any]:
    """An experiment's raw settings, in which a reward or metric that is a mean has its `per`."""
    filled = dict(settings)
    # Settings of the wrong shape are left for their own fields to refuse.
    with suppress(TypeError, ValueError):
        events = read_events(settings["events"])
        filled["per"] = settings.get("per") or count_of(events, settings.get("reward", "reward"))
        filled["metrics"] = [
            one
            | {"per": one.get("per") or count_of(events, one.get("column") or one.get("id", ""))}
            for one in map(dict, settings.get("metrics", ()))
        ]
    return filled


def check_means(events: Events, ratios: list[tuple[str, str | None]], levels: list[str]) -> None:
    """A mean's column holds a total where it is an outcome, so it can have no second use."""
    totals_of(events, levels)
    for top, per in ratios:
        count = count_of(events, top)
        if count_of(events, per or "") or (count and per != count):
            raise ValueError(
                f"{top!r} per {per!r} involves a mean, which is a ratio already; define the event"
                " as a sum, or leave out per"
            )
        if count and top in levels:
            raise ValueError(f"the mean {top!r} is both an outcome and state; define it twice")
