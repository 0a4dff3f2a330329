"""`dayflip keys`. It works on the database, so the first key needs no key."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import click
from pydantic import TypeAdapter

from dayflip.cli.database import ACTOR, database_url
from dayflip.errors import InvalidError
from dayflip.fields import Name
from dayflip.storage.database import Database
from dayflip.storage.keys import SCOPES, Scope, create_key, list_keys, revoke_key
from dayflip.storage.schema import migrate


@contextmanager
def _opened(url: str, *, create: bool = False) -> Iterator[Database]:
    with closing(Database(url, create=create)) as database:
        migrate(database)
        yield database


@click.group("keys")
def command() -> None:
    """Create, list and revoke API keys. Once one exists, every request needs one."""


@command.command()
@click.argument("name", default="unnamed")
@click.option(
    "--scope",
    type=click.Choice(SCOPES),
    default="read",
    show_default=True,
    help="write may also assign and observe; admin may also create, stop and exclude.",
)
@click.option(
    "--experiment",
    "experiments",
    metavar="ID",
    multiple=True,
    help="Limit the key to this experiment, which need not exist yet. Repeat it for several.",
)
@database_url
def create(name: str, scope: Scope, experiments: tuple[str, ...], database_url: str) -> None:
    """Print a new key, and nothing else, on stdout. NAME says whose it is in the audit trail."""
    if not (name.isprintable() and 0 < len(name) <= 100):
        raise InvalidError("A key's name is up to 100 printable characters.")
    TypeAdapter(tuple[Name, ...]).validate_python(experiments)
    with _opened(database_url, create=True) as database:
        key, token = create_key(database, name, scope, ACTOR, experiments)
    click.echo(
        f"Created {key.label} with the scope {key.rights}. It is shown only this once.", err=True
    )
    click.echo(token)


@command.command("list")
@database_url
def list_(database_url: str) -> None:
    """Show each key's id, scope, dates and name, and any experiments that it is limited to."""
    with _opened(database_url) as database:
        keys = list_keys(database)
    row = "{:8}  {:5}  {:10}  {:10}  {}".format
    click.echo(row("id", "scope", "created", "revoked", "name"))
    for key in keys:
        revoked = f"{key.revoked_at:%Y-%m-%d}" if key.revoked_at else "-"
        name = f"{key.name} (only {', '.join(key.experiments)})" if key.experiments else key.name
        click.echo(row(key.id, key.scope, f"{key.created_at:%Y-%m-%d}", revoked, name))


@command.command()
@click.argument("key_id", metavar="ID")
@database_url
def revoke(key_id: str, database_url: str) -> None:
    """Revoke a key. Every replica refuses it within a second."""
    with _opened(database_url) as database:
        click.echo(f"Revoked {revoke_key(database, key_id, ACTOR).label}.")
