"""Two real servers on one database, one of them with two workers."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from threading import Barrier

import numpy as np
import pytest

from dayflip.client import Client
from dayflip.design.running import RunningStatistics
from dayflip.experiments.config import Config
from dayflip.experiments.reading import snapshot
from dayflip.storage import keys
from dayflip.storage.database import Database
from tests.markets import columns, day, play, settings, stored_and_rebuilt
from tests.servers import ProcessServer


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def replicas(request, tmp_path_factory):
    """Started together on an empty database."""
    folder = tmp_path_factory.mktemp("replicas")
    url = f"sqlite:///{folder}/db"
    if request.param == "postgres":
        url = request.getfixturevalue("postgres").new_database()
    with ExitStack() as stack:
        servers = [
            stack.enter_context(
                closing(ProcessServer(url, folder, "--workers", count, "--database-timeout", "30"))
            )
            for count in "12"
        ]
        for server in servers:
            server.ready()
        key = servers[0].new_key()
        for server in servers:
            server.http.headers["Authorization"] = f"Bearer {key}"
            server.client.close()
            server.client = Client(server.url, key, fallback=False, cache_seconds=0)
        yield servers


def at_once(replicas, path, bodies):
    """Each body on a connection of its own, to the replicas in turn."""
    barrier = Barrier(len(bodies))
    headers = {"Authorization": replicas[0].http.headers["Authorization"]}

    def post(number, body):
        with closing(HTTPConnection("127.0.0.1", replicas[number % 2].port, 60)) as connection:
            connection.connect()
            barrier.wait(60)
            connection.request("POST", path, json.dumps(body), headers)
            reply = connection.getresponse()
            assert reply.status == 200
            return reply.read()

    with ThreadPoolExecutor(len(bodies)) as pool:
        return list(pool.map(post, range(len(bodies)), bodies))


def test_replicas_that_start_together_migrate_once(replicas):
    assert sum(server.log.read_text().count('"migrated"') for server in replicas) == 1


def test_simultaneous_first_calls_get_one_answer(replicas):
    client = replicas[0].client
    client.create(settings("race", design="nmdp", seed=None))
    play(client, range(10), "race")
    # Under nmdp each of these states would give its own σ, so a second draw would show.
    asked = {"experiment": "race", "day": str(day(10))}
    bodies = [asked | {"state": {"drivers": number / 4}} for number in range(200)]
    assert len(set(at_once(replicas, "/assign", bodies))) == 1
    assert client.ate("race", min_version=21).version == 21
    assert len(client.ledger("race")) == 11


def test_simultaneous_observations_give_the_state_of_a_serial_run(replicas):
    client, config = replicas[0].client, Config(**settings("crowd"))
    client.create(config)
    actions = [client.assign("crowd", day(number)).action for number in range(40)]
    bodies = [
        {"experiment": "crowd", "day": str(day(number)), "trajectory": columns(number, action)}
        for number, action in enumerate(actions)
        for _ in range(3)
    ]
    receipts = [json.loads(reply) for reply in at_once(replicas, "/observe", bodies)]
    assert sorted(one["version"] for one in receipts if one["stored"]) == list(range(41, 81))
    kept, rebuilt = stored_and_rebuilt(replicas[0].database_url, "crowd")
    np.testing.assert_array_equal(kept.flat(), rebuilt.flat())
    serial = RunningStatistics.empty(config)
    with closing(Database(replicas[0].database_url)) as database:
        for one in sorted(snapshot(database, "crowd").days, key=lambda one: one.day):
            serial = serial.add(config, one)
    np.testing.assert_allclose(kept.flat(), serial.flat(), rtol=1e-9, atol=1e-9)


def test_observations_of_many_experiments_in_any_order_do_not_deadlock(replicas):
    client, places = replicas[0].client, [(f"mixed{e}", n) for e in range(8) for n in range(15)]
    for name, number in places:
        if not number:
            client.create(settings(name))
        client.assign(name, day(number))
    np.random.default_rng(0).shuffle(places)
    bodies = [{"experiment": e, "day": str(day(n)), "trajectory": columns(n)} for e, n in places]
    receipts = [json.loads(reply) for reply in at_once(replicas, "/observe", bodies)]
    assert [one["experiment"] for one in receipts] == [name for name, _ in places]
    assert sorted(one["version"] for one in receipts) == sorted([*range(16, 31)] * 8)


def test_a_result_is_fresh_where_it_was_written_and_elsewhere_on_request(replicas):
    here, there = (server.client for server in replicas)
    here.create(settings("fresh"))
    for number in range(5):
        here.assign("fresh", day(number))
        here.ate("fresh"), there.ate("fresh")
        version = here.observe("fresh", day(number), columns(number)).version
        assert here.ate("fresh").version == version
        assert there.ate("fresh", min_version=version).version == version


def test_a_client_reads_its_own_writes_from_any_worker(replicas):
    client = replicas[1].client
    client.create(settings("own"))
    # A new connection for each request, which either worker may take.
    client._http.headers["Connection"] = "close"
    for number in range(10):
        play(client, [number], "own")
        assert client.ate("own").version == 2 * number + 2


def test_a_stop_a_revoked_key_and_a_new_day_reach_every_replica_within_a_second(replicas):
    here, there = replicas
    here.client.create(settings("urgent"))
    with closing(Database(here.database_url)) as database:
        key, token = keys.create_key(database, "doomed", "read", "test")
        doomed = {"Authorization": f"Bearer {token}"}
        assert there.http.get("/metrics", headers=doomed).is_success
        assert there.client.assign("urgent", day(0)).enrolled
        assert there.client.ate("urgent").version == 1
        here.client.stop("urgent", immediate=True)
        keys.revoke_key(database, key.id, "test")
    time.sleep(1)
    assert there.http.get("/metrics", headers=doomed).status_code == 401
    assert not there.client.assign("urgent", day(0)).enrolled
    assert there.client.ate("urgent").version == 2


def test_metrics_cover_all_of_a_servers_workers(replicas):
    replicas[0].client.create(settings("counted"))
    at_once(replicas, "/experiments/counted/stop", [{}] * 40)
    labels = 'method="POST",route="/experiments/{id}/stop",status="200"'
    assert (
        f"dayflip_request_seconds_count{{{labels}}} 20.0" in replicas[1].http.get("/metrics").text
    )
