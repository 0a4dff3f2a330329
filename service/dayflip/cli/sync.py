"""`dayflip sync`."""

from typing import Any

import click

from dayflip.cli.file_options import options_of, parse, plain_console, server_options
from dayflip.cli.import_ import show_imported
from dayflip.client import Client
from dayflip.client.days import FILE_SECONDS
from dayflip.sync.connecting import connected
from dayflip.sync.days import Window, sync
from dayflip.tables.dialect import Dialect
from dayflip.tables.layout import ColumnOptions


@click.command("sync")
@click.argument("experiment")
@click.option(
    "--connection",
    envvar="DAYFLIP_WAREHOUSE",
    show_envvar=True,
    required=True,
    help="The warehouse's URL, such as postgres://user@host/database. If it holds a password, use"
    " the variable, which other users of the machine cannot see.",
)
@click.option("--table", help="The table or view of orders, such as analytics.orders.")
@click.option("--query", help="A SELECT, in the warehouse's own SQL, in place of a table.")
@click.option("--covariate-table", help="A second table, of covariates such as hourly weather.")
@click.option("--covariate-query", help="A SELECT in place of that table.")
@options_of(Window)
@options_of(ColumnOptions, without=Dialect.model_fields)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@server_options
def command(
    experiment: str, connection: str, as_json: bool, url: str | None, key: str | None, **values: Any
) -> None:
    """Bring EXPERIMENT up to date from a warehouse. Run it from cron; repeating it is safe.

    The first run loads history. Each later one sends the days that have finished, and revises the
    last few if late rows have changed them. The warehouse totals the rows, and only steps travel.
    """
    main = values["table"], values["query"]
    second = values["covariate_table"], values["covariate_query"]
    if all(main) or not any(main) or all(second):
        raise click.UsageError("Give either a table or a query.")
    options, window = parse(ColumnOptions, values), parse(Window, values)
    with Client(url, key, timeout=FILE_SECONDS) as client, connected(connection) as warehouse:
        covariates = warehouse.rows(*second) if any(second) else None
        synced = sync(client, experiment, warehouse.rows(*main), options, window, covariates)
    if as_json:
        return click.echo(synced.model_dump_json(indent=2).encode())
    console = plain_console()
    if synced.imported:
        show_imported(console, synced.imported)
    for note in synced.notes if synced.imported else ["No day is ready to send.", *synced.notes]:
        console.print(note)
    return None
