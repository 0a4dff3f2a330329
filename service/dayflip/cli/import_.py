"""`dayflip import`."""

from pathlib import Path
from typing import Any

import click
from rich.console import Console

from dayflip.cli.file_options import (
    FILE,
    covariate_table_option,
    options_of,
    parse,
    plain_console,
    reading_bar,
    server_options,
    show_reading,
)
from dayflip.client import Client
from dayflip.client.days import FILE_SECONDS
from dayflip.experiments.records import Imported
from dayflip.tables.layout import ImportOptions


@click.command("import")
@click.argument("experiment")
@click.argument("file", type=FILE)
@options_of(ImportOptions)
@covariate_table_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@server_options
def command(
    experiment: str, file: Path, as_json: bool, url: str | None, key: str | None, **values: Any
) -> None:
    """Store the days in FILE in EXPERIMENT, all or none. Running it again changes nothing.

    FILE is CSV, Parquet or xlsx with a row for each step and market, or, if the experiment
    defines events, for each order. It may be of any size. Days that were assigned become
    observations, and days before the experiment history.
    """
    options = parse(ImportOptions, values).model_dump(exclude_defaults=True)
    second = values["covariate_table"]
    with Client(url, key, timeout=FILE_SECONDS) as client, reading_bar() as progress:
        imported = client.import_days(
            experiment, file, covariate_table=second, progress=progress, **options
        )
    if as_json:
        return click.echo(imported.model_dump_json(indent=2).encode())
    return show_imported(plain_console(), imported)


def show_imported(console: Console, imported: Imported) -> None:
    show_reading(console, imported.reading)
    days = imported.stored + imported.revised + imported.unchanged + imported.backfilled
    observed = days - imported.history
    console.print(
        f"Days of history: {imported.history:,}; observed: {observed:,}."
        f" New: {imported.stored:,}; revised: {imported.revised:,};"
        f" already stored: {imported.unchanged:,}."
        + f" Given a column that was declared later: {imported.backfilled:,}."
        * bool(imported.backfilled)
        + " This was a dry run: nothing was stored." * imported.dry_run,
        style="bold",
    )
