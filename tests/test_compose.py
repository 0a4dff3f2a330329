"""No Docker engine is needed: the compose file's own commands run here, on a real Postgres."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import psycopg
import pytest
import yaml

from dayflip.client import Client
from tests.servers import free_port, wait_until

ROOT = Path(__file__).parents[1]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
def test_compose_accepts_the_file():
    subprocess.run(["docker-compose", "config", "--quiet"], cwd=ROOT, check=True)


def test_only_the_service_is_published_on_loopback_and_not_as_root():
    published = [(name, port) for name, one in SERVICES.items() for port in one.get("ports", [])]
    assert [(name, port.split(":")[0]) for name, port in published] == [("service", "127.0.0.1")]
    assert int(re.search(r"^USER (\d+)", DOCKERFILE, re.MULTILINE)[1]) > 0


def test_the_commands_make_secrets_serve_and_play_traffic(postgres, tmp_path):
    port = free_port()

    def here(text):
        for theirs, ours in {
            "$$": "$",
            "0.0.0.0": "127.0.0.1",
            "//service": "//127.0.0.1",
            "8000": str(port),
            "@database": f"@127.0.0.1:{postgres.port}",
            "/data/": f"{tmp_path}/",
            "--pace 1": "--days 8",
        }.items():
            text = text.replace(theirs, ours)
        return text

    def start(name, *command):
        own = {key: here(value) for key, value in SERVICES[name].get("environment", {}).items()}
        path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        command = [here(word) for word in command or SERVICES[name]["command"]]
        return subprocess.Popen(command, cwd=tmp_path, env=os.environ | own | {"PATH": path})

    def healthy():
        check = json.loads(re.search(r"HEALTHCHECK.*\n +CMD (.*)", DOCKERFILE)[1])
        return not subprocess.run([sys.executable, *map(here, check[1:])]).returncode

    def secrets():
        return {path.name: path.read_text() for path in tmp_path.iterdir()}

    assert start("password").wait() == 0
    # What the Postgres image does with POSTGRES_USER and POSTGRES_PASSWORD_FILE.
    settings = SERVICES["database"]["environment"]
    user = settings["POSTGRES_USER"]
    password = secrets()[Path(settings["POSTGRES_PASSWORD_FILE"]).name].strip()
    rules = postgres.folder / "data" / "pg_hba.conf"
    rules.write_text(f"host all {user} all scram-sha-256\n{rules.read_text()}")
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {user} LOGIN PASSWORD '{password}'")
        connection.execute(f"CREATE DATABASE {user} OWNER {user}")
        connection.execute("SELECT pg_reload_conf()")

    url = f"http://127.0.0.1:{port}"
    assert not healthy()
    with start("service") as service:
        try:
            wait_until(lambda: service.poll() is not None or healthy())
            # As `docker compose exec` would run it, with the service's environment alone.
            assert start("service", "dayflip", "keys", "create").wait() == 0
            assert start("traffic").wait() == 0
            assert httpx.get(f"{url}/experiments", trust_env=False).status_code == 401
            with Client(url, secrets()["admin-key"]) as client:
                assert {client.ate(name).status for name in ("dispatch", "binary")} == {"ready"}
        finally:
            service.terminate()

    before = secrets()
    assert start("password").wait() == 0
    assert secrets() == before
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
