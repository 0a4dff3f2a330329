"""Schemathesis sends what the OpenAPI spec allows, and what it forbids, to a real server."""

import socket
import subprocess
import sys
from datetime import date, timedelta

CHECKS = (
    "not_a_server_error,status_code_conformance,"
    "content_type_conformance,response_schema_conformance"
)


def test_no_request_finds_a_500_or_an_undeclared_reply(any_server, tmp_path, monkeypatch):
    # Every made-up host of an alert target counts as loopback, and is refused without a look-up.
    resolve = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda _, *rest, **more: resolve("127.0.0.1", *rest, **more)
    )
    client = any_server.client
    client.create({"id": "pricing", "steps": 2, "state": ["drivers"], "covariates": ["rain"]})
    for number in range(10):
        day = date(2027, 1, 1) + timedelta(number)
        action = client.assign("pricing", day).action
        client.observe("pricing", day, {"reward": [number + action, 1]})
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{any_server.url}/openapi.json"]
    options = f"--checks={CHECKS} --phases=examples,fuzzing --max-examples=15 --seed=1 --no-color"
    done = subprocess.run(
        [*command, *options.split(), "--suppress-health-check=all", "--request-timeout=60"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout
