"""Postgres as operators have really set it up."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from dayflip.errors import UnavailableError
from dayflip.storage.database import Database
from dayflip.storage.schema import migrate
from tests.markets import assert_problem, day, play, settings
from tests.servers import ThreadServer, free_port


def alter(postgres, url, change):
    postgres.execute(f"ALTER DATABASE {url.rpartition('/')[2]} {change}")


def test_a_read_only_spell_shows_in_readiness_and_leaves_no_trace(postgres, postgres_url):
    with closing(ThreadServer(postgres_url)) as server:
        server.client.create(settings())
        play(server.client, [0])
        alter(postgres, postgres_url, "SET default_transaction_read_only = on")
        name = postgres_url.rpartition("/")[2]
        postgres.execute(
            f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        asked = {"experiment": "pricing", "day": str(day(1))}
        assert_problem(server.http.post("/assign", json=asked), 503, says="read-only")
        assert_problem(server.http.get("/readyz"), 503)
        assert len(server.client.ledger("pricing")) == 1
        alter(postgres, postgres_url, "RESET default_transaction_read_only")
        assert server.http.post("/assign", json=asked).is_success
        assert server.answers()


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_first_assignments_at_once_succeed_whatever_the_default_isolation(
    postgres, postgres_url, level
):
    alter(postgres, postgres_url, f"SET default_transaction_isolation = '{level}'")
    with closing(ThreadServer(postgres_url)) as server, ThreadPoolExecutor(8) as pool:
        server.client.create(settings())
        bodies = [{"experiment": "pricing", "day": str(day(number))} for number in range(32)]
        replies = pool.map(lambda body: server.http.post("/assign", json=body), bodies)
        assert {reply.status_code for reply in replies} == {200}


def test_a_url_may_list_several_hosts(postgres_url):
    url = postgres_url.replace("@", f":unused@127.0.0.1:{free_port()},")
    with closing(ThreadServer(url)) as server:
        server.client.create(settings())
        play(server.client, [0])
        # An export opens the database again, in another process.
        assert server.http.get("/experiments/pricing/export").is_success


@pytest.mark.parametrize(("encoding", "status"), [("SQL_ASCII", 201), ("LATIN1", 422)])
def test_another_encoding_keeps_a_name_or_refuses_it(postgres, encoding, status):
    url = postgres.new_database(f"TEMPLATE template0 ENCODING '{encoding}'")
    with closing(ThreadServer(url)) as server:
        server.client.create(settings("Orléans"))
        assert server.http.post("/experiments", json=settings("Łódź")).status_code == status
        names = {one.id for one in server.client.experiments()}
        assert names == ({"Orléans", "Łódź"} if status == 201 else {"Orléans"})


def test_it_can_live_in_a_schema_of_its_own(postgres_url):
    with psycopg.connect(postgres_url) as other:
        other.execute("CREATE TABLE experiments (id text); CREATE SCHEMA dayflip")
    with closing(ThreadServer(f"{postgres_url}?options=-csearch_path%3Ddayflip")) as server:
        server.client.create(settings())
        play(server.client, [0])


def test_a_pooled_session_that_turns_read_only_is_replaced(postgres_url):
    with closing(Database(postgres_url)) as database:
        migrate(database)
        with database.write() as connection:
            connection.exec_driver_sql("SET default_transaction_read_only = on")
        with pytest.raises(UnavailableError):
            database.ping()
        database.ping()
