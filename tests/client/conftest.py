"""A real server behind a link that can fail."""

import threading
from contextlib import closing

import httpx
import pytest

from dayflip.client import Client
from tests.markets import settings


class Link(httpx.HTTPTransport):
    """Each of `faults` spoils one request: refused, its reply lost, or answered in its place.

    While `open` is clear, requests hang, as they do when a server is frozen.
    """

    def __init__(self):
        super().__init__(verify=False)
        self.faults, self.requests, self.open = [], 0, threading.Event()
        self.open.set()

    def handle_request(self, request):
        self.requests += 1
        self.open.wait(60)
        fault = self.faults.pop(0) if self.faults else None
        if fault == "refused":
            raise httpx.ConnectError("refused")
        if isinstance(fault, httpx.Response):
            return fault
        if isinstance(fault, int):
            return httpx.Response(fault, headers={"Retry-After": "2"})
        reply = super().handle_request(request)
        if fault == "lost":
            reply.close()
            raise httpx.ReadError("lost")
        return reply


@pytest.fixture
def linked(server, monkeypatch):
    # A busy machine must not pass for a frozen server.
    monkeypatch.setattr("dayflip.client.assigning.GRACE_SECONDS", 60)
    link = Link()

    class Linked(Client):
        def _open(self, **options):
            super()._open(**options, transport=link)

    server.client.create(settings())
    with closing(link):
        yield link, lambda **options: Linked(server.url, **{"assign_timeout": 60} | options)


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("dayflip.client.sleep", taken.append)
    return taken
