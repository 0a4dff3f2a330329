"""The arm as a flag, read by OpenFeature's own provider."""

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
    for context in ({"market": "la"}, {"day": "soon"}):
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
