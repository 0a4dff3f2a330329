"""The same orders give the same steps, wherever they are kept and however they are spelled."""

import gzip
import subprocess
import sys
from datetime import UTC, datetime

import ibis
import polars as pl
import pyarrow.parquet as pq
import pytest
import sqlglot

from dayflip.design.events import read_events, totals_of
from dayflip.design.setup import Setup
from dayflip.errors import InvalidError
from dayflip.sync.connecting import connected
from dayflip.tables import parts
from dayflip.tables.events.query import aggregation
from dayflip.tables.events.totals import Request
from dayflip.tables.layout import Layout
from dayflip.tables.sources import DATE, MARKET, Source, read_steps
from tests.orders import AUTUMN, EVENTS, SETTINGS, SPRING, assert_as_by_hand, make_orders, steps_of

ORDERS = make_orders()


def saved(path, content):
    path.write_bytes(content) if isinstance(content, bytes) else content(path)
    return path


def as_people_save_it(orders):
    spelled = orders.with_columns(
        pl.col("requested_at").dt.to_string("%d %b %Y %I:%M:%S %p UTC"),
        pl.col("city").str.to_titlecase(),
        ("$" + pl.col("fare").cast(pl.String)).fill_null("N/A").alias("fare"),
        pl.col("status") + " ",
    ).rename(lambda name: name.replace("_", " ").title())
    return f"\ufeffOrders by city\r\n\r\n{spelled.write_csv(separator=';')}".encode()


def as_spark_saves_it(path):
    table = ORDERS.to_arrow().replace_schema_metadata()
    with pq.ParquetWriter(
        path, table.schema, use_deprecated_int96_timestamps=True, store_schema=False
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"org.apache.spark.version": "4.0.0"})


