"""`dayflip backup` and `dayflip restore`."""

import sqlite3
import stat
from contextlib import closing

import pytest
from click.testing import CliRunner

from dayflip.cli.main import main
from dayflip.client import Client
from tests.markets import play, settings
from tests.released.script import FOLDER
from tests.servers import ThreadServer


def run(url, *arguments, answer=None):
    return CliRunner().invoke(main, [*map(str, arguments), "--database-url", url], input=answer)


@pytest.mark.parametrize("into", ["sqlite", "postgres"])
def test_a_backup_of_a_running_server_restores_results_and_future_draws(
    any_server, into, request, tmp_path
):
    client, backup = any_server.client, tmp_path / "backups" / "100% Łódź.db"
    client.create(settings(seed=None))
    play(client, range(12))
    backup.parent.mkdir()
    assert run(any_server.database_url, "backup", backup).exit_code == 0
    assert [stat.S_IMODE(file.stat().st_mode) for file in backup.parent.iterdir()] == [0o600]
    url = f"sqlite:///{tmp_path}/restored.db"
    if into == "postgres":
        url = request.getfixturevalue("postgres").new_database()
    assert run(url, "restore", backup, "--yes").exit_code == 0
    with closing(ThreadServer(url)) as restored:
        assert restored.client.ate("pricing") == client.ate("pricing")
        assert restored.client.experiments() == client.experiments()
        assert play(restored.client, range(12, 24)) == play(client, range(12, 24))
        restored.client.stop("pricing")
        assert [entry.action for entry in restored.client.audit()] == ["stop", "restore", "create"]


def test_what_would_be_live_again_is_listed_and_must_be_confirmed(server, tmp_path):
    for name in ("kept", "since stopped", "long over", "shipped"):
        server.client.create(settings(name))
    server.client.stop("long over", immediate=True)
    server.http.post("/experiments/shipped/stop", json={"immediate": True, "serve": "treatment"})
    assert server.http.post("/experiments/shipped/archive").is_success
    kept, leaked = server.new_key(name="kept"), server.new_key(name="leaked")
    backup, url = tmp_path / "backup", f"sqlite:///{tmp_path}/restored.db"
    run(server.database_url, "backup", backup)
    for answer in (None, "\n", "n\n"):
        asked = run(url, "restore", backup, answer=answer)
        assert asked.exit_code == 1
    assert "experiment since stopped: running" in asked.output
    assert "experiment shipped: serving treatment" in asked.output
    assert "long over" not in asked.output
    [key_id] = [line.split()[1][:-1] for line in asked.output.splitlines() if "leaked" in line]
    assert "no experiment 'typo'" in run(url, "restore", backup, "--stop", "typo", "--yes").output
    done = run(url, "restore", backup, "--stop", "since stopped", "--revoke", key_id, answer="y\n")
    assert done.exit_code == 0
    assert "leaked" not in done.output
    with closing(ThreadServer(url)) as restored, Client(restored.url, kept) as client:
        assert [one.id for one in client.experiments() if one.status == "running"] == ["kept"]
        refused = restored.http.get("/key", headers={"Authorization": f"Bearer {leaked}"})
        assert "revoked" in refused.json()["detail"]


def test_nothing_is_overwritten_and_a_wrong_file_is_explained(server, tmp_path):
    server.client.create(settings())
    url, backup, other = server.database_url, tmp_path / "backup", f"sqlite:///{tmp_path}/other"
    assert "no database at" in run(other, "backup", backup).output
    assert "Cannot write" in run(url, "backup", tmp_path / "no" / "folder").output
    run(url, "backup", backup)
    assert "exists already" in run(url, "backup", backup).output
    assert "overwrites nothing" in run(url, "restore", backup, "--yes").output
    whole = backup.read_bytes()
    for content, says in {
        b"": "nothing of",
        b"x" * 999: "not a",
        whole[:9000]: "malformed",
    }.items():
        backup.write_bytes(content)
        assert says in run(other, "restore", backup, "--yes").output


def test_a_backup_before_an_upgrade_keeps_the_old_schema_and_still_restores(tmp_path, sqlite_url):
    old, backup = tmp_path / "old.db", tmp_path / "backup"
    with closing(sqlite3.connect(old)) as connection:
        connection.executescript((FOLDER / "sqlite.sql").read_text())
    assert run(f"sqlite:///{old}", "backup", backup).exit_code == 0
    contents = []
    for path in (old, backup):
        with closing(sqlite3.connect(path)) as connection:
            contents.append(
                sorted(row for row in connection.iterdump() if row.startswith("INSERT"))
            )
    assert contents[0] == contents[1]
    assert run(sqlite_url, "restore", backup, "--yes").exit_code == 0
    with closing(ThreadServer(sqlite_url)) as restored:
        assert restored.client.ate("tmdp").status == "ready"
