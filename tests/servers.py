"""Real servers for the tests: dayflip in a thread or a process, and Postgres."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from contextlib import closing, suppress
from ipaddress import ip_network
from pathlib import Path

import httpx
import psycopg
import pytest
import uvicorn

from dayflip.api.app import create_app
from dayflip.api.server import http_config
from dayflip.client import Client
from dayflip.settings import ServerSettings
from dayflip.storage import keys
from dayflip.storage.database import Database
from dayflip.storage.schema import migrate

LOOPBACK = (ip_network("127.0.0.0/8"),)


def require(found, lack):
    """Skip a test whose program is missing, or fail it if `CI` is set."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(lack)


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def operations(spec):
    for path, methods in spec["paths"].items():
        for method, operation in methods.items():
            filled = re.sub(r"\{\w+\}", "pricing", path.replace("{day}", "2026-01-05"))
            yield method, filled, operation


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)
    return value


class Server:
    """`http` is a plain httpx client, and `client` dayflip's own, with no cache or fallback."""

    def __init__(self, database_url, port):
        self.database_url, self.port = database_url, port
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False, verify=False)
        self.client = Client(self.url, fallback=False, cache_seconds=0)

    def answers(self):
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").is_success
        return False

    def new_key(self, scope="admin", name="test", experiments=()):
        """From now on, every request needs a key."""
        with closing(Database(self.database_url)) as database:
            token = keys.create_key(database, name, scope, "test", experiments)[1]
        # The server looks again for a key that it does not know.
        self.http.get("/experiments", headers={"Authorization": f"Bearer {token}"})
        return token

    def close(self):
        self.http.close()
        self.client.close()


class ThreadServer(Server):
    """Starts in a moment, in the tests' own process."""

    def __init__(self, database_url, *, watch=False, **settings):
        with closing(Database(database_url)) as database:
            migrate(database)
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        super().__init__(database_url, listener.getsockname()[1])
        settings = ServerSettings(database_url, watch=watch, **settings)
        self.app = create_app(settings)
        self._server = uvicorn.Server(http_config(self.app, settings))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        wait_until(lambda: self._server.started)

    def close(self):
        super().close()
        self._server.should_exit = True
        self._thread.join()


class ProcessServer(Server):
    """`dayflip serve` itself. Its output goes to the file `log`."""

    def __init__(self, database_url, folder, *options, port=None):
        super().__init__(database_url, port or free_port())
        self.log = Path(folder) / f"{uuid.uuid4().hex}.log"
        command = [sys.executable, "-m", "dayflip", "serve", "--port", str(self.port), *options]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                env=os.environ | {"DAYFLIP_DATABASE_URL": database_url},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def ready(self):
        wait_until(lambda: self.answers() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def kill(self):
        """`kill -9` for the server and its workers."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def close(self):
        super().close()
        self.kill()


def postgres_programs():
    """The folder that holds initdb and pg_ctl, or None."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


class Postgres:
    """A cluster on loopback. Postgres refuses to run as root, so root runs it as nobody."""

    def __init__(self, *, fsync=False):
        """Without `fsync` it still survives its own crash, though not the machine's."""
        self.programs, self.port, self._fsync = postgres_programs(), free_port(), fsync
        self.folder = Path(tempfile.mkdtemp(prefix="dayflip-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        self.start()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c shared_buffers=32MB -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self):
        """As in a crash."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def url(self, name):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def new_database(self, options=""):
        """The URL of an empty database."""
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", "data", *arguments]
        done = subprocess.run(command, user=self._user, cwd=self.folder, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
