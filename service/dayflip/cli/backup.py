"""`dayflip backup`."""

from contextlib import closing
from pathlib import Path

import click

from dayflip.cli.database import database_url
from dayflip.storage.backup import back_up
from dayflip.storage.database import Database


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@database_url
def command(file: Path, database_url: str) -> None:
    """Copy the database to FILE, which only you can read. The server may keep running."""
    with closing(Database(database_url, create=False)) as database:
        back_up(database, file)
    click.echo(f"Wrote {file}. It holds the secrets behind the draws and alerts; keep it private.")
