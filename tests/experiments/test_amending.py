"""Amendments, copies, archives and deletions, over HTTP."""

import numpy as np
import pytest

from dayflip.errors import ConflictError, NotFoundError
from tests.markets import assert_problem, columns, day, play, settings

WAIT = {"id": "wait", "direction": "lower", "margin": 0.1}


def amend(server, name="pricing", **changes):
    return server.http.patch(f"/experiments/{name}", json={"reason": "Because", **changes})


def history(client, name="pricing", market=None):
    client.add_history(name, [(day(n), columns(n)) for n in range(-5, 0)], market)


def test_anything_may_change_before_the_first_draw(any_server):
    client = any_server.client
    client.create(settings(markets=[{"id": "a"}, {"id": "typo"}]))
    history(client, market="a")
    history(client, market="typo")
    changes = {"arms": ["old", "b", "c"], "period": "6h", "carryover": "0", "design": "mdp"}
    info = amend(
        any_server, **changes, state=[], covariates=["rain", "drivers"], markets=[{"id": "a"}]
    )
    assert info.json().items() >= changes.items()
    assert client.stored_day("pricing", day(-1)).trajectory == columns(-1) | {"rain": [None] * 4}
    [note] = amend(any_server, steps=8).json()["amendments"][1:]
    assert note["changes"][-1] == "Withdrew 5 days of history that no longer fit."
    assert (
        client.stored_day("pricing", day(-1)).revisions[0].trajectory["reward"]
        == columns(-1)["reward"]
    )
    assert client.assign("pricing").arm in changes["arms"]
    result = client.ate("pricing")
    assert (result.days.history, result.amendments) == (0, [])


@pytest.mark.parametrize(
    ("changes", "status", "says"),
    [
        ({"period": "2d", "carryover": "0"}, 409, "fixed by the first draw"),
        ({"seed": 7}, 409, "fixed by the first draw"),
        ({"arms": ["control", "other"]}, 409, "fixed by the first draw"),
        ({"metrics": []}, 409, "cannot be removed"),
        ({"metrics": [WAIT | {"column": "reward"}]}, 409, "other columns"),
        ({"markets": [{"id": "new"}]}, 409, "has been assigned days"),
        ({"markets": [{"id": "default", "timezone": "Asia/Tokyo"}]}, 409, "change its clock"),
        ({"planned_days": 6}, 409, "can only grow"),
        ({"dropped": ["treatment"]}, 422, "leave the baseline and one other"),
        ({"earlier_planned_days": [9]}, 422, "cannot be amended"),
        ({"id": "other"}, 422, "cannot be amended"),
        ({"steps": None}, 422, "steps"),
        ({"min_efect": 0.1}, 422, "min_efect"),
        ({"min_effect": 0.1, "reason": " "}, 422, "reason"),
    ],
)
def test_a_refused_amendment_changes_nothing(server, changes, status, says):
    server.client.create(settings(metrics=[WAIT], planned_days=10))
    play(server.client, [0])
    before = server.client.experiment("pricing")
    assert_problem(amend(server, **changes), status, says=says)
    assert server.client.experiment("pricing") == before


def test_the_result_owns_up_to_amendments_and_the_draws_stay(any_server):
    client = any_server.client
    client.create(settings(metrics=[WAIT], planned_days=8))
    amend(any_server, planned_days=10)
    actions = play(client, range(11))
    markets = [{"id": "new"}, {"id": "default"}]
    changes = {"metrics": [WAIT | {"margin": 0.2}], "markets": markets, "carryover": "1h"}
    info = amend(any_server, **changes, planned_days=20).json()
    assert info["earlier_planned_days"] == [10]
    assert amend(any_server, **changes).json()["version"] == info["version"]
    assert amend(any_server, owner="Pricing team").json()["owner"] == "Pricing team"
    assert play(client, range(11), market="default") == actions
    play(client, [11], market="new")
    [note] = client.ate("pricing").amendments
    assert (note.reason, note.actor) == ("Because", "local")
    assert set(note.changes) == {
        "Changed carryover from none to 1h.",
        "Added the market 'new'.",
        "Changed the margin of 'wait' from 0.1 to 0.2.",
        "Changed planned_days from 10 to 20.",
    }
    assert [entry.action for entry in client.audit("pricing")] == ["amend"] * 3 + ["create"]


