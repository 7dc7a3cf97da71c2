"""The audit trail, and the counters that outlive both processes and collected builds."""

from sqlalchemy import Column, Double, Index, Integer, Table, Text

from cukiln.store.tables import metadata, required

audit = Table(
    "audit",
    metadata,
    Column("id", Integer, primary_key=True),
    required("at", Double),
    required("token", Text),
    required("token_name", Text),
    required("action", Text),
    required("method", Text),
    required("path", Text),
    Column("subject", Text),
    required("status", Integer),
    Column("address", Text),
    Index("audit_by_time", "at"),
    sqlite_autoincrement=True,
)

tallies = Table(
    "tallies",
    metadata,
    Column("name", Text, primary_key=True),
    # The labels' values, joined by spaces.
    Column("labels", Text, primary_key=True),
    required("amount", Double),
)
