"""Runs the migrations inside the transaction that `Database.migrate` holds."""

from alembic import context

from cukiln.store.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
