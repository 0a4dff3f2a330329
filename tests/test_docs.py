"""The manual's examples, run page by page. A shell example fenced as `sh` is not run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(page):
    return [block for block in FENCE.findall(page.read_text()) if block[0] in ("python", "bash")]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, server, tmp_path):
    """One Python process serves the page, so that a later block sees an earlier one's names."""
    script = "\n".join(
        code if language == "python" else f"_run(['bash', '-euo', 'pipefail', '-c', {code!r}])"
        for language, code in examples(page)
    )
    # The manual's plain `curl` shows a reader the text of an error. Here an error must fail.
    (tmp_path / ".curlrc").write_text("fail\nsilent\nshow-error\n")
    environment = os.environ | {
        "CURL_HOME": str(tmp_path),
        "DAYFLIP_URL": server.url,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    }
    done = subprocess.run(
        [sys.executable, "-c", f"from subprocess import check_call as _run\n{script}"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        if not path.exists() or (anchor and anchor not in anchors(path)):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", FENCE.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
