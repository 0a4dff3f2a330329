"""The clients, against a real server behind a link that can fail."""

import asyncio
import time
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import httpx
import numpy as np
import pytest

from dayflip.client import AsyncClient, Client, calls
from dayflip.errors import ConflictError, InvalidError, NotFoundError, UnavailableError
from dayflip.experiments.config import Config
from tests.markets import columns, day, play, settings
from tests.servers import free_port


class Link(httpx.HTTPTransport):
    """Each of `faults` spoils one request: refused, its reply lost, or answered with a status."""

    def __init__(self):
        super().__init__(verify=False)
        self.faults, self.requests = [], 0

    def handle_request(self, request):
        self.requests += 1
        fault = self.faults.pop(0) if self.faults else None
        if fault == "refused":
            raise httpx.ConnectError("refused")
        if isinstance(fault, int):
            return httpx.Response(fault, headers={"Retry-After": "2"})
        reply = super().handle_request(request)
        if fault == "lost":
            reply.close()
            raise httpx.ReadError("lost")
        return reply


@pytest.fixture
def linked(server):
    link = Link()

    class Linked(Client):
        def _open(self, **options):
            super()._open(**options, transport=link)

    server.client.create(settings())
    with closing(link):
        yield link, lambda **options: Linked(server.url, **options)


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("dayflip.client.sleep", taken.append)
    return taken


def test_a_lost_reply_is_retried_and_counts_once(linked, pauses):
    link, connect = linked
    client = connect()
    client.assign("pricing", day(0))
    link.faults = ["refused", 503, "lost"]
    receipt = client.observe("pricing", day(0), columns(0))
    assert (receipt.unchanged, receipt.version) == (1, 2)
    assert pauses[0] < 1 < 2 < pauses[1]


def test_what_is_unsafe_or_useless_to_repeat_is_sent_once(linked, pauses):
    link, connect = linked
    link.faults = ["refused", 429, "lost"]
    with pytest.raises(UnavailableError, match="lost"):
        connect().create(settings("other"))
    with pytest.raises(ConflictError) as caught:
        connect().observe("pricing", day(0), columns(0))
    assert (link.requests, caught.value.field) == (4, "day")


def test_the_days_arm_is_cached_but_an_immediate_stop_shows(server, linked):
    link, connect = linked
    patient, brief = connect(cache_seconds=600), connect(cache_seconds=0.05)
    assert [patient.assign("pricing").source for _ in range(3)] == ["server", "cache", "cache"]
    assert link.requests == 1
    assert brief.assign("pricing").enrolled
    patient.stop("pricing", immediate=True)
    assert not patient.assign("pricing").enrolled
    time.sleep(0.05)
    assert not brief.assign("pricing").enrolled


def test_an_outage_keeps_a_known_arm_and_otherwise_reports_control(server, linked, pauses, caplog):
    link, connect = linked
    client, treated = connect(cache_seconds=0), day(play(server.client, [0, 1]).index(1))
    assert client.assign("pricing", treated).arm == "treatment"
    link.faults = ["refused", 503, 502]
    known, unknown = client.assign("pricing", treated), client.assign("pricing", day(2))
    assert (known.arm, known.source) == ("treatment", "cache")
    assert (unknown.arm, unknown.source, unknown.enrolled) == ("control", "fallback", False)
    assert "fallback" in caplog.text
    assert sum(pauses) < 0.2
    assert client.assign("pricing", day(2)).source == "server"


def test_a_call_that_fails_keeps_the_arm_that_another_got_meanwhile(server, linked, monkeypatch):
    link, connect = linked
    client, treated = connect(cache_seconds=600), day(play(server.client, [0, 1]).index(1))

    def meanwhile(seconds):
        assert client.assign("pricing", treated).source == "server"
        link.faults = ["refused"]

    monkeypatch.setattr("dayflip.client.sleep", meanwhile)
    link.faults = ["refused"]
    assert [client.assign("pricing", treated).arm for _ in range(2)] == ["treatment"] * 2


def test_one_caller_asks_again_while_the_rest_use_the_known_arm(linked, monkeypatch):
    link, connect = linked
    client, clock = connect(), SimpleNamespace(time=time.time, monotonic=lambda: 0)
    monkeypatch.setattr(calls, "time", clock)
    client.assign("pricing", day(0))
    clock.monotonic = lambda: 5
    asking = client._calls.assign("pricing", day(0))
    assert next(asking)["url"] == "/assign"
    assert (client.assign("pricing", day(0)).source, link.requests) == ("cache", 1)


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago", None])
def test_the_day_turns_during_an_outage(server, linked, pauses, monkeypatch, zone):
    """Without a zone, the client has never reached the service."""
    link, connect = linked
    server.client.create(settings("far", markets=[{"id": "island", "timezone": zone}]))
    client, link.faults = connect(cache_seconds=0), [] if zone else ["refused"] * 2
    now, first = time.time(), client.assign("far")
    link.faults = ["refused"] * 10
    for days in (1, 3):
        clock = SimpleNamespace(time=lambda at=now + 86400 * days: at, monotonic=time.monotonic)
        monkeypatch.setattr(calls, "time", clock)
        later = client.assign("far")
        assert (later.source, later.market) == ("fallback", first.market)
        assert later.day == first.day + timedelta(days)


def test_a_mistake_is_never_hidden_by_the_fallback(server, pauses):
    with Client(server.url) as client, pytest.raises(NotFoundError):
        client.assign("misspelt")
    nowhere = f"http://127.0.0.1:{free_port()}"
    with Client(nowhere, fallback=False) as client, pytest.raises(UnavailableError, match=nowhere):
        client.assign("pricing")
    with pytest.raises(InvalidError, match="URL"):
        Client("localhost:8000")


def test_arrays_and_nan_are_sent_and_an_infinity_is_not(server):
    client = server.client
    client.create(Config(**settings()))
    client.assign("pricing", day(0), {"drivers": np.int64(3)})
    with pytest.raises(InvalidError, match="infinite"):
        client.observe("pricing", day(0), {"reward": np.array([1, 2, 3, np.inf])})
    grid = np.array([[1, 5], [np.nan, 6], [3, 7], [4, 8]], np.float32)
    client.observe("pricing", day(0), {"reward": grid[:, 0], "drivers": list(grid[:, 1])})
    stored = client.stored_day("pricing", day(0)).trajectory
    assert stored == {"reward": [1, None, 3, 4], "drivers": [5, 6, 7, 8]}
    masked = {"reward": np.ma.masked_equal([1, -999, 3, 4], -999), "drivers": grid[:, 1]}
    assert client.observe("pricing", day(0), masked).unchanged == 1


def test_the_async_client_does_what_the_other_does(server, monkeypatch):
    async def run():
        async with AsyncClient() as client:
            await client.create(settings())
            for number in range(8):
                arm = await client.assign("pricing", day(number), {"drivers": 25})
                await client.observe("pricing", day(number), columns(number, arm.action))
            result = await client.ate("pricing")
        async with AsyncClient(f"http://127.0.0.1:{free_port()}") as lost:
            return result, await lost.assign("pricing")

    monkeypatch.setenv("DAYFLIP_URL", server.url)
    result, fallback = asyncio.run(run())
    server.client.create(settings("twin"))
    play(server.client, range(8), "twin")
    assert result.estimate == pytest.approx(server.client.ate("twin").estimate)
    assert fallback.source == "fallback"
    names = {name for name in vars(calls.Calls) if not name.startswith("_")}
    assert names <= set(vars(Client)) & set(vars(AsyncClient))
