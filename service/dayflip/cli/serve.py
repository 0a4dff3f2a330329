"""`dayflip serve`."""

from contextlib import suppress
from ipaddress import ip_network
from typing import Any

import click

from dayflip.cli.database import database_url
from dayflip.settings import ServerSettings


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback needs a key.")
@click.option("--port", type=click.IntRange(1, 65535), default=8000, show_default=True)
@click.option("--workers", type=click.IntRange(1), default=1, show_default=True, help="Processes.")
@database_url
@click.option(
    "--database-timeout",
    type=click.FloatRange(0.05, 600),
    default=ServerSettings.database_timeout,
    show_default=True,
    help="Seconds to wait for the database before answering 503.",
)
@click.option(
    "--rate-limit",
    type=click.IntRange(1),
    default=ServerSettings.rate_limit,
    show_default=True,
    help="Requests a second, for each key on each worker.",
)
@click.option(
    "--keep-alive",
    type=click.IntRange(1),
    default=ServerSettings.keep_alive,
    show_default=True,
    help="Seconds for which an idle connection stays open. Set it above your load balancer's.",
)
@click.option(
    "--outage-grace",
    type=click.FloatRange(0),
    default=ServerSettings.outage_grace,
    show_default=True,
    help="Seconds for which a worker that has lost the database serves the arms that it knows.",
)
@click.option(
    "--alert-network",
    "alert_networks",
    type=ip_network,
    metavar="CIDR",
    multiple=True,
    envvar="DAYFLIP_ALERT_NETWORKS",
    show_envvar=True,
    help="A private network that alerts may go to, such as 10.1.0.0/16. Repeat it for several.",
)
@click.option(
    "--watch/--no-watch",
    default=ServerSettings.watch,
    show_default=True,
    help="Check experiments, stop them on harm and send alerts. At least one replica must.",
)
def command(host: str, port: int, workers: int, **settings: Any) -> None:
    """Bring the database schema up to date, and run the service."""
    from dayflip.api.server import serve

    with suppress(KeyboardInterrupt):
        serve(ServerSettings(**settings), host, port, workers)
