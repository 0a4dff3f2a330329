"""The clients' calls, against a real server."""

import asyncio
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal
from inspect import getmembers, isfunction

import httpx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from dayflip.client import AsyncClient, Client
from dayflip.client.session import Calls
from dayflip.errors import ConflictError, InvalidError, NotFoundError, UnavailableError
from dayflip.experiments.config import Config
from tests.alerts.receiver import Receiver
from tests.markets import columns, day, play, settings
from tests.servers import LOOPBACK, ThreadServer, free_port, wait_until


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


def test_fields_that_a_newer_server_adds_are_passed_over(server, linked):
    link, connect = linked
    page = server.http.get("/experiments").json()
    (info,) = page["experiments"]
    info["markets"][0]["region"] = "north"
    link.faults = [httpx.Response(200, json=body) for body in (info, page)]
    client, expected = connect(), server.client.experiment("pricing")
    assert [client.experiment("pricing"), *client.experiments()] == [expected, expected]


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
    assert result == server.client.ate("pricing")
    assert (result.status, result.days.treatment + result.days.control) == ("ready", 8)
    assert fallback.source == "fallback"
    names = {name for name, _ in getmembers(Calls, isfunction) if not name.startswith("_")}
    assert names <= set(vars(Client)) & set(vars(AsyncClient))


def test_the_client_loads_no_heavy_library():
    script = "import dayflip, sys; dayflip.Client(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "dayflip.client" in loaded
    assert not {"scipy", "polars", "pandas", "matplotlib", "sqlalchemy", "fastapi"} & set(loaded)


def test_a_socks_proxy_is_used_and_its_failure_is_an_outage(monkeypatch):
    """The proxy answers its greeting with nonsense, so it is never asked for a host."""
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)

    def greet():
        with proxy.accept()[0] as connection:
            version = connection.recv(16)[0]
            connection.sendall(b"nonsense")
        return version

    with socket.create_server(("127.0.0.1", 0)) as proxy, ThreadPoolExecutor(1) as pool:
        proxy.settimeout(60)
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.getsockname()[1]}")
        # A URL on this machine is normally kept from the proxy.
        monkeypatch.setattr("dayflip.client.session.is_loopback", lambda host: False)
        greeted, url = pool.submit(greet), f"http://127.0.0.1:{free_port()}"
        with Client(url, retries=0) as client:
            assert client.assign("pricing").source == "fallback"
        assert greeted.result() == 5
    monkeypatch.setenv("ALL_PROXY", "socks4://user:secret@127.0.0.1:1")
    with pytest.raises(InvalidError, match="ALL_PROXY") as caught:
        Client(url)
    assert "secret" not in str(caught.value)


def rows(numbers, zone=None):
    times = pd.date_range(day(numbers[0]), periods=4 * len(numbers), freq="6h", tz=zone)
    return pd.concat([pd.DataFrame(columns(number)) for number in numbers]).set_axis(times)


def test_frames_are_taken_wherever_days_are(server):
    client, zone = server.client, "Asia/Tokyo"
    client.create(settings(timezone=zone))
    assert client.add_history("pricing", rows(range(-4, -2), zone).tz_convert("UTC")).history == 2
    earlier = rows(range(-2, 0)).iloc[::-1]
    assert client.add_history("pricing", earlier.groupby(earlier.index.normalize())).stored == 2
    for number, frame in enumerate(
        [
            rows([0]).iloc[::-1].assign(note=object()),
            pl.DataFrame(columns(1)).with_columns(city=pl.lit("Tokyo"), date=day(1)),
            pa.table(columns(2)),
        ]
    ):
        arm = client.assign("pricing", day(number)).arm
        assert client.observe("pricing", day(number), frame, arm=arm).stored == 1
    client.assign_all("pricing", pd.Timestamp(day(3)))
    client.observe_all("pricing", day(3), rows([3]))
    for number in range(-4, 4):
        assert client.stored_day("pricing", day(number)).trajectory == columns(number)

    client.assign("pricing", day(4))
    with pytest.raises(InvalidError, match="not on 2026-01-09 alone"):
        client.observe("pricing", day(4), rows([3, 4]))
    assert client.stored_day("pricing", day(4)).trajectory is None
    client.observe("pricing", day(4), rows([4]).iloc[[0, 1, 3]])
    assert client.stored_day("pricing", day(4)).trajectory["reward"][2] is None

    exported = client.export_days("pricing", "trajectories")
    assert client.import_days("pricing", exported).unchanged == 9
    assert client.export_days("pricing")["day"].to_list() == [day(n) for n in range(5)]
    renamed = rows([-5]).rename(columns={"drivers": "fleet"})
    assert client.import_days("pricing", renamed, column={"drivers": "fleet"}).stored == 1


