import importlib.util
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Call a copy of run.py, and return the Python commands that it would have run."""
    (tmp_path / "pyproject.toml").write_text("one")
    (tmp_path / "run.py").write_text((Path(__file__).parents[1] / "run.py").read_text())
    spec = importlib.util.spec_from_file_location("run", tmp_path / "run.py")
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")

    def call(*words, fail=None):
        ran = []

        def run(command, **options):
            ran.append(f"pip {command[-1]}" if command[2] == "pip" else command[2])
            script.SCRIPTS.mkdir(parents=True, exist_ok=True)
            for program in ("python", "pip"):
                (script.SCRIPTS / program).touch(0o755)
            return subprocess.CompletedProcess(command, command[2] == fail)

        monkeypatch.setattr(script.subprocess, "run", run)
        monkeypatch.setattr(script.os, "execv", lambda _, command: ran.append(command[2:]))
        script.main(list(words))
        return ran

    return call


def test_it_installs_once_and_again_when_the_project_changes(launch, tmp_path):
    assert launch("demo", "--fast") == ["venv", "pip .", ["dayflip", "demo", "--fast"]]
    assert launch("serve") == [["dayflip", "serve"]]
    assert launch("test", "-k", "x") == ["pip .[dev]", ["pytest", "-n", "auto", "-k", "x"]]
    assert launch("demo") == [["dayflip", "demo"]]
    (tmp_path / "pyproject.toml").write_text("two")
    assert launch("demo") == ["pip .[dev]", ["dayflip", "demo"]]


def test_a_failed_install_is_tried_again(launch):
    with pytest.raises(SystemExit, match="run this again"):
        launch("demo", fail="pip")
    assert launch("demo") == ["pip .", ["dayflip", "demo"]]
