"""Keys that are limited to named experiments."""

from contextlib import closing

import pytest
from click.testing import CliRunner

from dayflip.alerts import watching
from dayflip.api.routing import new_router
from dayflip.cli.main import main
from dayflip.storage.database import Database
from tests.alerts.receiver import Receiver
from tests.markets import assert_problem, day, play, settings
from tests.servers import LOOPBACK, ThreadServer, bearer, operations

OPEN = {"/healthz", "/readyz", "/key", "/plan", "/ope", "/analyze"}
FILTERED = {"/experiments", "/audit", "/metrics", "/alerts", "/alerts/targets"}


@pytest.fixture
def server(sqlite_url):
    """`pricing` is another team's. Requests carry a key for `mine` and `next`."""
    with closing(ThreadServer(sqlite_url, alert_networks=LOOPBACK)) as server:
        for name in ("mine", "pricing"):
            server.client.create(settings(name, markets=[{"id": f"{name} city"}]))
            play(server.client, [0], name)
        server.full = bearer(server.new_key())
        words = [
            "keys",
            "create",
            "Team",
            "--scope",
            "admin",
            "--experiment",
            "mine",
            "--experiment",
            "next",
        ]
        key = CliRunner().invoke(main, [*words, "--database-url", sqlite_url]).stdout.strip()
        server.http.headers.update(bearer(key))
        yield server


def test_a_caller_can_ask_what_its_key_may_do(server):
    own = server.http.get("/key").json()
    assert (own["scope"], own["experiments"], own["keyless"]) == ("admin", ["mine", "next"], False)
    assert own["name"].startswith("Team (")
    assert server.http.get("/key", headers=server.full).json()["experiments"] is None


def test_every_route_refuses_another_experiment(server):
    """Each is sent the example from its own spec, all of which are about `pricing`."""
    spec = server.http.get("/openapi.json").json()
    for method, path, operation in operations(spec):
        if path in OPEN or path.startswith("/alerts") or (path in FILTERED and method == "get"):
            continue
        body = operation.get("requestBody", {}).get("content", {}).get("application/json")
        example = None
        if body:
            reference = body["schema"].get("anyOf", [body["schema"]])[0]["$ref"]
            example = spec["components"]["schemas"][reference.split("/")[-1]]["examples"][0]
        query = {"experiment": "pricing"} if path == "/ate" else None
        reply = server.http.request(method, path, json=example, params=query)
        assert_problem(reply, 403, says="mine, next")
    chunked = iter([b'{"experiment": "pricing"}'])
    assert_problem(server.http.post("/assign", content=chunked), 403)
    assert server.http.get("/experiments/pricing", headers=server.full).json()["version"] == 2


def test_its_own_experiments_work_and_lists_show_only_them(server):
    http = server.http
    assert http.post("/experiments", json=settings("next")).status_code == 201
    assert http.post("/assign", json={"experiment": "mine", "day": str(day(1))}).is_success
    assert http.post("/ofrep/v1/evaluate/flags/mine").is_success
    with closing(Receiver()) as receiver, closing(Database(server.database_url)) as database:
        target = {"name": "Everything", "url": receiver.url}
        theirs = http.post("/alerts/targets", json=target, headers=server.full).json()["id"]
        ours = http.post("/alerts/targets", json=target | {"name": "Ours"}).json()
        for name in ("mine", "pricing"):
            assert http.post(f"/experiments/{name}/stop", headers=server.full).is_success
        while watching.check_next(database):
            pass
        for refused in (
            http.post("/alerts/targets", json=target | {"experiments": ["mine", "pricing"]}),
            http.post(f"/alerts/targets/{theirs}/test"),
            http.delete(f"/alerts/targets/{theirs}"),
            http.get("/alerts?experiment=pricing"),
            http.get("/audit?experiment=pricing"),
        ):
            assert_problem(refused, 403)
    assert [one["id"] for one in http.get("/alerts/targets").json()["targets"]] == [ours["id"]]
    for path in FILTERED - {"/alerts/targets"}:
        assert "pricing" in http.get(path, headers=server.full).text
        assert "pricing" not in http.get(path).text
        assert "mine" in http.get(path).text
    assert http.get("/experiments").json()["total"] == 2
    assert "create_key" not in http.get("/audit").text


def test_no_reply_names_an_overlapping_experiment_of_another_team(server):
    http, full, ours = server.http, server.full, "/experiments/next"
    market, other = {"markets": [{"id": "mine city"}]}, "(another experiment)"
    assert http.post("/experiments", json=settings("rival", **market), headers=full).is_success
    assert http.post("/experiments/rival/copy", json={"id": "next"}, headers=full).is_success
    days = {"from": str(day(0)), "to": str(day(15))}
    for name in ("rival", "next"):
        assert http.post(f"/experiments/{name}/schedule", json=days, headers=full).is_success
    reports = [{"day": str(day(n)), "trajectory": {"reward": [n % 5] * 4}} for n in range(16)]
    assert http.post(f"{ours}/observe", json={"days": reports}).is_success
    reads = [ours, "/experiments?results=true", "/ate?experiment=next", "/audit?experiment=next"]
    # The full key goes first, so that a remembered reply would give the name away.
    assert all("rival" in http.get(path, headers=full).text for path in reads)
    assert http.get(ours).json()["overlaps"] == [other, "mine"]
    assert other in [one["experiment"] for one in http.get(reads[2]).json()["overlaps"]]
    reads += [f"{ours}/report"]
    replies = [http.get(path) for path in reads]
    replies += [http.patch(ours, json={"owner": "us", "reason": "Ours"})]
    replies += [http.post(f"{ours}/{verb}") for verb in ("stop", "archive", "unarchive")]
    assert http.delete(f"{ours}?confirm=next").is_success
    alone = {"exclusive": True}
    clashes = [http.patch("/experiments/mine", json=alone | {"reason": "Ours"})]
    assert http.post("/experiments/mine/stop").is_success
    clashes += [
        http.post("/experiments", json=settings("next", **market, **alone)),
        http.post("/experiments/mine/copy", json={"id": "next"} | alone),
    ]
    for clash in clashes:
        assert_problem(clash, 409, says=other)
    replies += [http.post("/experiments/mine/copy", json={"id": "next"}), http.get("/audit")]
    assert "A copy of 'mine'" in replies[-1].text
    assert all(reply.is_success and "rival" not in reply.text for reply in replies)


def test_a_new_route_cannot_forget_the_caller():
    async def careless():
        return {}

    with pytest.raises(TypeError, match="must take a `caller`"):
        new_router("new").get("/new")(careless)