def test_a_days_frame_is_placed_by_its_times_and_checked_against_its_day(server):
    client, both = server.client, [{"id": "a"}, {"id": "b"}]
    shape = {"steps": 4, "day_starts_at": "06:00", "covariates": ["wet"], "markets": both}
    client.create({"id": "x", **shape})
    hours = pd.DataFrame({"hour": [0, 6, 18], "Reward": [4, 1, 3], "wet": ["no", "yes", "no"]})
    timed = hours.drop(columns="hour").set_axis(
        pd.to_timedelta([24, 6, 18], "h") + pd.Timestamp(day(0))
    )
    client.assign_all("x", day(0))
    with pytest.raises(InvalidError, match="not on 2026-01-05 alone"):
        client.observe_all("x", day(0), {"a": hours, "b": timed.shift(freq="D")})
    client.observe_all("x", day(0), {"a": hours, "b": timed})
    for market in "ab":
        stored = client.stored_day("x", day(0), market).trajectory
        assert stored == {"reward": [1, None, 3, 4], "wet": [1, None, 0, 0]}

    plain = pd.DataFrame({"reward": [Decimal(1)] * 4, "wet": 0})
    with pytest.raises(InvalidError, match="not on 2026-01-04"):
        client.add_history("x", {day(-1): plain.assign(date=day(-2))}, "a")
    with pytest.raises(InvalidError, match="history, which is all under control"):
        client.add_history("x", {day(-1): plain.assign(treated=[0, 1, 0, 0])}, "a")
    assert client.add_history("x", {day(-1): plain.to_dict("list")}, "a").stored == 1


def test_a_plan_is_made_from_a_frame(server):
    plan = server.client.plan(rows(range(40)), lift="30%", covariates=["drivers"], runs=10)
    assert (plan.lift, plan.first) == (0.3, day(0))


def test_an_experiment_is_amended_copied_rolled_out_and_deleted(server):
    client = server.client
    client.create(settings(arms=["flat", "surge"]))
    client.add_history("pricing", [(day(-9), columns(-9))])
    assert client.withdraw("pricing", day(-9), "A test row").day == day(-9)
    play(client, range(2))
    amended = client.amend("pricing", "Watch supply", metrics=[{"id": "drivers"}])
    assert (amended.metrics[0].id, amended.amendments[0].reason) == ("drivers", "Watch supply")
    assert client.copy("pricing", "again", planned_days=14).arms == ["flat", "surge"]
    client.stop("pricing", immediate=True, serve="surge")
    assert client.assign("pricing").arm == "surge"
    client.stop("pricing", serve="flat")
    assert client.assign("pricing").arm == "flat"
    assert client.archive("pricing").archived_at
    assert [[one.id for one in client.experiments(archived=a)] for a in (0, 1)] == [
        ["again"],
        ["pricing"],
    ]
    assert not client.unarchive("pricing").archived_at
    with pytest.raises(ConflictError, match="confirm"):
        client.delete("pricing")
    client.delete("pricing", confirm="pricing")
    with pytest.raises(NotFoundError):
        client.assign("pricing")
    assert client.key_info().keyless


def test_alert_targets_are_added_tried_and_removed(sqlite_url):
    server = ThreadServer(sqlite_url, watch=True, alert_networks=LOOPBACK)
    with closing(server), closing(Receiver()) as receiver:
        client = server.client
        target = client.add_alert_target("On call", receiver.url, events=["experiment.stopped"])
        assert [one.id for one in client.alert_targets()] == [target.id]
        assert client.try_alert_target(target.id).delivered
        client.create(settings())
        client.stop("pricing")
        assert wait_until(lambda: client.alerts("pricing"))[0].type == "experiment.stopped"
        client.remove_alert_target(target.id)
        assert client.alert_targets() == []
