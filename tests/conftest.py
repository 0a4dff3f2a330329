"""Fixtures for tests that need a database or a server. The classes are in `tests.servers`."""

from contextlib import ExitStack, closing

import pytest

from dayflip.storage.database import Database
from dayflip.storage.schema import migrate
from tests.servers import Postgres, ProcessServer, ThreadServer, postgres_programs, require


@pytest.fixture(scope="session", autouse=True)
def _no_real_service():
    """A developer's own server and database are never a test's default."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("DAYFLIP_URL", "DAYFLIP_KEY", "DAYFLIP_DATABASE_URL"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def postgres():
    require(postgres_programs(), "Postgres's initdb is neither on PATH nor in /usr/lib/postgresql.")
    with closing(Postgres()) as cluster:
        yield cluster


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'dayflip.db'}"


@pytest.fixture
def postgres_url(postgres):
    url = postgres.new_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """An empty database of each kind."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def database(database_url):
    """A database of each kind, built by the migrations."""
    with closing(Database(database_url)) as database:
        migrate(database)
        yield database


@pytest.fixture
def server(sqlite_url):
    """A fresh server on SQLite, with no keys."""
    with closing(ThreadServer(sqlite_url)) as server:
        yield server


@pytest.fixture
def any_server(database_url):
    """A fresh server on each kind of database."""
    with closing(ThreadServer(database_url)) as server:
        yield server


@pytest.fixture
def spawn(tmp_path):
    """`spawn(database_url, *options).ready()` is a real `dayflip serve` process."""
    with ExitStack() as stack:

        def start(database_url, *options, port=None):
            server = ProcessServer(database_url, tmp_path, *options, port=port)
            return stack.enter_context(closing(server))

        yield start
