"""Which addresses an alert may go to, so that a target is no way into the server's network."""

import asyncio
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

from dayflip.errors import InvalidError
from dayflip.settings import Network

Address = IPv4Address | IPv6Address

NAT64 = ip_network("64:ff9b::/96")
IPV6_UNICAST = ip_network("2000::/3")


async def checked_addresses(url: httpx.URL, allowed: Sequence[Network]) -> list[Address]:
    """The addresses of the URL's host, if every one is public or in the operator's `allowed`."""
    host = url.raw_host.decode()
    try:
        found = await asyncio.to_thread(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InvalidError("The URL's host name could not be resolved.", "url") from None
    addresses = list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))
    for address in map(_unwrapped, addresses):
        if any(address in network for network in allowed):
            continue
        if not _is_public(address):
            raise InvalidError(
                "The URL leads to a private, loopback or link-local address. The operator can"
                " allow its network with `dayflip serve --alert-network`.",
                "url",
            )
        if url.scheme != "https":
            raise InvalidError("Over the internet, the URL must start with https://.", "url")
    return addresses


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 one stands for, if it does."""
    if isinstance(address, IPv4Address):
        return address
    if address in NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: Address) -> bool:
    routed = isinstance(address, IPv4Address) or address in IPV6_UNICAST
    return routed and address.is_global and not address.is_multicast
