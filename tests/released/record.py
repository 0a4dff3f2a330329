"""Writes this folder's dumps and answers. Run it with the release itself installed.

python -m tests.released.record
"""

import json
import sqlite3
import subprocess
import tempfile
from contextlib import closing

from tests.released.script import FOLDER, answers, begin, go_on
from tests.servers import Postgres, ThreadServer, postgres_programs


def dump_sqlite(url):
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
        return "\n".join(connection.iterdump()) + "\n"


def dump_postgres(url):
    command = [postgres_programs() / "pg_dump", "--inserts", "--no-owner", url]
    lines = subprocess.check_output(command, text=True).splitlines()
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "\\")))


def record(kind, url, dump):
    with closing(ThreadServer(url)) as server:
        begin(server.http)
        stored = answers(server.http)
        (FOLDER / f"{kind}.sql").write_text(dump(url))
        return {"stored": stored, "later": go_on(server.http)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(Postgres()) as postgres:
        expected = record("sqlite", f"sqlite:///{folder}/released.db", dump_sqlite)
        assert record("postgres", postgres.new_database(), dump_postgres) == expected
    (FOLDER / "answers.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")
