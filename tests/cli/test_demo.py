import os
import re
import socket
import subprocess
import sys

import httpx
import pytest
from click.testing import CliRunner

from dayflip.cli import demo
from dayflip.cli.main import main
from tests.cli.test_simulate import shown
from tests.servers import free_port


def test_the_demo_plays_stays_up_and_leaves_nothing_behind(tmp_path):
    port, scratch = free_port(), tmp_path / "scratch"
    scratch.mkdir()
    own = {"DAYFLIP_DATABASE_URL": f"sqlite:///{tmp_path}/real.db", "DAYFLIP_KEY": "another"}
    with subprocess.Popen(
        [sys.executable, "-m", "dayflip", "demo", "--fast", "--port", str(port)],
        env=os.environ | own | {"TMPDIR": str(scratch)},
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            lines = []
            for line in process.stdout:
                lines.append(line)
                if line.startswith("Ctrl-C"):
                    break
            url = f"http://127.0.0.1:{port}/ate?experiment=dispatch"
            served = httpx.get(url, trust_env=False).json()
            links = re.findall(r"http://[^\s,']+", "".join(lines))
            assert {httpx.get(link, trust_env=False).status_code for link in links} == {200}
        finally:
            process.terminate()
    figures = shown("".join(lines))
    assert figures["Estimate"][0] == f"{served['estimate']:+.2f}"
    for estimate, truth in zip(figures["Estimate"][:3], figures["Truth"], strict=False):
        assert float(estimate) == pytest.approx(float(truth.split()[0]), abs=1.5)
    verdicts = dict(line.split(": ")[:2] for line in lines if re.match("(hourly|daily): ", line))
    assert (verdicts["hourly"], verdicts["daily"]) == ("Ship", "Keep going")
    assert float(figures["Chance of treatment next"][1]) == pytest.approx(0.8, abs=0.08)
    assert process.returncode == 0
    assert list(tmp_path.rglob("*")) == [scratch]
    with pytest.raises(httpx.ConnectError):
        httpx.get(url, trust_env=False)


def test_a_port_that_is_taken(monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        taken = listener.getsockname()[1]
        monkeypatch.setattr(demo, "USUAL_PORT", taken)
        chosen = demo._free_port(None)
        assert chosen != taken
        assert f"Port {taken} is taken, so this demo uses {chosen}" in capsys.readouterr().out
        result = CliRunner().invoke(main, ["demo", "--port", str(taken)])
    assert result.exit_code == 1
    assert "leave --port out" in result.output
