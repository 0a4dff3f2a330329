"""`dayflip serve`, `migrate` and `keys`."""

import json
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from dayflip.cli.main import Commands, main
from dayflip.client import Client
from dayflip.errors import UnauthorizedError
from dayflip.experiments.config import Config
from tests.markets import play, settings
from tests.servers import wait_until


def run(url, *arguments):
    return CliRunner().invoke(main, arguments, env={"DAYFLIP_DATABASE_URL": url})


def test_migrate(database_url):
    assert "now at" in run(database_url, "migrate").output
    assert "already at" in run(database_url, "migrate").output


def test_listing_keys_makes_no_database(tmp_path):
    listing = run(f"sqlite:///{tmp_path / 'mistyped.db'}", "keys", "list")
    assert ("There is no database" in listing.output, list(tmp_path.iterdir())) == (True, [])


def test_the_life_of_a_key(any_server):
    url = any_server.database_url
    [key] = run(url, "keys", "create", "Dispatch", "--scope", "write").stdout.splitlines()
    with Client(any_server.url, key) as client:
        assert client.experiments() == []
    listing = run(url, "keys", "list").stdout
    key_id, scope, _, revoked, name = listing.splitlines()[1].split()
    assert (scope, revoked, name) == ("write", "-", "Dispatch")
    assert key not in listing
    assert run(url, "keys", "revoke", key_id).exit_code == 0
    assert "No key in use" in run(url, "keys", "revoke", key_id).stderr
    headers = {"Authorization": f"Bearer {key}"}
    wait_until(lambda: any_server.http.get("/metrics", headers=headers).status_code == 401)
    # Revoking the last key does not open the server again.
    with pytest.raises(UnauthorizedError):
        any_server.client.experiments()


def test_it_will_not_listen_beyond_loopback_without_a_key(spawn, sqlite_url):
    # An address of no machine, so that even a broken guard would expose nothing.
    server = spawn(sqlite_url, "--host", "192.0.2.1")
    assert server.process.wait(60) == 1
    assert "dayflip keys create" in server.log.read_text()


def test_seeds_and_keys_reach_no_reply_or_log(spawn, sqlite_url):
    seed, server = 918273645546, spawn(sqlite_url).ready()
    key = server.new_key(name="Analyst")
    server.http.headers["Authorization"] = f"Bearer {key}"
    bodies = [settings(seed=seed), settings(seed=seed), settings(seed=seed, steps=0)]
    replies = [server.http.post("/experiments", json=body) for body in bodies]
    assert [reply.status_code for reply in replies] == [201, 409, 422]
    with Client(server.url, key) as client:
        play(client, range(3))
    paths = "/experiments?results=true", "/experiments/pricing", "/audit", "/metrics", f"/x?k={key}"
    replies += [server.http.get(path) for path in paths]
    log = server.log.read_text()
    for text in (log, *(reply.text for reply in replies)):
        assert str(seed) not in text
        assert key not in text
    folder = Path(sqlite_url.removeprefix("sqlite:///")).parent
    assert not any(key.encode() in file.read_bytes() for file in folder.iterdir())
    created = next(event for event in map(json.loads, log.splitlines()) if "status" in event)
    assert (created["path"], created["status"]) == ("/experiments", 201)
    assert created["caller"].startswith("Analyst")


def test_bad_settings_reach_the_command_line_as_a_message():
    class Example(Commands):
        def get_command(self, ctx, cmd_name):
            return click.Command("create", callback=lambda: Config(id="a", steps=0, seed="4321"))

    done = CliRunner().invoke(Example(), ["create"])
    assert done.stderr.startswith("Error: steps: Input should be greater than or equal to 1.")
    assert "4321" not in done.stderr
