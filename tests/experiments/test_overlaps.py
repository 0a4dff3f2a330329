"""Experiments that share a market."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from dayflip.errors import ConflictError
from dayflip.experiments import assigning, lifecycle, observing, overlaps, reading
from dayflip.experiments.config import Config
from tests.markets import assert_problem, day, play, settings

HOURLY = {"steps": 24, "period": "1h", "carryover": "0"}


def create(database, name, **more):
    return lifecycle.create(database, Config(**settings(name, **more)), "test")


def test_the_others_arms_are_resampled_by_instants(database):
    create(database, "ours", timezone="America/New_York", steps=12)
    create(database, "theirs", timezone="Asia/Kolkata", day_starts_at="04:00", **HOURLY)
    create(database, "elsewhere", markets=[{"id": "paris"}], **HOURLY)
    when = date(2026, 6, 10)
    assigning.schedule(database, "ours", when, when)
    for name in ("elsewhere", "theirs"):
        periods = assigning.schedule(
            database, name, when - timedelta(1), when + timedelta(1)
        ).periods
    midnight = datetime.combine(when, time(), ZoneInfo("America/New_York"))
    halves = [midnight + timedelta(minutes=30 * n) for n in range(48)]
    ran = [next(one.action for one in periods if one.starts_at <= t < one.ends_at) for t in halves]
    found = reading.snapshot(database, "ours").overlaps
    assert list(found) == ["theirs"]
    np.testing.assert_allclose(found["theirs"]["default", when], np.reshape(ran, (12, 4)).mean(1))


def test_each_is_told_of_the_other_and_a_cached_result_notices_its_draws(server):
    client = server.client
    client.create(settings())
    assert client.create(settings("matching")).overlaps == ["pricing"]
    play(client, range(16))
    assert client.ate("pricing").overlaps == []
    assert client.experiment("pricing").overlaps == ["matching"]
    server.http.post(
        "/experiments/matching/schedule", json={"from": str(day(0)), "to": str(day(15))}
    )
    assert [one.experiment for one in client.ate("pricing").overlaps] == ["matching"]
    server.http.delete("/experiments/matching?confirm=matching")
    assert client.ate("pricing").overlaps == client.experiment("pricing").overlaps == []


def test_an_overlapping_effect_is_taken_out_of_the_result(database):
    days, rng, drawn = range(28), np.random.default_rng(0), {}
    for name in ("ours", "theirs"):
        create(database, name)
        drawn[name] = np.array(
            [one.actions for one in assigning.schedule(database, name, day(0), day(27)).days]
        )
    rewards = rng.normal(100 + 4 * drawn["ours"] + 10 * drawn["theirs"])
    observing.record(
        database, "ours", [observing.Report(day(n), {"reward": rewards[n]}) for n in days], "test"
    )
    snapshot = reading.snapshot(database, "ours")
    told, untold = (one.analysis().result() for one in (snapshot, snapshot._replace(overlaps=None)))
    assert told.estimate == pytest.approx(4, abs=3 * told.se)
    assert told.se < untold.se / 3


def test_replays_of_the_same_dates_one_after_another_are_not_overlaps(database):
    def draw(name):
        create(database, name)
        assigning.schedule(database, name, day(0), day(9))

    def report(name):
        observing.record(database, name, [observing.Report(day(3), {"reward": [1] * 4})], "test")

    def analysed(*names):
        return [list(reading.snapshot(database, name).overlaps) for name in names]

    draw("abandoned")
    replays = [f"replay {number:02}" for number in range(overlaps.MAX_LISTED + 2)]
    for name in replays:
        draw(name)
        report(name)
    observing.set_excluded(database, replays[1], None, day(3), "test", excluded=True, reason="Odd")
    assert analysed(*replays[1:3], replays[-1]) == [[], [], []]
    draw("a")
    draw("b")
    assert analysed("b") == [["a"]]
    report("a")
    assert analysed("a", "b") == [["b"], ["a"]]
    listed = reading.info(database, reading.experiment(database, "b")).overlaps
    assert listed == ["a", *replays[::-1]][: overlaps.MAX_LISTED]


@pytest.mark.parametrize("rule", [{"excludes": ["second"]}, {"exclusive": True}])
def test_a_clash_is_refused_from_either_side(any_server, rule):
    client, http = any_server.client, any_server.http
    client.create(settings("first", **rule))
    with pytest.raises(ConflictError, match="'first' is running in 'default'"):
        client.create(settings("second"))
    client.create(settings("second", markets=[{"id": "paris"}]))
    both = {"reason": "Wider", "markets": [{"id": "paris"}, {"id": "default"}]}
    for name in ("first", "second"):
        assert_problem(http.patch(f"/experiments/{name}", json=both), 409, says="must not overlap")
    client.stop("first")
    assert http.patch("/experiments/second", json=both).json()["overlaps"] == []
    assert client.assign("second", market="default").enrolled


def test_a_successor_waits_for_the_last_period_of_the_one_it_excludes(server):
    client, turned = server.client, datetime.now(UTC) - timedelta(hours=12)
    clock = {"day_starts_at": f"{turned:%H:%M}"}
    client.create(settings("first", exclusive=True, **clock))
    today = client.assign("first").day
    client.stop("first")
    client.create(settings("second", **clock))
    assert [client.assign("second", today + timedelta(n)).enrolled for n in (0, 1)] == [False, True]


def test_of_rivals_created_at_once_only_one_runs(database):
    with ThreadPoolExecutor(6) as pool:
        jobs = [pool.submit(create, database, f"rival {n}", exclusive=True) for n in range(6)]
    assert sorted(type(job.exception()).__name__ for job in jobs) == ["ConflictError"] * 5 + [
        "NoneType"
    ]
