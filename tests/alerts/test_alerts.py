"""From a write to a webhook, with nobody reading /ate."""

import threading
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families
from standardwebhooks import Webhook, WebhookVerificationError

from dayflip.alerts import delivery, watching
from dayflip.alerts.standing import Standing, events_between
from dayflip.storage import queries, standings
from dayflip.storage.database import Database
from tests.alerts.receiver import GUARDED, Receiver, run_days
from tests.markets import assert_problem, day, settings
from tests.servers import wait_until


def add_target(server, url, **more):
    reply = server.http.post("/alerts/targets", json={"name": "On call", "url": url, **more})
    assert reply.status_code == 201, reply.text
    return reply.json()


def settled(server, count):
    def alerts():
        found = server.http.get("/alerts").json()["alerts"]
        return sum(one["status"] != "pending" for one in found) >= count and found

    return wait_until(alerts)


def gauges(server):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


def create_and_stop(server, name):
    server.client.create(settings(name))
    server.client.stop(name, reason="Enough.")


def test_harm_is_signed_sent_and_shown_in_metrics(alerting, database_url, receiver):
    with alerting(database_url) as server:
        secret = add_target(server, receiver.url)["secret"]
        server.client.create({"id": "pricing", **GUARDED})
        run_days(server.client, "pricing", 40)
        [failed] = wait_until(lambda: receiver.of_type("guardrail.failed"))
        [verdict] = wait_until(lambda: receiver.of_type("verdict.changed"))
        assert (failed["arm"], failed["metric"]) == ("treatment", "wait")
        assert (verdict["previous_action"], verdict["action"]) == ("keep_going", "do_not_ship")
        assert verdict["text"] == server.client.ate("pricing").verdict.sentence
        assert server.client.experiment("pricing").status == "running"
        shown = gauges(server)
        assert shown["dayflip_verdict", "do_not_ship", "pricing"] == 1
        assert shown["dayflip_guardrail", "treatment", "pricing", "wait", "failed"] == 1
        assert shown["dayflip_overdue_days", "pricing"] == 0
    for _, headers, body in receiver.received:
        assert Webhook(secret).verify(body, headers)["data"]["experiment"] == "pricing"
        with pytest.raises(WebhookVerificationError):
            Webhook(secret).verify(body.replace(b"pricing", b"another"), headers)


def test_stop_on_harm(alerting, sqlite_url, receiver):
    with alerting(sqlite_url) as server:
        add_target(server, receiver.url, events=["experiment.stopped"])
        for name, harmful in {"safe": (), "harmful": (1,)}.items():
            server.client.create({"id": name, "stop_on_harm": True, **GUARDED})
            run_days(server.client, name, 40, harmful)
        [stopped] = wait_until(lambda: receiver.of_type("experiment.stopped"))
        assert stopped["experiment"] == "harmful"
        assert "wait" in stopped["reason"]
        wait_until(lambda: not server.client.assign("harmful", day(40)).enrolled)
        assert server.client.audit("harmful")[0].actor == "stop on harm"
        wait_until(
            lambda: ("dayflip_guardrail", "treatment", "safe", "wait", "passed") in gauges(server)
        )
        assert server.client.assign("safe", day(40)).enrolled
        assert len(receiver.received) == 1
        unguarded = settings("unguarded", stop_on_harm=True)
        assert_problem(server.http.post("/experiments", json=unguarded), 422, says="guardrail")


def test_of_several_arms_only_the_harmful_one_is_dropped(alerting, sqlite_url):
    with alerting(sqlite_url) as server:
        arms = ["old", "safe", "bold"]
        server.client.create({"id": "pricing", "stop_on_harm": True, "arms": arms, **GUARDED})
        run_days(server.client, "pricing", 60, harmful=(2,))
        assert wait_until(lambda: server.client.experiment("pricing").dropped) == ["bold"]
        assert server.client.experiment("pricing").status == "running"


def test_days_that_fall_overdue_with_no_write_are_noticed(server, monkeypatch):
    server.client.create(settings())
    today = datetime.now(UTC).date()
    server.client.assign("pricing", today)
    server.client.stop("pricing")

    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(10)

    with closing(Database(server.database_url)) as database:
        assert [watching.check_next(database) for _ in "12"] == [True, False]
        assert gauges(server)["dayflip_overdue_days", "pricing"] == 0
        monkeypatch.setattr(watching, "datetime", Later)
        monkeypatch.setattr("dayflip.experiments.snapshot.datetime", Later)
        assert [watching.check_next(database) for _ in "12"] == [True, False]
    assert gauges(server)["dayflip_overdue_days", "pricing"] == 1


