"""`dayflip plan`."""

from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress

from dayflip.cli.file_options import (
    FILE,
    covariate_table_option,
    figures,
    options_of,
    parse,
    plain_console,
    reading_bar,
    show_reading,
)
from dayflip.cli.study_options import plot_option
from dayflip.planning.goal import Alternative, Goal, Plan, PlanReply
from dayflip.planning.plan import make_plan
from dayflip.tables.events.history import read_any_history
from dayflip.tables.layout import HistoryOptions
from dayflip.tables.sources import Source


@click.command("plan")
@click.argument("file", type=FILE)
@options_of(Goal)
@plot_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@options_of(HistoryOptions)
@covariate_table_option
def command(file: Path, plot: Path | None, as_json: bool, **values: Any) -> None:
    """Work out how many days a test needs, by replaying the history in FILE.

    FILE is CSV, Parquet or xlsx with one row a step: a timestamp, the reward, then any covariates.
    With --carryover it compares periods too. No server is needed.
    """
    goal, options = parse(Goal, values), parse(HistoryOptions, values)
    with reading_bar() as progress:
        source = Source(file, options, progress=progress)
        config, series, reading = read_any_history(source, options, values["covariate_table"])
    console, errors = plain_console(), Console(stderr=True)
    if not as_json:
        show_reading(console, reading)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Replaying", total=None)
        plan = make_plan(
            config, series, goal, lambda done, total: bar.update(task, completed=done, total=total)
        )
    if as_json:
        reply = PlanReply(**dict(plan), reading=reading)
        console.print_json(data=reply.model_dump(mode="json"), ensure_ascii=True)
    else:
        _show(console, plan)
    if plot:
        from dayflip.planning.plot import save_plot

        save_plot(plan, plot)


def _show(console: Console, plan: Plan) -> None:
    def lift(value: float | None) -> str:
        return "none" if value is None else f"{value:.1%}"

    power = f"Power at\n{100 * plan.lift:g}%"
    table = figures("Days", "Smallest\nlift found", power, "Plain test:\nsmallest lift", power)
    for row in plan.durations:
        ours = (lift(row.detectable), f"{row.power:.0%}")
        table.add_row(str(row.days), *ours, lift(row.plain_detectable), f"{row.plain_power:.0%}")
    console.print(table)
    console.print(
        f"From {plan.runs} replays a row in periods of {plan.period}, each after"
        f" {plan.history_days} days of history. They used {plan.days_used} of the file's"
        f" {plan.days_in_file} days, from {plan.first} to {plan.last}."
    )
    if len(plan.periods) > 1:
        _compare(
            console,
            plan,
            "Other periods (errors within about 10% are too close to call)",
            plan.periods,
        )
    _compare(console, plan, "What carry-over costs", plan.carryovers)
    console.print(plan.sentence, style="bold")


def _compare(console: Console, plan: Plan, title: str, rows: list[Alternative]) -> None:
    table = figures("Carry-over", "Period", "Days\nneeded", "Standard\nerror", "")
    for row in rows:
        table.add_row(
            row.carryover or "not stated",
            row.period,
            str(row.days_needed or "too many"),
            "-" if row.error is None else f"{row.error:.2f}x",
            "this plan" * ((row.carryover, row.period) == (plan.carryover, plan.period)),
        )
    console.print(f"\n{title}:")
    console.print(table)
