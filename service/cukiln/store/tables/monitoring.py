"""The counters that outlive both processes and collected builds."""

from sqlalchemy import Column, Double, Table, Text

from cukiln.store.tables.columns import metadata, required

tallies = Table(
    "tallies",
    metadata,
    Column("name", Text, primary_key=True),
    # The labels' values, joined by spaces.
    Column("labels", Text, primary_key=True),
    required("amount", Double),
)
