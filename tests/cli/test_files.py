"""`import`, `export` and `plan`, as commands and as routes."""

import io
import json
import sys
import zipfile
from contextlib import closing
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from click.testing import CliRunner

from dayflip.cli.main import main
from tests.markets import assert_problem
from tests.servers import ThreadServer


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One for all these tests, since its process for files takes seconds to start."""
    with closing(ThreadServer(f"sqlite:///{tmp_path_factory.mktemp('files')}/db")) as server:
        yield server


@pytest.fixture
def history(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "history.csv"
    days = [date(2025, 1, 1) + timedelta(number) for number in range(40)]
    columns = {"date": days, "[b]sales": rng.normal(100, 5, 40), "mm": rng.random(40)}
    pl.DataFrame(columns).write_csv(path)
    return path


def run(*arguments, fails=False):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output


def test_a_file_goes_in_and_comes_out(server, history, tmp_path):
    name, url, out = "a/b", ("--url", server.url), tmp_path / "out.parquet"
    server.client.create({"id": name, "steps": 1, "covariates": ["rain"]})
    assert "option reward" in run("import", name, history, *url, fails=True)
    command = ("import", name, history, *url, "--reward", "[b]sales", "--column", "rain=mm")
    shown = run(*command, "--dry-run")
    assert "[b]sales as reward" in shown
    assert "nothing was stored" in shown
    assert "New: 40" in run(*command)
    assert server.client.ate(name).days.history == 40
    assert '"unchanged": 40' in run(*command, "--json")

    run("export", name, out, "--what", "trajectories", *url)
    assert pl.read_parquet(out)["rain"].to_list() == pl.read_csv(history)["mm"].to_list()
    assert "exists" in run("export", name, out, *url, fails=True)
    assert run("export", name, *url).startswith('"market","day"')
    assert "no experiment" in run("export", "other", *url, fails=True)


def test_the_command_and_the_route_give_one_plan(server, history, tmp_path):
    command = ("plan", history, "--lift", "10%", "--runs", 10)
    query = {"lift": "10%", "runs": 10}
    served = server.http.post("/plan", params=query, content=history.read_bytes()).json()
    # The server shares this process, and may log a line into the output.
    printed = run(*command, "--json")
    assert json.loads(printed[printed.index("{\n") :]) == served
    assert served["sentence"] in run(*command, "--plot", tmp_path / "plan.svg")
    assert f"{served['days_needed']} days" in (tmp_path / "plan.svg").read_text()


def test_a_bad_plan_is_refused_before_any_work(server, history):
    assert "write 3% or 0.03" in run("plan", history, "--lift", 3, fails=True)
    assert "greater than -1" in run("plan", history, "--lift", "-300%", fails=True)
    assert "requires an argument" in run("plan", history, "--reward", fails=True)
    assert "--plot" in run("plan", history, "--plot", "plan.txt", fails=True)
    assert_problem(server.http.post("/plan?lift=0", content=b"x"), 422, "lift")
    assert_problem(server.http.post("/plan"), 422, says="empty")
    days = [date(2025, 1, 1) + timedelta(number) for number in range(200)]
    year = pl.DataFrame({"date": days, "reward": 1}).write_csv()
    assert_problem(server.http.post("/plan?runs=2000", content=year), 413, says="dayflip plan")


@pytest.mark.skipif(sys.platform != "linux", reason="Memory is capped on Linux only.")
def test_a_workbook_that_hides_its_size_is_refused_and_the_server_lives(server):
    honest, hiding = io.BytesIO(), io.BytesIO()
    with xlsxwriter.Workbook(honest) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "date")
        sheet.write("AAA300000", 1)
    with zipfile.ZipFile(honest) as source, zipfile.ZipFile(hiding, "w") as copy:
        for part in source.namelist():
            copy.writestr(part, source.read(part).replace(b"A1:AAA300000", b"A1:B2"))
    assert_problem(server.http.post("/plan", content=honest.getvalue()), 413, says="AAA300000")
    assert_problem(server.http.post("/plan", content=hiding.getvalue()), 413, says="GiB")
    assert_problem(server.http.post("/plan", content=b"a,b\n"), 422, says="no rows")


def test_an_import_takes_a_key_that_may_write_and_works_on_each_database(any_server):
    any_server.client.create({"id": "x", "steps": 1})
    content = b"date,reward\n2026-01-01,1\n"
    for scope, status in (("read", 403), ("write", 200)):
        key = {"Authorization": f"Bearer {any_server.new_key(scope, scope)}"}
        reply = any_server.http.post("/experiments/x/import", content=content, headers=key)
        assert reply.status_code == status
    assert reply.json()["stored"] == 1
