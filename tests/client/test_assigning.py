"""Which arm the client runs, when the service is well, slow or away."""

import asyncio
import socket
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx
import pandas as pd
import pytest

from dayflip.client import AsyncClient, Client, assigning
from dayflip.errors import (
    InvalidError,
    NotFoundError,
    UnauthorizedError,
    UnavailableError,
)
from tests.markets import day, play, settings
from tests.servers import free_port, wait_until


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
        monkeypatch.setattr(assigning, "time", clock)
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


def test_a_frozen_server_holds_up_a_caller_that_knows_its_arm_only_once(linked, monkeypatch):
    link, connect = linked
    client = connect(cache_seconds=0)
    arms = [client.assign("pricing", day(number)).arm for number in range(3)]
    monkeypatch.setattr(assigning, "GRACE_SECONDS", 0.01)
    link.open.clear()
    # Each of these returns while its request still hangs.
    assert [client.assign("pricing", day(n % 3)).arm for n in range(30)] == arms * 10
    wait_until(lambda: link.requests == 6)
    # Nor does a later check wait out the grace, now that the server is known to be slow.
    monkeypatch.setattr(assigning, "GRACE_SECONDS", 60)
    client._calls._doubt("pricing")
    assert next(client._calls.assign("pricing", day(0))).wait < 30
    link.open.set()
    wait_until(lambda: client.assign("pricing", day(1)).source == "server")


def test_a_frozen_server_does_not_hold_up_the_async_client(server):
    async def run():
        async with AsyncClient(server.url, cache_seconds=0, assign_timeout=600) as client:
            first = await client.assign("pricing")
            with socket.create_server(("127.0.0.1", 0)) as deaf:
                client._http.base_url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
                return first, await asyncio.wait_for(client.assign("pricing"), 60)

    server.client.create(settings())
    first, later = asyncio.run(run())
    assert (later.arm, later.source) == (first.arm, "cache")


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (502, b'{"title": "Bad Gateway"}'),
        (503, b'{"detail": {"code": 7}}'),
        (504, b"[]"),
        (503, b"<html>"),
        (200, b"<html>Sign in</html>"),
    ],
)
def test_whatever_a_gateway_answers_is_an_outage(linked, pauses, status, body):
    link, connect = linked
    headers = {"Content-Type": "application/problem+json"}
    link.faults = [httpx.Response(status, headers=headers, content=body) for _ in range(2)]
    assert connect().assign("pricing").source == "fallback"


def test_a_revoked_key_raises_though_the_arm_is_known(server, linked):
    client = linked[1](cache_seconds=0)
    client.assign("pricing")
    server.new_key()
    with pytest.raises(UnauthorizedError):
        client.assign("pricing")


@pytest.fixture
def hourly(server, linked, pauses, monkeypatch):
    """A client that has fetched the coming periods, and a way to cut it off and move its clock."""
    link, connect = linked
    arms = ["flat", "surge", "auction"]
    server.client.create({"id": "fast", "steps": 24, "period": "1h", "carryover": 0, "arms": arms})
    client = connect(cache_seconds=0)
    first = client.assign("fast")
    wait_until(lambda: client._calls._outlooks["fast", None].coming)

    def in_outage_at(moment):
        link.faults = ["refused"] * 4
        clock = SimpleNamespace(time=moment.timestamp, monotonic=time.monotonic)
        monkeypatch.setattr(assigning, "time", clock)
        return client.assign("fast")

    return client, first, in_outage_at


def test_the_client_switches_on_time_through_an_outage(server, hourly):
    _, first, in_outage_at = hourly
    periods = server.client.schedule("fast", first.day, first.day + timedelta(1)).periods
    coming = [period for period in periods if period.starts_at >= first.ends_at]
    assert len({period.arm for period in coming}) == 3
    for period in coming:
        for moment in (period.starts_at, period.ends_at - timedelta(seconds=1)):
            arm = in_outage_at(moment)
            assert (arm.arm, arm.day, arm.ends_at) == (period.arm, period.day, period.ends_at)
            assert (arm.source, arm.enrolled) == ("cache", True)
    beyond = in_outage_at(coming[-1].ends_at)
    assert (beyond.arm, beyond.source, beyond.day) == ("flat", "fallback", first.day + timedelta(2))


@pytest.mark.parametrize(("serve", "source"), [(None, "fallback"), ("auction", "cache")])
def test_a_stop_voids_the_periods_kept_and_a_rollout_outlasts_an_outage(
    server, hourly, serve, source
):
    client, first, in_outage_at = hourly
    server.client.stop("fast", immediate=True, serve=serve)
    assert not client.assign("fast").enrolled
    for hours in (2, 3, 4, 100):
        later = in_outage_at(first.ends_at + timedelta(hours=hours))
        assert (later.arm, later.enrolled) == (serve or "flat", False)
    assert later.source == source


def test_only_the_present_of_an_experiment_with_fixed_shares_is_drawn_ahead(server, linked):
    link, connect = linked
    server.client.create({"id": "fast", "steps": 24, "period": "2h", "carryover": 0})
    client, noon = connect(cache_seconds=600), datetime(2026, 1, 5, 12, tzinfo=UTC)
    client.assign("pricing")
    arms = [client.assign("fast", at=noon + timedelta(minutes=n)) for n in (0, 119, 120)]
    assert [arm.source for arm in arms] == ["server", "cache", "server"]
    assert link.requests == 3
    assert [len(server.client.ledger(name)) for name in ("pricing", "fast")] == [1, 1]


def test_a_timestamp_is_read_by_the_markets_clock(server):
    client, zone = server.client, "America/New_York"
    client.create(settings(timezone=zone, day_starts_at="04:00"))
    client.create({"id": "fast", "steps": 24, "period": "1h", "carryover": 0, "timezone": zone})
    for when, number in [
        ("2026-01-05", 0),
        (pd.Timestamp("2026-01-05"), 0),
        (pd.Timestamp("2026-01-05", tz="UTC"), 0),
        (pd.Timestamp("2026-01-06 03:00").to_datetime64(), 0),
        (pd.Timestamp("2026-01-06 08:59", tz="UTC"), 0),
        (pd.Timestamp("2026-01-06 04:00"), 1),
    ]:
        assert client.assign("pricing", when).day == day(number)
        assert client.stored_day("pricing", when).day == day(number)
    for hour in pd.date_range("2026-01-05 23:00", periods=2, freq="h", tz=zone):
        assert client.assign("fast", hour).starts_at == hour
        assert client.assign("fast", at=hour.tz_localize(None)).starts_at == hour
    with pytest.raises(InvalidError, match="no date"):
        client.assign("pricing", pd.NaT)


def test_a_frozen_server_holds_up_a_time_without_a_zone_only_once(linked, pauses):
    link, connect = linked
    client, noon = connect(cache_seconds=0), pd.Timestamp(day(0)) + pd.Timedelta(hours=12)
    link.faults += ["refused"]
    assert client.assign("pricing", at=noon).source == "fallback"
    link.open.clear()
    # Each of these returns while the one request behind them still hangs.
    assert {client.assign("pricing", at=noon).source for _ in range(30)} == {"fallback"}
    wait_until(lambda: link.requests == 2)
    link.open.set()
    wait_until(lambda: client.assign("pricing", at=noon).source == "server")
