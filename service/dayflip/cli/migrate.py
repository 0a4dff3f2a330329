"""`dayflip migrate`."""

from contextlib import closing

import click

from dayflip.cli.database import database_url
from dayflip.storage.database import Database
from dayflip.storage.schema import migrate


@click.command("migrate")
@database_url
def command(database_url: str) -> None:
    """Bring the database schema up to date. `dayflip serve` does so too."""
    with closing(Database(database_url)) as database:
        before, after = migrate(database)
    click.echo(f"The schema is {'already' if before == after else 'now'} at {after}.")
