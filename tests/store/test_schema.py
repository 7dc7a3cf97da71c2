import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cukiln.core.problems import ServiceError
from cukiln.store.database import Database
from cukiln.store.tables import metadata


@pytest.fixture
def database(tmp_path):
    database = Database(tmp_path / "test.db")
    database.migrate(tmp_path / "lock")
    return database


def test_the_migrations_make_the_tables_that_the_code_expects(database):
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_database_of_a_later_release_is_left_alone(database, tmp_path):
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ServiceError, match="Upgrade"):
        database.migrate(tmp_path / "lock")
