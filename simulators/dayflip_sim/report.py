"""Progress bars, tables and plots for simulations."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from dayflip.errors import InvalidError

# Okabe and Ito's colours, each with a marker, so that no series is told by hue alone.
COLOURS = ["#000000", "#E69F00", "#56B4E9", "#009E73", "#0072B2", "#D55E00", "#CC79A7"]
MARKERS = "os^vDPX*h"

Series = Mapping[str, Sequence[tuple[float, float]]]
"""For each name, a value and its standard error at every place along the axis."""


def progress() -> Progress:
    """A bar on standard error that leaves nothing behind, and is silent in a pipe."""
    console = Console(stderr=True)
    name = TextColumn("{task.description}", markup=False)
    columns = [name, BarColumn(None), MofNCompleteColumn(), TimeRemainingColumn(compact=True)]
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table; in a pipe, as Markdown. No cell is read as markup."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000
    table = Table(box=box.SIMPLE_HEAD if console.is_terminal else box.MARKDOWN)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*row)
    if title:
        console.print(title, style="bold")
    console.print(table)


def plot(
    path: Path, title: str, places: Sequence[str], series: Series, measure: str = "MSE"
) -> None:
    """Draw each series at each place on a log scale, with bars of two standard errors."""
    from matplotlib.figure import Figure

    height = 1.6 + len(places) * max(0.3, 0.07 * len(series))
    figure = Figure(figsize=(8, height), layout="constrained")
    axes = figure.subplots()
    styles = zip(series.items(), cycle(COLOURS), cycle(MARKERS))
    for number, ((name, figures), colour, marker) in enumerate(styles):
        shift = 0.8 * ((number + 0.5) / len(series) - 0.5)
        axes.errorbar(
            [value for value, _ in figures],
            [place + shift for place in range(len(places))],
            xerr=[2 * se for _, se in figures],
            fmt=marker,
            color=colour,
            markersize=4,
            elinewidth=1,
            label=name,
        )
    for place in range(0, len(places), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="0.95", zorder=0)
    axes.set_yticks(range(len(places)), places, parse_math=False)
    axes.set_title(title, parse_math=False)
    axes.set(xscale="log", xlabel=f"{measure}, ± 2 Monte Carlo standard errors")
    axes.set_ylim(len(places) - 0.5, -0.5)
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    try:
        figure.savefig(path, dpi=130)
    except (OSError, ValueError) as error:
        raise InvalidError(f"Cannot write the plot to {path}: {error}", "plot") from error
