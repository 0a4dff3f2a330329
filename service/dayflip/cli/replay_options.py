"""What `simulate replay` and `study replay` share: a file, and the experiment to play on it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from dayflip.cli.file_options import FILE, options_of, parse, plain_console, show_reading
from dayflip.experiments.config import Config
from dayflip.planning.goal import Goal
from dayflip.tables.layout import HistoryOptions
from dayflip_sim.replay import Replay


def replay_options(function: Callable[..., Any]) -> Callable[..., Any]:
    options = [
        click.argument("file", type=FILE),
        click.option("--lift", default="5%", show_default=True, help="The effect to plant."),
        click.option(
            "--history-days",
            type=click.IntRange(0),
            default=56,
            show_default=True,
            help="Days of history before the experiment.",
        ),
        options_of(HistoryOptions),
    ]
    for option in reversed(options):
        function = option(function)
    return function


def read_replay(
    file: Path, lift: str, history_days: int, days: int, period: str, carryover: str, **values: Any
) -> Replay:
    from dayflip.tables.history import read_history
    from dayflip.tables.table import read_table

    # A plan refuses a lift of zero, but a replay of one is an A/A test.
    none = lift.strip("+-.0%") == "" and "0" in lift
    share = 0.0 if none else parse(Goal, {"lift": lift}).lift
    options = parse(HistoryOptions, values)
    setup, series, reading = read_history(read_table(file, options), options)
    config = Config.model_validate(setup.model_dump() | {"period": period, "carryover": carryover})
    show_reading(plain_console(), reading)
    return Replay(config, series, days, history_days, share)
