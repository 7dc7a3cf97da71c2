"""The three caches, and what is remembered about past runs."""

from sqlalchemy import BigInteger, Column, Double, Table, Text

from cukiln.store.tables.columns import metadata, required

action_cache = Table(
    "action_cache",
    metadata,
    Column("key", Text, primary_key=True),
    required("result", Text),
    required("stored_at", Double),
)


compile_cache = Table(
    "compile_cache",
    metadata,
    Column("command_key", Text, primary_key=True),
    Column("reads_key", Text, primary_key=True),
    required("result", Text),
    required("stored_at", Double),
)

phase_cache = Table(
    "step_cache",
    metadata,
    Column("key", Text, primary_key=True),
    required("entry", Text),
    required("stored_at", Double),
)

history = Table(
    "history",
    metadata,
    # Stays the same across edits, flags and toolchains.
    Column("identity", Text, primary_key=True),
    required("action", Text),
    required("seconds", Double),
    required("peak_memory", BigInteger),
)

added_packages = Table(
    "added_packages",
    metadata,
    # Stays the same across edits to the sources.
    Column("project", Text, primary_key=True),
    # The tree that they were added for.
    required("source", Text),
    required("packages", Text),
    required("stored_at", Double),
)
