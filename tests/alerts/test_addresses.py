"""Where an alert may go. Name resolution is stubbed, so nothing but our receivers is reached."""

import asyncio
import socket
import ssl
from contextlib import closing
from ipaddress import ip_network

import httpx
import pytest
import trustme

from dayflip.alerts import messages
from dayflip.alerts.addresses import checked_addresses
from dayflip.alerts.sending import Sender
from dayflip.alerts.targets import Destination
from dayflip.errors import InvalidError
from tests.alerts.receiver import Receiver
from tests.markets import assert_problem
from tests.servers import LOOPBACK

PUBLIC = "93.184.215.14"


@pytest.fixture
def resolve(monkeypatch):
    """`resolve(a, b)` makes hooks.test resolve to the list `a` once, and then to `b`."""
    real = socket.getaddrinfo

    def set_answers(*answers):
        left = list(answers)

        def look_up(host, *arguments, **options):
            if host not in ("hooks.test", b"hooks.test"):
                return real(host, *arguments, **options)
            if not left:
                raise socket.gaierror
            return [(0, socket.SOCK_STREAM, 6, "", (address, 0)) for address in left.pop(0)]

        monkeypatch.setattr(socket, "getaddrinfo", look_up)

    return set_answers


def check(url="https://hooks.test/", allowed=()):
    return [str(one) for one in asyncio.run(checked_addresses(httpx.URL(url), allowed))]


def send(url, allowed=LOOPBACK):
    to = Destination(url, "whsec_c2VjcmV0", "standard")
    return asyncio.run(Sender(allowed).send(to, "msg_1", messages.trial()))


@pytest.mark.parametrize(
    "address",
    [
        *("10.1.2.3", "172.16.0.1", "192.168.1.1", "127.0.0.1", "169.254.7.7", "100.64.0.1"),
        *("0.0.0.0", "224.0.0.1", "::", "::1", "fe80::1", "fd00::1", "fec0::1", "ff0e::1"),
        *("::ffff:10.1.2.3", "::10.1.2.3", "64:ff9b::a01:203", "2002:a01:203::"),
    ],
)
def test_a_host_with_any_address_that_is_not_public_is_refused(resolve, address):
    resolve([PUBLIC, address])
    with pytest.raises(InvalidError, match="--alert-network"):
        check()


def test_the_operator_allows_networks_and_only_they_may_use_plain_http(resolve):
    ours = [ip_network("10.1.0.0/16")]
    resolve([PUBLIC, "2606:2800::1"], ["10.1.2.3"], ["10.2.0.1"], [PUBLIC])
    assert check() == [PUBLIC, "2606:2800::1"]
    assert check("http://hooks.test/", ours) == ["10.1.2.3"]
    for says in ("private", "https://", "could not be resolved"):
        with pytest.raises(InvalidError, match=says):
            check("http://hooks.test/", ours)


def test_by_default_even_loopback_is_refused_when_added_and_when_sent_to(server, receiver):
    reply = server.http.post("/alerts/targets", json={"name": "Mine", "url": receiver.url})
    assert_problem(reply, 422, "url", says="--alert-network")
    assert "private" in send(receiver.url, allowed=[])
    assert receiver.received == []


def test_it_connects_to_the_checked_address_and_verifies_the_name(resolve, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    for name, trusted in {"hooks.test": True, "other.test": False}.items():
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(name).configure_cert(tls)
        with closing(Receiver(tls)) as receiver:
            host = f"hooks.test:{receiver.server_port}"
            # A second look-up would fail.
            resolve(["127.0.0.1"])
            assert (send(f"https://me:pw@{host}/hook?a=1") is None) == trusted
            seen = [
                (one.path, one.headers["host"], one.headers["authorization"])
                for one in receiver.received
            ]
            assert seen == [("/hook?a=1", host, "Basic bWU6cHc=")] * trusted
