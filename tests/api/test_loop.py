"""The daily loop over HTTP, on both databases."""

from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from dayflip.errors import ConflictError, InvalidError, NotFoundError
from dayflip.experiments.config import Config
from dayflip.experiments.local import LocalExperiment
from tests.markets import columns, day, play, settings, stored_and_rebuilt

CITIES = [{"id": "nyc", "timezone": "America/New_York"}, {"id": "sf"}, {"id": "dc"}]


@pytest.mark.parametrize("design", ["nmdp", "tmdp", "mdp"])
def test_the_server_gives_what_the_engine_gives_in_memory(any_server, design):
    client, config = any_server.client, Config(**settings(design=design))
    client.create(config)
    local, history = LocalExperiment(config), [(day(n), columns(n)) for n in range(-7, 0)]
    client.add_history("pricing", history)
    local.add_history(history)
    for number in range(20):
        state = {"drivers": columns(number)["drivers"][0]}
        served = client.assign("pricing", day(number), state)
        assert (
            served.model_dump(exclude={"source"}) == local.assign(day(number), state).model_dump()
        )
        client.observe("pricing", day(number), columns(number, served.action))
        local.observe(day(number), columns(number, served.action))
    assert served.phase == "adaptive"
    result, expected = client.ate("pricing"), local.ate()
    assert (result.estimate, *result.ci) == pytest.approx((expected.estimate, *expected.ci))
    assert result.online.estimate == pytest.approx(expected.online.estimate)
    assert result.version == 41
    assert client.timeline("pricing")[-1].estimate == pytest.approx(result.estimate)
    assert len(client.profiles("pricing").control) == 4
    kept, rebuilt = stored_and_rebuilt(any_server.database_url)
    np.testing.assert_array_equal(kept.flat(), rebuilt.flat())


def test_a_day_keeps_its_answer_whatever_is_learned_later(any_server):
    client = any_server.client
    client.create(settings())
    play(client, range(10))
    first = client.assign_all("pricing", day(30))
    play(client, range(10, 20))
    version = client.experiment("pricing").version
    assert client.assign_all("pricing", day(30), {"default": {"drivers": 1}}) == first
    assert client.assign("pricing", day(30)).probability == first["default"].probability
    assert client.experiment("pricing").version == version


def test_today_is_the_markets_own(server):
    zones = ["Pacific/Kiritimati", "Pacific/Pago_Pago"]
    server.client.create(settings(markets=[{"id": zone, "timezone": zone} for zone in zones]))
    before = datetime.now(UTC)
    days = {zone: server.client.assign("pricing", market=zone).day for zone in zones}
    for zone in zones:
        moments = before, datetime.now(UTC)
        assert days[zone] in [moment.astimezone(ZoneInfo(zone)).date() for moment in moments]
    assert days[zones[0]] > days[zones[1]]


def test_a_retry_changes_nothing_and_other_values_are_refused(any_server):
    client, values = any_server.client, {"reward": [1, None, 3, 4], "drivers": [1, 2, 3, 4]}
    client.create(settings())
    with pytest.raises(ConflictError, match="never assigned"):
        client.observe("pricing", day(0), values)
    client.assign("pricing", day(0))
    first = client.observe("pricing", day(0), values | {"notes": [0]}, arm="control")
    assert (first.stored, first.ignored_columns) == (1, ["notes"])
    again = client.observe("pricing", day(0), values)
    assert (again.stored, again.unchanged, again.version) == (0, 1, first.version)
    with pytest.raises(ConflictError, match="revise"):
        client.observe("pricing", day(0), values | {"reward": [1, 0, 3, 4]})
    with pytest.raises(ConflictError, match="revise"):
        client.observe("pricing", day(0), values, arm="treatment")
    stored = client.stored_day("pricing", day(0))
    assert (stored.trajectory, stored.ran) == (values, "control")
    assert client.experiment("pricing").version == first.version


def test_the_order_of_arrival_leaves_the_headline_alone(server):
    client, tidy = server.client, LocalExperiment(Config(**settings()))
    client.create(settings())
    actions = [client.assign("pricing", day(number)).action for number in range(12)]
    tidy.schedule(day(0), day(11))
    for number, late in enumerate([11, 3, 0, 7, 1, 2, 10, 9, 4, 5, 8, 6]):
        tidy.observe(day(number), columns(number, actions[number]))
        client.observe("pricing", day(late), columns(late, actions[late]))
    assert client.ate("pricing").estimate == pytest.approx(tidy.ate().estimate, rel=1e-9)


def test_days_on_which_the_clock_changes(any_server):
    client = any_server.client
    client.create({"id": "nyc", "steps": 24, "timezone": "America/New_York"})
    for when, steps in {date(2026, 3, 8): 23, date(2026, 11, 1): 25}.items():
        client.assign("nyc", when)
        client.observe("nyc", when, {"reward": np.arange(steps)})
        assert client.stored_day("nyc", when).trajectory == {"reward": list(range(steps))}
    client.assign("nyc", date(2026, 3, 9))
    with pytest.raises(InvalidError, match="24 steps"):
        client.observe("nyc", date(2026, 3, 9), {"reward": np.arange(23)})


