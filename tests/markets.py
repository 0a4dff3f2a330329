"""Made-up days for the service's tests, and checks on what a database holds."""

from contextlib import closing
from datetime import date, timedelta

import numpy as np

from dayflip.experiments import stored
from dayflip.experiments.rules.corrections import relearned
from dayflip.storage.database import Database

START = date(2026, 1, 5)


def day(number):
    return START + timedelta(number)


def columns(number, action=0, steps=4):
    """The same for the same arguments. Treatment adds 2, and noise."""
    rng = np.random.default_rng(number + 1000)
    drivers = rng.integers(20, 30, steps).astype(float)
    reward = 10 + 2 * action + 0.1 * drivers + (1 + 2 * action) * rng.normal(size=steps)
    return {"reward": reward.tolist(), "drivers": drivers.tolist()}


def settings(name="pricing", **more):
    return {"id": name, "steps": 4, "state": ["drivers"], "seed": 7, **more}


def play(client, numbers, name="pricing", market=None):
    """Assign and observe these days, and give their actions."""
    actions = []
    for number in numbers:
        actions.append(client.assign(name, day(number), {"drivers": 25}, market).action)
        client.observe(name, day(number), columns(number, actions[-1]), market)
    return actions


def stored_and_rebuilt(database_url, name="pricing", market="default"):
    """A market's running statistics as stored, and as a serial pass over its raw days gives."""
    with closing(Database(database_url)) as database, stored.reading(database, name) as store:
        rebuilt = relearned(store.experiment, store.days([market]).values())
        return store.markets([market])[market].learned, rebuilt


def assert_problem(reply, status, field=None, says=""):
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    problem = reply.json()
    assert problem["status"] == status
    assert says in problem["detail"]
    if field:
        assert problem["field"] == field
