"""Runs migrations inside the transaction that `ledger.store.schema.migrate` has opened."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
