#!/bin/sh
# Run the demo from the committed tree, installed each way that a user might: from a fresh clone,
# from a wheel and from a git URL. It downloads the dependencies, so it is not part of pytest.
set -eu
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

demo() {
    port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    "$@" demo --fast --exit --port "$port" > output
    grep -E '^\| Estimate +\| \+[0-9]' output
}

# The demo reads no page, so compare the files instead.
complete() {
    site=$(venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    diff -r -x __pycache__ clone/service/dayflip "$site/dayflip"
    diff -r -x __pycache__ clone/simulators/dayflip_sim "$site/dayflip_sim"
    diff -r -x __pycache__ clone/migrations "$site/dayflip_migrations"
}

echo "From a fresh clone"
git clone --quiet "$repository" clone
demo python3 clone/run.py

echo "From a wheel"
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1
python3 -m venv venv
venv/bin/pip wheel --no-deps --wheel-dir wheels ./clone
venv/bin/pip install --no-compile wheels/dayflip-*.whl
complete
demo venv/bin/dayflip

echo "From a git URL"
venv/bin/pip uninstall --yes dayflip
venv/bin/pip install --no-compile "git+file://$scratch/clone"
complete
demo venv/bin/dayflip
