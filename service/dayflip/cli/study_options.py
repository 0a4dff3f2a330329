"""The options that simulations and Monte Carlo studies share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

PLOT_FORMATS = (".png", ".svg", ".pdf")
PERIOD_HELP = "How long a market keeps one arm, such as 2h or 1d, or auto."
CARRYOVER_HELP = "The carry-over that the experiment states, such as 0 or 1h. It need not be true."


def _writable_plot(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    # Checked before the study, which may take minutes.
    if path and path.suffix.lower() not in PLOT_FORMATS:
        raise click.BadParameter(f"the name must end in one of {', '.join(PLOT_FORMATS)}")
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}")
    return path


plot_option = click.option(
    "--plot",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_writable_plot,
    help="Also draw the result, to a .png, .svg or .pdf file.",
)


def switching_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add `period` and `carryover`."""
    period = click.option("--period", default="1d", show_default=True, help=PERIOD_HELP)
    carryover = click.option("--carryover", default="0", show_default=True, help=CARRYOVER_HELP)
    return period(carryover(function))


def study_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add `runs`, `seed`, `workers` and `plot`."""
    options = [
        click.option(
            "--runs",
            type=click.IntRange(2, 1_000_000),
            default=200,
            show_default=True,
            help="Runs for each figure.",
        ),
        click.option("--seed", type=click.IntRange(0), default=0, show_default=True),
        click.option("--workers", type=click.IntRange(1, 256), help="Processes [all cores]."),
        plot_option,
    ]
    for option in reversed(options):
        function = option(function)
    return function
