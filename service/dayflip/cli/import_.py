"""`dayflip import`."""

from pathlib import Path
from typing import Any

import click

from dayflip.cli.file_options import (
    FILE,
    PATIENCE,
    options_of,
    parse,
    plain_console,
    server_options,
    show_reading,
)
from dayflip.client import Client
from dayflip.client.calls import path_of
from dayflip.errors import TooLargeError
from dayflip.experiments.records import Imported
from dayflip.tables.layout import MAX_UPLOAD, ImportOptions


@click.command("import")
@click.argument("experiment")
@click.argument("file", type=FILE)
@options_of(ImportOptions)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@server_options
def command(
    experiment: str, file: Path, as_json: bool, url: str | None, key: str | None, **values: Any
) -> None:
    """Store the days in FILE in EXPERIMENT, all or none. Running it again changes nothing.

    FILE is CSV, Parquet or xlsx with a row for each step and market. Days that were assigned
    become observations, and days before the experiment history.
    """
    options = parse(ImportOptions, values).model_dump(exclude_defaults=True)
    if file.stat().st_size > MAX_UPLOAD:
        raise TooLargeError(
            f"The file is over {MAX_UPLOAD >> 20} MiB. Save it as Parquet, or split it by date."
        )
    with Client(url, key, timeout=PATIENCE) as client:
        path = path_of(experiment, "import")
        reply = client.request("POST", path, params=options, content=file.read_bytes())
    console, imported = plain_console(), Imported.model_validate_json(reply.content)
    if as_json:
        return console.print_json(reply.text)
    show_reading(console, imported.reading)
    observed = imported.stored + imported.revised + imported.unchanged - imported.history
    console.print(
        f"Days of history: {imported.history:,}; observed: {observed:,}."
        f" New: {imported.stored:,}; revised: {imported.revised:,};"
        f" already stored: {imported.unchanged:,}."
        + " This was a dry run: nothing was stored."
        * imported.dry_run,
        style="bold",
    )
    return None
