"""Revisions, exclusions and stops, and their record."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from dayflip.errors import InvalidError, NotFoundError
from dayflip.experiments.config import Config
from dayflip.experiments.local import LocalExperiment
from tests.markets import columns, day, play, settings, stored_and_rebuilt


def test_a_revision_gives_what_a_clean_run_gives_and_keeps_the_old_values(any_server):
    client, wrong = any_server.client, {"reward": [900, 0, None, 0], "drivers": [1, 1, 1, 1]}
    client.create(settings("mended"))
    clean = LocalExperiment(Config(**settings("mended")))
    actions = [client.assign("mended", day(number)).action for number in range(12)]
    clean.schedule(day(0), day(11))
    for number in (5, 3, 0, 1, 2, 4, *range(6, 12)):
        values = columns(number, actions[number])
        clean.observe(day(number), values)
        client.observe("mended", day(number), wrong if number == 3 else values)
    assert client.ate("mended").estimate != pytest.approx(clean.ate().estimate)
    for revised in (1, 0):
        receipt = client.observe("mended", day(3), columns(3, actions[3]), revise=True)
        assert receipt.revised == revised
    assert client.ate("mended").estimate == pytest.approx(clean.ate().estimate)
    mended = stored_and_rebuilt(any_server.database_url, "mended")[0]
    np.testing.assert_array_equal(mended.flat(), clean.snapshot().learned["default"].flat())
    [old] = client.stored_day("mended", day(3)).revisions
    assert (old.trajectory, old.replaced_by) == (wrong, "local")
    assert "revised" in client.ledger("mended")[3].flags
    trail = [(entry.action, entry.day) for entry in client.audit("mended")]
    assert trail == [("revise", day(3)), ("create", None)]


def test_an_exclusion_can_be_taken_back(any_server):
    client, url = any_server.client, any_server.database_url
    client.create(settings())
    play(client, range(12))
    before, learned = client.ate("pricing"), stored_and_rebuilt(url)[0]
    for _ in range(2):
        assert client.exclude("pricing", day(4), "An outage").excluded == "An outage"
    without = client.ate("pricing")
    assert without.days.left_out == 1
    assert without.without_exclusions.estimate == pytest.approx(before.estimate)
    assert sum(arm.days for arm in stored_and_rebuilt(url)[0].arms) == 11
    assert client.include("pricing", day(4), "Wrong day").excluded is None
    assert client.ate("pricing").estimate == pytest.approx(before.estimate)
    np.testing.assert_array_equal(stored_and_rebuilt(url)[0].flat(), learned.flat())
    trail = [(entry.action, entry.detail) for entry in client.audit("pricing")]
    assert trail == [("include", "Wrong day"), ("exclude", "An outage"), ("create", None)]
    with pytest.raises(NotFoundError):
        client.exclude("pricing", day(40), "No such day")
    with pytest.raises(InvalidError, match="reason"):
        client.exclude("pricing", day(4), " ")


@pytest.fixture
def running(any_server):
    """A client, and the days around today in an experiment whose day turns twelve hours away."""
    turned = datetime.now(UTC) - timedelta(hours=12)
    markets = [{"id": "a"}, {"id": "b"}]
    any_server.client.create(settings(day_starts_at=f"{turned:%H:%M}", markets=markets))
    return any_server.client, lambda offset: turned.date() + timedelta(offset)


def enrolled(client, market, *days):
    answers = [client.assign("pricing", when, market=market) for when in days]
    assert all(answer.enrolled or answer.arm == "control" for answer in answers)
    return [answer.enrolled for answer in answers]


def test_a_stop_applies_from_the_next_day(running):
    client, today = running
    before, _ = (client.assign("pricing", today(offset), market="a") for offset in (-1, 2))
    stopped = client.stop("pricing", reason="Done")
    assert client.stop("pricing") == stopped
    assert (stopped.stop_kind, stopped.stop_reason) == ("at_boundary", "Done")
    assert client.assign_all("pricing", today(-1))["a"].arm == before.arm
    assert enrolled(client, "a", today(-1), today(2), today(1)) == [True, False, False]
    assert enrolled(client, "b", today(-1), None, today(1)) == [False, True, False]
    assert client.observe("pricing", today(-1), columns(0), "a").stored == 1
    assert [row.cut_at for row in client.ledger("pricing")] == [None, None, 0]
    assert [entry.detail for entry in client.audit("pricing")] == ["Done", None]


@pytest.mark.parametrize("stopped_first", [False, True])
def test_an_immediate_stop_overrides_the_days_in_hand(running, stopped_first):
    client, today = running
    assert all(enrolled(client, "a", today(-1), today(0), today(1)))
    assert all(enrolled(client, "b", today(-3), today(-2)))
    arms = [row.arm for row in client.ledger("pricing")]
    if stopped_first:
        client.stop("pricing")
    client.stop("pricing", immediate=True)
    assert enrolled(client, "a", today(-1), today(0), today(1)) == [True, False, False]
    assert enrolled(client, "b", today(-3), today(-2), today(0)) == [True, False, False]
    ledger = client.ledger("pricing")
    assert [row.arm for row in ledger] == arms
    assert ["stopped" in row.flags for row in ledger] == [False, True, False, True, True]
    assert client.observe("pricing", today(0), columns(0), "a").stored == 1


def test_an_immediate_stop_leaves_a_finished_day_alone(running):
    client, today = running
    client.assign("pricing", today(-2), market="a")
    client.observe("pricing", today(-2), columns(0), "a")
    client.stop("pricing", immediate=True)
    assert enrolled(client, "a", today(-2)) == [True]
