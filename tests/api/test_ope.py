import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from dayflip import ope
from dayflip.api import ope as route
from dayflip.errors import TooLargeError
from tests.markets import day, settings
from tests.ope.reference import World, ragged
from tests.servers import ThreadServer

WORLD = World(1, stop=0.2)
BODY = ragged(WORLD.log(80)) | {"target": WORLD.target.tolist()}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with closing(ThreadServer(f"sqlite:///{tmp_path_factory.mktemp('ope')}/db")) as server:
        yield server


def test_the_route_gives_what_python_gives(shared):
    reply = shared.http.post("/ope", json=BODY | {"gamma": 1, "level": 0.9})
    assert reply.json() == ope.evaluate(**BODY, level=0.9).to_dict()
    route.OpeReply.model_validate(reply.json())


@pytest.mark.parametrize("baseline", ["logged", WORLD.other.tolist()])
def test_a_baseline_adds_the_difference(shared, baseline):
    body = BODY | {"baseline": baseline, "estimators": ["tmis"]}
    assert shared.http.post("/ope", json=body).json() == ope.compare(**body).to_dict()


def test_the_example_of_the_spec_is_answered(shared):
    spec = shared.http.get("/openapi.json").json()["paths"]["/ope"]["post"]
    [example] = spec["requestBody"]["content"]["application/json"]["schema"]["examples"]
    assert shared.http.post("/ope", json=example).json()["episodes"] == 3


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"propensities": [[-0.7] * len(row) for row in BODY["rewards"]]}, "propensities", "log-"),
        (
            {"propensities": [[None] * len(row) for row in BODY["rewards"]]},
            "propensities",
            "absent",
        ),
        ({"target": [[[0.5, "x"]]]}, "target.0.0.1", "valid number"),
        ({"gamma": float("nan")}, "gamma", "from 0 to 1"),
        ({"estimator": "wis"}, "estimator", "not permitted"),
        ({"baseline_q": [[0, 0]]}, "baseline_q", "needs a `baseline`"),
        ({"lengths": [10**30] * 80}, "lengths", "out of range"),
        ({"states": [["\ud800"]]}, None, "JSON"),
    ],
)
def test_bad_input_gets_a_problem_document(shared, change, field, words):
    reply = shared.http.post("/ope", content=json.dumps(BODY | change))
    assert (reply.status_code, reply.json()["field"]) == (422, field)
    assert words in reply.json()["detail"]


def test_a_body_past_the_limit_is_pointed_to_the_command_line(shared):
    reply = shared.http.post("/ope", content=b" " * (route.MAX_BODY + 1))
    assert reply.status_code == 413
    assert "command line" in reply.json()["detail"]


@pytest.mark.parametrize("limit", ["MAX_ARRAYS", "MAX_STEPS", "MAX_EPISODE", "MAX_CELLS"])
def test_a_log_past_a_limit_is_pointed_to_the_command_line(monkeypatch, limit):
    monkeypatch.setattr(route, limit, 4)
    with pytest.raises(TooLargeError, match="dayflip ope"):
        route.answer(json.dumps(BODY).encode())


def test_assign_is_answered_throughout_a_large_request(shared):
    shared.client.create(settings())
    body = json.dumps(ragged(World(2, steps=2000).log(40)) | {"target": BODY["target"]})
    sent, answered = threading.Event(), 0

    def upload():
        yield body.encode()
        sent.set()

    with ThreadPoolExecutor(1) as pool:
        large = pool.submit(shared.http.post, "/ope", content=upload())
        assert sent.wait(60)
        while not large.done():
            shared.client.assign("pricing", day(0))
            answered += 1
    assert large.result().json()["steps"] == 80_000
    # Work on the event loop would let through only the few calls made before it began.
    assert answered > 20