def test_one_call_for_all_markets_equals_one_call_each(any_server):
    client, ids = any_server.client, [city["id"] for city in CITIES]
    client.create(settings("together", markets=CITIES))
    apart = LocalExperiment(Config(**settings("together", markets=CITIES)))
    for number in range(12):
        arms = client.assign_all("together", day(number), {one: {"drivers": 25} for one in ids})
        days = {market: columns(number, arms[market].action) for market in ids}
        assert client.observe_all("together", day(number), days).stored == 3
        for market in ids:
            assert apart.assign(day(number), {"drivers": 25}, market) == arms[market]
            apart.observe(day(number), days[market], market)
    assert client.ate("together").estimate == pytest.approx(apart.ate().estimate)
    assert len(client.ledger("together", "sf")) == 12


def test_a_batch_is_all_or_nothing(any_server):
    client = any_server.client
    client.create(settings(markets=CITIES, design="nmdp"))
    states = {"nyc": {"drivers": 1}, "sf": {"drivers": 2}}
    with pytest.raises(InvalidError, match="drivers"):
        client.assign_all("pricing", day(0), states)
    assert client.ledger("pricing") == []
    client.assign_all("pricing", day(0), states | {"dc": {"drivers": 3}})
    with pytest.raises(InvalidError, match="'sf'"):
        client.observe_all("pricing", day(0), {"dc": columns(0), "sf": columns(0, steps=3)})
    with pytest.raises(NotFoundError, match="no market 'la'"):
        client.observe_all("pricing", day(0), {"dc": columns(0), "la": columns(0)})
    assert client.stored_day("pricing", day(0), "dc").trajectory is None
    assert client.experiment("pricing").version == 1


def test_history(any_server):
    client, history = any_server.client, [(day(n), columns(n)) for n in range(-30, 0)]
    client.create(settings())
    body = {"days": [{"day": str(when), "trajectory": one} for when, one in history]}
    dry = any_server.http.post("/experiments/pricing/history", json=body | {"dry_run": True}).json()
    assert (dry["stored"], dry["version"]) == (30, 0)
    assert client.add_history("pricing", history).stored == 30
    client.assign("pricing", day(1))
    again = client.add_history("pricing", history)
    assert (again.unchanged, again.history, again.version) == (30, 30, 2)
    with pytest.raises(ConflictError, match="runs to"):
        client.assign("pricing", day(-40))
    with pytest.raises(ConflictError, match="never assigned"):
        client.observe("pricing", *history[0])
    for number, cause in {1: "was assigned", 2: "must precede", -1: "other values"}.items():
        with pytest.raises(ConflictError, match=cause):
            client.add_history("pricing", [(day(-50), columns(0)), (day(number), columns(99))])
    with pytest.raises(InvalidError, match="twice"):
        client.add_history("pricing", [history[0], history[0]])
    assert client.add_history("pricing", [(day(-1), columns(99))], revise=True).revised == 1
    assert client.ate("pricing").days.history == 30


def test_a_slip_in_the_year_of_history_cannot_bar_the_days_before_it(server):
    server.client.create(settings())
    with pytest.raises(InvalidError, match="Check its year"):
        server.client.add_history("pricing", [(day(n), columns(0)) for n in (-1, 36_500)])
    assert server.client.assign("pricing", day(0)).enrolled


@pytest.mark.parametrize("name", ["<b>x</b>", "=1+1", "50% a%2Fb?c#d", "東京/days", "../stop"])
def test_any_printable_name_works(any_server, name):
    client = any_server.client
    client.create(settings(name, markets=[{"id": name}, {"id": "other"}]))
    play(client, [0], name, name)
    assert client.experiment(name).id == client.ate(name, market=name).market == name
    assert client.ledger(name, name)[0].experiment == name
    assert client.exclude(name, day(0), name, name).excluded == name
    assert client.stop(name).status == "stopped"


def test_lists_are_paged(any_server):
    client, http = any_server.client, any_server.http
    markets = [{"id": f"m{number}"} for number in range(260)]
    for name in ("a", "b", "c"):
        client.create(settings(name, markets=markets if name == "a" else markets[:1]))
    with pytest.raises(ConflictError, match="exists already"):
        client.create(settings("a"))
    page = http.get("/experiments", params={"limit": 2, "results": True}).json()
    assert [one["id"] for one in page["experiments"]] == ["c", "b"]
    assert (page["total"], page["next_offset"]) == (3, 2)
    assert page["experiments"][0]["result"]["status"] == "collecting"
    client.assign_all("a", day(1))
    client.assign_all("a", day(0))
    page = http.get("/experiments/a/days").json()
    assert (len(page["days"]), page["total"], page["next_offset"]) == (500, 520, 500)
    assert [row.day for row in client.ledger("a")] == [day(0)] * 260 + [day(1)] * 260


def test_a_version_that_was_never_reached_is_refused(server):
    server.client.create(settings())
    with pytest.raises(ConflictError, match="version 0"):
        server.client.ate("pricing", min_version=1)
