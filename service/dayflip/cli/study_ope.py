"""`dayflip study ope`: the off-policy estimators on the paper's domains and on dispatch."""

from pathlib import Path

import click

from dayflip.cli.study_options import study_options
from dayflip_sim import report
from dayflip_sim.montecarlo import Figure
from dayflip_sim.ope import dispatch, tables

PLOTTED = ("wis", "wdr", "w-mis", "w-mdr", "tmis")


@click.command("ope", short_help="Off-policy estimators, beside Tables 1–5 of Xie et al.")
@click.argument("domains", nargs=-1, type=click.Choice([*tables.STUDIES, "dispatch"]))
@click.option(
    "--size",
    "sizes",
    type=click.IntRange(2, 16_384),
    multiple=True,
    help="The horizon of modelwin and modelfail, the episodes of mountain-car or the days of"
    " dispatch; may be repeated.  [default: the paper's]",
)
@study_options
def command(
    domains: tuple[str, ...],
    sizes: tuple[int, ...],
    runs: int,
    seed: int,
    workers: int | None,
    plot: Path | None,
) -> None:
    """Score the off-policy estimators, beside Tables 1–5 of Xie et al.

    With no domain, the paper's three are run. `dispatch` estimates the all-day effect from days
    that are randomised at every step.
    """
    drawn: dict[str, dict[str, Figure]] = {}
    for domain in dict.fromkeys(domains or tables.STUDIES):
        if domain == "dispatch":
            truth, found = dispatch.run(sorted(set(sizes or dispatch.DAYS)), runs, seed, workers)
            dispatch.show(truth, found, runs)
            for each in found:
                drawn.setdefault(f"dispatch, {each.days}", {})[each.name] = each.rmse
        else:
            study = tables.STUDIES[domain]
            rows = tables.run(study, sorted(set(sizes or study.paper)), runs, seed, workers)
            tables.show(study, rows, runs)
            drawn |= {f"{domain}, {row.size}": row.rmse for row in rows}
    if plot:
        names = [name for name in PLOTTED if all(name in row for row in drawn.values())]
        series = {name: [row[name] for row in drawn.values()] for name in names}
        report.plot(plot, "Off-policy estimators", list(drawn), series, "RMSE")
