import sqlite3
import stat
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from dayflip.errors import ConflictError, InvalidError, UnavailableError
from dayflip.storage.database import Database
from dayflip.storage.schema import VERSION_TABLE, migrate
from dayflip.storage.tables import metadata
from tests.servers import free_port


def test_the_migrations_build_the_tables_that_the_code_expects(database):
    with database.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []
    before, after = migrate(database)
    assert before == after


def test_a_newer_schema_is_refused(database):
    with database.write() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(ConflictError, match="9999, which is newer"):
        migrate(database)


def test_a_new_sqlite_file_is_its_owners_alone(tmp_path):
    database = Database(f"sqlite:///{tmp_path}/db")
    migrate(database)
    assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()} == {0o600}
    database.close()


@pytest.mark.parametrize(
    "url",
    [
        "dayflip.db",
        "sqlite://",
        "mysql://me:hunter2@127.0.0.1/db",
        "postgres://me:hunter2%@a:1,b:2/db",
    ],
)
def test_an_unusable_url_is_explained_without_its_password(url):
    with pytest.raises(InvalidError, match="must be sqlite") as caught:
        Database(url)
    assert "hunter2" not in caught.value.detail


def test_a_database_that_cannot_be_used_is_explained(tmp_path):
    with pytest.raises(InvalidError, match="Cannot create"):
        Database(f"sqlite:///{tmp_path}/no/such/folder")
    (tmp_path / "notes").write_text("not a database" * 100)
    with pytest.raises(InvalidError, match="not a database"):
        migrate(Database(f"sqlite:///{tmp_path}/notes"))
    with pytest.raises(UnavailableError, match="refused") as caught:
        migrate(Database(f"postgres://me:hunter2@127.0.0.1:{free_port()}/db", 0.1))
    assert "hunter2" not in caught.value.detail


def test_another_applications_alembic_table_is_left_alone(database_url):
    with closing(Database(database_url)) as database:
        with database.alone() as connection:
            connection.exec_driver_sql("CREATE TABLE alembic_version (version_num text)")
            connection.exec_driver_sql("INSERT INTO alembic_version VALUES ('0001')")
            connection.exec_driver_sql("CREATE TABLE experiments (id text)")
        with pytest.raises(ConflictError, match="another application's tables named experiments"):
            migrate(database)
        with database.alone() as connection:
            connection.exec_driver_sql("DROP TABLE experiments")
        assert migrate(database)[0] is None
        database.ping()
        with database.connect() as connection:
            assert connection.exec_driver_sql("SELECT * FROM alembic_version").all() == [("0001",)]


def test_sqlite_syncs_fully_and_is_refused_if_too_old(sqlite_url, monkeypatch):
    with closing(Database(sqlite_url)) as database, database.connect() as connection:
        assert connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(InvalidError, match="or later"):
        Database(sqlite_url)
