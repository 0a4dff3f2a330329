"""A request that offers to upgrade the connection is served whole, as HTTP/1.1."""

import json
import re
import shutil
import socket
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.markets import day, settings
from tests.servers import ThreadServer, require

OFFER = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"


def test_javas_default_client_is_heard(server):
    require(shutil.which("javac"), "A Java development kit is not installed.")
    calls = {
        "/experiments": settings(),
        "/assign": {"experiment": "pricing", "day": str(day(0))},
        "/ofrep/v1/evaluate/flags/pricing": {"context": {"day": str(day(1))}},
        "/experiments/pricing/stop": {"immediate": True},
    }
    arguments = [word for path in calls for word in (server.url + path, json.dumps(calls[path]))]
    command = ["java", Path(__file__).with_name("Post.java"), *arguments]
    printed = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout
    created, assigned, flag, stopped = map(json.loads, printed.splitlines())
    assert (created["id"], assigned["day"]) == ("pricing", str(day(0)))
    assert flag["metadata"]["day"] == str(day(1))
    assert stopped["interrupted_at"]


def request(number, headers=OFFER, *, chunked=False):
    body = json.dumps({"experiment": "pricing", "day": str(day(number))})
    framing = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {len(body)}"
    body = f"{len(body):x}\r\n{body}\r\n0\r\n\r\n" if chunked else body
    return f"POST /assign HTTP/1.1\r\nHost: localhost\r\n{headers}{framing}\r\n\r\n{body}".encode()


@pytest.mark.parametrize("piece", [7, 10_000], ids=["trickled", "pipelined"])
def test_every_request_on_a_connection_keeps_its_own_body(server, piece):
    server.client.create(settings())
    last = "Connection: close, Upgrade\r\nUpgrade: websocket\r\n"
    sent = request(0) + request(1, "") + request(2, chunked=True) + request(3, last)
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start in range(0, len(sent), piece):
            connection.sendall(sent[start : start + piece])
            time.sleep(0.001)
        replies = connection.makefile("rb").read().decode()
    assert re.findall(r"HTTP/1.1 (\d+)", replies) == ["200"] * 4
    assert re.findall(r'"day":"(.*?)"', replies) == [str(day(number)) for number in range(4)]


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_a_reply_with_no_body_is_not_held_back(server, connection):
    reply = server.http.head("/openapi.json", headers={"Connection": connection}, timeout=5)
    assert (reply.status_code, reply.content) == (200, b"")


def test_an_idle_connection_is_closed_after_keep_alive(sqlite_url):
    with (
        closing(ThreadServer(sqlite_url, keep_alive=1)) as server,
        socket.create_connection(("127.0.0.1", server.port), timeout=4) as connection,
    ):
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert connection.makefile("rb").read().endswith(b'{"status":"ok"}')
