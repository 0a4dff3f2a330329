import pytest
import sqlalchemy as sa

from dayflip.errors import ConflictError, InvalidError, NotFoundError
from dayflip.experiments import assigning, lifecycle, reading
from dayflip.experiments.config import Config
from dayflip.experiments.observing import Observation, Report, record, record_each
from dayflip.experiments.rules.observing import Batch
from tests.markets import columns, day, settings, stored_and_rebuilt


@pytest.fixture
def commits(database):
    """With four days assigned in each of two experiments."""
    for name in "ab":
        lifecycle.create(database, Config(**settings(name)), "test")
        assigning.assign(database, name, {("default", day(number)): None for number in range(4)})
    made = []
    sa.event.listen(database.engine, "commit", made.append)
    return made


def call(name, number, **changes):
    return Observation(name, Report(day(number), columns(number) | changes), "test")


def test_observations_share_one_commit(database, database_url, commits):
    receipts = record_each(database, [call("b", 0), call("a", 0), call("b", 1)])
    assert [(one.experiment, one.version) for one in receipts] == [("b", 2), ("a", 2), ("b", 3)]
    assert len(commits) == 1
    stored, rebuilt = stored_and_rebuilt(database_url, "b")
    assert (stored.flat() == rebuilt.flat()).all()
    assert sum(arm.days for arm in stored.arms) == 2


def test_more_markets_take_no_more_statements_and_each_gets_its_own_day(database, database_url):
    ids = [f"m{number}" for number in range(6)]
    lifecycle.create(database, Config(**settings(markets=[{"id": one} for one in ids])), "test")
    assigning.schedule(database, "pricing", day(0), day(1))
    sent, counts = [], []
    sa.event.listen(database.engine, "before_execute", lambda *given: sent.append(given[1]))
    for number, some in enumerate([ids[:2], ids]):
        reports = [Report(day(number), columns(10 * number + n), m) for n, m in enumerate(some)]
        receipts = record_each(database, [Observation("pricing", one, "test") for one in reports])
        counts.append(len(sent))
    assert counts[1] == 2 * counts[0]
    assert [one.version for one in receipts] == list(range(4, 10))
    for report in reports:
        found = reading.stored_day(database, "pricing", report.market, report.day)
        assert (found.version, found.trajectory["reward"]) == (9, list(report.columns["reward"]))
        stored, rebuilt = stored_and_rebuilt(database_url, market=report.market)
        assert (stored.flat() == rebuilt.flat()).all()


@pytest.mark.parametrize(
    ("odd", "error"),
    [
        (call("a", 0), None),
        (call("a", 0, reward=[0] * 4), ConflictError),
        (call("a", 2, reward=[0]), InvalidError),
        (call("absent", 0), NotFoundError),
    ],
)
def test_a_repeat_or_a_refusal_leaves_the_others_as_they_would_be(database, commits, odd, error):
    first, outcome, last = record_each(database, [call("a", 0), odd, call("a", 1)])
    assert isinstance(outcome, error) if error else outcome.unchanged == 1
    assert (first.stored, first.version, last.stored, last.version) == (1, 2, 1, 3)
    assert reading.experiment(database, "a").version == 3


def test_a_large_revision_checks_again_only_the_market_that_changed_meanwhile(
    database, database_url, monkeypatch
):
    ids = [f"m{number}" for number in range(12)]
    lifecycle.create(database, Config(**settings(markets=[{"id": one} for one in ids])), "test")
    assigning.schedule(database, "pricing", day(0), day(10))

    def reports(shift):
        return [Report(day(n), columns(n + shift), one) for one in ids for n in range(10)]

    record(database, "pricing", reports(0), "test")
    check, checked = Batch.check, []

    def interrupted(batch, store):
        checked.append(batch.unchecked(store))
        change = check(batch, store)
        if len(checked) == 1:
            record(database, "pricing", [Report(day(10), columns(10), "m3")], "test")
        return change

    monkeypatch.setattr(Batch, "check", interrupted)
    assert record(database, "pricing", reports(50), "test", revise=True).revised == 120
    assert checked == [ids, ["m3"], ["m3"]]
    stored, rebuilt = stored_and_rebuilt(database_url, market="m3")
    assert (stored.flat() == rebuilt.flat()).all()
    assert sum(arm.days for arm in stored.arms) == 11
    trail = reading.audit_trail(database, "pricing", 0, 1)
    assert (trail.total, trail.entries[0].detail) == (13, f"days: 10, from {day(0)} to {day(9)}")
