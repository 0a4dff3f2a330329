#!/usr/bin/env python3
"""Run dayflip from a checkout, on a machine with only Python 3.11 or later.

    python3 run.py demo              the demo
    python3 run.py test [ARGS...]    the tests, on all cores; ARGS go to pytest
    python3 run.py COMMAND [ARGS...] any other dayflip command

The first run installs dayflip into .venv, and so does any run after pyproject.toml changes.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
# Before Python 3.12, `which` adds no extension to a path.
PYTHON, PIP = (str(SCRIPTS / name) + ".exe" * (os.name == "nt") for name in ("python", "pip"))
STAMP = VENV / "dayflip-installed"


def step(doing: str, command: "list[str]", advice: str) -> None:
    print(f"{doing} ...", file=sys.stderr, flush=True)
    # Standard output is kept for the command that the user asked for.
    if subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode:
        sys.exit(f"{doing} failed. {advice}")


def install(dev: bool) -> None:
    # An editable install holds the checkout's path, so a moved checkout needs a new one too.
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    usable = shutil.which(PYTHON) and shutil.which(PIP)
    installed = STAMP.read_text().split() if usable and STAMP.exists() else []
    if digest in installed and ("dev" in installed or not dev):
        return
    if not usable:
        advice = "On Debian and Ubuntu, install python3-venv first."
        step("Creating .venv", [sys.executable, "-m", "venv", str(VENV)], advice)
    dev = dev or "dev" in installed
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    step(
        "Installing dayflip into .venv (about a minute, once)",
        [*pip, "--editable", ".[dev]" if dev else "."],
        "Check pip's message above and your connection, then run this again.",
    )
    STAMP.write_text(digest + " dev" * dev)


def main(words: "list[str]") -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"dayflip needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if words in ([], ["-h"], ["--help"]):
        print(__doc__)
        return
    testing = words[0] == "test"
    install(dev=testing)
    if testing:
        os.chdir(ROOT)
    module = ["pytest", "-n", "auto", *words[1:]] if testing else ["dayflip", *words]
    os.environ["PATH"] = os.pathsep.join([str(SCRIPTS), *os.get_exec_path()])
    if os.name == "nt":
        sys.exit(subprocess.call([PYTHON, "-m", *module]))
    # Replacing this process lets Ctrl-C and SIGTERM reach the command itself.
    os.execv(PYTHON, [PYTHON, "-m", *module])


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
