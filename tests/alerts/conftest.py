from contextlib import closing

import pytest

from dayflip.alerts import delivery, watching
from dayflip.api import background
from tests.alerts.receiver import Receiver
from tests.servers import LOOPBACK, ThreadServer


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture
def alerting(monkeypatch):
    """`alerting(database_url)` is a server that may send to loopback, and hardly waits."""
    monkeypatch.setattr(background, "POLL", 0.05)
    monkeypatch.setattr(delivery, "FIRST_WAIT", 0.01)
    monkeypatch.setattr(watching, "REST", 0)
    return lambda url: closing(ThreadServer(url, watch=True, alert_networks=LOOPBACK))
