"""`dayflip export`."""

from pathlib import Path
from typing import Any

import click

from dayflip.cli.file_options import options_of, parse, server_options
from dayflip.client import Client
from dayflip.client.calls import path_of
from dayflip.client.days import FILE_SECONDS
from dayflip.tables.layout import ExportOptions


@click.command("export")
@click.argument("experiment")
@click.argument(
    "file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path), default="-"
)
@options_of(ExportOptions)
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@server_options
def command(
    experiment: str, file: Path, force: bool, url: str | None, key: str | None, **values: Any
) -> None:
    """Write EXPERIMENT's ledger, periods or steps to FILE (.csv or .parquet), or print them."""
    suffix = file.suffix.lower().removeprefix(".")
    options = parse(ExportOptions, {**values, "format": values["format"] or suffix or None})
    if file.is_file() and not force:
        raise click.UsageError(f"{file} exists. Choose another name, or add --force.")
    with Client(url, key, timeout=FILE_SECONDS) as client:
        path, query = path_of(experiment, "export"), options.model_dump(exclude_none=True)
        content = client.request("GET", path, params=query).content
    try:
        with click.open_file(file, "wb") as output:
            output.write(content)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise click.FileError(str(file), error.strerror) from None
