"""Orders through the commands and the routes, to a real server."""

import json
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import duckdb
import polars as pl
import pytest
from click.testing import CliRunner

from dayflip.cli.main import main
from dayflip.client import frames, steps
from dayflip.tables import parts
from tests.orders import RAIN, SETTINGS, STATED, make_orders, switchback
from tests.orders import SWITCHBACK_EVENTS as EVENTS
from tests.servers import ThreadServer

ORDERS = make_orders(a_day=600)
DAY = date(2026, 10, 25)
HOURS = pl.datetime_range(*ORDERS["requested_at"].dt.truncate("1h")[[0, -1]], "1h", eager=True)
WEATHER = pl.DataFrame({"time": HOURS, "rain": HOURS.dt.hour()})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One for all these tests, since its process for files takes seconds to start."""
    with closing(ThreadServer(f"sqlite:///{tmp_path_factory.mktemp('events')}/db")) as server:
        yield server


def run(*arguments, fails=False, **variables):
    result = CliRunner(env=variables).invoke(main, [*map(str, arguments)], catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output


def exported(server, name):
    return server.http.get(f"/experiments/{name}/export?what=trajectories").content


def test_the_command_and_the_route_store_the_same_days(server, tmp_path, monkeypatch):
    for name in ("route", "command"):
        server.client.create(SETTINGS | {"id": name, "covariates": ["rain"]})
    files = {"file": ORDERS.write_csv(), "covariate_table": WEATHER.write_csv()}
    reply = server.http.post("/experiments/route/import", files=files).json()
    assert reply["reading"]["rows"] == len(ORDERS)
    assert reply["reading"]["columns"]["revenue"] == "sum of fare where status = completed"

    monkeypatch.setattr(steps, "CELLS_A_REQUEST", 1000)
    ORDERS.write_parquet(orders := tmp_path / "orders.parquet")
    WEATHER.write_csv(weather := tmp_path / "weather.csv")
    command = ("import", "command", orders, "--url", server.url)
    assert "take it from `covariate_table`" in run(*command, fails=True)
    assert f"New: {reply['stored']};" in run(*command, "--covariate-table", weather)
    stored = server.client.stored_day("command", DAY, market="paris").trajectory
    assert stored["rain"] == [22, 23, *range(23)]

    again = server.http.post("/experiments/route/import", content=exported(server, "command"))
    assert again.json()["unchanged"] == reply["stored"]


def test_a_file_of_steps_past_the_upload_limit_is_sent_as_steps(server, tmp_path, monkeypatch):
    settings = SETTINGS | {"events": None, "metrics": [], "reward": "fare"}
    ORDERS.write_csv(orders := tmp_path / "orders.csv")
    for name in ("small", "large"):
        server.client.create(settings | {"id": name})
        assert "4,200 rows of CSV" in run(
            "import", name, orders, "--combine", "sum", "--url", server.url
        )
        monkeypatch.setattr(frames, "MAX_UPLOAD", 1000)
        monkeypatch.setattr(parts, "PART_CHARACTERS", 100_000)
    assert exported(server, "large") == exported(server, "small")


def test_sync_loads_history_then_finished_days_then_late_rows(server, warehouse):
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    orders = make_orders(today - timedelta(40), days=40, a_day=400)
    server.client.create(SETTINGS | {"id": "synced", "markets": [{"id": "paris"}, {"id": "delhi"}]})

    def until(days):
        return pl.col("requested_at") < today - timedelta(days)

    def sync(*options):
        command = ("sync", "synced", "--table", "orders", "--url", server.url, "--json", *options)
        shown = run(*command, DAYFLIP_WAREHOUSE=warehouse.url)
        # The server, in this process, logs to the same stream.
        synced = json.JSONDecoder().raw_decode(shown, shown.index("{\n"))[0]
        return [synced["imported"][count] for count in ("stored", "revised")], synced["waiting"]

    warehouse(orders.filter(until(5)))
    assert sync("--dry-run", "--history-days", 30) == ([60, 0], {})
    assert sync("--history-days", 30) == ([60, 0], {})
    assert sync() == ([0, 0], {})

    # The day five days ago was never assigned, and the warehouse is half a day behind.
    first, second, last = ((today - timedelta(back)).date() for back in (4, 3, 1))
    for day in (first, second, last):
        server.client.assign_all("synced", day)
    warehouse(orders.filter(~until(5), until(0.5)))
    assert sync() == ([6, 0], {"paris": [str(last)], "delhi": [str(last)]})

    late = orders.filter(~until(3), city="paris").head(1).with_columns(status=pl.lit("cancelled"))
    warehouse(pl.concat([late, orders.filter(~until(0.5))]))
    assert sync() == ([2, 1], {})
    assert sync() == ([0, 0], {})
    revised = server.client.stored_day("synced", second, market="paris")
    assert sum(revised.trajectory["orders"]) == sum(revised.revisions[0].trajectory["orders"]) + 1


def test_sync_takes_a_query_of_steps_and_a_table_of_covariates(server, tmp_path):
    with duckdb.connect(file := tmp_path / "w.duckdb") as connection:
        for name, frame in {"orders": ORDERS, "weather": WEATHER}.items():
            connection.from_arrow(frame.to_arrow()).create(name)
    server.client.create({"id": "steps", "steps": 24, "covariates": ["rain"]})
    query = (
        "SELECT date_trunc('hour', requested_at) AS hour, count(*) AS reward FROM orders GROUP BY 1"
    )
    options = ("--connection", f"duckdb://{file}", "--query", query, "--covariate-table", "weather")
    assert "New: 7;" in run("sync", "steps", "--url", server.url, *options)
    assert server.client.stored_day("steps", DAY).trajectory["rain"] == list(range(24))


@pytest.mark.parametrize(
    "connection",
    [
        "postgres://ann:hunter2@127.0.0.1:{port}/hunter2",
        "postgres://ann:hunter2/x@127.0.0.1:{port}/db",
        "postgres://ann@127.0.0.1:{port}/db?sslmode=hunter2&password=hunter2",
        "nothing://ann:hunter2@127.0.0.1:{port}/db",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_no_message_shows_the_password(server, postgres, connection):
    connection = connection.format(port=postgres.port)
    command = ("sync", "x", "--table", "t", "--url", server.url, "--connection", connection)
    shown = run(*command, fails=True)
    assert "onnect" in shown
    assert "hunter2" not in shown


def test_a_past_test_in_a_file_of_orders_does_not_become_history(server, tmp_path):
    server.client.create(SETTINGS | {"id": "past"})
    ORDERS.with_columns(treated=pl.col("requested_at").dt.day() % 2).write_csv(
        file := tmp_path / "o"
    )
    assert "dayflip analyze" in run("import", "past", file, "--url", server.url, fails=True)


def test_analyze_takes_orders_and_a_second_table_by_command_and_by_route(server, tmp_path):
    switchback(a_minute=0.5).write_csv(orders := tmp_path / "orders.csv")
    RAIN.write_parquet(rain := tmp_path / "rain.parquet")
    stated = STATED | {"events": json.dumps(EVENTS), "covariates": "rain"}
    flags = [part for name, value in stated.items() for part in (f"--{name}", value)]
    printed = json.loads(run("analyze", orders, *flags, "--covariate-table", rain, "--json"))
    files = {"file": orders.read_bytes(), "covariate_table": rain.read_bytes()}
    answered = server.http.post("/analyze", params=stated, files=files).json()
    assert answered["ci"] == pytest.approx(printed["ci"])
    assert answered["relative"]["ci"][0] > 0
    assert server.http.post("/analyze", params=stated, files={"x": b"a"}).json()["field"] == "file"