def test_only_what_is_new_is_an_event():
    def events(before, after):
        return [event.type for event in events_between(Standing(**before), Standing(**after))]

    late = {"overdue_days": 1, "last_overdue": date(2026, 1, 5), "warnings": {"overdue": "Late."}}
    assert events({}, late) == ["data.overdue"]
    assert events(late, late) == events(late, {}) == []
    assert events(late, late | {"last_overdue": date(2026, 1, 6)}) == ["data.overdue"]
    warned = {"warnings": {"wrong_arm": "On one day."}, "sentence": "Keep going."}
    assert events({}, warned) == ["warning.raised"]
    assert events(warned, {"warnings": {"wrong_arm": "On two days."}}) == []
    ship = {"action": "ship", "winner": "a"}
    assert events(ship, ship | {"winner": "b"}) == events(ship, {}) == ["verdict.changed"]


def test_slack_gets_plain_text_about_the_experiments_it_asked_for(alerting, sqlite_url, receiver):
    name = "<!channel> & co"
    with alerting(sqlite_url) as server:
        chosen = {"experiments": [name], "events": ["experiment.stopped"]}
        add_target(server, receiver.url, format="slack", **chosen)
        create_and_stop(server, "other")
        create_and_stop(server, name)
        assert len(settled(server, 1)) == 1
    [message] = receiver.received
    assert message.json["text"] == "&lt;!channel&gt; &amp; co: The experiment has stopped. Enough."
    assert message.headers["content-type"] == "application/json"


def test_retries_keep_their_id_and_end(alerting, sqlite_url, receiver, monkeypatch):
    monkeypatch.setattr(delivery, "MAX_ATTEMPTS", 3)
    statuses = iter([500, 307, 200])
    receiver.answer = lambda _: next(statuses, 404)
    with alerting(sqlite_url) as server:
        add_target(server, receiver.url, events=["experiment.stopped"])
        create_and_stop(server, "first")
        [alert] = settled(server, 1)
        assert (alert["status"], alert["attempts"], alert["error"]) == ("delivered", 3, None)
        seen = [(one.path, one.headers["webhook-id"]) for one in receiver.received]
        assert seen == [("/hook/s3cr3t", alert["id"])] * 3
        create_and_stop(server, "second")
        alert = settled(server, 2)[0]
        assert (alert["status"], alert["error"]) == ("failed", "The target answered 404.")
        assert gauges(server)["dayflip_alerts", "failed"] == 1


def test_a_target_that_hangs_holds_up_no_other(alerting, sqlite_url, receiver):
    release = threading.Event()
    with alerting(sqlite_url) as server, closing(Receiver()) as slow:
        slow.answer = lambda _: release.wait(60) and 200
        for url in (slow.url, receiver.url):
            add_target(server, url, events=["experiment.stopped"])
        for name in "abc":
            create_and_stop(server, name)
        wait_until(lambda: len(receiver.received) == 3, seconds=10)
        assert len(slow.received) == 1
        release.set()


def test_replicas_send_each_alert_once(alerting, database_url, receiver):
    with alerting(database_url) as one, alerting(database_url), alerting(database_url):
        add_target(one, receiver.url, events=["experiment.stopped"])
        names = [f"e{number}" for number in range(8)]
        for name in names:
            create_and_stop(one, name)
        assert len(settled(one, 8)) == 8
    assert sorted(data["experiment"] for data in receiver.of_type("experiment.stopped")) == names


def test_a_check_is_stored_once_and_only_with_its_alerts(any_server, monkeypatch):
    create_and_stop(any_server, "pricing")
    monkeypatch.setattr(watching, "LEASE", timedelta(0))
    with closing(Database(any_server.database_url)) as database:
        with monkeypatch.context() as patch:
            patch.setattr(queries, "insert", lambda *_: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                watching.check_next(database)
        assert watching.current(database) == {}
        now = datetime.now(UTC)
        overtaken = standings.take_next(database, now, now)
        assert watching.check_next(database)
        with database.write() as connection:
            assert not standings.replace(connection, overtaken, {"standing": "{}"})
        assert watching.current(database)["pricing"][0].stopped


def test_a_targets_life_shows_neither_its_url_nor_its_secret(alerting, sqlite_url, receiver, capfd):
    with alerting(sqlite_url) as server:
        target = add_target(server, receiver.url)
        path = f"/alerts/targets/{target['id']}"
        replies = [server.http.post(f"{path}/test")]
        assert replies[0].json() == {"delivered": True, "error": None}
        receiver.answer = lambda _: 302
        replies.append(server.http.post(f"{path}/test"))
        assert "Redirects are not followed" in replies[1].json()["error"]
        create_and_stop(server, "pricing")
        wait_until(lambda: gauges(server)["dayflip_alerts", "pending"] and receiver.received[3:])
        replies += map(server.http.get, ("/alerts", "/alerts/targets", "/audit", "/metrics"))
        replies.append(server.http.post("/alerts/targets", json={"url": "ftp://a/s3cr3t"}))
        assert server.http.delete(path).status_code == 204
        assert_problem(server.http.delete(path), 404)
        assert server.http.get("/alerts").json()["total"] == 0
    assert "s3cr3t" not in str(target)
    for text in (*capfd.readouterr(), *(reply.text for reply in replies)):
        assert "s3cr3t" not in text
        assert target["secret"] not in text
