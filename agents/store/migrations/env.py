"""Alembic's entry point. `open_database` supplies the connection, inside a transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="driftwire_version")
context.run_migrations()
