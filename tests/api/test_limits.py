"""Bad and outsize input gets a problem document, and changes nothing."""

import json
import socket
from contextlib import closing

import numpy as np
import pytest

from dayflip.api import fast_path
from tests.markets import assert_problem, columns, day, settings, stored_and_rebuilt
from tests.servers import ThreadServer

MIB = 2**20


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with closing(ThreadServer(f"sqlite:///{tmp_path_factory.mktemp('limits')}/db")) as server:
        server.client.create(settings())
        server.client.assign("pricing", day(0))
        yield server


@pytest.fixture
def http(shared):
    yield shared.http
    assert [one.version for one in shared.client.experiments()] == [1]


def observation(value):
    trajectory = f'{{"reward": [1, {value}, 3, 4]}}'
    return f'{{"experiment": "pricing", "day": "{day(0)}", "trajectory": {trajectory}}}'


@pytest.mark.parametrize("padding", [0, 20_000], ids=["shortcut", "router"])
@pytest.mark.parametrize(
    "value",
    ["NaN", "-Infinity", "1e308", "1e999", "9" * 400, '"1"', "true", "[1]"],
    ids=lambda value: value[:9],
)
def test_a_value_is_a_number_of_sane_size(http, value, padding):
    reply = http.post("/observe", content=observation(value) + " " * padding)
    assert_problem(reply, 422)
    assert reply.json()["field"].startswith("trajectory.reward")


@pytest.mark.parametrize("body", ["", "{", "[]", '{"experiment": 1, "x": 2}', observation("NaN")])
@pytest.mark.parametrize("path", ["/assign", "/observe", "/assign?a=1"])
def test_the_fast_path_and_the_router_refuse_in_the_same_words(http, path, body):
    # A chunked body takes the long way, through FastAPI.
    fast, routed = (http.post(path, content=sent) for sent in (body, iter([body.encode()])))
    assert_problem(fast, 422)
    assert fast.json() == routed.json()


@pytest.mark.parametrize("path", ["/assign", "/experiments"])
@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"\xff\xfe",
        b"[" * 5000 + b"]" * 5000,
        rb'{"id": "\ud800", "experiment": "\ud800", "steps": 1}',
        rb'{"\ud800": 1}',
        b'{"steps": ' + b"9" * 5000 + b"}",
    ],
    ids=["empty", "cut", "list", "binary", "deep", "surrogate", "surrogate key", "long integer"],
)
def test_a_body_that_is_no_json_object(http, path, body):
    assert_problem(http.post(path, content=body), 422)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"day": 0}, "day"),
        ({"day": "04/01/2027"}, "day"),
        ({"day": "9999-12-31"}, "day"),
        ({"state": {"drivers": 1e308}}, "state.drivers"),
        ({"market": "a\0"}, "market"),
        ({"colour": "red"}, "colour"),
    ],
)
def test_a_bad_assignment_names_its_field(http, change, field):
    body = {"experiment": "pricing", "day": str(day(1))} | change
    assert_problem(http.post("/assign", json=body), 422, field)


@pytest.mark.parametrize(
    "change",
    [
        {"steps": 1441},
        {"markets": [{"id": str(number)} for number in range(1001)]},
        {"covariates": [str(number) for number in range(33)]},
        {"timezone": "Mars/Olympus"},
        {"seed": "918273645"},
        {"washout": 9},
    ],
    ids=lambda change: next(iter(change)),
)
def test_bad_settings_are_named_and_the_seed_is_not_echoed(http, change):
    reply = http.post("/experiments", json=settings("new", seed=918273645) | change)
    assert_problem(reply, 422, says=next(iter(change)))
    assert "918273645" not in reply.text


def test_a_malformed_form_is_invalid_input(http):
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    assert_problem(http.post("/experiments/pricing/import", content="--b\r\nx", headers=form), 422)


def test_bad_paths_and_queries(http):
    assert_problem(http.get("/ate"), 422, "experiment")
    assert_problem(http.get("/ate?experiment=pricing&level=95"), 422, "level")
    assert_problem(http.get("/ate?experiment=pricing&market=la"), 404, "market")
    assert_problem(http.get("/ate?experiment=other"), 404, "experiment")
    assert_problem(http.get("/experiments/a%00b"), 422, "id")
    assert_problem(http.get("/experiments/pricing/days?limit=501"), 422, "limit")
    assert_problem(http.get("/nowhere"), 404)
    assert_problem(http.get("/assign"), 405)


def test_an_option_in_the_query_instead_of_the_body_is_not_ignored(http):
    history = {"days": [{"day": str(day(-1)), "trajectory": columns(0)}]}
    for reply in (
        http.post("/experiments/pricing/history?dry_run=true", json=history),
        http.post("/experiments/pricing/stop?immediate=true"),
        http.post("/observe?dry_run=true", content=observation(2)),
        http.post(f"/assign?day={day(1)}", json={"experiment": "pricing"}),
    ):
        assert_problem(reply, 422, says="JSON body")


def test_a_long_body_is_refused_before_it_is_sent(shared):
    head = f"POST /observe HTTP/1.1\r\nHost: localhost\r\nContent-Length: {2**40}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", shared.port), timeout=30) as connection:
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_each_route_has_its_limit_of_size(http):
    assert_problem(http.post("/assign", content=b" " * (MIB + 1)), 413, says="1 MiB")
    assert_problem(http.post("/observe", content=iter([b" " * MIB] * 9)), 413, says="8 MiB")
    assert_problem(http.post("/observe", content=b"[" + b"[]," * MIB + b"0]"), 413, says="arrays")
    for path in ("/observe", "/experiments"):
        assert_problem(http.post(path, json=dict.fromkeys(range(999))), 422, says="only fields")


def test_a_small_request_cannot_ask_for_much_memory(server):
    state, markets = list("abcdefgh"), [{"id": str(number)} for number in range(100)]
    wide = {"id": "wide", "steps": 1440, "state": state}
    assert_problem(server.http.post("/experiments", json=wide | {"markets": markets}), 413)
    server.client.create(wide)
    days = [{"day": str(day(number)), "trajectory": {"reward": []}} for number in range(2000)]
    assert_problem(server.http.post("/experiments/wide/history", json={"days": days}), 413, "days")


def test_large_bodies_wait_their_turn_and_small_ones_do_not(http, monkeypatch):
    monkeypatch.setattr(fast_path, "BODIES_IN_HAND", 0)
    body = json.dumps({"days": [{"day": str(day(-1)), "trajectory": columns(0)}], "dry_run": True})
    assert http.post("/experiments/pricing/history", content=body).is_success
    reply = http.post("/experiments/pricing/history", content=body + " " * 20_000)
    assert_problem(reply, 503)
    assert reply.headers["retry-after"] == "1"


@pytest.mark.parametrize("design", ["nmdp", "tmdp", "mdp"])
def test_the_most_extreme_values_allowed_leave_the_model_usable(server, design):
    client = server.client
    client.create(settings(design=design, burn_in=0))
    extremes = [1e18, -1e18, 5e-324, 0.0, 1e-160, None]
    for number in range(14):
        values = [extremes[(number + step * (number % 3)) % 6] for step in range(4)]
        answer = client.assign("pricing", day(number), {"drivers": values[0] or 0})
        assert 0.1 <= answer.probability <= 0.9
        client.observe("pricing", day(number), {"reward": values, "drivers": values[::-1]})
    assert np.isfinite(stored_and_rebuilt(server.database_url)[0].flat()).all()
    assert np.isfinite(client.ate("pricing").estimate)