SOURCES = {
    "polars": lambda folder: ORDERS,
    "pandas": lambda folder: ORDERS.to_pandas(),
    "csv": lambda folder: saved(folder / "o.csv", ORDERS.write_csv),
    "bytes": lambda folder: ORDERS.write_csv().encode(),
    "gzip": lambda folder: saved(folder / "o.gz", gzip.compress(ORDERS.write_csv().encode())),
    "messy": lambda folder: as_people_save_it(ORDERS),
    "parquet": lambda folder: saved(folder / "o[1].parquet", ORDERS.write_parquet),
    "int96": lambda folder: saved(folder / "o.parquet", as_spark_saves_it),
    "parquet of text": lambda folder: saved(folder / "o", ORDERS.cast(pl.String).write_parquet),
    "NaN": lambda folder: saved(
        folder / "o", ORDERS.with_columns(pl.col("fare").fill_null(float("nan"))).write_parquet
    ),
    "duckdb": lambda folder: ibis.memtable(ORDERS.to_arrow()),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_steps_of_a_group_by(kind, tmp_path):
    assert_as_by_hand(steps_of(SOURCES[kind](tmp_path)), ORDERS)


@pytest.mark.parametrize(("start", "hours"), [(SPRING, 23), (AUTUMN, 25)])
def test_postgres_gives_them_across_a_clock_change(warehouse, start, hours, monkeypatch):
    orders = make_orders(start)
    warehouse(orders)
    # As on a replica, where not even a temporary view can be made.
    monkeypatch.setenv("PGOPTIONS", "-c default_transaction_read_only=on")
    with connected(warehouse.url) as tables:
        for table in (
            tables.rows("public.orders", None),
            tables.rows(
                None, "SELECT * FROM orders WHERE status::text NOT LIKE 'x%' OR status IS NULL;"
            ),
        ):
            steps = steps_of(table)
            assert_as_by_hand(steps, orders)
    monkeypatch.undo()
    lengths = steps.frame.filter(pl.col(MARKET) == "paris").group_by(DATE).len()
    assert set(lengths["len"]) == {24, hours}


def test_times_without_a_zone_are_local_unless_told(warehouse):
    utc = ORDERS.with_columns(pl.col("requested_at").dt.replace_time_zone(None))
    assert_as_by_hand(steps_of(utc, file_timezone="UTC"), ORDERS)
    warehouse(ORDERS)
    query = (
        "SELECT requested_at AT TIME ZONE 'UTC' AS at, city, status, fare, wait_seconds FROM orders"
    )
    with connected(warehouse.url) as tables:
        assert_as_by_hand(steps_of(tables.rows(None, query), file_timezone="UTC"), ORDERS)
        assert (
            steps_of(tables.rows(None, query)).frame["orders"].equals(steps_of(utc).frame["orders"])
        )


@pytest.mark.parametrize("content", [as_people_save_it, lambda o: o.write_ndjson().encode()])
def test_a_large_file_is_read_in_parts(content, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PART_CHARACTERS", 30_000)
    orders = ORDERS.with_columns(note=pl.lit('Ring twice,\nsay "hello"'))
    shares = []
    source = Source(saved(tmp_path / "o", content(orders)), Layout(), progress=shares.append)
    assert_as_by_hand(read_steps(source, Setup(**SETTINGS)), ORDERS)
    assert len(shares) > 2
    assert shares == sorted(shares)


def test_an_error_in_a_later_part_names_its_row(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PART_CHARACTERS", 20_000)
    orders = ORDERS.with_columns(ORDERS["fare"].cast(pl.String).scatter(1000, "twelve"))
    with pytest.raises(InvalidError, match="Row 1002, column 'fare': 'twelve'"):
        steps_of(saved(tmp_path / "o.csv", orders.write_csv))


def test_a_duration_in_parquet_is_in_seconds(tmp_path):
    orders = ORDERS.with_columns(wait_seconds=pl.duration(seconds="wait_seconds"))
    assert_as_by_hand(steps_of(saved(tmp_path / "o", orders.write_parquet)), ORDERS)


def test_a_warehouse_leaves_out_other_markets_however_ours_is_spelled():
    orders = ORDERS.with_columns(pl.col("city").replace("paris", "New York"))
    steps = steps_of(ibis.memtable(orders.to_arrow()), settings={"markets": [{"id": "new_york"}]})
    assert steps.frame["orders"].sum() == (orders["city"] == "New York").sum()


def test_names_and_values_stay_data(warehouse):
    name, value = 'a"; DROP TABLE orders; --%s', "x' OR '1'='1\\"
    warehouse(ORDERS)
    quoted = name.replace('"', '""')
    warehouse.execute(
        f'CREATE VIEW odd AS SELECT *, status::text AS "{quoted}", 1 AS rows FROM orders'
    )
    events = {
        "none": {"count": True, "where": {name: value}},
        "done": {"sum": "rows", "where": {name: "completed"}},
    }
    settings = {"events": events, "reward": "done", "per": "none", "metrics": []}
    with connected(warehouse.url) as tables:
        steps = steps_of(tables.rows("odd", None), settings=settings)
    assert steps.frame["none"].sum() == 0
    assert steps.frame["done"].sum() == pytest.approx(
        (ORDERS["status"] == "completed").sum(), abs=5
    )
    assert any("No row passes the filters of 'none'" in note for note in steps.notes)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "trino", "databricks"])
@pytest.mark.parametrize("kind", ["timestamp", "timestamp('UTC')", "date"])
def test_the_query_compiles_for_other_warehouses(dialect, kind):
    schema = {
        "at": kind,
        "city": "string",
        "status": "string",
        "fare": "float64",
        "wait_seconds": "int32",
    }
    request = Request(
        totals_of(read_events(EVENTS), []), 1800, [], [], since=datetime(2026, 1, 1, tzinfo=UTC)
    )
    columns = {need: need.column for need in request.needs}
    query = aggregation(ibis.table(schema, "orders"), request, "at", "city", columns, dialect)
    sql = ibis.to_sql(query, dialect=dialect)
    parsed = sqlglot.parse_one(sql, read=dialect)
    assert parsed.args["group"]
    assert "it's \\ paid%" in {literal.name for literal in parsed.find_all(sqlglot.exp.Literal)}


def test_ibis_is_loaded_only_for_events():
    modules = "dayflip.api.app, dayflip.client, dayflip.cli.import_, dayflip.tables.sources"
    check = f"import sys, {modules}; sys.exit(bool({{'ibis', 'duckdb'}} & {{*sys.modules}}))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
