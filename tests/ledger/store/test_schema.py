import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import CheckConstraint, inspect

import accounting.tables
from ledger.store.database import Database
from ledger.store.schema import MIGRATIONS, REVISION, check_schema, migrate
from ledger.store.sealing import Sealer, new_master_key
from ledger.store.tables import metadata
from schemas.settings import SetupError
from tests.harness.callers import at_once


def test_the_migrations_build_the_tables_that_the_code_declares(rig):
    with rig.store.database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), [metadata, accounting.tables.metadata]) == []
        for table in metadata.tables.values():
            declared = {each.name for each in table.constraints if isinstance(each, CheckConstraint)}
            assert {each["name"] for each in inspect(connection).get_check_constraints(table.name)} == declared
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == REVISION


def test_an_unmigrated_database_is_refused_with_advice(database_url):
    with pytest.raises(SetupError, match="onceward migrate"):
        check_schema(Database(database_url))


def test_migrating_again_or_at_once_keeps_the_keys(database_url):
    database, master_keys = Database(database_url), [new_master_key()]

    def migrate_and_hash(_):
        migrate(database, master_keys)
        return Sealer(database, master_keys).digest("test", b"same")

    assert len(set(at_once(3, migrate_and_hash))) == 1