def test_a_later_metric_is_backfilled(any_server):
    client = any_server.client
    client.create(settings(metrics=[WAIT]))
    actions = play(client, range(8))
    amend(any_server, metrics=[{"id": "tips"}, WAIT]).raise_for_status()
    assert client.ate("pricing").metrics[0].status == "collecting"
    for number, action in enumerate(actions):
        old, tips = columns(number, action), {"tips": np.full(4, 1 + 3.0 * action)}
        sent = tips if number % 2 else old | tips
        assert client.observe("pricing", day(number), sent).backfilled == 1
        assert client.observe("pricing", day(number), old).unchanged == 1
    assert client.ate("pricing").metrics[0].estimate == pytest.approx(3)
    stored = client.stored_day("pricing", day(1))
    assert (stored.trajectory["reward"], stored.revisions) == (columns(1, actions[1])["reward"], [])
    with pytest.raises(ConflictError, match="revise"):
        client.observe("pricing", day(1), {"tips": [0, 0, 0, 0]})


def test_a_copy_has_the_settings_and_history_but_its_own_draws(any_server):
    client, http = any_server.client, any_server.http
    client.create(settings(description="Surge at 1.2×"))
    history(client)
    actions = play(client, range(30))
    made = http.post("/experiments/pricing/copy", json={"id": "again", "burn_in": 40})
    assert made.status_code == 201
    assert (made.json()["description"], made.json()["burn_in"]) == ("Surge at 1.2×", 40)
    assert (client.ate("again").days.history, client.ledger("again")) == (5, [])
    assert [client.assign("again", day(n)).action for n in range(60)][:30] != actions
    assert_problem(http.post("/experiments/pricing/copy", json={"id": "again"}), 409, "id")


def test_archiving_and_searching(any_server):
    client, http = any_server.client, any_server.http

    def listed(**query):
        return [one["id"] for one in http.get("/experiments", params=query).json()["experiments"]]

    for name in ("Surge_1", "surge-2"):
        client.create(settings(name))
    assert (listed(search="SURGE"), listed(search="e_")) == (["surge-2", "Surge_1"], ["Surge_1"])
    assert_problem(http.post("/experiments/surge-2/archive"), 409, says="stop it")
    client.stop("surge-2")
    assert http.post("/experiments/surge-2/archive").json()["archived_at"]
    assert (listed(), listed(archived=True)) == (["Surge_1"], ["surge-2"])
    http.post("/experiments/surge-2/unarchive")
    assert len(listed()) == 2


def test_a_deleted_experiment_leaves_only_its_audit_trail(any_server):
    client, http = any_server.client, any_server.http
    client.create(settings())
    play(client, range(8))
    client.observe("pricing", day(0), columns(99), revise=True)
    assert client.ate("pricing").status == "ready"
    for query in ("", "?confirm=true"):
        assert_problem(http.delete(f"/experiments/pricing{query}"), 409, "confirm", "8 days")
    assert http.delete("/experiments/pricing?confirm=pricing").status_code == 204
    with pytest.raises(NotFoundError):
        client.assign("pricing", day(0))
    assert [entry.action for entry in client.audit("pricing")] == ["delete", "revise", "create"]
    # Neither the server's caches nor the client's `min_version` take the new one for the old.
    client.create(settings(arms=["a", "b"]))
    assert client.ate("pricing").status == "collecting"
    assert client.assign("pricing", day(0)).arm in "ab"
    client.create(settings("empty"))
    assert http.delete("/experiments/empty").status_code == 204


def test_a_duration_written_another_way_is_no_amendment(server):
    server.client.create(settings(period="6h", carryover="0"))
    server.client.assign("pricing")
    assert amend(server, period="360m", carryover="0h").json()["amendments"] == []


def test_callers_that_name_no_market_outlive_the_adding_of_one(server):
    client = server.client
    client.create(settings(markets=[{"id": "paris"}]))
    play(client, [0])
    amend(server, markets=[{"id": "lyon"}, {"id": "paris"}])
    play(client, [1])
    assert [row.market for row in client.ledger("pricing")] == ["paris"] * 2
    for said, meant in (None, "paris"), ("FR", "paris"), ("lyon", "lyon"):
        body = {"context": {"market": said}}
        flag = server.http.post("/ofrep/v1/evaluate/flags/pricing", json=body).json()
        assert flag["metadata"]["market"] == meant
    assert_problem(amend(server, default_market="nice"), 422, says="one of the `markets`")
