"""What an operator may set for a server, and the defaults."""

from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_address

Network = IPv4Network | IPv6Network


@dataclass(frozen=True)
class ServerSettings:
    database_url: str = "sqlite:///dayflip.db"
    database_timeout: float = 5.0
    """Seconds that a request may wait for a lock, a connection or a thread."""
    rate_limit: int = 30_000
    """Requests a second, for each key on each worker."""
    keep_alive: int = 75
    """Seconds for which an idle connection stays open."""
    outage_grace: float = 3600.0
    """Seconds for which a worker that has lost the database keeps serving the arms it knows."""
    alert_networks: tuple[Network, ...] = ()
    """The private networks that alerts may be sent to."""
    watch: bool = True
    """Whether this server takes its share of checking experiments and sending alerts."""


@lru_cache(256)
def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
