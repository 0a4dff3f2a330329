"""`dayflip study`: Monte Carlo comparisons, by default over the settings of the papers' tables."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import click

from dayflip.cli import study_ope
from dayflip.cli.file_options import flag
from dayflip.cli.knobs import MARKETS, build, knob_options
from dayflip.cli.replay_options import read_replay, replay_options
from dayflip.cli.study_options import CARRYOVER_HELP, PERIOD_HELP, study_options, switching_options
from dayflip_sim import published, studies
from dayflip_sim.designs import DESIGNS, PAPER_DESIGNS, Setting

COMPARED = (*PAPER_DESIGNS, "dayflip")


@click.group("study")
def command() -> None:
    """Compare designs and estimators by Monte Carlo, on the engine that the server runs."""


def add_study(
    name: str, market: str, designs: tuple[str, ...], title: str = "", **grid: tuple[Any, ...]
) -> None:
    """`grid` holds the default values of each knob, in the order of the table's columns."""
    kind, about = MARKETS[market]
    title = title or about

    @command.command(
        name,
        short_help=title,
        help=f"{title}.\n\nRepeat an option to study several values of it.",
        params=knob_options(kind, grid),
    )
    @click.option(
        "--days",
        type=click.IntRange(6, 10_000),
        multiple=True,
        default=grid.get("days", [50]),
        show_default=True,
        help="Days in a run.",
    )
    @click.option(
        "--burn-in",
        type=click.IntRange(2, 5000),
        multiple=True,
        default=grid.get("burn_in", []),
        show_default=True,
        help="Days an arm. Unless set, a quarter of the days in the paper's designs and 4 in ours.",
    )
    @click.option(
        "--period",
        multiple=True,
        default=grid.get("period", ["1d"]),
        show_default=True,
        help=PERIOD_HELP,
    )
    @click.option(
        "--carryover",
        multiple=True,
        default=grid.get("carryover", ["0"]),
        show_default=True,
        help=CARRYOVER_HELP,
    )
    @click.option(
        "--design",
        type=click.Choice(list(DESIGNS)),
        multiple=True,
        default=designs,
        show_default=True,
        help="dayflip is the served default, and unpaired and unadjusted take one part of it away."
        " The rest are the paper's.",
    )
    @click.option("--wide", is_flag=True, help="One line a setting, with the MSE alone.")
    @study_options
    def study(
        design: tuple[str, ...],
        wide: bool,
        runs: int,
        seed: int,
        workers: int | None,
        plot: Path | None,
        **knobs: tuple[Any, ...],
    ) -> None:
        axes = {key: knobs[key] for key in [*grid, *sorted(knobs)] if knobs[key]}
        shown = [key for key in axes if key in grid or len(axes[key]) > 1]
        settings = []
        for values in product(*map(dict.fromkeys, axes.values())):
            point = dict(zip(axes, values, strict=True))
            labels = {flag(key)[2:]: str(point[key]) for key in shown}
            run = {key: point.pop(key) for key in Setting._fields if key in point}
            settings.append((labels, Setting(build(kind, point), **run)))
        rows = studies.compare(settings, list(dict.fromkeys(design)), runs, seed, workers)
        (studies.print_wide if wide else studies.print_rows)(f"{title}, {runs} runs", rows)
        if len(rows) > 1:
            studies.print_summary(rows)
        if unsure := max(row.truth.se for row in rows):
            click.echo(f"The truth is simulated, with a standard error of up to {unsure:.3f}.")
        if plot:
            studies.plot_rows(plot, title, rows)


@command.command("replay", short_help="Your own series, with a known lift")
@click.option(
    "--days",
    type=click.IntRange(6),
    multiple=True,
    default=[14, 28],
    show_default=True,
    help="Days in a run; may be repeated.",
)
@switching_options
@study_options
@replay_options
def replay(
    days: tuple[int, ...],
    runs: int,
    seed: int,
    workers: int | None,
    plot: Path | None,
    **values: Any,
) -> None:
    """Check error and coverage on the real series in FILE, with a known lift.

    FILE is CSV, Parquet or xlsx with one row a step: a timestamp, the reward, then any covariates.
    Each run starts on a random date.
    """
    longest = read_replay(days=max(days), **values)
    replays = [replace(longest, days=count) for count in sorted(set(days))]
    studies.check_replays(replays, runs, seed, workers, plot)


add_study(
    "binary", "binary", COMPARED, steps=published.STEPS, p_s=published.P_S, delta=published.DELTAS
)
add_study(
    "continuous",
    "continuous",
    COMPARED,
    steps=published.STEPS,
    delta_s=published.DELTAS_S,
    delta=published.DELTAS,
)
add_study(
    "burn-in",
    "continuous",
    ("nmdp", "tmdp", "dayflip"),
    "The length of the burn-in, on the continuous example",
    delta_s=published.DELTAS_S,
    delta=published.DELTAS,
    burn_in=published.BURN_INS,
)
add_study("dispatch", "dispatch", COMPARED, drivers=published.FLEETS, days=published.DAYS)
add_study("city", "city", COMPARED, days=(7, 10))
add_study(
    "carry-over", "carry-over", ("dayflip", "unpaired"), turns_at=(16, 0, 3), washout=(0, 3, 6)
)
add_study(
    "dispatch-periods",
    "dispatch",
    ("dayflip",),
    "Switching within the day on dispatch, whose step is 72 minutes",
    period=("144m", "6h", "12h", "1d"),
    carryover=("0", "144m", "6h", "12h"),
    days=(28,),
)
add_study(
    "city-periods",
    "city",
    ("dayflip",),
    "Switching within the day in the city",
    period=("1h", "2h", "5h", "1d"),
    carryover=("0", "1h", "2h", "4h"),
    days=(28,),
)
command.add_command(study_ope.command)
