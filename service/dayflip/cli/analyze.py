"""`dayflip analyze`."""

from pathlib import Path
from typing import Any

import click

from dayflip.cli.file_options import (
    FILE,
    covariate_table_option,
    options_of,
    parse,
    plain_console,
    reading_bar,
    show_reading,
)
from dayflip.standalone.analyze import analyze_table
from dayflip.standalone.options import Options


@click.command("analyze")
@click.argument("file", type=FILE)
@options_of(Options)
@covariate_table_option
@click.option(
    "--report", type=click.Path(dir_okay=False, path_type=Path), help="Write an HTML report here."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(file: Path, report: Path | None, as_json: bool, **values: Any) -> None:
    """Analyse the finished switchback test in FILE, wherever its arms were assigned.

    FILE has a row for each period and market, for each hour or, with --events, for each order.
    Rows from before the test have no arm, and narrow the interval. No server is needed.
    """
    if report and report.exists() and report.samefile(file):
        raise click.BadParameter("it would replace FILE", param_hint="--report")
    options, second = parse(Options, values), values["covariate_table"]
    with reading_bar() as progress:
        result = analyze_table(file, options, second, progress=progress)
    if as_json:
        click.echo(result.model_dump_json().encode())
    else:
        console = plain_console()
        # The result prints the notes itself.
        show_reading(console, result.reading.model_copy(update={"notes": []}))
        console.print(f"\n{result}")
    if report:
        try:
            result.to_html(report)
        except OSError as error:
            raise click.FileError(str(report), error.strerror) from None
