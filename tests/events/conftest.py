import psycopg
import pytest


@pytest.fixture
def warehouse(postgres_url):
    """The URL of a Postgres database, and `load(orders)` to add rows to its table `orders`."""
    url = postgres_url.replace("+psycopg", "")
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(
            "CREATE TYPE outcome AS ENUM ('completed', 'cancelled', 'it''s \\ paid%');"
            "CREATE TABLE orders (requested_at timestamptz, city char(8), status outcome,"
            " fare numeric(9, 2), wait_seconds integer, id uuid, extras jsonb, spot point)"
        )

        def load(orders):
            names = ", ".join(orders.columns)
            with connection.cursor().copy(f"COPY orders ({names}) FROM STDIN") as copy:
                for row in orders.iter_rows():
                    copy.write_row(row)

        load.url, load.execute = url, connection.execute
        yield load
