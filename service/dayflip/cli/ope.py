"""`dayflip ope`: score a policy from a file of logged steps."""

from heapq import nsmallest
from math import isfinite
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from dayflip.cli.file_options import FILE, figures, options_of, parse, plain_console
from dayflip.logs.policies import read_policy
from dayflip.logs.reading import LogColumns, LogFile
from dayflip.ope import ESTIMATORS, Comparison, Results
from dayflip.ope.bins import Bins
from dayflip.ope.report import Report
from dayflip.tables.dialect import Dialect
from dayflip.tables.table import Table, read_table

LABELS_SHOWN = 8


def _bins(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, Bins]:
    bins: dict[str, Bins] = {}
    for each in given:
        name, _, rule = each.rpartition("=")
        try:
            edges = [float(edge) for edge in rule.removesuffix(",").split(",")]
        except ValueError:
            name = ""
        if not name:
            raise click.BadParameter(f"{each!r} is not COLUMN=COUNT or COLUMN=EDGE,EDGE,…")
        bins[name] = int(rule) if rule.isdecimal() else edges
    return bins


@click.command("ope")
@click.argument("file", type=FILE)
@click.option("--target", required=True, metavar="POLICY", help="The policy to score.")
@click.option("--baseline", metavar="POLICY", help="A policy to compare it with, or `logged`.")
@click.option("--episode", default="episode", show_default=True, help="Column of episode names.")
@click.option("--step", default="step", show_default=True, help="Column of step numbers or times.")
@click.option("--state", multiple=True, help="A column of the state; repeat it.  [default: state]")
@click.option(
    "--bin",
    "bins",
    multiple=True,
    callback=_bins,
    metavar="COLUMN=BINS",
    help="A continuous column of the state: speed=10 for bins of equal count, or the edges, as"
    " in speed=0,2.5,10. A single whole edge takes a comma: speed=5,",
)
@click.option("--action", default="action", show_default=True, help="Column of logged actions.")
@click.option("--reward", default="reward", show_default=True, help="Column of rewards.")
@click.option(
    "--propensity",
    default="propensity",
    show_default=True,
    help="Column of the logging policy's probability of the logged action.",
)
@click.option("--one-step", is_flag=True, help="Each row is an episode, as in a bandit.")
@click.option("--in-order", is_flag=True, help="There is no step column; rows are in order.")
@click.option("--gamma", default=1.0, show_default=True, help="Discount per step.")
@click.option(
    "--estimator",
    type=click.Choice(list(ESTIMATORS), case_sensitive=False),
    multiple=True,
    help="Repeat it for several.  [default: all]",
)
@click.option("--level", default=0.95, show_default=True, help="Confidence level.")
@click.option("--q", help="The target's Q model: a file or columns:PREFIX.  [default: fitted]")
@click.option("--baseline-q", help="The same for the baseline.")
@click.option("--average-rewards", is_flag=True, help="Use equation 3.3's mean rewards.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@options_of(Dialect)
def command(file: Path, target: str, baseline: str | None, as_json: bool, **given: Any) -> None:
    """Estimate what a policy would earn, from the steps logged in FILE.

    FILE is CSV, Parquet, JSON Lines or xlsx with one row a step, in any order. A POLICY is:

    \b
      policy.csv      a table of the state's columns, `action` and `probability`,
                      or of the state's columns and a column for each action
      columns:PREFIX  the log's columns PREFIX<action>, with each row's probabilities
      choice:COLUMN   the log's column with the action that the policy would take
      always:ACTION   one action in every state
    """
    if given["baseline_q"] and baseline in (None, "logged"):
        raise click.UsageError("--baseline-q needs a --baseline policy.")
    report = Report(
        given["gamma"], given["estimator"] or None, given["level"], given["average_rewards"]
    )
    table = read_table(file, parse(Dialect, given))
    source = LogFile(table, _columns(table, given))
    log, policy, other = source.log, read_policy(source, target, given["q"], "target"), None
    if baseline not in (None, "logged"):
        other = read_policy(source, baseline, given["baseline_q"], "baseline")
    if not as_json:
        _show_labels(plain_console(), source.counts())
    # The file's cells can take as much memory as the evaluation.
    del table, source
    outcome = report.compare(log, policy, other) if baseline else report.evaluate(log, policy)
    if as_json:
        plain_console().print_json(data=outcome.to_dict(), ensure_ascii=True)
    else:
        _show(plain_console(), outcome)


def _columns(table: Table, given: dict[str, Any]) -> LogColumns:
    episode = None if given["one_step"] else given["episode"]
    step = None if given["one_step"] or given["in_order"] else given["step"]
    states = given["state"]
    if not (states or given["bins"]) and (episode or "state" in table):
        states = ["state"]
    names = {key: given[key] for key in ("action", "reward", "propensity")}
    for name, hint in [
        (episode, "--episode, or give --one-step if each row is an episode"),
        (step, "--step, or give --in-order if each episode's rows are in order"),
        *((name, "--state") for name in states),
        *((name, f"--{key}") for key, name in names.items()),
    ]:
        if name is not None and name not in table:
            raise click.ClickException(
                f"The file has no column named {name!r}. Name it with {hint}. "
                f"Its columns are: {', '.join(table.columns[:40])}."
            )
    return LogColumns(episode, step, states, bins=given["bins"], **names)


def _show_labels(console: Console, counts: dict[str, dict[str, int]]) -> None:
    """A mistyped label cannot be told from a rare one, but the user knows it on sight."""
    for column, rows in counts.items():
        rarest = nsmallest(LABELS_SHOWN, rows, key=rows.__getitem__)
        shown = [f"{label!r} {rows[label]:,}" for label in rarest]
        more = [f"and {len(rows) - len(shown):,} more"] * (len(rows) > len(shown))
        console.print(f"Rows by {column}, rarest first: {', '.join(shown + more)}.")


def _show(console: Console, outcome: Results | Comparison) -> None:
    results = outcome.difference if isinstance(outcome, Comparison) else outcome
    console.print(
        f"{results.episodes:,} episodes, {results.steps:,} steps. "
        f"The logging policy's mean return is {_number(results.logged)}."
    )
    sides = [outcome.target, outcome.baseline] if isinstance(outcome, Comparison) else []
    heads = ["Target", "Baseline", "Difference"] if sides else ["Value"]
    interval = f"{100 * results.level:g}% interval"
    table = figures("", *heads, interval, "ESS", "Unsupported", "Notes")
    # A narrow terminal may wrap a line, but no figure is cut short.
    console.width = 200
    notes = list(dict.fromkeys(note for each in results.values() for note in each.warnings))
    for name, estimate in results.items():
        table.add_row(
            name,
            *(_number(side[name].value) for side in (*sides, results)),
            " to ".join(map(_number, estimate.ci)),
            f"{estimate.ess:,.0f}",
            f"{estimate.unsupported:.1%}",
            ",".join(str(notes.index(note) + 1) for note in estimate.warnings),
        )
    console.print(table)
    for number, note in enumerate(notes, 1):
        console.print(f"{number}. {note}")
    best = results.best
    console.print(
        f"Recommended: {results.recommended}, {heads[-1].lower()} {_number(best.value)} "
        f"({' to '.join(map(_number, best.ci))})."
        + (" Read its notes before you rely on it." if best.warnings else ""),
        style="bold",
    )
    if results.steps > results.episodes and ESTIMATORS[results.recommended].weights != "cumulative":
        console.print(
            "It assumes that the state holds all that earlier actions changed. "
            "A log can seldom prove that."
        )


def _number(value: float) -> str:
    if not isfinite(value):
        return "?"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
