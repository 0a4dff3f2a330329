"""Keys, scopes, and a server with no keys."""

from contextlib import closing

import pytest

from dayflip.client import Client
from tests.markets import assert_problem, play, settings
from tests.servers import ThreadServer, bearer, operations


def test_once_a_key_exists_every_route_but_the_health_checks_needs_one(server):
    spec = server.http.get("/openapi.json").json()
    server.new_key()
    for method, path, operation in operations(spec):
        reply = server.http.request(method, path)
        if path in ("/healthz", "/readyz"):
            assert reply.status_code == 200
        else:
            assert_problem(reply, 401)
            assert reply.headers["www-authenticate"] == "Bearer"
            assert operation["security"] == [{"key": []}], path
    assert_problem(server.http.get("/openapi.json"), 401)
    assert_problem(server.http.get("/experiments", headers=bearer("guess")), 401, says="unknown")


@pytest.mark.parametrize(
    ("method", "path", "least"),
    [
        ("GET", "/ate?experiment=pricing", "read"),
        ("GET", "/experiments/pricing/days", "read"),
        ("GET", "/metrics", "read"),
        ("POST", "/assign", "write"),
        ("POST", "/observe", "write"),
        ("POST", "/experiments/pricing/assign", "write"),
        ("POST", "/experiments/pricing/observe", "write"),
        ("POST", "/experiments/pricing/history", "write"),
        ("POST", "/ofrep/v1/evaluate/flags/pricing", "write"),
        ("POST", "/experiments", "admin"),
        ("POST", "/experiments/pricing/stop", "admin"),
        ("POST", "/experiments/pricing/days/2026-01-05/exclude", "admin"),
        ("POST", "/experiments/pricing/days/2026-01-05/include", "admin"),
        ("GET", "/audit", "admin"),
    ],
)
def test_scopes(keyed, method, path, least):
    server, keys = keyed
    for rank, key in enumerate(keys.values()):
        # A chunked body takes the long way, through FastAPI.
        for body in (b"{}", iter([b"{}"])):
            reply = server.http.request(method, path, content=body, headers=bearer(key))
            assert reply.status_code != 401
            assert (reply.status_code == 403) == (rank < list(keys).index(least))


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with closing(ThreadServer(f"sqlite:///{tmp_path_factory.mktemp('keyed')}/db")) as server:
        yield server, {scope: server.new_key(scope) for scope in ("read", "write", "admin")}


def test_the_audit_trail_names_the_key(any_server):
    with Client(any_server.url, any_server.new_key(name="Pricing team")) as client:
        client.create(settings())
        play(client, [0])
        client.stop("pricing", immediate=True)
        trail = client.audit()
    assert [entry.action for entry in trail] == ["stop_immediately", "create", "create_key"]
    assert all(entry.actor.startswith("Pricing team (") for entry in trail[:2])


def test_without_keys_only_this_machine_and_its_own_pages_are_served(server):
    def status(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return server.http.get("/experiments", headers=named).status_code

    assert status() == status(origin=server.url) == 200
    assert status(host="localhost:1") == status(host="[::1]:1") == 200
    for host in ("example.test", "localhost.example.test", "127.0.0.1.example.test:80", ""):
        assert status(host=host) == 403
    for origin in ("http://example.test", "null", "http://127.0.0.1:1"):
        assert status(origin=origin) == 403
    # As a reverse proxy on this machine reports a caller on another.
    assert status(x_forwarded_for="192.0.2.1") == 403
    assert server.http.get("/healthz", headers={"host": "example.test"}).status_code == 200
    key = server.new_key("read")
    assert status(host="example.test", authorization=f"Bearer {key}") == 200


def test_each_key_has_its_own_rate(sqlite_url):
    with closing(ThreadServer(sqlite_url, rate_limit=3)) as server:
        eager, calm = bearer(server.new_key()), bearer(server.new_key())
        replies = [server.http.get("/metrics", headers=eager) for _ in range(30)]
        refused = next(reply for reply in replies if not reply.is_success)
        assert_problem(refused, 429, says="3 requests")
        assert refused.headers["retry-after"] == "1"
        assert server.http.get("/metrics", headers=calm).is_success


def test_a_stream_of_wrong_keys_is_slowed_and_a_right_one_is_not(server):
    key = server.new_key()
    wrong = (server.http.get("/metrics", headers=bearer("wrong")) for _ in range(500))
    assert any(reply.status_code == 429 for reply in wrong)
    assert server.http.get("/metrics", headers=bearer(key)).is_success
