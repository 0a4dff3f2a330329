"""What the commands that handle long-form files share: their options, and the account they give."""

import time
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import click
from pydantic import BaseModel, ValidationError
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table

from dayflip.tables.layout import Reading

Command = TypeVar("Command", bound=Callable[..., Any])
Model = TypeVar("Model", bound=BaseModel)

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
MARKETS_SHOWN = 20
QUIET_SECONDS = 2


def options_of(
    model: type[BaseModel], without: Container[str] = ()
) -> Callable[[Command], Command]:
    """An option for each field, so that a command and its route take the same ones."""

    def decorate(command: Command) -> Command:
        for name, field in reversed(model.model_fields.items()):
            if name in without:
                continue
            kinds = (field.annotation, *get_args(field.annotation))
            choices = [c for kind in kinds if get_origin(kind) is Literal for c in get_args(kind)]
            shown = not field.is_required() and field.default not in (None, False, [])
            command = click.option(
                flag(name),
                type=click.Choice(choices) if choices else None,
                required=field.is_required(),
                # Given False, click makes the value optional, and takes -3% for an option.
                is_flag=field.annotation is bool or None,
                multiple=get_origin(field.annotation) is list,
                help=f"{field.description}{f'  [default: {field.default}]' if shown else ''}",
            )(command)
        return command

    return decorate


def server_options(command: Command) -> Command:
    key = click.option("--key", help="An API key.  [default: DAYFLIP_KEY]")
    url = click.option("--url", help="The server.  [default: DAYFLIP_URL, or this machine]")
    return url(key(command))


def covariate_table_option(command: Command) -> Command:
    about = "A second file, of covariates such as hourly weather."
    return click.option("--covariate-table", type=FILE, help=about)(command)


@contextmanager
def reading_bar() -> Iterator[Callable[[float], object]]:
    """Shows how much of a file has been read: as a bar, or in a log, as a line now and then."""
    errors, said = Console(stderr=True), time.monotonic()
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Reading", total=1)

        def show(share: float) -> None:
            nonlocal said
            bar.update(task, completed=share)
            if not errors.is_terminal and share < 1 and time.monotonic() > said + QUIET_SECONDS:
                said = time.monotonic()
                errors.print(f"Read {share:.0%}")

        yield show


def parse(model: type[Model], values: dict[str, Any]) -> Model:
    given = {name: values[name] for name in model.model_fields if values.get(name) is not None}
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        raise click.BadParameter(problem, param_hint=flag(str(first["loc"][0]))) from None


def plain_console() -> Console:
    """Names from a file are printed as they are, never as markup."""
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def figures(*headings: str) -> Table:
    first, *others = headings
    columns = (Column(name, justify="right", no_wrap=True) for name in others)
    return Table(
        Column(first, overflow="fold"),
        *columns,
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )


def show_reading(console: Console, reading: Reading) -> None:
    used = [
        source if source == name else f"{source} as {name}"
        for name, source in reading.columns.items()
    ]
    console.print(f"Read {reading.rows:,} rows of {reading.format}.")
    for label, names in {
        "Time": reading.time_columns,
        "Market": [reading.market_column] if reading.market_column else [],
        "Arm": [reading.arm_column] if reading.arm_column else [],
        "Reward": used[:1],
        "Other columns": used[1:],
        "Not used": reading.unused_columns,
        "Empty cells": [f"{count:,} in {name}" for name, count in reading.empty_cells.items()],
    }.items():
        if names:
            console.print(f"{label}: {', '.join(names)}")
    named = [market.id for market in reading.markets] != ["default"]
    table = figures(
        *["Market"] * named, "First", "Last", "Days", "Days\nmissing", "Steps\nmissing", "Mean"
    )
    for market in reading.markets[:MARKETS_SHOWN]:
        counts = (market.days, market.missing_days, market.missing_steps)
        dates = (str(market.first), str(market.last))
        numbers = (*(f"{n:,}" for n in counts), f"{market.mean_reward:,.6g}")
        table.add_row(*[market.id] * named, *dates, *numbers)
    if (more := len(reading.markets) - MARKETS_SHOWN) > 0:
        table.add_row(f"{more} more")
    console.print(table)
    turns = sorted({f"{market.day_starts_at} {market.timezone}" for market in reading.markets})
    console.print(f"Steps a day: {reading.steps}. The day turns at {', '.join(turns)}.")
    if sparse := sum(market.mostly_missing_days for market in reading.markets):
        console.print(f"Days that lack over half of their steps, and will not count: {sparse}.")
    for note in reading.notes:
        console.print(note)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
