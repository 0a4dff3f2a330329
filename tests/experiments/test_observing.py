import pytest
import sqlalchemy as sa

from dayflip.errors import ConflictError, InvalidError, NotFoundError
from dayflip.experiments import assigning, lifecycle, reading
from dayflip.experiments.config import Config
from dayflip.experiments.observing import Observation, Report, record_each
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
