"""A webhook receiver on loopback, and an experiment that gives it something to hear."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import numpy as np

from tests.markets import day

GUARDED = {
    "steps": 1,
    "carryover": "0",
    "seed": 7,
    "metrics": [{"id": "wait", "direction": "lower", "margin": 0.05}],
}


class Received(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """`answer` takes what was received, and gives the status."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.received, self.answer = [], lambda _: 204
        self.url = f"http://127.0.0.1:{self.server_port}/hook/s3cr3t"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def of_type(self, kind):
        return [one.json["data"] for one in self.received if one.json["type"] == kind]

    def handle_error(self, request, address):
        """A sender that is killed leaves a broken connection."""

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        received = Received(self.path, headers, self.rfile.read(int(headers["content-length"])))
        self.server.received.append(received)
        self.send_response(self.server.answer(received))
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *arguments):
        pass


def run_days(client, name, count, harmful=(1,)):
    """Report `count` days at once. The `harmful` actions raise the wait by half."""
    rng, days = np.random.default_rng(0), []
    for number in range(count):
        action = client.assign(name, day(number)).action
        reward, wait = rng.normal([100, 4 + 2 * (action in harmful)], [1, 0.04])
        days.append({"day": str(day(number)), "trajectory": {"reward": [reward], "wait": [wait]}})
    client.request("POST", f"/experiments/{name}/observe", json={"days": days})
