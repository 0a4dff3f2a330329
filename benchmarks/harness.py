"""Servers on loopback for the benchmarks, their use of the machine, and the load sent to them."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import sqlalchemy as sa
import uvicorn
from fastapi import FastAPI

from dayflip.api.bodies import AssignBody, ObserveBody
from dayflip.storage.database import Database

CONNECTIONS = 16


class Process:
    def __init__(self, pid):
        self.pid, self.proc = pid, Path(f"/proc/{pid}")

    def children(self):
        listed = " ".join(path.read_text() for path in self.proc.glob("task/*/children"))
        return [Process(int(pid)) for pid in listed.split()]

    def cpu_seconds(self):
        # The id of the process's clock, as clock_getcpuclockid makes it.
        return time.clock_gettime(~self.pid << 3 | 2)

    def peak_megabytes(self):
        """0 once it has ended."""
        found = re.search(r"VmHWM:\s*(\d+)", (self.proc / "status").read_text())
        return int(found[1]) * 1024 / 1e6 if found else 0

    def forget_peak(self):
        (self.proc / "clear_refs").write_text("5")


class Server(Process):
    def __init__(self, process, port):
        super().__init__(process.pid)
        self.process, self.port = process, port

    def cpu_seconds_with_callers(self):
        """Its own, its helper process's, and those of the commands that have ended."""
        return sum(os.times()[2:4]) + sum(one.cpu_seconds() for one in [self, *self.children()])

    @contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    async def send(self, requests, connections=1):
        """Each request's seconds. Bare sockets, so that the client is not what is measured."""
        waiting, seconds = iter(requests), []

        async def caller():
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            for request in waiting:
                started = time.perf_counter()
                writer.write(request)
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(head.split(b"length: ")[1].split()[0]))
                assert head.startswith(b"HTTP/1.1 200"), body
                seconds.append(time.perf_counter() - started)
            writer.close()

        await asyncio.gather(*(caller() for _ in range(connections)))
        return seconds

    async def rates(self, requests):
        """Requests a second, and for each second of the server's CPU, which other load spares."""
        cpu, started = self.cpu_seconds(), time.perf_counter()
        await self.send(requests, CONNECTIONS)
        return len(requests) / np.array([time.perf_counter() - started, self.cpu_seconds() - cpu])


class Receiver:
    """Takes webhooks, each after `delay` seconds, and keeps the experiment and id of each."""

    def __init__(self, delay=0):
        self.delay, self.taken = delay, []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._take, "127.0.0.1")
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/"
        return self

    async def __aexit__(self, *error):
        self._server.close()

    async def _take(self, reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError):
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = await reader.readexactly(int(head.split(b"length: ")[1].split()[0]))
            await asyncio.sleep(self.delay)
            # One whose sender has been killed meanwhile does not count.
            if not reader.at_eof():
                alert_id = head.split(b"webhook-id: ")[1].split()[0]
                self.taken.append((json.loads(body)["data"]["experiment"], alert_id))
                writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()

    async def heard_of(self, names, seconds):
        """Wait until each of these experiments has had an alert. Gives those that have not."""
        deadline = time.monotonic() + seconds
        while (
            missing := set(names) - {name for name, _ in self.taken}
        ) and time.monotonic() < deadline:
            await asyncio.sleep(0.2)
        return missing


def dayflip(url, *options):
    return _running(url, "-m", "dayflip", "serve", "--alert-network=127.0.0.1", *options, "--port")


def plain_routes(url):
    return _running(url, __file__)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _running(url, *arguments):
    """It ends with `kill -9`."""
    port = free_port()
    with subprocess.Popen(
        [sys.executable, *arguments, str(port)],
        env=os.environ | {"DAYFLIP_DATABASE_URL": url},
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield Server(process, port)
        finally:
            process.kill()


def serve_plain(url, port):
    """A route that only parses its body, and one that only commits it, as durably as dayflip."""
    app, database = FastAPI(), Database(url)
    table = sa.Table("plain", sa.MetaData(), sa.Column("body", sa.Text))
    table.create(database.engine, checkfirst=True)

    @app.post("/assign")
    async def empty(body: AssignBody):
        return {}

    @app.post("/observe")
    def insert(body: ObserveBody):
        with database.write() as connection:
            connection.execute(table.insert(), {"body": body.model_dump_json()})
        return {}

    uvicorn.run(app, port=port, log_level="error", access_log=False)


if __name__ == "__main__":
    serve_plain(os.environ["DAYFLIP_DATABASE_URL"], int(sys.argv[1]))
