"""The arm as a flag, read by OpenFeature's own provider."""

from datetime import UTC, datetime

import pytest
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import FlagNotFoundError, OpenFeatureError
from openfeature.flag_evaluation import Reason

from tests.markets import day, settings


@pytest.fixture
def provider(server):
    provider = OFREPProvider(server.url)
    provider.session.trust_env = False
    with provider.session:
        yield provider


def evaluate(provider, name, **attributes):
    return provider.resolve_string_details(name, "unset", EvaluationContext("rider", attributes))


@pytest.mark.parametrize("name", ["pricing", "<b>x</b>"])
def test_the_flag_is_the_days_arm(server, provider, name):
    server.client.create(settings(name, markets=[{"id": "nyc"}, {"id": "sf"}]))
    flags = [evaluate(provider, name, market="sf", day=str(day(n)), plan="gold") for n in (0, 1)]
    assert [flag.value for flag in flags] == [row.arm for row in server.client.ledger(name, "sf")]
    assert {flag.value for flag in flags} == {"control", "treatment"}
    assert (flags[0].reason, flags[0].flag_metadata["probability"]) == (Reason.SPLIT, 0.5)
    server.client.stop(name, immediate=True)
    flag = evaluate(provider, name, market="nyc")
    assert (flag.value, flag.reason) == ("control", Reason.DISABLED)


def test_errors_are_the_protocols(server, provider):
    server.client.create(settings())
    with pytest.raises(FlagNotFoundError):
        evaluate(provider, "other")
    for context in ({"dayflip_market": "la"}, {"day": "soon"}):
        with pytest.raises(OpenFeatureError) as caught:
            evaluate(provider, "pricing", **context)
        assert caught.value.error_code.value == "INVALID_CONTEXT"


def test_it_takes_a_key(server, provider):
    server.client.create(settings())
    key = server.new_key("write")
    with pytest.raises(OpenFeatureError):
        evaluate(provider, "pricing")
    provider.headers_factory = lambda: {"Authorization": f"Bearer {key}"}
    assert evaluate(provider, "pricing").reason == Reason.SPLIT


def post(server, context, name="pricing", **options):
    return server.http.post(
        f"/ofrep/v1/evaluate/flags/{name}", json={"context": context}, **options
    )


@pytest.mark.parametrize(
    "context",
    [
        {"state": "CA", "market": "US", "at": "home"},
        {"state": {"code": "CA"}, "market": 840, "day": "Monday"},
        {"state": None, "market": "", "day": 17},
        None,
    ],
)
def test_attributes_meant_for_other_flags_are_ignored(server, context):
    server.client.create(settings())
    flag = post(server, context).json()
    assert flag["value"] == server.client.assign("pricing").arm
    assert flag["metadata"]["day"] == str(datetime.now(UTC).date())


def test_a_timestamp_means_the_markets_day_that_holds_it(server):
    server.client.create(settings(timezone="America/New_York"))
    for text in (
        "2026-01-06T03:00:00.000Z",
        "2026-01-05 00:30:00",
        "2026-01-06T04:00+01:00[Europe/Paris]",
        1767668400,
        1767668400000,
    ):
        assert post(server, {"day": text}).json()["metadata"]["day"] == "2026-01-05", text
    for text in ("2026-01-06T25:00", "06/01/2026", "9999-12-31T23:59:59-12:00"):
        assert post(server, {"day": text}).json()["errorCode"] == "INVALID_CONTEXT"


def test_prefixed_attributes_win_and_the_declared_state_is_heeded(server):
    markets = [{"id": "nyc"}, {"id": "sf"}]
    server.client.create(settings(markets=markets, design="nmdp"))
    state = {"drivers": 25, "code": "CA"}
    assert post(server, {"market": "US", "state": state}).status_code == 400
    assert post(server, {"dayflip_market": "sf", "state": "CA"}).status_code == 400
    flag = post(server, {"market": "US", "dayflip_market": "sf", "state": state}).json()
    assert flag["metadata"]["market"] == "sf"


def test_a_malformed_body_gets_the_protocols_400(server):
    server.client.create(settings())
    bodies = {b"{": "PARSE_ERROR", b"[]": "PARSE_ERROR", b'{"context": 1}': "INVALID_CONTEXT"}
    for body, code in bodies.items():
        reply = server.http.post("/ofrep/v1/evaluate/flags/pricing", content=body)
        assert (reply.status_code, reply.json()["key"], reply.json()["errorCode"]) == (
            400,
            "pricing",
            code,
        )
    assert post(server, {}, "x" * 101).json()["errorCode"] == "FLAG_NOT_FOUND"


@pytest.mark.parametrize("period", ["6h", "1d", "2d"])
def test_every_period_gives_the_schedules_arms_and_then_the_rollout(server, provider, period):
    arms = ["old", "new", "bold"]
    server.client.create(settings(period=period, carryover="0", arms=arms))
    dates = {"from": str(day(0)), "to": str(day(5))}
    periods = server.http.post("/experiments/pricing/schedule", json=dates).json()["periods"]
    flags = [evaluate(provider, "pricing", at=one["starts_at"]) for one in periods]
    assert [(flag.value, flag.flag_metadata["ends_at"]) for flag in flags] == [
        (one["arm"], one["ends_at"]) for one in periods
    ]
    assert {flag.value for flag in flags} == set(arms)
    today = str(datetime.now(UTC).date())
    assert evaluate(provider, "pricing", day=today).value == evaluate(provider, "pricing").value
    for serve, reason in {"bold": Reason.STATIC, "old": Reason.DISABLED}.items():
        server.http.post("/experiments/pricing/stop", json={"immediate": True, "serve": serve})
        flag = evaluate(provider, "pricing")
        assert (flag.value, flag.reason) == (serve, reason)
