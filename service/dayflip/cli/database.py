"""The option that the commands which open the database share."""

import click

from dayflip.settings import ServerSettings

ACTOR = "command line"
"""Who the audit trail says made a change from here."""

database_url = click.option(
    "--database-url",
    envvar="DAYFLIP_DATABASE_URL",
    default=ServerSettings.database_url,
    show_default=True,
    show_envvar=True,
    help="sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE.",
)
