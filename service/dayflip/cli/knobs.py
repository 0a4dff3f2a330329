"""A simulated market's fields, as options of `simulate` and `study`."""

from collections.abc import Mapping
from typing import Any

import click
from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from dayflip.cli.file_options import flag
from dayflip_sim.environments.base import Environment
from dayflip_sim.environments.binary import Binary
from dayflip_sim.environments.carryover import CarryOver
from dayflip_sim.environments.city import City
from dayflip_sim.environments.continuous import Continuous
from dayflip_sim.environments.dispatch import Dispatch

MARKETS: dict[str, tuple[type[Environment], str]] = {
    "binary": (Binary, "A binary state and unequal variances (Example 5.1)"),
    "continuous": (Continuous, "Three continuous states (a stand-in for Example 5.2)"),
    "dispatch": (Dispatch, "Order dispatch on a 9×9 grid (Example 5.3)"),
    "city": (City, "A city of 85 hexagons, on generated demand (Example 5.4)"),
    "carry-over": (CarryOver, "An effect that lingers after a switch"),
}


def as_text(value: object) -> str:
    """A knob's value as a user would type it."""
    if isinstance(value, tuple):
        return "-".join(map(str, dict.fromkeys(value)))
    return f"{value:g}"


def knob_options(
    kind: type[Environment], grid: Mapping[str, tuple[object, ...]] | None = None
) -> list[click.Parameter]:
    """One option a field. With a `grid` of defaults, each may be repeated."""
    fields: dict[str, FieldInfo] = getattr(kind, "__pydantic_fields__", {})
    options: list[click.Parameter] = []
    for name, field in fields.items():
        defaults = [as_text(value) for value in (grid or {}).get(name, [field.default])]
        options.append(
            click.Option(
                [flag(name)],
                metavar="NUMBER",
                multiple=grid is not None,
                default=defaults[0] if grid is None else defaults,
                show_default=True,
                help=field.description,
            )
        )
    return options


def build(kind: type[Environment], knobs: Mapping[str, Any]) -> Environment:
    try:
        return TypeAdapter(kind).validate_python(knobs)
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        raise click.BadParameter(message, param_hint=flag(str(problem["loc"][0]))) from error
